"""Scores for any rows, from every kind of learner."""

import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import shiftlens as sl
from shiftlens.cli import main
from shiftlens.datasets import DataWarning
from shiftlens.fixing import assessment
from shiftlens.groups.scores import Scores
from shiftlens.learners import Options, Task, Workers, folds_of, make_learner, read_rows
from shiftlens.pilot import scores as stored_scores

FEATURES = ["u", "v"]


def table(n=600, classes=("b", "a", "c")):
    random = np.random.default_rng(0)
    y = random.integers(len(classes), size=n)
    columns = {"u": random.normal(2.0 * y), "v": random.normal(2.0 * (y == 1)), "label": np.array(classes)[y]}
    return pd.DataFrame(columns | {"attribute": random.choice(["east", "west"], n)})


def pilot(frame, out, learner, **options):
    return sl.run_pilot(frame, out, learner=learner, **{"runs": 4, "workers": 1, "progress": False} | options)


def fit(train):
    return LogisticRegression().fit(train[FEATURES], train["label"], sample_weight=train["weight"])


def as_array(train, evaluation, seed):
    return fit(train).predict_proba(evaluation[FEATURES])


def as_frame(train, evaluation, seed):
    model = fit(train)
    scores = pd.DataFrame(model.predict_proba(evaluation[FEATURES]), evaluation.index, model.classes_)
    return scores.iloc[::-1, ::-1]


def as_logits(train, evaluation, seed):
    torch = pytest.importorskip("torch")
    return torch.tensor(fit(train).decision_function(evaluation[FEATURES]), requires_grad=True)


@pytest.mark.parametrize("classes", [("b", "a", "c"), (10, 9, -1), ("10", "9", "8")])
@pytest.mark.parametrize("function", [as_array, as_frame, as_logits])
def test_a_functions_scores_go_to_the_right_classes_and_rows(function, classes, tmp_path):
    frame = table(classes=classes).rename(index="person {}".format)
    scores = pilot(frame, tmp_path, function).scores()
    model = fit(frame.drop(scores.index).assign(weight=1))
    rows = frame.loc[scores.index, FEATURES]
    assert scores["prediction"].tolist() == list(map(str, model.predict(rows)))
    expected = (model.decision_function if function is as_logits else model.predict_proba)(rows)
    assert scores[list(map(str, model.classes_))].to_numpy() == pytest.approx(expected, abs=1e-5)


def test_an_array_follows_the_sorted_labels_whichever_class_is_positive(tmp_path):
    result = pilot(table(classes=("a", "b")), tmp_path, as_array, positive_label="a")
    assert result.runs["adjusted_accuracy"].iloc[-1] > 0.85


def test_answers_that_could_mean_two_things_are_refused(tmp_path):
    ordered = table().astype({"label": pd.CategoricalDtype(["c", "a", "b"], ordered=True)})
    with pytest.raises(sl.InputError, match="give a DataFrame whose columns name"):
        pilot(ordered, tmp_path, as_array)
    with pytest.raises(sl.InputError, match="the table's index repeats"):
        pilot(table().rename(index=lambda row: row % 300), tmp_path, as_frame)


def test_shuffled_folds_never_part_a_resampled_row_from_its_repeats(tmp_path):
    shared = []

    class Spy(KNeighborsClassifier):
        def score(self, inputs, y):
            shared.append(np.isin(inputs["u"], self._fit_X[:, 0]).sum())
            return 0

    pilot(table(), tmp_path, GridSearchCV(Spy(1), {"p": [2]}, cv=KFold(2, shuffle=True, random_state=0)))
    assert len(shared) > 8
    assert not any(shared)


def test_classes_alone_are_kept_too(tmp_path):
    result = pilot(table(), tmp_path, lambda train, evaluation, seed: evaluation["label"])
    assert result.scores("as is").to_dict() == {
        "prediction": table()["label"][result.scores().index].to_dict()
    }
    with pytest.raises(sl.InputError, match="no run 'nonsense'"):
        result.scores("nonsense")


