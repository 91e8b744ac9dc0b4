import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from shiftlens.datasets import TRAIN, UNKNOWN, UNUSED, VALIDATION
from shiftlens.errors import InputError
from shiftlens.training import METHODS, PRESETS, Recipe
from shiftlens.training.methods import search_space
from shiftlens.training.requirements import check


def test_checking_settings_and_reading_fixed_features_do_not_load_torch():
    modules = ", ".join(f"shiftlens.training.{name}" for name in ("requirements", "features", "metrics"))
    code = f"import sys, {modules}; shiftlens.training.Recipe(method='irm'); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("method", METHODS)
def test_recipes_survive_a_round_trip_and_accept_their_search_space(method):
    for preset in (None, *PRESETS):
        recipe = Recipe(preset=preset, method=method)
        assert Recipe(**recipe.model_dump()) == recipe
    for name, values in search_space(method).items():
        assert len({repr(Recipe(method=method, **{name: value})) for value in values}) == len(values)


def test_a_preset_names_its_weights_and_yields_to_explicit_settings():
    recipe = Recipe(preset="separability_resnet50", epochs=3)
    assert (recipe.encoder, recipe.lr, recipe.batch_size, recipe.epochs) == ("resnet50.tv_in1k", 5e-4, 256, 3)
    assert Recipe(preset="separability_resnet50", method="mmd").lr == 1e-3


@pytest.mark.parametrize(
    ("base", "unused", "used"),
    [
        ({}, {"penalty_weight": 3, "momentum": 0.5, "hidden": 9, "max_tokens": 9}, {"augmentation": "none"}),
        ({"method": "irm"}, {"C": 2, "switch": 0.1, "penalty_weight": 100}, {"switch": 0.2}),
        ({"frozen": True}, {"augmentation": "mixup"}, {"hidden": 9}),
        ({"method": "linear_probe"}, {"frozen": True, "lr": 1, "epochs": 1, "C": 0.01}, {"l2": 0.01}),
        ({"frozen": True}, {"precision": "float32"}, {"precision": "bfloat16"}),
        ({"encoder": "pixels"}, {"precision": "bfloat16"}, {"standardize": True}),
        ({"encoder": "pixels"}, {"weights": "random", "frozen": True}, {"image_size": 16}),
        ({"optimizer": "sgd"}, {"standardize": False}, {"momentum": 0.5}),
    ],
)
def test_only_settings_that_a_run_uses_change_its_identity(photos, base, unused, used):
    identity = Recipe(**base).identity(photos)
    assert Recipe(**base | unused).identity(photos) == identity
    assert Recipe(**base | used).identity(photos) != identity


def test_a_weights_file_is_known_by_its_contents(photos, tmp_path):
    (tmp_path / "first").write_bytes(b"1")
    (tmp_path / "other").write_bytes(b"2")
    shutil.copy(tmp_path / "first", tmp_path / "moved")
    first, moved, other = (
        Recipe(weights=str(tmp_path / name)).identity(photos) for name in ("first", "moved", "other")
    )
    assert first == moved != other
    with pytest.raises(InputError, match="does not exist"):
        Recipe(weights="pretraind").identity(photos)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "groupdro"}, "did you mean group_dro"),
        ({"preset": "paper"}, "choose from .*separability_resnet18"),
        ({"epoch": 3}, "epoch"),
        ({"lr": float("nan")}, "lr"),
        ({"method": "irm", "switch": 500}, "switch"),
        ({"method": "nc", "anchors": "test"}, "anchors"),
        ({"method": "erm", "balance": "groups"}, "use method rwy or rwg"),
        ({"method": "linear_probe", "l2": 1, "C": 1}, "one of them"),
        ({"early_stopping": True, "validate_every": 0}, "validate_every"),
        ({"encoder": "small_cnn", "frozen": True}, "no pretrained features"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        Recipe(**settings)


def test_group_labels_name_the_splits_that_shape_the_model():
    assert Recipe(method="jtt").group_labels == "none"
    assert Recipe(method="group_dro", early_stopping="also").group_labels == "training"
    assert Recipe(early_stopping=True).group_labels == "validation"
    assert Recipe(method="nc").group_labels == "training and validation"


def test_without_training_attributes_exactly_the_methods_that_need_them_refuse(vectors):
    blind = replace(vectors, a=np.where(vectors.split == TRAIN, UNKNOWN, vectors.a))
    for method in METHODS:
        recipe = Recipe(encoder="features", method=method)
        if method in ("erm", "rwy", "suby", "jtt", "logit_adjustment", "linear_probe"):
            check(recipe, blind, blind.rows(TRAIN))
        else:
            with pytest.raises(InputError, match="needs the attribute of every training sample"):
                check(recipe, blind, blind.rows(TRAIN))


def test_other_recipes_that_the_data_cannot_support_are_refused(vectors, photos, sentences):
    no_validation = replace(vectors, split=np.where(vectors.split == VALIDATION, UNUSED, vectors.split))
    three_classes = replace(vectors, class_names=("a", "b", "c"))
    for dataset, settings, message in [
        (no_validation, {"early_stopping": True}, "early_stopping needs a validation split"),
        (no_validation, {"dfr": True}, "dfr needs a validation split"),
        (no_validation, {"method": "nc"}, "set anchors to training"),
        (three_classes, {"method": "reg"}, "defined for 2 classes"),
        (vectors, {"encoder": "resnet18"}, "holds features"),
        (sentences, {"encoder": "resnet18"}, "holds text"),
        (photos, {"encoder": "resnet18", "method": "irm", "augmentation": "mixup"}, "no one group"),
    ]:
        with pytest.raises(InputError, match=message):
            check(Recipe(**{"encoder": "features"} | settings), dataset, dataset.rows(TRAIN))
    with pytest.raises(InputError, match="fewer than two classes"):
        check(Recipe(encoder="features"), vectors, np.arange(10))
