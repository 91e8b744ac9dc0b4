"""A user's own data: a table of image files, of features or of texts."""

import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from shiftlens.datasets.base import Dataset, Features, Texts
from shiftlens.datasets.columns import (
    USUAL_NAMES,
    cells_for,
    column_for,
    labelled_dataset,
    own_path,
    read_own_table,
)
from shiftlens.datasets.images import ImageFiles
from shiftlens.datasets.registry import register_dataset
from shiftlens.datasets.settings import DataSettings
from shiftlens.datasets.text import NEGATION_NAMES, has_negation
from shiftlens.errors import InputError
from shiftlens.table.files import column_key, find_column
from shiftlens.table.numbers import as_text, decimal_marks, decimals, refuse_cells

_ROW_NAMES = {"id", "index", "row", "sample_id", "unnamed:_0"}


def own_dataset_name(settings: DataSettings) -> str:
    """Which of the datasets for a user's own data fits the file at `data_path`."""
    path = own_path(settings)
    if path.suffix.lower() == ".npz":
        return "embeddings"
    if settings.feature_columns is None:
        table = read_own_table(path, settings)
        for role, name in (("file_column", "image_table"), ("text_column", "text_table")):
            if column_for(role, table, settings):
                return name
    return "feature_table"


@register_dataset("image_table")
def image_table(settings: DataSettings) -> Dataset:
    path = own_path(settings)
    table = read_own_table(path, settings)
    files = find_images(cells_for("file_column", table, settings), path.parent)
    return labelled_dataset(ImageFiles(path.parent, files.tolist()), table, settings, units=files)


def find_images(names: pd.Series, root: Path) -> pd.Series:
    """Paths from `root`. A name that is not one may be the end of one, with or without its extension."""
    refuse_cells(names, names == "", "is not a file name; fill it in or remove the row")
    names = names.map(lambda name: str(PurePosixPath(name.replace("\\", "/"))))
    lost = names[[not (root / name).is_file() for name in names]]
    if lost.empty:
        return names
    endings = defaultdict(set)
    for file in root.rglob("*.*"):
        relative = file.relative_to(root)
        for spelling in (relative, relative.with_suffix("")):
            for start in range(len(spelling.parts)):
                # macOS stores accents decomposed, and neither it nor Windows minds letter case.
                ending = unicodedata.normalize("NFC", "/".join(spelling.parts[start:])).casefold()
                endings[ending].add(relative.as_posix())
    matches = lost.map(lambda name: endings[name.casefold()] or {name})
    refuse_cells(lost, matches.map(len) > 1, f"matches several files under {root}; give its whole path")
    return names.mask(names.index.isin(lost.index), matches.map(min))


@register_dataset("feature_table")
def feature_table(settings: DataSettings) -> Dataset:
    table = read_own_table(own_path(settings), settings)
    cells = table[_feature_columns(table, settings)]
    try:
        values = cells.astype(float)
    except (ValueError, TypeError):
        values = _as_people_write_numbers(cells)
    unusable = ~(values.abs() < np.finfo(np.float32).max)
    column = unusable.any().idxmax()
    refuse_cells(cells[column], unusable[column], "is not a usable feature; fill it in or remove the row")
    return labelled_dataset(Features(np.ascontiguousarray(values, np.float32)), table, settings)


def _feature_columns(table: pd.DataFrame, settings: DataSettings) -> list[str]:
    label = cells_for("label_column", table, settings).name
    cells_for("attribute_column", table, settings)
    if settings.feature_columns is not None:
        columns = [find_column(table, name) for name in settings.feature_columns]
    else:
        taken = {column_for(role, table, settings) for role in USUAL_NAMES}
        taken.add(settings.split_by and find_column(table, settings.split_by))
        columns = [column for column in table if column not in taken and column_key(column) not in _ROW_NAMES]
    if not columns or label in columns:
        raise InputError(f"The features must be one or more columns other than {label}; set feature_columns.")
    return columns


def _as_people_write_numbers(cells: pd.DataFrame) -> pd.DataFrame:
    _refuse_thousands(cells)
    try:
        return cells.apply(decimals)
    except InputError as error:
        raise InputError(f"{error} If it is no feature, list the features in feature_columns.") from None


def _refuse_thousands(cells: pd.DataFrame) -> None:
    """A comma is a decimal mark only if some cell proves it and no cell uses a point."""
    marks = decimal_marks(cells)
    if "," not in marks:
        return
    text = cells.apply(as_text)
    comma = text.apply(lambda column: column.str.contains(",", regex=False))
    grouped = text.apply(lambda column: column.str.fullmatch(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}"))
    if "." in marks or (grouped == comma).all(axis=None):
        column = comma.any().idxmax()
        refuse_cells(
            cells[column], comma[column], "is ambiguous; use one decimal mark and no thousands separators"
        )


@register_dataset("text_table")
def text_table(settings: DataSettings) -> Dataset:
    table = read_own_table(own_path(settings), settings)
    texts = [cells_for("text_column", table, settings)]
    if column_for("text_pair_column", table, settings) is not None:
        texts.append(cells_for("text_pair_column", table, settings))
    for cells in texts:
        refuse_cells(cells, cells == "", "holds no text; fill it in or remove the row")
    derived = settings.attribute_column == "negation" and "negation" not in map(column_key, table)
    if derived:
        table["negation"] = texts[-1].map(has_negation).astype(int)
    dataset = labelled_dataset(Texts(*(cells.tolist() for cells in texts)), table, settings)
    return replace(dataset, a=table["negation"], attribute_names=NEGATION_NAMES) if derived else dataset
