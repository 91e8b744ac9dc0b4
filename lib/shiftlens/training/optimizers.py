"""The optimiser, its learning rate, and one step of it."""

import math

import torch
from torch import Tensor
from torch.amp import GradScaler
from torch.optim import Optimizer

from shiftlens.training.classifier import Classifier
from shiftlens.training.recipe import Recipe

_SCALER_STATE = {"loss_scale": "scale", "steps_at_loss_scale": "_growth_tracker"}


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
    needed = model.mixed_precision and model.half_type == torch.float16
    scaler = GradScaler(model.inputs.device.type, enabled=needed)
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
