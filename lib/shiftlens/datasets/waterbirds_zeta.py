"""Waterbirds-ζ: birds from CUB pasted on backgrounds from Places, enough of every group for any mix."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from shiftlens.datasets._public import BACKGROUNDS, BIRDS, read_metadata
from shiftlens.datasets.base import TEST, TRAIN, VALIDATION, Dataset, Gatherable, digest
from shiftlens.datasets.folders import locate
from shiftlens.datasets.images import Bytes, cached_pixels, files_digest, read_image
from shiftlens.datasets.registry import register_dataset
from shiftlens.datasets.settings import DataSettings
from shiftlens.datasets.splits import deal
from shiftlens.errors import InputError
from shiftlens.groups import Floats, Ints

# Matched with case, or "tern" would make waterbirds of the Eastern Towhee and two Western species.
_WATERBIRDS = (
    "Albatross|Auklet|Cormorant|Frigatebird|Fulmar|Gull|Jaeger|Kittiwake|Pelican|Puffin|Tern|Gadwall|Grebe|"
    "Mallard|Merganser|Guillemot|Pacific_Loon"
)
_PLACES = (("b/bamboo_forest", "f/forest/broadleaf"), ("o/ocean", "l/lake/natural"))
_PLACE_TENTHS = {TRAIN: (0, 5), VALIDATION: (5, 6), TEST: (6, 10)}
_LARGEST_BIRD = 0.15  # of the image's area
_GROUP_SIZE = 2.25  # times the training landbirds: over 10,000, as 20,000 images at ζ = 0.999 need
_SOURCE = (
    "Unpack CUB_200_2011.tgz (https://data.caltech.edu/records/65de6-vp158), its segmentations.tgz "
    "(https://data.caltech.edu/records/w9d68-gec53) and the Places365 training images "
    "(http://places2.csail.mit.edu/download.html) there, as CUB_200_2011/, segmentations/ and data_large/."
)


@dataclass(frozen=True, eq=False)
class Composites:
    files: list[Path]
    parts: Ints  # for each image, its bird, mask and background as indices into `files`
    angles: Floats
    native_shape = None

    def __len__(self) -> int:
        return len(self.parts)

    @cached_property
    def fingerprint(self) -> str:
        return digest(files_digest(self.files), self.parts, self.angles)

    def pixels(self, side: int | None) -> Gatherable:
        return cached_pixels(self.fingerprint, len(self), side, self._render)

    def _render(self, row: int, side: int) -> Bytes:
        bird, mask, background = (
            read_image(self.files[index], mode).resize((side, side), Image.Resampling.BILINEAR)
            for index, mode in zip(self.parts[row], ("RGB", "L", "RGB"), strict=True)
        )
        return paste_bird(bird, mask, background, self.angles[row])


def paste_bird(bird: Image.Image, mask: Image.Image, background: Image.Image, degrees: float) -> Bytes:
    """All three are squares of one size. A large bird is shrunk, and then it is turned."""
    side = mask.width
    area = float(np.mean(np.asarray(mask) > 0))
    shrunk = round(side * math.sqrt(_LARGEST_BIRD / max(area, _LARGEST_BIRD)))

    def placed(layer: Image.Image) -> Floats:
        canvas = Image.new(layer.mode, layer.size)
        canvas.paste(layer.resize((shrunk, shrunk), Image.Resampling.BILINEAR), ((side - shrunk) // 2,) * 2)
        return np.asarray(canvas.rotate(degrees, Image.Resampling.BILINEAR), dtype=np.float64)

    cut_out = Image.composite(bird, Image.new("RGB", bird.size), mask)
    blend = placed(cut_out) + (1 - placed(mask)[..., None] / 255) * np.asarray(background)
    return blend.round().clip(0, 255).astype(np.uint8)


@register_dataset("waterbirds_zeta", fixed_columns=True)
def waterbirds_zeta(settings: DataSettings) -> Dataset:
    cub = locate(settings, ["CUB_200_2011/train_test_split.txt"], _SOURCE).parent
    masks = locate(settings, ["segmentations"], _SOURCE)
    places = locate(settings, ["data_large", "data_256"], _SOURCE)
    birds = read_birds(cub)
    files = [cub / "images" / name for name in birds.filename]
    files += [(masks / name).with_suffix(".png") for name in birds.filename]
    random = np.random.default_rng(0)
    blocks = []
    for split in (TRAIN, VALIDATION, TEST):
        classes = [
            random.permutation(np.flatnonzero((birds.split == split) & (birds.y == y))) for y in (0, 1)
        ]
        if not all(map(len, classes)):
            raise InputError(f"{cub} lists too few birds to fill every split.\n{_SOURCE}")
        for a in (0, 1):
            photos = _backgrounds(places, a, split)
            backgrounds = len(files) + random.permutation(len(photos))
            files += photos
            for y, members in enumerate(classes):
                size = math.ceil(len(classes[0]) / 2)
                if split == TRAIN:
                    size = len(members) * math.ceil(_GROUP_SIZE * len(classes[0]) / len(members))
                # The two groups that share birds, or backgrounds, take them from opposite ends.
                bird = np.resize(members[::-1] if a else members, size)
                background = np.resize(backgrounds[::-1] if y else backgrounds, size)
                columns = {"bird": bird, "mask": bird + len(birds), "background": background}
                blocks.append(pd.DataFrame(columns).assign(y=y, a=a, split=split))
    table = pd.concat(blocks, ignore_index=True)
    images = Composites(
        files, table[["bird", "mask", "background"]].to_numpy(), random.uniform(-30, 30, len(table))
    )
    draw_order = partial(_draw_order, table[table.split == TRAIN])
    return Dataset(
        "waterbirds_zeta", images, table.y, table.a, table.split, BIRDS, BACKGROUNDS, draw_order=draw_order
    )


def read_birds(cub: Path) -> pd.DataFrame:
    """CUB's training birds are for training. A fifth of its test birds are for validation."""
    names = read_metadata(cub / "images.txt", [], sep=" ", names=["id", "filename"])
    birds = names.merge(read_metadata(cub / "train_test_split.txt", [], sep=" ", names=["id", "training"]))
    birds["y"] = birds.filename.str.contains(_WATERBIRDS).astype(int)
    birds["split"] = TRAIN
    held = birds.training == 0
    birds.loc[held, "split"] = VALIDATION + deal(birds.y[held].to_numpy(), (0.2, 0.8))
    return birds


def _backgrounds(places: Path, a: int, split: int) -> list[Path]:
    start, stop = _PLACE_TENTHS[split]
    chosen = []
    for category in _PLACES[a]:
        photos = sorted((places / category).glob("[!.]*.jpg"))
        if len(photos) < 10:
            raise InputError(f"{places / category} holds {len(photos)} backgrounds, not 5,000.\n{_SOURCE}")
        chosen += photos[len(photos) * start // 10 : len(photos) * stop // 10]
    return chosen


def _draw_order(training: pd.DataFrame, random: np.random.Generator) -> list[Ints]:
    """Each group's rows, ordered so that a class uses all of its birds before it repeats one."""
    rank = random.permutation(training.bird.max() + 1)
    orders = []
    for (_, a), rows in training.groupby(["y", "a"]):
        lap = rows.groupby("bird").cumcount()
        orders.append(rows.index.to_numpy()[np.lexsort((rank[rows.bird] * (-1 if a else 1), lap))])
    return orders
