"""Images and texts with a shortcut, a faint one or none, as frozen features with every true attribute.

SHIFTLENS_DATA must hold Waterbirds, CelebA's images and attributes, PACS and MultiNLI's dev_matched.

    have, test = SETTINGS["birds_resnet18"].draw(seed=0)
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
from many_settings import celeba, found

from shiftlens.datasets import Dataset, ImageFiles, Texts, read_data
from shiftlens.datasets._public import has_negation
from shiftlens.training import Recipe
from shiftlens.training.features import fixed_features

MOST_TESTED = 1500  # rows of a group


def frozen(inputs, **recipe):
    zeros = np.zeros(len(inputs), dtype=int)
    data = Dataset("inputs", inputs, zeros, zeros, zeros, ("0", "1"), ("0",))
    return fixed_features(data, Recipe(frozen=True, **recipe))[np.arange(len(zeros))]


@cache
def birds(encoder):
    data = read_data("waterbirds")
    x = fixed_features(data, Recipe(encoder=encoder, frozen=True))[np.arange(len(data.y))]
    return x, data.y, data.a, data.split


@cache
def _faces():
    root = found("img_align_celeba")
    names = sorted(file.name for file in root.glob("*.jpg"))
    return frozen(ImageFiles(root, names), encoder="resnet18.tv_in1k", image_size=128), celeba().loc[names]


def faces(label, attribute):
    x, marks = _faces()
    return x, marks[label].to_numpy(int), marks[attribute].to_numpy(int), None


@cache
def pacs(classes, domains):
    root = found("art_painting").parent
    files = sorted(file.relative_to(root) for file in root.glob("*/*/*.*"))
    x = frozen(ImageFiles(root, [file.as_posix() for file in files]), encoder="resnet18", image_size=128)
    y = pd.Index(classes.split()).get_indexer([file.parts[1] for file in files])
    a = pd.Index(domains.split()).get_indexer([file.parts[0] for file in files])
    kept = (y >= 0) & (a >= 0)
    return x[kept], y[kept], a[kept], None


@cache
def digits():
    data = read_data("mnist_concat")
    x = fixed_features(data, Recipe(encoder="pixels"))
    return x, data.y, data.a, data.split


@cache
def _sentences():
    pairs = pd.read_json(found("dev_matched.jsonl*"), lines=True)
    text = pairs["hypothesis"]
    marks = {
        "negation": text.map(has_negation) | text.str.contains(r"n't\b|\bnot\b"),
        "personal": text.str.contains(r"\b(?:i|we|you|my|our|your)\b", case=False),
        "past": text.str.contains(r"\b(?:was|were|had|did|\w{3,}ed)\b"),
        "contradiction": pairs["label"] == "contradiction",
    }
    return frozen(Texts(text.tolist()), encoder="sentence-transformers/all-MiniLM-L6-v2"), pd.DataFrame(marks)


def sentences(label, attribute):
    x, marks = _sentences()
    return x, marks[label].to_numpy(int), marks[attribute].to_numpy(int), None


@dataclass(frozen=True)
class Setting:
    load: Callable  # features, classes, attribute values, and any split of the source's own
    rows: int | None = None  # None for the whole training split
    tie: float | None = None  # each class's share of its usual value; None for the source's own mix
    wrong_labels: float = 0
    splits: tuple[int, int] = (0, 2)  # to train on and to test on

    def draw(self, seed):
        """Two tables with the columns x0, x1, ..., label and attribute: the rows in hand, and unseen ones."""
        x, y, a, split = self.load()
        random = np.random.default_rng(seed)
        order = pd.DataFrame({"y": y, "a": a}).sample(frac=1, random_state=seed)
        if split is None:
            groups = order.groupby(["y", "a"])
            is_tested = groups.cumcount() < np.minimum(groups["y"].transform("size") * 0.3, MOST_TESTED)
            spare, test = order[~is_tested], order[is_tested]
        else:
            spare, test = (order[split[order.index] == part] for part in self.splits)
        have = spare[: self.rows] if self.tie is None else self._tied(spare)
        is_wrong = random.random(len(have)) < self.wrong_labels
        have = have.assign(y=(have["y"] + is_wrong) % (y.max() + 1))
        return tuple(
            pd.DataFrame(x[rows.index.to_numpy()])
            .add_prefix("x")
            .assign(label=[f"class {own}" for own in rows["y"]], attribute=[f"v{own}" for own in rows["a"]])
            for rows in (have, test)
        )

    def _tied(self, spare):
        classes, values = spare["y"].nunique(), spare["a"].nunique()
        is_usual = np.arange(classes)[:, None] % values == np.arange(values)
        shares = np.where(is_usual, self.tie, (1 - self.tie) / (values - 1))
        sizes = np.minimum((pd.crosstab(spare["y"], spare["a"]) / shares).min(axis=1), self.rows / classes)
        wanted = np.rint(sizes.to_numpy()[:, None] * shares)
        return spare[spare.groupby(["y", "a"]).cumcount() < wanted[spare["y"], spare["a"]]]


_RESNET18 = partial(birds, "resnet18.tv_in1k")
_ANIMALS = "dog elephant giraffe horse"
DEVELOPMENT = {
    "birds_resnet18": Setting(_RESNET18),
    "birds_dinov2": Setting(partial(birds, "facebook/dinov2-small")),
    "birds_few": Setting(_RESNET18, 1200),
    "birds_wrong_labels": Setting(_RESNET18, wrong_labels=0.05),
    "birds_no_shortcut": Setting(_RESNET18, splits=(1, 2)),
    "blond_by_sex": Setting(partial(faces, "Blond_Hair", "Male"), 8000),
    "smile_by_sex": Setting(partial(faces, "Smiling", "Male"), 4000, 0.95),
    "sex_by_black_hair_faint": Setting(partial(faces, "Male", "Black_Hair"), 4000, 0.95),
    "smile_no_shortcut": Setting(partial(faces, "Smiling", "Male"), 4000, 0.5),
    "animals_in_2": Setting(partial(pacs, _ANIMALS, "cartoon sketch"), 2000, 0.9),
    "animals_in_4": Setting(partial(pacs, _ANIMALS, "art_painting cartoon photo sketch"), 2000, 0.85),
    "digits": Setting(digits, 4000, 0.95),
    "text_past_by_person": Setting(partial(sentences, "past", "personal"), 3000, 0.9),
    "text_contradiction": Setting(partial(sentences, "contradiction", "negation"), 6000),
    "birds_convnext": Setting(partial(birds, "convnext_tiny.fb_in22k"), 3000),
    "mouth_by_blond": Setting(partial(faces, "Mouth_Slightly_Open", "Blond_Hair"), 3000, 0.9),
    "lipstick_by_smile_faint": Setting(partial(faces, "Wearing_Lipstick", "Smiling"), 4000, 0.9),
    "things_in_3": Setting(partial(pacs, "guitar horse person", "cartoon sketch art_painting"), 1500, 0.9),
    "text_negation_by_person": Setting(partial(sentences, "negation", "personal"), 3000, 0.9),
    "dog_or_horse_no_shortcut": Setting(partial(pacs, "dog horse", "art_painting cartoon"), 1000, 0.5),
    "birds_densenet": Setting(partial(birds, "densenet121.tv_in1k"), 2500),
    "youth_by_sex": Setting(partial(faces, "Young", "Male"), 3000, 0.9),
    "sex_by_youth_faint": Setting(partial(faces, "Male", "Young"), 3000, 0.9),
    "things_in_2": Setting(partial(pacs, "dog giraffe guitar house", "photo cartoon"), 1200, 0.9),
    "text_person_by_past": Setting(partial(sentences, "personal", "past"), 3000, 0.9),
    "black_hair_no_shortcut": Setting(partial(faces, "Black_Hair", "Smiling"), 3000, 0.5),
}
# No score on these was looked at until the method was frozen.
HELD_OUT = {
    "cheekbones_by_sex": Setting(partial(faces, "High_Cheekbones", "Male"), 3000, 0.9),
    "glasses_by_sex": Setting(partial(faces, "Eyeglasses", "Male"), 2000, 0.9),
    "blond_by_smile_faint": Setting(partial(faces, "Blond_Hair", "Smiling"), 3000, 0.9),
    "others_in_3": Setting(partial(pacs, "elephant house dog", "art_painting photo sketch"), 1200, 0.85),
    "text_past_by_negation": Setting(partial(sentences, "past", "negation"), 3000, 0.9),
    "bangs_no_shortcut": Setting(partial(faces, "Bangs", "Male"), 2000, 0.5),
}
SETTINGS = DEVELOPMENT | HELD_OUT
