"""The pilots that release bce5a3f stored open whole, resume, plan, and have their saved plans checked.

Only what was stored is compared. Forecasts and new plans are fitted again, and are free to change.
"""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import shiftlens as sl
from shiftlens.cli import main

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning")]

RELEASE = Path(__file__).with_name("bce5a3f")
EXPECTED = json.loads((RELEASE / "expected.json").read_bytes())["pilots"]
TABLE = {"label": "outcome", "attribute": "region", "workers": 1, "learner": LogisticRegression()}
CALLS = {
    "fixed": {"fix": True},
    "tuned": {"fix": False, "runs": 8},
    "weights_alone": {"fix": False},
    "floor": {"fix": True, "runs": 8},
    "two_rounds": {"fix": True, "runs": 8, "data": "grown.csv"},
    "chosen": {"fix": True, "runs": 8, "data": "labelled.csv"},
    "unfinished": {"fix": True, "runs": 8, "learner": "stored_learners.py:chances"},
    "elsewhere": {"fix": True, "runs": 8, "learner": None, "design_only": True},
}
FINISHED = ["fixed", "tuned", "weights_alone", "floor", "two_rounds", "chosen"]
KEPT = r"^(purpose|round|seed|(n|n_test|acc|unfixed|weight)_\d\d)$"
COLLECTED = [20, 80, 80, 20]  # in grown.csv


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "release", ignore=shutil.ignore_patterns("models")))
    with tarfile.open("pilots.tar.xz") as archive:
        archive.extractall(filter="data")


def resume(folder, **changes):
    settings = {"data": "people.csv"} | TABLE | CALLS[folder] | changes
    return sl.run_pilot(settings.pop("data"), f"pilots/{folder}", **settings)


def released(file):
    """A file as the release wrote it, whatever has happened to the folder since."""
    with tarfile.open(RELEASE / "pilots.tar.xz") as archive:
        return (pd.read_csv if file.endswith(".csv") else json.load)(archive.extractfile(f"pilots/{file}"))


def require_runs(runs, then, more=False):
    """The released runs, by id, with their counts, weights and accuracies, and perhaps `more`."""
    runs, then = runs.set_index("run_id"), then.set_index("run_id").filter(regex=KEPT).sort_index()
    found = (runs.loc[then.index] if more else runs.sort_index())[then.columns]
    pd.testing.assert_frame_equal(found, then, check_dtype=False)


def require_evaluation(pilot, folder):
    scores = pilot.scores(EXPECTED[folder]["run"])
    assert scores.index.tolist() == EXPECTED[folder]["evaluated"]
    np.testing.assert_allclose(scores["yes"][:8], EXPECTED[folder]["chance_of_yes"], atol=1e-6)


@pytest.mark.parametrize("folder", FINISHED)
def test_a_folder_opens_whole_and_trains_nothing(folder):
    then = released(f"{folder}/runs.csv")
    require_runs(sl.read_runs(f"pilots/{folder}"), then)
    for _ in range(2):  # the first call may migrate the folder
        pilot = resume(folder)
        assert (pilot.sweep.finished, pilot.sweep.failed) == (0, {})
        assert pilot.groups[["have", "training", "evaluation"]].to_dict("list") == EXPECTED[folder]["groups"]
        require_runs(pilot.runs, then)
        require_runs(sl.read_runs(f"pilots/{folder}"), then)
        require_evaluation(pilot, folder)


@pytest.mark.parametrize("folder", FINISHED)
def test_a_folder_is_planned_from_without_piloting_again(folder, capsys):
    assert main(["plan", f"pilots/{folder}", "--budget", "100", "--json"]) == 0
    plan = json.loads(capsys.readouterr().out)
    assert plan["have"] == EXPECTED[folder]["groups"]["have"]
    assert sum(plan["add"]) <= 100
    require_runs(sl.read_runs(f"pilots/{folder}"), released(f"{folder}/runs.csv"))


