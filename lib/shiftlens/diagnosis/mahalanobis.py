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
    scatter = _Scatter(members)
    m1, m2 = (scatter.distance(contrast) if len(contrast) else None for contrast in contrasts)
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


class _Scatter:
    """Centres and residuals, standardised and turned onto the axes of S, the groups' mean covariance."""

    def __init__(self, members: list[Floats]) -> None:
        self.sizes = np.array([len(rows) for rows in members])
        centres = np.array([rows.mean(axis=0) for rows in members])
        residuals = np.concatenate(members) - np.repeat(centres, self.sizes, axis=0)
        spread = np.sqrt(self._by_group(residuals**2).mean(axis=0))
        spread = np.maximum(spread, _FLOOR * np.ptp(centres, axis=0))
        spread[spread == 0] = 1
        centres, residuals = centres / spread, residuals / spread
        weighted = residuals / np.sqrt(np.repeat((self.sizes - 1) * len(members), self.sizes))[:, None]
        variances, axes = np.linalg.eigh(weighted.T @ weighted)
        self.variances = variances.clip(0)
        self.centres = centres @ axes
        self.residuals = residuals @ axes
        self.group_variances = self._by_group(self.residuals**2)

        def excess(ridge: float) -> float:
            return (self.variances / (self.variances + ridge)).sum() - (self.sizes - 1).sum() / 2

        # Shrinking biases m downwards, so do only enough to leave two samples for each effective dimension.
        self.ridge = brentq(excess, _FLOOR, 4 * len(axes)) if excess(_FLOOR) > 0 else _FLOOR

    def _by_group(self, squares: Floats) -> Floats:
        return np.add.reduceat(squares, np.cumsum(self.sizes) - self.sizes) / (self.sizes - 1)[:, None]

    def _leverage(self, ridge: float) -> tuple[Floats, Floats]:
        """For each group, tr((S + ridge)⁻¹ Σ), and the share of its samples that fitting S leaves unused."""
        in_sample = self.group_variances @ (1 / (self.variances + ridge))
        unused = np.maximum(1 - in_sample / (len(self.sizes) * (self.sizes - 1)), _FLOOR)
        return in_sample / unused, unused

    def _shrunken(self, contrasts: Floats, ridge: float) -> tuple[Floats, float]:
        """μᵀ(Σ + λ)⁻¹μ without its sampling inflation, and λ.

        By random matrix theory, κ(S + ridge)⁻¹ acts like (Σ + ridge/κ)⁻¹, where κ is the unused share.
        """
        trace, unused = self._leverage(ridge)
        plain = (contrasts @ self.centres) ** 2 @ (1 / (self.variances + ridge))
        return unused.mean() * (plain - contrasts**2 @ (trace / self.sizes)), ridge / unused.mean()

    def distance(self, contrasts: Floats) -> Estimate:
        (value, shrinkage), (nearby, further) = (self._shrunken(contrasts, k * self.ridge) for k in (1, 1.01))
        # The ridge adds variance that is not there. Along w = (Σ + λ)⁻¹μ the real variance is wᵀΣw, which is
        # the slope of λ·value in λ. Where noise hides that, assume the features' mean variance, which is 1.
        variance = (further * nearby - shrinkage * value) / (further - shrinkage)
        ratio = np.divide(
            value, variance, out=np.full_like(value, np.inf), where=(value > 0) & (variance > 0)
        )
        scale = ratio.clip(1, 1 + shrinkage)
        # The ratio is as noisy as the value, so the error doubles as the shrinkage grows.
        some = slice(None, None, 1 + len(contrasts) // 32)  # enough pairs for a mean, in bounded memory
        error = (2 * scale[some] - 1) * self._error(contrasts[some])
        return Estimate(*np.clip([(scale * value).mean(), error.mean()], 0, 1 / _FLOOR).tolist())

    def _error(self, contrasts: Floats) -> Floats:
        """The delta method's standard error of `_shrunken`, from the noise in the centres and in S."""
        trace, unused = self._leverage(self.ridge)
        inverse = 1 / (self.variances + self.ridge)
        noise = contrasts**2 / self.sizes
        along = (self.residuals @ (inverse * (contrasts @ self.centres)).T) ** 2
        variance = self._by_group(along)
        # Noise in the centres gives a linear and a quadratic term, and `linear` is inflated by the second.
        linear = 4 * (noise * (variance.T * (unused.mean() / unused) ** 2)).sum(axis=1)
        used = self.variances * inverse
        dimensions = used.sum() ** 2 / max((used**2).sum(), _FLOOR)
        quadratic = 2 * (unused.mean() * noise @ trace) ** 2 / max(dimensions * unused.mean(), 1)
        of_squares = (self._by_group(along**2) - variance**2).clip(0) / (self.sizes * unused)[:, None]
        from_covariance = unused.mean() ** 2 * of_squares.sum(axis=0) / len(self.sizes) ** 2
        return np.sqrt(np.maximum(linear - quadratic, quadratic) + from_covariance)
