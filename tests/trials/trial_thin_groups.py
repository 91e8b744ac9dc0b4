"""The fix's expected WGA against the true one, where groups are thin.

python tests/trials/trial_thin_groups.py [DRAWS [FIRST_SEED]]

Each case draws Gaussian rows anew, fixes logistic regression on them, and tests on 2,000 rows of each group.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import shiftlens as sl

FEATURES = 20
SKEWED = np.array([[700, 40], [20, 240]])
# Each case's rows by class and attribute value, and how many of them keep their attribute.
CASES = {
    "four groups": (SKEWED, None),
    "40 of 1,000 tagged": (SKEWED, 40),
    "200 of 1,000 tagged": (SKEWED, 200),
    "a class of 1% of 500": (np.array([[495], [5]]), None),
    "a class of 3% of 500": (np.array([[485], [15]]), None),
    "ten classes": (np.full((10, 1), 100), None),
    "ten classes, skewed": (np.array([[120, 15], [15, 120]] * 5), None),
    "ten small classes, skewed": (np.array([[40, 8], [8, 40]] * 5), None),
}


def draw(counts, means, random):
    group = np.repeat(np.arange(counts.size), counts.ravel())
    rows = pd.DataFrame(means[group] + random.normal(size=(len(group), FEATURES))).add_prefix("x")
    return rows.assign(label=group // counts.shape[1], attribute=(group % counts.shape[1]).astype(str))


def trial(counts, tagged, seed):
    random, (classes, values) = np.random.default_rng(seed), counts.shape
    sizes = (classes, 1, FEATURES), (1, values, FEATURES), (classes, values, FEATURES)
    parts = (scale * random.normal(size=size) for scale, size in zip((0.5, 0.6, 0.2), sizes, strict=True))
    means = sum(parts).reshape(counts.size, FEATURES)
    known, new = draw(counts, means, random), draw(np.full(counts.shape, 2000), means, random)
    if tagged:
        known.loc[random.permutation(len(known))[tagged:], "attribute"] = None
    fixed = sl.fix(known, learner=LogisticRegression(), workers=1, progress=False)
    right = fixed.predict(new) == new["label"]
    true = right.groupby([new["label"], new["attribute"]]).mean().min()
    return {"true": true, "error": fixed.summary.loc["wga", "after"] - true}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    draws = int(sys.argv[1]) if sys.argv[1:] else 24
    first = int(sys.argv[2]) if sys.argv[2:] else 100  # the seeds under 100 served for development
    for name, case in CASES.items():
        found = 100 * pd.DataFrame(trial(*case, seed) for seed in range(first, first + draws))
        error = found["error"].dropna()
        print(
            f"{name}: true WGA {found['true'].mean():.1f}, withheld in {draws - len(error)} of {draws}, "
            f"bias {error.mean():+.1f} ± {error.sem():.1f}, mean error {error.abs().mean():.1f}",
            flush=True,
        )
