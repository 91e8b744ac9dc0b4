"""The sheet that a labeller fills in. Only labels and attributes are read back, since Excel alters cells."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from shiftlens.datasets import Dataset
from shiftlens.datasets.base import CHOSEN, PICK
from shiftlens.datasets.columns import text_of
from shiftlens.datasets.labels import missing_spellings
from shiftlens.datasets.picks import GUESS, KEY, RANDOM, our_columns
from shiftlens.datasets.reading import parsed_settings
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.labelling.pool import Labelled, Unlabelled, as_labelled, grown, with_folders_as_attribute
from shiftlens.learners import codes_of
from shiftlens.storage import replacing, require_version
from shiftlens.table.categories import is_missing
from shiftlens.table.files import column_key, find_column, inert, read_table
from shiftlens.table.numbers import refuse_cells

Sheets: TypeAlias = str | Path | pd.DataFrame | Sequence[str | Path | pd.DataFrame]

VERSION = 1
# The settings that are about the data's file, and not about its table.
_OF_THE_FILE = {"dataset", "data_path", "column_names", "tag_sheet", "test_per_group", "validation_per_group"}
# The version, the pick, the position in the pool, and a hash of the cells that finds a row that has moved.
_KEY = rf"v(?P<version>\d+)-(?P<pick>{CHOSEN}|{RANDOM})-(?P<position>\d{{1,12}})-(?P<hash>[0-9a-f]{{12}})"
_LONGEST_NUMBER = 1e15  # Excel drops further digits
_HASHES = 16**12


def cell_hashes(table: pd.DataFrame) -> Ints:
    """One for each row, and the same whether a file's cells were read as text or as numbers."""
    hashes = np.zeros(len(table), np.uint64)
    for _, cells in sorted(table.items(), key=lambda column: column_key(column[0])):
        if cells.dtype.kind in "iuf":
            column_hashes = _hashed_numbers(cells)
        else:
            text = text_of(cells.map(str, na_action="ignore") if cells.dtype == object else cells)
            codes, distinct = text.str.lower().factorize()
            text = pd.Series(distinct).mask(is_missing(pd.Series(distinct)))
            numbers = pd.to_numeric(text, errors="coerce")
            words = pd.util.hash_array(text.fillna("").to_numpy(object))
            column_hashes = np.where(numbers.notna() | text.isna(), _hashed_numbers(numbers), words)[codes]
        hashes = pd.util.hash_array(hashes) ^ column_hashes
    return (pd.util.hash_array(hashes) % _HASHES).astype(np.int64)


def _hashed_numbers(cells: pd.Series) -> np.ndarray:
    """Whole numbers may be ids, and keep every digit. Decimals forgive the last ones."""
    values = cells.to_numpy(np.float64, na_value=np.nan)
    with np.errstate(over="ignore"):
        values = np.where(values == np.round(values), values, values.astype(np.float32)) + 0.0
    return pd.util.hash_array(np.where(np.isnan(values), np.inf, values))


def identifying(rows: pd.DataFrame, label: str, without: Sequence[str] = ()) -> pd.DataFrame:
    """The cells by which a row of the pool is known."""
    rows = rows.rename(columns=str)
    return rows.drop(columns=[label, *without, *our_columns(rows)], errors="ignore")


def sheet_of(
    pool: Unlabelled, positions: Ints, data: Dataset, added: dict, score_names: list[str], show_scores: bool
) -> pd.DataFrame:
    """These rows of the pool, with empty columns to fill in, the `added` columns and each row's key."""
    columns = data.columns
    rows = pool.rows.iloc[positions].rename(columns=str)
    cells = identifying(rows, columns.label, score_names)
    sheet = cells.drop(columns=list(pool.unshown))
    has_ids = any(sheet.index.names) or not pool.rows.index.equals(pd.RangeIndex(len(pool.rows)))
    is_repeated = set(sheet.index.names) & set(sheet)
    sheet = sheet.reset_index(drop=bool(is_repeated) or not has_ids or pool.from_file)
    sheet = sheet.assign(**{name: "" for name in (columns.label, *columns.attributes) if name not in sheet})
    if show_scores:
        added = added | {f"{GUESS}_{name}": rows[name].to_numpy() for name in score_names}
    parts = zip(added[PICK], positions, cell_hashes(cells), strict=True)
    keys = [f"v{VERSION}-{pick}-{position}-{hashed:012x}" for pick, position, hashed in parts]
    return sheet.assign(**added, **{KEY: keys})


