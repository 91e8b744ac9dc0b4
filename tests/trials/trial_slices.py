"""How often a planted slice is found and a false one reported, and the whole way on real tables.

python tests/trials/trial_slices.py [planted] [null] [boosted] [adult] [celeba]
"""

import sys
import warnings

import many_settings as sources
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import shiftlens as sl
from shiftlens import bundled

ROWS, TABLES = 6000, 40
QUIET = {"workers": 1, "progress": False}


def table(random):
    """Ten columns of numbers, ten of categories, and a label that depends on none."""
    numbers = {f"x{i}": random.normal(50, 15, ROWS).round(1) for i in range(10)}
    words = {f"c{i}": random.choice(list("abcdefgh")[: 2 + i % 7], ROWS) for i in range(10)}
    return pd.DataFrame(numbers | words).assign(outcome=random.integers(2, size=ROWS))


def scored(rows, accuracy, random):
    is_right = random.random(len(rows)) < accuracy
    return rows.assign(chance=0.2 + 0.6 * (is_right == rows["outcome"]))


def planted_in(rows, share, shape):
    """Cut points are quantiles, and so not round."""
    x0, x1 = (rows[name].rank(pct=True) for name in ("x0", "x1"))
    return [
        (rows["c2"] == "a") & (x0 < 4 * share),
        (x0 > 1 - share**0.5) & (x1 < share**0.5),
        (rows["c1"] == "b") & x0.between(0.4, 0.4 + 3 * share),
        x1 > 1 - share,
    ][shape % 4]


def planted():
    """Found means that a reported slice shares half of the union of its rows and the planted ones."""
    for usual, classes in ((0.85, [1]), (0.7, [1]), (0.85, [0, 1])):
        found, covered = 0, []
        for seed in range(TABLES):
            random = np.random.default_rng([int(100 * usual), len(classes), seed, 1])
            rows = table(random)
            weak = planted_in(rows, 0.06 / len(classes), seed) & rows["outcome"].isin(classes)
            truth = usual - 0.3 * weak
            slices = sl.find_slices(scored(rows, truth, random), label="outcome", scores="chance")
            overlaps = [0]
            for own in slices.itertuples():
                in_class = rows["outcome"] == own.label
                chosen, wanted = rows.eval(own.query) & in_class, weak & in_class
                overlaps.append((chosen & wanted).sum() / (chosen | wanted).sum())
                covered.append(own.low <= truth[chosen].mean() <= own.high)
            found += max(overlaps) >= 0.5
        print(
            f"Accuracy {usual:.0%}, planted in classes {classes}: found in {found} of {TABLES}; "
            f"{sum(covered)} of {len(covered)} intervals hold the truth"
        )


def null():
    alarms = dict.fromkeys(["scores", "patients", "learner"], 0)
    for seed in range(TABLES):
        random = np.random.default_rng([0, seed])
        rows = table(random)
        given = {"label": "outcome", "scores": "chance"}
        alarms["scores"] += not sl.find_slices(scored(rows, 0.8, random), **given).empty
        patient = np.arange(ROWS) // 10
        visits = rows.iloc[patient].assign(patient=patient, x0=rows["x0"].to_numpy()).reset_index(drop=True)
        visits = scored(visits, random.beta(2, 0.5, ROWS)[patient], random)
        alarms["patients"] += not sl.find_slices(visits, split_by="patient", **given).empty
        seen = rows.assign(signal=rows["outcome"] + random.normal(0, 0.6, ROWS))
        ours = {"learner": LogisticRegression(solver="newton-cholesky"), "columns": list(rows)[:-1]}
        alarms["learner"] += not sl.find_slices(seen, label="outcome", **ours, **QUIET).empty
    print(f"Tables of {TABLES} with a false slice: {alarms}")


def boosted(tables=20, size=2000):
    """Unlike a linear model, trees make much use of columns that are noise."""
    alarms = 0
    for seed in range(tables):
        random = np.random.default_rng([2, seed])
        rows = table(random)[:size]
        seen = rows.assign(signal=rows["outcome"] + random.normal(0, 0.6, size))
        ours = {"learner": HistGradientBoostingClassifier(max_iter=30), "columns": list(rows)[:-1]}
        alarms += not sl.find_slices(seen, label="outcome", **ours, **QUIET).empty
    print(f"Tables of {tables} with a slice of the noise that boosting saw: {alarms}")


def whole_way(rows, label, known):
    rows = rows.sample(frac=1, random_state=3)
    known, new = rows[:known], rows[known:]
    ours = {"label": label, "learner": HistGradientBoostingClassifier(random_state=0), **QUIET}
    slices = sl.find_slices(known, **ours)
    fixed = sl.fix(known.assign(slice=sl.slice_attribute(slices, known)), attribute="slice", **ours)
    features = known.drop(columns=label).apply(lambda c: c.astype("category") if c.dtype == "str" else c)
    as_is = ours["learner"].fit(features, known[label]).predict(new[list(features)])
    hits = pd.DataFrame({"before": as_is == new[label], "after": fixed.predict(new) == new[label]})
    parts = [new.eval(own.query) & (new[label] == own.label) for own in slices.itertuples()]
    unseen = pd.DataFrame([hits[part].mean() for part in parts]).assign(unseen=[own.sum() for own in parts])
    print(slices[["label", "slice", "rows", "accuracy", "low", "high"]].join(unseen).round(3).to_string())
    groups = hits.groupby([new[label], sl.slice_attribute(slices, new)]).mean()
    print(f"{fixed.remedy}\nWorst group\n{groups.min()}\nOverall\n{hits.mean()}")


def adult():
    whole_way(pd.read_csv(bundled.DATA / "adult" / "adult.csv.xz"), "income", 12_000)


def celeba():
    whole_way(sources.celeba().reset_index(drop=True), "Blond_Hair", 20_000)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for trial in (planted, null, boosted, adult, celeba):
        if trial.__name__ in (sys.argv[1:] or [trial.__name__]):
            trial()
