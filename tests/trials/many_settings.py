"""Real data and learners with 6 to 28 groups, on which forecasts and plans are tried.

SHIFTLENS_DATA must hold MNIST's four files, adult.data and adult.test, list_attr_celeba.txt (each may be
compressed), PACS as domain/class/file and Waterbirds.
"""

import gzip
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import shiftlens as sl
from shiftlens import table
from shiftlens.datasets import Dataset, ImageFiles
from shiftlens.training import Recipe
from shiftlens.training.features import fixed_features


def found(pattern):
    root = Path(os.environ["SHIFTLENS_DATA"])
    return next(path for depth in range(4) for path in sorted(root.glob("*/" * depth + pattern)))


def encoded(root, names):
    """By ResNet-18 at 128 px."""
    zeros = np.zeros(len(names), dtype=int)
    data = Dataset("images", ImageFiles(root, list(names)), zeros, zeros, zeros, ("0", "1"), ("0",))
    return scale(fixed_features(data, Recipe(encoder="resnet18", frozen=True, image_size=128)))


@cache
def digits():
    def read(name, header):
        return np.frombuffer(gzip.decompress(found(name).read_bytes()), np.uint8, offset=header)

    pixels = read("train-images*.gz", 16).reshape(-1, 784) / np.float32(255)
    x = PCA(50, random_state=0).fit(pixels[:10_000]).transform(pixels)
    return x, read("train-labels*.gz", 8), np.zeros(len(x), dtype=int), pixels.sum(axis=1)


def digits_by_stroke():
    x, y, _, ink = digits()
    return x, y, np.where(pd.Series(ink).groupby(y).rank(pct=True) > 0.5, "thick", "thin")


def census():
    files = [(found("adult.data*"), 0), (found("adult.test*"), 1)]
    return pd.concat(pd.read_csv(file, header=None, skiprows=n, skipinitialspace=True) for file, n in files)


def adult_occupations():
    rows = census()
    rows = rows[rows[6].isin(["Adm-clerical", "Craft-repair", "Prof-specialty"])]
    return pd.get_dummies(rows.drop(columns=[2, 3, 6, 13, 14])).to_numpy(float), rows[6], rows[9]


def adult():
    rows = census()
    race = rows[8].where(rows[8].isin(["White", "Black"]), "Other")
    x = rows.drop(columns=[2, 14]).apply(lambda c: c if c.dtype.kind == "i" else c.factorize(sort=True)[0])
    return x.to_numpy(float), rows[14].str.rstrip("."), race + " / " + rows[9]


def pacs():
    root = found("art_painting").parent
    files = sorted(file.relative_to(root) for file in root.glob("*/*/*.*"))
    return (
        encoded(root, [f.as_posix() for f in files]),
        [f.parts[1] for f in files],
        [f.parts[0] for f in files],
    )


def pacs_animals():
    x, labels, domains = map(np.array, pacs())
    kept = np.isin(labels, ["dog", "elephant", "giraffe", "horse"])
    return x[kept], labels[kept], domains[kept]


def celeba():
    return pd.read_csv(found("list_attr_celeba.txt*"), sep=r"\s+", skiprows=1) == 1


def celeba_smiles():
    faces = celeba()
    who = np.where(faces.Male, "male", "female") + np.where(faces.Eyeglasses, " / glasses", " / no glasses")
    return (
        faces.drop(columns="Smiling").to_numpy(np.float32),
        np.where(faces.Smiling, "smile", "no smile"),
        who,
    )


def celeba_hair():
    faces = celeba()
    colours = ["Black_Hair", "Blond_Hair", "Brown_Hair", "Gray_Hair"]
    faces = faces[(faces[colours[:3]].sum(axis=1) == 1) & ~faces[colours[3]]]
    who = faces.Male.map({True: "male", False: "female"}) + faces.Young.map(
        {True: " / young", False: " / older"}
    )
    hair = faces[colours[:3]].idxmax(axis=1).str.removesuffix("_Hair").str.lower()
    return faces.drop(columns=colours).to_numpy(np.float32), hair, who


def bird_families():
    path = found("waterbird*/metadata.csv")
    birds = pd.read_csv(path)
    families = {"Warbler": "warbler", "Sparrow": "sparrow"} | dict.fromkeys(["Gull", "Tern"], "gull or tern")
    families |= dict.fromkeys(["Flycatcher", "Vireo", "Kingbird"], "flycatcher or vireo")
    family = birds.img_filename.map(lambda name: families.get(re.split("[._]", name.split("/")[0])[-1]))
    birds = birds[family.notna()]
    return encoded(path.parent, birds.img_filename), family.dropna(), np.where(birds.place, "water", "land")


