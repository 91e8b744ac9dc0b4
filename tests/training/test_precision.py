"""What `precision: auto` chooses, and that stored features and runs say which precision made them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from shiftlens.datasets import TRAIN
from shiftlens.datasets.base import DataWarning, digest
from shiftlens.errors import InputError
from shiftlens.learners._probe import FixedFeatures
from shiftlens.training import Recipe, checkpoints, classifier, devices, probe
from shiftlens.training.evaluation import evaluate
from shiftlens.training.features import fixed_features
from shiftlens.training.loop import train
from shiftlens.training.models import build_model

TINY = {"encoder": "test_resnet", "image_size": 32, "weights": "random"}  # in the order of a cache key
EVERY = np.arange(32)


@pytest.fixture
def processor(monkeypatch, tmp_path):
    """Stands in for the detection: call it with whether bfloat16 is native. The cache starts empty."""
    monkeypatch.setenv("SHIFTLENS_CACHE", str(tmp_path / "cache"))
    return lambda native: monkeypatch.setattr(devices, "has_bfloat16", lambda device: native)


def frozen(photos, **settings):
    return np.array(fixed_features(photos, Recipe(frozen=True, **TINY | settings), "cpu"))


def recorded(photos, checkpoint=None, **settings):
    recipe, rows = Recipe(**TINY | {"epochs": 2} | settings), photos.rows(TRAIN)
    model = build_model(photos, recipe, device="cpu")
    history = train(model, photos, rows, recipe, checkpoint=checkpoint)
    return evaluate(model, photos, rows, recipe, history).metrics["computed_in"]


@pytest.mark.parametrize(("flag", "kernels"), [(True, True), (True, False), (False, True)])
def test_a_processor_needs_the_instructions_and_kernels_that_use_them(monkeypatch, flag, kernels):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: flag)
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: kernels)
    assert devices.has_bfloat16(torch.device("cpu")) == (flag and kernels)


@pytest.mark.parametrize(
    ("native", "settings", "expected"),
    [
        (True, {}, "bfloat16"),
        (False, {}, "float32"),
        (True, {"precision": "float32"}, "float32"),
        (True, {"frozen": True}, "bfloat16"),
        (False, {"frozen": True}, "float32"),
        (True, {"encoder": "small_cnn"}, "float32"),
        (True, {"encoder": "pixels"}, "float32"),
    ],
)
def test_auto_follows_the_processor_and_the_run_says_so(photos, processor, native, settings, expected):
    processor(native)
    seen = set()
    with torch.nn.modules.module.register_module_forward_hook(lambda _, __, out: seen.add(out.dtype)):
        assert recorded(photos, **settings) == expected
    assert (torch.bfloat16 in seen) == (expected == "bfloat16")


def test_emulation_is_warned_of(photos, processor):
    processor(False)
    with pytest.warns(DataWarning, match="only emulates"):
        frozen(photos, precision="bfloat16")


@pytest.mark.parametrize("encoder", ["test_resnet", "test_vit", "test_convnext"])
def test_each_precision_has_features_of_its_own_and_they_are_close(photos, processor, encoder):
    processor(True)
    half, full = (frozen(photos, encoder=encoder, precision=kind) for kind in ("auto", "float32"))
    assert half.dtype == np.float32
    assert 0 < np.linalg.norm(half - full) / np.linalg.norm(full) < 0.02


@pytest.mark.parametrize("native", [False, True])
def test_cached_features_serve_on_another_processor(photos, processor, monkeypatch, tmp_path, native):
    processor(native)
    first, recipe = frozen(photos), Recipe(method="linear_probe", **TINY)
    name = digest([photos.inputs.fingerprint, TINY]) + ("_bfloat16.npy" if native else ".npy")
    assert [path.name for path in tmp_path.rglob("*.npy")] == [name]
    processor(not native)
    monkeypatch.delattr(classifier, "save_frozen_features")
    assert np.array_equal(frozen(photos), first)
    features, rows = probe.prepare(photos, recipe), [photos.rows(TRAIN)]
    [result] = probe.evaluate(
        probe.train(features, photos, rows, recipe), features, photos, rows, recipe, [0]
    )
    assert result.metrics["computed_in"] == ("bfloat16" if native else "float32")


def test_probes_of_two_precisions_do_not_share_prepared_features(photos, processor):
    recipes = (Recipe(method="linear_probe", precision=kind, **TINY) for kind in ("float32", "bfloat16"))
    assert not np.array_equal(*(probe.prepare(photos, recipe) for recipe in recipes))


def test_features_that_overflow_are_not_cached(photos, processor, monkeypatch, tmp_path):
    monkeypatch.setattr(classifier.Classifier, "forward", lambda _, batch: torch.ones(len(batch), 2) / 0)
    with pytest.raises(InputError, match="not finite in float16"):
        frozen(photos, precision="float16")
    assert not list(tmp_path.rglob("*.npy"))


@pytest.mark.parametrize("native", [False, True])
def test_a_pilots_later_rows_and_new_rows_keep_its_first_precision(photos, processor, tmp_path, native):
    def opened():
        return FixedFeatures(
            TINY | {"method": "linear_probe"}, replace(photos, row_keys=EVERY), tmp_path, "cpu", ()
        )

    processor(native)
    first = opened()
    first.expect(EVERY[:8], EVERY[:0])
    first.values(EVERY[:8])
    processor(not native)
    later = opened()
    values, read = later.values(EVERY), later.reader()(pd.DataFrame({"path": photos.inputs.paths[3:9]}))
    same, other = (frozen(photos, precision=kind) for kind in ("float32", "bfloat16")[:: -1 if native else 1])
    assert np.allclose(values, same, atol=1e-5) and np.allclose(read, same[3:9], atol=1e-5)
    assert not np.allclose(same, other, atol=1e-5)


def test_a_run_resumes_on_another_processor_and_names_both(photos, processor, monkeypatch, tmp_path):
    save, file = checkpoints.save, tmp_path / "run.safetensors"

    def interrupt(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    processor(False)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "save", interrupt)
        recorded(photos, file)
    processor(True)
    assert recorded(photos, file) == "float32 and bfloat16"
    assert recorded(photos, file) == "float32 and bfloat16"  # finished, so nothing more is computed
