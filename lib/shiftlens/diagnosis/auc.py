"""The worst AUC before and after retraining, which is how CXR-14 is scored."""

import numpy as np
from numpy.typing import NDArray

from shiftlens.datasets.base import TEST, UNKNOWN, VALIDATION, worst_auc
from shiftlens.diagnosis.dfr import retrain_last_layer
from shiftlens.diagnosis.mahalanobis import Estimate
from shiftlens.groups import Ints

_RESAMPLES = 200


def scored_by_auc(y: Ints, group: Ints) -> bool:
    """Whether there are two classes, with all negatives in one group and the positives in several."""
    negative, positive = (set(group[y == label]) - {UNKNOWN} for label in (0, 1))
    return y.max() == 1 and len(negative) == 1 < len(positive) and negative.isdisjoint(positive)


def worst_aucs(
    features: NDArray, logits: NDArray, y: Ints, group: Ints, split: Ints, seed: int
) -> dict[str, Estimate]:
    """Under "base" for these logits, and under "dfr" for a layer fitted to all validation samples."""
    fitted = split == VALIDATION
    tested = np.flatnonzero(split == TEST)
    head = retrain_last_layer(features[fitted], y[fitted], group[fitted], seed=seed, balanced=False)
    draws = np.random.default_rng(seed).choice(tested, (_RESAMPLES, len(tested)))
    estimates = {}
    for name, outputs in (("base", logits), ("dfr", head.logits(features))):
        score = outputs[:, 1] - outputs[:, 0]
        measured, *resampled = (worst_auc(score[rows], y[rows], group[rows]) for rows in (tested, *draws))
        estimates[name] = Estimate(measured, float(np.nanstd(resampled)))
    return estimates
