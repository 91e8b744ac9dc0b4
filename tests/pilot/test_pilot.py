import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import shiftlens as sl
from shiftlens import table
from shiftlens.cli import main
from shiftlens.pilot.design import Design
from shiftlens.table import TEST_COUNTS


def gaussian_samples(*counts_by_split):
    group = np.concatenate([np.repeat(range(4), counts) for counts in counts_by_split])
    y, a = np.divmod(group, 2)
    features = np.random.default_rng(0).normal(size=(len(y), 12))
    features[:, :2] += np.sqrt(2) * (2 * np.column_stack([y, a]) - 1)
    split = np.repeat(range(len(counts_by_split)), np.sum(counts_by_split, axis=1))
    return {"features": features, "y": y, "a": a, "split": split}


@pytest.mark.parametrize(
    "available",
    [
        [[3498, 184], [56, 1057]],
        [[60, 2], [0, 55]],
        [[10**5], [300], [9000]],
        np.arange(1000).reshape(50, 20),
    ],
)
def test_the_design_is_feasible_wide_and_varied(available):
    shape, available = np.shape(available), np.ravel(available)
    design = Design(sl.Groups.numbered(*shape), available, available, 48, seed=0, fix=False)
    as_is, balanced, *varied = runs = design.missing([], 1, balanced=True, check=None)
    counts = np.array([run.counts for run in varied])
    assert len({run.seed for run in runs}) == 48
    assert ((counts <= available) & (counts >= np.minimum(available, 3))).all()
    assert counts.sum(axis=1).max() >= 3.5 * counts.sum(axis=1).min()
    common = available > 50
    assert (np.log(counts[:, common] / counts.sum(axis=1, keepdims=True)).std(axis=0) > 0.15).all()
    assert (as_is.counts.tolist(), set(as_is.weights)) == (available.tolist(), {1})
    totals = (balanced.weights * balanced.counts)[available > 0]
    assert totals == pytest.approx(totals.mean(), rel=1e-3)


@pytest.mark.slow
def test_embeddings_to_a_plan_without_touching_the_test_split(tmp_path, capsys):
    samples = gaussian_samples([900, 200, 150, 700], [200] * 4, [77] * 4)
    samples["features"][samples["split"] == 2] *= -1  # scoring these would put every accuracy below a half
    np.savez(tmp_path / "data.npz", **samples)
    assert main(["pilot", str(tmp_path / "data.npz"), "--out", str(tmp_path / "out"), "--budget", "20"]) == 0
    runs, printed = sl.read_runs(tmp_path / "out" / "runs.csv"), capsys.readouterr().out
    assert (runs[TEST_COUNTS] == 200).all(axis=None)
    assert table.counts_of(runs)[-1].tolist() == [900, 200, 150, 700]
    assert runs["adjusted_accuracy"].iloc[-1] == pytest.approx(ndtr(np.sqrt(2)), abs=0.025)
    assert "With 20 more training samples" in printed


def test_a_table_without_validation_rows_holds_some_out(tmp_path, capsys):
    samples = gaussian_samples([399, 39, 24, 300], [0] * 4, [30] * 4)
    rows = pd.DataFrame(samples["features"]).add_prefix("x")
    rows["Espèce"] = np.array(["chat", "chien"])[samples["y"]]
    rows["Lieu"] = np.array(["dedans", "dehors"])[samples["a"]]
    rows["split"] = np.array(["train", "val", "test"])[samples["split"]]
    rows.to_csv(tmp_path / "mes données.csv", sep=";", decimal=",", index=False)
    flags = ["--label", "espèce", "--attribute", "Lieu", "--out", str(tmp_path), "--runs", "4", "--json"]
    assert main(["pilot", str(tmp_path / "mes données.csv"), *flags]) == 0
    printed = json.loads(capsys.readouterr().out)
    groups = pd.DataFrame(printed["groups"])[["have", "training", "evaluation", "test"]]
    assert groups.T.to_numpy().tolist() == [
        [399, 39, 24, 300],
        [266, 26, 16, 200],
        [133, 13, 8, 100],
        [30] * 4,
    ]
    assert "51 more of chat / dehors, 66 more of chien / dedans" in printed["notes"][0]
    assert main(["diagnose", str(tmp_path), "--json", "--out", str(tmp_path)]) == 0
    assert json.loads(capsys.readouterr().out)["m1"] == pytest.approx(2, abs=1)


