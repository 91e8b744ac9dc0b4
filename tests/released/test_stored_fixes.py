"""The models, offsets, slices and sheets that release bce5a3f stored give what they gave then."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import shiftlens as sl
from shiftlens.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

RELEASE = Path(__file__).with_name("bce5a3f")
EXPECTED = json.loads((RELEASE / "expected.json").read_bytes())
OURS = {"label": "outcome", "attribute": "region"}
FEATURES = ["height", "width", "shade"]
SHEETS = ["first.csv", "second.xlsx"]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "release"))
    monkeypatch.syspath_prepend(RELEASE)  # a pickled function names its module


def load(name):
    return pickle.loads(Path("models", name, "model.pkl").read_bytes())


def new_rows(file):
    rows = pd.read_csv(file)
    return rows.to_numpy() if file == "new_vectors.csv" else rows


def require_model(model, released):
    rows = new_rows(released["rows"])
    assert model.classes_.tolist() == released["classes"]
    assert model.predict(rows).tolist() == released["predicted"]
    assert hasattr(model, "predict_proba") == ("chances" in released)
    if "chances" in released:
        np.testing.assert_allclose(model.predict_proba(rows)[:8], released["chances"], atol=1e-4)


def require_offsets(offsets, released):
    """The scores are those of make_stored.py: so near the boundary that offsets decide many classes."""
    rows = new_rows(released["rows"])
    scores = np.sin(np.arange(len(rows) * len(offsets.classes)) ** 2).reshape(len(rows), -1)
    if offsets.probabilities:
        scores = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    assert offsets.by == released["by"]
    assert offsets.apply(scores, rows).tolist() == released["applied"]


def require_labelled(file):
    pd.testing.assert_frame_equal(pd.read_csv(file), pd.read_csv("labelled.csv"))


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_a_model_predicts_as_it_did(name):
    model = load(name)
    assert isinstance(model, sl.FixedClassifier)
    require_model(model, EXPECTED["models"][name])
    if not name.startswith("function"):  # those hold training rows, so they are not pickled again
        require_model(pickle.loads(pickle.dumps(model)), EXPECTED["models"][name])


def test_a_model_that_took_no_new_rows_loads_and_says_so():
    model = pickle.loads(Path("models/no_new_rows.pkl").read_bytes())
    with pytest.raises(sl.InputError, match="takes no new rows"):
        model.predict(np.zeros((1, 4)))


def test_a_clone_of_a_model_keeps_its_goal_and_fits():
    model, people = clone(load("fitted_on_array")), pd.read_csv("people.csv")
    assert (model.metric, model.min_overall, model.offsets_by) == ("aa", 0.7, "guess")
    model.fit(people[FEATURES], people["outcome"], attribute=people["region"])
    assert model.score(people[FEATURES], people["outcome"]) > 0.7


@pytest.mark.parametrize("name", EXPECTED["offsets"])
def test_offsets_apply_as_they_did(name):
    offsets = sl.Offsets.load(f"models/{name}/offsets.json")
    require_offsets(offsets, EXPECTED["offsets"][name])
    offsets.save("again.json")
    require_offsets(sl.Offsets.load("again.json"), EXPECTED["offsets"][name])


def test_offsets_take_one_column_of_scores():
    rows, offsets = pd.read_csv("new.csv"), sl.Offsets.load("models/lone_score/offsets.json")
    assert offsets.apply(rows["chance"], rows).tolist() == EXPECTED["models"]["lone_score"]["predicted"]


def test_slices_mark_the_same_rows():
    marks = sl.slice_attribute(pd.read_csv("slices.csv"), pd.read_csv("new_customers.csv"))
    assert marks.tolist() == EXPECTED["slices"]


def test_the_command_marks_the_same_rows():
    assert main(["slices", "new_customers.csv", "--use", "slices.csv", "--out", "marked"]) == 0
    assert pd.read_csv("marked/rows.csv")["slice"].tolist() == EXPECTED["slices"]


def test_sheets_add_the_same_labels():
    sl.add_labels("people.csv", "pool.csv", sheets=SHEETS, **OURS).to_csv("saved.csv", index=False)
    require_labelled("saved.csv")


def test_the_command_adds_the_same_labels():
    flags = ["--label", "outcome", "--attribute", "region", "--labelled", "saved.csv"]
    assert main(["choose", "people.csv", "pool.csv", *flags, "--sheets", *SHEETS]) == 0
    require_labelled("saved.csv")


def test_a_sheet_finds_its_rows_in_a_pool_that_was_sorted_anew():
    pool = pd.read_csv("pool.csv").sort_values("shade", ignore_index=True)
    found = sl.add_labels(pd.read_csv("people.csv"), pool, sheets=SHEETS, **OURS)
    found, released = (
        t.sort_values(FEATURES, ignore_index=True) for t in (found, pd.read_csv("labelled.csv"))
    )
    columns = [*FEATURES, "region", "outcome"]
    pd.testing.assert_frame_equal(found[columns], released[columns], check_dtype=False)


def test_no_row_of_a_sheet_is_offered_again():
    """Not even the ten that were left blank."""
    batch = sl.choose_rows(
        "people.csv", "pool.csv", budget=100, sheets=SHEETS, learner=LogisticRegression(), **OURS
    )
    offered = pd.concat([pd.read_csv("first.csv"), pd.read_excel("second.xlsx")])[FEATURES].astype(float)
    assert (len(batch), len(offered)) == (100, 50)
    assert batch.merge(offered, on=FEATURES).empty
