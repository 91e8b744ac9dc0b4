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
        return features @ self.weight.T + self.bias

    def predict(self, features: NDArray) -> Ints:
        return self.logits(features).argmax(axis=1)

    def save(self, path: str | Path, class_names: Sequence[Any]) -> None:
        with Path(path).open("wb") as file:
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

    Samples of no group (-1) are left out. With `balanced=False`, the form for CXR, there is one fit to all
    samples and C is tuned on the worst AUC.
    """
    if balanced:
        features, target, group = (array[group != UNKNOWN] for array in (features, target, group))
    if len(np.unique(target)) < 2:
        raise InputError(
            "DFR needs validation samples of at least two classes, with their attribute labelled."
        )
    features, random = np.asarray(features, dtype=np.float64), np.random.default_rng(seed)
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
    size, classes = min(map(len, pools)), len(np.unique(target[rows]))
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
    """DFR's scores on `split`, under the runs table's names. `features[i]` is of dataset row `rows[i]`."""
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
        score, y, group = head.logits(features[scored])[:, 1], y[scored], group[scored]
        return {
            "dfr_worst_auc": worst_auc(score, y, group),
            "dfr_auc": worst_auc(score, y, y),
            "dfr_c": head.c,
        }

    head, names = retrained(y), dataset.group_names
    label = accuracy_by_group(head.predict(features[scored]) == y[scored], group[scored], len(names))
    metrics = {f"dfr_acc_{name}": float(value) for name, value in zip(names, label.accuracy, strict=True)}
    metrics |= {"dfr_wga": label.worst, "dfr_adjusted_accuracy": label.adjusted, "dfr_c": head.c}
    if len(np.unique(a[fitted & (group != UNKNOWN)])) > 1:
        attribute = accuracy_by_group(retrained(a).predict(features[scored]) == a[scored], group[scored])
        metrics |= {"dfr_s_wga": attribute.worst, "dfr_s_adjusted_accuracy": attribute.adjusted}
    if tuple(names) == GROUPS:
        held_out = fitted | scored
        estimates = embedding_separability(features[held_out], y[held_out], a[held_out])
        for name, estimate in zip(("embedding_m1", "embedding_m2"), estimates, strict=True):
            metrics |= {name: estimate.value, f"{name}_se": estimate.error} if estimate else {}
    return metrics