@pytest.mark.parametrize("folder", ["fixed", "tuned", "weights_alone", "floor"])
def test_a_saved_plan_waits_and_is_checked_on_grown_data(folder):
    plan = released(f"{folder}/plan.json")
    assert resume(folder).check is None
    pilot = resume(folder, data="grown.csv")
    check = pilot.check
    assert (check.metric, check.promised) == (plan["metric"], pytest.approx(plan["forecast"][plan["metric"]]))
    assert check.table["planned"].tolist() == plan["add"]
    assert check.table["collected"].tolist() == COLLECTED
    assert check.verdict in ("held", "cannot tell")  # the new rows come from the same source
    require_runs(pilot.runs[pilot.runs["round"] == 1], released(f"{folder}/runs.csv"))
    require_evaluation(pilot, folder)


def test_a_plan_with_tuned_weights_is_checked_with_them():
    """The run lacks the evaluation rows, so it is each group's share of the loss that must be the plan's."""
    pilot, planned = resume("tuned", data="grown.csv"), np.array(released("tuned/plan.json")["weights"])
    run = pilot.runs[pilot.runs["purpose"] == "check"]
    (weights,), (counts,) = (run.filter(regex=rf"^{name}_\d\d$").to_numpy(float) for name in ("weight", "n"))
    found, wanted = weights * counts, planned * pilot.groups["have"].to_numpy()
    assert np.ptp(planned) > 0.1
    np.testing.assert_allclose(found / found.sum(), wanted / wanted.sum(), rtol=0.01)


def test_a_saved_plan_does_not_hold_on_wrong_labels():
    old, grown = pd.read_csv("people.csv"), pd.read_csv("grown.csv")
    new = grown[len(old) :]
    pd.concat([old, new.assign(outcome=new["outcome"].map({"no": "yes", "yes": "no"}))]).to_csv(
        "wrong.csv", index=False
    )
    assert resume("fixed", data="wrong.csv").check.verdict == "did not hold"


@pytest.mark.parametrize("folder", ["two_rounds", "chosen"])
def test_a_checked_plan_keeps_its_promise_and_its_measurements(folder):
    (then,), (now,) = released(f"{folder}/checks.json")["checks"], resume(folder).checks
    for name in ("round", "plan", "metric", "promised", "measured"):
        assert now[name] == pytest.approx(then[name]), name
    now, then = (
        pd.DataFrame(own["groups"])[["group", "planned", "collected", "measured"]] for own in (now, then)
    )
    pd.testing.assert_frame_equal(now, then, check_dtype=False)


def test_an_edited_learner_is_seen():
    pilot, then = resume("floor", learner=LogisticRegression(C=0.001)), released("floor/runs.csv")
    assert pilot.sweep.finished == len(pilot.runs) > 0
    assert not set(pilot.runs["run_id"]) & set(then["run_id"])
    pilot = resume("floor")
    assert pilot.sweep.finished == 0
    require_runs(pilot.runs, then)


def test_an_interrupted_pilot_trains_only_what_is_missing():
    pilot, then = resume("unfinished"), released("unfinished/runs.csv")
    assert (len(then), pilot.sweep.finished, len(pilot.runs)) == (5, 3, 8)
    require_runs(pilot.runs, then, more=True)
    assert pilot.scores(then["run_id"][0]).index.tolist() == EXPECTED["fixed"]["evaluated"]
    assert resume("unfinished").sweep.finished == 0


@pytest.mark.parametrize("pilot_first", [False, True])
def test_a_design_imports_and_completes(pilot_first):
    if pilot_first:
        assert resume("elsewhere").waiting == 4
        waiting = set(pd.read_csv("pilots/elsewhere/design.csv")["run"])
        assert waiting == {file.stem for file in Path("pilots/late_predictions").iterdir()}
    require_runs(sl.read_runs("pilots/elsewhere"), released("elsewhere/runs.csv"))
    shutil.copytree("pilots/late_predictions", "pilots/elsewhere/predictions", dirs_exist_ok=True)
    assert main(["import", "pilots/elsewhere"]) == 0

    pilot, completed = resume("elsewhere"), released("completed_runs.csv")
    assert (pilot.waiting, len(pilot.runs)) == (0, 8)
    require_runs(pilot.runs, released("elsewhere/runs.csv"), more=True)
    # The offsets of the late runs are fitted now, so only their figures before the fix must agree.
    require_runs(pilot.runs, completed.drop(columns=completed.filter(regex="^acc_").columns))
    pd.testing.assert_frame_equal(
        pd.read_csv("pilots/elsewhere/evaluation.csv"), released("elsewhere/evaluation.csv")
    )
