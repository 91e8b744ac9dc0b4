from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from sklearn.metrics import roc_auc_score

from shiftlens.datasets import TEST, TRAIN, UNKNOWN, VALIDATION
from shiftlens.errors import InputError
from shiftlens.training import METHODS, Recipe, checkpoints, register_method, sampling
from shiftlens.training.evaluation import evaluate
from shiftlens.training.loop import learning_rate, train
from shiftlens.training.models import build_model

TRAINED = [name for name in METHODS if name != "linear_probe"]
SMALL = {"encoder": "features", "hidden": 16, "lr": 0.01, "epochs": 3}


def fit(dataset, seed=0, checkpoint=None, rows=None, features_file=None, **settings):
    recipe, rows = Recipe(**SMALL | settings), dataset.rows(TRAIN) if rows is None else rows
    model = build_model(dataset, recipe, seed, "cpu")
    history = train(model, dataset, rows, recipe, seed, checkpoint)
    return model, evaluate(model, dataset, rows, recipe, history, seed=seed, features_file=features_file)


def assert_same_run(first, second):
    torch.testing.assert_close(first[0].state_dict(), second[0].state_dict(), rtol=0, atol=0)
    np.testing.assert_equal(first[1].metrics, second[1].metrics)
    np.testing.assert_equal(*([epoch | {"seconds": 0} for epoch in run[1].curves] for run in (first, second)))


def fit_with_interruptions(monkeypatch, dataset, checkpoint, **settings):
    """Stops after every saved epoch, and starts again from a new model."""
    save, stops = checkpoints.save, 0

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "save", save_and_stop)
    while stops < 10:
        try:
            return fit(dataset, checkpoint=checkpoint, **settings), stops
        except KeyboardInterrupt:
            stops += 1
    pytest.fail("The run started again instead of resuming.")


@pytest.mark.parametrize("method", TRAINED)
def test_every_method_resumes_bit_for_bit(vectors, method, tmp_path, monkeypatch):
    settings = {"method": method, "early_stopping": True if method == "rwg" else "also", "warmup": 0.2}
    resumed, stops = fit_with_interruptions(monkeypatch, vectors, tmp_path / "run.safetensors", **settings)
    assert stops == 3 + (method == "jtt")
    assert_same_run(resumed, fit(vectors, **settings))


@pytest.mark.parametrize(
    "settings",
    [
        {"augmentation": "mixup", "optimizer": "sgd"},
        {"augmentation": "augmix", "method": "group_dro"},
        {"augmentation": "random_erasing", "method": "nc", "incomplete_batches": "use"},
    ],
    ids=lambda settings: settings["augmentation"],
)
def test_a_network_with_batch_norm_and_augmentation_resumes_bit_for_bit(
    photos, settings, tmp_path, monkeypatch
):
    settings |= {
        "encoder": "test_resnet",
        "weights": "random",
        "image_size": 32,
        "batch_size": 8,
        "epochs": 2,
    }
    resumed, stops = fit_with_interruptions(monkeypatch, photos, tmp_path / "run.safetensors", **settings)
    assert stops == 2
    assert_same_run(resumed, fit(photos, **settings))


def test_the_seed_alone_decides_a_run_and_the_callers_random_state_is_kept(vectors):
    first = fit(vectors, seed=1)
    torch.manual_seed(5)
    state = torch.get_rng_state()
    assert_same_run(first, fit(vectors, seed=1))
    assert torch.equal(state, torch.get_rng_state())
    assert not torch.equal(first[0].head.weight, fit(vectors, seed=2)[0].head.weight)


def test_a_foreign_damaged_or_newer_checkpoint_is_refused(vectors, tmp_path):
    path = tmp_path / "run.safetensors"
    fit(vectors, checkpoint=path)
    with pytest.raises(InputError, match="other settings"):
        fit(vectors, checkpoint=path, lr=0.02)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(InputError, match="not a readable checkpoint"):
        fit(vectors, checkpoint=path)
    save_file({"x": torch.zeros(1)}, path, {"format_version": "2"})
    with pytest.raises(InputError, match="format version 2"):
        fit(vectors, checkpoint=path)


def test_methods_that_use_groups_beat_erm_on_the_worst_group(vectors):
    def worst(method):
        return fit(vectors, method=method, epochs=15)[1].metrics["worst_group_accuracy"]

    erm = worst("erm")
    for method in ("group_dro", "rwg", "subg", "reg", "nc"):
        assert erm + 0.1 < worst(method) < 0.87, method  # the label alone allows Φ(1) = 0.84


