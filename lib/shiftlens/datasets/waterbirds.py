"""Waterbirds as it is distributed: by its authors, by WILDS and by SubpopBench."""

from shiftlens.datasets.base import Dataset
from shiftlens.datasets.folders import locate
from shiftlens.datasets.images import ImageFiles
from shiftlens.datasets.metadata import read_image_list
from shiftlens.datasets.registry import register_dataset
from shiftlens.datasets.settings import DataSettings

BIRDS, BACKGROUNDS = ("landbird", "waterbird"), ("land", "water")
_ARCHIVE = "waterbird_complete95_forest2water2"
_SOURCE = (
    f"Unpack https://nlp.stanford.edu/data/dro/{_ARCHIVE}.tar.gz there, to get {_ARCHIVE}/metadata.csv "
    "beside a folder for each species. The WILDS and SubpopBench layouts work too."
)


@register_dataset("waterbirds", fixed_columns=True)
def waterbirds(settings: DataSettings) -> Dataset:
    path = locate(settings, ["waterbird*/metadata.csv", "metadata_waterbirds.csv"], _SOURCE)
    table = read_image_list(path)
    root = path.parent if path.name == "metadata.csv" else path.with_name(_ARCHIVE)
    images = ImageFiles(root, table.filename.tolist())
    return Dataset("waterbirds", images, table.y, table.a, table.split, BIRDS, BACKGROUNDS)
