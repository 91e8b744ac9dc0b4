"""The one training loop that every method shares."""

import math
import time
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.amp import GradScaler
from torch.optim import Optimizer
from tqdm import tqdm

from shiftlens.datasets.base import UNKNOWN, Dataset, digest
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.training import augment, checkpoints, losses, sampling
from shiftlens.training.checkpoints import History
from shiftlens.training.classifier import Classifier, seeded
from shiftlens.training.devices import on_device, reusing_memory
from shiftlens.training.evaluation import epoch_metrics, selection_score
from shiftlens.training.features import feature_precision
from shiftlens.training.methods import METHODS
from shiftlens.training.recipe import Recipe
from shiftlens.training.requirements import check

_STANDARDIZING_ROWS = 20_000
_SCALER_STATE = {"loss_scale": "scale", "steps_at_loss_scale": "_growth_tracker"}


def train(
    model: Classifier,
    dataset: Dataset,
    rows: Ints,
    recipe: Recipe,
    seed: int = 0,
    checkpoint: Path | str | None = None,
) -> History:
    """Train a model in place.

    Args:
        model: From `build_model`, for the same dataset and recipe.
        dataset: Holds the training rows, and the validation split if the recipe uses one.
        rows: The dataset rows to train on. A row may repeat.
        recipe: The method and its optimiser.
        seed: Decides the order of the batches and the augmentation.
        checkpoint: A .safetensors file to save after each epoch, and to resume from if it exists.

    Returns:
        The history that `evaluate` takes. Its `curves` have each epoch's loss, seconds and validation scores.
    """
    check(recipe, dataset, rows)
    if recipe.method == "linear_probe":
        raise InputError("The linear probe is solved, not trained by epochs; use shiftlens.training.probe.")
    checkpoint = Path(checkpoint).expanduser() if checkpoint else None
    run = digest(recipe.identity(dataset), dataset.fingerprint, rows, seed)
    rows, facts = _prepare(model, dataset, rows, recipe, seed, checkpoint)
    precision = feature_precision(dataset, recipe) if recipe.fixed_features else model.precision
    optimizer = optimizer_for(model, recipe)
    history = History(metrics=facts | {"computed_in": precision})
    if checkpoint and checkpoint.exists():
        history = checkpoints.restore(checkpoint, run, model, optimizer)
    for epoch in range(len(history.curves), recipe.epochs):
        started = time.perf_counter()
        earlier = history.metrics.get("computed_in", "unrecorded")
        if precision not in earlier.split(" and "):  # resumed on other hardware
            history.metrics["computed_in"] = f"{earlier} and {precision}"
        with seeded(model.inputs.device, seed, 1 + epoch) as generator, reusing_memory(model.inputs.device):
            curve = _train_epoch(model, optimizer, dataset, rows, recipe, epoch, history, generator)
        curve["seconds"] = time.perf_counter() - started
        history.features.clear()
        curve |= epoch_metrics(model, dataset, rows, recipe, history, seed)
        best = max(map(selection_score, history.curves), default=-math.inf)
        history.curves.append(curve)
        if recipe.early_stopping and selection_score(curve) > best:
            history.best_weights = deepcopy(model.state_dict())
            history.metrics["best_epoch"] = epoch + 1
        if epoch + 1 == recipe.epochs:
            _finish(model, optimizer, recipe, history)
        if checkpoint:
            checkpoints.save(checkpoint, run, model, optimizer, history)
    return history


def _finish(model: Classifier, optimizer: torch.optim.Optimizer, recipe: Recipe, history: History) -> None:
    """Leave the model, and so the last checkpoint, with the weights that the run reports."""
    optimizer.state.clear()  # two thirds of a checkpoint, and of no more use
    if recipe.early_stopping is True and history.metrics["best_epoch"] < recipe.epochs:
        model.load_state_dict(history.best_weights)
        history.features.clear()


