"""CXR-14: pneumothorax, with chest drains as the attribute. The user supplies drain labels and a split."""

from pathlib import Path

import numpy as np
import pandas as pd

from shiftlens.datasets.base import TRAIN, UNKNOWN, Dataset
from shiftlens.datasets.columns import cells_for, refuse_leak, split_codes
from shiftlens.datasets.folders import locate
from shiftlens.datasets.image_folders import find_images
from shiftlens.datasets.images import ImageFiles
from shiftlens.datasets.metadata import read_metadata
from shiftlens.datasets.own_files import read_own_table
from shiftlens.datasets.registry import register_dataset
from shiftlens.datasets.settings import DataSettings
from shiftlens.table.numbers import as_text, refuse_cells, whole_numbers

_SOURCE = (
    "Unpack the images and Data_Entry_2017_v2020.csv from https://nihcc.app.box.com/v/ChestXray-NIHCC into "
    "cxr/. The drain labels are not public: add your own metadata.csv with the columns img_filename, split "
    "and spurious (1 for a drain)."
)


@register_dataset("cxr")
def cxr(settings: DataSettings) -> Dataset:
    path = locate(settings, ["*cxr*/metadata.csv"], _SOURCE)
    table = read_own_table(path, settings)
    files = find_images(cells_for("file_column", table, settings), path.parent)
    names = files.map(lambda file: Path(file).name)
    split = split_codes(cells_for("split_column", table, settings))
    patients = names.str.partition("_")[0].rename(f"{files.name} (its patient number)")
    refuse_leak(patients, split)

    if "y" in table:
        y = _flags(as_text(table["y"]))
        refuse_cells(table["y"], y.isna(), "is not a label; write 1 for pneumothorax and 0 otherwise")
    else:
        y = _pneumothorax(names, locate(settings, ["Data_Entry_2017*.csv"], _SOURCE))
    if "group" in table:
        drain = whole_numbers(table["group"]) % 2
    else:
        drain = _flags(cells_for("attribute_column", table, settings))
    # Drains are labelled only on sick patients outside training, so group 01 is empty.
    a = np.where(split == TRAIN, UNKNOWN, np.where(y == 0, 0, drain.fillna(UNKNOWN)))
    return Dataset(
        "cxr",
        ImageFiles(path.parent, files.tolist()),
        y.to_numpy(),
        a,
        split,
        ("no pneumothorax", "pneumothorax"),
        ("no drain", "drain"),
        metric="auc",
        unit=patients.factorize()[0],
    )


def _flags(cells: pd.Series) -> pd.Series:
    """0, 1, or NaN where a cell is empty or -1."""
    values = whole_numbers(cells.replace("-1", ""))
    refuse_cells(cells, values > 1, "is neither 0 nor 1")
    return values


def _pneumothorax(names: pd.Series, path: Path) -> pd.Series:
    entries = read_metadata(path, ["Finding Labels"], usecols=[0, 1], index_col=0)
    findings = names.map(entries["Finding Labels"])
    refuse_cells(names, findings.isna(), f"is not listed in {path.name}")
    return findings.str.contains("Pneumothorax")