def require_new_sheet(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"A sheet's name must end in .csv or .xlsx; got {path.name}.")
    if path.exists():
        raise InputError(
            f"{path} exists, and someone may have filled it in. Give the new sheet another name, and pass "
            "this one in too, so that its rows are not offered again."
        )
    path.parent.mkdir(parents=True, exist_ok=True)


def write_sheet(sheet: pd.DataFrame, path: Path, label: str, classes: Sequence[str]) -> None:
    require_new_sheet(path)
    with replacing(path) as partial:
        if path.suffix.lower() == ".xlsx":
            _workbook(sheet, label, classes).save(partial)
        else:  # Excel needs the byte-order mark to read UTF-8
            safe = sheet.astype(object).map(inert).rename(columns=inert)
            safe.to_csv(partial, index=False, encoding="utf-8-sig", lineterminator="\n")


def _workbook(sheet: pd.DataFrame, label: str, classes: Sequence[str]) -> Any:
    """The label's cells offer the classes as a list."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    def fill(page: Any, rows: Any) -> None:
        for number, row in enumerate(rows, start=1):
            for column, value in enumerate(row, start=1):
                cell = page.cell(number, column)
                if isinstance(value, Real) and abs(float(value)) < _LONGEST_NUMBER:
                    cell.value = value
                elif not (pd.api.types.is_scalar(value) and (pd.isna(value) or value == "")):
                    cell.value = ILLEGAL_CHARACTERS_RE.sub(" ", str(value))
                    cell.data_type, cell.number_format = "s", "@"  # never a formula
                else:
                    cell.number_format = "@"  # so that a class such as 1-2 does not become a date

    book = Workbook()
    page = book.worksheets[0]
    page.title, page.freeze_panes = "rows", "A2"
    fill(page, [list(sheet), *sheet.astype(object).to_numpy()])
    if not classes:
        return book
    fill(book.create_sheet("classes"), [[name] for name in classes])
    choices = DataValidation("list", formula1=f"classes!$A$1:$A${len(classes)}", allow_blank=True)
    letter = get_column_letter(list(sheet).index(label) + 1)
    choices.add(f"{letter}2:{letter}{len(sheet) + 1}")
    page.add_data_validation(choices)
    return book


def with_sheets(labelled: Labelled, pool: Unlabelled, sheets: Sheets) -> tuple[Labelled, pd.DataFrame]:
    """The data with the rows that the sheets have labelled, and what `read_sheets` gives."""
    listed = [sheets] if isinstance(sheets, str | Path | pd.DataFrame) else list(sheets)
    if not listed:
        return labelled, pd.DataFrame({"y": []})
    settings = parsed_settings(labelled.reading)
    data = as_labelled(labelled)
    pool = with_folders_as_attribute(pool, data)
    offered = read_sheets(listed, pool.rows, data, missing_spellings(settings))
    filled = offered[offered["y"] >= 0]
    new = pool.for_learner(filled.index.to_numpy(), data, settings)
    classes = data.table[data.columns.label].iloc[np.unique(data.y, return_index=True)[1]]
    cells = {data.columns.label: classes.to_numpy()[filled["y"]], PICK: filled[PICK], KEY: filled[KEY]}
    for number, name in enumerate(data.columns.attributes):
        values = data.table[name].dropna().drop_duplicates()
        codes = codes_of(filled[number].fillna(""), tuple(text_of(values)))  # in the data's own spelling
        written = np.where(codes >= 0, values.to_numpy(object)[codes], filled[number].to_numpy(object))
        cells[name] = np.where(new[name].notna(), new[name], written) if name in new else written
    typed = {name: pd.Series(np.asarray(column), new.index).infer_objects() for name, column in cells.items()}
    reading = {name: value for name, value in labelled.reading.items() if name not in _OF_THE_FILE}
    reading |= {"label_column": data.columns.label, "attribute_column": list(data.columns.attributes)}
    return replace(labelled, source=grown(data, new.assign(**typed), settings), reading=reading), offered


def read_sheets(
    paths: Sequence[Any], pool: pd.DataFrame, data: Dataset, missing: tuple[str, ...]
) -> pd.DataFrame:
    """Every row that was offered and that the data lacks, indexed by its position in the pool.

    The columns are KEY, PICK, the class `y` or −1, and the text of each attribute under its number.
    """
    cells = identifying(pool, data.columns.label)
    found = []
    for path in paths:
        try:
            found.append(_read_sheet(path, cells, data, missing))
        except InputError as error:
            name = "a sheet" if isinstance(path, pd.DataFrame) else Path(path).name
            raise error.after(f"In {name}: ") from None
    rows = pd.concat(found).sort_values("y", ascending=False, kind="stable")
    answers = rows[rows["y"] >= 0].groupby("origin")
    if (differs := answers["y"].nunique() > 1).any():
        conflicting = answers.get_group(differs.idxmax())
        first, second = (data.class_names[y] for y in conflicting["y"].unique()[:2])
        raise InputError(
            f"The row with {KEY} {conflicting[KEY].iloc[0]} is labelled {first} and {second}; keep one."
        )
    return rows.groupby("origin").first().set_index("position").sort_index()


def _read_sheet(path: Any, pool: pd.DataFrame, data: Dataset, missing: tuple[str, ...]) -> pd.DataFrame:
    sheet = path if isinstance(path, pd.DataFrame) else read_table(path, expect=[KEY], may_be_empty=True)
    sheet = sheet.reset_index(drop=True) if sheet.index.has_duplicates else sheet
    keys = text_of(sheet[find_column(sheet, KEY)]).str.lower()
    labels = text_of(sheet[find_column(sheet, data.columns.label)])
    is_blank = is_missing(labels, missing) & (codes_of(labels, data.class_names) < 0)
    is_read = (keys != "") | ~is_blank  # a remark below the rows has neither
    if KEY in data.table:
        is_there = keys.isin(data.table[KEY].dropna())
        taken = keys.map(dict(zip(data.table[KEY], data.y, strict=True)))
        differs = is_there & ~is_blank & (codes_of(labels, data.class_names) != taken)
        refuse_cells(
            labels, differs, "is not the label that this row has in the data. Correct one of the two"
        )
        is_read &= ~is_there
    sheet, keys, labels, is_blank = (part[is_read] for part in (sheet, keys, labels, is_blank))
    for version in keys.str.extract(r"^v(\d+)-")[0].dropna().unique():
        require_version("it", int(version), VERSION)
    parts = keys.str.extract(f"^{_KEY}$")
    refuse_cells(keys, parts["hash"].isna(), "is no key of ours; restore it, or remove the row")

    y = pd.Series(codes_of(labels, data.class_names), keys.index).mask(is_blank, -1)
    fix = "Correct or empty it. If it is a new class, first add a row of it to the data"
    refuse_cells(labels, (y < 0) & ~is_blank, f"is none of {', '.join(data.class_names):.200}. {fix}")
    rows = pd.DataFrame({KEY: keys, PICK: parts["pick"], "y": y})
    headers = {column_key(name): name for name in sheet}
    for number, name in enumerate(data.columns.attributes):
        written = text_of(sheet[headers[column_key(name)]]) if column_key(name) in headers else keys.str[:0]
        rows[number] = written.mask(is_missing(written, missing))

    # The pool may have gained columns since, or the sheet may have lost some.
    positions = _located(parts, pool[[name for name in pool if column_key(name) in headers]])
    if (positions < 0).any():
        positions = np.maximum(positions, _located(parts, pool))
    fix = "Give the pool that the sheet came from, with its cells and the sheet's columns as they were"
    refuse_cells(keys, pd.Series(positions < 0, keys.index), f"is no row of the pool. {fix}")
    return rows.assign(position=positions, origin=parts["position"] + "-" + parts["hash"])


def _located(parts: pd.DataFrame, pool: pd.DataFrame) -> Ints:
    """Each key's position in the pool, or −1. The whole pool is hashed only if rows have moved."""
    distinct = parts.drop_duplicates(["position", "hash"])
    wanted = np.array([int(text, 16) for text in distinct["hash"]], np.int64)
    positions = distinct["position"].to_numpy(np.int64).clip(max=len(pool) - 1)
    if (cell_hashes(pool.iloc[positions]) != wanted).any() or len(set(positions)) < len(positions):
        positions = _numbered(cell_hashes(pool)).get_indexer(_numbered(wanted))
    found = distinct[["position", "hash"]].assign(found=positions)
    return parts.merge(found, how="left")["found"].to_numpy(np.int64)


def _numbered(hashes: Ints) -> pd.MultiIndex:
    """Rows with equal cells are told apart by their order."""
    return pd.MultiIndex.from_arrays([hashes, pd.Series(hashes).groupby(hashes).cumcount()])
