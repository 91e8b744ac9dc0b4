import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from shiftlens.datasets import TRAIN
from shiftlens.errors import InputError
from shiftlens.training import Recipe, blocks
from shiftlens.training.loop import train
from shiftlens.training.models import build_model


def recipe_for(folder, encoder, **settings):
    torch.manual_seed(0)
    network = timm.create_model(encoder, **({"img_size": 32} if "vit" in encoder else {}))
    for name, weights in network.named_parameters():
        if weights.ndim == 1 and not name.endswith("bias"):
            torch.nn.init.ones_(weights)  # timm starts residual branches at zero
    save_file(network.state_dict(), file := folder / "weights.safetensors")
    shared = {"image_size": 32, "augmentation": "none", "epochs": 2, "batch_size": 8, "optimizer": "sgd"}
    return Recipe(encoder=encoder, weights=str(file), **shared | {"lr": 0.003} | settings)


def trained(photos, recipe, device="cpu", **options):
    model = build_model(photos, recipe, device=device)
    train(model, photos, photos.rows(TRAIN), recipe, **options)
    return model


@pytest.mark.parametrize(
    ("encoder", "count", "moved"),
    [
        ("test_resnet", 2, ("layer3.", "layer4.")),
        ("test_vit", 1, ("blocks.5.", "norm.")),
    ],
)
@pytest.mark.parametrize("augmentation", ["none", "default"])
def test_only_the_last_blocks_change(photos, tmp_path, encoder, count, moved, augmentation):
    recipe = recipe_for(tmp_path, encoder, trained_blocks=count, augmentation=augmentation, lr=0.1)
    before = build_model(photos, recipe, device="cpu").encoder.network.state_dict()
    after = trained(photos, recipe).encoder.network.state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if name.startswith(moved)}  # batch-norm statistics included


@pytest.mark.parametrize("encoder", ["test_resnet", "test_vit", "test_convnext"])
@pytest.mark.parametrize("augmentation", ["none", "flip"])
def test_cached_activations_train_the_same_model(
    photos, tmp_path, monkeypatch, device, encoder, augmentation
):
    recipe = recipe_for(tmp_path, encoder, trained_blocks=2, augmentation=augmentation, precision="float32")
    rows = np.arange(32)
    start, cached = build_model(photos, recipe, device=device).encode(rows), trained(photos, recipe, device)
    monkeypatch.setattr(blocks, "_starts_midway", lambda *_: False)
    uncached = trained(photos, recipe, device)
    assert cached.encoder.stand_in is not None and uncached.encoder.stand_in is None
    expected = uncached.encode(rows)
    tolerance = 0.02 if device == "cpu" else 0.1  # a GPU may convolve in TF32
    assert np.linalg.norm(cached.encode(rows) - expected) < tolerance * np.linalg.norm(start - expected)


def test_the_cache_is_written_once_and_a_checkpoint_holds_the_whole_network(photos, tmp_path, monkeypatch):
    recipe, rows = recipe_for(tmp_path, "test_resnet", trained_blocks=1, method="jtt"), np.arange(8)
    build_model(photos, recipe, device="cpu")
    monkeypatch.delattr(blocks, "_write")
    tuned = trained(photos, recipe, checkpoint=tmp_path / "run.safetensors")
    whole = Recipe(encoder="test_resnet", image_size=32, weights=str(tmp_path / "run.safetensors"))
    assert build_model(photos, whole, device="cpu").encode(rows) == pytest.approx(
        tuned.encode(rows), abs=0.01
    )


def test_too_many_blocks_are_refused_with_the_count(photos, tmp_path):
    with pytest.raises(InputError, match="test_resnet has 4 blocks"):
        build_model(photos, recipe_for(tmp_path, "test_resnet", trained_blocks=5))


@pytest.mark.parametrize("encoder", ["test_resnet", "test_vit"])
def test_a_cached_step_computes_no_frozen_block_and_leaves_the_network_whole(photos, tmp_path, encoder):
    recipe, rows = recipe_for(tmp_path, encoder, trained_blocks=1), np.arange(4)
    model, calls = build_model(photos, recipe, device="cpu"), []
    for block in model.encoder.frozen_blocks:
        next(block.children()).register_forward_hook(lambda *_: calls.append(1))
    cached = model.encode(rows)
    assert not calls
    images = build_model(photos, recipe_for(tmp_path, encoder), device="cpu").inputs.batch(rows, False)
    assert model.encoder.network(images).detach().numpy() == pytest.approx(cached, abs=0.01)
    assert calls
