"""A program that puts a pilot together from the parts of commit 95fed6b. It also passes at that commit."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from shiftlens.pilot.attributes import place_untagged
from shiftlens.pilot.check import check_plan
from shiftlens.pilot.design import first_runs
from shiftlens.pilot.estimators import Estimator
from shiftlens.pilot.learners import Function, Learner
from shiftlens.pilot.probe import FixedFeatures, Probe, width_of
from shiftlens.pilot.released import take_over
from shiftlens.pilot.request import read_request
from shiftlens.pilot.rounds import Round, Tally
from shiftlens.pilot.rows import Rows, choose_evaluation
from shiftlens.pilot.workers import Failure, Workers
from sklearn.linear_model import LogisticRegression

import shiftlens as sl
from shiftlens.datasets import TEST, read_data
from shiftlens.pilot import folder, history, ledger
from shiftlens.pilot.advice import measured_remedy
from shiftlens.pilot.elsewhere import import_predictions

HERE = Path(__file__).parent
OPTIONS = {"device": None, "plugins": (), "notebook": None, "progress": False}
ACCURACIES = ["acc_00", "acc_01", "acc_10", "acc_11"]


def people(n=600, seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=n)
    a = np.where(random.random(n) < 0.75, y, 1 - y)
    return pd.DataFrame(
        {"u": random.normal(2.0 * y), "v": random.normal(4.0 * a), "label": y, "attribute": a}
    )


def by_hand(train, evaluation, seed):
    model = LogisticRegression().fit(train[["u", "v"]], train["label"], sample_weight=train["weight"])
    return model.predict(evaluation[["u", "v"]])


def rows_of(data):
    return Rows.of(data, *choose_evaluation(data, None, None))


def assembled(frame, out, given=None, runs=4, design_only=False, **settings):
    request, tally = read_request(frame, out, settings, (), OPTIONS), Tally()
    rows, width = rows_of(request.data), width_of(request.data)
    [learner] = request.learners(given, design_only, width)
    with folder.locked(out), Workers(1, None) as workers:
        state = history.begin_round(rows, [learner], False, out, {}, ())
        folder.write(out / folder.STATE, state | {"have": rows.have.tolist(), "width": width})
        Round(learner, ledger.ledgers_of(out)[0], rows, runs, 0, None).carry_out(workers, tally, False)
        return ledger.publish(out), tally


@pytest.mark.parametrize("given", [None, LogisticRegression(), by_hand])
def test_the_parts_make_what_run_pilot_makes(given, tmp_path):
    runs, tally = assembled(people(), tmp_path / "parts", given)
    whole = sl.run_pilot(people(), tmp_path / "whole", learner=given, runs=4).runs
    same = [*ACCURACIES, "n_00", "weight_01", "purpose", "dataset", "weighting"] + ["run_id"] * (
        given is None
    )
    pd.testing.assert_frame_equal(runs[same], whole[same])
    assert (tally, assembled(people(), tmp_path / "parts", given)[1]) == (Tally(4), Tally(skipped=4))


@pytest.mark.slow
def test_the_parts_train_a_network(tmp_path):
    runs, tally = assembled(people(), tmp_path, method="erm", epochs=20, lr=0.03)
    assert tally == Tally(4)
    assert runs["adjusted_accuracy"].iloc[-1] > 0.75


def test_the_parts_write_a_design_that_imports(tmp_path):
    assert assembled(people(), tmp_path, design_only=True)[1] == Tally(waiting=4)
    asked = pd.read_csv(tmp_path / "evaluation.csv")
    for name in pd.read_csv(tmp_path / "design.csv")["predictions"]:
        asked.assign(prediction=1).to_csv(tmp_path / name, index=False)
    assert import_predictions(tmp_path).finished == 4
    assert sl.read_runs(tmp_path)[ACCURACIES].to_numpy().tolist() == [[0, 0, 1, 1]] * 4


def test_each_learner_predicts_as_scikit_learn_does(tmp_path):
    frame = people()
    rows = rows_of(data := read_data(frame))
    train, weights = rows.draw(first_runs(rows.available, rows.whole, (2, 2), 4, 0)[-1])
    expected = by_hand(frame.iloc[train].assign(weight=weights), frame.iloc[rows.evaluated], 0)
    features = FixedFeatures({"method": "linear_probe", "encoder": "features", "C": 1}, data, tmp_path, None)
    for learner in (
        Function(by_hand, frame),
        Estimator(LogisticRegression(), data, None),
        Probe(features, data),
    ):
        assert np.mean(learner.job(rows, train, weights, 0)().astype(int) == expected) > 0.98
    assert features.data(rows).inputs.values[rows.used] == pytest.approx(frame[["u", "v"]].to_numpy())
    assert features.prepared(rows)[rows.trainable].std(axis=0) == pytest.approx(1, abs=0.01)
    learner.save_for_diagnosis(rows, tmp_path, named=False, source=frame)
    assert read_data(tmp_path / "features.npz").y.tolist() == frame["label"].tolist()
    fewer = rows.cut_to([5, 6, 7, 8]).used_data(TEST)
    assert (len(fewer.y), len(fewer.rows(TEST))) == (26 + len(expected), len(expected))


def test_a_learner_of_ones_own_is_scored_and_kept_in_a_ledger(tmp_path):
    class Constant(Learner):
        def job(self, rows, train, weights, seed):
            return lambda: ["1" if seed else "maybe"] * len(rows.evaluated)

    rows = rows_of(read_data(people()))
    book = ledger.Ledger(tmp_path, rows.data.groups, {"settings_id": "mine"}, ["first"], None)
    runs = [book.named(run, 0) for run in first_runs(rows.available, rows.whole, (2, 2), 2, 0)]
    (_, failure), (run, scores) = Constant().train(runs, rows, Workers(1, None))
    assert isinstance(failure, Failure) and "'maybe' is not one of the classes" in failure.reason
    (tmp_path / "runs").mkdir()
    ledger.store(tmp_path, run.columns, scores)
    assert book.table()[["run_id", *ACCURACIES]].to_numpy().tolist() == [[run.id, 0, 0, 1, 1]]
    assert replace(book, pools=["other"]).records() == []


@pytest.mark.filterwarnings("ignore:.*may be worst")
def test_a_pilots_folder_is_read_and_checked_through_its_ledger(tmp_path):
    first = sl.run_pilot(people(), tmp_path, runs=6)
    assert measured_remedy(ledger.ledgers_of(tmp_path)[0]) in first.notes
    first.plan(200, save=True)
    second = sl.run_pilot(pd.concat([people(), people(200, seed=1)]), tmp_path, runs=6)
    [book] = ledger.ledgers_of(tmp_path)
    assert book.table()["run_id"].tolist() == second.runs["run_id"].tolist()
    assert replace(book, pools=book.pools[:1]).table()["run_id"].tolist() == first.runs["run_id"].tolist()
    assert (book.choosing_half()["n_test_00"] == (second.runs["n_test_00"] + 1) // 2).all()
    check = check_plan(folder.read(tmp_path / folder.PLAN), book, second.groups["have"].to_numpy())
    assert check.record() == second.check.record()


@pytest.mark.filterwarnings("ignore:.*no attribute")
def test_untagged_rows_are_placed(tmp_path):
    frame = people().assign(attribute=lambda rows: rows["attribute"].mask(rows.index >= 400))
    request = read_request(frame, tmp_path, {}, (), OPTIONS)
    rows, _ = place_untagged(rows_of(request.data), request, True, True)
    assert np.mean(rows.used_data().a[400:] == people()["attribute"][400:]) > 0.9


def test_the_first_releases_folder_is_taken_over(tmp_path):
    out = shutil.copytree(HERE / "3917336" / "pilot", tmp_path / "pilot")
    found = take_over(read_request(HERE / "3917336" / "embeddings.npz", out, {}, (), OPTIONS), 6, 120, 1)
    stored = sl.read_runs(out)
    assert found.settings_ids == stored["settings_id"].unique().tolist()
    assert len(found.evaluated) == stored.filter(like="n_test_").iloc[0].sum()
