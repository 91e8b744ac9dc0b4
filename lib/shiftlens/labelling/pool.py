"""A user's labelled rows and their pool of unlabelled ones, from wherever they are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse

from shiftlens.datasets import TRAIN, Dataset, DataSettings, ImageFiles, as_pandas, read_data
from shiftlens.datasets.base import Columns
from shiftlens.datasets.cell_types import typed_table
from shiftlens.datasets.columns import SPLIT_WORDS, USUAL_NAMES, cells_for, column_for, columns_of, text_of
from shiftlens.datasets.embeddings import matrix, read_arrays
from shiftlens.datasets.features import candidate_features
from shiftlens.datasets.image_folders import find_images, images_in
from shiftlens.datasets.labels import missing_spellings
from shiftlens.datasets.own_files import read_own_table
from shiftlens.datasets.picks import our_columns, picks_of
from shiftlens.datasets.reading import kind_of_table, own_table, parsed_settings
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.learners import Reader, codes_of, respelt_headers
from shiftlens.table.categories import category_key, is_missing
from shiftlens.table.files import MAX_CELLS, column_key
from shiftlens.table.numbers import as_text, refuse_cells

CONSTANT = "no feature"  # a column that lets a table of only ids and labels be read, to go with scores


@dataclass(frozen=True, eq=False)
class Unlabelled:
    rows: pd.DataFrame  # the user's own. Cells from a file are text
    root: Path  # where the names of images start
    lines: pd.Index | None = None  # each row's number in its file, for messages
    unshown: Sequence[str] = ()  # columns that would tell a labeller nothing

    @property
    def from_file(self) -> bool:
        return self.lines is not None

    def typed(self, positions: Ints) -> pd.DataFrame:
        """These rows, with a file's numbers as numbers."""
        rows = self.rows.iloc[positions]
        return typed_table(rows, ("",), features=()) if self.from_file else rows

    def inputs(self, positions: Ints | slice, data: Dataset, settings: DataSettings) -> pd.DataFrame:
        """`for_learner`, under the numbers by which messages name the rows."""
        rows = self.for_learner(positions, data, settings)
        rows = rows if self.lines is None else rows.set_axis(self.lines[positions])
        return rows.assign(**{CONSTANT: 0}) if CONSTANT in data.columns.features else rows

    def for_learner(self, positions: Ints | slice, data: Dataset, settings: DataSettings) -> pd.DataFrame:
        """With blanks as NaN, and for images the column `path`."""
        rows = respelt_headers(self.rows.iloc[positions], list(data.table))
        return self._readable(rows, isinstance(data.inputs, ImageFiles), settings.file_column)

    def to_predict(self, images: bool, file_column: str | None) -> pd.DataFrame:
        """All the rows likewise, under the numbers by which messages name them."""
        rows = self._readable(self.rows, images, file_column)
        return rows if self.lines is None else rows.set_axis(self.lines)

    def _readable(self, rows: pd.DataFrame, images: bool, file_column: str | None) -> pd.DataFrame:
        if self.from_file:
            rows = rows.assign(
                **{name: cells.mask(cells == "") for name, cells in rows.items() if cells.dtype == "str"}
            )
        if images:
            named = "path" if "path" in rows else file_column if file_column in rows else None
            found = find_images(
                cells_for("file_column", rows, DataSettings(file_column=named)).reset_index(drop=True),
                self.root,
            )
            rows = rows.assign(path=[str(self.root / name) for name in found])
        return rows


@dataclass(frozen=True, eq=False)
class Labelled:
    source: Any  # what `read_data` takes, without the rows whose label is blank
    reading: dict[str, Any]
    blank: Unlabelled | None = None  # None if the data is no table
    offered: pd.DataFrame | None = None  # blank rows that came from a batch
    cells: pd.DataFrame | None = None  # of `source` as a file had them, without the label, which is read
    is_stand_in: bool = False  # there are no labelled rows, and `source` only has their form
    in_file: Columns | None = None  # as read from a file's text

    def as_written(self, data: Dataset) -> Dataset:
        """`source` is typed already, so only the file knows how the pool's numbers are written."""
        if self.in_file is None:
            return data
        return replace(
            data, columns=replace(data.columns, marks=self.in_file.marks, percent=self.in_file.percent)
        )


