import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import shiftlens as sl
from shiftlens import table

FEATURES = ["signal", "cue", "noise"]


def logistic(train, evaluation, seed):
    model = LogisticRegression().fit(train[FEATURES], train["answer"], sample_weight=train["weight"])
    return model.predict(evaluation[FEATURES])


def test_the_table_says_what_a_function_was_given_and_what_it_got_right(people, pilot):
    frame, calls = people().rename(index="person {}".format), []

    def spy(train, evaluation, seed):
        predictions = pd.Series(logistic(train, evaluation, seed), evaluation.index)
        calls.append((seed, train, evaluation.assign(right=predictions == evaluation["answer"])))
        return predictions.sample(frac=1, random_state=0)

    result = pilot(frame, spy, runs=8)
    calls = [call for call in calls if call[2].index.equals(result.scores().index)]  # not the fix's folds
    calls = list({call[0]: call for call in calls}.values())
    runs = result.runs.set_index("seed")
    assert len(calls) == len(runs) == 8
    assert (table.weights_of(runs) != 1).any(axis=1).sum() == 7  # the fix of a learner without scores
    for seed, train, evaluation in calls:
        run, by = runs.loc[[seed]], ["answer", "region"]
        assert not set(train.index) & set(evaluation.index)
        assert evaluation.index.equals(calls[0][2].index)
        pd.testing.assert_frame_equal(train.drop(columns="weight"), frame.loc[train.index])
        assert train.groupby(by).size().tolist() == table.counts_of(run)[0].tolist()
        assert train.groupby(by)["weight"].mean().tolist() == pytest.approx(table.weights_of(run)[0])
        assert evaluation.groupby(by)["right"].mean().tolist() == pytest.approx(table.accuracies_of(run)[0])
    assert result.groups["have"].tolist() == [600, 90, 90, 300]
    assert (result.groups["training"] + result.groups["evaluation"]).equals(result.groups["have"])


def test_an_estimator_gives_what_fitting_it_by_hand_gives(people, pilot):
    by_hand = table.accuracies_of(pilot(people(), logistic, fix=False).runs)
    runs = pilot(people(), LogisticRegression(), fix=False).runs
    assert table.accuracies_of(runs) == pytest.approx(by_hand)
    assert set(runs["weighting"]) == {"sample_weight"}


@pytest.mark.parametrize(
    ("estimator", "weighting"),
    [
        (None, "sample_weight"),
        (make_pipeline(StandardScaler(), make_pipeline(LogisticRegression())), "sample_weight"),
        (GridSearchCV(LogisticRegression(), {"C": [1]}, cv=2), "sample_weight"),
        (KNeighborsClassifier(25), "resampling"),
    ],
)
def test_weights_reach_every_kind_of_estimator(people, pilot, estimator, weighting):
    runs = pilot(people((1500, 120, 120, 900)), estimator, largest=1700).runs.set_index("purpose")
    assert set(runs["weighting"]) == {weighting}
    worst = runs.filter(like="unfixed_").min(axis="columns")
    assert worst["balanced"] > worst["as is"] + 0.15


@pytest.mark.parametrize(
    "estimator",
    [
        None,
        HistGradientBoostingClassifier(max_iter=10),
        LogisticRegression(),
        make_pipeline(make_column_transformer((OneHotEncoder(), ["word", "region"])), LogisticRegression()),
    ],
)
def test_text_truth_values_and_blanks_need_no_glue(people, pilot, estimator):
    frame = people()
    frame = frame.assign(word=np.where(frame["signal"] > 0, "up", "down"), flag=frame["noise"] > 0)
    frame = frame.assign(noise=frame["noise"].where(frame.index % 9 > 0)).drop(columns="signal")
    result = pilot(frame, estimator, largest=700)
    assert not result.sweep.failed
    assert result.runs.query("purpose == 'balanced'").filter(like="unfixed_").mean(
        axis=None
    ) == pytest.approx(0.84, abs=0.06)


def test_an_estimator_is_cloned_seeded_and_given_the_columns_as_they_are(people, pilot):
    frame, seen = people().assign(word="up"), []
    frame.loc[::2, "word"] = "down"

    class Spy(ClassifierMixin, BaseEstimator):
        def __init__(self, random_state=None):
            self.random_state = random_state

        def fit(self, inputs, y):
            seen.append((self.random_state, inputs.dtypes.to_dict(), set(y)))
            self.fitted_ = True

        def predict(self, inputs):
            return ["no"] * len(inputs)

    original = Spy()
    runs = pilot(frame, original, workers=1).runs
    assert {seed for seed, *_ in seen} == set(runs["seed"])
    assert all(given == [frame[[*FEATURES, "word"]].dtypes.to_dict(), {"no", "yes"}] for _, *given in seen)
    assert vars(original) == {"random_state": None}


def test_a_failing_run_fails_alone_and_is_tried_again(people, pilot, tmp_path, capsys):
    flag = tmp_path / "broken"
    flag.touch()

    def fragile(train, evaluation, seed):
        if seed == 1 and flag.exists():
            raise KeyError("my own mistake")
        return logistic(train, evaluation, seed)

    sweep = pilot(people(), fragile).sweep
    [(run, reason)] = sweep.failed.items()
    assert (sweep.finished, reason[:26]) == (3, "KeyError: 'my own mistake'")
    traceback = (tmp_path / "pilot" / "runs" / run / "error.txt").read_text()
    assert "in fragile" in traceback.splitlines()[1]
    assert traceback in capsys.readouterr().err
    flag.unlink()
    sweep = pilot(people(), fragile).sweep
    assert (sweep.finished, sweep.skipped, sweep.failed) == (1, 3, {})


