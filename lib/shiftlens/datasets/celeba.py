"""CelebA (official, Kaggle, WILDS and SubpopBench layouts) and CelebA-ζ."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from shiftlens.datasets.base import TRAIN, Dataset
from shiftlens.datasets.folders import locate
from shiftlens.datasets.images import ImageFiles
from shiftlens.datasets.metadata import read_image_list, read_metadata
from shiftlens.datasets.registry import register_dataset
from shiftlens.datasets.settings import DataSettings
from shiftlens.datasets.splits import hold_out
from shiftlens.errors import InputError

_ATTRIBUTE_FILES = ["list_attr_celeba.txt", "list_attr_celeba.csv"]
_SEXES = ("female", "male")
_SOURCE = (
    "Get it from http://mmlab.ie.cuhk.edu.hk/projects/CelebA.html: list_attr_celeba.txt, "
    "list_eval_partition.txt and img_align_celeba/, side by side or under Anno/, Eval/ and Img/. "
    "The Kaggle, WILDS and SubpopBench layouts work too."
)


@register_dataset("celeba", fixed_columns=True)
def celeba(settings: DataSettings) -> Dataset:
    path = locate(settings, [*_ATTRIBUTE_FILES, "metadata_celeba.csv", "celeba*/metadata.csv"], _SOURCE)
    if path.name in _ATTRIBUTE_FILES:
        faces = _read_attributes(path)
        split = _read_partition(_home(path)).reindex(faces.index)
        table = pd.DataFrame(
            {"filename": faces.index, "y": faces.Blond_Hair, "a": faces.Male, "split": split}
        )
    else:
        table = read_image_list(path)
    images = _images(_home(path), table.filename.tolist())
    return Dataset("celeba", images, table.y, table.a, table.split, ("not blond", "blond"), _SEXES)


@register_dataset("celeba_zeta", fixed_columns=True)
def celeba_zeta(settings: DataSettings) -> Dataset:
    """Faces with either black or blond hair. 200 of each group are the test split, and the rest the pool."""
    path = locate(settings, _ATTRIBUTE_FILES, _SOURCE)
    faces = _read_attributes(path)
    faces = faces[faces.Black_Hair != faces.Blond_Hair]
    images, split = _images(_home(path), faces.index.tolist()), np.full(len(faces), TRAIN)
    pooled = Dataset("celeba_zeta", images, faces.Black_Hair, faces.Male, split, ("blond", "black"), _SEXES)
    return pooled if settings.test_per_group else hold_out(pooled, test=200)


def _home(path: Path) -> Path:
    return path.parents[1] if path.parent.name == "Anno" else path.parent


def _read_attributes(path: Path) -> pd.DataFrame:
    """Booleans, indexed by file name."""
    wanted = ["Black_Hair", "Blond_Hair", "Male"]
    # The text form has no header for its first column, which makes pandas take it as the index.
    form = {"sep": r"\s+", "skiprows": 1} if path.suffix == ".txt" else {"index_col": 0}
    values = read_metadata(path, wanted, **form)[wanted]
    if not values.isin([-1, 1]).all(axis=None):
        raise InputError(f"{path} has attribute values other than -1 and 1; get a fresh copy.")
    return values == 1


def _read_partition(home: Path) -> pd.Series:
    for path in (
        folder / f"list_eval_partition.{kind}" for folder in (home, home / "Eval") for kind in ("txt", "csv")
    ):
        if path.exists():
            form = {"sep": r"\s+", "names": ["image_id", "partition"]} if path.suffix == ".txt" else {}
            return read_metadata(path, ["partition"], index_col=0, **form).partition
    raise InputError(f"Found no list_eval_partition.txt or .csv in {home}.\n{_SOURCE}")


def _images(home: Path, names: Sequence[str]) -> ImageFiles:
    folders = [
        home / name
        for name in ("img_align_celeba", "Img/img_align_celeba", "img_align_celeba/img_align_celeba", ".")
    ]
    root = next((folder for folder in folders if (folder / names[0]).exists()), folders[0])
    return ImageFiles(root, names)  # not cropped: training crops once, and a second crop cuts off the hair
