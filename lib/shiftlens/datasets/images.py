"""Image files, decoded once into a memory-mapped byte cache."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray
from PIL import Image, ImageOps
from tqdm import tqdm

from shiftlens.datasets.base import BuiltOnDemand, Gatherable, digest
from shiftlens.datasets.folders import cache_folder, cached_file
from shiftlens.errors import InputError
from shiftlens.groups import Ints

_CACHE = "images_v1"  # a new format gets a new folder
_BLOCK = 256

Bytes = NDArray[np.uint8]
UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
_SHALLOW_SUFFIXES = (".jpg", ".jpeg", ".webp", ".bmp", ".gif")
_STORAGE = {"I;16": "16-bit", "I": "32-bit", "F": "floating-point"}
_COLOUR = "16-bit colour"  # Pillow reads only its upper 8 bits
_USUAL_WHITES = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
# What the first release assumed. Where that was right, caches and run ids stay as they were.
FIRST_WHITES = {"16-bit": 65535, "32-bit": 255, "floating-point": 255, _COLOUR: 255}


@dataclass(frozen=True, eq=False)
class ImageFiles:
    """Photographs under `root`. `fit` makes one of them a square of a given side."""

    root: Path
    names: Sequence[str]
    fit: str = "stretch"  # or "crop": the largest centred square
    given_whites: Mapping[str, int] | None = None  # a part of a dataset is scaled as the whole is
    native_shape = None

    def __len__(self) -> int:
        return len(self.names)

    @property
    def paths(self) -> list[str]:
        """Absolute."""
        root = self.root.absolute()
        return [str(root / name) for name in self.names]

    @cached_property
    def fingerprint(self) -> str:
        contents = files_digest([self.root / name for name in self.names])
        return digest(contents, self.fit, *sorted(self.whites.items() - FIRST_WHITES.items()))

    @cached_property
    def contents(self) -> list[str]:
        """A hash of each file's bytes."""
        return _file_hashes([self.root / name for name in self.names])

    @cached_property
    def whites(self) -> Mapping[str, int]:
        """The value that is white in images with more than 8 bits a pixel, by how they are stored."""
        if self.given_whites is not None:
            return self.given_whites
        paths = [self.root / name for name in self.names if may_be_deep(name)]

        def write(partial: Path) -> None:
            partial.write_text(json.dumps(whites_of(tqdm(paths, "Checking depth", delay=2, leave=False))))

        return json.loads(cached_file(f"{_CACHE}/{_stamps(paths)}.json", write).read_text()) if paths else {}

    def pixels(self, side: int | None) -> Gatherable:
        return cached_pixels(self.fingerprint, len(self), side, self._render)

    def subset(self, rows: Ints) -> "ImageFiles":
        part = replace(self, names=[self.names[row] for row in rows])
        return replace(part, given_whites=self.whites) if part.whites else part

    def _render(self, row: int, side: int) -> Bytes:
        image = read_image(self.root / self.names[row], whites=self.whites)
        resize = ImageOps.fit if self.fit == "crop" else Image.Image.resize
        return np.asarray(resize(image, (side, side), Image.Resampling.BILINEAR))


class _BrokenImage(Exception):
    pass


def read_image(path: Path, mode: str = "RGB", whites: Mapping[str, int] | None = None) -> Image.Image:
    """Upright, with 8 bits a channel. Without `whites`, a deeper image is scaled as a dataset of its own."""
    if whites is None:
        whites = whites_of([path] if may_be_deep(path.name) else [])
    try:
        with Image.open(path) as stored:
            return with_8_bits(ImageOps.exif_transpose(stored), whites).convert(mode)
    except UNREADABLE:
        raise _BrokenImage(str(path)) from None


def files_digest(paths: Sequence[Path]) -> str:
    """A hash of the files' bytes."""
    _refuse([str(path) for path in paths if not path.is_file()], "missing")
    return digest(_file_hashes(paths))


def _file_hashes(paths: Sequence[Path]) -> list[str]:
    """The files are read again only when one has been written to. A missing file's name stands in for it."""

    def write(partial: Path) -> None:
        progress = tqdm(paths, "Checking images", delay=2, leave=False)
        contents = (path.read_bytes() if path.is_file() else os.fsencode(path.name) for path in progress)
        partial.write_text(" ".join(hashlib.sha256(content).hexdigest() for content in contents))

    return cached_file(f"{_CACHE}/{_stamps(paths)}.hashes", write).read_text().split()


def _stamps(paths: Sequence[Path]) -> str:
    stamps = hashlib.sha256()
    for path in paths:
        stamps.update(os.fsencode(path.absolute()))
        with suppress(OSError):
            status = path.stat()  # a copy may keep the modification time, but cannot keep ctime
            stamps.update(f" {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\n".encode())
    return stamps.hexdigest()[:20]


