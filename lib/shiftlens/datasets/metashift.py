"""MetaShift's cats and dogs, indoors and outdoors, split as in SubpopBench."""

from pathlib import Path

import numpy as np
import pandas as pd

from shiftlens.datasets.base import TEST, TRAIN, VALIDATION, Dataset
from shiftlens.datasets.folders import locate
from shiftlens.datasets.images import ImageFiles
from shiftlens.datasets.metadata import read_image_list
from shiftlens.datasets.registry import register_dataset
from shiftlens.datasets.settings import DataSettings
from shiftlens.errors import InputError

_ARCHIVE = "MetaShift-Cat-Dog-indoor-outdoor"
# Label and attribute by folder. The archive's "train" and "test" are not the splits.
_FOLDERS = {
    "train/cat/cat(indoor)": (1, 1),
    "train/dog/dog(outdoor)": (0, 0),
    "test/cat/cat(outdoor)": (1, 0),
    "test/dog/dog(indoor)": (0, 1),
}
_SOURCE = (
    "Unpack https://www.dropbox.com/s/a7k65rlj4ownyr2/metashift.tar.gz?dl=1 there, to get "
    f"{_ARCHIVE}/train/cat/cat(indoor)/ and the like. SubpopBench's metadata_metashift.csv may lie beside it."
)


@register_dataset("metashift", fixed_columns=True)
def metashift(settings: DataSettings) -> Dataset:
    root = Path(settings.data_path or "").expanduser()
    if root.name != _ARCHIVE:
        root = locate(settings, [_ARCHIVE, "metadata_metashift.csv"], _SOURCE).with_name(_ARCHIVE)
    listing = root.with_name("metadata_metashift.csv")
    table = read_image_list(listing) if listing.exists() else _list_and_split(root)
    # SubpopBench's names start with the data folder of the machine that wrote them.
    names = [name.replace("\\", "/").rpartition(f"{_ARCHIVE}/")[2] for name in table.filename]
    images = ImageFiles(root, names, fit="crop")
    return Dataset("metashift", images, table.y, table.a, table.split, ("dog", "cat"), ("outdoor", "indoor"))


def _list_and_split(root: Path) -> pd.DataFrame:
    rows = []
    for folder, (y, a) in _FOLDERS.items():
        names = sorted(path.name for path in (root / folder).glob("[!.]*.jpg"))
        if not names:
            raise InputError(f"Found no images in {root / folder}.\n{_SOURCE}")
        rows += [(f"{folder}/{name}", y, a) for name in names]
    split = np.full(len(rows), TRAIN)
    random = np.random.RandomState(42)  # SubpopBench's draw, which gives the published group counts
    for code, share in ((TEST, 0.25), (VALIDATION, 0.1)):
        split[random.choice(np.flatnonzero(split == TRAIN), int(share * len(rows)), replace=False)] = code
    return pd.DataFrame(rows, columns=["filename", "y", "a"]).assign(split=split)
