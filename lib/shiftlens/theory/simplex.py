"""Mixes as points of a regular tetrahedron: a corner is one group alone, the centre is balance."""

import numpy as np
from numpy.typing import ArrayLike

from shiftlens.groups import ATTRIBUTE_SIGN, BINARY, LABEL_SIGN, Floats

# With these corners the three axes are the three shifts: class imbalance, spurious correlation and
# under-representation, as `Mix.shifts` measures them.
VERTICES = np.stack([LABEL_SIGN, LABEL_SIGN * ATTRIBUTE_SIGN, ATTRIBUTE_SIGN], axis=-1)


def coordinates(shares: ArrayLike) -> Floats:
    """Shape (..., 3), from shares of shape (..., 4)."""
    return BINARY.numbers("shares", shares) @ VERTICES
