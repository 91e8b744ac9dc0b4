"""Datasets by name, and training sets drawn from them at any mix. Nothing here needs torch."""

# Importing a family registers its datasets.
# ruff: noqa: F401
from shiftlens.datasets import _public, mnist, waterbirds_zeta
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
from shiftlens.datasets.embeddings import store
from shiftlens.datasets.folders import cache_folder
from shiftlens.datasets.images import ImageFiles
from shiftlens.datasets.reading import data_settings, own_dataset_name, read_data
from shiftlens.datasets.registry import load, register_dataset
from shiftlens.datasets.resample import training_counts, training_rows
from shiftlens.datasets.settings import MIX_FIELDS, DataSettings

__all__ = [
    "MIX_FIELDS",
    "TEST",
    "TRAIN",
    "UNKNOWN",
    "UNUSED",
    "VALIDATION",
    "Columns",
    "DataSettings",
    "DataWarning",
    "Dataset",
    "Features",
    "ImageFiles",
    "Images",
    "Texts",
    "cache_folder",
    "data_settings",
    "load",
    "own_dataset_name",
    "read_data",
    "register_dataset",
    "store",
    "training_counts",
    "training_rows",
]
