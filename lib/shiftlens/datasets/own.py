"""A user's own data: a table of features, texts or image files, or folders of images."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from shiftlens.datasets._encoding import encoded
from shiftlens.datasets.base import Columns, Dataset, Features, Texts, notice
from shiftlens.datasets.cell_types import typed_table
from shiftlens.datasets.columns import (
    USUAL_NAMES,
    cells_for,
    column_for,
    columns_of,
)
from shiftlens.datasets.features import candidate_features, without_identifiers
from shiftlens.datasets.image_folders import (
    files_under,
    find_images,
    folder_table,
    is_foldered_image,
    tag_sheets,
)
from shiftlens.datasets.images import ImageFiles
from shiftlens.datasets.labels import labelled_dataset, missing_spellings, with_labels
from shiftlens.datasets.own_files import given_path, own_path, read_own_table, tables_in
from shiftlens.datasets.registry import register_dataset
from shiftlens.datasets.settings import DataSettings
from shiftlens.datasets.text import NEGATION_NAMES, has_negation
from shiftlens.errors import InputError
from shiftlens.table.files import column_key
from shiftlens.table.numbers import refuse_cells


def own_dataset_name(settings: DataSettings) -> str:
    """Which of the datasets for a user's own data fits the file or folder at `data_path`."""
    name, table = own_table(settings)
    return name or kind_of_table(table, settings)


def own_table(settings: DataSettings) -> tuple[str | None, pd.DataFrame]:
    """The dataset's name, if the data is no table; or else the table."""
    path = given_path(settings)
    if path.suffix.lower() == ".npz":
        return "embeddings", pd.DataFrame()
    if path.is_dir() and _classes_are_folders(path, settings):
        return "image_folder", pd.DataFrame()
    return None, read_own_table(own_path(settings), settings)


def _classes_are_folders(root: Path, settings: DataSettings) -> bool:
    """They are, unless a table in `root` has the labels."""
    if settings.tag_sheet is not None or not (tables := tables_in(root)):
        return True
    if not any(map(is_foldered_image, files_under(root))):
        return False
    sheets = list(tag_sheets(root, settings).values()) or [read_own_table(path, settings) for path in tables]
    if column_key(settings.label_column or "label") not in USUAL_NAMES["label_column"]:
        return False  # a misspelt column must not quietly make the folders the classes
    return not any(column_key(name) in USUAL_NAMES["label_column"] for sheet in sheets for name in sheet)


def kind_of_table(table: pd.DataFrame, settings: DataSettings) -> str:
    if settings.feature_columns is None:
        for role, name in (("file_column", "image_table"), ("text_column", "text_table")):
            if column_for(role, table, settings):
                return name
    return "feature_table"


@register_dataset("feature_table")
@register_dataset("text_table")
@register_dataset("image_table")
def table_file(settings: DataSettings) -> Dataset:
    path = own_path(settings)
    return table_dataset(read_own_table(path, settings), settings, path.parent)


def table_dataset(table: pd.DataFrame, settings: DataSettings, root: Path) -> Dataset:
    """Of the kind that `settings.dataset` names. Its `table` keeps this one's index."""
    table = with_labels(table, settings)
    if settings.dataset == "image_table":
        files = find_images(cells_for("file_column", table, settings), root)
        if not any((root / name).is_file() for name in files):
            notice(
                f"No file of column {files.name} is under {root}. If it lists no images, set ignore_columns."
            )
        _warn_of_unlisted_images(files, cells_for("label_column", table, settings), root)
        return _images(files, table, settings, root)
    return _texts(table, settings) if settings.dataset == "text_table" else _features(table, settings)


@register_dataset("image_folder")
def image_folder(settings: DataSettings) -> Dataset:
    root = given_path(settings)
    table = folder_table(root, settings)
    others = [name for name in table if column_key(name) not in ("file", "label", "split")]
    if settings.attribute_column is None and settings.label_column is None and len(others) == 1:
        settings = settings.model_copy(update={"attribute_column": others[0]})
    return _images(table["file"], table, settings, root)


def _images(files: pd.Series, table: pd.DataFrame, settings: DataSettings, root: Path) -> Dataset:
    inputs = ImageFiles(root, files.tolist())
    dataset = labelled_dataset(inputs, table, columns_of(table, settings), settings, units=files)
    typed = typed_table(table, missing_spellings(settings), features=())
    return replace(dataset, table=typed.assign(path=inputs.paths))


def _warn_of_unlisted_images(files: pd.Series, labels: pd.Series, root: Path) -> None:
    """A table with labels is the whole dataset, though its owner may mean it as tags for some files."""
    if any(Path(name).parent.name != label for name, label in zip(files, labels, strict=True)):
        return
    if (unlisted := sum(map(is_foldered_image, files_under(root))) - files.nunique()) > 0:
        notice(
            f"{unlisted:,} images under {root} are not in the table, and were left out. "
            "To use them all, give that folder, with the table as tag_sheet."
        )


def _features(table: pd.DataFrame, settings: DataSettings) -> Dataset:
    columns = columns_of(table, settings)
    columns = replace(columns, features=tuple(candidate_features(table, columns, settings)))
    typed = typed_table(table, missing_spellings(settings), columns.features)
    if settings.feature_columns is None:
        columns = without_identifiers(typed, columns)
    inputs = Features(encoded(typed[list(columns.features)]))
    return replace(labelled_dataset(inputs, table, columns, settings), table=typed)


def _texts(table: pd.DataFrame, settings: DataSettings) -> Dataset:
    texts = [cells_for("text_column", table, settings)]
    if column_for("text_pair_column", table, settings) is not None:
        texts.append(cells_for("text_pair_column", table, settings))
    for cells in texts:
        refuse_cells(cells, cells == "", "holds no text; fill it in or remove the row")
    derived = settings.attribute_column == "negation" and "negation" not in map(column_key, table)
    if derived:
        table = table.assign(negation=texts[-1].map(has_negation).astype(int))
    written = {str(cells.name): cells for cells in texts}
    columns = replace(columns_of(table, settings), features=tuple(written))
    dataset = labelled_dataset(Texts(*(cells.tolist() for cells in texts)), table, columns, settings)
    if derived:
        dataset = replace(dataset, a=table["negation"], attribute_names=NEGATION_NAMES)
    typed = typed_table(table, missing_spellings(settings), features=())
    if settings.text_column is None:
        _warn_of_unread_columns(typed, columns, settings)
    return replace(dataset, table=typed.assign(**written))


def _warn_of_unread_columns(table: pd.DataFrame, columns: Columns, settings: DataSettings) -> None:
    """Only its name made this a table of texts, and numbers beside the text may be meant as features."""
    try:
        others = table[candidate_features(table, columns, settings)].select_dtypes("number")
    except InputError:  # there are none
        return
    if not others.columns.empty:
        notice(
            f"Only {' and '.join(columns.features)} is taken as the input, and not {', '.join(others):.200}. "
            "Set feature_columns to use those, or text_column to confirm it."
        )
