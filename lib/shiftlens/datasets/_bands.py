"""A numeric attribute, such as age, cut into a few bands."""

from itertools import pairwise

import numpy as np
import pandas as pd

from shiftlens.datasets.base import UNKNOWN
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.table.categories import is_missing
from shiftlens.table.files import column_key
from shiftlens.table.numbers import decimals, read_numbers


def cut_points(bands: str | None, attributes: tuple[str, ...]) -> dict[str, list[float]]:
    """The setting `bands`, by attribute column. No cut points stand for a group for each value."""
    columns, cuts = {column_key(name): name for name in attributes}, {}
    for part in filter(str.strip, (bands or "").split(";")):
        name, equals, points = part.rpartition("=")
        if not equals or column_key(name) not in columns:
            raise InputError(
                f"bands needs an attribute column ({', '.join(attributes) or 'there is none'}) and where to "
                f"cut it, as in age=30,50; got {part!r:.60}."
            )
        numbers = read_numbers(points, f"bands of {name}") if points.strip() else []
        if not np.isfinite(numbers).all() or (np.diff(numbers) <= 0).any():
            raise InputError(f"The cut points in bands must be numbers that rise; got {part!r:.60}.")
        cuts[columns[column_key(name)]] = numbers
    return cuts


def banded(cells: pd.Series, cuts: list[float], missing: tuple[str, ...]) -> tuple[Ints, tuple[str, ...]]:
    """Each text cell's band, and the bands' names. A cut point belongs to the band above it."""
    values = decimals(cells.mask(is_missing(cells, missing), "")).to_numpy(float)
    written = [f"{cut:.12g}" for cut in cuts]
    between = (f"{low} to under {high}" for low, high in pairwise(written))
    codes = np.where(np.isnan(values), UNKNOWN, np.searchsorted(cuts, values, side="right"))
    return codes, (f"under {written[0]}", *between, f"{written[-1]} and over")


def offer(cells: pd.Series) -> str | None:
    """A value for `bands` that cuts this column near its quartiles; None unless it holds numbers."""
    values = pd.to_numeric(cells, errors="coerce").dropna()
    if len(values) < 0.9 * (cells.notna() & (cells != "")).sum() or values.nunique() < 2:
        return None
    quartiles = values.quantile([0.25, 0.5, 0.75]).to_numpy()
    spread = np.ptp(quartiles) or np.ptp(values)
    step = 10 ** np.floor(np.log10(spread / 2))
    return f"{cells.name}=" + ",".join(f"{cut:.12g}" for cut in np.unique(np.round(quartiles / step) * step))