def cached_pixels(key: str, count: int, side: int | None, render: Callable[[int, int], Bytes]) -> Gatherable:
    """The images `render(row, side)`, made on the first call with this key and read from disk ever after."""
    if side is None:
        raise InputError("These images differ in size; set image_size.")
    shape = (count, side, side, 3)
    path = cached_file(f"{_CACHE}/{key}_{side}.u8", lambda partial: _decode_all(partial, shape, render))

    def gather(rows: Ints) -> Bytes:
        # A map that outlived the call would keep every page it ever touched in this process's memory.
        return np.array(np.memmap(path, np.uint8, "r", shape=shape)[rows])

    return BuiltOnDemand(shape, gather)


def _decode_all(path: Path, shape: tuple[int, int, int, int], render: Callable[[int, int], Bytes]) -> None:
    count, side = shape[:2]
    broken: list[str] = []

    def attempt(row: int) -> bytes:
        try:
            return render(row, side).tobytes()
        except _BrokenImage as error:
            broken.append(str(error))
            return b""

    with path.open("wb") as file, ThreadPoolExecutor(cpu_count()) as pool:
        if (size := np.prod(shape)) > shutil.disk_usage(path).free:
            raise InputError(
                f"The decoded images need {size / 1e9:.1f} GB in {path.parent}; "
                "set SHIFTLENS_CACHE to a larger disk, or lower image_size."
            )
        with tqdm(total=count, desc=f"Decoding at {side} px", unit="image", delay=2) as progress:
            for start in range(0, count, _BLOCK):
                rows = range(start, min(start + _BLOCK, count))
                file.writelines(pool.map(attempt, rows))
                progress.update(len(rows))
    _refuse(broken, "unreadable")


def _refuse(paths: Sequence[str], fault: str) -> None:
    if not (paths := sorted(set(paths))):
        return
    named = ", ".join(paths[:5])
    if len(paths) > 5:
        listing = cache_folder() / f"{fault}_images_{digest(paths)[:8]}.txt"
        listing.write_text("\n".join(paths) + "\n", encoding="utf-8")
        named += f", … (all are listed in {listing})"
    subject = "1 image is" if len(paths) == 1 else f"{len(paths):,} images are"
    raise InputError(f"{subject} {fault}: {named}. Restore the files or remove their rows from the table.")


def may_be_deep(name: str) -> bool:
    return not name.lower().endswith(_SHALLOW_SUFFIXES)


def whites_of(paths: Iterable[Path]) -> dict[str, int]:
    """The value that is white, for each way in which these files store more than 8 bits a pixel.

    A file does not say how much of its range is used. So all that store pixels in one way share one scale:
    the lowest usual depth that holds their brightest pixel.
    """
    brightest: dict[str, tuple[float, Path]] = {}
    for path in paths:
        # A broken file is named when it is decoded, together with all the others.
        low, high, storage = 0.0, 0.0, None
        with suppress(*UNREADABLE), Image.open(path) as image:
            if found := _storage(image):
                values = np.asarray(image)
                low = float(values.min())
                high = float(values.max())
                storage = found
        if storage:
            if not 0 <= low <= high <= _USUAL_WHITES[-1]:
                raise _unscalable(path, storage, f"from {low:g} to {high:g}")
            brightest[storage] = max(brightest.get(storage, (high, path)), (high, path))
    return {storage: _white(storage, *brightest[storage]) for storage in sorted(brightest)}


def _storage(image: Image.Image) -> str | None:
    if storage := _STORAGE.get(image.mode[:4]):
        return storage
    return _COLOUR if any(";16" in str(tile.args) for tile in getattr(image, "tile", ())) else None


def _white(storage: str, high: float, path: Path) -> int:
    if storage == "floating-point" and high <= 1:
        return 1
    if storage == "floating-point" and high < 32:
        raise _unscalable(path, storage, f"up to {high:g}, which is neither 1 nor 255")
    if storage == _COLOUR and high < 64:
        raise _unscalable(path, storage, "that use 14 bits or fewer, and would be read as nearly black")
    return next(white for white in _USUAL_WHITES if high <= white)


def _unscalable(path: Path, storage: str, values: str) -> InputError:
    return InputError(
        f"{path} has {storage} pixels {values}. Scale all your images alike, and save them with 8 bits."
    )


def with_8_bits(image: Image.Image, whites: Mapping[str, int]) -> Image.Image:
    if (storage := _STORAGE.get(image.mode[:4])) is None:
        return image
    white = whites.get(storage, FIRST_WHITES[storage])  # its name may say that it is a JPEG
    scaled = np.asarray(image) * (255.999 if white == 1 else 256 / (white + 1))
    return Image.fromarray(scaled.astype(np.uint8))
