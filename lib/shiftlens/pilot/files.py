"""Reading and writing the files of a pilot's folder, each with its version."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.storage import replacing, require_version, write_npz

VERSION, ARRAYS_VERSION = 2, 1
STATE, PLAN, CHECKS, RUNS = "pilot.json", "plan.json", "checks.json", "runs.csv"
_REPLACED = (
    PLAN,
    CHECKS,
    "features*.npz",
    "design.csv",
    "design",
    "evaluation.csv",
    "inferred_attributes.csv",
)

Columns = dict[str, Any]  # what all the runs of one learner share in the runs table
Stored = TypeVar("Stored", bound=BaseModel)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    (folder / "runs" / ".locks").mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "runs" / ".locks" / "pilot").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another pilot or import is at work in {folder}; wait for it to end.") from None
    with lock:
        yield


def read(path: Path) -> dict[str, Any]:
    """One of the folder's JSON files; empty if it does not exist."""
    if not path.is_file():
        return {}
    try:
        stored = json.loads(path.read_bytes())
        version = stored["version"]
    except (ValueError, KeyError, TypeError):
        raise damaged(path) from None
    require_version(path, version, VERSION)
    return stored


def parsed(kind: type[Stored], stored: dict[str, Any], path: Path) -> Stored:
    try:
        return kind.model_validate(stored)
    except ValidationError:
        raise damaged(path) from None


def write(path: Path, values: dict[str, Any]) -> None:
    with replacing(path) as partial:
        partial.write_bytes(to_json({"version": VERSION} | values, inf_nan_mode="null"))


def read_keys(out: Path, name: str) -> Ints:
    path = out / "rows" / f"{name}.npy"
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError):
        raise damaged(path) from None


def write_keys(out: Path, name: str, keys: Ints) -> None:
    """A name comes from the keys, so a file that exists is right."""
    if not (path := out / "rows" / f"{name}.npy").exists():
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as partial, partial.open("wb") as file:
            np.save(file, keys)


def read_arrays(path: Path) -> dict[str, NDArray]:
    try:
        with np.load(path) as stored:
            arrays = dict(stored)
        version = arrays.pop("version").item()
    except (OSError, ValueError, EOFError, KeyError, BadZipFile):
        raise damaged(path) from None
    require_version(path, version, ARRAYS_VERSION)
    return arrays


def write_arrays(path: Path, **arrays: Any) -> None:
    write_npz(path, version=ARRAYS_VERSION, **arrays)


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing, damaged or not a pilot's; restore it, or use a new folder.")


def refuse_foreign(out: Path, source: object) -> None:
    """A folder that no pilot has used may hold the user's own files under the names of ours."""
    if (out / "runs").is_dir():
        return
    given = Path(source).expanduser().resolve() if isinstance(source, str | Path) else None
    for file in (file for name in _REPLACED for file in out.glob(name)):
        if file.resolve() != given or file.name != "features.npz":  # that one is then left alone
            raise InputError(f"A pilot would replace {file}. Move it, or use another folder.")


def folder_of(path: str | Path) -> Path:
    """A pilot goes by its folder, or by its runs.csv."""
    path = Path(path).expanduser()
    return path.parent if path.name == RUNS else path
