"""Mending a shortcut from a few tags, judged on unseen rows by their true attribute.

    python trial_shortcut.py settings OUT.csv DRAWS [SETTING ...]   # 60 tags, chosen and random
    python trial_shortcut.py tags OUT.csv DRAWS SETTING ...         # from no tag to all, beside DFR

Tags are looked up in the datasets' own labels. Draws that OUT.csv has are skipped.
"""

import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from shortcut_settings import HELD_OUT, SETTINGS
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import shiftlens as sl
from shiftlens.learners import Options, Task, make_learner, read_rows

TAGS, LADDER = 60, (10, 20, 40, 60, 120, 250, 500)
DFR_SUBSETS = 10


class Draw:
    def __init__(self, name, seed, folder):
        self.have, self.test = SETTINGS[name].draw(seed)
        self.x, self.unseen = (rows.iloc[:, :-2].to_numpy() for rows in (self.have, self.test))
        self.file, self.seed = Path(folder, "rows.npz"), seed

    def saved(self, tagged=None):
        arrays = {"features": self.x, "y": self.have["label"].to_numpy(str)}
        if tagged is not None:
            arrays["a"] = self.have["attribute"].where(self.have.index.isin(tagged), "").to_numpy(str)
        np.savez(self.file, **arrays)
        return self.file

    def worst_group(self, predicted):
        test = self.test
        return (predicted == test["label"]).groupby([test["label"], test["attribute"]]).mean().min()

    def as_is(self):
        """The probe that `fix` starts from."""
        data, rows = read_rows(self.saved(), options := Options.of()), np.arange(len(self.x))
        learner = make_learner(data, options)
        model = learner.training(Task(rows, np.ones(len(rows)), 0, rows[:0]))()
        return self.worst_group(
            np.array(data.class_names)[model.scores(learner.reader()(self.unseen)).predicted]
        )

    def fixed(self, tagged):
        if self.have.loc[tagged, "label"].nunique() < 2:  # the fix asks for tags of each class
            return {"spread": False, "confirmed": False, "remedy": "refused", "wga": self.as_is()}
        fixed = sl.fix(self.saved(tagged), progress=False, workers=1)
        low, high = fixed.worst_group_interval
        tags = {"spread": fixed.tags.spread, "confirmed": fixed.tags.confirmed} if fixed.tags else {}
        return tags | {
            "remedy": fixed.remedy,
            "wga": self.worst_group(fixed.predict(self.unseen)),
            "promised_before": fixed.summary.loc["wga", "before"],
            "promised": fixed.summary.loc["wga", "after"],
            "low": low,
            "high": high,
        }

    def dfr(self, tagged):
        """The mean of probes that were fitted to group-balanced subsets of the tagged rows."""
        groups, scaler = self.have.loc[tagged].groupby(["label", "attribute"]), StandardScaler().fit(self.x)
        if self.have.loc[tagged, "label"].nunique() < 2:
            return np.nan
        scores = 0
        for seed in range(DFR_SUBSETS):
            rows = groups.sample(groups.size().min(), random_state=seed)
            model = LogisticRegression(C=0.01, class_weight="balanced")  # a group may have no tags
            model.fit(scaler.transform(self.x[rows.index]), rows["label"])
            scores += model.decision_function(scaler.transform(self.unseen))
        return self.worst_group(model.classes_[(scores > 0).astype(int)])


def settings(draw):
    chosen = sl.find_shortcut(draw.saved(), seed=draw.seed).rows_to_tag(TAGS)
    shared = {"as_is": draw.as_is(), "every_tag": draw.fixed(draw.have.index)["wga"]}
    for tags, rows in {"chosen": chosen, "random": draw.have.sample(TAGS, random_state=draw.seed)}.items():
        yield shared | {"tags": tags} | draw.fixed(rows.index)


def tags(draw):
    found = sl.find_shortcut(draw.saved(), seed=draw.seed)
    yield {"tags": 0, "wga": draw.as_is()}
    for rows in (*(found.rows_to_tag(number).index for number in LADDER), draw.have.index):
        at_random = draw.have.sample(len(rows), random_state=draw.seed).index
        yield {
            "tags": len(rows),
            "dfr_chosen": draw.dfr(rows),
            "dfr_random": draw.dfr(at_random),
        } | draw.fixed(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    trial, out = {"settings": settings, "tags": tags}[sys.argv[1]], Path(sys.argv[2])
    results = pd.read_csv(out).to_dict("records") if out.exists() else []
    for seed in range(int(sys.argv[3])):
        for name in sys.argv[4:] or SETTINGS:
            if not any((row["setting"], row["seed"]) == (name, seed) for row in results):
                with TemporaryDirectory() as folder:
                    about = {"setting": name, "held_out": name in HELD_OUT, "seed": seed}
                    results += [about | row for row in trial(Draw(name, seed, folder))]
                pd.DataFrame(results).to_csv(out, index=False, float_format="%.4f")
