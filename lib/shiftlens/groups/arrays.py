"""Array types, checks of numeric arguments, and weights by group."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftlens.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def checked(name: str, values: ArrayLike, low: float, high: float = np.inf) -> Floats:
    """`values` as a float array, or an error that names the first one outside `low` to `high`."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numeric; got {values!r:.60}.") from None
    outside = ~((array >= low) & (array <= high) & np.isfinite(array))
    if outside.any():
        allowed = f"a finite number of at least {low:g}" if high == np.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be {allowed}; got {array[outside][0]:.10g}.")
    return array


def broadcast(**arrays: Floats) -> tuple[Floats, ...]:
    """The arrays in one shape, or an error that names them."""
    try:
        return np.broadcast_arrays(*arrays.values())
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"These shapes do not broadcast together: {shapes}.") from None


def with_mean_one(weights: Floats, counts: Floats | Ints) -> Floats:
    """Weights scaled to average 1 over the samples. The groups are on the last axis."""
    return weights * (counts.sum(axis=-1) / (weights * counts).sum(axis=-1))[..., None]


def balanced_weights(counts: Floats | Ints) -> Floats:
    """The weights that give every group the same total."""
    return with_mean_one(1 / np.maximum(counts, 1), counts)
