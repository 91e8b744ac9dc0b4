"""Texts, tokenised once for each tokeniser and padded only as far as a batch needs."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from shiftlens.datasets.base import Dataset, Texts
from shiftlens.groups import Ints
from shiftlens.training.caches import cached_file
from shiftlens.training.devices import on_device
from shiftlens.training.encoders import from_pretrained
from shiftlens.training.inputs import Inputs
from shiftlens.training.recipe import Recipe

_BLOCK = 4096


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
