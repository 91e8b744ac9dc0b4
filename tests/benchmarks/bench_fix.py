"""The fix's own time beside its learner's, and the time for 200 groups.

python tests/benchmarks/bench_fix.py
"""

import time
import warnings
from functools import wraps

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import shiftlens as sl
from shiftlens import bundled

ROWS = 100_000
fix, fits, predictions = sl.fix, [], []  # naming it imports it


def timed(method, log):
    @wraps(method)
    def call(*arguments, **options):
        started = time.process_time()
        result = method(*arguments, **options)
        log.append(time.process_time() - started)
        return result

    return call


def beside(learner, **goal):
    """Resampled Adult rows. Their ages are jittered, or they would count as copies."""
    people = pd.read_csv(bundled.DATA / "adult" / "adult.csv.xz").sample(ROWS, replace=True, random_state=0)
    people = people.assign(age=people["age"] + np.random.default_rng(0).random(ROWS)).reset_index(drop=True)
    fits.clear()
    predictions.clear()
    started = time.process_time()
    str(
        fix(
            people,
            label="income",
            attribute=["race", "sex"],
            learner=learner,
            workers=1,
            progress=False,
            **goal,
        )
    )
    theirs = sum(fits) + sum(predictions)
    ours = time.process_time() - started - theirs
    print(f"{learner} {goal}: {len(fits)} fits took {theirs:.1f} s, and our own work {ours:.1f} s")


def many_groups(classes, values):
    random = np.random.default_rng(0)
    y, a = random.integers(classes, size=ROWS), random.integers(values, size=ROWS)
    logits = (
        random.normal(size=(ROWS, classes))
        + 3 * np.eye(classes)[y]
        + random.normal(size=(values, classes))[a]
    )
    features = pd.DataFrame(random.normal(size=(ROWS, 20)) + random.normal(size=(values, 20))[a]).add_prefix(
        "x"
    )
    scores = pd.DataFrame(logits).add_prefix("score_")
    table = pd.concat([features, scores], axis=1).assign(y=y, a=a)
    started = time.process_time()
    fixed = fix(table, label="y", attribute="a", scores=list(scores), feature_columns=list(features))
    seconds, (before, after) = time.process_time() - started, fixed.remedies["wga"]
    print(
        f"{classes} classes and {values} values: {seconds:.1f} s, for a WGA of {after:.1%} from {before:.1%}"
    )


warnings.simplefilter("ignore")
for kind in (HistGradientBoostingClassifier, LogisticRegression):
    kind.fit = timed(kind.fit, fits)
    kind.predict, kind.predict_proba = (timed(own, predictions) for own in (kind.predict, kind.predict_proba))
    beside(kind())
beside(HistGradientBoostingClassifier(), min_overall=0.85)
for shape in ((2, 100), (10, 20), (100, 2)):
    many_groups(*shape)
