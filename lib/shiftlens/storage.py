"""What every stored format shares: whole-file writes, the check of its version, and the hash in ids."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from shiftlens.errors import InputError


@contextmanager
def replacing(path: Path, tag: str = "partial") -> Iterator[Path]:
    """Yields the path to write to. Readers, and a rerun after a crash, find the old file or the new one.

    Writers that hold no lock against each other need a `tag` each.
    """
    partial = path.with_name(f"{path.name}.{tag}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, "utf-8", newline="")


def write_npz(path: Path, **arrays: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def require_version(source: object, found: object, newest: int) -> None:
    """Refuse what a later release stored. Anything but a number is left to the format's own checks."""
    if isinstance(found, int | float) and found > newest:
        raise InputError(
            f"{source} has format version {found:g}, newer than this release reads. Upgrade shiftlens."
        )


def digest(*parts: Any) -> str:
    """A short hash of arrays and JSON values."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(f"{part.dtype}{part.shape}".encode())
            total.update(np.ascontiguousarray(part).data)
        else:
            total.update(json.dumps(part).encode())
    return total.hexdigest()[:20]
