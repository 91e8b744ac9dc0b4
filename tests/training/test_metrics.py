from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from shiftlens import datasets
from shiftlens.datasets import TEST, TRAIN, Features
from shiftlens.training.metrics import accuracy_metrics, separability_metrics, warnings_for


def test_the_four_averages_are_different_numbers(vectors):
    rows = vectors.rows(TRAIN)
    metrics = accuracy_metrics(vectors.group[rows] != 2, vectors, rows, train_rows=np.arange(380, 420))
    assert metrics["adjusted_accuracy"] == 0.75
    assert metrics["worst_group_accuracy"] == 0
    assert metrics["test_accuracy"] == pytest.approx(580 / 600)
    assert metrics["train_weighted_accuracy"] == 0.5
    assert metrics["n_test_10"] == 20


@pytest.mark.parametrize("split", [TRAIN, TEST], ids=["skewed", "balanced"])
def test_separability_finds_the_true_gaps_at_any_mix_and_scale(vectors, split):
    rows = vectors.rows(split)
    metrics = separability_metrics(vectors.inputs.values[rows], vectors, rows)
    assert list(metrics.values()) == pytest.approx([2, 2, 4, 4], rel=0.12)
    scaled = separability_metrics(10 * vectors.inputs.values[rows], vectors, rows)
    assert scaled["label_distance"] == pytest.approx(10 * metrics["label_distance"], rel=1e-4)
    assert scaled["label_separability"] == pytest.approx(metrics["label_separability"], rel=1e-4)


def test_wide_noise_has_a_distance_but_no_separability(vectors):
    noise = np.random.default_rng(0).normal(size=(len(vectors.y), 1000))
    rows = vectors.rows(TEST)
    metrics = separability_metrics(noise[rows], replace(vectors, inputs=Features(noise)), rows)
    assert metrics["label_distance"] > 1.4
    assert abs(metrics["label_separability"]) < 0.2


def test_a_model_near_chance_or_on_one_class_is_called_out(vectors):
    rows = vectors.rows(TEST)
    assert warnings_for(vectors.y[rows], vectors, rows) == []
    assert "one class (yes)" in warnings_for(np.ones(len(rows), dtype=int), vectors, rows)[0]
    assert "near chance" in warnings_for(vectors.a[rows], vectors, rows)[0]


def test_civilcomments_is_also_scored_on_each_identity_as_in_wilds(tmp_path):
    identities = ["male", "female", "LGBTQ", "christian", "muslim", "other_religions", "black", "white"]
    comments = pd.DataFrame(dict.fromkeys(identities, 0.0), index=range(5)).assign(
        comment_text="text",
        split="test",
        toxicity=[1, 1, 1, 0, 0],
        black=[1, 1, 0, 1, 0],
        female=[1, 0, 1, 0, 0],
    )
    comments.to_csv(tmp_path / "all_data_with_identities.csv")
    data = datasets.load(datasets.DataSettings(dataset="civilcomments", data_path=tmp_path))
    scores = accuracy_metrics(np.array([1, 0, 1, 1, 0], bool), data, np.arange(5), np.arange(5))
    assert len(data.overlapping) == 16
    assert {name: value for name, value in scores.items() if name.startswith("overlap")} == {
        "overlap_acc_black_toxic": 0.5,
        "overlap_acc_black_not_toxic": 1,
        "overlap_acc_female_toxic": 1,
        "overlap_wga": 0.5,
    }
