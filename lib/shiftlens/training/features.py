"""Features that training does not change: given ones, pixels, or a frozen encoder's, extracted once."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftlens.atomic import replacing
from shiftlens.datasets import folders
from shiftlens.datasets.base import BuiltOnDemand, Dataset, Features, Gatherable, Images, Texts, digest
from shiftlens.groups import Ints
from shiftlens.training.recipe import BUILT_IN, Recipe
from shiftlens.training.requirements import check_encoder

FORMAT_VERSION = 1


def fixed_features(dataset: Dataset, recipe: Recipe, device: str | None = None) -> Gatherable:
    """`[rows]` is float32 of shape (len(rows), d). Loads torch only if an encoder has to run."""
    check_encoder(recipe, dataset)
    inputs = dataset.inputs
    if isinstance(inputs, Features):
        return inputs.values
    if recipe.encoder == "pixels" and not isinstance(inputs, Texts):
        pixels = decoded_images(dataset, inputs, recipe)
        shape = len(inputs), int(np.prod(pixels.shape[1:]))
        return BuiltOnDemand(shape, lambda rows: pixels[rows].reshape(-1, shape[1]) / np.float32(255))

    def extract(path: Path) -> None:
        from shiftlens.training.models import save_frozen_features

        save_frozen_features(dataset, recipe, device, path)

    key = [inputs.fingerprint, recipe.encoder_identity(dataset)]
    return np.load(cached_file("features", key, ".npy", extract), mmap_mode="r")


def decoded_images(dataset: Dataset, images: Images, recipe: Recipe) -> Gatherable:
    """At the size this recipe reads: with a margin to crop, unless the encoder is a built-in one."""
    if recipe.takes_native_pixels(dataset):
        return images.pixels(None)
    return images.pixels(round(recipe.image_size * (1 if recipe.encoder in BUILT_IN else 256 / 224)))


def fill_cache(dataset: Dataset, recipe: Recipe, device: str | None = None) -> None:
    """Do the work that runs share. A broken image is then named before any of them starts."""
    if recipe.fixed_features:
        fixed_features(dataset, recipe, device)
    elif not isinstance(dataset.inputs, Features | Texts):
        decoded_images(dataset, dataset.inputs, recipe)


def cached_file(kind: str, key: Any, suffix: str, write: Callable[[Path], None]) -> Path:
    return folders.cached_file(f"{kind}_v{FORMAT_VERSION}/{digest(key)}{suffix}", write)


def save_features(path: Path, features: NDArray, logits: NDArray, dataset: Dataset, rows: Ints) -> None:
    """A finished model's view of these dataset rows, which is all that `diagnose` needs."""
    labels = {"y": dataset.y, "a": dataset.a, "group": dataset.scored_group, "split": dataset.split}
    arrays: dict[str, Any] = {name: values[rows] for name, values in labels.items()}
    arrays |= {"class_names": dataset.class_names, "attribute_names": dataset.attribute_names}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, features=features, logits=logits, version=FORMAT_VERSION, **arrays)