def test_metrics_and_saved_features_agree_with_a_count_by_hand(vectors, tmp_path):
    model, result = fit(vectors, features_file=tmp_path / "features.npz")
    rows = vectors.rows(TEST)
    with torch.no_grad():
        predicted = model.head(model(torch.from_numpy(vectors.inputs.values[rows]))).argmax(dim=1).numpy()
    by_group = (predicted == vectors.y[rows]).reshape(4, -1).mean(axis=1)
    assert [result.metrics[f"acc_{name}"] for name in vectors.group_names] == pytest.approx(by_group)
    assert result.metrics["train_weighted_accuracy"] == pytest.approx(by_group @ [360, 40, 20, 180] / 600)
    saved = np.load(tmp_path / "features.npz")
    assert np.array_equal(saved["logits"][saved["split"] == TEST].argmax(axis=1), predicted)
    assert saved["features"].shape == (1800, 16)


def test_early_stopping_reports_the_first_best_validated_epoch(vectors):
    settings = {"epochs": 6, "schedule": "constant", "method": "rwg", "lr": 0.03}
    both = fit(vectors, early_stopping="also", **settings)[1]
    best = 1 + np.argmax([epoch["val_worst_group_accuracy"] for epoch in both.curves])
    assert both.metrics["best_epoch"] == best < 6
    stopped = fit(vectors, early_stopping=True, **settings)[1].metrics
    cut_short, full = (
        fit(vectors, **settings | {"epochs": best})[1].metrics,
        fit(vectors, **settings)[1].metrics,
    )
    for name in ("adjusted_accuracy", "val_worst_group_accuracy", "label_distance"):
        assert both.metrics[f"es_{name}"] == stopped[name] == cut_short[name]
        assert both.metrics[name] == full[name]


def test_dfr_by_epoch_repairs_the_last_layer_and_encodes_each_split_once_an_epoch(vectors, monkeypatch):
    recipe, rows = Recipe(**SMALL, dfr=True, dfr_every=2), vectors.rows(TRAIN)
    model, sizes = build_model(vectors, recipe), []
    encode = model.encode
    monkeypatch.setattr(model, "encode", lambda rows: sizes.append(len(rows)) or encode(rows))
    result = evaluate(model, vectors, rows, recipe, train(model, vectors, rows, recipe))
    assert sizes == [200, 200, 1600, 200, 1600]
    assert ["dfr_wga" in epoch for epoch in result.curves] == [False, True, True]
    assert (
        result.curves[-1]["dfr_wga"]
        == result.metrics["dfr_wga"]
        > result.metrics["worst_group_accuracy"] + 0.2
    )


def test_dfr_is_scored_on_overlapping_groups_too(vectors):
    data = replace(vectors, overlapping={"rare": vectors.group == 2, "all": vectors.y >= 0})
    scores = fit(data, dfr=True)[1].metrics
    assert scores["dfr_overlap_acc_rare"] == scores["dfr_acc_10"] != scores["acc_10"]
    assert scores["dfr_overlap_wga"] == pytest.approx(
        min(scores["dfr_acc_10"], scores["dfr_adjusted_accuracy"])
    )


def test_data_like_cxr_is_scored_and_stopped_by_worst_auc(vectors):
    a = np.where(vectors.split == TRAIN, UNKNOWN, vectors.a * vectors.y)
    dataset = replace(vectors, a=a, metric="auc")
    model, result = fit(dataset, method="rwy", early_stopping=True)
    rows = dataset.rows(TEST)
    score, y = np.diff(model.logits(model.encode(rows)))[:, 0], dataset.y[rows]
    aucs = [
        roc_auc_score(y[kept], score[kept]) for kept in [(y == 0) | (a[rows] == value) for value in (0, 1)]
    ]
    assert result.metrics["worst_auc"] == pytest.approx(min(aucs))
    assert result.metrics["auc"] == pytest.approx(roc_auc_score(y, score))
    assert result.metrics["val_worst_auc"] == max(epoch["val_worst_auc"] for epoch in result.curves)
    assert np.isnan([result.metrics["acc_01"], result.metrics["train_weighted_accuracy"]]).all()


def test_groups_can_be_attribute_values_with_one_left_unscored(vectors):
    a = np.where(np.arange(len(vectors.a)) % 10, vectors.a, 2)
    names = ("Asia", "Europe", "Other")
    dataset = replace(vectors, a=a, attribute_names=names, grouping="attribute", unscored_groups=(2,))
    metrics = fit(dataset, method="group_dro")[1].metrics
    assert metrics["worst_group_accuracy"] == min(metrics["acc_asia"], metrics["acc_europe"])
    assert metrics["n_test_other"] == 0


def test_nc_holds_its_head_at_the_anchor_groups_of_the_untrained_encoder(vectors):
    start = build_model(vectors, Recipe(**SMALL, standardize=False))
    model, _ = fit(vectors, method="nc", epochs=1, standardize=False)
    for y, group in enumerate((0, 3)):
        mean = start.encode(np.flatnonzero((vectors.split == VALIDATION) & (vectors.group == group))).mean(
            axis=0
        )
        assert model.head.weight[y].numpy() == pytest.approx(mean / np.linalg.norm(mean), abs=1e-6)
    assert not model.head.bias.any()


