"""Real libraries' learners are piloted as their users fit them."""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from catboost import CatBoostClassifier
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier
from sklearn import ensemble, model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from skorch import NeuralNetClassifier
from xgboost import XGBClassifier

import shiftlens as sl
from shiftlens.fixing.remedies import Goal
from shiftlens.learners import Options, Task, Workers, make_learner, read_rows
from shiftlens.pilot.assessing import assessment_of
from shiftlens.pilot.plans import ledger_of

pytestmark = pytest.mark.filterwarnings("ignore")

NUMBERS, ALL = ["signal", "cue"], ["signal", "cue", "job"]
COLUMNS = {"label": "answer", "attribute": "region"}
ROUTING = {"enable_metadata_routing": True}


def table():
    """The job, a category of 80 values, says a little about the answer."""
    random, parts = np.random.default_rng(0), []
    for split, counts in (("train", (700, 50, 50, 500)), ("validation", (150,) * 4)):
        y, a = np.divmod(random.permutation(np.repeat(range(4), counts)), 2)
        job = 2 * random.integers(40, size=len(y)) + np.where(random.random(len(y)) < 0.6, y, 1 - y)
        columns = {
            "signal": random.normal(1.6 * y),
            "cue": random.normal(3 * a),
            "job": [f"j{j}" for j in job],
        }
        names = {"answer": np.array(["no", "yes"])[y], "region": np.array(["north", "south"])[a]}
        parts.append(pd.DataFrame(columns | names).assign(split=split))
    return pd.concat(parts, ignore_index=True).astype({"job": "category"})


def scaled(model=None):
    return make_pipeline(StandardScaler(), model or LogisticRegression())


def routed():
    scaler = StandardScaler().set_fit_request(sample_weight=False)
    return make_pipeline(scaler, LogisticRegression().set_fit_request(sample_weight=True))


def by_name():
    keep = FunctionTransformer(lambda frame: frame[NUMBERS])
    return make_pipeline(StandardScaler(), keep, LogisticRegression())


def network():
    module = torch.nn.Sequential(torch.nn.Linear(2, 2))
    for parameter in module.parameters():
        torch.nn.init.zeros_(parameter)
    options = {"max_epochs": 8, "lr": 0.3, "train_split": None, "verbose": 0}
    return NeuralNetClassifier(module, criterion=torch.nn.CrossEntropyLoss, **options)


def one_hot():
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["job"]), remainder="passthrough"
    )
    return make_pipeline(columns, LogisticRegression())


def forest():
    return ensemble.RandomForestClassifier(20, max_depth=3, random_state=7)


def search():
    return model_selection.GridSearchCV(scaled(), {"logisticregression__C": [1e-3, 1]}, cv=2)


def pair():
    return [("linear", LogisticRegression()), ("forest", forest())]