def labelled_part(data: Any, reading: dict[str, Any], has_pool: bool, may_be_empty: bool = False) -> Labelled:
    table = as_pandas(data)
    settings = parsed_settings(reading)
    root = Path(settings.data_path or ".").expanduser().absolute()
    from_file = False
    if not isinstance(table, pd.DataFrame):
        if not (isinstance(data, str | Path) and (path := Path(data).expanduser().absolute()).exists()):
            return Labelled(data, reading)
        name, table = own_table(settings.model_copy(update={"data_path": str(path)}))
        if name:
            return Labelled(data, reading)
        root = path if path.is_dir() else path.parent
        from_file = True
    named = table.rename(columns=str)
    labels = cells_for("label_column", named, settings)
    is_blank = is_missing(labels, missing_spellings(settings)).to_numpy()
    if settings.missing_values is None and (has_pool or labels[is_blank].nunique() > 1):
        problem = "may be a class, or a missing label. Empty the cell, or set missing_values"
        refuse_cells(labels, is_blank & (labels != ""), problem)
    if is_blank.all():
        if not may_be_empty:
            raise InputError(
                "No row has a label, so there is no model to choose by. Label random rows, or give "
                "a filled sheet as the data."
            )
        rows = (
            Unlabelled(table.reset_index(drop=True), root, table.index)
            if from_file
            else Unlabelled(table, root)
        )
        stand_in = pd.DataFrame({labels.name: ["0", "1"], CONSTANT: 0})
        return Labelled(stand_in, {"label_column": labels.name}, rows, is_stand_in=True)
    is_offered = is_blank & (picks_of(named) != "").to_numpy()
    is_open = is_blank & ~is_offered
    if is_blank.any() and (split := columns_of(named[~is_blank], settings).split):
        kinds = category_key(text_of(named[split]))
        is_open &= (kinds.isin(["", "0"]) | (kinds.map(SPLIT_WORDS) == TRAIN)).to_numpy()
    known = table[~is_blank] if is_blank.any() else table
    lines = table.index[is_open] if from_file else None
    cells = in_file = None
    if from_file:
        cells = known.drop(columns=labels.name)
        reading = reading | {"data_path": str(root)}
        in_file = as_labelled(Labelled(known, reading)).columns  # messages give the file's rows
        table = table.reset_index(drop=True)
        known = typed_table(table[~is_blank], missing_spellings(settings), in_file.features)
    blank = Unlabelled(table[is_open], root, lines)
    return Labelled(known, reading, blank, named[is_offered], cells, in_file=in_file)


def as_labelled(labelled: Labelled) -> Dataset:
    """With the classes that a labeller names, even if one is to be set against the rest."""
    source = labelled.source
    settings = parsed_settings(labelled.reading)
    if isinstance(source, pd.DataFrame):
        source = source.rename(columns=str)
        if kind_of_table(source, settings) == "feature_table" and not settings.feature_columns:
            try:
                candidate_features(source, columns_of(source, settings), settings)
            except InputError:
                source = source.assign(**{CONSTANT: 0})
    return labelled.as_written(read_data(source, **labelled.reading | {"positive_label": None}))


def read_pool(pool: Any, labelled: Labelled, reading: dict[str, Any]) -> Unlabelled:
    """`pool` is None for the data's own blank rows."""
    pool = as_pandas(pool)
    if pool is None:
        if labelled.blank is None or labelled.blank.rows.empty:
            raise InputError("Give a pool of unlabelled rows, or a table in which some labels are blank.")
        return labelled.blank
    if issparse(pool):
        if math.prod(pool.shape) > MAX_CELLS:
            raise InputError(
                f"A sparse pool may have {MAX_CELLS:,} cells, zeros included; give a part of it."
            )
        pool = pool.toarray()
    return read_new_rows(pool, reading)


def read_new_rows(pool: Any, reading: dict[str, Any]) -> Unlabelled:
    """Rows to choose from or to predict: a table, an array of features, or a folder of images."""
    if isinstance(pool, np.ndarray):
        found = _of_arrays({"features": pool})
    elif isinstance(pool, pd.DataFrame):
        found = Unlabelled(pool, Path(reading.get("data_path") or ".").expanduser().absolute())
    elif not isinstance(pool, str | Path):
        raise InputError(f"The pool must be a DataFrame, an array or a path; got a {type(pool).__name__}.")
    elif not (path := Path(pool).expanduser().absolute()).exists():
        raise InputError(f"{path} does not exist; check the path.")
    elif path.suffix.lower() == ".npz":
        found = _of_arrays(read_arrays(path))
    elif path.is_dir():
        found = Unlabelled(pd.DataFrame({"file": images_in(path)}), path)
    else:
        found = _of_table(path, reading)
    if found.rows.empty:
        raise InputError("The pool has no rows.")
    if (twice := found.rows.columns[found.rows.columns.duplicated()]).size:
        raise InputError(f"The new rows have the column {twice[0]!r} twice; rename or remove one.")
    return found


def _of_table(path: Path, reading: dict[str, Any]) -> Unlabelled:
    """A file with no header has the data's columns, with or without the label."""
    settings = parsed_settings(reading | {"data_path": str(path)})
    try:
        table = read_own_table(path, settings)
    except InputError:
        if settings.column_names is None:
            raise
        names = tuple(name for name in settings.column_names if name != settings.label_column)
        table = read_own_table(path, settings.model_copy(update={"column_names": names}))
    return Unlabelled(table.reset_index(drop=True), path.parent, table.index)


