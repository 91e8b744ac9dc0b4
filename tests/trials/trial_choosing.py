"""Chosen rows against random ones and scikit-activeml's, really trained, and with the fix on every side.

python tests/trials/trial_choosing.py OUT.csv DRAWS [development | held_out | SETTING ...]

It resumes from OUT.csv, which has a row for each setting, draw and rule. `choosing_settings` says what data
it needs. A dataset's own labels stand in for a labeller's.
"""

import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from choosing_settings import DEVELOPMENT, HELD_OUT, KINDS, SETTINGS
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import Falcun, UncertaintySampling
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.svm import SVC

import shiftlens as sl

ROUNDS, BUDGET, POOL = 3, 0.4, 6000  # the budget is a share of the rows in hand, or a quarter of the pool
OURS = {"label": "label", "attribute": "attribute", "progress": False}


def ours(draw, have, pool, number, seed):
    batch = sl.choose_rows(have, draw.features(pool), learner=draw.learner, budget=number, seed=seed, **OURS)
    return batch["shiftlens_pick"]


def peer(strategy, draw, have, pool, number, seed):
    learner = clone(draw.learner).set_params(random_state=seed)
    if isinstance(learner, SVC):
        learner.set_params(probability=True)
    elif not hasattr(learner, "predict_proba"):
        learner = CalibratedClassifierCV(learner, ensemble=False)
    classes, y = np.unique(have["label"], return_inverse=True)
    x = np.r_[draw.features(have).drop(columns="shiftlens_pick", errors="ignore"), draw.features(pool)]
    model = SklearnClassifier(learner, classes=range(len(classes)), random_state=seed)
    rows = strategy(random_state=seed).query(
        x, np.r_[y, np.full(len(pool), np.nan)], model, batch_size=number
    )
    return pd.Series("chosen", pool.index[rows - len(have)])


def drawn(times, pick, draw, have, pool, number, seed):
    return pd.Series(pick, pool.index[: times * number])  # the pool is in random order


RULES = {
    "random": partial(drawn, 1, "random"),
    "random x4": partial(drawn, 4, "random"),
    "x4 to train": partial(drawn, 4, "chosen"),  # like chosen rows, they fit no offsets
    "ours": ours,
    "peer margin": partial(peer, partial(UncertaintySampling, method="margin_sampling")),
    "peer Falcun": partial(peer, Falcun),
}


def trial(draw, rule, seed):
    have, pool, seconds = draw.have, draw.pool.iloc[:POOL], 0.0
    number = int(min(BUDGET * len(have), len(pool) / 4) / ROUNDS)
    for _ in range(ROUNDS):
        started = time.process_time()
        picks = RULES[rule](draw, have, pool, number, seed)
        seconds += time.process_time() - started
        have = pd.concat([have, pool.loc[picks.index].assign(shiftlens_pick=picks)])
        pool = pool.drop(picks.index)
    fixed = sl.fix(have, learner=draw.learner, workers=1, seed=seed, **OURS)
    true = draw.accuracy(fixed.predict(draw.features(draw.test)))
    return {"labels": len(have) - len(draw.have), "wga": true.min(), "aa": true.mean(), "seconds": seconds}


def run(names, draws, out):
    rows = pd.read_csv(out).to_dict("records") if out.exists() else []
    done = {(row["setting"], row["draw"], row["rule"]) for row in rows}
    for seed in range(draws):
        for name in names:
            for rule in (rule for rule in RULES if (name, seed, rule) not in done):
                row = {"setting": name, "held_out": name in HELD_OUT, "kind": KINDS[name]}
                rows.append(row | {"draw": seed, "rule": rule} | trial(SETTINGS[name].draw(seed), rule, seed))
                pd.DataFrame(rows).round(4).to_csv(out, index=False)
    return pd.DataFrame(rows).query("setting in @names")


def report(rows):
    """Differences are paired by draw, and come with their standard errors."""
    for measure in ("wga", "aa"):
        each = 100 * rows.pivot(index=["held_out", "kind", "setting", "draw"], columns="rule", values=measure)
        each = each.reindex(columns=list(RULES))
        lead = each.drop(columns="ours").rsub(each["ours"], axis=0).add_prefix("lead on ")
        for by in (["held_out", "kind", "setting"], ["held_out", "kind"], ["held_out"]):
            leads = lead.groupby(by).agg(lambda own: f"{own.mean():+.1f} ± {own.sem():.1f}")
            print(measure, each.groupby(by).mean().round(1).join(leads).to_string(), sep="\n")
    seconds = rows.pivot_table(index="setting", columns="rule", values="seconds")
    print("CPU seconds to choose", seconds.filter(regex="ours|peer").round(2).to_string(), sep="\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sets = {"development": DEVELOPMENT, "held_out": HELD_OUT}
    names = [name for word in sys.argv[3:] or sets for name in sets.get(word, [word])]
    report(run(names, int(sys.argv[2]), Path(sys.argv[1])))
