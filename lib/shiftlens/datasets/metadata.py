"""Reading the metadata files that come with public datasets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from shiftlens.errors import InputError

# The same columns as SubpopBench, group_DRO and the feature-learning paper's code name them.
_SYNONYMS = {"filename": ("img_filename",), "a": ("spurious", "place")}


def read_metadata(path: Path, columns: Sequence[str], **options: Any) -> pd.DataFrame:
    """A CSV file that has these columns, under the first of their names that it uses."""
    try:
        table = pd.read_csv(path, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} ({str(error).strip()}); get a fresh copy.") from None
    for column in columns:
        found = [name for name in (column, *_SYNONYMS.get(column, ())) if name in table]
        if not found:
            raise InputError(f"{path} has no column {column!r}; it needs {', '.join(columns)}.")
        table[column] = table[found[0]]
    return table


def read_image_list(path: Path) -> pd.DataFrame:
    """The file name, label, attribute and split of every image."""
    return read_metadata(path, ["filename", "y", "a", "split"], keep_default_na=False)


def coded(values: pd.Series, names: Sequence[str], path: Path) -> pd.Series:
    """Each value's position in `names`."""
    codes = values.map({name: code for code, name in enumerate(names)})
    if codes.isna().any():
        raise InputError(
            f"{path} has the unknown {values.name} {values[codes.isna()].iloc[0]!r}; get a fresh copy."
        )
    return codes
