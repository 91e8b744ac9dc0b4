"""Many linear classifiers at once, beside a loop of scikit-learn fits on the same pixels and rows.

Times are CPU seconds on one thread. Ours include preparing the features, and principal components if used.
"""

import time

import numpy as np
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from shiftlens import datasets
from shiftlens.groups import accuracy_by_group
from shiftlens.runs import RunSettings, read_sweep
from shiftlens.runs.schedule import make_schedule, pack
from shiftlens.training import probe

LOOPED = 12  # of the mixes, for scikit-learn


def adjusted(predicted, data):
    test = data.rows(datasets.TEST)
    return accuracy_by_group(predicted == data.y[test], data.group[test]).adjusted


def ours(data, rows, recipe):
    started = time.process_time()
    features = probe.prepare(data, recipe)
    models = probe.train(features, data, rows, recipe)
    seconds = (time.process_time() - started) / len(rows)
    return seconds, np.array([adjusted(p, data) for p in models.predict(features[data.rows(datasets.TEST)])])


def looped(data, rows, recipe):
    features, seconds, scores = probe.prepare(data, recipe), 0.0, []
    for drawn in rows:
        started = time.process_time()
        model = LogisticRegression(C=1 / (recipe.options["l2"] * len(drawn)), max_iter=1000)
        model.fit(features[drawn], data.y[drawn])
        seconds += time.process_time() - started
        scores.append(adjusted(model.predict(features[data.rows(datasets.TEST)]), data))
    return seconds / len(rows), np.array(scores)


if __name__ == "__main__":
    threadpool_limits(1)
    (steps,) = pack(make_schedule(read_sweep("quick").all_runs()).runs, workers=1)
    given = [run.given for step in steps for run in step]  # in the order that the sweep trains them
    projected, whole = (RunSettings(**given[0] | {"components": count}) for count in (200, None))
    data = datasets.load(whole)
    rows = [datasets.training_rows(data, RunSettings(**run), 0) for run in given]
    sample = np.random.default_rng(0).choice(len(rows), LOOPED, replace=False)
    timed = {"200 components": ours(data, rows, projected), "all 1,568 pixels": ours(data, rows, whole)}
    baseline, expected = looped(data, [rows[i] for i in sample], whole)
    print(f"scikit-learn on all pixels, {LOOPED} mixes: {1000 * baseline:.0f} ms a fit")
    for name, (seconds, scores) in timed.items():
        print(
            f"shiftlens on {name}, {len(rows)} mixes: {1000 * seconds:.0f} ms a fit, "
            f"{baseline / seconds:.1f} times faster, AA {100 * np.abs(scores[sample] - expected).mean():.2f} "
            "points apart on average"
        )
