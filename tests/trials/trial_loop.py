"""Two rounds on Adult, in which rows set aside stand in for collection. How often does the check say held?

python tests/trials/trial_loop.py [DRAWS]

Each draw pilots gradient boosting on 12,000 rows, with its fix, and saves a plan. It then fills the smallest
groups, once with sound rows and once with half of their labels wrong.
"""

import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import shiftlens as sl
from shiftlens import bundled

GROUP = ["income", "race", "sex"]
PEOPLE = pd.read_csv(bundled.DATA / "adult" / "adult.csv.xz")
PEOPLE = PEOPLE.astype(dict.fromkeys(PEOPLE.select_dtypes(exclude="number"), "category"))
PEOPLE_GROUP = PEOPLE.groupby(GROUP, observed=True).ngroup()
SIZE, BUDGET = 12_000, 2000


def pilot(rows, out):
    learner = HistGradientBoostingClassifier()
    return sl.run_pilot(
        rows, out, label="income", attribute=GROUP[1:], learner=learner, fix=True, progress=False
    )


def collected(spare, add, wrong_share):
    """A mislabelled row comes from the other class, with the same race and sex."""
    parts, pools = [], dict(list(spare.groupby(PEOPLE_GROUP[spare.index])))
    for group, number in enumerate(add):
        sound = pools[group][:number].copy()
        wrong = pools[(group + len(add) // 2) % len(add)].tail(int(wrong_share * number))
        wrong = wrong.assign(
            income=pd.Series(pools[group]["income"].iloc[0], wrong.index, sound["income"].dtype)
        )
        parts += [sound[len(wrong) :], wrong]
    return pd.concat(parts)


def trial(draw, folder):
    shuffled = PEOPLE.sample(frac=1, random_state=draw)
    have, spare = shuffled[:SIZE], shuffled[SIZE:]
    available = np.bincount(PEOPLE_GROUP[spare.index])
    plan = pilot(have, folder / "first").plan(BUDGET, available=available, save=True)
    # The plan may well buy nothing, and the check holds for any rows.
    add = plan.rivals.set_index("strategy").loc["smallest group first", plan.groups.columns("add")]
    for name, wrong_share in (("sound", 0), ("mislabelled", 0.5)):
        grown = pd.concat([have, collected(spare, add.to_numpy(int), wrong_share)], ignore_index=True)
        check = pilot(grown, shutil.copytree(folder / "first", folder / name)).check
        checked = {"verdict": check.verdict, "forecast": check.forecast, "measured": check.measured}
        yield {"draw": draw, "new rows": name} | checked


warnings.simplefilter("ignore")
results = []
for draw in range(int(sys.argv[1]) if len(sys.argv) > 1 else 3):
    with tempfile.TemporaryDirectory() as folder:
        results += trial(draw, Path(folder))
print(pd.DataFrame(results).round(3).to_string(index=False))
