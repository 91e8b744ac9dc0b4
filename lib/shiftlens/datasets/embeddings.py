"""Arrays of features in an .npz file: `features`, `y`, `a` and optionally `split`."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens.datasets.base import Dataset, Features
from shiftlens.datasets.columns import labelled_dataset, own_path
from shiftlens.datasets.registry import register_dataset
from shiftlens.datasets.settings import DataSettings
from shiftlens.errors import InputError
from shiftlens.storage import require_version

FORMAT_VERSION = 1
_HOW = "Save it with numpy.savez(path, features=…, y=…, a=…), from arrays of numbers or strings."
_ROLES = {"label_column": "y", "attribute_column": "a"}


@register_dataset("embeddings")
def embeddings(settings: DataSettings) -> Dataset:
    return dataset_of(read_arrays(own_path(settings)), settings)


def read_arrays(path: Path) -> dict[str, NDArray]:
    """Never unpickles: an array of Python objects is refused."""
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not an .npz file. {_HOW}")
    try:
        with np.load(path, allow_pickle=False) as stored:
            arrays = {name: np.asarray(stored[name]) for name in stored.files}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path.name} ({error}). {_HOW}") from None
    if "version" in arrays:
        require_version(path.name, arrays["version"].tolist(), FORMAT_VERSION)
    return arrays


def dataset_of(arrays: dict[str, NDArray], settings: DataSettings) -> Dataset:
    settings = settings.model_copy(
        update={role: getattr(settings, role) or name for role, name in _ROLES.items()}
    )
    labels = [getattr(settings, role) for role in _ROLES]
    if missing := [name for name in ("features", *labels) if name not in arrays]:
        raise InputError(f"The file has no array {missing[0]!r}, only {', '.join(arrays):.200}. {_HOW}")
    features = matrix("features", arrays["features"])
    table = pd.DataFrame(index=range(len(features)))
    for name in (*labels, settings.split_column or "split", settings.split_by):
        if name in arrays:
            if arrays[name].shape not in ((len(features),), (len(features), 1)):
                raise InputError(
                    f"{name} must hold one value for each of the {len(features)} rows of features; "
                    f"its shape is {arrays[name].shape}."
                )
            table[name] = arrays[name].ravel().astype(str)
    attribute = arrays[labels[1]].ravel()
    if attribute.dtype.kind in "if" and (attribute == 0).any():
        table.loc[attribute == -1, labels[1]] = ""  # beside codes from 0, it stands for unknown
    return labelled_dataset(Features(features), table, settings)


def matrix(name: str, values: NDArray) -> NDArray[np.float32]:
    """Finite numbers with a row for each sample."""
    if values.ndim != 2 or not values.size or values.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be numbers of shape (samples, columns); got {values.dtype} {values.shape}."
        )
    with np.errstate(over="ignore"):
        values = values.astype(np.float32, copy=False)
    if (bad := np.flatnonzero(~np.isfinite(values).all(axis=1))).size:
        raise InputError(
            f"{name} has NaN or infinity in {bad.size} rows, first in row {bad[0]}; remove those rows."
        )
    return values