def _of_arrays(arrays: dict[str, NDArray]) -> Unlabelled:
    if "features" not in arrays:
        raise InputError(f"The pool has no array 'features', only {', '.join(arrays):.200}.")
    values = pd.DataFrame(matrix("The pool's features", arrays["features"]), copy=False).add_prefix("x")
    usual = {"a": "attribute", "y": "label"}  # as `read_data` names them
    others = {usual.get(name, name): array for name, array in arrays.items() if array.shape == (len(values),)}
    return Unlabelled(values.rename_axis("row").assign(**others), Path(), unshown=list(values))


def with_folders_as_attribute(pool: Unlabelled, data: Dataset) -> Unlabelled:
    """If the pool is only a list of files, and its top folders are all values of the attribute."""
    if list(pool.rows) != ["file"] or len(data.columns.attributes) != 1:
        return pool
    folders = pool.rows["file"].astype(str).str.partition("/")[0]
    if (codes_of(folders, data.attribute_names) < 0).any():
        return pool
    return replace(pool, rows=pool.rows.assign(**{data.columns.attributes[0]: folders}))


def grown(data: Dataset, new: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    """The data's table and then the `new` rows, in its columns and types. Images get whole paths."""
    table = data.table.drop(columns=CONSTANT, errors="ignore")
    if isinstance(data.inputs, ImageFiles):
        others = table.drop(columns="path")
        files = "path" if settings.file_column == "path" else column_for("file_column", others, settings)
        table = others.assign(**{files or "path": table["path"]})
        new = new.assign(**{files or "path": new["path"]})
    features = [name for name in data.columns.features if name in table and name in new]
    if features:
        reader = Reader(_open_ended(table[features]), missing_spellings(settings), marks=data.columns.marks)
        new = new.assign(**replace(reader, percent=data.columns.percent)(new))
    new = new[[name for name in new if name in table or name in our_columns(new)]]
    for name in set(table.select_dtypes("number")).intersection(new).difference(features):
        numbers = pd.to_numeric(new[name], errors="coerce", dtype_backend="numpy_nullable")
        if numbers.count() == new[name].count():
            new = new.assign(**{name: numbers.to_numpy() if not numbers.hasnans else numbers})
    # A blank would make floats of whole numbers, which merges long ids.
    gain_blanks = [name for name in table.select_dtypes("integer") if name not in new or new[name].hasnans]
    both = pd.concat([table.astype(dict.fromkeys(gain_blanks, "Int64")), new])
    kinds = dict.fromkeys(table.select_dtypes("category"), "category")
    return both.astype(kinds).set_axis(both.index if both.index.is_unique else range(len(both)))


def with_own_cells(grown: pd.DataFrame, old: pd.DataFrame, new: pd.DataFrame, every: bool) -> pd.DataFrame:
    """With the text of the `old` and `new` rows for codes such as 01234, or in `every` column that has it."""
    new = respelt_headers(new, list(old))
    for name in old.columns[
        (old.dtypes == "str") & old.columns.isin(grown.columns) & ~old.columns.duplicated(keep=False)
    ]:
        is_path = column_key(name) in USUAL_NAMES["file_column"]  # those have been made whole
        is_code = old[name].str.fullmatch("0[0-9]+").any() and grown[name].dtype.kind in "if"
        if (every or is_code) and not is_path:
            read = as_text(grown[name].iloc[len(old) :]).to_numpy()
            written = as_text(new[name]).to_numpy() if name in new else read
            cells = np.r_[old[name].to_numpy(), np.where(written == "", read, written)]
            grown = grown.assign(**{name: pd.Series(cells, grown.index, dtype="str").mask(cells == "")})
    return grown


def _open_ended(features: pd.DataFrame) -> pd.DataFrame:
    """Without rows, and with types that take categories which the data lacks."""
    kinds = {name: cells.cat.categories.dtype for name, cells in features.select_dtypes("category").items()}
    return features.iloc[:0].astype(kinds)


def comparable(labelled: Labelled, shared: set[str]) -> Any:
    """The labelled data, for use beside scores. Features only tell copies, so they are the `shared` ones."""
    table = labelled.source
    settings = parsed_settings(labelled.reading)
    if not isinstance(table, pd.DataFrame):
        return table
    table = table.rename(columns=str)
    if settings.feature_columns or kind_of_table(table, settings) != "feature_table":
        return table
    columns = columns_of(table, settings)
    roles = {columns.label, *columns.attributes, columns.split, settings.split_by, *our_columns(table)}
    kept = shared.union(roles, settings.ignore_columns or ())
    return table[[name for name in table if name in kept]].assign(**{CONSTANT: 0})