# Each learner, its columns, how weights should reach it, and scikit-learn's configuration.
LEARNERS = {
    "seeded forest": (forest, NUMBERS, "sample_weight", {}),
    "boosting": (
        lambda: ensemble.HistGradientBoostingClassifier(max_iter=15, max_depth=2),
        ALL,
        "sample_weight",
        {},
    ),
    "one-hot pipeline": (one_hot, ALL, "sample_weight", {}),
    "machine without probabilities": (SVC, NUMBERS, "sample_weight", {}),
    "classes by name": (lambda: LogisticRegression(class_weight={"yes": 1.2}), NUMBERS, "sample_weight", {}),
    "neighbours": (lambda: KNeighborsClassifier(25), NUMBERS, "resampling", {}),
    "search around a pipeline": (search, NUMBERS, "sample_weight", {}),
    "voting": (lambda: ensemble.VotingClassifier(pair(), voting="soft"), NUMBERS, "sample_weight", {}),
    "stacking": (lambda: ensemble.StackingClassifier(pair(), cv=2), NUMBERS, "sample_weight", {}),
    "stacked boosting": (
        lambda: ensemble.StackingClassifier(
            [("trees", LEARNERS["boosting"][0]())], LogisticRegression(), cv=2
        ),
        ALL,
        "sample_weight",
        {},
    ),
    "search among samplers": (
        lambda: model_selection.GridSearchCV(
            make_sampling_pipeline("passthrough", LogisticRegression()),
            {"passthrough": [RandomUnderSampler(random_state=0)]},
            cv=2,
        ),
        NUMBERS,
        "resampling",
        {},
    ),
    "bagged pipeline": (
        lambda: ensemble.BaggingClassifier(scaled(), random_state=1),
        NUMBERS,
        "resampling",
        {},
    ),
    "one against the rest": (lambda: OneVsRestClassifier(LogisticRegression()), NUMBERS, "resampling", {}),
    "calibrated": (lambda: CalibratedClassifierCV(LogisticRegression(), cv=2), NUMBERS, "sample_weight", {}),
    "calibrated pipeline": (lambda: CalibratedClassifierCV(scaled(), cv=2), NUMBERS, "resampling", {}),
    "own threshold": (
        lambda: model_selection.FixedThresholdClassifier(LogisticRegression(), threshold=0.4),
        NUMBERS,
        "resampling",
        {},
    ),
    "tuned threshold": (
        lambda: model_selection.TunedThresholdClassifierCV(LogisticRegression(), cv=2),
        NUMBERS,
        "resampling",
        {},
    ),
    "routing": (routed, NUMBERS, "sample_weight", ROUTING),
    "routing without requests": (scaled, NUMBERS, "sample_weight", ROUTING),
    "DataFrames between steps": (by_name, NUMBERS, "sample_weight", {"transform_output": "pandas"}),
    "LightGBM": (
        lambda: LGBMClassifier(n_estimators=20, max_depth=2, subsample=0.8, subsample_freq=1, verbose=-1),
        ALL,
        "sample_weight",
        {},
    ),
    "XGBoost": (
        lambda: XGBClassifier(n_estimators=10, max_depth=2, enable_categorical=True),
        ALL,
        "sample_weight",
        {},
    ),
    "CatBoost": (
        lambda: CatBoostClassifier(30, depth=2, cat_features=["job"], verbose=0, allow_writing_files=False),
        ALL,
        "sample_weight",
        {},
    ),
    "imbalanced-learn": (
        lambda: make_sampling_pipeline(RandomUnderSampler(random_state=0), LogisticRegression()),
        NUMBERS,
        "resampling",
        {},
    ),
    "skorch": (network, NUMBERS, "resampling", {}),
}


def fitted_directly(name, model, train, evaluation):
    inputs, y = (train[LEARNERS[name][1]], evaluation[LEARNERS[name][1]]), train["answer"]
    if name == "skorch":
        inputs = [part.to_numpy(np.float32) for part in inputs]
    coded = name in ("skorch", "XGBoost")  # these take no words
    model.fit(inputs[0], (y == "yes").to_numpy(np.int64) if coded else y)
    predicted = model.predict(inputs[1]).ravel()
    probabilities = model.predict_proba(inputs[1]) if hasattr(model, "predict_proba") else None
    return np.array(["no", "yes"])[predicted] if coded else predicted, probabilities


@pytest.mark.parametrize("name", LEARNERS)
def test_as_is_equals_a_direct_fit_and_weights_reach_the_model(name, tmp_path):
    (make, columns, weighting, config), frame = LEARNERS[name], table()
    train, evaluation = (rows for _, rows in frame.groupby("split"))
    with sklearn.config_context(**config):
        predicted, probabilities = fitted_directly(name, make(), train, evaluation)
        data = frame.drop(columns=list(set(ALL) - set(columns)))
        pilot = sl.run_pilot(data, tmp_path, **COLUMNS, learner=make(), runs=4, workers=1)
    scores, runs = pilot.scores("as is"), pilot.runs.set_index("purpose")
    assert (pilot.sweep.failed, set(runs["weighting"])) == ({}, {weighting})
    assert scores["prediction"].to_dict() == dict(zip(evaluation.index, predicted, strict=True))
    if probabilities is not None:
        assert scores[["no", "yes"]].to_numpy() == pytest.approx(probabilities, abs=1e-6)
    right = evaluation.assign(right=predicted == evaluation["answer"]).groupby(["answer", "region"])["right"]
    assert runs.loc["as is"].filter(like="unfixed_").tolist() == pytest.approx(right.mean().tolist())
    assessment, _ = assessment_of(ledger_of(tmp_path, runs["settings_id"].iloc[0]))
    as_is, weighted = (kind.measured.worst for kind in assessment.choose(Goal())[1][:2])
    assert as_is == pytest.approx(right.mean().min())
    assert weighted > as_is + 0.15


