"""Training on a second device, in half precision and in parts. Tests on CUDA run only where it is present."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

from shiftlens.datasets import TRAIN
from shiftlens.datasets.base import BuiltOnDemand
from shiftlens.training import METHODS, Recipe, augment, checkpoints, devices, loop
from shiftlens.training.classifier import seeded
from shiftlens.training.evaluation import evaluate
from shiftlens.training.methods import Method
from shiftlens.training.models import build_model

TRAINED = [name for name in METHODS if name != "linear_probe"]


class Stepped(Exception):
    pass


def step_on_a_fake_device(photos, monkeypatch, **settings):
    """Fake tensors refuse to mix devices, and hold no values, so waiting for one fails too."""
    recipe, rows = Recipe(**{"encoder": "small_cnn", "image_size": 8} | settings), photos.rows(TRAIN)
    descend = loop.descend

    def once(*arguments):
        descend(*arguments)
        raise Stepped

    monkeypatch.setattr(loop, "descend", once)
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", False)
    model = build_model(photos, recipe, device="meta")
    model.encode = lambda rows: np.ones((len(rows), 64), np.float32)  # for NC's anchors
    with FakeTensorMode(allow_non_fake_inputs=True) as mode, pytest.raises(Stepped):
        model.load_state_dict({k: mode.from_tensor(v) for k, v in model.state_dict().items()}, assign=True)
        optimizer, random = loop.optimizer_for(model, recipe), np.random.default_rng(0)
        loop._train_epoch(model, optimizer, photos, rows, recipe, 0, checkpoints.History(), random)


@pytest.mark.parametrize("method", TRAINED)
def test_every_loss_steps_on_a_second_device(photos, monkeypatch, method):
    step_on_a_fake_device(photos, monkeypatch, method=method, max_grad_norm=1)


@pytest.mark.parametrize("policy", ["flip", "default", "mixup"])
def test_augmentation_runs_on_a_second_device(photos, monkeypatch, policy):
    step_on_a_fake_device(photos, monkeypatch, augmentation=policy)


def test_accumulation_and_batch_norm_run_on_a_second_device(photos, monkeypatch):
    network = {"encoder": "test_resnet", "weights": "random", "image_size": 32}
    step_on_a_fake_device(photos, monkeypatch, accumulate=2, **network)


def test_augmix_and_erasing_stay_on_the_images_device():
    """They read their random draws, which fake tensors lack. Meta tensors leave those on the CPU."""
    image = torch.empty(3, 8, 8, dtype=torch.uint8, device="meta")
    assert {operation().device.type for operation in augment.augmix_operations(image, 0.1)} == {"meta"}
    for policy in (augment.augmix, augment.random_erasing):
        assert policy(torch.empty(8, 3, 8, 8, device="meta")).is_meta


def test_the_fake_device_catches_a_tensor_left_on_the_cpu(photos, monkeypatch):
    careless = Method(lambda batch, _: (batch.losses * torch.ones(len(batch.y))).mean())
    monkeypatch.setitem(METHODS, "careless", careless)
    with pytest.raises(RuntimeError, match="device"):
        step_on_a_fake_device(photos, monkeypatch, method="careless")


def test_a_tensor_that_is_already_on_the_gpu_is_not_pinned():
    with FakeTensorMode():  # it refuses to pin, as a real GPU tensor does
        there = torch.empty(2, device="cuda")
        assert devices.on_device(there, there.device).is_cuda


def test_a_run_on_the_cpu_leaves_every_gpus_draws_alone(monkeypatch):
    reseeded = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", reseeded.append)
    monkeypatch.setattr(torch.mps, "manual_seed", reseeded.append)
    with seeded(torch.device("cpu"), 1):
        assert reseeded == []


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_a_gpus_draws_follow_the_keys_and_then_go_on_as_before(monkeypatch, kind):
    """A generator of the CPU stands in for the GPU's."""
    gpu, own, new_generator = torch.device(kind, 0), torch.Generator().manual_seed(5), torch.Generator
    module, before, draws = getattr(torch, kind), own.get_state(), []
    monkeypatch.setattr(module, "get_rng_state", lambda _: own.get_state())
    monkeypatch.setattr(module, "set_rng_state", lambda state, _: own.set_state(state))
    monkeypatch.setattr(torch, "Generator", lambda _: new_generator())
    for key in (1, 2, 1):
        with seeded(gpu, key):
            draws.append(float(torch.rand((), generator=own)))
    assert draws[0] == draws[2] != draws[1]
    assert torch.equal(own.get_state(), before)


