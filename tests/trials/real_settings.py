"""Real data and learners as a user would bring them: a skewed table, a pool to draw on, and a large test set.

SHIFTLENS_DATA must hold what `many_settings` names. Images are frozen ResNet-18 features at 128 px.

    draw = SETTINGS["adult_boosting"].draw(seed=0)
    sl.fix(draw.have, label="label", attribute="attribute", learner=draw.learner)
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import many_settings as sources
import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import shiftlens as sl

MOST_TESTED = 1500  # rows of a group; a smaller group gives half of its rows
FEWEST_IN_HAND = 5


def _census_features(rows, *left_out):
    return scale(pd.get_dummies(rows.drop(columns=[2, 3, 13, 14, *left_out])).to_numpy(float))


def income_by_race_and_sex():
    rows = sources.census()
    return _census_features(rows, 8, 9), *sources.adult()[1:]


def income_by_sex():
    rows = sources.census()
    return _census_features(rows, 9), rows[14].str.rstrip("."), rows[9]


def hours_by_age():
    rows = sources.census()
    bands = pd.cut(rows[0], [0, 25, 40, 60, 100], labels=["to 25", "26 to 40", "41 to 60", "over 60"])
    return _census_features(rows, 0, 12), np.where(rows[12] > 40, "overtime", "no overtime"), bands


def occupation_by_sex():
    rows = sources.census()
    rows = rows[rows[6].isin(["Adm-clerical", "Craft-repair", "Prof-specialty"])]
    return _census_features(rows, 6, 9), rows[6], rows[9]


def waterbirds():
    path = sources.found("waterbird*/metadata.csv")
    birds = pd.read_csv(path)
    x = sources.encoded(path.parent, birds.img_filename)
    return x, np.where(birds.y, "waterbird", "landbird"), np.where(birds.place, "water", "land")


def bird_families():
    names = pd.read_csv(sources.found("waterbird*/metadata.csv")).img_filename
    family = names.str.extract(r"_(Warbler|Sparrow|Gull|Tern|Vireo|Flycatcher)/")[0]
    family = family.replace({"Tern": "Gull", "Flycatcher": "Vireo"})
    x, _, place = waterbirds()
    return x[family.notna()], family.dropna(), place[family.notna()]


def _faces(label, *attributes):
    faces = sources.celeba()
    words = {
        name: faces[name].map({False: f"is not {name}", True: f"is truly {name}"})
        for name in (label, *attributes)
    }
    who = pd.DataFrame(words)[list(attributes)].agg(", ".join, axis=1)
    return faces.drop(columns=[label, *attributes]).to_numpy(np.float32), words[label], who


def blond_by_sex():
    return _faces("Blond_Hair", "Male")


def smile_by_sex_and_age():
    return _faces("Smiling", "Male", "Young")


def youth_by_sex():
    return _faces("Young", "Male")


def waves_by_sex_and_age():
    return _faces("Wavy_Hair", "Male", "Young")


def marriage_by_race():
    rows = sources.census()
    race = rows[8].where(rows[8].isin(["White", "Black"]), "Other")
    return _census_features(rows, 5, 7, 8), np.where(rows[5] == "Married-civ-spouse", "wed", "single"), race


def schooling_by_sex():
    rows = sources.census()
    schooling = pd.cut(rows[4], [0, 9, 12, 16], labels=["school", "some college", "degree"])
    return _census_features(rows, 4, 9), schooling, rows[9]


def _only(load, *classes):
    x, labels, attributes = map(np.array, load()[:3])
    kept = np.isin(labels, classes)
    return x[kept], labels[kept], attributes[kept]


def round_digits():
    return _only(sources.digits_by_stroke, 2, 3, 5, 8, 9)


def pacs_mammals():
    return _only(sources.pacs, "dog", "horse", "person")


@cache
def _table(load):
    x, labels, attributes = load()[:3]
    table = pd.DataFrame(np.asarray(x, np.float32)).add_prefix("x")
    return table.assign(label=np.array(labels, str), attribute=np.array(attributes, str))


@dataclass(frozen=True)
class Draw:
    """Three disjoint tables, with the columns x0, x1, ..., label and attribute."""

    have: pd.DataFrame
    pool: pd.DataFrame  # in the source's own mix
    test: pd.DataFrame
    groups: sl.Groups
    learner: object
    shares: np.ndarray  # of the groups in `have`

    def features(self, rows):
        return rows.drop(columns=["label", "attribute"])

    def group(self, rows):
        y = pd.Index(self.groups.classes).get_indexer(rows["label"])
        return self.groups.index(y, pd.Index(self.groups.attributes).get_indexer(rows["attribute"]))

    def accuracy(self, predictions):
        """By group, of predictions for `test`."""
        right = np.asarray(predictions, str) == self.test["label"].to_numpy(str)
        return pd.Series(right).groupby(self.group(self.test)).mean().to_numpy()


@dataclass(frozen=True)
class Setting:
    load: Callable
    learner: object
    in_hand: int
    mix: str | tuple = "skewed"  # at random; or "natural"; or the groups' shares

    def draw(self, seed):
        table, random = _table(self.load), np.random.default_rng(seed)
        rows = [
            random.permutation(own)
            for _, own in sorted(table.groupby(["label", "attribute"]).indices.items())
        ]
        sizes = np.array([len(own) for own in rows])
        tested = np.minimum(sizes // 2, MOST_TESTED)
        if self.mix == "skewed":
            shares = np.sqrt(sizes) * random.lognormal(0, 0.8, len(sizes))
        else:
            shares = sizes if self.mix == "natural" else np.array(self.mix)
        counts = np.clip(self.in_hand * shares / shares.sum(), FEWEST_IN_HAND, sizes - tested).astype(int)
        parts = [np.split(own, [t, t + n]) for own, t, n in zip(rows, tested, counts, strict=True)]
        test, have, pool = (
            table.iloc[random.permutation(np.concatenate(part))] for part in zip(*parts, strict=True)
        )
        groups = sl.Groups(tuple(np.unique(table["label"])), tuple(np.unique(table["attribute"])))
        return Draw(have, pool, test, groups, self.learner, counts / counts.sum())


BOOSTING = HistGradientBoostingClassifier(max_iter=60)
FOREST = RandomForestClassifier(60, min_samples_leaf=2)
LOGISTIC = LogisticRegression(C=0.1, max_iter=300)
SPURIOUS = (0.70, 0.05, 0.02, 0.23)  # close to the mix of Waterbirds' training split

DEVELOPMENT = {
    "adult_boosting": Setting(income_by_race_and_sex, BOOSTING, 3000, "natural"),
    "adult_logistic": Setting(income_by_sex, LOGISTIC, 2000, "natural"),
    "blond_boosting": Setting(blond_by_sex, BOOSTING, 3000, "natural"),
    "waterbirds_logistic": Setting(waterbirds, sources.PROBE, 1500, SPURIOUS),
    "waterbirds_network": Setting(waterbirds, sources.NETWORK, 1000, SPURIOUS),
    "stroke_forest": Setting(sources.digits_by_stroke, FOREST, 1000),
    "stroke_kernel": Setting(sources.digits_by_stroke, SVC(), 1000),
    "pacs_logistic": Setting(sources.pacs, sources.PROBE, 1200),
}
# No score on these was looked at until the fix's method was frozen.
HELD_OUT = {
    "hours_forest": Setting(hours_by_age, FOREST, 2500, "natural"),
    "smile_network": Setting(smile_by_sex_and_age, sources.NETWORK, 1200),
    "youth_kernel": Setting(youth_by_sex, SVC(), 1500, "natural"),
    "occupation_trees": Setting(
        occupation_by_sex, ExtraTreesClassifier(60, min_samples_leaf=2), 1500, "natural"
    ),
    "families_logistic": Setting(bird_families, sources.PROBE, 800),
    "animals_kernel": Setting(sources.pacs_animals, SVC(), 800),
}
SETTINGS = DEVELOPMENT | HELD_OUT
# The planner was developed on all of those, and frozen before any of these was trained.
HELD_OUT_FOR_PLANS = {
    "marriage_boosting": Setting(marriage_by_race, BOOSTING, 2000, "natural"),
    "schooling_logistic": Setting(schooling_by_sex, LOGISTIC, 1500, "natural"),
    "waves_forest": Setting(waves_by_sex_and_age, FOREST, 2000, "natural"),
    "waterbirds_kernel": Setting(waterbirds, SVC(), 800, SPURIOUS),
    "digits_logistic": Setting(round_digits, LOGISTIC, 800),
    "mammals_logistic": Setting(pacs_mammals, sources.PROBE, 700),
}
