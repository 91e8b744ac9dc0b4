"""Chosen rows against random ones and scikit-activeml's, really trained, and with the fix on every side.

python tests/trials/trial_choosing.py OUT.csv DRAWS [development | held_out | SETTING ...]

It resumes from OUT.csv, which has a row for each setting, draw and rule. `real_settings` says what data it
needs, beside MultiNLI's dev_matched.jsonl. A dataset's own labels stand in for a labeller's.
"""

import sys
import time
import warnings
from functools import partial
from pathlib import Path

import many_settings as sources
import numpy as np
import pandas as pd
import real_settings
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import Falcun, UncertaintySampling
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.svm import SVC

import shiftlens as sl
from shiftlens.datasets._public import has_negation

ROUNDS, BUDGET, POOL = 3, 0.4, 6000  # the budget is a share of the rows in hand, or a quarter of the pool
OURS = {"label": "label", "attribute": "attribute", "progress": False}


def hypotheses_by_negation():
    pairs = pd.read_json(sources.found("dev_matched.jsonl*"), lines=True)
    words = CountVectorizer(max_features=300, binary=True).fit_transform(pairs["hypothesis"]).toarray()
    return words, pairs["label"], np.where(pairs["hypothesis"].map(has_negation), "negation", "none")


SETTINGS = real_settings.SETTINGS | {
    "stroke_logistic": real_settings.Setting(sources.digits_by_stroke, real_settings.LOGISTIC, 1000),
    "hypotheses_logistic": real_settings.Setting(
        hypotheses_by_negation, real_settings.LOGISTIC, 1500, "natural"
    ),
}
DEVELOPMENT = [
    *("waterbirds_logistic", "pacs_logistic", "stroke_kernel", "stroke_forest"),
    *("adult_logistic", "adult_boosting"),
]
# No rule was scored on these until ours was frozen.
HELD_OUT = [
    "families_logistic",
    "animals_kernel",
    "stroke_logistic",
    "hypotheses_logistic",
    "occupation_trees",
]
KINDS = dict.fromkeys(["adult_logistic", "adult_boosting", "occupation_trees"], "table") | {
    "hypotheses_logistic": "text"
}


def ours(draw, have, pool, number, seed, **more):
    batch = sl.choose_rows(
        have, draw.features(pool), learner=draw.learner, budget=number, seed=seed, **OURS, **more
    )
    return batch["shiftlens_pick"]


def peer(strategy, draw, have, pool, number, seed):
    learner = clone(draw.learner).set_params(random_state=seed)
    if isinstance(learner, SVC):
        learner.set_params(probability=True)
    classes, y = np.unique(have["label"], return_inverse=True)
    x = np.r_[draw.features(have).drop(columns="shiftlens_pick", errors="ignore"), draw.features(pool)]
    model = SklearnClassifier(learner, classes=range(len(classes)), random_state=seed)
    rows = strategy(random_state=seed).query(
        x, np.r_[y, np.full(len(pool), np.nan)], model, batch_size=number
    )
    return pd.Series("chosen", pool.index[rows - len(have)])


def drawn(times, draw, have, pool, number, seed):
    return pd.Series("random", pool.index[: times * number])  # the pool is in random order


RULES = {
    "random": partial(drawn, 1),
    "random x4": partial(drawn, 4),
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
                row = {"setting": name, "held_out": name in HELD_OUT, "kind": KINDS.get(name, "images")}
                rows.append(row | {"draw": seed, "rule": rule} | trial(SETTINGS[name].draw(seed), rule, seed))
                pd.DataFrame(rows).round(4).to_csv(out, index=False)
    return pd.DataFrame(rows).query("setting in @names")


def report(rows):
    """Differences are paired by draw, and come with their standard errors."""
    for measure in ("wga", "aa"):
        each = 100 * rows.pivot(index=["held_out", "kind", "setting", "draw"], columns="rule", values=measure)
        each = each[list(RULES)].dropna()
        lead = each.drop(columns="ours").rsub(each["ours"], axis=0).add_prefix("lead on ")
        for by in (["held_out", "kind", "setting"], ["held_out", "kind"], ["held_out"]):
            leads = lead.groupby(by).agg(lambda own: f"{own.mean():+.1f} ± {own.sem():.1f}")
            print(measure, each.groupby(by).mean().round(1).join(leads).to_string(), sep="\n")
    seconds = rows.pivot_table(index="setting", columns="rule", values="seconds")
    print("CPU seconds to choose", seconds.filter(regex="ours|peer").round(2).to_string(), sep="\n")


def replays(names):
    """What the first draw's own labels foretell, to set beside the trial's results."""
    for name in names:
        draw = SETTINGS[name].draw(0)
        print(name, sl.label_worth(draw.have, learner=draw.learner, workers=1, **OURS).record(), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sets = {"development": DEVELOPMENT, "held_out": HELD_OUT}
    names = [name for word in sys.argv[3:] or sets for name in sets.get(word, [word])]
    report(run(names, int(sys.argv[2]), Path(sys.argv[1])))
    replays(names)
