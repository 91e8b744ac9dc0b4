"""Finding a sample's cached features again in another set, such as a folder of photos that has grown.

Beside each file of features, the cache lists a hash of each of its samples' contents.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np
import pandas as pd

from shiftlens.datasets.base import Dataset, Texts
from shiftlens.datasets.images import ImageFiles
from shiftlens.groups import Ints
from shiftlens.storage import digest, replacing
from shiftlens.training.caches import cache_path
from shiftlens.training.recipe import Recipe

_MOST_FILES = 100  # the largest are searched, since every prediction leaves a small one


@dataclass(frozen=True, eq=False)
class Part:
    """Some `rows` of a dataset, whose features are at these `places` of a cached `file`."""

    rows: Ints
    file: Path
    places: Ints


def list_samples(file: Path, dataset: Dataset, recipe: Recipe) -> None:
    """Record that `file` holds this dataset's features, in the recipe's precision."""
    folder = _folder(dataset, recipe)
    if folder is None or (listing := folder / f"{file.stem}.keys").exists():
        return
    folder.mkdir(exist_ok=True)
    with replacing(listing, tag=uuid4().hex) as partial:
        _keys(dataset).tofile(partial)


def cached_parts(dataset: Dataset, recipe: Recipe) -> Iterator[Part]:
    """The rows that the recipe's encoder has encoded before, each in one part only."""
    folder = _folder(dataset, recipe)
    if folder is None:
        return
    keys = _keys(dataset)
    lacking = np.arange(len(keys))
    listings = sorted(folder.glob("*.keys"), key=lambda listing: (-listing.stat().st_size, listing.name))
    for listing in listings[:_MOST_FILES]:
        file = folder.parent / f"{listing.stem}.npy"
        listed, first = np.unique(np.fromfile(listing, np.int64), return_index=True)
        found = pd.Index(listed).get_indexer(keys[lacking])
        is_found = found >= 0
        if is_found.any() and file.exists():
            yield Part(lacking[is_found], file, first[found[is_found]])
            lacking = lacking[~is_found]


def _folder(dataset: Dataset, recipe: Recipe) -> Path | None:
    """Named after all else that decides a sample's features. None for images that are no files."""
    inputs = dataset.inputs
    if isinstance(inputs, ImageFiles):
        decoding = [inputs.fit, sorted(inputs.whites.items())]
    elif isinstance(inputs, Texts):
        decoding = []
    else:
        return None
    return cache_path("features", [recipe.encoder_identity(dataset), recipe.precision, decoding], "_samples")


def _keys(dataset: Dataset) -> Ints:
    inputs = dataset.inputs
    if isinstance(inputs, Texts):
        columns = [inputs.first] if inputs.second is None else [inputs.first, inputs.second]
        hashes = [digest(*texts) for texts in zip(*columns, strict=True)]
    else:
        assert isinstance(inputs, ImageFiles)
        hashes = inputs.contents
    return np.array([int(content[:15], 16) for content in hashes], np.int64)
