"""Waterbirds as it is distributed."""

import pandas as pd

from shiftlens.datasets.base import Dataset
from shiftlens.datasets.folders import locate
from shiftlens.datasets.images import ImageFiles
from shiftlens.datasets.registry import register_dataset
from shiftlens.datasets.settings import DataSettings


@register_dataset("waterbirds")
def waterbirds(settings: DataSettings) -> Dataset:
    path = locate(settings, ["waterbird*/metadata.csv", "metadata.csv"], "")
    table = pd.read_csv(path)
    return Dataset(
        "waterbirds",
        ImageFiles(path.parent, table["img_filename"].tolist()),
        table["y"].to_numpy(),
        table["place"].to_numpy(),
        table["split"].to_numpy(),
        ("landbird", "waterbird"),
        ("land", "water"),
    )
