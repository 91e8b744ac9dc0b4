"""A run's state after an epoch, in one safetensors file."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from shiftlens.errors import InputError
from shiftlens.storage import replacing, require_version
from shiftlens.training.classifier import Classifier

FORMAT_VERSION = 1


@dataclass
class History:
    """What training has produced, beside the model's weights."""

    curves: list[dict[str, float]] = field(default_factory=list)  # one entry a finished epoch
    metrics: dict[str, Any] = field(default_factory=dict)
    method_state: dict[str, Tensor] = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)  # under early stopping
    features: dict[int, NDArray] = field(default_factory=dict)  # by split, of the current weights; not saved


def save(path: Path, run: str, model: Classifier, optimizer: torch.optim.Optimizer, history: History) -> None:
    """Schedule and random draws follow from the seed and the epoch, so they need no saving."""
    parts = {"model": model.state_dict(), "best": history.best_weights, "method": history.method_state}
    parts |= {f"optimizer_{index}": state for index, state in optimizer.state_dict()["state"].items()}
    tensors = {
        f"{part}.{name}": tensor.detach()
        .to("cpu", memory_format=torch.contiguous_format, copy=True)
        .contiguous()
        for part, named in parts.items()
        for name, tensor in named.items()
    }
    notes = {
        "format_version": FORMAT_VERSION,
        "run": run,
        "curves": history.curves,
        "metrics": history.metrics,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        save_file(tensors, partial, {name: json.dumps(value) for name, value in notes.items()})


def restore(path: Path, run: str, model: Classifier, optimizer: torch.optim.Optimizer) -> History:
    parts: dict[str, dict[str, Tensor]] = {"best": {}, "method": {}}
    try:
        with safe_open(path, "pt") as file:
            notes = {name: json.loads(value) for name, value in (file.metadata() or {}).items()}
            for key in file.keys():  # noqa: SIM118  (not a mapping)
                part, _, name = key.partition(".")
                parts.setdefault(part, {})[name] = file.get_tensor(key).to(model.inputs.device, copy=True)
    except (SafetensorError, ValueError):
        raise InputError(f"{path} is not a readable checkpoint; delete it to start the run again.") from None
    require_version(path, notes.get("format_version"), FORMAT_VERSION)
    if notes.get("run") != run:
        raise InputError(f"{path} is from a run with other settings or data; delete it or name another file.")
    model.load_state_dict(parts["model"])
    state = {}
    for index, parameter in enumerate(p for group in optimizer.param_groups for p in group["params"]):
        if stored := parts.get(f"optimizer_{index}"):
            # Fused optimisers need each moment laid out in memory as its parameter is.
            state[index] = {
                name: torch.empty_like(parameter).copy_(value) if value.shape == parameter.shape else value
                for name, value in stored.items()
            }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return History(notes["curves"], notes["metrics"], parts["method"], parts["best"])
