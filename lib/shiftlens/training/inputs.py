"""Dataset rows as batches on the device, ready for an encoder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from shiftlens.datasets.base import Dataset, Gatherable, Texts
from shiftlens.groups import Ints
from shiftlens.training import augment
from shiftlens.training.caches import cached_file
from shiftlens.training.devices import RowSource, memory_layout, on_device
from shiftlens.training.encoders import Statistics, from_pretrained
from shiftlens.training.recipe import Recipe

_BLOCK = 4096


@dataclass(frozen=True)
class Inputs:
    batch: Callable[[Ints, bool], Any]  # of rows, and whether to augment them
    device: torch.device
    evaluation_batch: int
    lengths: Ints | None = None  # of each text, in tokens
    read_ahead: Callable[[Ints], None] = lambda rows: None  # says which rows come next


def vector_inputs(features: Gatherable, device: torch.device) -> Inputs:
    return Inputs(
        lambda rows, _: on_device(np.asarray(features[rows], dtype=np.float32), device), device, 1024
    )


def image_inputs(
    pixels: Gatherable, size: tuple[int, int], statistics: Statistics, policy: str, device: torch.device
) -> Inputs:
    source = RowSource(pixels, device)
    mean, std = (torch.tensor(values, device=device).view(-1, 1, 1) for values in statistics)

    def batch(rows: Ints, training: bool) -> Tensor:
        images = source[rows].permute(0, 3, 1, 2)
        applied = policy if training else "none"
        if applied in ("none", "flip"):
            images = augment.centre_crop(images, size) / 255
        else:
            images = augment.random_crop_and_flip(images / 255, size, 0.08 if applied == "augmix" else 0.7)
        if applied == "flip":
            images = augment.either(images.flip(3), images)
        if applied == "augmix":
            images = augment.augmix(images)
        images = images.sub_(mean).div_(std)
        if applied == "random_erasing":
            images = augment.random_erasing(images)
        return images.contiguous(memory_format=memory_layout(device))

    # A CPU is fastest on batches that stay in its cache.
    pixels_a_batch = 2**18 if device.type == "cpu" else 2**23
    return Inputs(batch, device, max(4, pixels_a_batch // (size[0] * size[1])), read_ahead=source.read_ahead)


def text_inputs(dataset: Dataset, texts: Texts, recipe: Recipe, limit: int, device: torch.device) -> Inputs:
    """`limit` is the most tokens that the network takes."""
    from transformers import AutoTokenizer

    tokenizer = from_pretrained(AutoTokenizer, recipe)
    limit = min(recipe.max_tokens, limit, tokenizer.model_max_length)
    key = [texts.fingerprint, recipe.encoder_identity(dataset)["encoder"], limit]
    with np.load(
        cached_file("tokens", key, ".npz", lambda path: _tokenise(tokenizer, texts, limit, path))
    ) as file:
        columns = dict(file)
    lengths = columns.pop("lengths")
    starts = np.cumsum(lengths) - lengths
    padding = {"input_ids": tokenizer.pad_token_id or 0, "token_type_ids": 0}

    def batch(rows: Ints, _: bool) -> dict[str, Tensor]:
        positions = np.arange(lengths[rows].max())
        real = positions < lengths[rows, None]
        index = np.where(real, starts[rows, None] + positions, 0)
        arrays = {name: np.where(real, values[index], padding[name]) for name, values in columns.items()}
        arrays["attention_mask"] = real
        return {name: on_device(values.astype(np.int64), device) for name, values in arrays.items()}

    return Inputs(batch, device, 64, lengths)


def _tokenise(tokenizer: Any, texts: Texts, limit: int, path: Path) -> None:
    """Saves all texts' tokens end to end, with their lengths."""
    parts: dict[str, list[np.ndarray]] = {"lengths": []}
    for start in tqdm(range(0, len(texts), _BLOCK), "Tokenising", delay=2, leave=False):
        sides = [
            list(side[start : start + _BLOCK]) for side in (texts.first, texts.second) if side is not None
        ]
        encoded = tokenizer(*sides, truncation=True, max_length=limit, return_attention_mask=False)
        parts["lengths"].append(np.array([len(ids) for ids in encoded["input_ids"]]))
        for name, values in encoded.items():
            parts.setdefault(name, []).append(np.concatenate(values).astype(np.int32))
    with path.open("wb") as file:
        np.savez(file, **{name: np.concatenate(blocks) for name, blocks in parts.items()})  # type: ignore[arg-type]