def test_a_machine_of_many_classes_gives_its_least_pairwise_margins(tmp_path):
    frame, model = table(), make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo"))
    scores = pilot(frame, tmp_path, make_pipeline(StandardScaler(), SVC())).scores()
    train = frame.drop(scores.index)
    ab, ac, bc = (
        model.fit(train[FEATURES], train["label"]).decision_function(frame.loc[scores.index, FEATURES]).T
    )
    expected = np.column_stack([np.minimum(ab, ac), np.minimum(-ab, bc), np.minimum(-ac, -bc)])
    assert scores[["a", "b", "c"]].to_numpy() == pytest.approx(expected, abs=1e-5)


def test_a_runs_file_is_bounded_and_keeps_the_best_classes(tmp_path):
    values = np.random.default_rng(0).dirichlet(np.full(500, 0.01), 20_000).astype(np.float32)
    stored_scores.write_scores(tmp_path, "r", np.arange(20_000), Scores(values.argmax(axis=1), values))
    assert (tmp_path / "runs/r/scores.npz").stat().st_size < values.nbytes / 3
    assert np.abs(stored_scores.read_scores(tmp_path, "r", 500).scores.values - values).max() < 1e-3


def test_scores_of_a_later_release_are_refused(tmp_path):
    result = pilot(table(), tmp_path, None)
    for file in tmp_path.glob("runs/*/scores.npz"):
        np.savez(file, version=2)
    with pytest.raises(sl.InputError, match="Upgrade"):
        result.scores()


def learner_for(source, learner=None, **settings):
    options = Options.of(learner, **settings)
    return make_learner(read_rows(source, options), options)


def out_of_fold(learner, rows, folds):
    unweighted = [np.ones(len(learner.data.groups))]
    options = Options.of(progress=False)
    return assessment.out_of_fold(learner, options, Workers(1, None), rows, rows, folds, unweighted)[0]


