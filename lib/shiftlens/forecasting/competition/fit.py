"""The formula's most probable parameters given some runs, how sure they are, and the runs' noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, cholesky
from scipy.special import ndtr, ndtri

from shiftlens.errors import SolverError
from shiftlens.forecasting.competition.formula import (
    CONFUSION_SPREAD,
    CONTEST_AFTER_FIX,
    PRIORS,
    PRIORS_AFTER_FIX,
    PRIORS_FOR_FEW_CLASSES,
    Formula,
)
from shiftlens.forecasting.measurements import Measurements
from shiftlens.forecasting.response import TAIL_DEGREES
from shiftlens.groups import Floats

_MOST_CONFUSED_CLASSES = 50  # beyond this there are more pairs than a pilot can tell apart
_MOST_DETAILED_GROUPS = 300  # beyond this a group has only its own level and luck, which keeps the fit quick
_TYPICAL_NOISE = np.array([0.3, 0.005, 0.5])  # the variances of `noise_parts`, each worth two observations
_MOST_STEPS = 200
_ADAPTING_STEPS = 40  # after these the cost is fixed, so the steps cannot go in circles
_MARGIN = 0.002


def noise_parts(counts: Floats) -> Floats:
    """Variances of a probit, to be scaled: from the draw of a group's samples, and from all else."""
    return np.stack([1 / (counts + 5), np.ones_like(counts)])


def _angle(accuracy: Floats) -> Floats:
    """The scale on which binomial noise is the same at every accuracy, 0 and 1 included."""
    return np.arcsin(np.sqrt(_MARGIN + (1 - 2 * _MARGIN) * accuracy))


def _steepness(probit: Floats) -> Floats:
    return (_angle(ndtr(probit + 1e-4)) - _angle(ndtr(probit))) / 1e-4


@dataclass(frozen=True, eq=False)
class Fit:
    """The formula's values are their prior means plus `expansion` times standard normal coefficients."""

    formula: Formula
    expansion: sparse.csr_array
    precision_root: Floats  # the upper Cholesky factor of the coefficients' posterior precision
    noise: Floats  # the scales of `noise_parts`, then that of binomial noise
    standardised: Floats  # the runs' residuals over their noise, 0 where there is no measurement

    @classmethod
    def of(cls, runs: Measurements, worth: Floats | None = None) -> Self:
        """Gauss-Newton steps, between which the noise and each measurement's weight are re-estimated.

        `worth` is how much each run counts. By default it suits forecasts for the sets that plans lead to.
        """
        shape = runs.groups.shape
        mean, expansion = _prior(*shape, runs.fixed)
        contest = CONTEST_AFTER_FIX if runs.fixed else 1.0
        central = np.exp(np.log1p(runs.counts).mean(axis=0)).reshape(shape)
        most = runs.counts.max(axis=0).reshape(shape)
        known = ~np.isnan(runs.group_accuracy)
        accuracy = np.nan_to_num(runs.group_accuracy, nan=0.5)
        worth = known * (_worth(runs) if worth is None else worth)[:, None]

        def formula(x: Floats) -> Formula:
            return Formula((mean + expansion @ x).reshape(-1, *shape), central, most, contest)

        x = np.zeros(expansion.shape[1])
        noise = _TYPICAL_NOISE
        trust = np.ones_like(accuracy)
        for step in range(_MOST_STEPS):
            probit, slopes = formula(x).slopes(runs.counts, runs.weights)
            steepness = _steepness(probit)
            if step <= _ADAPTING_STEPS:
                # Far from the optimum, the model's own probit says little about a measurement's noise.
                at_most = np.maximum(steepness, _steepness(ndtri(accuracy.clip(0.01, 0.99))) * (step < 3))
                parts = np.concatenate([at_most**2 * noise_parts(runs.counts), [0.25 / runs.test_counts]])
            weight = worth * trust / np.tensordot(noise, parts, 1)
            residual = _angle(accuracy) - _angle(ndtr(probit))
            root, move = _newton_step(slopes * steepness[..., None], weight, residual, expansion, x)
            before = after = (weight * residual**2).sum() + x @ x
            for tried in (x + move / 2**halvings for halvings in range(8)):
                left = _angle(accuracy) - _angle(ndtr(formula(tried).probits(runs.counts, runs.weights)))
                if (cost := (weight * left**2).sum() + tried @ tried) < before:
                    x, residual, after = tried, left, cost
                    break
            if step < _ADAPTING_STEPS:
                noise, trust = _reestimated(noise, parts * known, residual * known, known)
            if step > 5 and before - after < 0.002 * len(x):
                standardised = known * residual / np.sqrt(np.tensordot(noise, parts, 1))
                return cls(formula(x), expansion, root, noise, standardised)
        raise SolverError(f"The fit to these {len(runs)} runs did not settle in {_MOST_STEPS} steps.")


