"""Plans on top of the fix, really trained: what the purchase adds, beside filling the smallest groups.

python tests/trials/trial_paid_gain.py DIR OUT.csv [development | held_out | noise | SETTING ...]

DIR keeps the pilots and every trained result, so it resumes, and a changed planner trains only its new plans.
`real_settings` says what data it needs. Its held-out draws came after the planner was frozen.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from real_settings import BOOSTING, FOREST, LOGISTIC
from real_settings import HELD_OUT_FOR_PLANS as HELD_OUT
from real_settings import SETTINGS as DEVELOPMENT
from sklearn.base import clone

import shiftlens as sl
from shiftlens.datasets.base import digest
from shiftlens.planning.offers import Offers

SETTINGS = DEVELOPMENT | HELD_OUT
DRAWS = {False: range(2), True: range(4, 8)}  # by whether the setting is held out
BUDGET = 0.6  # of the rows in hand, at a cost of 1 each
WGA = "worst_group_accuracy"
COLUMNS = {"label": "label", "attribute": "attribute", "workers": 1, "progress": False}
NOISE_TABLES = 40


def kept(path, work):
    if not path.exists():
        path.write_text(json.dumps(work()))
    return json.loads(path.read_text())


class Trial:
    def __init__(self, name, seed, folder):
        self.draw, self.seed, self.folder = SETTINGS[name].draw(seed), seed, folder / f"{name}_{seed}"
        self.held_out = name in HELD_OUT
        self.folder.mkdir(parents=True, exist_ok=True)
        self.have, self.available = (
            np.bincount(self.draw.group(rows), minlength=len(self.draw.groups))
            for rows in (self.draw.have, self.draw.pool)
        )
        self.budget = round(BUDGET * self.have.sum())

    def pilot(self):
        """Its forecaster, and the CPU seconds that it took."""
        out = self.folder / "pilot"

        def run():
            started = time.process_time()
            sl.run_pilot(self.draw.have, out, learner=self.draw.learner, seed=self.seed, **COLUMNS)
            return time.process_time() - started

        seconds = kept(out.with_suffix(".json"), run)
        model = sl.calibrate(out)
        assert model.groups == self.draw.groups
        return model, seconds

    def grown(self, add):
        pool, group = self.draw.pool, self.draw.group(self.draw.pool)
        return pd.concat([self.draw.have, *(pool[group == g][:n] for g, n in enumerate(add))])

    def trained(self, add, fix=True):
        """Each group's accuracy on the test rows, with `add` more rows."""
        draw, rows = self.draw, self.grown(add)

        def train():
            if fix:
                model = sl.fix(rows, learner=draw.learner, seed=self.seed, **COLUMNS)
            else:
                model = clone(draw.learner).set_params(random_state=self.seed)
                model.fit(draw.features(rows), rows["label"])
            return draw.accuracy(model.predict(draw.features(draw.test))).tolist()

        return np.array(kept(self.folder / f"{digest(list(map(int, add)), fix):.15}.json", train))

    def filled(self, budget, cost=1):
        """The WGA after filling the smallest groups first."""
        offers = Offers.of(self.draw.groups, self.have, cost, self.available, ())
        add = offers.fill(self.have, np.ones((1, len(self.have))), np.array([budget]))[0]
        return self.trained(add.astype(int)).min()

    def score(self):
        model, seconds = self.pilot()
        plan, nothing = model.plan(self.have, self.budget, available=self.available), 0 * self.have
        stages = {
            "now": (self.trained(nothing, fix=False), plan.before),
            "free": (self.trained(nothing), plan.free),
            "paid": (self.trained(plan.add), plan.forecast),
        }
        row = {"seconds": seconds, "budget": self.budget, "spend": plan.spend, "status": plan.status}
        row |= dict(
            zip(("paid_gain", "low", "high"), (plan.paid_gain, *plan.paid_gain_interval), strict=True)
        )
        inside = []
        for stage, (true, shown) in stages.items():
            row |= {stage: true.min(), f"{stage}_shown": shown[WGA]}
            row[f"{stage}_overall_error"] = shown["overall_accuracy"] - true @ self.draw.shares
            row[f"{stage}_inside"] = shown[f"{WGA}_low"] <= true.min() <= shown[f"{WGA}_high"]
            low, high = (shown[[c + end for c in plan.groups.columns("acc")]] for end in ("_low", "_high"))
            inside.append((low.to_numpy() <= true) & (true <= high.to_numpy()))
        row |= {"groups_inside": np.mean(inside), "rule": self.filled(self.budget)}
        if self.held_out:
            cost = np.sqrt(self.have.mean() / self.have)  # a rare group's rows are dearer
            priced = model.plan(self.have, self.budget, cost=cost, available=self.available)
            row |= {"priced": self.trained(priced.add).min(), "priced_rule": self.filled(self.budget, cost)}
        return row


