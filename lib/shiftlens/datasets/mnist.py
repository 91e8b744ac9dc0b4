"""MNIST-concat: threes and fives stacked. The top digit is the label and those below it are the attribute."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from shiftlens import bundled
from shiftlens.datasets.base import TEST, TRAIN, VALIDATION, BuiltOnDemand, Dataset, Gatherable, digest
from shiftlens.datasets.images import Bytes
from shiftlens.datasets.registry import register_dataset
from shiftlens.datasets.settings import DataSettings
from shiftlens.groups import Ints

DIGITS_FILE = bundled.DATA / "mnist" / "threes_and_fives.npz"
_TINTS = np.array([[140, 190, 240], [235, 200, 140]])
# For each split: the images it owns of either digit, and its laps. A lap gives every group one sample for
# each of those images on top, and no two laps pair the images alike.
_SPLITS = {TRAIN: (4410, 3), VALIDATION: (402, 1), TEST: (1500, 2)}


@dataclass(frozen=True, eq=False)
class StackedDigits:
    digits: Bytes  # (images, 28, 28)
    parts: Ints  # (samples, digits in a stack), indices into `digits` from the top down

    def __len__(self) -> int:
        return len(self.parts)

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.digits, self.parts)

    @property
    def native_shape(self) -> tuple[int, int, int]:
        return 28 * self.parts.shape[1], 28, 1

    def pixels(self, side: int | None) -> Gatherable:
        if side is None:
            return BuiltOnDemand((len(self), *self.native_shape), self._stack)
        return BuiltOnDemand((len(self), side, side, 3), partial(self._stretch, side=side))

    def _stack(self, rows: Ints) -> Bytes:
        return self.digits[self.parts[rows]].reshape(-1, *self.native_shape)

    def _stretch(self, rows: Ints, side: int) -> Bytes:
        stacks = self._stack(rows)[..., 0]
        squares = [Image.fromarray(stack).resize((side, side), Image.Resampling.BILINEAR) for stack in stacks]
        return np.array(squares, dtype=np.uint8).reshape(-1, side, side, 1).repeat(3, axis=-1)


@register_dataset("mnist_concat", fixed_columns=True)
def mnist_concat(settings: DataSettings) -> Dataset:
    return _stacked("mnist_concat", height=2)


@register_dataset("mnist_concat3", fixed_columns=True)
def mnist_concat3(settings: DataSettings) -> Dataset:
    """The attribute is 2 × the middle digit's value + the bottom digit's, with 0 for a 3 and 1 for a 5."""
    return _stacked("mnist_concat3", height=3)


def tinted_digits(folder: str | Path, each: int = 1000, seed: int = 0) -> Path:
    """Write an example of a shortcut into `folder`, as class/file: threes on blue and fives on sand, mostly.

    One in twenty has the other colour. Returns the folder, and leaves any files that it has as they are.
    """
    folder = Path(folder).expanduser()
    random = np.random.default_rng(seed)
    with np.load(DIGITS_FILE) as stored:
        digits = {"three": stored["threes"], "five": stored["fives"]}
    for usual, (name, images) in enumerate(digits.items()):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in random.choice(len(images), each, replace=False):
            tint = _TINTS[usual ^ (random.random() < 0.05)] + random.normal(0, 6, 3)
            pixels = tint.clip(0, 255) * (1 - images[number, :, :, None] / 255)
            if not (path := folder / name / f"{number}.png").exists():
                Image.fromarray(pixels.astype(np.uint8)).save(path)
    return folder


def _stacked(name: str, height: int) -> Dataset:
    with np.load(DIGITS_FILE) as stored:
        threes, fives = stored["threes"], stored["fives"]
    random = np.random.default_rng(0)
    owned = sum(size for size, _ in _SPLITS.values())
    digits = np.concatenate([random.permutation(images)[:owned] for images in (threes, fives)])
    place = np.arange(height)
    parts = []
    group = []
    split = []
    first = 0
    for code, (size, laps) in _SPLITS.items():
        lap, top = np.divmod(np.arange(size * laps)[:, None], size)
        position = first + (top + place * (size // height + lap)) % size
        for index, values in enumerate(product((0, 1), repeat=height)):
            parts.append(position + owned * np.array(values))
            group.append(np.full(len(position), index))
            split.append(np.full(len(position), code))
        first += size
    y, a = np.divmod(np.concatenate(group), 2 ** (height - 1))
    return Dataset(
        name,
        StackedDigits(digits, np.concatenate(parts)),
        y,
        a,
        np.concatenate(split),
        class_names=("3", "5"),
        attribute_names=tuple(map(" over ".join, product("35", repeat=height - 1))),
        draw_order=partial(_draw_order, height=height),
    )


def _draw_order(random: np.random.Generator, height: int) -> list[Ints]:
    """Each group's training rows, ordered so that a small draw repeats no digit image."""
    size, laps = _SPLITS[TRAIN]
    step = size // height
    # In the first lap, tops `step` apart stack the same images in other places, so they are drawn far apart.
    turn = random.integers(height, size=step) + np.arange(height)[:, None]
    tops = (random.permutation(step) + step * (turn % height)).ravel()
    halfway = np.roll(tops, size // 2)
    walks = [tops, tops[::-1], halfway, halfway[::-1]][: 2 ** (height - 1)]
    # Opposite groups, such as 01 and 10, differ in every place, so they can take the same walk.
    return [
        np.concatenate([(group * laps + lap) * size + walk for lap in range(laps)])
        for group, walk in enumerate(walks + walks[::-1])
    ]
