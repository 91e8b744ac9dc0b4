"""The pilots that release 95fed6b stored open whole, plan, and have their saved plans checked."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import shiftlens as sl
from shiftlens.cli import main
from shiftlens.pilot.elsewhere import import_predictions

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning")]

RELEASE = Path(__file__).with_name("95fed6b")
EXPECTED = json.loads((RELEASE / "expected.json").read_bytes())
TABLE = {"label": "outcome", "attribute": "region", "runs": 8, "workers": 1}
FLAGS = ["--label", "outcome", "--attribute", "region", "--runs", "8", "--workers", "1"]
NETWORK = {"method": "erm", "image_size": 8, "hidden": 8, "epochs": 10, "lr": 0.003, "batch_size": 16}
FOREST = RandomForestClassifier(n_estimators=10, random_state=0)
CALLS = {
    "estimator": ("grown.csv", TABLE | {"learner": "mine.py:model"}),
    "function": ("people.csv", TABLE | {"learner": "mine.py:fn"}),
    "elsewhere": ("people.csv", TABLE | {"design_only": True}),
    "network": ("photos", NETWORK | {"encoders": ["pixels"], "runs": 4, "workers": 1, "device": "cpu"}),
    "probe": ("numbered.csv", TABLE),
    "two_learners": ("people.csv", TABLE | {"learner": LogisticRegression()}),
}
HAVE = {"estimator": [260, 170, 170, 200], "network": [24, 16, 16, 24]}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "release"))


def resume(folder):
    data, settings = CALLS[folder]
    return sl.run_pilot(data, folder, **settings)


def printed(capsys, *arguments):
    assert main([*arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def require_runs(runs, released):
    """The released runs, by id, with their counts and accuracies."""
    released, runs = pd.DataFrame.from_dict(released, "index").sort_index(), runs.set_index("run_id")
    found = runs[released.columns].sort_index()
    pd.testing.assert_frame_equal(found, released, check_dtype=False, check_names=False)


def require_check(check, released, trained_alike=True):
    """What was stored and what is measured are exact. The forecast is fitted again, and is free to change."""
    names = {"metric", "promised", "held", "group", "planned", "collected"}
    for now, then in zip([check, *check["groups"]], [released, *released["groups"]], strict=True):
        for name in then.keys() & (names | {"measured"} if trained_alike else names):
            assert now[name] == pytest.approx(then[name], abs=1e-9), (then.get("group"), name)


@pytest.mark.parametrize("folder", CALLS)
def test_a_folder_opens_whole(folder):
    before = sl.read_runs(folder)
    require_runs(before, EXPECTED[folder]["runs"])
    pilot = resume(folder)
    assert (pilot.sweep.finished, pilot.sweep.failed) == (0, {})
    assert pilot.sweep.skipped == len(before)
    assert pilot.groups["have"].tolist() == HAVE.get(folder, [240, 90, 90, 180])
    require_runs(pilot.runs, EXPECTED[folder]["runs"])
    require_runs(sl.read_runs(folder), EXPECTED[folder]["runs"])
    kept = ["purpose", "round", "seed", *before.filter(regex=r"^weight_\d\d$")]
    before, after = (runs.set_index("run_id").sort_index()[kept] for runs in (before, sl.read_runs(folder)))
    pd.testing.assert_frame_equal(after, before, check_dtype=False)
    assert resume(folder).sweep.finished == 0


@pytest.mark.parametrize("folder", CALLS)
def test_a_folder_is_planned_from_without_piloting_again(folder, capsys):
    plan = printed(capsys, "plan", folder, "--budget", "100")
    assert plan["have"] == HAVE.get(folder, [240, 90, 90, 180])
    assert sum(plan["add"]) <= 100
    assert 0 < plan["worst_group_accuracy"] <= plan["adjusted_accuracy"] < 1
    require_runs(sl.read_runs(folder), EXPECTED[folder]["runs"])


def test_a_checked_plan_keeps_its_verdict():
    require_check(resume("estimator").check.record(), EXPECTED["estimator"]["check"])


@pytest.mark.parametrize(("data", "held"), [("grown.csv", True), ("mislabelled.csv", False)])
def test_a_saved_plan_is_checked_on_grown_data(data, held, capsys):
    pilot = printed(capsys, "pilot", data, "--out", "function", "--learner", "mine.py:fn", *FLAGS)
    assert pilot["check"]["held"] is held
    require_check(pilot["check"], EXPECTED["function"][data])
    runs = sl.read_runs("function")
    require_runs(runs[runs["round"] == 1], EXPECTED["function"]["runs"])


def test_a_saved_plan_waits_while_the_data_has_not_grown():
    assert resume("function").check is None
    pilot = sl.run_pilot("grown.csv", "function", **CALLS["function"][1])
    require_check(pilot.check.record(), EXPECTED["function"]["grown.csv"])


def test_a_plan_saved_in_a_released_folder_is_checked(capsys):
    plan = printed(capsys, "plan", "two_learners", "--budget", "100", "--save")
    check = sl.run_pilot("grown.csv", "two_learners", **CALLS["two_learners"][1]).check
    assert check.promised == pytest.approx(plan["worst_group_accuracy"])
    assert check.table["planned"].tolist() == plan["add"]
    assert check.table["collected"].tolist() == [20, 80, 80, 20]


@pytest.mark.parametrize("pilot_first", [False, True])
def test_a_design_imports_and_completes(pilot_first):
    (missing,) = (file.stem for file in Path("late_predictions").iterdir())
    if pilot_first:
        assert resume("elsewhere").waiting == 4  # its own three, and the eighth
    imported = import_predictions("elsewhere")
    assert (imported.new, imported.finished, len(imported.waiting)) == (2, 6, 1 + pilot_first)
    assert missing in imported.waiting

    shutil.copytree("late_predictions", "elsewhere/predictions", dirs_exist_ok=True)
    assert main(["import", "elsewhere"]) == 0
    require_runs(sl.read_runs("elsewhere"), EXPECTED["elsewhere"]["completed"])
    imported = import_predictions("elsewhere")
    assert (imported.new, imported.finished, len(imported.waiting)) == (0, 7, pilot_first)

    pilot = resume("elsewhere")
    assert pilot.waiting == 1  # the eighth, which was to be tuned
    require_runs(pilot.runs, EXPECTED["elsewhere"]["completed"])


def test_a_column_that_was_taken_for_an_identifier_stays_out():
    assert list(resume("probe").features) == EXPECTED["probe"]["features"] == ["height", "width", "shade"]


def test_a_probe_is_diagnosed(capsys):
    assert printed(capsys, "diagnose", "probe")["test_counts"] == [48, 18, 18, 36]


def test_the_earlier_learners_table_comes_back():
    pilot = sl.run_pilot("people.csv", "two_learners", learner=FOREST, **TABLE)
    assert pilot.sweep.finished == 0
    require_runs(sl.read_runs("two_learners"), EXPECTED["two_learners"]["earlier"])
    assert resume("two_learners").sweep.finished == 0
    require_runs(sl.read_runs("two_learners"), EXPECTED["two_learners"]["runs"])


def test_the_earlier_learners_plan_is_checked():
    sl.run_pilot("people.csv", "two_learners", learner=FOREST, **TABLE)
    name = sl.read_runs("two_learners")["learner_id"][0]
    with pytest.raises(sl.InputError, match=name):  # the release kept no order of rows, which moves a forest
        sl.run_pilot("grown.csv", "two_learners", learner=FOREST, **TABLE)
    pilot = sl.run_pilot("grown.csv", "two_learners", learner=FOREST, learner_id=name, **TABLE)
    require_runs(pilot.runs[pilot.runs["round"] == 1], EXPECTED["two_learners"]["earlier"])
    # The release replaced the forest's own seed, which is now kept, so the checking run is another forest.
    require_check(pilot.check.record(), EXPECTED["two_learners"]["check"], trained_alike=False)


@pytest.mark.parametrize("edit", [{"min_samples_leaf": 2}, {"class_weight": "balanced"}])
def test_an_edit_since_the_release_is_seen(edit):
    forest = RandomForestClassifier(**FOREST.get_params() | edit)
    assert sl.run_pilot("people.csv", "two_learners", learner=forest, **TABLE).sweep.finished == 8
