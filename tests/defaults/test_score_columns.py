"""Scores are bound to their own classes, once."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from patients import QUIET, patients
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import shiftlens as sl

pytestmark = pytest.mark.filterwarnings("ignore::shiftlens.datasets.DataWarning")


def vehicles(pattern, names=("cat", "dog", "van", "truck")):
    """The names are not in sorted order, and each class has a close neighbour."""
    random, centres = np.random.default_rng(0), np.array([[0, 0], [0, 1.5], [4, 0], [4, 1.5]])
    y = random.integers(4, size=3000)
    logits = -(((centres[y] + random.normal(size=(3000, 2)))[:, None] - centres) ** 2).sum(axis=2) / 2
    rows = pd.DataFrame(
        logits, columns=[pattern.format(name=name, place=place) for place, name in enumerate(names)]
    )
    return rows.assign(kind=np.array(names)[y]), list(rows), np.mean(logits.argmax(axis=1) == y)


@pytest.mark.parametrize("pattern", ["{name}_logit", "p_{name}", "P({name})", "score {name} v2", "{name}"])
def test_columns_are_bound_by_name_and_the_binding_is_printed(pattern):
    rows, columns, accuracy = vehicles(pattern)
    fixed = sl.fix(rows, label="kind", scores=columns, **QUIET)
    assert fixed.summary.loc["overall", "before"] == pytest.approx(accuracy)
    assert f"{columns[2]} is the score of van" in " ".join(str(fixed).split())
    for scores in (rows[columns[::-1]], pl.from_pandas(rows[columns]), rows):
        assert (fixed.offsets.apply(scores) == fixed.predict(rows)).all()
    with pytest.raises(sl.InputError, match="two orders"):
        fixed.offsets.apply(rows[columns].to_numpy())


def test_columns_without_names_are_taken_in_order_only_if_the_rows_agree():
    rows, columns, accuracy = vehicles("p{place}", names=("cat", "dog", "truck", "van"))
    assert sl.fix(rows, label="kind", scores=columns).summary.loc["overall", "before"] == pytest.approx(
        accuracy
    )
    rows, columns, _ = vehicles("p{place}")
    with pytest.raises(sl.InputError, match="Say which class"):
        sl.fix(rows, label="kind", scores=columns)


def frauds():
    random = np.random.default_rng(0)
    south = random.random(3000) < 0.3
    fraud = random.random(3000) < np.where(south, 0.12, 0.45)
    chance = expit(4 * fraud + 2 * random.normal(size=3000) - np.where(south, 4, 2.2))
    columns = {"outcome": np.where(fraud, "fraud", "ok"), "region": np.where(south, "south", "north")}
    return pd.DataFrame(
        columns | {"p_fraud": chance, "p_ok": 1 - chance, "risk": chance, "points": 100 * chance}
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"scores": "p_fraud"},
        {"scores": {"fraud": "risk"}},
        {"scores": "risk", "positive_label": "fraud"},
        {"scores": ["p_ok", "p_fraud"]},
        {"scores": "p_fraud", "threshold": 0.2},
        {"scores": {"fraud": "points"}, "threshold": 20},
    ],
    ids=str,
)
def test_saved_offsets_take_the_columns_that_they_were_fitted_on(settings, tmp_path):
    rows = frauds()
    fixed = sl.fix(rows, label="outcome", attribute="region", offsets_by="attribute", **settings)
    today = np.where(rows["risk"] >= (0.2 if "threshold" in settings else 0.5), "fraud", "ok")
    assert fixed.summary.loc["overall", "before"] == pytest.approx(np.mean(today == rows["outcome"]))
    fixed.offsets.save(tmp_path / "offsets.json")
    offsets = sl.Offsets.load(tmp_path / "offsets.json")
    given = rows[offsets.scores.names].squeeze()
    assert np.mean(offsets.apply(given, rows) == rows["outcome"]) > 0.8
    for scores in (given, rows) if given.ndim == 2 else (given, rows, given.to_numpy()):
        assert (offsets.apply(scores, rows) == fixed.predict(rows)).all()


def test_a_learners_offsets_read_a_lone_column_by_its_name():
    rows = frauds()
    fixed = sl.fix(
        rows, label="outcome", attribute="region", feature_columns="risk", offsets_by="class", **QUIET
    )
    assert (fixed.offsets.apply(rows["p_fraud"]) == fixed.offsets.apply(rows[["p_ok", "p_fraud"]])).all()
    assert np.mean(fixed.offsets.apply(rows["p_fraud"]) == rows["outcome"]) > 0.7


def test_a_probability_rounded_just_below_zero_is_no_logit():
    rows = patients(3000).assign(score=lambda own: expit(1.5 * own["x"] - 2))
    rows.loc[rows["score"].idxmin(), "score"] = 1 - 1.00001
    said = sl.fix(rows, label="ill", scores="score").summary.loc["overall", "before"]
    assert said == pytest.approx(np.mean((rows["score"] > 0.5) == rows["ill"]))
    chosen = sl.choose_rows(patients(200, 1), rows.drop(columns="ill"), label="ill", scores="score", budget=5)
    assert chosen["score"].to_numpy() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("by_mapping", [False, True])
def test_a_model_may_know_a_class_that_the_rows_lack(by_mapping):
    random, names = np.random.default_rng(0), ["ant", "bee", "cat", "dog"]
    y = random.integers(1, 4, size=1500)
    chances = softmax(2 * np.eye(4)[y] + random.normal(size=(1500, 4)), axis=1)
    columns = {name: f"p_{name}" for name in names}
    rows = pd.DataFrame(chances, columns=columns.values()).assign(animal=np.array(names)[y], size=y % 2)
    ours = {"label": "animal", "scores": columns if by_mapping else list(columns.values())}
    fixed = sl.fix(rows, **ours)
    assert fixed.summary.loc["overall", "before"] == pytest.approx(np.mean(chances.argmax(axis=1) == y))
    assert "ant" in fixed.predict(rows)
    assert sl.find_slices(rows, **ours).empty
    assert len(sl.choose_rows(rows[:200], rows[200:].drop(columns="animal"), budget=5, **ours)) == 5


@pytest.mark.parametrize("threshold", [None, 0.2])
def test_a_trained_models_scores_choose_rows_without_any_labels(threshold, tmp_path):
    pool = patients(1000).assign(ill=np.nan, score=lambda own: expit(3 * own["x"]))
    asked = {"budget": 20, "random_share": 0, "threshold": threshold, "out": tmp_path / "first.xlsx"}
    batch = sl.choose_rows(pool, label="ill", scores="score", **asked)
    assert batch["score"].to_numpy() == pytest.approx([threshold or 0.5] * 20, abs=0.05)
    assert pd.read_excel(asked["out"])["ill"].isna().all()


def test_a_learners_own_threshold_is_honoured():
    known, pool = patients(600), patients(3000, 1)
    learner = FixedThresholdClassifier(LogisticRegression(), threshold=0.15)
    ours = {"label": "ill", "ignore_columns": "sex", "learner": learner, "progress": False}
    assert sl.fix(known, **ours).table["before"].iloc[1] > 0.85
    chosen = sl.choose_rows(known, pool.drop(columns="ill"), budget=10, **ours)
    chance = LogisticRegression().fit(known[["x", "z"]], known["ill"]).predict_proba(chosen[["x", "z"]])[:, 1]
    assert chance == pytest.approx([0.15] * 10, abs=0.01)
