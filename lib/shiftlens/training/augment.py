"""Augmentation of whole batches on their device. Images are (n, channels, height, width)."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from shiftlens.training.devices import on_device

_AUGMIX_CHAINS = 3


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
        ((1 - width) * (2 * left - 1), torch.where(flip < 0.5, -width, width), size[1], images.shape[3]),
        ((1 - height) * (2 * top - 1), height, size[0], images.shape[2]),
    ]
    # Stopping at the outer pixels' centres does what border padding would, which MPS lacks.
    x, y = (
        (centre[:, None] + extent[:, None] * torch.linspace(1 / n - 1, 1 - 1 / n, n)).clamp(
            1 / m - 1, 1 - 1 / m
        )
        for centre, extent, n, m in axes
    )
    x, y = on_device(x, images.device), on_device(y, images.device)
    grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), dim=-1)
    return functional.grid_sample(images, grid, align_corners=False)


def either(first: Tensor, second: Tensor) -> Tensor:
    """Each sample from one batch or the other, by the toss of a coin."""
    heads = on_device(torch.rand(len(first)) < 0.5, first.device)
    return torch.where(heads.view(-1, *[1] * (first.ndim - 1)), first, second)


def augmix(images: Tensor) -> Tensor:
    """AugMix at its authors' severity 1, for values from 0 to 1. Each image has its own three chains."""

    def chain(image: Tensor) -> Tensor:
        for _ in range(int(torch.randint(1, 4, ()))):
            operations = augmix_operations(image, 0.01 + 0.09 * float(torch.rand(())))
            image = operations[int(torch.randint(len(operations), ()))]()
        return image

    shares = torch.distributions.Dirichlet(torch.ones(_AUGMIX_CHAINS)).sample((len(images),))
    weights = on_device(shares * torch.rand(len(images), 1), images.device)  # the rest is the original's
    mixed = images.clone()
    as_bytes = (images * 255).round().byte()
    for weight in weights.T:
        mixed += weight.view(-1, 1, 1, 1) * (torch.stack([chain(image) for image in as_bytes]) / 255 - images)
    return mixed.clamp_(0, 1)


def augmix_operations(image: Tensor, strength: float) -> list[Callable[[], Tensor]]:
    """The 13 things that AugMix may do to an image of bytes. `strength` is a share of the greatest.

    torchvision's AugMix has another scale: at low severity it hardly changes colour, contrast or brightness,
    where the original cuts them to a fifth.
    """
    from torchvision.transforms.v2 import InterpolationMode
    from torchvision.transforms.v2 import functional as edit

    signed = strength if torch.rand(()) < 0.5 else -strength
    shear = math.degrees(math.atan(0.3 * signed))
    shift = int(signed * image.shape[-1] / 3)
    unmoved = {"angle": 0, "translate": [0, 0], "scale": 1, "shear": [0, 0]}
    move = partial(edit.affine, image, **unmoved, interpolation=InterpolationMode.BILINEAR)
    enhancers = edit.adjust_saturation, edit.adjust_contrast, edit.adjust_brightness, edit.adjust_sharpness
    return [
        partial(edit.autocontrast, image),
        partial(edit.equalize, image),
        partial(edit.posterize, image, 4 - int(4 * strength)),
        partial(edit.solarize, image, 256 - int(256 * strength)),
        partial(move, angle=int(30 * signed)),
        partial(move, shear=[shear, 0], center=[0, 0]),
        partial(move, shear=[0, shear], center=[0, 0]),
        partial(move, translate=[shift, 0]),
        partial(move, translate=[0, shift]),
        *(partial(enhance, image, 0.1 + 1.8 * strength) for enhance in enhancers),
    ]


def random_erasing(images: Tensor) -> Tensor:
    """For normalised images, where 0 is the mean colour."""
    from torchvision.transforms.v2 import RandomErasing

    erase = RandomErasing(scale=(0.02, 1 / 3), ratio=(0.3, 1 / 0.3))
    return torch.stack([erase(image) for image in images])


def mixup(images: Tensor, y: Tensor, n_classes: int) -> tuple[Tensor, Tensor]:
    """The mixed images and their class probabilities, each with its own weight from Beta(0.2, 0.2)."""
    weight = on_device(torch.distributions.Beta(0.2, 0.2).sample((len(y), 1)), y.device)
    partner = on_device(torch.randperm(len(y)), y.device)
    targets = functional.one_hot(y, n_classes).float()
    return images[partner].lerp(images, weight[..., None, None]), targets[partner].lerp(targets, weight)
