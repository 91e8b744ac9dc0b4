import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from dataset_layouts import save_images
from PIL import Image

from shiftlens.datasets import ImageFiles
from shiftlens.datasets.images import cached_pixels
from shiftlens.errors import InputError

NAMES = [f"{i}.png" for i in range(8)]


def test_missing_and_broken_images_are_all_named(tmp_path):
    save_images(tmp_path, NAMES)
    with pytest.raises(InputError, match=r"2 images are missing: .*a\.png, .*b\.png"):
        ImageFiles(tmp_path, [*NAMES, "a.png", "b.png"]).pixels(8)
    (tmp_path / "1.png").write_bytes((tmp_path / "1.png").read_bytes()[:50])
    (tmp_path / "6.png").write_text("<html>")
    for _ in range(2):  # the failed attempt must leave no cache behind
        with pytest.raises(InputError, match=r"2 images are unreadable: .*1\.png, .*6\.png"):
            ImageFiles(tmp_path, NAMES).pixels(8)


def test_an_edited_image_is_decoded_again(tmp_path):
    for grey in (10, 20):
        Image.new("L", (4, 4), grey).save(tmp_path / "same size.bmp")
        assert (ImageFiles(tmp_path, ["same size.bmp"]).pixels(4)[np.array([0])] == grey).all()
        time.sleep(0.02)


def test_photos_as_cameras_and_scanners_save_them(tmp_path):
    Image.fromarray(np.full((4, 4), 100 * 256, np.uint16)).save(tmp_path / "deep.png")
    Image.new("CMYK", (4, 4), (155, 155, 155, 0)).save(tmp_path / "print.tiff")
    exif = Image.Exif()
    exif[274] = 3  # upside down
    Image.fromarray(np.diag([0, 0, 0, 100]).astype(np.uint8)).save(tmp_path / "turned.png", exif=exif)
    pixels = ImageFiles(tmp_path, ["deep.png", "print.tiff", "turned.png"]).pixels(4)[np.arange(3)]
    assert (pixels[:, 0, 0] == 100).all()


def test_writers_side_by_side_decode_once():
    rendered = []

    def render(row, side):
        rendered.append(row)
        return np.full((side, side, 3), row % 256, np.uint8)

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: cached_pixels("together", 600, 2, render), range(3)))
    assert sorted(rendered) == list(range(600))
    assert all(pixels[np.array([599, 3, 3])][:, 0, 0, 0].tolist() == [87, 3, 3] for pixels in results)


def test_a_killed_writer_leaves_nothing_that_is_trusted():
    code = (
        "import os, numpy as np; from shiftlens.datasets.images import cached_pixels\n"
        "def render(row, side): return np.zeros(192, 'u1') if row < 599 else os.kill(os.getpid(), 9)\n"
        "cached_pixels('killed', 600, 8, render)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    pixels = cached_pixels("killed", 600, 8, lambda row, side: np.ones((side, side, 3), np.uint8))
    assert pixels[np.arange(600)].all()
