"""Labels, attributes and splits from the columns of a user's own table."""

import lzma
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from shiftlens.datasets.base import TEST, TRAIN, UNKNOWN, VALIDATION, Dataset, Features, Images, Texts
from shiftlens.datasets.settings import DataSettings
from shiftlens.datasets.splits import default_split
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.table.categories import category_key, encode
from shiftlens.table.files import column_key, find_column, read_table
from shiftlens.table.numbers import as_text, refuse_cells

MAX_GROUPS = 10_000
USUAL_NAMES = {
    "label_column": ("y", "label", "class", "target", "gold_label"),
    "attribute_column": ("a", "attribute", "spurious", "place"),
    "split_column": ("split", "partition"),
    "file_column": ("filename", "file_name", "img_filename", "file", "image", "path"),
    "text_column": ("text", "sentence", "sentence1", "premise", "comment_text"),
    "text_pair_column": ("text_pair", "sentence2", "hypothesis"),
}
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl")
_SPLIT_NAMES = {
    **dict.fromkeys(("0", "train", "training"), TRAIN),
    **dict.fromkeys(("1", "val", "valid", "validation", "dev"), VALIDATION),
    **dict.fromkeys(("2", "test", "testing"), TEST),
}


def own_path(settings: DataSettings) -> Path:
    """The file that `data_path` names, or the only table in the folder that it names."""
    if settings.data_path is None:
        raise InputError(f"The dataset {settings.dataset} needs data_path, the file that holds your data.")
    path = Path(settings.data_path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path.")
    if not path.is_dir():
        return path
    # Names that start with a dot or a tilde are the leavings of macOS and Excel.
    tables = sorted(file for file in path.glob("[!.~]*") if file.suffix.lower() in _TABLE_SUFFIXES)
    if len(tables) != 1:
        found = f"several tables ({', '.join(file.name for file in tables):.200})" if tables else "no table"
        raise InputError(f"{path} holds {found}; give the path of the one with your labels.")
    return tables[0]


def read_own_table(path: Path, settings: DataSettings) -> pd.DataFrame:
    if ".jsonl" in path.suffixes:
        try:
            table = pd.read_json(path, lines=True, dtype=False, convert_dates=False)
        except (ValueError, EOFError, lzma.LZMAError) as error:
            raise InputError(f"{path.name} is not one JSON object a line ({error}).") from None
        return table.set_axis(table.index + 1)
    names = [
        name for role, usual in USUAL_NAMES.items() for name in (getattr(settings, role), *usual) if name
    ]
    return read_table(path, expect=names, keep_types=True)


def column_for(role: str, table: pd.DataFrame, settings: DataSettings) -> str | None:
    """The column that the setting `role` names, or else the one with a usual name for it, if any."""
    if (name := getattr(settings, role)) is not None:
        return find_column(table, name)
    taken = {column_key(name) for other in USUAL_NAMES if (name := getattr(settings, other))}
    found = [column for column in table if column_key(column) in set(USUAL_NAMES[role]) - taken]
    if len(found) > 1:
        raise InputError(f"Any of {', '.join(found)} could be the {role}; set {role} to the one you mean.")
    return found[0] if found else None


def cells_for(role: str, table: pd.DataFrame, settings: DataSettings) -> pd.Series:
    column = column_for(role, table, settings)
    if column is None:
        raise InputError(f"Set {role} to one of the table's columns: {', '.join(map(str, table)):.300}.")
    return as_text(table[column])


def split_codes(cells: pd.Series) -> Ints:
    codes = category_key(cells).map(_SPLIT_NAMES)
    refuse_cells(cells, codes.isna(), "is not a split; write train, validation or test (or 0, 1, 2)")
    return codes.to_numpy(np.int64)


def refuse_leak(units: pd.Series, split: Ints) -> None:
    splits_reached = pd.Series(split, units.index).groupby(units).transform("nunique")
    refuse_cells(units, splits_reached > 1, "is in more than one split, which leaks; keep its rows in one")


def labelled_dataset(
    inputs: Features | Images | Texts,
    table: pd.DataFrame,
    settings: DataSettings,
    units: pd.Series | None = None,
) -> Dataset:
    """Rows that share a value of `split_by`, or else of `units`, stay in one split."""
    labels, attributes = (cells_for(role, table, settings) for role in ("label_column", "attribute_column"))
    if labels.name == attributes.name:
        raise InputError(f"label_column and attribute_column are both {labels.name}; choose two columns.")
    (y, class_names), (a, attribute_names) = encode(labels), encode(attributes)
    refuse_cells(labels, pd.Series(y == UNKNOWN, table.index), "is not a label; fill it in or remove the row")
    if len(class_names) < 2 or not attribute_names or len(class_names) * len(attribute_names) > MAX_GROUPS:
        raise InputError(
            f"Column {labels.name} has {len(class_names)} values and {attributes.name} has "
            f"{len(attribute_names)}. Both must be categories, with at least 2 classes and at most "
            f"{MAX_GROUPS:,} groups; check label_column and attribute_column."
        )
    if unknown := np.count_nonzero(a == UNKNOWN):
        warnings.warn(f"{unknown} rows have no {attributes.name}, so they belong to no group.", stacklevel=2)

    if settings.split_by is not None:
        units = as_text(table[find_column(table, settings.split_by)])
        refuse_cells(units, units == "", "cannot say which rows belong together; fill it in")
    unit = None if units is None else units.factorize()[0]
    if column_for("split_column", table, settings) is None:
        split = default_split(y, a, unit)
    else:
        split = split_codes(cells_for("split_column", table, settings))
        if units is not None:
            refuse_leak(units, split)
    return Dataset(settings.dataset, inputs, y, a, split, class_names, attribute_names, unit=unit)
