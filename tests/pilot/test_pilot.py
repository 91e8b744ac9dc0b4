import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import shiftlens as sl
from shiftlens.cli import main
from shiftlens.pilot.mixes import informative_counts
from shiftlens.pilot.run import run_pilot
from shiftlens.table import COUNTS, TEST_COUNTS


def gaussian_samples(*counts_by_split):
    group = np.concatenate([np.repeat(range(4), counts) for counts in counts_by_split])
    y, a = np.divmod(group, 2)
    features = np.random.default_rng(0).normal(size=(len(y), 12))
    features[:, :2] += np.sqrt(2) * (2 * np.column_stack([y, a]) - 1)
    split = np.repeat(range(len(counts_by_split)), np.sum(counts_by_split, axis=1))
    return {"features": features, "y": y, "a": a, "split": split}


@pytest.mark.parametrize("available", [[3498, 184, 56, 1057], [30, 2, 0, 25], [10**6] * 4])
def test_the_design_is_feasible_wide_and_varied(available):
    counts = informative_counts(np.array(available), runs=36, largest=4000, seed=0)
    sizes = counts.sum(axis=1)
    assert ((counts <= available) & (counts >= np.minimum(available, 3))).all()
    assert sizes.max() >= 3.5 * sizes.min()
    assert np.ptp(sl.Mix.from_counts(counts).beta) > 0.4


def test_embeddings_to_a_ceiling_without_touching_the_test_split(tmp_path, capsys):
    samples = gaussian_samples([900, 200, 150, 700], [200] * 4, [77] * 4)
    samples["features"][samples["split"] == 2] *= -1  # scoring these would put every accuracy below a half
    np.savez(tmp_path / "data.npz", **samples)
    assert main(["pilot", str(tmp_path / "data.npz"), "--out", str(tmp_path / "out"), "--budget", "20"]) == 0
    runs, printed = sl.read_runs(tmp_path / "out" / "runs.csv"), capsys.readouterr().out
    assert (runs[TEST_COUNTS] == 200).all(axis=None)
    ceiling = float(printed.split("interval\n")[1].split("%")[0]) / 100
    assert ceiling == pytest.approx(ndtr(np.sqrt(2)), abs=0.025)
    assert "is large enough" not in printed
    assert "--have 900,200,150,700" in printed


def test_a_table_without_validation_rows_is_cross_validated(tmp_path, capsys):
    samples = gaussian_samples([400, 40, 25, 300], [0] * 4, [30] * 4)
    table = pd.DataFrame(samples["features"]).add_prefix("x")
    table["Espèce"] = np.array(["chat", "chien"])[samples["y"]]
    table["Lieu"] = np.array(["dedans", "dehors"])[samples["a"]]
    table["split"] = np.array(["train", "val", "test"])[samples["split"]]
    table.to_csv(tmp_path / "mes données.csv", sep=";", decimal=",", index=False)
    flags = [
        "--label",
        "espèce",
        "--attribute",
        "Lieu",
        "--out",
        str(tmp_path),
        "--runs",
        "15",
        "--budget",
        "60",
    ]
    assert main(["pilot", str(tmp_path / "mes données.csv"), *flags]) == 0
    runs = sl.read_runs(tmp_path / "runs.csv")
    assert runs.groupby("fold")[TEST_COUNTS].first().sum().tolist() == [400, 40, 25, 300]
    assert runs[COUNTS].max().tolist() == [320, 32, 20, 240]
    assert "chien    dedans        25" in capsys.readouterr().out
    assert main(["diagnose", str(tmp_path), "--json", "--out", str(tmp_path)]) == 0
    assert json.loads(capsys.readouterr().out)["m1"] == pytest.approx(2, abs=1)


@pytest.mark.parametrize(
    ("change", "settings", "cause"),
    [
        (lambda s: s | {"y": s["y"] + s["a"]}, {}, "positive-label"),
        (lambda s: s | {"a": s["a"] + s["y"]}, {}, "two attribute values"),
        (lambda s: s | {"a": s["a"] * s["y"]}, {}, "Group 01 .* Label some evaluation data"),
        (lambda s: s, {"evaluate_on": "test"}, "test split alone"),
        (lambda s: s, {"n": 100}, "sets n"),
    ],
)
def test_data_that_cannot_be_piloted_is_refused_before_training(tmp_path, change, settings, cause):
    np.savez(tmp_path / "data.npz", **change(gaussian_samples([50] * 4, [50] * 4, [50] * 4)))
    with pytest.raises(sl.InputError, match=cause):
        run_pilot(tmp_path / "data.npz", tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()