def _train_epoch(
    model: Classifier,
    optimizer: torch.optim.Optimizer,
    dataset: Dataset,
    rows: Ints,
    recipe: Recipe,
    epoch: int,
    history: History,
    generator: np.random.Generator,
) -> dict[str, float]:
    method = METHODS[recipe.method]
    counts = _counts(dataset, rows)
    device = model.inputs.device
    if method.before_epoch:
        _function(method.before_epoch)(model, dataset, rows, recipe.options)
    drawn = sampling.epoch_rows(dataset, rows, recipe.balance, generator)
    batches = sampling.batches(drawn, recipe.batch_size, model.inputs.lengths, generator)
    mixes = recipe.identity(dataset).get("augmentation") == "mixup"
    steps = recipe.epochs * len(batches)
    total = torch.zeros((), device=device)
    updates = 0
    inactive = 0
    scaler = loss_scaler(model, history.method_state)
    overflows = torch.zeros_like(total)
    model.train()
    bar = tqdm(batches, f"Epoch {epoch + 1}/{recipe.epochs}", delay=2, mininterval=2)
    for position, chosen in enumerate(bar):
        step = epoch * len(batches) + position
        if position + 1 < len(batches):
            model.inputs.read_ahead(batches[position + 1])
        inputs = model.inputs.batch(chosen, True)
        targets = on_device(dataset.y[chosen], device)
        if mixes:
            inputs, targets = augment.mixup(inputs, targets, len(dataset.class_names))
        features = model.in_parts(inputs, recipe.accumulate, int(generator.integers(2**63)))
        labels = dataset.y[chosen], dataset.a[chosen], dataset.group[chosen]
        batch = losses.Batch(
            features, model.head(features), targets, *labels, *counts, step / steps, history.method_state
        )
        loss, active = _loss(batch, recipe)
        inactive += not active
        if loss is not None:
            rate = learning_rate(recipe, step, steps)
            overflows += descend(optimizer, scaler, loss, rate, recipe.max_grad_norm)
            total = total + loss.detach()
            updates += 1
    history.method_state |= scaler_state(scaler)
    if not (total.isfinite() and all(weights.isfinite().all() for weights in model.parameters())):
        raise InputError(f"Training diverged in epoch {epoch + 1}; lower lr or the method's penalty weight.")
    return {
        "epoch": epoch + 1,
        "loss": total.item() / updates if updates else math.nan,
        "inactive_share": inactive / len(batches),
        "skipped_share": 1 - updates / len(batches),
    } | ({"overflow_share": overflows.item() / len(batches)} if scaler.is_enabled() else {})


def _loss(batch: losses.Batch, recipe: Recipe) -> losses.Penalised:
    """The method's loss, or None to skip the batch, and whether its penalty acted."""
    outcome = _function(METHODS[recipe.method].loss)(batch, recipe.options)
    loss, active = outcome if isinstance(outcome, tuple) else (outcome, True)
    usable = isinstance(loss, torch.Tensor) and loss.numel() == 1 and loss.requires_grad
    if not usable and (active or loss is not None):
        raise InputError(
            f"Method {recipe.method} must return one number with a gradient, such as batch.losses.mean(); "
            f"got {loss!r:.60}."
        )
    return loss, active