@dataclass(frozen=True)
class Setting:
    load: Callable
    learner: object
    in_hand: int  # samples, spread unevenly over the groups
    evaluation: int  # of each group, at most; as many again are kept for judging plans
    seed: int = 0

    @cached_property
    def _data(self):
        x, labels, attributes = self.load()[:3]
        (classes, y), (values, a) = (np.unique(list(c), return_inverse=True) for c in (labels, attributes))
        groups, random = sl.Groups(tuple(classes), tuple(values)), np.random.default_rng(self.seed)
        rows = [random.permutation(np.flatnonzero(groups.index(y, a) == g)) for g in range(len(groups))]
        sizes = [min(self.evaluation, len(own) // 4) for own in rows]
        evaluation, judging, pool = zip(
            *(np.split(own, [n, 2 * n]) for own, n in zip(rows, sizes, strict=True)), strict=True
        )
        return x, y, groups, pool, {"evaluation": evaluation, "judging": judging}

    @property
    def groups(self):
        return self._data[2]

    @property
    def stock(self):
        return np.array([len(rows) for rows in self._data[3]])

    @cached_property
    def have(self):
        shares = np.sqrt(self.stock) * np.random.default_rng(self.seed).lognormal(0, 0.8, len(self.stock))
        return np.clip(self.in_hand * shares / shares.sum(), 5, self.stock // 3).astype(int)

    def run(self, counts, weights=None, seed=0, scored_on="evaluation"):
        """A row of a runs table. The samples in hand are used first, and then new ones."""
        x, y, groups, pool, held_out = self._data
        random, counts = np.random.default_rng(seed), np.asarray(counts, dtype=int)
        orders = (
            np.r_[random.permutation(p[:n]), random.permutation(p[n:])]
            for p, n in zip(pool, self.have, strict=True)
        )
        rows = np.concatenate([order[:n] for order, n in zip(orders, counts, strict=True)])
        weights = np.ones(len(counts)) if weights is None else weights * counts.sum() / (weights @ counts)
        model = clone(self.learner).set_params(random_state=seed)
        model.fit(x[rows], y[rows], sample_weight=np.repeat(weights, counts))
        tested = [len(own) for own in held_out[scored_on]]
        scored = np.concatenate(held_out[scored_on])
        accuracy = (
            np.add.reduceat(model.predict(x[scored]) == y[scored], np.cumsum([0, *tested[:-1]]), dtype=int)
            / tested
        )
        parts = {"n": counts, "weight": weights.round(4), "acc": accuracy.round(4), "n_test": tested}
        cells = {
            c: v
            for prefix, values in parts.items()
            for c, v in zip(groups.columns(prefix), values, strict=True)
        }
        return cells | table.name_columns(groups)

    def pilot(self, runs=48):
        """Parts of the data in hand. Every second run is weighted, and the first two use all of it."""
        random, have, rows = np.random.default_rng(self.seed + 1), self.have, []
        for index in range(runs):
            kept = np.exp(random.uniform(-1.6, 0.3) + self._tilt(random, 0.6)).clip(max=1) if index > 1 else 1
            counts = np.maximum(have * kept, 2).astype(int)
            weights = (
                counts ** -random.uniform(0, 1.2) * np.exp(self._tilt(random, 0.6))
                if index > 1
                else 1 / counts
            )
            rows.append(self.run(counts, weights if index % 2 else None, index) | {"role": "pilot"})
        return pd.DataFrame(rows)

    def targets(self, runs=30):
        """Two to ten times the data in hand, as far as the stock allows. Every third run is weighted."""
        random, rows = np.random.default_rng(self.seed + 2), []
        for index, times in enumerate(np.geomspace(2, 10, runs)):
            shares = self.have ** random.uniform(0, 1) * np.exp(self._tilt(random, 0.5))
            counts = np.clip(times * self.have.sum() * shares / shares.sum(), 2, self.stock).astype(int)
            weights = counts ** -random.uniform(0.5, 1) if index % 3 == 2 else None
            rows.append(self.run(counts, weights, 100 + index) | {"role": "target"})
        return pd.DataFrame(rows)

    def _tilt(self, random, spread):
        by_class, by_group = (
            random.normal(size=(self.groups.shape[0], 1)),
            random.normal(size=self.groups.shape),
        )
        return spread * (0.6 * by_class + 0.8 * by_group).ravel()


FOREST = RandomForestClassifier(50, min_samples_leaf=3)
PROBE = LogisticRegression(C=0.01, max_iter=300)
BOOSTING = HistGradientBoostingClassifier(max_iter=50, early_stopping=False)
NETWORK = MLPClassifier(64, max_iter=30, batch_size=32, learning_rate_init=3e-3)
SETTINGS = {
    # The model and the planner were developed on these.
    "digits_weighted": Setting(digits, LogisticRegression(C=0.1, max_iter=300), 800, 800),
    "adult_weighted": Setting(adult, BOOSTING, 1000, 300),
    "pacs_weighted": Setting(pacs, PROBE, 700, 100),
    "birds_kernel": Setting(bird_families, SVC(), 300, 150),
    "celeba_forest": Setting(celeba_hair, FOREST, 1000, 300),
    "digits_network": Setting(digits_by_stroke, NETWORK, 800, 400),
    # These were first trained after the model was frozen. The planner has learned from them.
    "pacs_kernel": Setting(pacs_animals, SVC(), 450, 100, seed=7),
    "occupation_trees": Setting(
        adult_occupations, ExtraTreesClassifier(50, min_samples_leaf=2), 800, 300, seed=7
    ),
    # These were first trained after both were frozen.
    "stroke_kernel": Setting(digits_by_stroke, SVC(), 500, 200, seed=9),
    "occupation_boosting": Setting(adult_occupations, BOOSTING, 800, 300, seed=9),
    "smile_network": Setting(celeba_smiles, NETWORK, 600, 400, seed=7),
    # The recorded PACS table was made elsewhere, without weights. This probe stands in for its learner.
    "pacs": Setting(pacs, PROBE, 896, 100),
}