def test_jtt_counts_the_errors_of_a_shorter_erm_run(vectors):
    first, _ = fit(vectors, epochs=2)
    rows = vectors.rows(TRAIN)
    errors = rows[first.logits(first.encode(rows)).argmax(axis=1) != vectors.y[rows]]
    settings = {"epochs": 4}
    result = fit(vectors, method="jtt", first_stage=0.5, upweight=3, **settings)[1]
    assert result.metrics["jtt_errors"] == len(errors) > 0
    assert (
        result.metrics["worst_group_accuracy"] > fit(vectors, **settings)[1].metrics["worst_group_accuracy"]
    )


def test_idle_penalties_are_recorded_and_announced(vectors):
    rows = np.delete(
        vectors.rows(TRAIN), range(401, 420)
    )  # one sample of group 10, so one batch in ten has it
    reg, nc = (fit(vectors, rows=rows, method=method)[1] for method in ("reg", "nc"))
    assert (reg.metrics["inactive_share"], reg.metrics["skipped_share"]) == pytest.approx((0.9, 0))
    assert nc.metrics["skipped_share"] == pytest.approx(0.9)
    assert "inactive in 90%" in reg.warnings[-1]
    assert "skipped 90%" in nc.warnings[-1]
    without = fit(vectors, rows=rows[vectors.group[rows] != 2], method="subg")[1]
    assert without.metrics["subsample_size"] == 120
    assert "no training sample: yes / off" in without.warnings[-1]


def test_divergence_is_an_error_not_a_result(vectors):
    with pytest.raises(InputError, match="diverged in epoch 1"):
        fit(vectors, optimizer="sgd", lr=1e20)


@pytest.mark.parametrize(
    "loss", [lambda b, _: None, lambda b, _: b.losses, lambda b, _: b.losses.mean().item()]
)
def test_a_method_that_returns_no_loss_is_named(vectors, monkeypatch, loss):
    monkeypatch.setitem(METHODS, "faulty", None)
    register_method("faulty")(loss)
    with pytest.raises(InputError, match="faulty must return one number"):
        fit(vectors, method="faulty")


@pytest.mark.parametrize("name", ["beta", "lr", "seed"])
def test_an_option_cannot_take_a_settings_name(name):
    with pytest.raises(InputError, match=f"rename {name}"):
        register_method("clashing", options={name: 0.5})


def test_a_method_from_outside_gets_its_options_and_keeps_state(vectors, monkeypatch):
    monkeypatch.setitem(METHODS, "counting", None)  # so that it is removed afterwards
    steps = []

    @register_method("counting", options={"stride": 1})
    def counting(batch, options):
        batch.state["steps"] = batch.state.get("steps", torch.zeros(())) + options["stride"]
        steps.append(batch.state["steps"].item())
        return batch.losses.mean()

    assert_same_run(fit(vectors, method="counting", stride=2), fit(vectors))
    assert steps == list(range(2, 62, 2))


@pytest.mark.parametrize("schedule", ["cosine", "linear"])
def test_schedules_match_torchs(schedule):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.5)
    warm = torch.optim.lr_scheduler.LinearLR(optimizer, 0.25, total_iters=3)
    decay = {
        "cosine": torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 12),
        "linear": torch.optim.lr_scheduler.PolynomialLR(optimizer, 12),
    }[schedule]
    scheduler = torch.optim.lr_scheduler.SequentialLR(optimizer, [warm, decay], [4])
    for step in range(16):
        found = learning_rate(Recipe(lr=0.5, schedule=schedule, warmup=0.25), step, 16)
        assert found == pytest.approx(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()


@pytest.mark.parametrize(
    ("balance", "shares", "kept"),
    [("classes", [0.45, 0.05, 0.05, 0.45], 400), ("groups", [0.25] * 4, 80)],
)
def test_reweighting_and_subsampling_balance(vectors, balance, shares, kept):
    generator, rows = np.random.default_rng(0), vectors.rows(TRAIN)
    drawn = sampling.epoch_rows(vectors, np.tile(rows, 50), balance, generator)
    assert vectors.group_counts(drawn) / 30_000 == pytest.approx(shares, abs=0.01)
    subset = sampling.subsample(vectors, rows, balance, generator)
    assert len(np.unique(subset)) == kept == 2 * vectors.y[subset].sum()


def test_batches_hold_every_row_once_and_texts_of_like_length():
    generator = np.random.default_rng(0)
    lengths, rows = generator.integers(5, 200, size=3201), generator.permutation(3201)
    plain, by_length = (sampling.batches(rows, 32, known, generator) for known in (None, lengths))
    for batches in (plain, by_length):
        assert np.array_equal(np.sort(np.concatenate(batches)), np.arange(3201))
        assert set(map(len, batches)) == {31, 32}
    assert sum(lengths[batch].max() * len(batch) for batch in by_length) < 1.05 * lengths.sum()