@pytest.mark.parametrize("name", ["LightGBM", "XGBoost", "CatBoost", "boosting", "skorch"])
def test_a_csv_file_gives_what_its_dataframe_gives_and_the_model_reads_new_rows(name, tmp_path):
    frame = table().drop(columns=list(set(ALL) - set(LEARNERS[name][1])))
    frame.to_csv(tmp_path / "people.csv", index=False)
    options, rows, found = Options.of(LEARNERS[name][0](), **COLUMNS), np.arange(len(frame)), []
    for source in (frame, tmp_path / "people.csv"):
        learner = make_learner(read_rows(source, options), options)
        model = learner.training(Task(rows[:1300], np.ones(1300), 0, rows))()
        model, read = pickle.loads(pickle.dumps((model, learner.reader())))
        found.append(model.scores(learner.inputs(rows[-20:])).values)
        found.append(model.scores(read(pd.read_csv(tmp_path / "people.csv").iloc[-20:, ::-1])).values)
    assert all(values == pytest.approx(found[0], abs=1e-5) for values in found)


def test_a_search_around_a_pipeline_scores_with_the_weights():
    totals = []

    def accuracy(y, predicted, sample_weight=None):
        totals.append(sample_weight is not None)
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    model = search().set_params(scoring=make_scorer(accuracy))
    fixed = sl.fix(table().drop(columns="job"), **COLUMNS, learner=model, workers=1)
    assert totals == [False] * 4 + [True] * 4 + ["weights" in fixed.remedy] * 4


def test_catboost_is_seeded_and_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options, rows = Options.of(CatBoostClassifier(5, cat_features=["job"]), **COLUMNS), np.arange(300)
    learner = make_learner(read_rows(table(), options), options)
    tasks = [Task(rows, np.ones(300), seed, rows) for seed in (1, 1, 2)]
    first, again, other = (scores.values for scores in learner.scores(tasks, Workers(1, None)))
    assert (first == again).all()
    assert (first != other).any()
    assert not list(tmp_path.iterdir())


def test_skorch_gets_embeddings_as_an_array(tmp_path):
    frame = table()
    arrays = {name: frame[column].to_numpy(str) for name, column in (("y", "answer"), ("split", "split"))}
    np.savez(tmp_path / "data.npz", features=frame[NUMBERS], a=frame["region"].to_numpy(str), **arrays)
    predicted, _ = fitted_directly("skorch", network(), *(rows for _, rows in frame.groupby("split")))
    pilot = sl.run_pilot(tmp_path / "data.npz", tmp_path / "out", learner=network(), runs=4, workers=1)
    assert pilot.scores()["prediction"].tolist() == predicted.tolist()


@pytest.mark.parametrize("kind", ["polars", "pyarrow"])
def test_tables_of_other_libraries(kind, tmp_path):
    library, frame = pytest.importorskip(kind), table()
    theirs = library.from_pandas(frame) if kind == "polars" else library.Table.from_pandas(frame)
    options = COLUMNS | {"learner": one_hot(), "runs": 4, "workers": 1}
    first = sl.run_pilot(frame, tmp_path / "pandas", **options).scores()
    pd.testing.assert_frame_equal(sl.run_pilot(theirs, tmp_path / kind, **options).scores(), first)


@pytest.mark.slow
def test_workers_get_the_configuration_and_one_share_of_the_cores(tmp_path):
    class Counting(LGBMClassifier):
        def fit(self, inputs, y, sample_weight=None):
            (tmp_path / f"threads_{self.n_jobs}").touch()
            return super().fit(inputs[NUMBERS], y, sample_weight=sample_weight)

    model = scaled(Counting(n_estimators=2, n_jobs=-1, verbose=-1))
    with sklearn.config_context(transform_output="pandas"):
        pilot = sl.run_pilot(
            table().drop(columns="job"), tmp_path / "p", **COLUMNS, learner=model, runs=4, workers=2
        )
    assert (pilot.sweep.finished, pilot.sweep.failed) == (4, {})
    [used] = tmp_path.glob("threads_*")
    assert 1 <= int(used.name.partition("_")[2]) <= max(os.cpu_count() // 2, 1)
