"""Augmentation of whole batches on their device. Images are (n, channels, height, width)."""

import math

import torch
from torch import Tensor
from torch.nn import functional

_AUGMIX_CHUNK = 8  # torchvision draws one chain of operations a call


def centre_crop(images: Tensor, size: tuple[int, int]) -> Tensor:
    top, left = (images.shape[2] - size[0]) // 2, (images.shape[3] - size[1]) // 2
    return images[:, :, top : top + size[0], left : left + size[1]]


def random_crop_and_flip(images: Tensor, size: tuple[int, int], least_area: float) -> Tensor:
    """Each image's own random resized crop and horizontal flip, in one resampling of the batch."""
    area, shape, left, top, flip = torch.rand(5, len(images))
    area = least_area + (1 - least_area) * area
    widest = (-area.log()).clamp(max=math.log(4 / 3))  # the log aspect at which the crop still fits
    aspect = ((2 * shape - 1) * widest).exp()
    width, height = (area * aspect).sqrt(), (area / aspect).sqrt()
    axes = [
        ((1 - width) * (2 * left - 1), torch.where(flip < 0.5, -width, width), size[1]),
        ((1 - height) * (2 * top - 1), height, size[0]),
    ]
    x, y = (
        (centre[:, None] + extent[:, None] * torch.linspace(1 / n - 1, 1 - 1 / n, n)).to(
            images.device, non_blocking=True
        )
        for centre, extent, n in axes
    )
    grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), dim=-1)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def augmix(images: Tensor) -> Tensor:
    """For values from 0 to 1."""
    from torchvision.transforms.v2 import AugMix, InterpolationMode

    # The original's severity 1 averages 5.5% of full strength. Here 1 means 0%, and 2 means 5.6%.
    mix = AugMix(severity=2, interpolation=InterpolationMode.BILINEAR)
    return torch.cat([mix(chunk) for chunk in (images * 255).round().byte().split(_AUGMIX_CHUNK)]) / 255


def random_erasing(images: Tensor) -> Tensor:
    """For normalised images, where 0 is the mean colour."""
    from torchvision.transforms.v2 import RandomErasing

    erase = RandomErasing(scale=(0.02, 1 / 3), ratio=(0.3, 1 / 0.3))
    return torch.stack([erase(image) for image in images])


def mixup(images: Tensor, y: Tensor, n_classes: int) -> tuple[Tensor, Tensor]:
    """The mixed images and their class probabilities, each with its own weight from Beta(0.2, 0.2)."""
    weight = torch.distributions.Beta(0.2, 0.2).sample((len(y), 1)).to(y.device, non_blocking=True)
    partner = torch.randperm(len(y)).to(y.device, non_blocking=True)
    targets = functional.one_hot(y, n_classes).float()
    return images[partner].lerp(images, weight[..., None, None]), targets[partner].lerp(targets, weight)
