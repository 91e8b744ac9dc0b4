"""Measuring a model: after each epoch, and in full at the end."""

from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftlens.datasets.base import TEST, VALIDATION, Dataset
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.training import metrics
from shiftlens.training.checkpoints import History
from shiftlens.training.classifier import Classifier
from shiftlens.training.encoders import weights_name
from shiftlens.training.features import save_features
from shiftlens.training.metrics import Result
from shiftlens.training.recipe import Recipe


@dataclass(frozen=True)
class _Measuring:
    """One set of weights, trained on `rows`. Each split is encoded at most once, into `encoded`."""

    model: Classifier
    dataset: Dataset
    rows: Ints
    seed: int
    encoded: dict[int, NDArray]

    def features(self, split: int) -> NDArray:
        if split not in self.encoded:
            self.encoded[split] = self.model.encode(self.dataset.rows(split))
        return self.encoded[split]

    def held_out(self, split: int) -> tuple[NDArray, Ints]:
        splits = sorted({VALIDATION, split})
        return np.concatenate([*map(self.features, splits)]), np.concatenate(
            [*map(self.dataset.rows, splits)]
        )

    def scores(self, split: int) -> dict[str, float]:
        logits = self.model.logits(self.features(split))
        return metrics._of_logits(logits, self.dataset, self.dataset.rows(split), self.rows)

    def validation(self) -> dict[str, float]:
        return metrics.validation_columns(self.scores(VALIDATION)) if VALIDATION in self.dataset.split else {}

    def dfr(self, split: int) -> dict[str, float]:
        from shiftlens.diagnosis.dfr import dfr_metrics

        features, rows = self.held_out(split)
        return dfr_metrics(features, self.dataset, rows, split=split, seed=self.seed)

    def everything(self, split: int, dfr: bool) -> dict[str, Any]:
        measured = self.scores(split) | self.validation()
        measured |= metrics.separability_metrics(self.features(split), self.dataset, self.dataset.rows(split))
        return measured | (self.dfr(split) if dfr else {})


def evaluate(
    model: Classifier,
    dataset: Dataset,
    rows: Ints,
    recipe: Recipe,
    history: History,
    split: int = TEST,
    seed: int = 0,
    features_file: Path | None = None,
) -> Result:
    """Score a model as `train` left it.

    Args:
        model, dataset, rows, recipe: As they were given to `train`.
        history: What `train` returned. The features that it holds are not computed again.
        split: Which split to score: `TEST` or `VALIDATION`.
        seed: For DFR, if the recipe asks for it.
        features_file: An .npz file in which to save the held-out features, for `diagnose`.

    Returns:
        `metrics` under the runs table's column names, with accuracies as shares from 0 to 1; the `curves`
        by epoch; and `warnings` in words, such as that the model is near chance.
    """
    scored = dataset.rows(split)
    last = _Measuring(model, dataset, rows, seed, history.features)
    if not len(scored):
        raise InputError(f"{dataset.name} has no rows to score in split {split}; check its split column.")
    measured = stopped = last.everything(split, recipe.dfr)
    if recipe.early_stopping == "also":
        if history.metrics["best_epoch"] < recipe.epochs:
            best = deepcopy(model, {id(model.inputs): model.inputs})
            best.load_state_dict(history.best_weights)
            stopped = replace(last, model=best, encoded={}).everything(split, recipe.dfr)
        measured |= {f"es_{name}": value for name, value in stopped.items() if not name.startswith("n_test_")}
    for share in ("inactive_share", "skipped_share", "overflow_share"):
        if by_epoch := [epoch[share] for epoch in history.curves if share in epoch]:
            measured[share] = float(np.mean(by_epoch))
    measured |= history.metrics
    if features_file:
        features, held_out = last.held_out(split)
        save_features(features_file, features, model.logits(features), dataset, held_out)
    predicted = model.logits(last.features(split)).argmax(axis=1)
    warnings = metrics.warnings_for(predicted, dataset, scored)
    warnings += _method_warnings(dataset, rows, recipe, measured)
    if "weights" in recipe.identity(dataset) and not recipe.fixed_features:
        measured["initial_weights"] = weights_name(model.encoder, recipe)
    return Result(measured, history.curves, warnings)


def epoch_metrics(
    model: Classifier, dataset: Dataset, rows: Ints, recipe: Recipe, history: History, seed: int
) -> dict[str, float]:
    """What the recipe asks for after the epoch that has just been trained."""
    epoch = len(history.curves) + 1
    now = _Measuring(model, dataset, rows, seed, history.features)

    def due(every: int) -> bool:
        return epoch == recipe.epochs or (every > 0 and epoch % every == 0)

    measured = now.validation() if due(recipe.validate_every) else {}
    if recipe.dfr_every and due(recipe.dfr_every):
        scores = now.scores(TEST)
        measured |= {name: scores[name] for name in metrics.SUMMARIES if name in scores} | now.dfr(TEST)
    return measured


def selection_score(curve: dict[str, float]) -> float:
    """What early stopping maximises. An epoch that was not validated is never chosen."""
    return curve.get("val_worst_auc", curve.get("val_worst_group_accuracy", -np.inf))


def _method_warnings(dataset: Dataset, rows: Ints, recipe: Recipe, measured: dict[str, Any]) -> list[str]:
    def empty(counts: Ints) -> str:
        left_out = dataset.unscored_groups
        return ", ".join(
            name for g, name in enumerate(dataset.groups.names) if not counts[g] and g not in left_out
        )

    method, warnings = recipe.method, []
    if (share := measured["skipped_share"]) > 0.5:
        warnings.append(f"{method} skipped {share:.0%} of its batches for lack of a group; raise batch_size.")
    elif (share := measured["inactive_share"]) > 0.5:
        warnings.append(f"{method}'s penalty was inactive in {share:.0%} of batches, for lack of a group.")
    if (share := measured.get("overflow_share", 0)) > 0.1:
        warnings.append(f"{share:.0%} of the steps overflowed float16 and were lost; set another precision.")
    if measured.get("jtt_errors") == 0:
        warnings.append("JTT's first stage made no training errors, so this run is ERM; lower first_stage.")
    if recipe.needs_attribute and (names := empty(dataset.group_counts(rows))):
        warnings.append(f"{method} left out the groups with no training sample: {names}.")
    if recipe.early_stopping and (names := empty(dataset.group_counts(dataset.rows(VALIDATION)))):
        warnings.append(f"Early stopping left out the groups with no validation sample: {names}.")
    return warnings
