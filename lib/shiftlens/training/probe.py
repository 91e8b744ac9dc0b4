"""Linear probes on fixed features, many at a time. Needs torch only if an encoder has to run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shiftlens.datasets.base import TEST, TRAIN, VALIDATION, Dataset
from shiftlens.groups import Ints
from shiftlens.training import metrics
from shiftlens.training.features import feature_precision, fixed_features, save_features
from shiftlens.training.linear import LinearModels, fit_logistic, principal_axes
from shiftlens.training.recipe import Recipe
from shiftlens.training.sampling import _equalising_weights

_BLOCK = 4096
_REMEDY = "better features, more samples or a larger C"
_prepared: dict[tuple[object, ...], NDArray] = {}  # the last result only


def prepare(dataset: Dataset, recipe: Recipe, device: str | None = None) -> NDArray:
    """Every sample's features, standardised and projected as the recipe asks.

    Both are fitted to the whole training split without its labels, so that all mixes see the same features.
    Returns float32, a row for each dataset row. `device` is where an encoder runs, if one has to.
    """
    choices = recipe.standardize, recipe.options["components"], feature_precision(dataset, recipe, device)
    key = dataset.fingerprint, *recipe.encoder_identity(dataset).items(), *choices
    if key not in _prepared:
        _prepared.clear()
        source = fixed_features(dataset, recipe, device)
        features = np.empty(source.shape, dtype=np.float32)
        for rows in np.split(np.arange(len(features)), range(_BLOCK, len(features), _BLOCK)):
            features[rows] = source[rows]
        _prepared[key] = _Scaling.of(features, dataset.split == TRAIN, recipe).in_place(features)
    return _prepared[key]


def train(features: NDArray, dataset: Dataset, rows: Sequence[Ints], recipe: Recipe) -> LinearModels:
    """Fit a logistic regression to each array of dataset rows in `rows`, on `features` from `prepare`.

    The recipe's options `C` or `l2` set the penalty, and `balance` the weights. Returns them all in one.
    """
    l2 = recipe.options["l2"] or [1 / (recipe.options["C"] * len(drawn)) for drawn in rows]
    weights = None
    if recipe.balance != "none":
        weights = [_equalising_weights(dataset, drawn, recipe.balance) for drawn in rows]
    return fit_logistic(features, dataset.y, rows, l2=l2, row_weights=weights)


def evaluate(
    models: LinearModels,
    features: NDArray,
    dataset: Dataset,
    rows: Sequence[Ints],
    recipe: Recipe,
    seeds: Sequence[int],
    features_file: Path | None = None,
) -> list[metrics.Result]:
    """Score the probes from `train` on the test split. `rows` and `seeds` have an entry for each probe.

    Returns a result for each, with the same metrics as a network's and accuracies as shares from 0 to 1.
    Only a lone probe writes `features_file`, which is what `diagnose` reads.
    """
    test, validation = dataset.rows(TEST), dataset.rows(VALIDATION)
    held_out = np.concatenate([validation, test])
    if features_file and len(rows) == 1:
        kept = features[held_out]
        save_features(features_file, kept, models.logits(kept)[0], dataset, held_out)
    shared: dict[str, Any] = metrics.separability_metrics(features[test], dataset, test)
    shared["computed_in"] = feature_precision(dataset, recipe)

    @lru_cache
    def retrained(seed: int) -> dict[str, float]:
        from shiftlens.diagnosis.dfr import dfr_metrics

        return dfr_metrics(features[held_out], dataset, held_out, split=TEST, seed=seed)

    results = []
    logits = zip(models.logits(features[test]), models.logits(features[validation]), strict=True)
    for (on_test, on_validation), trained, seed in zip(logits, rows, seeds, strict=True):
        measured = metrics._of_logits(on_test, dataset, test, trained)
        if len(validation):
            checked = metrics._of_logits(on_validation, dataset, validation, trained)
            measured |= metrics.validation_columns(checked)
        measured |= shared | (retrained(seed) if recipe.dfr else {})
        warnings = metrics.warnings_for(on_test.argmax(axis=1), dataset, test, _REMEDY)
        results.append(metrics.Result(measured, [], warnings))
    return results


@dataclass(frozen=True, eq=False)
class _Scaling:
    centre: NDArray[np.float32]
    spread: NDArray[np.float32]
    axes: NDArray[np.float32] | None = None

    @classmethod
    def of(cls, features: NDArray, training: NDArray[np.bool_], recipe: Recipe) -> Self:
        """Learnt from the `training` rows, without their labels."""
        centre = features.mean(axis=0, where=training[:, None], dtype=np.float64).astype(np.float32)
        spread = np.ones_like(centre)
        if recipe.standardize:
            spread = features.std(axis=0, where=training[:, None], dtype=np.float64).astype(np.float32)
        scaling = cls(centre, np.where(spread > 0, spread, 1))
        if components := recipe.options.get("components"):
            return replace(scaling, axes=principal_axes(scaling.in_place(features[training]), components))
        return scaling

    def in_place(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """Overwrites `features`, which may be too large to copy."""
        features -= self.centre
        features /= self.spread
        return features if self.axes is None else features @ self.axes
