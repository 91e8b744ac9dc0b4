"""Runs tables with any groups and weights, from scikit-learn on Gaussian data."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import shiftlens as sl
from shiftlens import table

ANIMALS = sl.Groups(("cat", "dog", "fox"), ("day", "night"))
HAVE = np.array([300, 30, 120, 200, 15, 60])
DIMENSIONS, TEST_COUNT = 20, 600


@cache
def _world(groups):
    random, (y, a) = np.random.default_rng(0), np.divmod(np.arange(len(groups)), groups.shape[1])
    by_class, by_attribute, own = (random.normal(size=(n, DIMENSIONS)) for n in (*groups.shape, len(groups)))
    means = 0.42 * by_class[y] + 0.4 * by_attribute[a] + 0.15 * own
    return means, y, means[:, None] + random.normal(size=(len(groups), TEST_COUNT, DIMENSIONS))


def trained(counts, weights=None, seed=0, groups=ANIMALS):
    """Each group's accuracy on one fixed test set."""
    (means, y, test), counts = _world(groups), np.asarray(counts, dtype=int)
    group = np.repeat(np.arange(len(groups)), counts)
    x = means[group] + np.random.default_rng(seed).normal(size=(len(group), DIMENSIONS))
    weights = np.ones(len(group)) if weights is None else np.asarray(weights)[group]
    model = LogisticRegression(C=0.05).fit(x, y[group], sample_weight=weights / weights.mean())
    return (model.predict(test.reshape(-1, DIMENSIONS)).reshape(len(groups), -1) == y[:, None]).mean(axis=1)


def mean_worst(counts, weights=None, seeds=12):
    return np.mean([trained(counts, weights, 1000 + seed).min() for seed in range(seeds)])


def runs_around(have, sizes, weighted=True, groups=ANIMALS, seed=0):
    """Mixes near `have` times each of `sizes`. With `weighted`, every second one has weights."""
    random, rows = np.random.default_rng(seed), []
    for index, size in enumerate(sizes):
        counts = np.ceil(size * have * random.lognormal(-0.2, 0.6, len(groups)))
        weights = counts ** -random.uniform(0, 1.2) * random.lognormal(0, 0.5, len(groups))
        weights = weights if weighted and index % 2 else np.ones(len(groups))
        rows.append([*counts, *weights, *trained(counts, weights, 100 * seed + index, groups)])
    runs = pd.DataFrame(rows, columns=[c for part in ("n", "weight", "acc") for c in groups.columns(part)])
    cells = dict.fromkeys(groups.columns("n_test"), TEST_COUNT) | table.name_columns(groups)
    return runs.join(pd.DataFrame(cells, runs.index))


@cache
def pilot(weighted=True):
    return runs_around(HAVE, np.geomspace(0.2, 1, 40), weighted)
