"""Where data is looked for, and where derived files are kept."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from shiftlens.datasets.settings import DataSettings
from shiftlens.errors import InputError
from shiftlens.storage import replacing

_DEEPEST = 3


def cache_folder() -> Path:
    """`SHIFTLENS_CACHE`, or else the user's cache folder. Anything in it can be deleted between runs."""
    folder = Path(os.environ.get("SHIFTLENS_CACHE") or user_cache_path("shiftlens")).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cached_file(name: str, write: Callable[[Path], None]) -> Path:
    """The cache's file `name`, which `write` makes the first time, in one process only."""
    path = cache_folder() / name
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                with replacing(path) as partial:
                    write(partial)
    return path


def locate(settings: DataSettings, patterns: Sequence[str], source: str) -> Path:
    """The shallowest path under the data folder that ends in one of `patterns`, in any letter case.

    Directly inside `data_path`, a pattern's last part is enough. `source` says how to get the data.
    """
    given = settings.data_path or os.environ.get("SHIFTLENS_DATA")
    if not given:
        raise InputError(
            f"Set SHIFTLENS_DATA or data_path to the folder that holds {settings.dataset}.\n{source}"
        )
    root = Path(given).expanduser().absolute()
    if root.is_file():
        raise InputError(
            f"{root} is a file; give the folder that holds {settings.dataset}, unpacked.\n{source}"
        )
    for depth in range(_DEEPEST + 1):
        for pattern in patterns:
            for path in sorted(root.glob("*/" * depth + Path(pattern).name)):
                if (settings.data_path and not depth) or Path(str(path).lower()).match(pattern.lower()):
                    return path
    raise InputError(f"Found no {Path(patterns[0]).name} for {settings.dataset} under {root}.\n{source}")