def _worth(runs: Measurements) -> Floats:
    """A pilot's runs share their samples, so each is less evidence than it seems.

    Plans lead to large sets on which the groups do about equally well, so such runs count the most.
    """
    unevenness = np.nanstd(_angle(runs.group_accuracy), axis=1)
    excess = (unevenness - unevenness.min()) / (np.median(unevenness) - unevenness.min() + 1e-9)
    return runs.sizes / runs.sizes.max() * (1 + 6 * np.exp(-2 * excess)) / 3.5


def _prior(classes: int, attributes: int, fixed: bool) -> tuple[Floats, sparse.csr_array]:
    """The mean of the formula's values, flat, and the matrix that takes coefficients to their deviations."""
    groups = np.arange(classes * attributes)
    y, a = np.divmod(groups, attributes)

    def indicator(index: np.ndarray, scale: Floats | float, width: int) -> sparse.csr_array:
        return sparse.csr_array((scale * np.ones(len(groups)), (groups, index)), (len(groups), width))

    priors = PRIORS | (PRIORS_AFTER_FIX if fixed else PRIORS_FOR_FEW_CLASSES.get(classes, {}))
    blocks = []
    for name, (_, *spreads) in priors.items():
        if len(groups) > _MOST_DETAILED_GROUPS and name != "level" and spreads[0]:
            spreads[-1] = 0
        levels = zip((0 * y, y, a, groups), spreads, strict=True)
        blocks.append(sparse.hstack([indicator(i, spread, i.max() + 1) for i, spread in levels if spread]))
    if 2 < classes <= _MOST_CONFUSED_CLASSES:
        pair = np.zeros((classes, classes), dtype=int)
        upper = np.triu_indices(classes, 1)
        pair[upper] = pair.T[upper] = np.arange(len(upper[0]))
        by_rival = [indicator(pair[y, k], CONFUSION_SPREAD * (y != k), len(upper[0])) for k in range(classes)]
        blocks.append(sparse.vstack(by_rival))
    expansion = sparse.csr_array(sparse.block_diag(blocks))
    mean = np.repeat([prior.mean for prior in priors.values()], len(groups))
    return np.pad(mean, (0, expansion.shape[0] - len(mean))), expansion


def _newton_step(
    slopes: Floats, weight: Floats, residual: Floats, expansion: sparse.csr_array, x: Floats
) -> tuple[Floats, Floats]:
    """A group's measurements bear on its own values only, so their curvature is one block a group."""
    by_group = slopes.transpose(1, 0, 2)
    weighted = by_group * weight.T[..., None]
    blocks = weighted.mT @ by_group
    group, row, column = np.indices(blocks.shape, dtype=np.int32).reshape(3, -1)
    curvature = sparse.csr_array((blocks.ravel(), (row * len(blocks) + group, column * len(blocks) + group)))
    root = cholesky((expansion.T @ curvature @ expansion).toarray() + np.eye(len(x)))
    move = cho_solve((root, False), expansion.T @ np.einsum("grv,rg->vg", weighted, residual).ravel() - x)
    return root, move / max(1, np.abs(move).max() / 1.5)


def _reestimated(noise: Floats, parts: Floats, residual: Floats, known: Floats) -> tuple[Floats, Floats]:
    """Each variance by the ratio of the misfit that it explains to the misfit that it expects."""
    for _ in range(5):
        variance = np.where(known, np.tensordot(noise, parts, 1), 1)
        squares = residual**2 / variance
        trust = (TAIL_DEGREES + 1) / (TAIL_DEGREES + squares)
        shares = parts * noise[:, None, None] / variance
        explained = 1.08 * (shares * trust * squares).sum(axis=(1, 2))  # the fit has absorbed a little
        noise = (noise * explained + 2 * _TYPICAL_NOISE) / (shares.sum(axis=(1, 2)) + 2)
    return noise, trust
