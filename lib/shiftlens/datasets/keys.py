"""Keys by which a row is known again in data that has grown or been reordered. Pilots store them."""

from collections.abc import Iterable
from hashlib import blake2b
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shiftlens.datasets.base import Dataset, Features, Texts
from shiftlens.datasets.cell_types import holds_vectors
from shiftlens.datasets.images import ImageFiles
from shiftlens.groups import Ints
from shiftlens.table.numbers import as_text


def row_keys(dataset: Dataset) -> Ints:
    """A number for each row, from its inputs, label, attribute and given split. Equal rows are counted off.

    It depends on no other row, nor on whether a column was read as whole numbers or as decimals.
    """
    labels = _hashed(pd.Series(dataset.class_names))[dataset.y]
    attributes = _hashed(pd.Series([*dataset.attribute_names, ""]))[dataset.a]
    content = (dataset.split * dataset.split_given).astype(np.uint64)
    for part in chain(_hashed_inputs(dataset), (labels, attributes)):
        content = pd.util.hash_array(content) ^ part
    occurrence = pd.Series(content).groupby(content).cumcount().to_numpy(np.uint64)
    return (pd.util.hash_array(pd.util.hash_array(content) ^ occurrence) >> 1).astype(np.int64)


def _hashed_inputs(dataset: Dataset) -> Iterable[np.ndarray]:
    if dataset.columns.features:
        return (_hashed(dataset.table[name]) for name in sorted(dataset.columns.features))
    rows = np.arange(len(dataset.y))
    match dataset.inputs:
        case ImageFiles(root, names):
            sizes = [path.stat().st_size if path.is_file() else 0 for path in map(root.joinpath, names)]
            return [_hashed(pd.Series(names)), _hashed(pd.Series(sizes))]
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
    if holds_vectors(cells):
        return _hashed_vectors(cells.where(cells.notna(), 0))
    if pd.api.types.is_numeric_dtype(cells):
        # Single precision forgives the last digit, which a CSV file may lose.
        values = cells.to_numpy(np.float32, na_value=np.nan) + np.float32(0)
        return pd.util.hash_array(np.where(np.isnan(values), np.inf, values))
    codes, distinct = cells.factorize(use_na_sentinel=False)
    return pd.util.hash_array(as_text(pd.Series(distinct)).to_numpy(object), categorize=False)[codes]
