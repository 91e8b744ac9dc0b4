"""Dataset rows as batches on the device, ready for an encoder."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shiftlens.datasets.base import Gatherable
from shiftlens.groups import Ints
from shiftlens.training import augment
from shiftlens.training.devices import RowSource, _layout, on_device
from shiftlens.training.encoders import Statistics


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
        return images.contiguous(memory_format=_layout(device))

    # A CPU is fastest on batches that stay in its cache.
    pixels_a_batch = 2**18 if device.type == "cpu" else 2**23
    return Inputs(batch, device, max(4, pixels_a_batch // (size[0] * size[1])), read_ahead=source.read_ahead)
