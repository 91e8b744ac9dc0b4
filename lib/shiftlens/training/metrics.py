"""What is measured on a model's predictions and features, under the runs table's column names."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftlens.datasets.base import UNKNOWN, Dataset, worst_auc
from shiftlens.groups import Ints, accuracy_by_group
from shiftlens.groups.scores import figures

SUMMARIES = ("adjusted_accuracy", "worst_group_accuracy", "test_accuracy", "worst_auc", "overlap_wga")
NEAR_CHANCE = 1.25  # times the accuracy of guessing
ONE_CLASS = 0.99  # of all predictions
_FOR_NETWORKS = "other weights, another learning rate or more epochs"
_SMALLEST_CLUSTER = 4  # two samples in each half


@dataclass(frozen=True)
class Result:
    metrics: dict[str, Any]  # flat, under the runs table's column names
    curves: list[dict[str, float]]
    warnings: list[str]


def _of_logits(logits: NDArray, dataset: Dataset, rows: Ints, train_rows: Ints) -> dict[str, float]:
    correct = logits.argmax(axis=1) == dataset.y[rows]
    return accuracy_metrics(correct, dataset, rows, train_rows) | auc_metrics(logits, dataset, rows)


def accuracy_metrics(correct: NDArray, dataset: Dataset, rows: Ints, train_rows: Ints) -> dict[str, float]:
    """`correct[i]` says whether dataset row `rows[i]` was classified right."""
    group = dataset.scored_group[rows]
    shares = dataset.group_counts(train_rows)
    shares_known = shares.sum() == len(train_rows)
    shares[list(dataset.unscored_groups)] = 0
    by_group = accuracy_by_group(correct, group, len(dataset.groups))
    as_trained = {"train_weighted_accuracy": by_group.weighted(shares) if shares_known else np.nan}
    return figures(correct, group, dataset.groups) | dataset.overlap_metrics(correct, rows) | as_trained


def auc_metrics(logits: NDArray, dataset: Dataset, rows: Ints) -> dict[str, float]:
    """Empty unless the dataset is scored by AUC."""
    if dataset.metric != "auc":
        return {}
    score = logits[:, 1] - logits[:, 0]
    y = dataset.y[rows]
    return {"worst_auc": worst_auc(score, y, dataset.scored_group[rows]), "auc": worst_auc(score, y, y)}


def validation_columns(scores: dict[str, float]) -> dict[str, float]:
    """The summaries among `scores`, named as measured on the validation split."""
    return {"val_" + name.removeprefix("test_"): scores[name] for name in SUMMARIES if name in scores}


def separability_metrics(features: NDArray, dataset: Dataset, rows: Ints) -> dict[str, float]:
    """How far apart the classes lie in `features`, and the attribute values, as if the groups were balanced.

    `*_distance` is the Euclidean distance between centres. `*_separability` is that distance in within-group
    SDs along the line that joins them, which does not change when features are rescaled.
    """
    known = dataset.scored_group[rows] != UNKNOWN
    features = features[known]
    y = dataset.y[rows][known]
    a = dataset.a[rows][known]
    metrics: dict[str, float] = {}
    for name, target, other in (("label", y, a), ("attribute", a, y)):
        clusters = [
            _clusters(features[target == value], other[target == value]) for value in np.unique(target)
        ]
        gaps = [
            _gap([first[key] for key in shared], [second[key] for key in shared])
            for first, second in combinations(clusters, 2)
            if (shared := sorted(first.keys() & second.keys()))
        ]
        distance, separability = np.mean(gaps, axis=0) if gaps else (np.nan, np.nan)
        metrics |= {f"{name}_distance": float(distance), f"{name}_separability": float(separability)}
    return metrics


def _clusters(features: NDArray, values: Ints) -> dict[int, NDArray]:
    present, sizes = np.unique(values, return_counts=True)
    return {value: features[values == value] for value in present[sizes >= _SMALLEST_CLUSTER]}


def _gap(first: list[NDArray], second: list[NDArray]) -> tuple[float, float]:
    def difference(part: slice) -> NDArray:
        centres = [
            np.mean([cluster[part].mean(axis=0) for cluster in side], axis=0) for side in (first, second)
        ]
        return centres[1] - centres[0]

    # A direction measured on the samples that chose it would show a gap in pure noise.
    even, odd = slice(0, None, 2), slice(1, None, 2)
    ratios = []
    for chooser, measured in ((even, odd), (odd, even)):
        direction = difference(chooser)
        variance = np.mean([np.var(cluster[measured] @ direction, ddof=1) for cluster in first + second])
        ratios.append(difference(measured) @ direction / np.sqrt(variance) if variance else np.nan)
    return float(np.linalg.norm(difference(slice(None)))), float(np.mean(ratios))


def warnings_for(predicted: Ints, dataset: Dataset, rows: Ints, remedy: str = _FOR_NETWORKS) -> list[str]:
    """A sentence if the model ended on one class or near chance."""
    advice = f"Unless the mix is that extreme, try {remedy}."
    shares = np.bincount(predicted) / len(predicted)
    if shares.max() >= ONE_CLASS:
        name = dataset.class_names[shares.argmax()]
        return [f"The model predicts one class ({name}) for {shares.max():.1%} of samples. {advice}"]
    n_classes = len(dataset.class_names)
    y = dataset.y[rows]
    balanced = accuracy_by_group(predicted == y, y, n_classes).adjusted
    if balanced < NEAR_CHANCE / n_classes:
        return [
            f"The model is near chance: class-balanced accuracy is {balanced:.1%}, and guessing gives "
            f"{1 / n_classes:.1%}. {advice}"
        ]
    return []
