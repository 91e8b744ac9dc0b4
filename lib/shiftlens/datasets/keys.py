"""Keys by which a row is known again in data that has grown or been reordered. Pilots store them."""

from collections.abc import Iterable
from dataclasses import replace
from hashlib import blake2b

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shiftlens.datasets.base import Dataset, Features, Texts
from shiftlens.datasets.cell_types import holds_vectors
from shiftlens.datasets.images import ImageFiles
from shiftlens.groups import Ints
from shiftlens.table.numbers import as_text

_MIDNIGHT = " 00:00:00"


def with_keys(dataset: Dataset) -> Dataset:
    """Neither key depends on other rows, or on whether a column was read as whole numbers or as decimals."""
    if features := sorted(dataset.columns.features):
        return _keyed(dataset, (_hashed_both_ways(dataset.table[name]) for name in features))
    return _keyed(dataset, ((part, part) for part in _hashed_inputs(dataset)))


def keys_by_file_size(dataset: Dataset, images: ImageFiles) -> Ints:
    """The `row_keys` in a pilot's folder of version 1, which knew an image by its name and size."""
    sizes = [path.stat().st_size if path.is_file() else 0 for path in map(images.root.joinpath, images.names)]
    return _keyed(dataset, (_hashed_both_ways(pd.Series(part)) for part in (images.names, sizes))).row_keys


def keys_of_cells(table: pd.DataFrame) -> Ints:
    keys = np.zeros(len(table), np.uint64)
    for name in sorted(table):
        keys = pd.util.hash_array(keys) ^ _hashed_both_ways(table[name])[1]
    return _positive(keys)


def _keyed(dataset: Dataset, parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> Dataset:
    inputs = np.zeros(len(dataset.y), np.uint64)
    row = (dataset.split * dataset.split_given).astype(np.uint64)
    for written, read in parts:
        inputs, row = pd.util.hash_array(inputs) ^ read, pd.util.hash_array(row) ^ written
    for names, codes in ((dataset.class_names, dataset.y), ([*dataset.attribute_names, ""], dataset.a)):
        row = pd.util.hash_array(row) ^ _hashed(pd.Series(names))[codes]
    occurrence = pd.Series(row).groupby(row).cumcount().to_numpy(np.uint64)
    row = pd.util.hash_array(row) ^ occurrence
    return replace(dataset, input_keys=_positive(inputs), row_keys=_positive(row))


def _positive(hashes: np.ndarray) -> Ints:
    return (pd.util.hash_array(hashes) >> 1).astype(np.int64)


def _hashed_inputs(dataset: Dataset) -> Iterable[np.ndarray]:
    rows = np.arange(len(dataset.y))
    match dataset.inputs:
        case ImageFiles() as images:
            return [_hashed(pd.Series(images.contents))]
        case Texts(first, second):
            return [_hashed(pd.Series(texts)) for texts in (first, second) if texts]
        case Features(values):
            blocks = np.split(rows, range(4096, len(rows), 4096))
            return [np.concatenate([_hashed_vectors(values[block]) for block in blocks])]
    return [_hashed(pd.Series(rows))]


def _hashed_vectors(vectors: Iterable[ArrayLike]) -> np.ndarray:
    hashes = (blake2b(np.asarray(vector, "<f4").tobytes(), digest_size=8).digest() for vector in vectors)
    return np.frombuffer(b"".join(hashes), "<u8")


def _hashed(cells: pd.Series) -> np.ndarray:
    return _hashed_both_ways(cells)[0]


def _hashed_both_ways(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """As written, and without a date's midnight, which depends on the file's format and the other cells."""
    if holds_vectors(cells):
        hashes = _hashed_vectors(cells.where(cells.notna(), 0))
        return hashes, hashes
    if pd.api.types.is_numeric_dtype(cells):
        # Single precision forgives the last digit, which a CSV file may lose.
        values = cells.to_numpy(np.float32, na_value=np.nan) + np.float32(0)
        hashes = pd.util.hash_array(np.where(np.isnan(values), np.inf, values))
        return hashes, hashes
    codes, distinct = cells.factorize(use_na_sentinel=False)
    text = as_text(pd.Series(distinct))
    hashes = pd.util.hash_array(text.to_numpy(object), categorize=False)
    dates = text[text.str.endswith(_MIDNIGHT)].str.removesuffix(_MIDNIGHT)
    without = hashes.copy()
    without[dates.index] = pd.util.hash_array(dates.to_numpy(object), categorize=False)
    return hashes[codes], without[codes]
