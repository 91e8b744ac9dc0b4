"""How far the one evaluation set that all runs share has misled the fit about each group."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from shiftlens.forecasting.measurements import Measurements, binomial_variance
from shiftlens.forecasting.response import log_counts, mirrored, standard_draws
from shiftlens.groups import Floats

# How far true probits differ: by class, by attribute value and by group. The runs choose among the scales.
_SPREADS = (0.3, 0.3, 0.3)
_BY_COUNT = (0.3, 0.1)  # mean and SD, for each unit of log count: no weights make up for few samples
_SCALES = (0.5, 0.7, 1, 1.4, 2, 3)


def evaluation_luck(runs: Measurements, counts: Floats, probit: Floats, draws: int) -> Floats:
    """Draws (groups, draws) of each fitted probit less the true one.

    `probit` is fitted at `counts`, with no group favoured. A group that stands out on a few rows was probably
    lucky or unlucky. On many rows it really differs.
    """
    known = np.flatnonzero(runs.measured)
    y, a = np.divmod(known, runs.groups.shape[1])
    tested = runs.usual_test_counts[known]
    size = log_counts(counts[known]) - log_counts(counts[known]).mean()
    apart = probit[known] - (0 if runs.fixed else _BY_COUNT[0]) * size
    apart -= np.average(apart, weights=np.sqrt(tested))
    noise = np.diag(binomial_variance(probit[known] - apart / 2, tested))
    common = 1 + _BY_COUNT[1] ** 2 * np.outer(size, size)  # the 1 leaves the groups' mean level free
    alike = sum(s**2 * np.equal.outer(kind, kind) for s, kind in zip(_SPREADS, (y, a, known), strict=True))

    def surprise(root: tuple[Floats, bool]) -> float:
        return apart @ cho_solve(root, apart) / 2 + np.log(np.diag(root[0])).sum()

    root = min((cho_factor(common + scale**2 * alike + noise) for scale in _SCALES), key=surprise)
    share = cho_solve(root, noise).T
    unit = mirrored(standard_draws(np.random.default_rng(2), len(known), draws))
    luck = np.zeros((len(probit), draws))
    luck[known] = (share @ apart)[:, None] + np.linalg.cholesky(noise - share @ noise) @ unit
    return luck