def trained(photos, device="cpu", checkpoint=None, **settings):
    recipe = Recipe(**{"encoder": "small_cnn", "image_size": 8, "epochs": 2, "validate_every": 0} | settings)
    model, rows = build_model(photos, recipe, device=device), photos.rows(TRAIN)
    history = loop.train(model, photos, rows, recipe, checkpoint=checkpoint)
    evaluate(model, photos, rows, recipe, history)
    return torch.cat([weights.detach().cpu().flatten() for weights in model.parameters()]), history


@pytest.mark.parametrize(
    "settings", [{}, {"trained_blocks": 1}, {"trained_blocks": 1, "augmentation": "flip"}]
)
def test_batch_norm_never_sees_channels_last_on_a_device_like_mps(photos, monkeypatch, settings):
    assert devices.memory_layout(torch.device("mps")) == torch.contiguous_format
    monkeypatch.setattr(devices, "_CHANNELS_FIRST", {"cpu"})
    contiguous = []

    def look(module, given):
        if isinstance(module, torch.nn.BatchNorm2d):
            contiguous.append(given[0].is_contiguous())

    with torch.nn.modules.module.register_module_forward_pre_hook(look):
        trained(photos, encoder="test_resnet", weights="random", image_size=64, epochs=1, **settings)
    assert set(contiguous) == {True}


def relative_gap(photos, first, second, **settings):
    """How far apart two trainings end, as a share of how far they moved."""
    shared = {"optimizer": "sgd", "lr": 0.01} | settings
    start, _ = trained(photos, **shared | {"lr": 1e-20})
    ends = [trained(photos, **shared | own)[0] for own in (first, second)]
    return float((ends[0] - ends[1]).norm() / (ends[0] - start).norm())


@pytest.mark.parametrize("method", TRAINED)
def test_every_method_trains_in_mixed_precision(photos, device, method):
    half = {"precision": "bfloat16", "device": device}
    # MMD-B-fair divides by a variance, which rounding upsets when a group has two samples.
    options = {"penalty_weight": 1e-3, "target_weight": 1e-3} if method == "mmd_b_fair" else {}
    assert 0 < relative_gap(photos, {"precision": "float32"}, half, method=method, **options) < 0.3


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_half_precision_ends_near_full_precision(photos, device, precision):
    half = {"precision": precision, "device": device}
    assert 0 < relative_gap(photos, {"precision": "float32"}, half, max_grad_norm=10) < 0.2


def test_float16_keeps_gradients_that_would_underflow_without_scaling(photos, monkeypatch):
    monkeypatch.setitem(METHODS, "faint", Method(lambda batch, _: 1e-7 * batch.losses.mean()))
    settings = {"method": "faint", "optimizer": "sgd", "lr": 1e5, "weight_decay": 0}
    exact, half = (trained(photos, precision=kind, **settings)[0] for kind in ("float32", "float16"))
    start, _ = trained(photos, **settings | {"lr": 1e-20})
    assert (half - exact).norm() < 0.1 * (exact - start).norm()


def test_steps_that_overflow_float16_are_counted_and_announced(photos, device, monkeypatch):
    monkeypatch.setitem(METHODS, "loud", Method(lambda batch, _: 100 * batch.losses.mean()))
    recipe = Recipe(encoder="small_cnn", image_size=8, method="loud", precision="float16", batch_size=4)
    model, rows = build_model(photos, recipe, device=device), photos.rows(TRAIN)
    history = loop.train(model, photos, rows, recipe)
    result = evaluate(model, photos, rows, recipe, history)
    halvings = 16 - np.log2(float(history.method_state["loss_scale"]))
    assert halvings > 4 and result.metrics["overflow_share"] == pytest.approx(halvings / 40)
    assert any("overflowed float16" in warning for warning in result.warnings)


def test_the_loss_scale_can_grow_over_many_short_epochs(photos):
    _, history = trained(photos, precision="float16", epochs=3)
    assert history.method_state["steps_at_loss_scale"] == 3