def run(names, folder, out):
    rows = pd.read_csv(out).to_dict("records") if out.exists() else []
    done = {(row["setting"], row["draw"]) for row in rows}
    for name in names:
        for seed in DRAWS[name in HELD_OUT]:
            if (name, seed) not in done:
                key = {"setting": name, "held_out": name in HELD_OUT, "draw": seed}
                rows.append(key | Trial(name, seed, folder).score())
                pd.DataFrame(rows).round(4).to_csv(out, index=False)
    return pd.DataFrame(rows).query("setting in @names")


def report(rows):
    true = rows["paid"] - rows["free"]
    spent = rows["spend"] > 0
    figures = {
        "spends": spent,
        "share_spent": rows["spend"] / rows["budget"],
        "forecast_gain": rows["paid_gain"].where(spent),
        "true_gain": true.where(spent),
        "error": (rows["paid_gain"] - true).abs().where(spent),
        "inside": true.between(rows["low"], rows["high"]).astype(float).where(spent),
        "lead": rows["paid"] - rows["rule"],
        "priced_lead": rows.get("priced", np.nan) - rows.get("priced_rule", np.nan),
        "groups_inside": rows["groups_inside"],
    }
    stages = ("now", "free", "paid")
    errors = pd.concat([rows[f"{stage}_shown"] - rows[stage] for stage in stages], axis=1)
    figures |= {"wga_bias": errors.mean(axis=1), "wga_error": errors.abs().mean(axis=1)}
    figures["overall_error"] = rows[[f"{stage}_overall_error" for stage in stages]].abs().mean(axis=1)
    figures["wga_inside"] = rows[[f"{stage}_inside" for stage in stages]].astype(float).mean(axis=1)
    points = (100 * pd.DataFrame(figures)).join(rows[["held_out", "setting"]])
    print(points.groupby(["held_out", "setting"]).mean().iloc[:, :7].round(1).to_string())
    print(
        points.drop(columns="setting")
        .groupby("held_out")
        .agg(["mean", "sem"])
        .round(1)
        .T.unstack()
        .to_string()
    )


def spends_on_noise(seed, fix, folder):
    """On a table of 4 to 12 groups whose features say nothing of the label."""
    random, out = np.random.default_rng(seed), folder / f"noise_{seed}"
    rows = pd.DataFrame(random.normal(size=(random.integers(600, 2000), 8))).add_prefix("x")
    for column, most in (("label", 3), ("attribute", 4)):
        shares = random.dirichlet([4] * random.integers(2, most + 1))
        rows[column] = random.choice(list("abcd")[: len(shares)], len(rows), p=shares)
    learner = (LOGISTIC, LOGISTIC, BOOSTING, LOGISTIC, FOREST)[seed % 5]

    def pilot():
        return sl.run_pilot(rows, out, learner=learner, fix=fix, **COLUMNS).groups["have"].tolist()

    have = kept(out.with_suffix(".json"), pilot)
    return sl.calibrate(out).plan(have, len(rows)).spend > 0


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, out, *words = sys.argv[1:]
    Path(folder).mkdir(exist_ok=True)
    sets = {"development": DEVELOPMENT, "held_out": HELD_OUT, "noise": ()}
    if names := [name for word in words or SETTINGS for name in sets.get(word, [word])]:
        report(run(names, Path(folder), Path(out)))
    if "noise" in words or not words:
        for fix in (True, False):
            spent = [spends_on_noise(seed, fix, Path(folder)) for seed in range(fix, NOISE_TABLES, 2)]
            print(f"Pure noise, {fix=}: spends on {sum(spent)} of {len(spent)} tables")
