"""Images with more than 8 bits a pixel, as scanners and microscopes save them.

Their files do not say how much of their range is used. So all of a dataset's files that store pixels in one
way share one scale: the lowest usual depth that holds their brightest pixel.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from shiftlens.errors import InputError

UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
_SHALLOW_SUFFIXES = (".jpg", ".jpeg", ".webp", ".bmp", ".gif")
_STORAGE = {"I;16": "16-bit", "I": "32-bit", "F": "floating-point"}
_COLOUR = "16-bit colour"  # Pillow reads only its upper 8 bits
_USUAL_WHITES = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
# What the first release assumed. Where that was right, caches and run ids stay as they were.
FIRST_WHITES = {"16-bit": 65535, "32-bit": 255, "floating-point": 255, _COLOUR: 255}


def may_be_deep(name: str) -> bool:
    return not name.lower().endswith(_SHALLOW_SUFFIXES)


def whites_of(paths: Iterable[Path]) -> dict[str, int]:
    """The value that is white, for each way in which these files store deep pixels."""
    brightest: dict[str, tuple[float, Path]] = {}
    for path in paths:
        # A broken file is named when it is decoded, together with all the others.
        low, high, storage = 0.0, 0.0, None
        with suppress(*UNREADABLE), Image.open(path) as image:
            if found := _storage(image):
                values = np.asarray(image)
                low, high, storage = float(values.min()), float(values.max()), found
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
