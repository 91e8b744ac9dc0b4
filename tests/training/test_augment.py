import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps
from torchvision.transforms.v2 import functional

from shiftlens.training import augment
from shiftlens.training.encoders import IMAGENET
from shiftlens.training.inputs import image_inputs

PIXELS = np.random.default_rng(0).integers(256, size=(64, 16, 16, 3), dtype=np.uint8)
ROWS = np.arange(len(PIXELS))


def batch(policy, training=True):
    torch.manual_seed(0)
    return image_inputs(PIXELS, (14, 14), IMAGENET, policy, torch.device("cpu")).batch(ROWS, training)


def test_evaluation_and_no_augmentation_match_torchvision():
    images = functional.center_crop(torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 255, [14, 14])
    expected = functional.normalize(images, *IMAGENET)
    torch.testing.assert_close(batch("none"), expected)
    torch.testing.assert_close(batch("augmix", training=False), expected)
    assert batch("default").is_contiguous(memory_format=torch.channels_last)


def test_crops_have_the_stated_area_aspect_and_flips():
    torch.manual_seed(0)
    ramp = (torch.arange(64) + 0.5) / 64
    coordinates = torch.stack(torch.meshgrid(ramp, ramp, indexing="xy")).expand(2000, 2, 64, 64)
    crops = augment.random_crop_and_flip(coordinates, (8, 8), least_area=0.7)
    width = (crops[:, 0, 0, -1] - crops[:, 0, 0, 0]) * 8 / 7
    height = (crops[:, 1, -1, 0] - crops[:, 1, 0, 0]) * 8 / 7
    area, aspect = width.abs() * height, width.abs() / height
    assert [area.min(), area.mean(), area.max()] == pytest.approx([0.7, 0.85, 1], abs=0.01)
    assert [aspect.min(), aspect.max()] == pytest.approx([3 / 4, 4 / 3], abs=0.02)
    assert (width < 0).float().mean() == pytest.approx(0.5, abs=0.04)
    left = crops[:, 0].mean(dim=(1, 2)) - width.abs() / 2
    assert [left.min(), (left + width.abs()).max()] == pytest.approx([0, 1], abs=0.001)


def test_random_erasing_zeroes_a_patch_in_about_half_the_images():
    plain, erased = batch("default"), batch("random_erasing")
    changed = plain != erased
    assert not erased[changed].any()
    assert 20 < changed.flatten(1).any(dim=1).sum() < 44


def test_augmix_operations_are_pillows_at_the_originals_strengths():
    image = Image.fromarray(PIXELS[0, :4, :4]).resize((96, 96), Image.Resampling.BICUBIC)

    def moved(*matrix):
        return image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)

    enhancers = ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Brightness, ImageEnhance.Sharpness
    expected = [  # at severity 1's greatest strength; a geometric change may go either way
        [ImageOps.autocontrast(image)],
        [ImageOps.equalize(image)],
        [ImageOps.posterize(image, 4)],
        [ImageOps.solarize(image, 231)],
        [image.rotate(3 * sign, Image.Resampling.BILINEAR) for sign in (1, -1)],
        [moved(1, 0.03 * sign, 0, 0, 1, 0) for sign in (1, -1)],
        [moved(1, 0, 0, 0.03 * sign, 1, 0) for sign in (1, -1)],
        [moved(1, 0, 3 * sign, 0, 1, 0) for sign in (1, -1)],
        [moved(1, 0, 0, 0, 1, 3 * sign) for sign in (1, -1)],
        *([enhancer(image).enhance(0.28)] for enhancer in enhancers),
    ]
    operations = augment.augmix_operations(functional.pil_to_tensor(image), 0.1)
    for operation, choices in zip(operations, expected, strict=True):
        ours = operation().permute(1, 2, 0).float().numpy()
        assert min(np.abs(ours - np.asarray(choice)).mean() for choice in choices) < 1.5


def test_augmix_draws_anew_for_each_image_and_keeps_the_range():
    torch.manual_seed(0)
    mixed = augment.augmix(torch.from_numpy(PIXELS[[0] * 16]).permute(0, 3, 1, 2) / 255)
    assert 0 <= mixed.min() < mixed.max() <= 1
    assert len(mixed.unique(dim=0)) == 16


def test_mixup_mixes_images_and_labels_alike():
    torch.manual_seed(0)
    y = torch.arange(4000) % 2
    images, targets = augment.mixup(y.float().view(-1, 1, 1, 1), y, 2)
    torch.testing.assert_close(images.flatten(), targets[:, 1])
    # Half the partners are of the other class, and Beta(0.2, 0.2) has E[λ(1 − λ)] = 1/14.
    assert targets.prod(dim=1).mean() == pytest.approx(1 / 28, abs=0.004)