@pytest.mark.parametrize("given", [LogisticRegression(), as_frame])
def test_out_of_fold_equals_scikit_learns_and_keeps_units_and_copies_together(given):
    frame = table().assign(patient=np.arange(600) // 5)
    frame = pd.concat([frame, frame[:50].assign(patient=range(1000, 1050))], ignore_index=True)
    learner = learner_for(frame, given, split_by="patient")
    rows = np.arange(len(frame))
    folds = folds_of(learner.data, rows, 4)
    for together in ("patient", "u"):
        assert (pd.Series(folds).groupby(frame[together]).nunique() == 1).all()
    assert np.bincount(folds).min() > 120
    scores = out_of_fold(learner, rows, folds)
    expected = cross_val_predict(
        LogisticRegression(),
        frame[FEATURES],
        frame["label"],
        cv=PredefinedSplit(folds),
        method="predict_proba",
    )
    assert scores.values == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_a_network_gives_logits_out_of_fold():
    settings = {"method": "erm", "epochs": 20, "lr": 0.03}
    learner = learner_for(table(300), **settings)
    rows = np.arange(300)
    scores = out_of_fold(learner, rows, folds_of(learner.data, rows, 2))
    assert not scores.are_probabilities
    assert (scores.values.argmax(axis=1) == learner.data.y[rows]).mean() > 0.8


@pytest.mark.parametrize("given", [None, LogisticRegression()])
def test_new_rows_are_encoded_as_the_training_rows_were(given):
    frame = table().assign(
        word=lambda rows: np.where(rows["u"] > 2, "Big", "small"), v=lambda r: r["v"].mask(r.index < 9)
    )
    learner = learner_for(frame, given)
    rows = np.arange(600)
    model, read = learner.training(Task(rows, np.ones(600), 0, rows))(), learner.reader()
    new = frame[:20].drop(columns=["label", "attribute"]).astype(str).replace("Big", "big")
    assert model.scores(read(new)).values == pytest.approx(
        model.scores(learner.inputs(rows[:20])).values, abs=1e-5
    )
    with pytest.warns(DataWarning, match="10 rows have a value of word"):
        partly_new = read(new.assign(word=["unseen", "small"] * 10, u=None))
    assert np.isfinite(model.scores(partly_new).values).all()
    with pytest.raises(sl.InputError, match="No value of word"):
        read(new.assign(word="unseen"))
    with pytest.raises(sl.InputError, match="lack the column u"):
        read(new.drop(columns="u"))
    with pytest.raises(sl.InputError, match="not a number"):
        read(new.assign(u="many"))


def test_new_images_are_encoded_as_the_training_images_were(tmp_path):
    for number, name in enumerate(["cat", "dog"] * 20):
        (tmp_path / name).mkdir(exist_ok=True)
        Image.new("RGB", (8, 8), (number, 200 * (name == "cat"), 0)).save(tmp_path / name / f"{number}.png")
    learner = learner_for(tmp_path, image_size=8, encoders="pixels")
    assert learner.reader()(learner.data.table[["path"]][5:8]) == pytest.approx(
        learner.inputs(np.arange(5, 8))
    )


class Plain(LogisticRegression):
    pass


class ReadsTheWord(LogisticRegression):
    def fit(self, inputs, y, sample_weight=None):
        return super().fit(inputs[["word"]] == "is a", y, sample_weight)

    def decision_function(self, inputs):
        return super().decision_function(inputs[["word"]] == "is a")


@pytest.mark.parametrize("model", [Plain(), ReadsTheWord(), GridSearchCV(Plain(), {"C": [1]})])
def test_a_subclass_gets_numbers_unless_it_has_its_own_fit(model, tmp_path):
    frame = table(classes=("a", "b")).assign(word=lambda rows: "is " + rows["label"]).drop(columns="u")
    result = pilot(frame, tmp_path, model)
    assert not result.sweep.failed
    assert result.runs["worst_group_accuracy"].iloc[-1] == 1


def test_only_a_pilot_takes_several_encoders():
    with pytest.raises(sl.InputError, match="name one encoder"):
        sl.fix(table(), encoders=["pixels", "resnet18"])


def reviews():
    frame = table(classes=("bad", "good")).drop(columns=FEATURES)
    return frame.assign(review=[f"film {number} was {label}" for number, label in enumerate(frame["label"])])


@pytest.mark.filterwarnings("ignore::shiftlens.datasets.DataWarning")
def test_a_column_of_prose_under_any_name(tmp_path):
    for learner, settings in ((None, {}), (LogisticRegression(), {}), (None, {"feature_columns": "review"})):
        with pytest.raises(sl.InputError, match="set text_column to review"):
            pilot(reviews(), tmp_path, learner, **settings)
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    for folder, settings in (("a", {}), ("b", {"text_column": "review"})):
        assert pilot(reviews(), tmp_path / folder, model, **settings).runs["adjusted_accuracy"].iloc[-1] == 1


def test_a_column_called_text_hides_no_other(tmp_path, recwarn):
    frame = table().assign(text="fine")
    model = make_pipeline(make_column_transformer(("passthrough", FEATURES)), LogisticRegression())
    assert pilot(frame, tmp_path / "named", model).features == ("u", "v")
    assert not [warning for warning in recwarn if warning.category is DataWarning]
    with pytest.warns(DataWarning, match="Only text is taken as the input, and not u, v"):
        pilot(frame, tmp_path / "function", as_array)


@pytest.mark.parametrize("chosen", [[1], slice(1, 2)])
def test_a_position_that_means_another_column_is_named(chosen, tmp_path):
    model = make_pipeline(make_column_transformer(("passthrough", chosen)), LogisticRegression())
    with pytest.raises(sl.InputError, match="takes v, where your table has u"):
        pilot(table()[["attribute", "u", "v", "label"]], tmp_path, model)


@pytest.mark.parametrize("workers", ["1", pytest.param("2", marks=pytest.mark.slow)])
def test_a_class_in_the_learners_file_can_be_pickled(workers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    table().to_csv("rows.csv", index=False)
    (tmp_path / "my_rule.py").write_text(
        "import pickle\n"
        "class Rule:\n"
        "    answer = 'a'\n"
        "def fn(train, evaluation, seed):\n"
        "    return [pickle.loads(pickle.dumps(Rule())).answer] * len(evaluation)\n"
    )
    words = ["pilot", "rows.csv", "--learner", "my_rule.py:fn", "--runs", "4", "--out", "p", "--json"]
    assert main([*words, "--workers", workers]) == 0
