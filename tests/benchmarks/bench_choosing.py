"""The time and memory to choose 500 of 1,000,000 rows, beside the learner's own time to score them.

python tests/benchmarks/bench_choosing.py
"""

import time
import tracemalloc
import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import shiftlens as sl

ROWS, LABELLED, COLUMNS, BUDGET = 1_000_000, 3000, 50, 500


def timed(call, *arguments, **keywords):
    started = time.process_time()
    return call(*arguments, **keywords), time.process_time() - started


def peers_time(learner, known, y, pool):
    """On a tenth of the pool, since it keeps a utility for every row and every pick."""
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import UncertaintySampling

    strategy, model = UncertaintySampling("margin_sampling"), SklearnClassifier(learner, classes=[0, 1])
    labels = np.r_[y, np.full(len(pool), np.nan)]
    return timed(strategy.query, np.r_[known, pool], labels, model, batch_size=BUDGET)[1]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.standard_normal((LABELLED + ROWS, COLUMNS), np.float32)).add_prefix("x")
    known, pool = rows[:LABELLED], rows[LABELLED:]
    y = (known.iloc[:, :5].sum(axis=1) + random.normal(size=LABELLED) > 0).astype(int)
    data = known.assign(label=y, attribute=known["x9"] > 0)
    sl.choose_rows(data, pool[:100], learner=LogisticRegression(), budget=1)  # the imports
    for learner in (HistGradientBoostingClassifier(), LogisticRegression()):
        ours = {"learner": learner, "budget": BUDGET, "progress": False}
        model, fitting = timed(clone(learner).fit, known, y)
        scoring, whole = timed(model.predict_proba, pool)[1], timed(sl.choose_rows, data, pool, **ours)[1]
        tracemalloc.start()
        sl.choose_rows(data, pool, **ours)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        tenth = pool[: ROWS // 10]
        print(
            f"{type(learner).__name__}: it fits in {fitting:.2f} s and scores in {scoring:.2f} s. "
            f"The whole call takes {whole:.2f} s, {whole / scoring:.1f} times its scoring, "
            f"and {peak / 1e6:.0f} MB beside the pool. "
            f"On a tenth: {timed(sl.choose_rows, data, tenth, **ours)[1]:.2f} s."
        )
        if find_spec("skactiveml"):
            print(f"scikit-activeml's margin takes {peers_time(learner, known, y, tenth):.2f} s there.")
