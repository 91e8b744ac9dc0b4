"""Deep feature reweighting (DFR): a new last layer, fitted on group-balanced validation features."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import StandardScaler

from shiftlens.datasets.base import TEST, UNKNOWN, VALIDATION, Dataset, worst_auc
from shiftlens.datasets.splits import deal
from shiftlens.diagnosis.l1_fits import fit_many
from shiftlens.diagnosis.mahalanobis import embedding_separability
from shiftlens.errors import InputError
from shiftlens.groups import GROUPS, Floats, Ints, accuracy_by_group
from shiftlens.groups.scores import figures

FORMAT_VERSION = 1
C_VALUES = (1.0, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01)
SUBSETS = 20
_REDRAWS = 20
_NEVER = -1e30  # the bias of a class that the validation data lacks


@dataclass(frozen=True, eq=False)
class Head:
    """A linear layer on raw features, laid out like `torch.nn.Linear`."""

    weight: Floats  # (classes, features)
    bias: Floats
    c: float  # the inverse strength of the L1 penalty

    def logits(self, features: NDArray) -> Floats:
        """A row for each sample of `features`, and a column for each class."""
        return features @ self.weight.T + self.bias

    def predict(self, features: NDArray) -> Ints:
        """Each sample's class, as a position among the rows of `weight`."""
        return self.logits(features).argmax(axis=1)

    def save(self, path: str | Path, class_names: Sequence[Any]) -> None:
        """Write an .npz file with `weight`, `bias`, `c` and, as `classes`, the name of each row."""
        with Path(path).expanduser().open("wb") as file:
            np.savez(
                file,
                weight=self.weight,
                bias=self.bias,
                classes=class_names,
                c=self.c,
                version=FORMAT_VERSION,
            )


def retrain_last_layer(
    features: NDArray, target: Ints, group: Ints, *, seed: int = 0, balanced: bool = True
) -> Head:
    """Tune C on two halves of these validation samples, then average the fits to 20 balanced subsets.

    Args:
        features: Samples by dimensions, as the encoder gives them.
        target: What to predict for each sample, numbered from 0.
        group: Each sample's group, numbered from 0. Samples of no group (-1) are left out.
        seed: Decides the halves and the subsets.
        balanced: False is the form for CXR-14: one fit to all samples, with C tuned on the worst AUC.

    Returns:
        A linear layer that applies to raw features.
    """
    if balanced:
        features, target, group = (array[group != UNKNOWN] for array in (features, target, group))
    if len(np.unique(target)) < 2:
        raise InputError(
            "DFR needs validation samples of at least two classes, with their attribute labelled."
        )
    features = np.asarray(features, dtype=np.float64)
    random = np.random.default_rng(seed)
    c = _tune(features, target, group, random, balanced)
    subsets = [np.arange(len(target))]
    if balanced:
        subsets = [_balanced_subset(subsets[0], target, group, random) for _ in range(SUBSETS)]
    scaler = StandardScaler().fit(features)
    fits = fit_many(scaler.transform(features), target, [(rows, c) for rows in subsets], random)
    return _averaged(fits, scaler, c)


def _tune(features: Floats, target: Ints, group: Ints, random: np.random.Generator, balanced: bool) -> float:
    order = random.permutation(len(target))
    half = deal(group[order], (0.5, 0.5))
    scoring, fitting = order[half == 0], order[half == 1]
    if set(group[scoring]) - {UNKNOWN} != set(group[fitting]) - {UNKNOWN} or len(set(target[fitting])) < 2:
        warnings.warn("A validation group has one sample, so DFR uses C = 1 without tuning.", stacklevel=3)
        return C_VALUES[0]
    if balanced:
        fitting = _balanced_subset(fitting, target, group, random)
    scaler = StandardScaler().fit(features[fitting])
    fits = fit_many(scaler.transform(features), target, [(fitting, c) for c in C_VALUES], random)
    features, target, group = features[scoring], target[scoring], group[scoring]
    scores = []
    for fit, c in zip(fits, C_VALUES, strict=True):
        head = _averaged([fit], scaler, c)
        if balanced:
            scores.append(accuracy_by_group(head.predict(features) == target, group).worst)
        else:
            scores.append(worst_auc(head.logits(features)[:, 1], target, group))
    return C_VALUES[np.argmax(scores)]


def _balanced_subset(rows: Ints, target: Ints, group: Ints, random: np.random.Generator) -> Ints:
    pools = [rows[group[rows] == value] for value in np.unique(group[rows])]
    size = min(map(len, pools))
    classes = len(np.unique(target[rows]))
    for _ in range(_REDRAWS):
        subset = np.concatenate([random.choice(pool, size, replace=False) for pool in pools])
        if len(np.unique(target[subset])) == classes:
            break
    return subset


def _averaged(fits: list[Floats], scaler: StandardScaler, c: float) -> Head:
    mean = np.ma.masked_invalid(fits).mean(axis=0)
    weight = mean[:, :-1].filled(0) / scaler.scale_
    return Head(weight, mean[:, -1].filled(_NEVER) - weight @ scaler.mean_, c)


def dfr_metrics(
    features: NDArray, dataset: Dataset, rows: Ints, split: int = TEST, seed: int = 0
) -> dict[str, float]:
    """Retrain the last layer on the validation split, and score it on `split`.

    `features[i]` is of dataset row `rows[i]`, and the rows must cover both splits. Returns the runs table's
    `dfr_*` columns, with accuracies as shares from 0 to 1, and for four groups `embedding_m1` and `_m2`.
    """
    if split == VALIDATION:
        raise InputError("DFR is fitted on the validation split, so it cannot be scored there.")
    y, a, group = dataset.y[rows], dataset.a[rows], dataset.scored_group[rows]
    fitted, scored = dataset.split[rows] == VALIDATION, dataset.split[rows] == split

    def retrained(target: Ints, balanced: bool = True) -> Head:
        return retrain_last_layer(
            features[fitted], target[fitted], group[fitted], seed=seed, balanced=balanced
        )

    if dataset.metric == "auc":
        head = retrained(y, balanced=False)
        score = head.logits(features[scored])[:, 1]
        y = y[scored]
        group = group[scored]
        return {
            "dfr_worst_auc": worst_auc(score, y, group),
            "dfr_auc": worst_auc(score, y, y),
            "dfr_c": head.c,
        }

    head = retrained(y)
    correct = head.predict(features[scored]) == y[scored]
    scores = figures(correct, group[scored], dataset.groups)
    scores |= {"wga": scores["worst_group_accuracy"], "c": head.c}
    overlaps = dataset.overlap_metrics(correct, rows[scored])
    kept = {name: scores[name] for name in [*dataset.groups.columns("acc"), "wga", "adjusted_accuracy", "c"]}
    metrics = {f"dfr_{name}": value for name, value in (kept | overlaps).items()}
    if len(np.unique(a[fitted & (group != UNKNOWN)])) > 1:
        attribute = accuracy_by_group(retrained(a).predict(features[scored]) == a[scored], group[scored])
        metrics |= {"dfr_s_wga": attribute.worst, "dfr_s_adjusted_accuracy": attribute.adjusted}
    if tuple(dataset.group_names) == GROUPS:
        held_out = fitted | scored
        estimates = embedding_separability(features[held_out], y[held_out], a[held_out])
        for name, estimate in zip(("embedding_m1", "embedding_m2"), estimates, strict=True):
            metrics |= {name: estimate.value, f"{name}_se": estimate.error} if estimate else {}
    return metrics
