"""The fix page's figures and offsets, against rows that the pilot never saw."""

import asyncio

import numpy as np
import pandas as pd
import panel as pn
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import shiftlens as sl
from shiftlens import bundled
from shiftlens.app.experiments import given_runs
from shiftlens.app.fixer import Fixer
from shiftlens.app.tradeoff import Assessed, TradeOff, assessed_in, example
from shiftlens.fixing.remedies import Goal
from shiftlens.learners import Options

pytestmark = pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning")

FEATURES = ["signal", "shortcut"]
GROUPS = {"attribute": ["age", "site"], "bands": {"age": [50]}, "positive_label": "9"}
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
    fixer = Fixer(given_runs(folder), query)
    asyncio.run(fixer.answer())
    return " ".join(text.object for text in pn.panel(fixer).select(pn.pane.HTML))


@pytest.fixture(scope="module")
def pilot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pilot")
    return sl.run_pilot(people(30_000, 0), folder, learner=LogisticRegression(), **GROUPS, **OURS)


@pytest.mark.parametrize("by", ["class", "guess", "attribute"])
@pytest.mark.parametrize("balance", [0, 0.5, 1])
def test_the_offsets_give_new_rows_what_the_page_says(pilot, by, balance):
    known, new = people(30_000, 0), people(100_000, 1)
    trade_off = TradeOff(assessed_in(pilot.folder)[0], by)
    sizes = known.groupby([known.grade, known.age >= 50, known.site]).transform("size")
    weights = (1 / sizes) / (1 / sizes).mean() if trade_off.at(balance).path.weighted else None
    model = LogisticRegression().fit(known[FEATURES], known.grade, weights)
    right = trade_off.offsets(balance).apply(model.predict_proba(new[FEATURES]), new) == new.grade
    by_group = right.groupby([new.grade, new.age >= 50, new.site]).mean()
    said = trade_off.at(balance).figures
    assert said["overall"] == pytest.approx(right.mean(), abs=0.015)
    assert said["aa"] == pytest.approx(by_group.mean(), abs=0.025)
    assert said["wga"] == pytest.approx(by_group.min(), abs=0.06)


def test_the_page_opens_on_what_the_fix_says(pilot):
    ours = {name: value for name, value in (OURS | GROUPS).items() if name != "runs"}
    fixed, text = sl.fix(people(30_000, 0), learner=LogisticRegression(), **ours), page_of(pilot.folder, {})
    for name, (before, after) in fixed.summary.drop("auc").iterrows():
        assert f'id="fixed_{name}">{after:.1%}</output><p class="note">From <b>{before:.1%}' in text


@pytest.mark.slow
def test_the_example_has_the_figures_of_the_readme():
    rows = pd.read_csv(bundled.DATA / "adult" / "adult.csv.xz", nrows=12_000)
    fixed = sl.fix(rows, label="income", attribute=["race", "sex"], learner=HistGradientBoostingClassifier())
    shown = TradeOff(example(), "guess").at(0).figures
    # The example holds the unweighted scores. Other versions of scikit-learn grow slightly different trees.
    assert shown == pytest.approx(fixed.remedies.loc["offsets"].to_dict(), abs=0.01)


def even_groups(values, rows, signal):
    """Two classes, with scores that are as good in each group as in any other."""
    y, a = np.divmod(np.repeat(range(2 * values), rows), values)
    table = pd.DataFrame({"y": y, "a": a, "logit": np.random.default_rng(0).normal(signal * (2 * y - 1))})
    assessment = sl.FixedClassifier().fit_source(table, Options.of(bands={"a": []}), "logit")[1]
    return TradeOff(Assessed("", "", assessment, Goal()), "attribute")


def test_no_row_is_judged_by_offsets_that_it_shaped():
    """These scores are noise. The rows that fitted the offsets would get 54%."""
    along = even_groups(values=150, rows=10, signal=0).as_is.path.candidates()
    assert max(fix.overall for fix in along) < 0.52


@pytest.mark.parametrize("by", ["class", "guess", "attribute"])
def test_each_step_from_the_fix_gains_overall_accuracy_and_none_harms_the_worst_group(by):
    trade_off = TradeOff(example(), by)
    curve = trade_off.curve
    assert len(curve) > 5
    assert curve.overall.is_monotonic_increasing
    assert curve.wga[1:].is_monotonic_decreasing
    assert curve.wga.min() >= trade_off.as_is.figures["wga"]


def test_offsets_are_advised_only_where_they_help(pilot):
    assert TradeOff(assessed_in(pilot.folder)[0], "attribute").chosen.name != "as is"
    assert even_groups(values=3, rows=300, signal=1).chosen.name == "as is"


def test_a_pilots_table_alone_brings_its_counts(pilot):
    assert given_runs(pilot.runs).have.tolist() == pilot.groups["have"].tolist()


def test_a_pilots_table_alone_brings_its_notes(tmp_path):
    pilot = sl.run_pilot(people(600, 0), tmp_path, learner=LogisticRegression(), **GROUPS, **OURS)
    alone = sl.calibrate((tmp_path / "runs.csv").read_bytes()).plan(pilot.groups["have"].tolist(), 100)
    assert "under 30 evaluation rows" in alone.warnings[-1]
    assert alone.warnings == pilot.plan(100).warnings


def test_a_pilot_without_scores_says_what_it_lacks(tmp_path):
    def classes(train, evaluation, seed):
        return 9 + (evaluation.signal > 1)

    sl.run_pilot(people(600, 0), tmp_path, attribute="site", learner=classes, **OURS)
    text = page_of(tmp_path, {})
    assert "These runs have no scores" in text
    assert "&gt;50K / Black / Female" in text
