"""What every stored format shares: whole-file writes, and the check of its version."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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


def require_version(source: object, found: object, newest: int) -> None:
    """Refuse what a later release stored. Anything but a number is left to the format's own checks."""
    if isinstance(found, int | float) and found > newest:
        raise InputError(
            f"{source} has format version {found:g}, newer than this release reads. Upgrade shiftlens."
        )