@pytest.mark.parametrize("attribute", [["region", "sign"], []])
def test_several_attributes_or_none(people, pilot, attribute):
    frame = people((300, 200, 100, 100, 200, 300)).assign(sign=lambda rows: rows["noise"] > 0)
    plan = pilot(frame, attribute=attribute, runs=8).plan(50, cost={"yes": 2})
    assert plan.have.tolist() == frame.groupby(["answer", *attribute]).size().tolist()


def test_rows_that_a_model_chose_do_not_count_towards_evaluating_a_group(people, pilot):
    chosen = people((0, 0, 50, 0), seed=1).assign(shiftlens_pick="chosen")
    result = pilot(pd.concat([people((400, 200, 20, 300)), chosen], ignore_index=True))
    assert any("70 more of yes / north. Draw them at random" in note for note in result.notes)


@pytest.mark.parametrize("rare", [0, 1, 2])
def test_a_group_too_small_to_evaluate_is_named(people, pilot, rare):
    result = pilot(people((400, 200, rare, 300)), runs=6)
    assert f"{90 - rare} more of yes / north" in result.notes[0]
    plan = result.plan(100)
    assert np.isfinite([*plan.add, plan.paid_gain]).all()
    assert "nan" not in str(plan)


@pytest.mark.filterwarnings("ignore:.*no region")
def test_rows_without_an_attribute_are_trained_on_and_may_be_inferred(people, pilot, tmp_path):
    truth, calls = people((600, 300, 300, 600)), []
    frame = truth.assign(region=truth["region"].where(truth.index % 3 == 0))

    def spy(train, evaluation, seed):
        calls.append((train["region"].isna().sum(), evaluation["region"].isna().sum()))
        return evaluation["answer"]

    plain = pilot(frame, spy, infer_attributes=False)
    assert (plain.groups["have"].sum(), set(plain.runs["untagged"]), calls[0]) == (600, {1200}, (1200, 0))
    inferred = pilot(frame, spy, infer_attributes=True)
    assert inferred.groups["have"].sum() == 1800
    assert inferred.groups["evaluation"].equals(plain.groups["evaluation"])
    guesses = pd.read_csv(tmp_path / "pilot" / "inferred_attributes.csv")
    really = (guesses["attribute"].to_numpy() == truth["region"][guesses["row"]]).mean()
    assert int(inferred.notes[0].split("Held out, ")[1][:2]) / 100 == pytest.approx(really, abs=0.06)


def test_new_validation_rows_wait_for_a_new_folder(people, pilot):
    parts = [people(seed=seed).assign(split=split) for seed, split in enumerate(("train", "val", "val"))]
    assert pilot(pd.concat(parts[:2])).groups["evaluation"].tolist() == [600, 90, 90, 300]
    again = pilot(pd.concat(parts))
    assert (again.sweep.finished, again.notes[0][:30]) == (0, "1,080 new validation rows are ")


def test_rows_of_one_unit_are_held_out_together(people, pilot):
    frame, shared = people().assign(patient=lambda rows: rows.index // 4), []

    def spy(train, evaluation, seed):
        shared.append(set(train["patient"]) & set(evaluation["patient"]))
        return evaluation["answer"]

    pilot(frame, spy, split_by="patient")
    assert len(shared) > 4
    assert not any(shared)


@pytest.mark.parametrize(
    ("change", "settings", "cause"),
    [
        (
            lambda s: (
                {name: np.repeat(values, 9, axis=0) for name, values in s.items()}
                | {"a": np.arange(5400) % 501}
            ),
            {},
            "up to 1,000 groups",
        ),
        (lambda s: s | {"y": s["y"] + (s["split"] == 2)}, {}, "No training row has the class 2"),
        (lambda s: {name: values[::30] for name, values in s.items()}, {}, "needs 24 rows"),
        (lambda s: s, {"evaluate_on": "test"}, "test split alone"),
        (lambda s: s, {"n": 100}, "sets n"),
        (lambda s: s, {"runs": 0}, "4 to 1,000"),
        (lambda s: s, {"epoks": 3}, "did you mean epochs"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_data_that_cannot_be_piloted_is_refused_before_training(tmp_path, change, settings, cause):
    np.savez(tmp_path / "data.npz", **change(gaussian_samples([50] * 4, [50] * 4, [50] * 4)))
    with pytest.raises(sl.InputError, match=cause):
        sl.run_pilot(tmp_path / "data.npz", tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()
