"""Last-layer retraining, m from embeddings and `diagnose`, on Gaussian features whose truth is known."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr

from shiftlens.cli import main
from shiftlens.datasets import Dataset, Features
from shiftlens.diagnosis import dfr, l1_fits
from shiftlens.diagnosis.mahalanobis import embedding_separability
from shiftlens.diagnosis.verdict import diagnose
from shiftlens.errors import InputError
from shiftlens.training.features import save_features

SKEWED = [[950, 10, 10, 950], [600, 100, 100, 600], [1500] * 4]


def gaussian(counts, m1=2.0, m2=4.0, d=6, seed=0):
    """Counts by split and group. The features are on scales and offsets that a fit has to undo."""
    cell = np.repeat(np.arange(np.size(counts)), np.ravel(counts))
    split, y, a = cell // 4, cell // 2 % 2, cell % 2
    features = np.random.default_rng(seed).normal(size=(len(cell), d))
    features[:, :2] += np.sqrt([m1, m2]) * np.stack([2 * y - 1, 2 * a - 1], axis=1)
    return {"features": features * np.geomspace(0.01, 100, d) + 5, "y": y, "a": a, "split": split}


def dataset(arrays, **more):
    labels = (arrays[name] for name in ("y", "a", "split"))
    return Dataset("toy", Features(arrays["features"]), *labels, ("0", "1"), ("0", "1"), **more)


def metrics(data):
    return dfr.dfr_metrics(data.inputs.values, data, np.arange(len(data.y)))


def test_dfr_reaches_the_best_accuracy_from_a_skewed_validation_set():
    measured = metrics(dataset(gaussian(SKEWED)))
    assert measured["dfr_wga"] == pytest.approx(ndtr(2**0.5), abs=0.025)
    assert measured["dfr_s_wga"] == pytest.approx(ndtr(2), abs=0.015)
    assert measured["embedding_m1"] == pytest.approx(2, abs=3 * measured["embedding_m1_se"])


def test_the_head_is_the_bayes_rule_of_balanced_data_whatever_the_validation_mix():
    # With classes at ±1 and unit noise, the log odds of balanced data are 2x: no attribute, no offset.
    # In this mix a plain fit would lean on the attribute, and favour the larger class.
    arrays = gaussian([[9000, 1000, 1000, 3000]], m1=1, m2=1)
    features, y = arrays["features"], arrays["y"]
    features[:, -1] = 3
    head = dfr.retrain_last_layer(features, y, 2 * y + arrays["a"])
    weight = np.diff(head.weight, axis=0)[0] * np.geomspace(0.01, 100, 6)
    assert weight[0] == pytest.approx(2, rel=0.2)  # the penalty shrinks it
    assert weight[1:] == pytest.approx(0, abs=0.08)
    assert np.diff(head.logits(np.full((1, 6), 5.0))) == pytest.approx(0, abs=0.1)


def test_tuning_finds_one_useful_feature_among_more_features_than_samples():
    arrays = gaussian([[150, 40, 40, 150], [0] * 4, [500] * 4], m1=1, m2=0, d=300)
    (features, y, group), held = (arrays["features"], arrays["y"], 2 * arrays["y"] + arrays["a"]), 380
    head = dfr.retrain_last_layer(features[:held], y[:held], group[:held])
    assert np.mean(head.predict(features[held:]) == y[held:]) == pytest.approx(ndtr(1), abs=0.025)
    assert np.mean(head.weight[1] == 0) > 0.5


def test_data_like_cxr_is_diagnosed_by_its_worst_auc_too(tmp_path, capsys):
    arrays = gaussian([[0] * 4, [900, 0, 90, 90], [1000, 0, 500, 500]], m1=0.5, m2=0)
    np.savez(tmp_path / "cxr.npz", **arrays, logits=np.random.default_rng(0).normal(size=(3080, 2)))
    assert main(["diagnose", str(tmp_path / "cxr.npz"), "--json", "--out", str(tmp_path)]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["dfr_worst_auc"] == pytest.approx(ndtr(1), abs=0.03)
    assert record["base_worst_auc"] == pytest.approx(0.5, abs=0.04)
    assert record["base_worst_auc_se"] == pytest.approx((1501 / (12 * 1000 * 500)) ** 0.5, rel=0.25)
    assert diagnose(gaussian([[30] * 4] * 3)).base_worst_auc is None


def test_worker_processes_give_the_same_head(monkeypatch):
    arrays = gaussian([[30] * 4], d=40)
    given = arrays["features"], arrays["y"], 2 * arrays["y"] + arrays["a"]
    alone = dfr.retrain_last_layer(*given)
    monkeypatch.setattr(l1_fits, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr(l1_fits, "cpu_count", lambda: 2)
    assert np.array_equal(dfr.retrain_last_layer(*given).weight, alone.weight)


def test_many_classes_grouped_by_region_with_one_class_absent():
    random = np.random.default_rng(0)
    y, region = random.choice([0, 2, 3], 300), np.repeat([0, 1, -1], [200, 98, 2])
    features = 6 * np.eye(4)[y] + random.normal(size=(300, 4))
    head = dfr.retrain_last_layer(features, y, region)
    assert head.predict(6 * np.eye(4)[[0, 2, 3]]).tolist() == [0, 2, 3]
    assert head.predict(np.eye(4)[[1]] * 100) != 1


def test_a_group_of_one_skips_tuning_and_one_class_is_refused():
    arrays = gaussian([[30, 30, 1, 30]])
    features, y, group = arrays["features"], arrays["y"], 2 * arrays["y"] + arrays["a"]
    with pytest.warns(UserWarning, match="without tuning"):
        assert dfr.retrain_last_layer(features, y, group).c == 1
    with pytest.raises(InputError, match="two classes"):
        dfr.retrain_last_layer(features, 0 * y, group)


def test_the_unbalanced_form_learns_from_every_sample_and_is_scored_by_worst_auc():
    arrays = gaussian([[9, 0, 9, 0], [3000, 0, 200, 300], [2000, 0, 1000, 1000]], m1=0.5, m2=0)
    assert metrics(dataset(arrays, metric="auc"))["dfr_worst_auc"] == pytest.approx(ndtr(1), abs=0.03)
    features, y, a = (arrays[name][arrays["split"] == 1] for name in ("features", "y", "a"))
    head = dfr.retrain_last_layer(features, y, 2 * y + a, balanced=False)
    # Midway between the classes, the log odds are those of the samples. Balanced subsets would give log 2.
    assert np.diff(head.logits(np.full((1, 6), 5.0))) == pytest.approx(np.log(500 / 3000), abs=0.25)


@pytest.mark.parametrize(
    ("counts", "d", "correlated"),
    [([200] * 4, 2, True), ([300, 30, 15, 100], 40, True), ([25] * 4, 150, False)],
)
def test_m_is_unbiased_and_its_error_honest(counts, d, correlated):
    mixing = np.random.default_rng(1).normal(size=(d, d)) if correlated else np.eye(d)
    values, errors = [], []
    for seed in range(60):
        arrays = gaussian([counts], m1=2, m2=0, d=d, seed=seed)
        features = arrays["features"] / np.geomspace(0.01, 100, d) @ mixing
        m1, m2 = embedding_separability(features, arrays["y"], arrays["a"])
        values.append(m1.value)
        errors.append(m1.error)
        assert m2.value < 4 * m2.error
    assert np.mean(values) == pytest.approx(2, rel=0.1)
    assert 0.75 < np.mean(errors) / np.std(values) < 1.7


def test_m_with_an_empty_group_or_a_perfect_feature():
    arrays = gaussian([[2000, 0, 2000, 2000]])
    m1, m2 = embedding_separability(arrays["features"], arrays["y"], arrays["a"])
    assert (m1.value, m2.value) == pytest.approx((2, 4), rel=0.08)
    assert embedding_separability(arrays["features"], arrays["y"], arrays["y"]) == (None, None)
    assert embedding_separability(arrays["a"][:, None], arrays["y"], arrays["a"])[1].value == 1e6


@pytest.mark.parametrize(
    ("counts", "m1", "limit"),
    [
        (SKEWED, 2, "last_layer"),
        (SKEWED, 0.02, "features"),
        (SKEWED, 0.3, "both"),
        ([[500] * 4] * 3, 0.7, "features"),
        (SKEWED, 16, "neither"),
        ([[500] * 4] * 3, 3.3, "neither"),
        ([[500] * 4, [4] * 4, [4] * 4], 1, "unclear"),
    ],
)
def test_the_verdict(counts, m1, limit):
    assert diagnose(gaussian(counts, m1=m1)).limit == limit


def test_the_errors_match_the_spread_over_test_sets():
    fixed, results = gaussian([[200, 10, 10, 200], [30] * 4, [200] * 4]), []
    result = diagnose(fixed)
    for seed in range(1, 200):
        fresh = gaussian([[200] * 4], seed=seed)
        results.append(
            (result.head.predict(fresh["features"]) == fresh["y"]).reshape(4, -1).mean(axis=1).min()
        )
    assert result.dfr_wga.error == pytest.approx(np.std(results), rel=0.35)


@pytest.mark.parametrize(("kept", "scored"), [(None, 1864), ([0, 2], 3000), ([0, 1], 700), ([1, 2], 1480)])
def test_missing_splits_are_carved_out(kept, scored):
    arrays = gaussian(SKEWED)
    if kept:
        arrays = {name: values[np.isin(arrays["split"], kept)] for name, values in arrays.items()}
    else:
        del arrays["split"]
    result = diagnose(arrays)
    assert result.groups["dfr"].count.sum() == scored
    assert result.dfr_wga.value == pytest.approx(ndtr(2**0.5), abs=0.07)


def test_a_run_is_judged_by_its_own_logits_and_groups(tmp_path, capsys, monkeypatch):
    arrays = gaussian(SKEWED)
    data, follows_attribute = dataset(arrays), np.eye(2)[arrays["a"]]
    rows = np.flatnonzero(data.split > 0)
    for name, grouped in (("cells", data), ("regions", replace(data, grouping="attribute"))):
        path = tmp_path / name / "runs/r1/features.npz"
        save_features(path, arrays["features"][rows], follows_attribute[rows], grouped, rows)
    by_region = diagnose(tmp_path / "regions")
    assert by_region.groups["base"].accuracy.tolist() == [0.5, 0.5]
    assert by_region.group_names == list(data.attribute_names)
    monkeypatch.chdir(tmp_path)
    assert main(["diagnose", "cells/runs/r1"]) == 0
    assert (
        "The last layer is the limit: retraining it takes worst-group accuracy from 0.0%"
        in capsys.readouterr().out
    )
    assert (tmp_path / "r1_dfr_head.npz").exists()
    for mistake in (["cells/runs"], ["nowhere"], [str(path), "--out", str(path)]):
        assert main(["diagnose", *mistake]) == 2


@pytest.mark.parametrize("values", [[0, 1], [-1.0, 1.0], [False, True], ["0", "1"], [2, 10]], ids=str)
def test_the_saved_head_answers_in_the_labels_it_was_given(tmp_path, values):
    arrays = gaussian([[50] * 4] * 3, m1=30)
    y = np.array(values)[arrays["y"]]
    result = diagnose(arrays | {"y": y})
    result.head.save(tmp_path / "head.npz", result.class_names)
    with np.load(tmp_path / "head.npz") as head:
        assert (head["classes"][result.head.predict(arrays["features"])] == y).all()


def test_logits_that_cannot_be_matched_to_classes_are_refused():
    arrays = gaussian([[50] * 4] * 3)
    for logits, cause in ((np.eye(2)[1 - arrays["y"]], "in the order 0, 1"), (arrays["y"], "column_stack")):
        with pytest.raises(InputError, match=cause):
            diagnose(arrays | {"logits": logits})


def test_the_command_saves_a_usable_head_without_torch(tmp_path):
    arrays = gaussian(SKEWED)
    np.savez(tmp_path / "mine.npz", **arrays | {"y": np.array(["cat", "dog"])[arrays["y"]]})
    code = "import sys; from shiftlens.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    command = [sys.executable, "-c", code, "diagnose", "mine.npz", "--json", "--out", "heads"]
    record = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert record["base_wga"] < 0.6
    assert (record["m1"], record["m2"]) == pytest.approx((2, 4), rel=0.08)
    assert record["dfr_s_wga"] > 0.96
    with np.load(tmp_path / record["head"]) as head:
        predicted = head["classes"][(arrays["features"] @ head["weight"].T + head["bias"]).argmax(axis=1)]
    correct = (predicted == "dog") == arrays["y"]
    assert correct[arrays["split"] == 2].reshape(4, -1).mean(axis=1).min() == record["dfr_wga"]
