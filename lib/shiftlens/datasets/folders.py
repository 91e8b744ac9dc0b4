"""Where data is looked for, and where derived files are kept."""

import os
from collections.abc import Sequence
from pathlib import Path

from platformdirs import user_cache_path

from shiftlens.datasets.settings import DataSettings
from shiftlens.errors import InputError


def cache_folder() -> Path:
    """`SHIFTLENS_CACHE`, or else the user's cache folder. Anything in it can be deleted between runs."""
    folder = Path(os.environ.get("SHIFTLENS_CACHE") or user_cache_path("shiftlens")).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def locate(settings: DataSettings, patterns: Sequence[str], source: str) -> Path:
    """The first match of a pattern at most two folders below the data path. `source` says how to get one."""
    given = settings.data_path or os.environ.get("SHIFTLENS_DATA")
    if not given:
        raise InputError(
            f"Set SHIFTLENS_DATA or data_path to the folder that holds {settings.dataset}. {source}"
        )
    root = Path(given).expanduser()
    if root.is_file():
        root = root.parent
    for depth in range(3):
        for pattern in patterns:
            if matches := sorted(root.glob("*/" * depth + pattern)):
                return matches[0]
    raise InputError(f"Found no {settings.dataset} data under {root}. {source}")
