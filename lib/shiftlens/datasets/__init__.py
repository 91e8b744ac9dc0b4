"""Datasets by name, and training sets drawn from them at any mix. Nothing here needs torch."""

# Importing a family registers its datasets.
# ruff: noqa: F401
from shiftlens.datasets import (
    celeba,
    cxr,
    embeddings,
    fmow,
    metashift,
    mnist,
    text,
    waterbirds,
    waterbirds_zeta,
)
from shiftlens.datasets.base import TEST, TRAIN, UNKNOWN, UNUSED, VALIDATION, Dataset, Features, Images, Texts
from shiftlens.datasets.folders import cache_folder
from shiftlens.datasets.images import ImageFiles
from shiftlens.datasets.own import own_dataset_name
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
    "DataSettings",
    "Dataset",
    "Features",
    "ImageFiles",
    "Images",
    "Texts",
    "cache_folder",
    "load",
    "own_dataset_name",
    "register_dataset",
    "training_counts",
    "training_rows",
]