def _prepare(
    model: Classifier, dataset: Dataset, rows: Ints, recipe: Recipe, seed: int, checkpoint: Path | None
) -> tuple[Ints, dict[str, Any]]:
    """The work before the first epoch. Returns the rows to train on, and what to record about them."""
    if recipe.fixed_features and recipe.standardize:
        sample = rows[:: -(-len(rows) // _STANDARDIZING_ROWS)]
        model.encoder[0].fit(model.inputs.batch(sample, False))  # type: ignore[index]
    if recipe.method == "jtt":
        errors = _first_stage_errors(model, dataset, rows, recipe, seed, checkpoint)
        copies = np.tile(errors, recipe.options["upweight"])
        return np.concatenate([rows, copies]), {"jtt_errors": len(errors)}
    if (balance := METHODS[recipe.method].subsample) != "none":
        kept = sampling.subsample(dataset, rows, balance, np.random.default_rng([seed, 0, 1]))
        return kept, {"subsample_size": len(kept)}
    return rows, {}


def _first_stage_errors(
    model: Classifier, dataset: Dataset, rows: Ints, recipe: Recipe, seed: int, checkpoint: Path | None
) -> Ints:
    """JTT's first stage: the rows that a briefly trained copy of the model gets wrong."""
    epochs = max(1, round(recipe.options["first_stage"] * recipe.epochs))
    plain: dict[str, Any] = {"method": "erm", "options": {}, "epochs": epochs}
    unmeasured = {"early_stopping": False, "dfr_every": 0, "validate_every": 0}
    first = deepcopy(model, {id(model.inputs): model.inputs})
    file = checkpoint and checkpoint.with_name(f"first_stage_{checkpoint.name}")
    train(first, dataset, rows, recipe.model_copy(update=plain | unmeasured), seed, file)
    return rows[first.logits(first.encode(rows)).argmax(axis=1) != dataset.y[rows]]


def _counts(dataset: Dataset, rows: Ints) -> tuple[Ints, Ints, Ints]:
    joint = np.zeros((len(dataset.class_names), len(dataset.attribute_names)), dtype=np.int64)
    known = rows[dataset.a[rows] != UNKNOWN]
    np.add.at(joint, (dataset.y[known], dataset.a[known]), 1)
    return np.bincount(dataset.y[rows], minlength=len(joint)), dataset.group_counts(rows), joint


def _function(named: Callable[..., Any] | str) -> Callable[..., Any]:
    return getattr(losses, named) if isinstance(named, str) else named


def optimizer_for(model: Classifier, recipe: Recipe) -> Optimizer:
    text = model.inputs.lengths is not None  # text models' biases and norms are exempt from decay
    groups = [
        {"params": [p for p in model.parameters() if (text and p.ndim < 2) == exempt], "weight_decay": decay}
        for exempt, decay in ((False, recipe.weight_decay), (True, 0.0))
    ]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, recipe.lr, momentum=recipe.momentum)
    return torch.optim.AdamW(groups, recipe.lr, fused=model.inputs.device.type in ("cpu", "cuda", "mps"))


def learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    """The rate at `step`, counted from 0, of a run with `steps` in all."""
    progress = step / steps
    if progress < recipe.warmup:
        return recipe.lr * min(1, (progress + 1 / steps) / recipe.warmup)
    decayed = (progress - recipe.warmup) / (1 - recipe.warmup)
    factors = {"constant": 1, "linear": 1 - decayed, "cosine": (1 + math.cos(math.pi * decayed)) / 2}
    return recipe.lr * factors[recipe.schedule]


def loss_scaler(model: Classifier, earlier: dict[str, Tensor]) -> GradScaler:
    """Keeps small gradients from vanishing in float16. It goes on from an `earlier` `scaler_state`."""
    scaler = GradScaler(model.inputs.device.type, enabled=model.precision == "float16")
    kept = {name: earlier[key].item() for key, name in _SCALER_STATE.items() if key in earlier}
    scaler.load_state_dict(scaler.state_dict() | kept)
    return scaler


def scaler_state(scaler: GradScaler) -> dict[str, Tensor]:
    state = scaler.state_dict()  # empty unless it is needed
    return {key: torch.tensor(state[name]) for key, name in _SCALER_STATE.items() if state}


def descend(
    optimizer: Optimizer, scaler: GradScaler, loss: Tensor, lr: float, max_norm: float | None
) -> Tensor:
    """Returns whether the gradients overflowed float16, so that no step was taken."""
    one = loss.new_ones(())
    scale = scaler.scale(one)  # get_scale would wait for the device
    scaler.scale(loss).backward()
    if max_norm:
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(
            [p for group in optimizer.param_groups for p in group["params"]], max_norm
        )
    for group in optimizer.param_groups:
        group["lr"] = lr
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    return scaler.scale(one) < scale
