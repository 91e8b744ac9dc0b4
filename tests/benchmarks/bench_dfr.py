"""The whole DFR procedure beside a plain scikit-learn loop, at the size of ResNet-50 on Waterbirds.

Give it an .npz with features, y, a and split to use real features; otherwise it generates some.
"""

import sys
import time

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from shiftlens.diagnosis import dfr, l1_fits
from shiftlens.groups import accuracy_by_group

SEEDS = range(5)


def generated():
    random = np.random.default_rng(0)
    cell = np.repeat(np.arange(8), [467, 466, 133, 133, 2255, 2255, 642, 642])
    y, a = cell // 2 % 2, cell % 2
    causes = random.normal(size=(len(cell), 200))
    causes[:, :2] += np.stack([1.4 * (2 * y - 1), 2.0 * (2 * a - 1)], axis=1)
    features = causes @ random.normal(size=(200, 2048)) + 10 * random.normal(size=(len(cell), 2048))
    return {"features": features.clip(0).astype(np.float32), "y": y, "a": a, "split": 1 + cell // 4}


def plain_loop(x, y, group, seed):
    random = np.random.default_rng(seed)

    def balanced(rows):
        size = np.bincount(group[rows]).min()
        return np.concatenate([random.permutation(rows[group[rows] == g])[:size] for g in range(4)])

    def fit(features, labels, c):
        return LogisticRegression(C=c, solver="liblinear", **l1_fits._L1).fit(features, labels)

    scoring, rest = np.array_split(random.permutation(len(y)), 2)
    rows = balanced(rest)
    z = StandardScaler().fit(x[rows]).transform(x)
    hits = [fit(z[rows], y[rows], c).predict(z[scoring]) == y[scoring] for c in dfr.C_VALUES]
    c = dfr.C_VALUES[np.argmax([accuracy_by_group(hit, group[scoring]).worst for hit in hits])]
    scaler = StandardScaler().fit(x)
    z = scaler.transform(x)
    models = [fit(z[rows], y[rows], c) for rows in (balanced(np.arange(len(y))) for _ in range(dfr.SUBSETS))]
    weight, bias = np.mean([m.coef_[0] for m in models], axis=0), np.mean([m.intercept_ for m in models])
    return lambda features: scaler.transform(features) @ weight + bias > 0


def ours(x, y, group, seed):
    return dfr.retrain_last_layer(x, y, group, seed=seed).predict


if __name__ == "__main__":
    data = dict(np.load(sys.argv[1])) if len(sys.argv) > 1 else generated()
    x, y, group = data["features"], data["y"], 2 * data["y"] + data["a"]
    validation, test = data["split"] == 1, data["split"] == 2
    seconds, worst = np.zeros((2, len(SEEDS), 2))
    for seed in SEEDS:
        for column, procedure in enumerate((plain_loop, ours)):
            started = time.perf_counter()
            predict = procedure(x[validation], y[validation], group[validation], seed)
            seconds[seed, column] = time.perf_counter() - started
            worst[seed, column] = accuracy_by_group(predict(x[test]) == y[test], group[test]).worst
    for name, times, wga in zip(("scikit-learn loop", "shiftlens"), seconds.T, worst.T, strict=True):
        print(f"{name:<18} {times.mean():5.2f} s   WGA {wga.mean():.3f} ± {wga.std(ddof=1):.3f} over seeds")
    print(f"{seconds[:, 0].sum() / seconds[:, 1].sum():.2f} times as fast (target: at least 1)")
