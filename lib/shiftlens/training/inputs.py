"""Dataset rows as batches on the device, ready for an encoder."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shiftlens.datasets.base import Gatherable
from shiftlens.groups import Ints
from shiftlens.training import augment
from shiftlens.training.encoders import Statistics

_GPU_SHARE = 0.25  # of its free memory that the images may take


@dataclass(frozen=True)
class Inputs:
    batch: Callable[[Ints, bool], Any]  # of rows, and whether to augment them
    device: torch.device
    evaluation_batch: int
    lengths: Ints | None = None  # of each text, in tokens


def on_device(values: NDArray, device: torch.device) -> Tensor:
    return torch.from_numpy(values).to(device, non_blocking=True)


def vector_inputs(features: Gatherable, device: torch.device) -> Inputs:
    return Inputs(
        lambda rows, _: on_device(np.asarray(features[rows], dtype=np.float32), device), device, 1024
    )


def image_inputs(
    pixels: Gatherable, size: tuple[int, int], statistics: Statistics, policy: str, device: torch.device
) -> Inputs:
    gather = _byte_source(pixels, device)
    mean, std = (torch.tensor(values, device=device).view(-1, 1, 1) for values in statistics)

    def batch(rows: Ints, training: bool) -> Tensor:
        images = gather(rows).permute(0, 3, 1, 2)
        applied = policy if training else "none"
        if applied in ("none", "flip"):
            images = augment.centre_crop(images, size) / 255
        else:
            images = augment.random_crop_and_flip(images / 255, size, 0.08 if applied == "augmix" else 0.7)
        if applied == "flip":
            flips = (torch.rand(len(rows)) < 0.5).numpy()
            images = torch.where(on_device(flips, device).view(-1, 1, 1, 1), images.flip(3), images)
        if applied == "augmix":
            images = augment.augmix(images)
        images = images.sub_(mean).div_(std)
        if applied == "random_erasing":
            images = augment.random_erasing(images)
        return images.contiguous(memory_format=torch.channels_last)

    # A CPU is fastest on batches that stay in its cache.
    pixels_a_batch = 2**18 if device.type == "cpu" else 2**23
    return Inputs(batch, device, max(4, pixels_a_batch // (size[0] * size[1])))


def _byte_source(pixels: Gatherable, device: torch.device) -> Callable[[Ints], Tensor]:
    """Images move to a GPU once if they fit; otherwise each batch is read from the byte cache."""
    if device.type != "cuda" or np.prod(pixels.shape) > _GPU_SHARE * torch.cuda.mem_get_info(device)[0]:
        return lambda rows: on_device(pixels[rows], device)
    held = torch.empty(pixels.shape, dtype=torch.uint8, device=device)
    for start in range(0, len(held), 1024):
        block = held[start : start + 1024]
        block.copy_(torch.from_numpy(pixels[start + np.arange(len(block))]))
    return lambda rows: held[on_device(rows, device)]
