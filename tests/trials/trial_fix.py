"""The fix against balanced weights, Fairlearn and OxonFair, on rows that none of them saw.

python tests/trials/trial_fix.py OUT.csv [development | held_out | SETTING ...]

It resumes from OUT.csv, which has a row for each setting, draw and method. `real_settings` says what data it
needs. The two peers, which must be installed, get the true attribute of every test row.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from real_settings import DEVELOPMENT, HELD_OUT, SETTINGS
from scipy.special import expit
from sklearn.base import clone
from sklearn.model_selection import train_test_split

import shiftlens as sl

DRAWS = 3
COLUMNS = {"label": "label", "attribute": "attribute"}


def by_our_groups(draw, table):
    return table.set_index(["label", "attribute"]).loc[draw.groups.pairs]


def trained(draw, rows, seed, weights=None):
    options = {} if weights is None else {"sample_weight": weights / weights.mean()}
    model = clone(draw.learner).set_params(random_state=seed)
    return model.fit(draw.features(rows), rows["label"], **options)


def as_is(draw, seed):
    return trained(draw, draw.have, seed).predict(draw.features(draw.test)), {}


def balanced(draw, seed):
    weights = 1 / draw.shares[draw.group(draw.have)]
    return trained(draw, draw.have, seed, weights).predict(draw.features(draw.test)), {}


def fix(draw, seed, by="guess"):
    fixed = sl.fix(
        draw.have, learner=draw.learner, offsets_by=by, workers=1, progress=False, seed=seed, **COLUMNS
    )
    predictions = fixed.predict(draw.test if by == "attribute" else draw.features(draw.test))
    table, true = by_our_groups(draw, fixed.table), draw.accuracy(predictions)
    return predictions, {
        "remedy": fixed.remedy,
        "promised": fixed.summary.loc["wga", "after"],
        "promised_before": fixed.summary.loc["wga", "before"],
        "covered": np.mean((table["low"] <= true) & (true <= table["high"])),
    }


def peer_data(draw, seed):
    """A third of the rows is held out to set thresholds on. Returns its and the test's probabilities."""
    train, held = train_test_split(
        draw.have, test_size=1 / 3, stratify=draw.group(draw.have), random_state=seed
    )
    model = trained(draw, train, seed)

    def chances(rows):
        if hasattr(model, "predict_proba"):
            return model.predict_proba(draw.features(rows)).astype(float)
        return expit(np.outer(model.decision_function(draw.features(rows)), [-1, 1]))

    return model, held, (held["label"] == draw.groups.classes[1]).to_numpy(int), chances


def fairlearn(draw, seed):
    from fairlearn.postprocessing import ThresholdOptimizer

    model, held, y, _ = peer_data(draw, seed)
    method = "predict_proba" if hasattr(model, "predict_proba") else "decision_function"
    peer = ThresholdOptimizer(
        estimator=model,
        constraints="equalized_odds",
        objective="balanced_accuracy_score",
        prefit=True,
        predict_method=method,
    )
    peer.fit(draw.features(held).astype(float), y, sensitive_features=held["attribute"])
    codes = peer.predict(
        draw.features(draw.test).astype(float), sensitive_features=draw.test["attribute"], random_state=seed
    )
    return np.array(draw.groups.classes)[codes], {}


def oxonfair(draw, seed):
    from oxonfair import DataDict, FairPredictor, group_metrics

    _, held, y, chances = peer_data(draw, seed)
    peer = FairPredictor(
        lambda scores: scores.copy(), DataDict(y, chances(held), held["attribute"].to_numpy(str))
    )
    coarse = {"grid_width": 8} if len(draw.groups.attributes) > 4 else {}  # its search is exponential in them
    peer.fit(group_metrics.min_accuracy.min, group_metrics.accuracy, 0, **coarse)
    codes = peer.predict(
        DataDict(np.zeros(len(draw.test)), chances(draw.test), draw.test["attribute"].to_numpy(str))
    )
    return np.array(draw.groups.classes)[np.asarray(codes, int)], {}


METHODS = {
    "as is": as_is,
    "balanced": balanced,
    "fairlearn": fairlearn,
    "oxonfair": oxonfair,
    "fix": fix,
    "fix by class": lambda draw, seed: fix(draw, seed, "class"),
    "fix by attribute": lambda draw, seed: fix(draw, seed, "attribute"),
}


def run(names, out):
    rows = pd.read_csv(out).to_dict("records") if out.exists() else []
    done = {(row["setting"], row["draw"], row["method"]) for row in rows}
    for name in names:
        for seed in range(DRAWS):
            draw = SETTINGS[name].draw(seed)
            for method, predict in METHODS.items():
                unfit = predict in (fairlearn, oxonfair) and len(draw.groups.classes) > 2
                if unfit or (name, seed, method) in done:
                    continue
                predictions, more = predict(draw, seed)
                true = draw.accuracy(predictions)
                row = {
                    "setting": name,
                    "held_out": name in HELD_OUT,
                    "groups": len(true),
                    "draw": seed,
                    "method": method,
                }
                rows.append(
                    row | {"wga": true.min(), "aa": true.mean(), "overall": true @ draw.shares} | more
                )
                pd.DataFrame(rows).round(4).to_csv(out, index=False)
    return pd.DataFrame(rows).query("setting in @names")


def report(rows):
    wga = (
        100 * rows.pivot(index=["held_out", "setting", "draw"], columns="method", values="wga")[list(METHODS)]
    )
    fixes = rows[rows["method"] == "fix"].set_index(["held_out", "setting", "draw"])
    gain, error = wga["fix"] - wga["balanced"], 100 * (fixes["promised"] - fixes["wga"])
    figures = wga.assign(gain=gain, bias=error, error=error.abs(), covered=100 * fixes["covered"])
    by_setting = figures.groupby(["held_out", "setting"]).mean()
    print(by_setting.assign(gain_se=gain.groupby(["held_out", "setting"]).sem()).round(1).to_string())
    print(by_setting.drop(columns=["fairlearn", "oxonfair"]).groupby("held_out").mean().round(1).to_string())
    print("Two classes:", by_setting.dropna().groupby("held_out").mean().round(1).to_string(), sep="\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sets = {"development": DEVELOPMENT, "held_out": HELD_OUT}
    report(
        run([name for word in sys.argv[2:] or SETTINGS for name in sets.get(word, [word])], Path(sys.argv[1]))
    )
