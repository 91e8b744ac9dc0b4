"""Pilot, plan, collect, check; and training done elsewhere."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import shiftlens as sl
from shiftlens import bundled, table
from shiftlens.cli import main
from shiftlens.pilot.elsewhere import import_predictions

FEATURES = ["signal", "cue", "noise"]
HAVE = (900, 120, 120, 600)


@pytest.mark.slow
@pytest.mark.parametrize("sound", [True, False])
def test_two_rounds(people, tmp_path, monkeypatch, capsys, sound):
    def run(*words):
        assert main([*words, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    words = [
        "pilot",
        "people.csv",
        "--label",
        "answer",
        "--attribute",
        "region",
        "--runs",
        "20",
        "--out",
        "p",
    ]
    people(HAVE).to_csv("people.csv", index=False)
    assert run(*words)["check"] is None
    first = sl.read_runs("p")
    run("plan", "p", "--budget", "400", "--save")
    assert run(*words)["check"] is None  # nothing has been collected

    new = people((0, 200, 200, 0), seed=1)
    if not sound:
        new["answer"] = new["answer"].to_numpy()[::-1]
        new["region"] = np.where(new["answer"] == "no", "south", "north")
        new["signal"] = np.where(new["answer"] == "no", 1, -1) + new["noise"]
    pd.concat([new, people(HAVE)]).to_csv("people.csv", index=False)
    check = run(*words)["check"]
    assert check["held"] is sound
    assert ("Check their labels" in check["summary"]) is not sound
    assert sum(group["collected"] for group in check["groups"]) == 400

    runs = sl.read_runs("p")
    assert runs["run_id"][runs["round"] == 1].tolist() == first["run_id"].tolist()
    assert (table.test_counts_of(runs) == table.test_counts_of(first)[0]).all()
    assert check["measured"] == runs.set_index("purpose").loc["check", "worst_group_accuracy"]
    again = run(*words)
    assert (again["finished"], again["check"]) == (0, check)
    assert sum(run("plan", "p", "--budget", "100")["have"]) == sum(HAVE) + 400


def test_runs_on_rows_that_have_since_gone_are_dropped(people, pilot):
    first = pilot(people())
    assert len(pilot(pd.concat([people(), people(seed=1)])).runs) > 4
    back = pilot(people())
    assert (back.sweep.finished, back.runs["run_id"].tolist()) == (0, first.runs["run_id"].tolist())


def test_other_data_starts_afresh_unless_a_plan_is_waiting(people, pilot):
    pilot(people(seed=1))
    result = pilot(people())
    assert (len(result.runs), "began afresh" in result.notes[0]) == (4, True)
    result.plan(100, save=True)
    with pytest.raises(sl.InputError, match="evaluation rows are gone"):
        pilot(people(seed=1))


def test_a_run_imported_beside_the_pilots_is_planned_from(people, pilot, tmp_path):
    pilot(people(), LogisticRegression(), fix=False)
    tested = people(seed=1).assign(prediction=lambda rows: np.where(rows["signal"] > 0, "yes", "no"))
    tested.rename(columns={"answer": "y", "region": "a"}).to_csv(tmp_path / "big.csv", index=False)
    runs = str(tmp_path / "pilot" / "runs.csv")
    assert main(["import", str(tmp_path / "big.csv"), "--counts", "900,900,900,900", "--out", runs]) == 0
    result = pilot(people(), LogisticRegression())
    assert table.counts_of(result.runs)[-1].tolist() == [900] * 4
    assert result.model.fitted["run"].nunique() == 5


def train_elsewhere(frame, folder, job):
    train, evaluated = pd.read_csv(folder / job.train), pd.read_csv(folder / "evaluation.csv")
    rows = frame.iloc[train["row"]]
    model = LogisticRegression().fit(rows[FEATURES], rows["answer"], sample_weight=train["weight"])
    evaluated["prediction"] = model.predict(frame.iloc[evaluated["row"]][FEATURES])
    evaluated.sample(frac=1, random_state=0).to_csv(folder / job.predictions, index=False)


def test_training_elsewhere_gives_the_same_table_in_any_order(people, pilot, tmp_path):
    frame, folder = people(), tmp_path / "pilot"
    expected = pilot(frame, LogisticRegression(), runs=5, fix=False).runs
    assert pilot(frame, design_only=True, runs=5).waiting == 5
    jobs = list(pd.read_csv(folder / "design.csv").itertuples())[::-1]
    train_elsewhere(frame, folder, jobs[0])
    assert "4 still lack" in str(import_predictions(folder))
    for job in jobs[1:]:
        train_elsewhere(frame, folder, job)
    assert import_predictions(folder).new == 4

    assert pilot(frame, design_only=True, runs=5).waiting == 0
    assert main(["import", str(folder)]) == 0
    runs = sl.read_runs(folder).sort_values("seed")
    assert table.accuracies_of(runs) == pytest.approx(table.accuracies_of(expected))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rows: rows[1:], "predict them all"),
        (lambda rows: pd.concat([rows, rows[:1]]), "twice"),
        (lambda rows: rows.assign(row=range(len(rows))), "not a row of evaluation.csv"),
        (lambda rows: rows.assign(prediction=0.3), "not one of the classes"),
        (lambda rows: rows.drop(columns="row"), "needs the columns"),
        (lambda rows: rows.assign(no=0.5, yes=np.nan), "Row 2, column yes"),
    ],
)
def test_a_faulty_file_is_refused_alone(people, pilot, tmp_path, spoil, cause):
    frame, folder = people(), tmp_path / "pilot"
    pilot(frame, design_only=True)
    jobs = list(pd.read_csv(folder / "design.csv").itertuples())
    for job in jobs:
        train_elsewhere(frame, folder, job)
    spoil(pd.read_csv(folder / jobs[0].predictions)).to_csv(folder / jobs[0].predictions, index=False)
    with pytest.raises(sl.InputError, match=f"{jobs[0].run}.*{cause}"):
        import_predictions(folder)
    assert len(sl.read_runs(folder)) == 3


@pytest.mark.slow
def test_the_notebook_takes_a_users_file_to_a_saved_plan(people, tmp_path):
    from shiftlens.study.report import render

    people(HAVE).to_csv(tmp_path / "people.csv", index=False)
    given = {"data": str(tmp_path / "people.csv"), "label": "answer", "attribute": "region", "budget": 90}
    given |= {"out": str(tmp_path / "p"), "settings": {"runs": 10}}
    unlabelled = people(HAVE).drop(columns="answer")
    unlabelled.select_dtypes("float").add(0.5).to_csv(tmp_path / "pool.csv", index=False)
    given |= {"pool": str(tmp_path / "pool.csv")}
    render(bundled.NOTEBOOKS / "your_data.ipynb", tmp_path / "page.html", **given)
    assert "with the fix" in json.loads((tmp_path / "p" / "plan.json").read_text())["summary"]
    assert len(pd.read_excel(*(tmp_path / "p").glob("to_label_*.xlsx"))) == 90
    assert "yes / north" in (tmp_path / "p" / "plan.html").read_text("utf-8")


@pytest.mark.slow
def test_the_notebook_takes_a_learner_that_gives_only_classes(people, tmp_path):
    from shiftlens.study.report import render

    people(HAVE).to_csv(tmp_path / "people.csv", index=False)
    (tmp_path / "rule.py").write_text(
        "def sign(train, evaluation, seed):\n"
        "    return (evaluation.signal > 0).map({True: 'yes', False: 'no'})\n"
    )
    given = {"data": str(tmp_path / "people.csv"), "label": "answer", "attribute": "region"}
    given |= {"learner": f"{tmp_path / 'rule.py'}:sign", "out": str(tmp_path / "p"), "settings": {"runs": 6}}
    render(bundled.NOTEBOOKS / "your_data.ipynb", tmp_path / "page.html", **given)
    assert len(sl.read_runs(tmp_path / "p")) == 6
