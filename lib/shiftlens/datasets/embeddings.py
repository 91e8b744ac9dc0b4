"""A dataset in an .npz file: a user's `features`, `y`, `a` and `split`."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens.datasets.base import Dataset, Features
from shiftlens.datasets.columns import columns_of, warn_of_ignored_splits
from shiftlens.datasets.labels import labelled_dataset
from shiftlens.datasets.own_files import own_path
from shiftlens.datasets.registry import register_dataset
from shiftlens.datasets.settings import DataSettings
from shiftlens.errors import InputError
from shiftlens.storage import require_version

FORMAT_VERSION = 1
MAX_BYTES = 2_000_000_000  # unpacked
_HOW = "Save it with numpy.savez(path, features=…, y=…, a=…), from arrays of numbers or strings."
_OWN_NAMES = {"label_column": "y", "attribute_column": "a", "split_column": "split"}
_UNREAD = np.empty(0, object)


@register_dataset("embeddings")
def embeddings(settings: DataSettings) -> Dataset:
    arrays = read_arrays(own_path(settings))
    features = arrays.get("features", _UNREAD)
    if features.dtype != np.float32 and features.nbytes + 4 * features.size > MAX_BYTES:
        raise InputError(
            f"The features and their float32 copy take more than the limit of {MAX_BYTES / 1e9:g} GB; "
            "save them as float32, or keep fewer rows."
        )
    return dataset_of(arrays, settings)


def read_arrays(path: Path) -> dict[str, NDArray]:
    """Never unpickles: an array of Python objects comes back empty, and is refused if it is needed."""
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not an .npz file. {_HOW}")
    try:
        with np.load(path, allow_pickle=False) as stored:
            if sum(part.file_size for part in stored.zip.infolist()) > MAX_BYTES:
                raise ValueError(f"it holds more than the limit of {MAX_BYTES / 1e9:g} GB")
            arrays = {name: _array(stored, name) for name in stored.files}
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path.name} ({error}). {_HOW}") from None
    if "version" in arrays:
        require_version(path.name, arrays["version"].tolist(), FORMAT_VERSION)
    return arrays


def _array(stored: Mapping[str, NDArray], name: str) -> NDArray:
    try:
        return np.asarray(stored[name])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        return _UNREAD


def dataset_of(arrays: dict[str, NDArray], settings: DataSettings) -> Dataset:
    """Arrays are found as a table's columns are, but `y`, `a` and `split` come before other usual names."""
    if "features" not in arrays:
        raise InputError(f"The file has no array 'features', only {', '.join(arrays):.200}. {_HOW}")
    features = matrix("features", _readable("features", arrays))
    roles = {
        role: name for role, name in _OWN_NAMES.items() if name in arrays and not getattr(settings, role)
    }
    settings = settings.model_copy(update=roles)
    columns = columns_of(pd.DataFrame(columns=list(arrays)), settings)
    used = [columns.label, *columns.attributes, columns.split, settings.split_by]
    table = pd.DataFrame({name: _cells(name, arrays, len(features)) for name in arrays if name in used})
    for name in columns.attributes:
        codes = arrays[name].ravel()
        if codes.dtype.kind in "if" and (codes == 0).any():
            table.loc[codes == -1, name] = ""  # beside codes from 0, it stands for unknown
    if columns.split is None:
        worded = [name for name in arrays if arrays[name].dtype.kind in "SU" and name not in used]
        texts = {
            name: _cells(name, arrays, len(features))
            for name in worded
            if arrays[name].shape == (len(features),)
        }
        table = table.assign(**texts)
        columns = columns_of(table, settings)
    if columns.split is None:
        warn_of_ignored_splits([name for name in arrays if name not in table])
    return labelled_dataset(Features(features), table, columns, settings)


def _readable(name: str, arrays: dict[str, NDArray]) -> NDArray:
    if arrays[name] is _UNREAD:
        raise InputError(
            f"The array {name!r} holds Python objects. Object arrays cannot be loaded safely; "
            "convert it with astype(str) or astype(float), and save the file again."
        )
    return arrays[name]


def _cells(name: str, arrays: dict[str, NDArray], rows: int) -> NDArray:
    values = _readable(name, arrays)
    if values.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"{name} must hold one value for each of the {rows} rows of features; "
            f"its shape is {values.shape}."
        )
    values = values.ravel()
    return (
        np.char.decode(values, "utf-8", "backslashreplace")
        if values.dtype.kind == "S"
        else values.astype(str)
    )


def matrix(name: str, values: NDArray) -> NDArray[np.float32]:
    """Finite numbers with a row for each sample."""
    if values.ndim != 2 or not values.size or values.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be numbers of shape (samples, columns); got {values.dtype} {values.shape}."
        )
    with np.errstate(over="ignore"):
        values = values.astype(np.float32, copy=False)
    is_finite = np.isfinite(values.min(axis=1)) & np.isfinite(values.max(axis=1))
    if (bad := np.flatnonzero(~is_finite)).size:
        raise InputError(
            f"{name} has NaN or infinity in {bad.size} rows, first in row {bad[0]}; remove those rows."
        )
    return values
