"""Features that training does not change: given ones, pixels, or a frozen encoder's, extracted once."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftlens.datasets.base import BuiltOnDemand, Dataset, Features, Gatherable, Texts
from shiftlens.datasets.embeddings import FORMAT_VERSION
from shiftlens.groups import Ints
from shiftlens.storage import write_npz
from shiftlens.training.caches import cache_path, cached_file, decoded_images
from shiftlens.training.recipe import NO_ENCODER, Recipe
from shiftlens.training.requirements import check_encoder
from shiftlens.training.reuse import Part, cached_parts, list_samples


def fixed_features(dataset: Dataset, recipe: Recipe, device: str | None = None) -> Gatherable:
    """The features of the recipe's encoder before training. Index the result by rows, for a float32 array.

    A network encodes each sample once, on `device`, and its features are cached. Only then is torch loaded.
    """
    check_encoder(recipe, dataset)
    inputs = dataset.inputs
    if isinstance(inputs, Features):
        return inputs.values
    if recipe.encoder == "pixels" and not isinstance(inputs, Texts):
        pixels = decoded_images(dataset, inputs, recipe)
        shape = len(inputs), int(np.prod(pixels.shape[1:]))
        return BuiltOnDemand(shape, lambda rows: pixels[rows].reshape(-1, shape[1]) / np.float32(255))

    settled = recipe.model_copy(update={"precision": feature_precision(dataset, recipe, device)})
    return np.load(_features_file(dataset, settled, device), mmap_mode="r")


def _features_file(dataset: Dataset, recipe: Recipe, device: str | None) -> Path:
    suffix = f"{precision_tag(recipe.precision)}.npy"
    file = cached_file("features", _key(dataset, recipe), suffix, partial(_extract, dataset, recipe, device))
    list_samples(file, dataset, recipe)
    return file


def _extract(dataset: Dataset, recipe: Recipe, device: str | None, path: Path) -> None:
    """Samples that the cache has from other sets are copied, and only the others are encoded."""
    parts = list(cached_parts(dataset, recipe))
    if not parts:
        from shiftlens.training.classifier import save_frozen_features

        save_frozen_features(dataset, recipe, device, path)
        return

    lacking = np.setdiff1d(np.arange(len(dataset.y)), np.concatenate([part.rows for part in parts]))
    if len(lacking):
        file = _features_file(dataset.subset(lacking), recipe, device)
        parts.append(Part(lacking, file, np.arange(len(lacking))))
    width = np.load(parts[0].file, mmap_mode="r").shape[1]
    features = np.lib.format.open_memmap(path, "w+", np.float32, (len(dataset.y), width))
    for part in parts:
        features[part.rows] = np.load(part.file, mmap_mode="r")[part.places]
    features.flush()


def _key(dataset: Dataset, recipe: Recipe) -> list[Any]:
    return [dataset.inputs.fingerprint, recipe.encoder_identity(dataset)]


def precision_tag(precision: str) -> str:
    """What ends the stem of a file of features. Those in float32 have nothing there."""
    return "" if precision == "float32" else f"_{precision}"


def feature_precision(dataset: Dataset, recipe: Recipe, device: str | None = None) -> str:
    """The precision of the encoder that gives `fixed_features`."""
    file = None if recipe.encoder in NO_ENCODER else cache_path("features", _key(dataset, recipe), ".npy")
    return settled_precision(file, dataset, recipe, device)


def settled_precision(file: Path | None, dataset: Dataset, recipe: Recipe, device: str | None) -> str:
    """For auto, any features stored as `file` with a `precision_tag` decide, so later runs match earlier."""
    if recipe.encoder in NO_ENCODER:
        return "float32"
    if recipe.precision != "auto":
        return recipe.precision
    for precision in ("float32", "bfloat16"):
        if file and file.with_stem(file.stem + precision_tag(precision)).exists():
            return precision
    from shiftlens.training.classifier import choose_precision

    return choose_precision(dataset, recipe, device)


def fill_cache(dataset: Dataset, recipe: Recipe, device: str | None = None) -> None:
    """Do the work that runs share. A broken image is then named before any of them starts."""
    if recipe.fixed_features:
        fixed_features(dataset, recipe, device)
    elif not isinstance(dataset.inputs, Features | Texts):
        decoded_images(dataset, dataset.inputs, recipe)


def save_features(path: Path, features: NDArray, logits: NDArray, dataset: Dataset, rows: Ints) -> None:
    """A finished model's view of these dataset rows, which is all that `diagnose` needs."""
    labels = {"y": dataset.y, "a": dataset.a, "group": dataset.scored_group, "split": dataset.split}
    arrays: dict[str, Any] = {name: values[rows] for name, values in labels.items()}
    arrays |= {"class_names": dataset.class_names, "attribute_names": dataset.attribute_names}
    write_npz(Path(path).expanduser(), features=features, logits=logits, version=FORMAT_VERSION, **arrays)
