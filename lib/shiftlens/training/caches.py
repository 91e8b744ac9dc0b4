"""What runs share on disk: decoded images, and files named by what they were made from."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from shiftlens.datasets import folders
from shiftlens.datasets.base import Dataset, Gatherable, Images, digest
from shiftlens.training.recipe import BUILT_IN, Recipe

CACHE_VERSION = 1


def decoded_images(dataset: Dataset, images: Images, recipe: Recipe) -> Gatherable:
    """At the size this recipe reads: with a margin to crop, unless the encoder is a built-in one."""
    if recipe.takes_native_pixels(dataset):
        return images.pixels(None)
    return images.pixels(round(recipe.image_size * (1 if recipe.encoder in BUILT_IN else 256 / 224)))


def cache_path(kind: str, key: Any, suffix: str) -> Path:
    return folders.cache_folder() / f"{kind}_v{CACHE_VERSION}/{digest(key)}{suffix}"


def cached_file(kind: str, key: Any, suffix: str, write: Callable[[Path], None]) -> Path:
    return folders.cached_file(f"{kind}_v{CACHE_VERSION}/{digest(key)}{suffix}", write)
