"""Pilots whose runs are scored after their fix, the check's verdicts, and the weights of a user's rows."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import shiftlens as sl
from shiftlens.cli import main
from shiftlens.pilot._check import Check
from shiftlens.pilot._new_rows import _most_unlike
from shiftlens.pilot.elsewhere import import_predictions

pytestmark = pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning")
WGA = "worst_group_accuracy"
SKEWED = (1500, 120, 120, 900)


@pytest.mark.slow
def test_the_plan_forecasts_the_real_fix_and_its_verdict_is_kept(people, pilot):
    have, test = people(SKEWED), people((3000,) * 4, seed=1)
    first = pilot(have, LogisticRegression(), fix=True, runs=10)
    assert set(first.runs["purpose"]) == {"varied", "as is"}
    plan = first.plan(500)
    first.plan(500, metric="overall", save=True)
    new = plan.on_new_data
    assert (plan.fixed, plan.is_weighted) == (True, False)
    assert "run fix" in str(plan).lower()

    features = have.drop(columns=["answer", "region"])
    models = (
        LogisticRegression().fit(features, have["answer"]),
        sl.fix(have, label="answer", attribute="region", learner=LogisticRegression(), progress=False),
    )
    for model, forecast in zip(models, (new.before, new.free), strict=True):
        right = test["answer"] == model.predict(test[list(features)])
        assert (
            forecast[f"{WGA}_low"]
            < right.groupby([test["answer"], test["region"]]).mean().min()
            < forecast[f"{WGA}_high"]
        )
    assert new.free[WGA] > new.before[WGA] + 0.1

    grown = pd.concat([have, people((0, 600, 600, 0), seed=2)])
    second = pilot(grown, LogisticRegression(), fix=True, runs=10)
    assert set(first.runs["run_id"]) < set(second.runs["run_id"])
    accuracy = second.check.table["measured"]
    assert second.check.measured == pytest.approx(np.average(accuracy, weights=SKEWED))
    assert second.check.held

    second.plan(500, save=True)
    third = pilot(grown, LogisticRegression(), fix=True, runs=10)
    assert (third.check, third.sweep.finished) == (None, 0)
    assert [own["summary"] for own in third.checks] == [str(second.check)]
    assert str(second.check) in str(third)


@pytest.mark.slow
@pytest.mark.parametrize("split", [False, True])
def test_the_fix_does_not_hide_wrong_labels(people, pilot, split):
    have, options = people(SKEWED), {"fix": True, "runs": 6}
    sound, wrong = people((0, 0, 100, 0), seed=2), people((100, 0, 0, 0), seed=3).assign(answer="yes")
    new = pd.concat([sound, wrong, people((0, 200, 0, 0), seed=4)])
    if split:
        have = pd.concat([have.assign(split="train"), people((200,) * 4, seed=5).assign(split="validation")])
        new, options = new.assign(split="train"), options | {"split_column": "split"}
    pilot(have, LogisticRegression(), **options).plan(500, save=True)
    check = pilot(pd.concat([have, new]), LogisticRegression(), **options).check
    assert (check.verdict, check.held) == ("did not hold", False)
    assert "In yes / north it is right" in str(check)


def test_sound_rows_are_seldom_doubted_and_half_wrong_ones_nearly_always():
    random = np.random.default_rng(0)
    group, is_new = np.repeat([0, 0, 1, 1, 2, 2, 3], [20, 150, 40, 100, 10, 200, 500]), np.zeros(1020, bool)
    is_new[20:170] = is_new[210:310] = is_new[320:520] = True

    def doubted(wrong_share):
        is_wrong = is_new & (random.random(1020) < wrong_share)
        return _most_unlike(random.normal(np.where(is_wrong, -1, 1)) + group, group, is_new) is not None

    assert np.mean([doubted(0) for _ in range(300)]) < 0.04
    assert np.mean([doubted(0.5) for _ in range(100)]) > 0.95


def test_runs_with_and_without_the_fix_stay_apart(people, pilot):
    plain, fixed = (
        pilot(people(), LogisticRegression(), fix=fix).runs.set_index("purpose") for fix in (False, True)
    )
    assert not set(plain["run_id"]) & set(fixed["run_id"])
    assert fixed.loc["as is", "unfixed_01"] == plain.loc["as is", "acc_01"] < fixed.loc["as is", "acc_01"]
    assert pilot(people(), LogisticRegression()).sweep.finished == 0


def test_runs_are_fixed_again_when_an_evaluation_row_goes(people, pilot):
    first = pilot(people(), LogisticRegression(), fix=True)
    second = pilot(people().drop(first.scores().index[0]), LogisticRegression(), fix=True)
    assert second.sweep.finished == 0
    assert (
        first.runs.filter(like="n_test").sum(axis=1) - second.runs.filter(like="n_test").sum(axis=1) == 1
    ).all()
    assert second.runs["acc_01"].mean() > second.runs["unfixed_01"].mean()


def test_a_learner_without_scores_is_refused(people, pilot):
    with pytest.raises(sl.InputError, match="gives only classes"):
        pilot(people(), lambda train, rows, seed: np.where(rows["signal"] > 0, "yes", "no"), fix=True)


def test_training_elsewhere_is_fixed_as_it_is_imported(people, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (rows := people()).to_csv("people.csv", index=False)
    flags = "--label answer --attribute region --design-only --fix --runs 4 --out p"
    assert main(["pilot", "people.csv", *flags.split()]) == 0
    asked = pd.read_csv("p/evaluation.csv")
    for file in pd.read_csv("p/design.csv")["predictions"]:
        asked.assign(no=1.5, yes=rows["signal"].to_numpy()[asked["row"]]).to_csv(f"p/{file}", index=False)
    import_predictions("p")
    runs = sl.read_runs("p")
    assert (runs["unfixed_11"] < 0.45).all()
    assert (runs["acc_11"] > 0.7).all()


@pytest.mark.parametrize(
    ("measured", "low", "collected", "verdict"),
    [
        (0.52, 0.3, 50, "held"),
        (0.33, 0.3, 50, "cannot tell"),
        (0.492, 0.495, 50, "cannot tell"),
        (0.442, 0.45, 0, "cannot tell"),
        (0.442, 0.45, 50, "did not hold"),
        (0.3, 0.45, 0, "did not hold"),
    ],
)
def test_the_check_says_when_it_cannot_tell(measured, low, collected, verdict):
    row = {"collected": collected, "forecast": 0.5, "low": low, "high": 0.7, "measured": measured}
    check = Check(measured >= low, WGA, 0.5, measured, 0.5, pd.DataFrame([row | {"held": measured >= low}]))
    assert check.verdict == check.record()["verdict"] == verdict
    assert verdict in str(check)


def _flags(rows):
    return rows.assign(region=np.where(rows["region"] == "north", "TRUE", "FALSE")), {}


def _dates(rows):
    return rows.assign(region=np.where(rows["region"] == "north", "2020-01-31", "2021-06-01")), {}


def _codes(rows):
    return rows.assign(region=np.where(rows["region"] == "north", "01", "02")), {}


def _positive(rows):
    maybe = (rows["answer"] == "no") & (rows["noise"] > 0)
    return rows.assign(answer=rows["answer"].mask(maybe, "maybe")), {"positive_label": "yes"}


def _banded(rows):
    ages = np.where(rows["region"] == "north", 20, 40) + rows["noise"].round()
    return rows.assign(region=ages), {"bands": {"region": [30]}}


def _inferred(rows):
    return rows.assign(region=rows["region"].mask(rows["noise"] > 1)), {"infer_attributes": True}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("spell", [_flags, _dates, _codes, _positive, _banded, _inferred])
def test_the_reports_code_weights_the_rows_that_the_pilot_counted(
    people, pilot, tmp_path, monkeypatch, spell
):
    monkeypatch.chdir(tmp_path)
    rows, settings = spell(people())
    rows.to_csv("people.csv", index=False)
    piloted = pilot("people.csv", LogisticRegression(), **settings)
    # Any plan's page will do, so the forecaster need not be a good one.
    plan = sl.calibrate(piloted.runs, backtest=False).plan(piloted.groups["have"].to_numpy(), 0, available=0)
    plan.free_weights[:] = 2, 3, 4, 5
    code = html.unescape(re.search(r"<pre>(.*)</pre>", plan.to_html(), re.DOTALL)[1])
    train = pd.read_csv("people.csv", parse_dates=["region"] if spell is _dates else None)
    names = {"train": train, "model": LogisticRegression(), "X": train[["signal"]], "y": train["answer"]}
    exec(code, names)
    assert np.bincount(names["weight"].astype(int)).tolist() == [0, 0, *piloted.groups["have"]]


def test_an_attribute_that_is_derived_from_the_text_is_derived_again():
    rows = pd.DataFrame({"text": ["never again", "lovely", "no way", "awful"], "mood": list("bgg-")})
    weights = {"b / negation": 2, "g / no negation": 3, "g / negation": 4}
    assert sl.row_weights(rows, weights, label="mood", attribute="negation").tolist() == [2, 3, 4, 1]


def test_a_group_without_a_weight_is_an_error():
    rows = pd.DataFrame({"y": ["a", "b"], "place": ["here", "there"]})
    with pytest.raises(sl.InputError, match="no weight for b / there"):
        sl.row_weights(rows, {"a / here": 2, "b / here": 1}, label="y", attribute="place")


def test_features_for_diagnosis_hold_out_no_chosen_rows(people, pilot):
    chosen = people((0, 0, 200, 0), seed=1).assign(shiftlens_pick="chosen")
    folder = pilot(pd.concat([people((300, 90, 0, 300)), people((0, 0, 50, 0), seed=2), chosen])).folder
    saved = np.load(folder / "features.npz")
    held_out = (saved["split"] > 0) & (saved["y"] == "yes") & (saved["a"] == "north")
    assert 0 < held_out.sum() <= 50
