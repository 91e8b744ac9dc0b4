"""Runs tables from scikit-learn on Gaussian data, where the true accuracy of any counts can be simulated."""

import numpy as np
import pandas as pd
from scipy.special import ndtr
from sklearn.linear_model import LogisticRegression

from shiftlens import table
from shiftlens.groups import ATTRIBUTE_SIGN, LABEL_SIGN

DIMENSIONS = 60
TEST_COUNT = 1000
SCALE = np.arange(1, DIMENSIONS + 1) ** -0.4 * 2
_LABEL, _ATTRIBUTE = np.linalg.qr(np.random.default_rng(0).standard_normal((DIMENSIONS, 2)) * SCALE[:, None])[
    0
].T
MEANS = np.outer(LABEL_SIGN, 1.5 * _LABEL) + np.outer(ATTRIBUTE_SIGN, 2 * _ATTRIBUTE)


def true_accuracy(counts, rng, reweighted=False):
    counts = np.asarray(counts, dtype=int)
    group = np.repeat(np.arange(4), counts)
    x = (MEANS[group] + rng.standard_normal((len(group), DIMENSIONS))) * SCALE
    weights = len(group) / 4 / counts[group] if reweighted else None
    model = LogisticRegression(C=0.1).fit(x, group // 2, sample_weight=weights)
    w = model.coef_[0] * SCALE
    return ndtr(LABEL_SIGN * (MEANS @ w + model.intercept_) / np.linalg.norm(w))


def random_counts(sizes, rng):
    return np.array([3 + rng.multinomial(size - 12, rng.dirichlet([1] * 4)) for size in sizes])


def runs_at(counts, rng, reweighted=False):
    accuracy = rng.binomial(TEST_COUNT, [true_accuracy(row, rng, reweighted) for row in counts]) / TEST_COUNT
    runs = pd.DataFrame(counts, columns=table.COUNTS).join(pd.DataFrame(accuracy, columns=table.ACCURACIES))
    return runs.assign(**dict.fromkeys(table.TEST_COUNTS, TEST_COUNT))


def pilot(sizes=(80, 200, 500) * 8, reweighted=False):
    rng = np.random.default_rng(1)
    return runs_at(random_counts(sizes, rng), rng, reweighted)
