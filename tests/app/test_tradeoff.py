"""The fix page's figures and offsets, against rows that the pilot never saw."""

import asyncio

import numpy as np
import pandas as pd
import panel as pn
import pytest
from sklearn.linear_model import LogisticRegression

import shiftlens as sl
from shiftlens.app._fixer import Fixer
from shiftlens.app._tradeoff import Scored, scored_in
from shiftlens.app.experiments import _given_runs
from shiftlens.groups._scores import Scores

pytestmark = pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning")

FEATURES = ["signal", "shortcut"]
OURS = {"label": "grade", "feature_columns": FEATURES, "runs": 4, "workers": 1, "progress": False}


def people(rows, seed):
    """The class 10 sorts before 9 as text, and after it as a number."""
    random = np.random.default_rng(seed)
    y = random.random(rows) < 0.3
    old = np.where(random.random(rows) < 0.85, y, ~y)
    return pd.DataFrame(
        {
            "grade": 9 + y,
            "age": np.where(old, 50, 20) + random.integers(0, 30, rows),
            "site": random.choice(["north", "south"], rows),
            "signal": random.normal(1.8 * y),
            "shortcut": random.normal(2.5 * old),
        }
    )


def page_of(folder, query):
    fixer = Fixer(_given_runs(folder), query)
    asyncio.run(fixer.answer())
    return " ".join(text.object for text in pn.panel(fixer).select(pn.pane.HTML))


@pytest.fixture(scope="module")
def pilot(tmp_path_factory):
    groups = {"attribute": ["age", "site"], "bands": {"age": [50]}, "positive_label": "9"}
    folder = tmp_path_factory.mktemp("pilot")
    return sl.run_pilot(people(30_000, 0), folder, learner=LogisticRegression(), fix=True, **groups, **OURS)


@pytest.mark.parametrize("by", ["class", "guess", "attribute"])
@pytest.mark.parametrize("balance", [0, 0.5, 1])
def test_the_offsets_give_new_rows_what_the_page_says(pilot, by, balance):
    known, new = people(30_000, 0), people(100_000, 1)
    model = LogisticRegression().fit(known[FEATURES], known.grade)
    trade_off = scored_in(pilot.folder)[0].trade_off(by)
    right = trade_off.offsets(balance).apply(model.predict_proba(new[FEATURES]), new) == new.grade
    by_group = right.groupby([new.grade, new.age >= 50, new.site]).mean()
    said = trade_off.figures(trade_off.at(balance))
    assert said["overall"] == pytest.approx(right.mean(), abs=0.015)
    assert said["aa"] == pytest.approx(by_group.mean(), abs=0.025)
    assert said["wga"] == pytest.approx(by_group.min(), abs=0.06)


def test_a_guess_gives_about_what_the_pilot_measured_after_its_fix(pilot):
    trade_off = scored_in(pilot.folder)[0].trade_off("guess")
    run = pilot.runs.query("purpose == 'as is'").iloc[0]
    assert trade_off.as_is.measured.accuracy == pytest.approx(run.filter(like="unfixed_").to_numpy(float))
    assert trade_off.at(0).measured.adjusted == pytest.approx(run.adjusted_accuracy, abs=0.015)
    assert "--offsets-by guess" in page_of(pilot.folder, {"offsets_by": "guess"})


def even_groups(values, rows, signal):
    """Two classes, with scores that are as good in each group as in any other."""
    groups, group = sl.Groups.numbered(2, values), np.repeat(range(2 * values), rows)
    logits = np.random.default_rng(0).normal(signal * np.eye(2)[group // values]).astype(np.float32)
    scores = Scores(logits.argmax(axis=1), logits)
    return Scored("", "", groups, group, scores, np.ones(len(groups)), None).trade_off("attribute")


def test_no_row_is_judged_by_offsets_that_it_shaped():
    """These scores are noise. The rows that fitted the offsets would get 54%."""
    assert even_groups(values=150, rows=10, signal=0).curve.overall.max() < 0.52


def test_offsets_are_advised_only_where_they_help(pilot):
    assert scored_in(pilot.folder)[0].trade_off("attribute").helps
    assert not even_groups(values=3, rows=300, signal=1).helps


def test_a_pilot_without_scores_says_what_it_lacks(tmp_path):
    def classes(train, evaluation, seed):
        return 9 + (evaluation.signal > 1)

    sl.run_pilot(people(600, 0), tmp_path, attribute="site", learner=classes, **OURS)
    text = page_of(tmp_path, {})
    assert "These runs keep no scores" in text
    assert "&gt;50K / Black / Female" in text
