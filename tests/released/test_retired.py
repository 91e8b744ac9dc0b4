"""Functions of a release that the package no longer uses still give their results."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from shiftlens.analysis.ensemble import outcomes
from shiftlens.analysis.measurements import forecast_table
from shiftlens.analysis.offers import four_numbers
from shiftlens.analysis.typical_shifts import shift_curves
from shiftlens.training.diagnosis_inputs import own_predictions

from shiftlens import bundled, groups, read_runs, run_pilot
from shiftlens.datasets import DataSettings, columns, own, read_data
from shiftlens.errors import InputError
from shiftlens.table.query import is_binary


def test_what_moved_or_was_renamed_does_its_work_under_its_old_name():
    from shiftlens.runs.plan import Plan, PlannedRun, make_plan

    from shiftlens.datasets.columns import encode

    codes, names = encode(pd.Series(["10", "9", "10"]))
    assert (codes.tolist(), names) == ([1, 0, 1], ("9", "10"))
    plan = make_plan([{"method": "linear_probe", "encoder": "pixels", "n": 100}] * 2)
    assert (type(plan), list(map(type, plan.runs))) == (Plan, [PlannedRun])
    with pytest.raises(ImportError, match="never_there"):
        from shiftlens.runs.plan import never_there  # noqa: F401


def test_a_module_that_was_joined_to_another_is_still_an_attribute_of_its_package():
    program = "from shiftlens import datasets; assert datasets.text.has_negation('Never again')"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_group_helpers():
    assert groups.group_names() == ["00", "01", "10", "11"]
    assert groups.group_names(11, 2)[-1] == "10_1"
    assert groups.group_index([0, 4], [2, 1], 3).tolist() == [2, 13]
    assert groups.per_group("n", {"11": 4, "00": 1, "01": 2, "10": 3}).tolist() == [1, 2, 3, 4]
    assert four_numbers("cost", 2).tolist() == [2, 2, 2, 2]
    assert is_binary(pd.DataFrame({"n_00": [1, 1], "n_20": [None, 3]})).tolist() == [True, False]


def test_outcomes_and_their_table():
    six = outcomes(norm.ppf([[0.9], [0.8], [0.7], [0.6]])).T
    row = forecast_table(np.array([[1.0, 2, 3, 4]]), np.stack([six, six - 0.1, six + 0.1])).iloc[0]
    wanted = {"n_10": 3, "acc_01": 0.8, "adjusted_accuracy_high": 0.85, "worst_group_accuracy_low": 0.5}
    assert dict(row[list(wanted)]) == pytest.approx(wanted)


def test_shift_curves_take_one_experiment():
    runs = read_runs(bundled.DATA / "results" / "waterbirds_shifts.csv")
    assert [curve.shift for curve in shift_curves(runs.query("method == 'erm'"), False)] == [*groups.SHIFTS]
    with pytest.raises(InputError, match="select one"):
        shift_curves(runs)


def test_a_table_is_read_in_the_released_steps(tmp_path):
    rows = pd.DataFrame({"label": ["b", "a"] * 20, "attribute": list("xxyy") * 10, "size": np.arange(40) / 7})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    settings = DataSettings(dataset="feature_table", data_path=str(tmp_path))
    whole = own.feature_table(settings)
    table = columns.read_own_table(columns.own_path(settings), settings)
    for data in (whole, columns.labelled_dataset(whole.inputs, table, settings)):
        assert data.group.tolist() == [2, 0, 3, 1] * 10
    assert own_predictions({"logits": np.eye(2)[whole.y]}, whole).tolist() == [1, 0] * 20


def test_the_earlier_pilots_parts_that_take_plain_values(tmp_path):
    from shiftlens.pilot import folder, history, identity, ledger, scoring

    y = np.array([0, 0, 1, 1])
    truth = scoring.Evaluation(groups.Groups(("a", "b")), ("a", "b"), y, y, np.array([True, False] * 2))
    scores = truth.score(["a", "b", "b", "b"])
    assert (scores.results["adjusted_accuracy"], scores.held_back) == (
        0.75,
        {"right": [1, 1], "rows": [1, 1]},
    )
    assert identity.identity_of({"C": 1}) == identity.identity_of({"C": 1}) != identity.identity_of({"C": 2})

    rows = pd.DataFrame({"label": ["b", "a"] * 40, "size": np.arange(80) / 7})
    pilot = run_pilot(rows, tmp_path, runs=4)
    assert ledger.publish(tmp_path)["run_id"].tolist() == pilot.runs["run_id"].tolist()
    found = history.earlier_evaluation(read_data(rows), tmp_path, folder.read(tmp_path / folder.STATE))
    assert found.tolist() == pilot.scores().index.tolist()
