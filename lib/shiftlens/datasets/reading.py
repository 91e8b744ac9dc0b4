"""A user's data from wherever it is, with their own rows kept beside the inputs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from shiftlens.datasets._encoding import as_pandas
from shiftlens.datasets._keys import with_keys
from shiftlens.datasets.base import Columns, Dataset, Features, Texts
from shiftlens.datasets.images import ImageFiles
from shiftlens.datasets.own import kind_of_table, own_dataset_name, own_table, table_dataset
from shiftlens.datasets.own_files import own_path
from shiftlens.datasets.registry import LOADERS, loaded, relabelled_and_held_out
from shiftlens.datasets.settings import DataSettings
from shiftlens.errors import InputError, unknown_name
from shiftlens.table.files import MAX_CELLS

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
    for name in settings.keys() - DataSettings.model_fields.keys():
        raise unknown_name(name, DataSettings.model_fields, "setting")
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
        raise InputError(f"The DataFrame must have 1 to {MAX_CELLS:,} cells; its shape is {frame.shape}.")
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
    own = frame if len(typed) == len(frame) else frame[rows.isin(typed.index)]
    added = [name for name in typed if name not in frame or (name == "path" and not dataset.columns.features)]
    own = own.assign(**{name: typed[name].to_numpy() for name in added})
    return replace(with_keys(dataset), table=own)


def _with_table(dataset: Dataset) -> Dataset:
    """For data that came as arrays or by name."""
    inputs, table = dataset.inputs, pd.DataFrame(index=range(len(dataset.y)))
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
