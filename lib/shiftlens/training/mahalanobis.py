"""The theory's m₁ and m₂, estimated from embeddings.

m = μᵀΣ⁻¹μ, where the two classes (or attribute values) are centred on ±μ and Σ is the covariance within a
group. Putting sample estimates into that formula inflates it, and with more features than samples it finds
any two sets separable. So Σ is shrunk, and the inflation that remains is subtracted.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from shiftlens.datasets.base import UNKNOWN
from shiftlens.groups import Floats, Ints

_FLOOR = 1e-6  # keeps m finite when a direction separates the groups perfectly


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # one standard error


def embedding_separability(features: NDArray, y: Ints, a: Ints) -> tuple[Estimate | None, Estimate | None]:
    """m₁ of the label and m₂ of the attribute, counting groups equally; None where groups are lacking.

    With more than two classes or attribute values, it is the mean over their pairs.
    """
    cells, cell, sizes = np.unique(np.stack([y, a], axis=1), axis=0, return_inverse=True, return_counts=True)
    usable = (sizes > 1) & (cells[:, 1] != UNKNOWN)
    contrasts = [_contrasts(*cells[usable].T), _contrasts(*cells[usable].T[::-1])]
    if not any(map(len, contrasts)):
        return None, None
    members = [features[cell.ravel() == index].astype(np.float64) for index in np.flatnonzero(usable)]
    scatter = _Scatter.of(members)
    m1, m2 = (scatter.distance(contrast) if scatter and len(contrast) else None for contrast in contrasts)
    return m1, m2


def _contrasts(target: Ints, other: Ints) -> Floats:
    """For each pair of target values, the weights on the centres that give μ with `other` held equal."""
    rows = []
    for first, second in combinations(np.unique(target), 2):
        shared = np.intersect1d(other[target == first], other[target == second])
        if shared.size:
            sign = (target == second).astype(float) - (target == first)
            rows.append(sign * np.isin(other, shared) / (2 * shared.size))
    return np.array(rows)


@dataclass(frozen=True, eq=False)
class _Scatter:
    """Centres and residuals, standardised and turned onto the axes of the pooled covariance S."""

    centres: Floats
    residuals: Floats
    sizes: Ints
    variances: Floats
    ridge: float

    @classmethod
    def of(cls, members: list[Floats]) -> "_Scatter | None":
        sizes = np.array([len(rows) for rows in members])
        centres = np.array([rows.mean(axis=0) for rows in members])
        residuals = np.concatenate(members) - np.repeat(centres, sizes, axis=0)
        freedom = sizes.sum() - len(sizes)
        varies = np.ptp(np.concatenate(members), axis=0) > 0
        if not varies.any():
            return None
        centres, residuals = centres[:, varies], residuals[:, varies]
        spread = np.maximum(residuals.std(axis=0, ddof=len(sizes)), _FLOOR * np.ptp(centres, axis=0))
        centres, residuals = centres / spread, residuals / spread
        variances, axes = np.linalg.eigh(residuals.T @ residuals / freedom)
        variances = variances.clip(0)

        def excess(ridge: float) -> float:
            return (variances / (variances + ridge)).sum() - freedom / 2

        # Shrinking biases m downwards, so do only enough to leave two samples for each effective dimension.
        ridge = brentq(excess, _FLOOR, 4 * len(variances)) if excess(_FLOOR) > 0 else _FLOOR
        return cls(centres @ axes, residuals @ axes, sizes, variances, ridge)

    def distance(self, contrasts: Floats) -> Estimate:
        freedom = self.sizes.sum() - len(self.sizes)
        inverse = 1 / (self.variances + self.ridge)
        used = self.variances * inverse
        # By random matrix theory, `unused` × (S + ridge)⁻¹ behaves like (Σ + ridge / unused)⁻¹.
        unused = 1 - used.sum() / freedom
        scale = 1 + self.ridge / unused  # gives that matrix the trace of Σ again
        mu = contrasts @ self.centres
        direction = scale * unused * inverse * mu
        # Each centre's sampling error adds to the squared distance in proportion to its group's leverage.
        starts = np.cumsum(self.sizes) - self.sizes
        leverage = np.add.reduceat(self.residuals**2 @ inverse, starts) / (self.sizes - 1)
        noise = contrasts**2 / self.sizes
        values = (direction * mu).sum(axis=1) - scale * noise @ leverage

        along = (self.residuals @ direction.T / unused) ** 2
        pure_noise = (
            2 * (scale * noise.sum(axis=1) / unused) ** 2 * ((used**2).sum() - used.sum() ** 2 / freedom)
        )
        linear = 4 * (noise * np.add.reduceat(along, starts).T / (self.sizes - 1)).sum(axis=1)
        from_centres = np.maximum(linear - pure_noise, pure_noise)
        from_covariance = along.var(axis=0) * unused / (freedom * scale**2)
        return Estimate(max(float(values.mean()), 0.0), float(np.sqrt(from_centres + from_covariance).mean()))
