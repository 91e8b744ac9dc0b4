"""The search for slices on a million rows, and beside sliceline on Adult if that is installed.

python tests/benchmarks/bench_slices.py [million] [peer]
"""

import resource
import sys
import time
import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict

import shiftlens as sl
from shiftlens import bundled

find_slices = sl.find_slices  # naming it imports it


def million(rows=1_000_000):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(35, rows)).T, copy=False).add_prefix("x")
    for i in range(15):
        table[f"c{i}"] = pd.array([f"v{k}" for k in range(3 + 2 * i)], "str").take(
            random.integers(3 + 2 * i, size=rows)
        )
    table["outcome"] = random.integers(2, size=rows)
    is_right = random.random(rows) < 0.85 - 0.3 * ((table["x0"] > 1) & (table["c5"] == "v1"))
    table["chance"] = 0.5 + random.uniform(0, 0.5, rows) * np.where(is_right == table["outcome"], 1, -1)
    started = time.process_time()
    print(find_slices(table, label="outcome", scores="chance", progress=False))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{time.process_time() - started:.1f} s, and {peak:.2f} GB at the peak, with the table")


def timed(call):
    """The second call, since the first may compile."""
    call()
    started = time.process_time()
    return call(), time.process_time() - started


def peer():
    """Both get the same scores, and search for two conditions within a class."""
    if not find_spec("sliceline"):
        print("pip install sliceline to compare with it")
        return
    from sliceline import Slicefinder

    people = pd.read_csv(bundled.DATA / "adult" / "adult.csv.xz").sample(frac=1, random_state=2)
    y, known = people.pop("income").to_numpy(), np.arange(len(people)) < 30_000
    typed = people.apply(lambda cells: cells.astype("category") if cells.dtype == "str" else cells)
    model = HistGradientBoostingClassifier(random_state=0)
    chance = cross_val_predict(model, typed[known], y[known], method="predict_proba")[:, 1]
    wrong = (chance > 0.5) != (y[known] == ">50K")
    new, hits = people[~known], model.fit(typed[known], y[known]).predict(typed[~known]) == y[~known]

    def report(name, seconds, parts):
        """`parts` are each slice's class and unseen rows."""
        print(f"{name}: {seconds:.2f} s")
        for label in np.unique(y):
            own = [mask & (y[~known] == label) for of, mask in parts if of == label]
            print(f"  {label}: " + ", ".join(f"{hits[mask].mean():.1%} of {mask.sum()}" for mask in own))

    scored = people[known].assign(income=y[known], chance=chance)
    slices, seconds = timed(lambda: find_slices(scored, label="income", scores="chance"))
    report("shiftlens", seconds, [(own.label, new.eval(own.query).to_numpy()) for own in slices.itertuples()])

    def binned(cells):
        if cells.dtype == "str":
            return cells.factorize(use_na_sentinel=False)[0]
        return np.searchsorted(np.unique(cells[known].quantile(np.arange(1, 10) / 10)), cells)

    codes = people.apply(binned).to_numpy()
    for alpha in (0.6, 0.95, 0.99):

        def fitted(alpha=alpha):
            finders = {label: Slicefinder(alpha, k=4, max_l=2, min_sup=30, verbose=False) for label in set(y)}
            return {
                k: f.fit(codes[known][y[known] == k], wrong[y[known] == k] * 1.0) for k, f in finders.items()
            }

        finders, seconds = timed(fitted)
        parts = [
            (label, np.all([codes[~known, i] == v for i, v in enumerate(row) if v is not None], axis=0))
            for label, finder in finders.items()
            for row in finder.top_slices_
        ]
        report(f"sliceline, alpha {alpha}", seconds, parts)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for benchmark in (million, peer):
        if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
            benchmark()
