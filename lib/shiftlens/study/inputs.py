"""The runs that a notebook draws: the reader's own, or else the recorded ones."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from shiftlens import bundled
from shiftlens.errors import InputError
from shiftlens.table import read_runs


def own_or_recorded(
    paths: str | Path | Sequence[str | Path] | None, *recorded: str, needs: Sequence[str] = ()
) -> pd.DataFrame:
    """One runs table from a notebook's parameter `paths`: a file, a sweep's folder, or a list of them.

    Without `paths` it reads the files that `recorded` names in data/results. A table that lacks one of the
    columns in `needs` is refused.
    """
    given = [paths] if isinstance(paths, str | Path) else paths
    tables = []
    for path in given or [bundled.DATA / "results" / name for name in recorded]:
        if not (place := Path(path).expanduser().resolve()).exists():
            raise InputError(
                f"There is nothing at {place}. A relative path starts from {Path.cwd()}, where this "
                "notebook runs; correct the path in its first cell."
            )
        tables.append(read_runs(place))
        if missing := [column for column in needs if column not in tables[-1]]:
            raise InputError(
                f"{place} lacks columns that this notebook needs: {', '.join(missing)}. "
                f"The recorded {recorded[0]} in {bundled.DATA / 'results'} shows their form."
            )
    return pd.concat(tables, ignore_index=True)