@pytest.mark.parametrize(
    ("learner", "cause"),
    [
        (lambda train, evaluation, seed: None, "got None"),
        (lambda train, evaluation, seed: np.ones((len(evaluation), 3)), "3 columns for 2 classes"),
        (lambda train, evaluation, seed: np.full((len(evaluation), 2), np.nan), "no NaN"),
        (lambda train, evaluation, seed: evaluation[["signal", "cue"]], "'signal' is not one of the classes"),
        (lambda train, evaluation, seed: np.full(len(evaluation), 0.3), "a column of scores for each class"),
        (lambda train, evaluation, seed: [0] * len(evaluation), r"'0' is not one of the classes \(no, yes\)"),
        (lambda train, evaluation, seed: sys.exit(3), "SystemExit"),
    ],
)
def test_wrong_predictions_are_never_scored(people, pilot, learner, cause):
    with pytest.raises(sl.InputError, match=cause):
        pilot(people(), learner)


def test_a_learner_that_cannot_work_fails_once_with_advice(people, pilot, capsys):
    calls = []

    class Broken(LogisticRegression):
        def fit(self, inputs, y, sample_weight=None):
            calls.append(len(y))
            raise TypeError("no such luck")

    with pytest.raises(
        sl.InputError, match=r"no such luck.*a DataFrame from signal \(float64\).*sample_weight"
    ):
        pilot(people(), Broken(), runs=51)
    assert len(calls) == 1
    assert capsys.readouterr().err.count("Traceback") == 1


@pytest.mark.parametrize(
    ("learner", "options", "cause"),
    [
        (lambda x: x, {}, "train, evaluation, seed"),
        (LinearRegression(), {}, "Numeric targets are not supported"),
        (3, {}, "got 3"),
        ("mine.py", {}, "FILE.py:NAME"),
        ("nowhere.py:model", {}, "does not exist"),
        (logistic, {"method": "erm"}, "not both"),
        (logistic, {"design_only": True}, "elsewhere"),
    ],
)
def test_what_is_no_learner_is_refused_at_once(people, pilot, tmp_path, learner, options, cause):
    with pytest.raises(sl.InputError, match=cause):
        pilot(people(), learner, **options)
    assert not (tmp_path / "pilot").exists()


def test_a_function_that_returns_no_model_is_refused_and_the_folder_takes_the_next(people, pilot):
    with pytest.raises(sl.InputError, match="must return a function of new rows"):
        pilot(people(), lambda train, seed: train)
    assert len(pilot(people(), logistic).runs) > 0


def test_a_feature_called_weight_is_not_overwritten(people, pilot):
    with pytest.raises(sl.InputError, match="Rename"):
        pilot(people().rename(columns={"noise": "weight"}), logistic)


def test_a_changed_learner_is_trained_anew_and_the_old_one_loses_nothing(people, pilot, tmp_path):
    first = pilot(people(), LogisticRegression(C=1))
    path = tmp_path / "pilot" / "runs.csv"
    pd.read_csv(path).assign(remark="mine").to_csv(path, index=False)
    second = pilot(people(), LogisticRegression(C=1e-4))
    assert second.sweep.finished == 4
    assert sl.read_runs(path)["run_id"].tolist() == second.runs["run_id"].tolist()
    again = pilot(people().sample(frac=1, random_state=0), LogisticRegression(C=1))
    assert (again.sweep.finished, again.runs["run_id"].tolist()) == (0, first.runs["run_id"].tolist())
    assert set(again.runs["remark"]) == {"mine"}


@pytest.mark.slow
def test_processes_give_the_same_runs_and_a_crash_takes_one_run(people, pilot):
    def crashing(train, evaluation, seed):
        if seed == 1:
            os._exit(1)
        model = LogisticRegression().fit(train[FEATURES], train["answer"], sample_weight=train["weight"])
        return model.predict(evaluation[FEATURES])

    expected = table.accuracies_of(pilot(people(), logistic).runs.query("seed != 1"))
    result = pilot(people(), crashing, workers=2, learner_id="crashing")
    assert table.accuracies_of(result.runs) == pytest.approx(expected)
    assert ["died" in reason for reason in result.sweep.failed.values()] == [True]


@pytest.mark.slow
def test_on_a_dask_cluster(people, pilot):
    distributed = pytest.importorskip("distributed")
    expected = table.accuracies_of(pilot(people(), logistic, fix=False).runs)
    local = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**local) as cluster:
        runs = pilot(people(), LogisticRegression(), scheduler=cluster.scheduler_address).runs
    assert table.accuracies_of(runs) == pytest.approx(expected)


@pytest.mark.slow
def test_a_killed_pilot_resumes_and_needs_no_training_extra(people, tmp_path):
    people().to_csv(tmp_path / "people.csv", index=False)
    (tmp_path / "mine.py").write_text(
        "import os\n"
        "def model(train, evaluation, seed):\n"
        "    print('training')\n"
        "    if seed == 2 and os.environ.get('KILL'):\n"
        "        os.kill(os.getpid(), 9)\n"
        "    return (evaluation.signal > 0).map({True: 'yes', False: 'no'})\n"
    )
    script = (
        "import sys; from shiftlens.cli import main; status = main()\n"
        "assert not {'torch', 'papermill', 'nbformat'} & set(sys.modules); sys.exit(status)"
    )
    words = (
        "pilot people.csv --label answer --attribute region --learner mine.py:model --runs 4 --out p --json"
    )
    command = [sys.executable, "-c", script, *words.split()]
    assert subprocess.run(command, cwd=tmp_path, env=os.environ | {"KILL": "1"}, check=False).returncode == -9
    printed = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert [printed[key] for key in ("finished", "skipped", "check")] == [1, 3, None]
