"""Calls into one folder lose nothing and leak nothing."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import shiftlens as sl
from shiftlens import bundled, table
from shiftlens.cli import main
from shiftlens.datasets import DataWarning, read_data
from shiftlens.datasets.copies import copies
from shiftlens.pilot.elsewhere import import_predictions

pytestmark = pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning")

FEATURES = ["signal", "cue", "noise"]
TREE = DecisionTreeClassifier()


def as_is(result):
    return result.runs.query("purpose == 'as is'").filter(like="unfixed_").iloc[-1].mean()


def ids(result):
    return result.runs["run_id"].tolist()


class Spy:
    """A linear learner that remembers the index of the rows that each seed got."""

    def __init__(self):
        self.trained = {}

    def __call__(self, train, evaluation, seed):
        if not self.trained:  # the first is the run on all the data, and the fix's folds come later
            self.evaluated = evaluation.index
        if evaluation.index.equals(self.evaluated):
            self.trained[seed] = set(train.index)
        model = LogisticRegression().fit(train[FEATURES], train["answer"], train["weight"])
        return model.predict_proba(evaluation[FEATURES])


@pytest.mark.parametrize(
    "again",
    [
        lambda rows: rows,
        lambda rows: rows[::3],
        lambda rows: rows.round(3),
        lambda rows: rows[:20].round(6),
        lambda rows: pd.concat([rows, rows]),
    ],
    ids=["whole", "part", "rounded", "a few rounded", "twice"],
)
def test_a_cumulative_export_adds_only_its_new_rows(people, pilot, again):
    first, new = pilot(people(), TREE), people((25,) * 4, seed=1)
    for _ in range(2):
        grown = pilot(pd.concat([again(people()), people(), new]), TREE)
        assert (grown.groups["have"] - first.groups["have"]).tolist() == [25] * 4
        assert as_is(grown) == pytest.approx(as_is(first), abs=0.08)
        assert any("Copies of other rows" in note for note in grown.notes)


def test_copies_do_not_leak_in_a_first_round_or_across_a_given_split(people, tmp_path):
    options = {"label": "answer", "attribute": "region", "learner": TREE, "runs": 4}
    doubled = pd.concat([people(), people()], ignore_index=True)
    for keep, have in ((False, 1080), (True, 2160)):
        spy = Spy()
        result = sl.run_pilot(doubled, tmp_path / str(keep), keep_copies=keep, **options | {"learner": spy})
        trained = {row % 1080 for rows in spy.trained.values() for row in rows}
        assert (result.groups["have"].sum(), len(trained), len(set(spy.evaluated % 1080))) == (have, 720, 360)
        assert trained.isdisjoint(spy.evaluated % 1080)
    rounded = pd.concat([people(), people().round(4)])
    assert sl.run_pilot(rounded, tmp_path / "rounded", **options).groups["have"].sum() == 1080
    parts = [people(seed=1).assign(split="train"), people().assign(split="val")]
    retagged = people().assign(split="train", region="north")
    leaking, sound = (
        sl.run_pilot(pd.concat(own), tmp_path / f"split{len(own)}", **options)
        for own in ([*parts, retagged], parts)
    )
    assert as_is(leaking) == as_is(sound)


def test_rows_that_are_equal_by_chance_are_no_copies(people, pilot):
    def coarse(seed):
        return people(seed=seed).round(0)

    assert pilot(coarse(0), TREE).groups["have"].sum() == 1080
    assert pilot(pd.concat([coarse(0), coarse(1)]), TREE).groups["have"].sum() == 2160


@pytest.mark.parametrize("decimals", [1, 2, 4, 9])
@pytest.mark.parametrize("columns", [1, 2, 3])
def test_rows_that_are_close_by_chance_are_no_copies(people, decimals, columns):
    frame = pd.concat([people((2000,) * 4).round(decimals), people(seed=1)]).drop(columns=FEATURES[columns:])
    assert copies(read_data(frame, "answer", "region"), np.zeros(len(frame), bool)).mean() < 0.001


def test_a_census_has_equal_rows_by_chance_and_its_export_has_copies(tmp_path):
    census = pd.read_csv(bundled.DATA / "adult" / "adult.csv.xz", nrows=9000)

    def have(*parts, out="p"):
        options = {"label": "income", "attribute": "sex", "design_only": True, "runs": 4}
        return sl.run_pilot(pd.concat(parts), tmp_path / out, **options).groups["have"].sum()

    assert census[:6000].duplicated().sum() > 50
    assert have(census[:6000]) == 6000
    assert have(census[:7000]) == 7000
    assert have(census, census[:800]) == pytest.approx(9000, abs=250)
    assert have(census, census, out="doubled") == len(census.drop_duplicates())


@pytest.mark.parametrize("column", ["signal", "answer", None])
def test_one_mended_row_retrains_only_its_runs_and_checks_no_plan(people, pilot, column):
    frame, spy = people(), Spy()
    pilot(frame, spy, runs=12).plan(300, save=True)
    row = frame.index.difference(spy.evaluated)[0]
    touched = sum(row in rows for rows in spy.trained.values())
    if column:
        frame.loc[row, column] = 9 if column == "signal" else {"no": "yes", "yes": "no"}[frame["answer"][row]]
    again = pilot(frame if column else frame.drop(row), spy, runs=12)
    assert (again.sweep.finished, len(again.runs), again.check) == (touched, 12, None)
    assert 4 <= touched < 12


def test_changed_evaluation_rows_are_scored_again_without_training(people, pilot):
    frame, spy = people(), Spy()
    first = pilot(frame, spy, fix=False)
    frame.loc[spy.evaluated[:30], "answer"] = "yes"
    frame.loc[spy.evaluated[30:40], "region"] = "south"
    frame = frame.drop(spy.evaluated[40:50])
    again = pilot(frame, spy)
    assert (again.sweep.finished, ids(again)) == (0, ids(first))
    for run, accuracies in zip(ids(first), table.accuracies_of(again.runs), strict=True):
        rows = frame.join(first.scores(run), how="inner")
        right = (rows["prediction"] == rows["answer"]).groupby([rows["answer"], rows["region"]])
        assert accuracies == pytest.approx(right.mean().to_numpy())
    assert table.accuracies_of(pilot(people(), spy).runs) == pytest.approx(table.accuracies_of(first.runs))


@pytest.mark.parametrize("form", ["%.2f", "%.5f", "%.3g"])
@pytest.mark.parametrize("learner", [None, TREE])
def test_fewer_digits_keep_the_runs_and_the_plans_check(people, pilot, tmp_path, form, learner):
    first = pilot(people(), learner, runs=6)
    first.plan(200, save=True)
    people().sample(frac=1, random_state=0).to_csv(tmp_path / "rows.csv", index=False, float_format=form)
    named = {"learner_id": first.runs["learner_id"][0]} if learner else {}  # rounding moves a tree's splits
    again = pilot(tmp_path / "rows.csv", learner, runs=6, **named)
    assert (again.sweep.finished, ids(again)) == (0, ids(first))
    pd.concat([people(), people(seed=1)[:200]]).to_csv(tmp_path / "rows.csv", index=False, float_format=form)
    assert pilot(tmp_path / "rows.csv", learner, runs=6, **named).check.table["collected"].sum() == 200


def test_dates_are_known_again_beside_a_time_of_day_and_in_a_workbook(people, pilot, tmp_path):
    frame = people().assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(1080) % 9, unit="D"))
    first = pilot(frame)
    frame.to_excel(tmp_path / "rows.xlsx", index=False)
    assert ids(pilot(tmp_path / "rows.xlsx")) == ids(first)
    late = people(seed=1)[:1].assign(day=pd.Timestamp("2024-02-01 12:30"))
    assert set(ids(first)) < set(ids(pilot(pd.concat([frame, late]))))


def test_a_column_that_no_longer_holds_numbers_is_named(people, pilot):
    pilot(people().assign(children=2))
    assert "column children is not all numbers" in pilot(people().assign(children="2 or more")).notes[0]


def test_the_check_forecasts_by_the_labels_as_they_now_are(people, pilot):
    frame, spy = people((900, 300, 300, 600)), Spy()
    pilot(frame, spy)
    wrong = frame.loc[spy.evaluated].query("signal > 0.5 and answer == 'yes'").index[::2]
    pilot(frame.assign(answer=frame["answer"].mask(frame.index.isin(wrong), "no")), spy, runs=10).plan(
        300, save=True
    )
    assert pilot(pd.concat([frame, people((75,) * 4, seed=1)], ignore_index=True), spy, runs=10).check.held


@pytest.mark.filterwarnings("ignore:.*no region")
def test_new_guesses_of_the_attribute_do_not_change_the_learner(people, pilot):
    frame = people().assign(region=lambda rows: rows["region"].where(rows.index % 2 == 0))
    first = pilot(frame, LogisticRegression(), infer_attributes=True)
    grown = pilot(pd.concat([frame, people(seed=1)]), LogisticRegression(), infer_attributes=True)
    assert ("exactly" in grown.notes[0], set(ids(first)) < set(ids(grown))) == (True, True)


def test_other_values_are_refused_with_a_row(people, pilot):
    pilot(people()).plan(100, save=True)
    with pytest.raises(sl.InputError, match=r"gone or changed, such as row \d+"):
        pilot(people().assign(signal=lambda rows: rows["signal"] + 0.001))


@pytest.mark.parametrize("wrong", ["other rows", "other columns", "a part"])
def test_a_pilot_on_the_wrong_file_loses_nothing(people, pilot, tmp_path, wrong):
    grown, path = pd.concat([people(), people(seed=1)]), tmp_path / "pilot" / "runs.csv"
    pilot(people(), TREE)
    both = pilot(grown, TREE)
    remarks = [f"=mine, {number}" for number in range(len(both.runs))]
    pd.read_csv(path).assign(remark=remarks).to_csv(path, index=False)
    files = {
        "other rows": people(seed=2),
        "other columns": people().drop(columns="cue"),
        "a part": people()[9:],
    }
    assert not set(ids(both)[-2:]) & set(ids(pilot(files[wrong], TREE)))
    back = pilot(grown, TREE)
    assert back.sweep.finished == 0
    assert back.runs.set_index("run_id").loc[ids(both), "remark"].tolist() == remarks


def test_a_stray_group_in_the_training_rows_loses_nothing(people, pilot):
    frame = pd.concat([people().assign(split="train"), people(seed=1).assign(split="val")])
    pilot(frame)
    both = pilot(grown := pd.concat([frame, people(seed=2).assign(split="train")]))
    stray = people((0, 5, 0, 5), seed=3).assign(split="train", region="east")
    assert "other groups" in pilot(pd.concat([grown, stray]), evaluate_on="validation").notes[0]
    assert ids(pilot(grown)) == ids(both)


def test_more_runs_top_up_and_another_seed_adds_its_own(people, pilot):
    first = pilot(people(), TREE, runs=9)
    more = pilot(people(), TREE, runs=16)
    assert (more.sweep.finished, more.runs["seed"].nunique()) == (7, 16)
    assert set(ids(first)) < set(ids(more))
    assert more.runs["purpose"].value_counts().to_dict() == {"varied": 15, "as is": 1}
    assert [pilot(people(), TREE, runs=runs).sweep.finished for runs in (16, 5)] == [0, 0]
    assert pilot(people(), TREE, seed=1).sweep.finished == 4


def test_a_failing_learner_leaves_the_table_and_says_whose_it_is(people, pilot, tmp_path, capsys):
    first = pilot(people(), TREE, runs=6)
    with pytest.raises(sl.InputError, match="The learner failed"):
        pilot(people(), lambda train, evaluation, seed: None)
    assert sl.read_runs(tmp_path / "pilot")["run_id"].tolist() == ids(first)
    assert main(["plan", str(tmp_path / "pilot"), "--budget", "100"]) == 0
    assert "may be of an earlier learner" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("calls", [1, 18])
def test_a_kill_never_passes_the_old_learner_off_as_the_new(people, pilot, tmp_path, capsys, calls):
    old = pilot(people(), Spy(), runs=8)
    people().to_csv(tmp_path / "people.csv", index=False)
    (tmp_path / "mine.py").write_text(
        "import os\nlog = []\n"
        "def model(train, evaluation, seed):\n"
        "    log.append(seed)\n"
        f"    if len(log) == {calls}:\n"
        "        os.kill(os.getpid(), 9)\n"
        "    return (evaluation.signal > 0).map({True: 'yes', False: 'no'})\n"
    )
    words = "pilot people.csv --label answer --attribute region --learner mine.py:model --runs 8 --out pilot"
    command = [sys.executable, "-c", "from shiftlens.cli import main; main()", *words.split()]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == -9
    listed = sl.read_runs(tmp_path / "pilot")["run_id"].tolist() if calls == 1 else None
    assert main(["plan", str(tmp_path / "pilot"), "--budget", "100"]) == (0 if calls == 1 else 2)
    if calls == 1:
        assert "may be of an earlier learner" in capsys.readouterr().err
        assert listed == ids(old)
    else:
        assert "no runs.csv yet" in capsys.readouterr().err
        [earlier] = (tmp_path / "pilot" / "earlier_runs").glob("s*.csv")
        assert sl.read_runs(earlier)["run_id"].tolist() == ids(old)


def test_a_plan_is_checked_only_with_its_own_learner(people, pilot):
    stump, grown = DecisionTreeClassifier(max_depth=1), pd.concat([people(), people(seed=1)])
    pilot(people(), stump, runs=6)
    pilot(people(), TREE, runs=6).plan(300, save=True)
    other = pilot(grown, stump, runs=6)
    assert (other.check, "another learner" in other.notes[-1]) == (None, True)
    assert pilot(grown, TREE, runs=6).check is not None


def test_evaluate_on_and_split_by_are_heeded_on_a_second_call(people, pilot):
    frame = pd.concat([people().assign(split="train"), people(seed=1).assign(split="val")], ignore_index=True)
    frame["patient_id"] = frame.index // 4
    with pytest.warns(DataWarning, match="patient_id"):
        first = pilot(frame)
        fold = pilot(frame, evaluate_on="fold")
        together = pilot(frame, evaluate_on="fold", split_by="patient_id")
        back = pilot(frame, evaluate_on="validation")
    assert (first.evaluated_on, fold.evaluated_on, ids(back)) == ("validation", "fold", ids(first))
    assert together.groups[["training", "evaluation"]].sum(axis=None) == 1080
    assert (frame["patient_id"][together.scores().index].value_counts() == 4).all()


@pytest.mark.parametrize("split", [{}, {"split": ["train"] * 1000 + ["test"] * 80}])
def test_asking_for_a_validation_split_that_is_not_there_is_said_and_resumes(people, pilot, split):
    for trained in (4, 0):
        with pytest.warns(DataWarning, match="no row with an attribute is marked as validation"):
            result = pilot(people().assign(**split), evaluate_on="validation")
        assert (result.evaluated_on, result.sweep.finished) == ("fold", trained)
        assert "afresh" not in str(result)


def test_an_edited_image_of_the_same_size_and_time_is_another_row(tmp_path):
    for name, shade in (("cat/0", 0), ("cat/1", 1), ("dog/2", 2)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (8, 8), shade).save(tmp_path / f"{name}.bmp")
    before, status = read_data(tmp_path).row_keys, (tmp_path / "cat/1.bmp").stat()
    Image.new("L", (8, 8), 99).save(tmp_path / "cat/1.bmp")
    os.utime(tmp_path / "cat/1.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    (tmp_path / "dog/2.bmp").rename(tmp_path / "dog/renamed.bmp")
    assert (read_data(tmp_path).row_keys == before).tolist() == [True, False, True]


def predict_elsewhere(frame, folder, jobs=slice(None), write=lambda scores: scores):
    for job in pd.read_csv(folder / "design.csv")[jobs].itertuples():
        train, rows = pd.read_csv(folder / job.train), pd.read_csv(folder / "evaluation.csv")["row"]
        scores = Spy()(
            frame.iloc[train["row"]].assign(weight=train["weight"].to_numpy()), frame.iloc[rows], 0
        )
        scores = pd.DataFrame(scores, rows, ["no", "yes"])
        write(scores).to_csv(folder / job.predictions)


@pytest.mark.parametrize("split", [False, True])
def test_predictions_follow_their_rows_through_a_new_order(people, pilot, tmp_path, split):
    frame, folder = people(), tmp_path / "pilot"
    if split:
        frame = pd.concat(
            [frame.assign(split="train"), people(seed=1).assign(split="val")], ignore_index=True
        )
    resorted = frame.sort_values(["split", "noise"] if split else "noise")
    expected = table.accuracies_of(pilot(frame, Spy(), fix=False).runs)
    pilot(frame, design_only=True)
    predict_elsewhere(frame, folder, slice(2))
    pilot(resorted, design_only=True)
    imported = import_predictions(folder)
    assert (imported.new, imported.finished, len(imported.waiting)) == (2, 2, 2)
    predict_elsewhere(resorted, folder, slice(2, None))
    assert [(each.new, each.finished) for each in map(import_predictions, [folder] * 2)] == [(2, 4), (0, 4)]
    assert table.accuracies_of(sl.read_runs(folder)) == pytest.approx(expected)
    pilot(frame[::-1], design_only=True)  # nothing is left to train by the earlier numbers
    assert (len(pd.read_csv(folder / "design.csv")), list(folder.glob("design/*.csv"))) == (0, [])


def test_import_counts_only_what_reaches_the_table(people, pilot, tmp_path):
    folder, grown = tmp_path / "pilot", pd.concat([people(), people(seed=1)])
    pilot(people(), design_only=True)
    predict_elsewhere(people(), folder)
    import_predictions(folder)
    assert pilot(grown, design_only=True).waiting == 5
    predict_elsewhere(grown, folder)
    imported = import_predictions(folder)
    assert (imported.new, imported.finished, len(sl.read_runs(folder))) == (5, 9, 9)


@pytest.mark.parametrize(
    "write",
    [
        lambda scores: scores.iloc[::-1, ::-1],
        lambda scores: scores.add_prefix("prob_"),
        lambda scores: scores.assign(prediction=scores.idxmax(axis=1)),
    ],
)
def test_scores_from_elsewhere_are_kept(people, pilot, tmp_path, write):
    expected = pilot(people(), Spy()).scores()
    pilot(people(), design_only=True)
    predict_elsewhere(people(), tmp_path / "pilot", write=write)
    import_predictions(tmp_path / "pilot")
    pd.testing.assert_frame_equal(pilot(people(), design_only=True).scores(), expected, atol=1e-6)


def test_a_run_with_an_encoder_imported_into_an_estimators_pilot(people, pilot, tmp_path, capsys):
    pilot(people(), TREE, runs=6)
    tested = people(seed=1).rename(columns={"answer": "y", "region": "a"}).assign(prediction="no")
    tested.to_csv(tmp_path / "big.csv", index=False)
    flags = ["--counts", "900,900,900,900", "--set", "encoder=resnet50", "--out", str(tmp_path / "pilot")]
    assert main(["import", str(tmp_path / "big.csv"), *flags]) == 0
    result = pilot(people(), TREE, runs=6)
    assert (list(result.models), result.plan(100).have.sum()) == (["DecisionTreeClassifier"], 1080)
    assert main(["diagnose", str(tmp_path / "pilot")]) == 2
    assert "has no last layer" in capsys.readouterr().err


def test_ages_are_offered_bands_before_training(people, pilot, tmp_path, capsys):
    frame = people().assign(age=np.random.default_rng(0).integers(18, 80, 1080))
    with pytest.raises(sl.InputError, match=r"124 groups.*bands=\{'age': \[30,50,60\]\}"):
        pilot(frame, attribute="age")
    assert not (tmp_path / "pilot").exists()
    expected = frame.groupby(["answer", pd.cut(frame["age"], [0, 30, 50, 99], right=False)]).size().tolist()
    groups = pilot(frame, attribute="age", bands={"age": [30, 50]}).groups
    assert groups["have"].tolist() == expected
    assert groups["attribute"][:3].tolist() == ["under 30", "30 to under 50", "50 and over"]
    assert len(pilot(frame, attribute="age", bands={"age": []}).groups) == 124
    frame.to_csv(tmp_path / "rows.csv", index=False)
    words = ["pilot", str(tmp_path / "rows.csv"), "--label", "answer", "--attribute", "age", "--runs", "4"]
    assert main([*words, "--out", str(tmp_path / "p")]) == 2
    assert "--bands 'age=30,50,60'" in capsys.readouterr().err
    assert main([*words, "--out", str(tmp_path / "p"), "--bands", "age=30,50", "--json"]) == 0
    assert [group["have"] for group in json.loads(capsys.readouterr().out)["groups"]] == expected


@pytest.mark.parametrize(
    ("bands", "cause"),
    [
        ({"noise": [0]}, "an attribute column"),
        ("region=2,1", "rise"),
        ({"region": 3}, "cut points"),
        ("region=1", "north"),
    ],
)
def test_faulty_bands_are_refused(people, pilot, bands, cause):
    with pytest.raises(sl.InputError, match=cause):
        pilot(people(), bands=bands)
