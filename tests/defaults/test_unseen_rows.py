"""Rows that are called unseen are unseen."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from patients import OURS, QUIET, patients, worst
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import shiftlens as sl
from shiftlens import bundled

pytestmark = pytest.mark.filterwarnings("ignore::shiftlens.datasets.DataWarning")
MEMORISER = KNeighborsClassifier(1)


def visits(name="patient_id", spell=int):
    """Six nearly equal rows for each of 250 patients."""
    cases = patients(250).assign(
        **{name: [spell(number) for number in np.random.default_rng(3).permutation(250)]}
    )
    rows = cases.loc[cases.index.repeat(6)].reset_index(drop=True)
    rows[["x", "z"]] += 0.01 * np.random.default_rng(1).normal(size=(1500, 2))
    return rows


@pytest.mark.parametrize(("name", "spell"), [("patient_id", int), ("Patient", "P{}".format), ("userID", str)])
def test_the_rows_of_an_identifier_stay_in_one_fold(name, spell):
    fixed = sl.fix(visits(name, spell), learner=MEMORISER, **OURS)
    assert fixed.summary.loc["wga", "after"] < worst(fixed, patients(9000, 2)) + 0.12
    assert f"Rows with the same {name} were held out together" in " ".join(fixed.notes)


def test_so_they_do_in_a_pilot_and_in_a_search(tmp_path):
    pilot = sl.run_pilot(visits(), tmp_path, learner=MEMORISER, runs=4, **OURS)
    assert (visits()["patient_id"][pilot.scores().index].value_counts() == 6).all()
    notes = sl.find_slices(visits(), label="ill", learner=MEMORISER, **QUIET).attrs["notes"]
    assert int(notes[2].split("at ")[-1].rstrip("%.")) < 70


def test_nested_identifiers_need_no_question_and_crossed_ones_do():
    rows = visits().assign(visit_id=np.arange(1500) // 2)
    assert sl.fix(rows, learner=MEMORISER, **OURS).summary.loc["overall", "before"] < 0.8
    with pytest.raises(sl.InputError, match="patient_id and doctor_id repeat"):
        sl.fix(visits().assign(doctor_id=np.arange(1500) % 31), learner=MEMORISER, **OURS)
    assert sl.fix(visits(), learner=MEMORISER, split_by="none", **OURS).summary.loc["overall", "before"] > 0.9


def test_an_identifier_across_the_users_own_splits_is_a_question():
    rows = visits().assign(split=np.resize(["train", "train", "validation"], 1500))
    with pytest.raises(sl.InputError, match="250 values of patient_id have both"):
        sl.fix(rows, learner=MEMORISER, **OURS)


def test_cases_under_any_name_are_a_question():
    with pytest.raises(sl.InputError, match=r"kennung gives the label away.*split_by"):
        sl.fix(visits("kennung", "K{}".format), **OURS)


def scored_by_a_forest(parts):
    rows = patients(3000).assign(**parts)
    forest = RandomForestClassifier(20, random_state=0).fit(rows[:2000][["x", "z"]], rows["ill"][:2000])
    return rows.assign(p=forest.predict_proba(rows[["x", "z"]])[:, 1])


@pytest.mark.parametrize("ask", [sl.fix, sl.find_slices])
def test_scores_are_never_judged_on_training_rows(ask):
    is_train = np.arange(3000) < 2000
    for parts, cause in (
        ({"split": np.where(is_train, "train", "test")}, "validation rows alone"),
        ({"is_train": is_train}, "Does is_train mark"),
        ({"usage": np.where(is_train, "train", "calibration")}, "Does usage mark"),
    ):
        with pytest.raises(sl.InputError, match=cause):
            ask(scored_by_a_forest(parts), label="ill", scores="p", **QUIET)


def test_a_column_that_may_mark_test_rows_is_a_question():
    with pytest.raises(sl.InputError, match="Does is_test mark test rows"):
        sl.fix(patients(300).assign(is_test=np.arange(300) > 200), **OURS)


def test_their_validation_rows_are_used_however_few():
    rows = scored_by_a_forest({"split": np.where(np.arange(3000) < 2900, "train", "val")})
    assert sl.fix(rows, scores="p", **OURS).table["rows"].sum() == 100


@pytest.mark.parametrize(
    "stamp",
    [
        pd.date_range("2024", periods=1000, freq="h"),
        pd.date_range("2024", periods=1000, freq="h").strftime("%d/%m/%Y"),
        pd.date_range("2024", periods=4, freq="D").repeat(250),
        np.arange(1000) + 5000,
        1.7e9 + np.cumsum(np.random.default_rng(1).exponential(60, 1000)),
    ],
    ids=["times", "days as text", "four days", "a running number", "seconds"],
)
def test_a_stamp_that_gives_the_label_away_stops_the_call(stamp):
    ours = {"label": "ill", "learner": HistGradientBoostingClassifier(max_iter=15), **QUIET}
    by_class = patients(1000).sort_values("ill").assign(logged=stamp)
    with pytest.raises(sl.InputError, match="logged gives the label away"):
        sl.fix(by_class, **ours)
    assert sl.fix(by_class, ignore_columns="logged", **ours).summary.loc["overall", "before"] < 0.85
    assert sl.fix(by_class, keep_columns="logged", **ours).summary.loc["overall", "before"] > 0.87
    assert sl.fix(patients(1000).assign(logged=stamp), **ours).summary.loc["overall", "before"] < 0.85


def test_a_measurement_that_decides_the_label_stops_nothing():
    pay = np.random.default_rng(0).integers(1000, 9000, 2000)
    fixed = sl.fix(pd.DataFrame({"pay": pay, "y": pay > 5000}), **QUIET)
    assert fixed.summary.loc["overall", "before"] > 0.95


def test_a_trained_model_that_cloning_does_not_reset_is_refused():
    import torch
    from skorch import NeuralNetClassifier

    rows = patients(100)
    x, y = rows[["x", "z"]].to_numpy("f"), rows["ill"].to_numpy()
    how = {"criterion": torch.nn.CrossEntropyLoss, "train_split": None, "verbose": 0, "max_epochs": 1}
    frozen = FrozenEstimator(LogisticRegression().fit(x, y))

    class Homemade:
        def fit(self, x, y):
            self.rows_ = x
            return self

        def predict(self, x):
            return np.zeros(len(x))

    network = NeuralNetClassifier(torch.nn.Linear(2, 2), **how).fit(x, y)
    for learner in (network, frozen, VotingClassifier([("old", frozen)]), Homemade().fit(x, y)):
        with pytest.raises(sl.InputError, match="already trained"):
            sl.fix(rows, learner=learner, **OURS)


@pytest.mark.parametrize("features", [{"cat_features": ["ward"]}, {"embedding_features": ["vector"]}])
def test_a_fitted_catboost_starts_from_scratch(features):
    random = np.random.default_rng(0)
    [[column]] = features.values()
    cells = {"ward": random.choice(list("abc"), 300), "vector": list(random.normal(size=(300, 3)))}
    rows = patients(300).assign(ill=random.integers(2, size=300), **{column: cells[column]})
    model = CatBoostClassifier(30, 1, verbose=False, allow_writing_files=False, **features)
    model.fit(rows[["x", "z", column]], rows["ill"])
    assert (
        sl.fix(rows, label="ill", ignore_columns="sex", learner=model, **QUIET).summary.loc[
            "overall", "before"
        ]
        < 0.6
    )


def test_the_users_own_learner_is_left_as_it_was():
    inner = HistGradientBoostingClassifier(max_iter=3)
    search = GridSearchCV(make_pipeline(LogisticRegression()), {"logisticregression": [inner]}, cv=2)
    sl.fix(patients(200), learner=search, **OURS)
    assert (inner.random_state, inner.early_stopping) == (None, "auto")


def test_a_search_inside_a_pipeline_gives_the_scores_of_one_outside():
    rows = patients(450).assign(ill=lambda own: own["ill"] + (own["z"] > 0.5))
    inside = make_pipeline(StandardScaler(), GridSearchCV(SVC(), {"C": [1]}, cv=2))
    plain = make_pipeline(StandardScaler(), SVC())
    scores = [sl.fix(rows, learner=own, **OURS).model.decision_function(rows) for own in (inside, plain)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


def test_oversampled_rows_of_a_census_stay_in_one_fold():
    census = pd.read_csv(bundled.DATA / "adult" / "adult.csv.xz", nrows=6000)
    known, new = census[:2000], census[2000:]
    known = pd.concat([known, known.query("income == '>50K'").sample(600, replace=True, random_state=0)])
    fixed = sl.fix(known, label="income", attribute="sex", learner=RandomForestClassifier(20), **QUIET)
    true = (fixed.predict(new) == new["income"]).groupby([new["income"], new["sex"]]).mean().min()
    assert fixed.summary.loc["wga", "after"] < true + 0.08


def test_a_named_index_is_an_identifier_too():
    fixed = sl.fix(visits("who").set_index("who"), learner=MEMORISER, **OURS)
    assert fixed.summary.loc["overall", "before"] < 0.8


@pytest.mark.parametrize("spell", [int, "K{}".format])
def test_cases_whose_labels_only_mostly_agree_are_a_question(spell):
    rows = visits("loan_ref", spell)
    rows["ill"] ^= np.random.default_rng(4).random(len(rows)) < 0.1
    with pytest.raises(sl.InputError, match="loan_ref gives the label away"):
        sl.fix(rows, **OURS)
