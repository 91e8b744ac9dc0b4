"""A user's data from wherever it is, with their own rows kept beside the inputs."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from shiftlens.datasets._encoding import as_pandas, encoded
from shiftlens.datasets._public import NEGATION_NAMES, has_negation
from shiftlens.datasets.base import Columns, Dataset, Features, Texts, notice
from shiftlens.datasets.cell_types import marks_of, typed_table
from shiftlens.datasets.columns import USUAL_NAMES, cells_for, column_for, columns_of
from shiftlens.datasets.features import LEFT_OUT, ROW_NAMES, candidate_features, without_identifiers
from shiftlens.datasets.image_folders import (
    files_under,
    find_images,
    folder_table,
    is_foldered_image,
    tag_sheets,
)
from shiftlens.datasets.images import ImageFiles
from shiftlens.datasets.keys import with_keys
from shiftlens.datasets.labels import labelled_dataset, missing_spellings, unlabelled
from shiftlens.datasets.own_files import given_path, own_path, read_own_table, tables_in
from shiftlens.datasets.registry import LOADERS, loaded, register_dataset, relabelled_and_held_out
from shiftlens.datasets.settings import DataSettings
from shiftlens.errors import InputError, unknown_name
from shiftlens.table.files import MAX_CELLS, column_key
from shiftlens.table.numbers import refuse_cells

Attribute = str | Sequence[str] | None


def read_data(
    source: pd.DataFrame | str | Path, label: str | None = None, attribute: Attribute = None, **settings: Any
) -> Dataset:
    """A dataset with its own splits, its `table` of the user's rows, its `columns` and its `row_keys`.

    `source` is a table of pandas, Polars or Arrow, the path of a table, an .npz file or a folder of images,
    or a dataset's name.
    `label` names the column to predict. `attribute` names the column or columns that define the groups,
    or is `[]` for none. Left out, both are looked for under their usual names. `settings` are any of
    `DataSettings`, such as `split_column`, `feature_columns` or `missing_values`.
    """
    source = as_pandas(source)
    if isinstance(source, pd.DataFrame):
        chosen = parsed_settings(_with_columns(label, attribute, settings))
        return relabelled_and_held_out(_of_frame(source, chosen), chosen)
    chosen = parsed_settings(_located(source) | _with_columns(label, attribute, settings))
    dataset = loaded(chosen) if "dataset" in chosen.model_fields_set else _of_path(chosen)
    dataset = replace(with_keys(dataset), table=dataset.table.reset_index(drop=True))
    if dataset.table.empty:
        dataset = _with_table(dataset)
    return relabelled_and_held_out(dataset, chosen)


def data_settings(
    source: str | Path, label: str | None = None, attribute: Attribute = None, **settings: Any
) -> dict[str, Any]:
    """The settings with which a run loads what `read_data` reads from this path or name."""
    given = _located(source) | _with_columns(label, attribute, settings)
    return given | {"dataset": given.get("dataset") or own_dataset_name(parsed_settings(given))}


def _located(source: str | Path) -> dict[str, Any]:
    if not isinstance(source, str | Path):
        fix = " Call its collect() first." if hasattr(source, "collect") else ""
        raise InputError(
            f"The data must be a DataFrame, a path or a dataset's name; got a {type(source).__name__}.{fix}"
        )
    path = Path(source).expanduser()
    if str(source) in LOADERS and not path.exists():
        return {"dataset": str(source)}
    return {"data_path": str(path.absolute())}


def _with_columns(label: str | None, attribute: Attribute, settings: dict[str, Any]) -> dict[str, Any]:
    given = {"label_column": label, "attribute_column": attribute}
    return {name: value for name, value in (*settings.items(), *given.items()) if value is not None}


def parsed_settings(settings: dict[str, Any]) -> DataSettings:
    if unknown := settings.keys() - DataSettings.model_fields.keys():
        raise unknown_name(min(unknown), DataSettings.model_fields, "setting")
    try:
        return DataSettings(**settings)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault.get("ctx", {}).get("error")
        raise InputError(str(cause or f"{fault['loc'][0]}: {fault['msg']}.")) from None


def _of_path(settings: DataSettings) -> Dataset:
    name, table = own_table(settings)
    settings = settings.model_copy(update={"dataset": name or kind_of_table(table, settings)})
    return loaded(settings) if name else table_dataset(table, settings, own_path(settings).parent)


def _of_frame(frame: pd.DataFrame, settings: DataSettings) -> Dataset:
    """File names start from `data_path`, or else from the current folder."""
    if frame.empty or len(frame) * len(settings.feature_columns or frame.columns) > MAX_CELLS:
        raise InputError(
            f"The DataFrame must have 1 to {MAX_CELLS:,} cells; its shape is {frame.shape}. More embeddings "
            "fit in an .npz file, or as one column of vectors."
        )
    frame = frame.set_axis(list(map(str, frame.columns)), axis=1)
    # Messages name a row by its index, where that can.
    rows = frame.index if frame.index.is_unique and frame.index.nlevels == 1 else pd.RangeIndex(len(frame))
    if "dataset" not in settings.model_fields_set:
        settings = settings.model_copy(update={"dataset": kind_of_table(frame, settings)})
    elif not settings.dataset.endswith("_table"):
        raise InputError("For a DataFrame, dataset may only be feature_table, text_table or image_table.")
    root = Path(settings.data_path or ".").expanduser().absolute()
    dataset = table_dataset(frame.set_axis(rows), settings, root)
    typed = dataset.table
    user_rows = frame if len(typed) == len(frame) else frame[rows.isin(typed.index)]
    added = [name for name in typed if name not in frame or (name == "path" and not dataset.columns.features)]
    user_rows = user_rows.assign(**{name: typed[name].to_numpy() for name in added})
    return replace(with_keys(dataset), table=user_rows, from_frame=True)


def _with_table(dataset: Dataset) -> Dataset:
    """For data that came as arrays or by name."""
    inputs = dataset.inputs
    table = pd.DataFrame(index=range(len(dataset.y)))
    if isinstance(inputs, Features):
        values = inputs.values if isinstance(inputs.values, np.ndarray) else inputs.values[table.index.values]
        table = pd.DataFrame(values, copy=False).add_prefix("x")
    elif isinstance(inputs, Texts):
        table = pd.DataFrame({"text": inputs.first} | ({"text_pair": inputs.second} if inputs.second else {}))
    columns = Columns("label", ("attribute",), tuple(table), "split" if dataset.split_given else None)
    if isinstance(inputs, ImageFiles):
        table["path"] = inputs.paths
    table["label"] = np.array(dataset.class_names)[dataset.y]
    table["attribute"] = np.array([*dataset.attribute_names, None])[dataset.a]
    if dataset.split_given:
        table["split"] = np.array(["train", "validation", "test", None])[dataset.split]
    return replace(dataset, table=table, columns=columns)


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
    is_skipped = unlabelled(table, settings)
    dataset = _labelled_table(table[~is_skipped] if is_skipped.any() else table, settings, root)
    return replace(dataset, skipped=tuple(np.flatnonzero(is_skipped).tolist()))


def _labelled_table(table: pd.DataFrame, settings: DataSettings, root: Path) -> Dataset:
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
    root = Path(os.path.commonpath([(root.absolute() / name).parents[1] for name in files]))
    if (unlisted := sum(map(is_foldered_image, files_under(root))) - files.nunique()) > 0:
        notice(
            f"{unlisted:,} images under {root} are not in the table, and were left out. "
            "To use them all, give that folder, with the table as tag_sheet."
        )


def _features(table: pd.DataFrame, settings: DataSettings) -> Dataset:
    columns = columns_of(table, settings)
    columns = replace(
        columns, features=tuple(candidate_features(table, columns, settings)), marks=marks_of(table)
    )
    numbering = (
        [] if settings.feature_columns else [n for n in columns.features if column_key(n) in ROW_NAMES]
    )
    typed = typed_table(table, missing_spellings(settings), set(columns.features).difference(numbering))
    text = table.iloc[:1000].select_dtypes("str")
    columns = replace(
        columns, percent=tuple(str(name) for name, cells in text.items() if cells.str.endswith("%").any())
    )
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
            "Set feature_columns to use those, or text_column to confirm it.",
            about=LEFT_OUT,
        )
