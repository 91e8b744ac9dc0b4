"""How often a learner that never repeats exactly is taken for changed, when it is and when it is not.

python tests/trials/trial_sameness.py

Each learner is trained 30 times on 1,500 rows of Adult. One training stands for the stored run, and others
for its repeats. None of these learners had a part in setting the test's thresholds.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier, GradientBoostingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

from shiftlens import bundled
from shiftlens.groups import accuracy_by_group
from shiftlens.groups._scores import Scores
from shiftlens.pilot._identity import Repeats, Trace

LEARNERS = {
    "extra trees": (ExtraTreesClassifier(30), {"min_samples_leaf": 3}),
    "boosting": (GradientBoostingClassifier(n_estimators=40, subsample=0.5), {"max_depth": 2}),
    "network": (MLPClassifier(16, max_iter=20, learning_rate_init=0.01), {"alpha": 1}),
}
TRAININGS, DRAWS = 30, 200

warnings.simplefilter("ignore")
people = pd.read_csv(bundled.DATA / "adult" / "adult.csv.xz", nrows=3000)
features = scale(pd.get_dummies(people.drop(columns=["income", "sex"]), dtype=float))
y = (people["income"] == ">50K").to_numpy(int)
group = 2 * y + (people["sex"] == "Male").to_numpy(int)


def probabilities(model):
    fits = (model.set_params(random_state=seed).fit(features[:1500], y[:1500]) for seed in range(TRAININGS))
    return [fitted.predict_proba(features[1500:]) for fitted in fits]


def trace(values, with_scores):
    by_group = accuracy_by_group(values.argmax(axis=1) == y[1500:], group[1500:])
    return Trace(
        by_group.accuracy, by_group.count, Scores(values.argmax(axis=1), values if with_scores else None), {}
    )


def share_changed(stored, repeats, with_scores):
    random, changed = np.random.default_rng(0), 0
    for _ in range(DRAWS):
        first, *others = random.permutation(TRAININGS)[:7]
        trial = Repeats(None, None, None, None, shaken=False)
        trial.traces = [trace(repeats[other], with_scores) for other in others]
        changed += trial.compare(trace(stored[first], with_scores)) == "differs"
    return changed / DRAWS


for name, (model, edit) in LEARNERS.items():
    stored, edited = probabilities(model), probabilities(model.set_params(**edit))
    for with_scores in (True, False):
        unchanged, changed = (share_changed(stored, repeats, with_scores) for repeats in (stored, edited))
        kind = "scores" if with_scores else "classes"
        print(f"{name}, {kind}: called changed {unchanged:.0%} when unchanged, {changed:.0%} after {edit}")
