"""Mending a shortcut from a few tags, judged on unseen rows by their true attribute.

    python trial_shortcut.py OUT.csv DRAWS [SETTING ...]

Tags are looked up in the datasets' own labels. Rows that OUT.csv has are skipped.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from shortcut_settings import HELD_OUT, SETTINGS

import shiftlens as sl

TAGS = 60
ARGUMENTS = {"label": "label", "progress": False, "workers": 1}


def worst_group(model, test):
    return (model.predict(test) == test["label"]).groupby([test["label"], test["attribute"]]).mean().min()


def fixed_from(have, tagged):
    some = have.assign(attribute=have["attribute"].where(have.index.isin(tagged)))
    return sl.fix(some, attribute="attribute", **ARGUMENTS)


def as_is(have):
    """The probe that `fix` starts from: no weights, and no offsets."""
    from shiftlens.learners import Options, Task, make_learner, read_rows

    options = Options.of(attribute="attribute", **ARGUMENTS)
    learner, rows = make_learner(data := read_rows(have, options), options), np.arange(len(have))
    model, read = learner.training(Task(rows, np.ones(len(rows)), 0, rows[:0]))(), learner.reader()

    class Model:
        def predict(self, test):
            return np.array(data.class_names)[model.scores(read(test)).predicted]

    return Model()


def trial(name, seed):
    have, test = SETTINGS[name].draw(seed)
    found = sl.find_shortcut(have.drop(columns="attribute"), label="label", seed=seed)
    shared = {"setting": name, "held_out": name in HELD_OUT, "seed": seed}
    shared["as_is"] = worst_group(as_is(have), test)
    shared["every_tag"] = worst_group(fixed_from(have, have.index), test)
    for tags, rows in {
        "chosen": found.rows_to_tag(TAGS),
        "random": have.sample(TAGS, random_state=seed),
    }.items():
        fixed = fixed_from(have, rows.index)
        low, high = fixed.worst_group_interval
        yield shared | {
            "tags": tags,
            "spread": fixed.tags.spread,
            "confirmed": fixed.tags.confirmed,
            "remedy": fixed.remedy,
            "wga": worst_group(fixed, test),
            "promised_before": fixed.summary.loc["wga", "before"],
            "promised": fixed.summary.loc["wga", "after"],
            "low": low,
            "high": high,
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    out = Path(sys.argv[1])
    results = pd.read_csv(out).to_dict("records") if out.exists() else []
    for name in sys.argv[3:] or SETTINGS:
        for seed in range(int(sys.argv[2])):
            if not any((row["setting"], row["seed"]) == (name, seed) for row in results):
                results += trial(name, seed)
                pd.DataFrame(results).to_csv(out, index=False, float_format="%.4f")
