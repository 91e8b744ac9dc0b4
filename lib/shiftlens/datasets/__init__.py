"""Datasets by name, and training sets drawn from them at any mix. Nothing here needs torch."""

# Importing a family registers its datasets.
# ruff: noqa: F401
from shiftlens.datasets import _public, embeddings, mnist, waterbirds_zeta
from shiftlens.datasets._encoding import MAX_CATEGORIES, Encoding, as_pandas
from shiftlens.datasets.base import (
    TEST,
    TRAIN,
    UNKNOWN,
    UNUSED,
    VALIDATION,
    Columns,
    Dataset,
    DataWarning,
    Features,
    Images,
    Texts,
)
from shiftlens.datasets.folders import cache_folder
from shiftlens.datasets.images import ImageFiles
from shiftlens.datasets.mnist import tinted_digits
from shiftlens.datasets.reading import data_settings, own_dataset_name, read_data
from shiftlens.datasets.registry import load, register_dataset
from shiftlens.datasets.resample import training_counts, training_rows
from shiftlens.datasets.settings import MIX_FIELDS, DataSettings
