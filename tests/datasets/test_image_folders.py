"""Folders of images, and images with more than 8 bits a pixel."""

import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from dataset_layouts import numbers_of, save_images
from PIL import Image

from shiftlens import datasets
from shiftlens.datasets import TEST, TRAIN, UNKNOWN, DataWarning, ImageFiles, read_data
from shiftlens.datasets.base import digest
from shiftlens.datasets.images import files_digest
from shiftlens.errors import InputError

RAMPS = Path(__file__).with_name("cases") / "deep_images"
PETS = ["cat/0.jpg", "cat/1.JPG", "dog/2.png", "dog/3.png"]


def test_classes_as_folders_among_what_else_people_keep_there(tmp_path):
    save_images(tmp_path / "photos", [*PETS, "cat/._0.jpg", ".cache/a/b.png", "__MACOSX/cat/0.jpg"])
    for stray in ("README.txt", "photos/dog/Thumbs.db", "photos/dog/notes.txt"):
        (tmp_path / stray).touch()
    (tmp_path / "photos/dog/up").symlink_to(tmp_path)
    with pytest.warns(DataWarning, match="Skipped 1 .*notes.txt"):
        data = read_data(tmp_path)
    assert (data.groups.names, data.y.tolist(), numbers_of(data)) == (
        ["cat", "dog"],
        [0, 0, 1, 1],
        [0, 1, 2, 3],
    )
    assert data.table["path"].tolist() == [str(tmp_path / "photos" / name) for name in PETS]


@pytest.mark.parametrize("layout", ["{split}/{style}/{pet}", "{style}/{split}/{pet}"])
def test_attribute_and_split_folders(layout, tmp_path):
    ways = [
        (split, style, pet) for split in ("Train", "test") for style in ("photo", "sketch") for pet in PETS
    ]
    save_images(tmp_path, [layout.format(split=split, style=style, pet=pet) for split, style, pet in ways])
    for settings in ({}, {"label": "class", "attribute": "domain"}):
        data = read_data(tmp_path, **settings)
        assert data.groups.names == ["cat / photo", "cat / sketch", "dog / photo", "dog / sketch"]
        assert [(number // 8 * TEST, number // 4 % 2) for number in numbers_of(data)] == list(
            zip(data.split, data.a, strict=True)
        )
    assert (
        datasets.load(datasets.DataSettings(**datasets.data_settings(tmp_path))).fingerprint
        == data.fingerprint
    )


def test_tags_for_some_files(tmp_path):
    root = tmp_path / "pets"
    save_images(root, PETS)
    (tmp_path / "tags.csv").write_text("Filename;ground\n3;snow\ncat\\0.jpg;grass\n3.png;snow\n")
    with pytest.warns(DataWarning, match="2 rows have no ground"):
        outside = read_data(root, tag_sheet=tmp_path / "tags.csv")
    shutil.move(tmp_path / "tags.csv", root)
    with pytest.warns(DataWarning):
        inside = read_data(root, attribute="ground")
    assert outside.a.tolist() == inside.a.tolist() == [0, UNKNOWN, UNKNOWN, 1]
    for rows, message in [("9.png,snow", "'9.png' in tags.csv is none"), ("3.png,snow\n3.png,ice", "twice")]:
        (root / "tags.csv").write_text(f"file,ground\n{rows}\n")
        with pytest.raises(InputError, match=message):
            read_data(root)


def test_a_sheet_with_labels_for_some_files(tmp_path):
    save_images(tmp_path, PETS)
    (tmp_path / "tags.csv").write_text("file,label,place,split\n0.jpg,cat,in,test\n3.png,dog,out,test\n")
    with pytest.warns(DataWarning, match="2 images .* left out.* tag_sheet"):
        assert len(read_data(tmp_path).y) == 2
    with pytest.warns(DataWarning, match="2 rows have no place"):
        assert read_data(tmp_path, tag_sheet=tmp_path / "tags.csv").split.tolist() == [
            TEST,
            TRAIN,
            TRAIN,
            TEST,
        ]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([*PETS, "cat/old/4.png"], "cat/old/4.png and cat/0.jpg lie at different depths"),
        (["cat/tom/0.png", "cat/kit/1.png", "dog/rex/2.png"], "column_names=label,source"),
        (PETS[:2], "the only class"),
        (["0.png"], "no folders of images"),
    ],
)
def test_other_layouts_are_explained(names, message, tmp_path):
    save_images(tmp_path, names)
    with pytest.raises(InputError, match=message):
        read_data(tmp_path)


def test_levels_can_be_named(tmp_path):
    save_images(tmp_path, ["cat/in/0.png", "cat/out/1.png", "dog/in/2.png"])
    groups = read_data(tmp_path, column_names="label,attribute").groups
    assert (groups.classes, groups.attributes) == (("cat", "dog"), ("in", "out"))


def test_a_part_decodes_only_its_own_images_and_keys_survive_a_move(tmp_path):
    save_images(tmp_path / "first", PETS)
    data = read_data(tmp_path / "first")
    grown = shutil.copytree(tmp_path / "first", tmp_path / "second")
    (grown / "cat/00.png").write_text("broken")
    later = read_data(grown)
    part = later.subset(np.isin(later.row_keys, data.row_keys))
    assert numbers_of(part) == [0, 1, 2, 3]


def grey(images):
    return images.pixels(32)[np.arange(len(images))][..., 0].astype(int)


def test_one_ramp_at_five_depths_is_one_ramp():
    names = sorted(path.name for path in RAMPS.iterdir())
    ramp = np.asarray(Image.open(RAMPS / "ramp_8bit.png"))
    for chosen in (names, *([name] for name in names)):
        assert np.abs(grey(ImageFiles(RAMPS, chosen)) - ramp).max() <= 1


def test_a_dark_image_stays_dark_in_any_part_of_its_dataset(tmp_path):
    for level in (160, 4000):
        Image.fromarray(np.full((4, 4), level, np.uint16)).save(tmp_path / f"{level}.png")
    images = ImageFiles(tmp_path, ["160.png", "4000.png"])
    assert grey(images)[:, 0, 0].tolist() == [10, 250]
    assert grey(images.subset(np.array([0]))).max() == 10


@pytest.mark.parametrize("name", ["ramp_8bit.png", "ramp_12bit.png", "ramp_float.tif", "ramp_16bit.pgm"])
def test_only_what_was_misread_leaves_its_old_cache_and_run_ids(name):
    released = digest(files_digest([RAMPS / name]), "stretch")
    assert (ImageFiles(RAMPS, [name]).fingerprint == released) == (name == "ramp_8bit.png")


@pytest.mark.parametrize(
    ("level", "message"),
    [(np.int32(-1000), "32-bit pixels from -1000"), (np.float32(2.5), "floating-point pixels up to 2.5")],
)
def test_a_scale_that_cannot_be_told_is_refused(level, message, tmp_path):
    Image.fromarray(np.full((4, 4), level)).save(tmp_path / "scan.tif")
    with pytest.raises(InputError, match=message):
        grey(ImageFiles(tmp_path, ["scan.tif"]))


def test_colour_with_12_of_16_bits_is_refused(tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0)
    pixel = b"IDAT" + zlib.compress(struct.pack(">BHHH", 0, 4095, 2000, 0))
    (tmp_path / "raw.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, pixel, b"IEND"))))
    with pytest.raises(InputError, match="16-bit colour"):
        grey(ImageFiles(tmp_path, ["raw.png"]))
