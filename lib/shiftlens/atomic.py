"""Writing a file so that readers, and a rerun after a crash, find the old one or the new one whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, tag: str = "partial") -> Iterator[Path]:
    """Yields the path to write to. Writers that hold no lock against each other need a `tag` each."""
    partial = path.with_name(f"{path.name}.{tag}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
