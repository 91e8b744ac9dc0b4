"""A figure that would be a guess is withheld, and thin groups come to no harm."""

import asyncio

import numpy as np
import pandas as pd
import panel as pn
import pytest
from patients import OURS, QUIET, patients
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import shiftlens as sl
from shiftlens.app.experiments import given_runs
from shiftlens.app.fixer import Fixer

pytestmark = pytest.mark.filterwarnings("ignore")
LINEAR = OURS | {"learner": LogisticRegression()}


def with_few_ill_men(number):
    rows = patients(900)
    return rows.drop(rows.query("ill == 1 and sex == 'M'").index[number:])


@pytest.mark.parametrize("number", [0, 3])
def test_the_worst_group_is_withheld_and_the_rows_that_would_settle_it_are_named(number):
    fixed = sl.fix(with_few_ill_men(number), **LINEAR)
    assert " ".join(str(fixed).split()).startswith("Cannot tell")
    assert f"{30 - number} more of 1 / M" in " ".join(str(fixed).split())
    assert fixed.summary.loc["wga"].isna().all()
    assert fixed.remedies["wga"].isna().all()
    assert fixed.summary.loc["overall"].notna().all()
    assert "Keep the model" not in str(fixed)


def test_a_small_group_still_gets_its_figure_and_its_fix():
    before, after = sl.fix(with_few_ill_men(20), **LINEAR).summary.loc["wga"]
    assert after > before + 0.2


def test_a_plan_its_report_and_the_app_withhold_it_too(tmp_path):
    pilot = sl.run_pilot(with_few_ill_men(3), tmp_path, runs=6, **LINEAR)
    for plan in (pilot.plan(500), pilot.plan(target=0.3)):
        assert (plan.status, plan.spend, plan.evaluate.tolist()) == ("unmeasured", 0, [0, 0, 0, 27])
        assert np.isnan([plan.before[plan.metric], plan.forecast[plan.metric]]).all()
        assert "nan" not in str(plan) + plan.to_html()
    fixer = Fixer(given_runs(tmp_path), {})
    asyncio.run(fixer.answer())
    text = " ".join(part.object for part in pn.panel(fixer).select(pn.pane.HTML))
    assert 'id="fixed_wga">Cannot tell' in text
    assert "nan" not in text


def test_a_class_of_three_rows_does_not_steer_the_fix():
    rows = patients(1200).assign(ill=lambda own: own["ill"].map({0: "no", 1: "yes"}))
    clean, new = sl.fix(rows, **LINEAR), patients(5000, 1)
    rows.loc[:2, "ill"] = "yse"
    predicted = sl.fix(rows, **LINEAR).predict(new)
    assert np.mean(predicted == "yse") < 0.002
    assert np.mean(predicted == clean.predict(new)) > 0.95


def test_a_value_without_positive_rows_is_not_shut_out():
    random = np.random.default_rng(0)

    def draw(size, region, rate):
        y = (random.random(size) < rate).astype(int)
        score = expit(4 * y + 2 * random.normal(size=size) - 2 + np.log(rate / (1 - rate)))
        return pd.DataFrame({"y": y, "region": region, "score": score})

    few = draw(40, "west", 0.15).query("y == 0")[:12]
    known = pd.concat([draw(2000, "north", 0.45), draw(1000, "south", 0.15), few], ignore_index=True)
    fixed = sl.fix(known, label="y", attribute="region", scores="score", offsets_by="attribute")
    positives = draw(10_000, "west", 0.15).query("y == 1")
    assert fixed.remedy == "offsets"
    assert np.mean(fixed.predict(positives)) >= np.mean(positives["score"] > 0.5) - 0.001


def test_a_model_that_is_no_better_than_a_constant_is_called_so_first():
    useless = sl.fix(patients(1500).drop(columns="x"), **LINEAR)
    assert str(useless).startswith("This model does no better than always giving 0")
    assert "no better" not in str(sl.fix(patients(1500), label="ill", learner=LogisticRegression(), **QUIET))


def test_cannot_tell_names_the_figure_that_is_withheld_if_the_other_is_shown():
    random = np.random.default_rng(0)
    group = np.repeat(range(4), [400, 400, 3, 400])
    y, a = np.divmod(group, 2)
    # Class 1 is hardly ever predicted, so today's worst group is near 0 whatever the thin one does.
    logit = random.normal(3 * y - 6)
    logit[0] = 1
    fixed = sl.fix(pd.DataFrame({"y": y, "a": a, "logit": logit}), scores="logit")
    before, after = fixed.summary.loc["wga"]
    assert before < 0.05 and np.isnan(after)
    assert str(fixed).startswith("Cannot tell how the worst group does after the fix,")