@pytest.mark.parametrize("policy", ["default", "mixup", "random_erasing", "augmix"])
def test_a_finished_run_is_read_back_on_its_device(photos, tmp_path, device, policy):
    settings = {"augmentation": policy, "precision": "float16", "checkpoint": tmp_path / "run.safetensors"}
    assert torch.equal(trained(photos, device, **settings)[0], trained(photos, device, **settings)[0])


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_an_interrupted_run_resumes_on_its_device(photos, tmp_path, monkeypatch, device, optimizer):
    settings = {"method": "group_dro", "optimizer": optimizer, "lr": 0.01, "precision": "float16"}
    path, save = tmp_path / "run.safetensors", checkpoints.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise Stepped

    with monkeypatch.context() as patch, pytest.raises(Stepped):
        patch.setattr(checkpoints, "save", save_and_stop)
        trained(photos, device, path, **settings)
    resumed, whole = (trained(photos, device, file, **settings)[0] for file in (path, None))
    start, _ = trained(photos, **settings | {"lr": 1e-20})
    assert (resumed - whole).norm() <= (0 if device == "cpu" else 0.05) * (whole - start).norm()


@pytest.mark.parametrize("method", ["erm", "irm", "coral", "mmd", "group_dro", "reg", "nc"])
def test_accumulation_changes_no_loss(photos, device, method):
    parts = {"accumulate": 3, "device": device, "precision": "float32"}
    assert relative_gap(photos, {}, parts, method=method) < (1e-3 if device == "cpu" else 0.05)


def test_a_part_run_again_has_the_same_dropout_and_is_counted_once_by_batch_norm(photos, device):
    recipe = Recipe(encoder="small_cnn", image_size=8, precision="float32")
    model = build_model(photos, recipe, device=device)
    norm = torch.nn.BatchNorm1d(64, device=device)
    model.encoder.extend([torch.nn.Dropout(), norm])
    plain, images = deepcopy(model, {id(model.inputs): model.inputs}), model.inputs.batch(np.arange(8), False)
    model.train().in_parts(images, 2, seed=7)[0].sum().backward()
    pieces = []
    for part, piece in enumerate(images.chunk(2)):
        with seeded(images.device, 7, part):
            pieces.append(plain.train()(piece))
    torch.cat(pieces)[0].sum().backward()
    torch.testing.assert_close(
        model.encoder[0].weight.grad, plain.encoder[0].weight.grad, rtol=0.01, atol=1e-4
    )
    torch.testing.assert_close(norm.running_mean, plain.encoder[-1].running_mean)
    assert norm.momentum == 0.1


def test_accumulation_keeps_no_activations_for_the_backward_pass(photos):
    model = build_model(photos, Recipe(encoder="small_cnn"), device="cpu")
    images, kept = model.inputs.batch(photos.rows(TRAIN), False), {1: [], 4: []}
    for parts, sizes in kept.items():
        with torch.autograd.graph.saved_tensors_hooks(lambda t, s=sizes: s.append(t.numel()), lambda _: None):
            model.in_parts(images, parts)
    assert sum(kept[4]) <= images.numel() < sum(kept[1]) / 4


def test_a_clipped_step_has_the_given_length(photos):
    settings = {"optimizer": "sgd", "epochs": 1, "weight_decay": 0}
    start, _ = trained(photos, lr=1e-20, **settings)
    end, _ = trained(photos, lr=2, max_grad_norm=0.01, **settings)
    assert (end - start).norm() == pytest.approx(0.02, rel=1e-3)


def test_rows_that_were_read_ahead_are_not_read_again(monkeypatch):
    reads, batches = [], [np.array([3, 1]), np.array([0, 2])]
    monkeypatch.setattr(devices, "on_device", lambda values, _: values)
    array = BuiltOnDemand((4,), lambda rows: reads.append(rows) or 10 * rows)
    source = devices.RowSource(array, torch.device("meta"))
    source.read_ahead(batches[1])
    source.reader.shutdown()
    assert len(reads) == 1
    assert [source[rows].tolist() for rows in batches] == [[30, 10], [0, 20]]
    assert len(reads) == 2


@pytest.mark.parametrize("share", [0, 0.25])
def test_rows_arrive_whether_or_not_the_array_fits(monkeypatch, device, share):
    monkeypatch.setattr(devices, "_GPU_SHARE", share)
    array, rows = np.arange(6000, dtype=np.float32).reshape(-1, 2), np.array([2999, 0, 1024])
    source = devices.RowSource(array, torch.device(device))
    source.read_ahead(rows)
    assert np.array_equal(source[rows].cpu(), array[rows])


def test_crops_never_reach_past_the_image():
    assert augment.random_crop_and_flip(torch.ones(500, 1, 4, 4), (16, 16), 0.9).min() == pytest.approx(1)
