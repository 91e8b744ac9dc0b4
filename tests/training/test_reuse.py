"""A sample is encoded once, whichever sets it is in."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import shiftlens as sl
from shiftlens.datasets import ImageFiles, tinted_digits
from shiftlens.training import Recipe
from shiftlens.training.features import fixed_features

TINY = {"encoder": "test_resnet", "weights": "random", "image_size": 32, "precision": "float32"}


def features(dataset, **settings):
    return np.array(fixed_features(dataset, Recipe(frozen=True, **TINY | settings), "cpu"))


def test_overlapping_sets_in_any_order_get_the_features_of_a_fresh_cache(photos, encoded, tmp_path):
    expected = features(photos)
    shutil.rmtree(tmp_path / "cache")
    encoded.clear()
    random, seen = np.random.default_rng(0), set()
    for size in (5, 9, 3, 20, 12, 32):
        rows = random.permutation(32)[:size]
        assert np.allclose(features(photos.subset(rows)), expected[rows], atol=1e-5)
        seen |= set(rows)
        assert sum(encoded) == len(seen)


def test_a_file_is_known_by_its_contents_and_not_by_its_name(photos, encoded, tmp_path):
    before = features(photos)
    root = shutil.copytree(photos.inputs.root, tmp_path / "copy")
    shutil.copy(root / "7.png", root / "0.png")
    Image.new("RGB", (24, 20), "white").save(root / "1.png")
    after = features(replace(photos, inputs=ImageFiles(root, photos.inputs.names)))
    assert encoded == [32, 1]
    assert np.array_equal(after[0], before[7]) and np.array_equal(after[2:], before[2:])
    assert not np.allclose(after[1], before[1])


@pytest.mark.parametrize("change", [{"image_size": 40}, {"encoder": "test_convnext"}, {"fit": "crop"}])
def test_features_that_were_made_otherwise_are_not_reused(photos, encoded, change):
    features(photos)
    some = photos.subset(np.arange(10))
    some = replace(some, inputs=replace(some.inputs, fit=change.get("fit", "stretch")))
    features(some, **{name: value for name, value in change.items() if name != "fit"})
    assert encoded == [32, 10]


def test_deleted_features_are_encoded_again(photos, encoded, tmp_path):
    expected = features(photos)
    [file] = (tmp_path / "cache").rglob("*.npy")
    file.unlink()
    assert np.allclose(features(photos.subset(np.arange(10))), expected[:10], atol=1e-5)
    assert encoded == [32, 10]


@pytest.mark.slow
def test_finding_fixing_and_piloting_encode_each_photo_once(encoded, tmp_path):
    folder = tinted_digits(tmp_path / "digits", each=150)
    encoder = {"encoders": "test_resnet", "weights": "random", "image_size": 32, "progress": False}
    rows = sl.find_shortcut(folder, **encoder).rows_to_tag()
    is_blue = [np.asarray(Image.open(path))[0, 0].argmax() == 2 for path in rows["path"]]
    rows[["file"]].assign(tint=np.where(is_blue, "blue", "sand")).to_csv(tmp_path / "tags.csv", index=False)
    sl.run_pilot(folder, tmp_path / "pilot", tag_sheet=tmp_path / "tags.csv", largest=100, runs=4, **encoder)
    assert encoded == [300]

    tinted_digits(folder, each=20, seed=1)
    added = len(list(folder.rglob("*.png"))) - 300
    sl.fix(folder, tag_sheet=tmp_path / "tags.csv", **encoder)
    assert added > 0 and encoded == [300, added]
