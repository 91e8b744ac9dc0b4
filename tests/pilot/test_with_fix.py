"""Pilots whose runs are scored after their fix, their one set of figures, and the check's verdicts."""

import dataclasses
import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import shiftlens as sl
from shiftlens.cli import main
from shiftlens.pilot.check import Check
from shiftlens.pilot.elsewhere import import_predictions
from shiftlens.pilot.new_rows import _most_unlike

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
    assert "run fix" in str(plan).lower()

    features = have.drop(columns=["answer", "region"])
    models = (
        LogisticRegression().fit(features, have["answer"]),
        sl.fix(have, label="answer", attribute="region", learner=LogisticRegression(), progress=False),
    )
    for model, forecast in zip(models, (plan.before, plan.free), strict=True):
        right = test["answer"] == model.predict(test[list(features)])
        assert (
            forecast[f"{WGA}_low"]
            < right.groupby([test["answer"], test["region"]]).mean().min()
            < forecast[f"{WGA}_high"]
        )
    assert plan.free[WGA] > plan.before[WGA] + 0.1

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
    grown = pilot(pd.concat([have, new]), LogisticRegression(), **options)
    check = grown.check
    assert (check.verdict, check.held) == ("did not hold", False)
    assert "In yes / north it is right" in str(check)
    assert grown.model.plan(grown.groups["have"].tolist(), 100).failed_check == str(check)  # by the table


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
    assert pilot(people(), LogisticRegression(), fix=False).sweep.finished == 0
    assert "unfixed_01" not in pilot(people(), LogisticRegression()).runs.dropna(axis=1)  # as it was last


def test_runs_are_fixed_again_when_an_evaluation_row_goes(people, pilot):
    first = pilot(people(), LogisticRegression(), fix=True)
    second = pilot(people().drop(first.scores().index[0]), LogisticRegression(), fix=True)
    assert second.sweep.finished == 0
    assert (
        first.runs.filter(like="n_test").sum(axis=1) - second.runs.filter(like="n_test").sum(axis=1) == 1
    ).all()
    assert second.runs["acc_01"].mean() > second.runs["unfixed_01"].mean()


def classes_only(train, evaluation, seed):
    features = ["signal", "cue", "noise"]
    model = LogisticRegression().fit(train[features], train["answer"], train["weight"])
    return model.predict(evaluation[features])


def require_the_fixes_figures(plan, fixed):
    names = {"wga": WGA, "aa": "adjusted_accuracy", "overall": "overall_accuracy"}
    for stage, when in ((plan.before, "before"), (plan.free, "after")):
        assert stage[list(names.values())].tolist() == fixed.summary.loc[list(names), when].tolist()
    shown = plan.table[["now", "free", "free_low", "free_high"]].to_numpy()
    assert shown.tolist() == fixed.table[["before", "after", "low", "high"]].to_numpy().tolist()
    assert plan.remedy == fixed.remedy


@pytest.mark.parametrize(
    "settings",
    [
        {"learner": LogisticRegression()},
        {"learner": None, "metric": "aa"},
        {"learner": classes_only},
        {"learner": LogisticRegression(), "min_overall": 0.88},
        {"learner": LogisticRegression(), "offsets_by": "attribute", "seed": 3},
        {"learner": LogisticRegression(), "metric": "recall", "max_false_positive_rate": 0.1},
        {"learner": LogisticRegression(), "min_overall": 0.85, "mix": [4, 1, 1, 4]},
        {"learner": LogisticRegression(), "split_column": "part"},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_plans_show_what_the_fix_says_to_the_digit(people, pilot, settings, capsys):
    rows = people(SKEWED)
    if "split_column" in settings:
        rows["part"] = np.resize(["train", "train", "validation"], len(rows))
    fixed = sl.fix(rows, label="answer", attribute="region", **settings)
    piloted = pilot(rows, runs=6, **settings)
    have = piloted.groups["have"].to_numpy()
    for plan in (piloted.plan(500), sl.calibrate(piloted.folder).plan(have, 500)):
        require_the_fixes_figures(plan, fixed)
    assert main(["plan", str(piloted.folder), "--budget", "500", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["free"][WGA] == fixed.summary.loc["wga", "after"]
    assert f"{fixed.summary.loc['wga', 'after']:.1%}" in plan.to_html()


def test_a_floor_in_the_question_makes_the_fix_again_without_training(people, pilot):
    ours = {"label": "answer", "attribute": "region", "learner": LogisticRegression()}
    piloted = pilot(people(SKEWED), LogisticRegression(), runs=8)
    assert piloted.plan(0).free["overall_accuracy"] < 0.88
    plan = piloted.plan(1000, min_overall=0.88)
    require_the_fixes_figures(plan, sl.fix(people(SKEWED), min_overall=0.88, **ours))
    assert plan.forecast["overall_accuracy"] >= 0.88


def test_so_does_another_metric(people, pilot):
    ours = {"label": "answer", "attribute": "region", "learner": LogisticRegression(), "metric": "aa"}
    plan = pilot(people(SKEWED), LogisticRegression()).plan(0, metric="aa")
    require_the_fixes_figures(plan, sl.fix(people(SKEWED), **ours))


def test_the_fix_that_a_plan_asks_for_keeps_its_floor_on_the_usual_mix(people, pilot):
    plan = pilot(people(SKEWED), LogisticRegression(), runs=8).plan(1000, min_overall=0.88)
    mix = json.loads(re.search(r"mix=(\[.*?\])", str(dataclasses.replace(plan, spend=1)))[1])
    grown, new = (
        pd.concat([people(SKEWED), people((0, 900, 900, 0), seed=1)]),
        people(20 * np.array(SKEWED), 2),
    )
    ours = {"label": "answer", "attribute": "region", "learner": LogisticRegression()}
    fixed = sl.fix(grown, min_overall=0.88, mix=mix, **ours)
    assert fixed.met
    assert np.mean(fixed.predict(new) == new["answer"]) == pytest.approx(
        fixed.summary.loc["overall", "after"], abs=0.012
    )


def test_a_learner_without_scores_is_piloted_and_checked_with_the_fixes_weights(people, pilot):
    first = pilot(people(SKEWED), classes_only, runs=8)
    varied = first.runs.query("purpose == 'varied'")
    totals = sl.table.weights_of(varied) * sl.table.counts_of(varied)
    assert totals == pytest.approx(totals.mean(axis=1, keepdims=True) + 0 * totals, rel=1e-3)
    plan = first.plan(400, save=True)
    check = pilot(pd.concat([people(SKEWED), people((0, 200, 200, 0), seed=1)]), classes_only, runs=8).check
    assert check.held
    assert check.measured > plan.before[WGA] + 0.15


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


def test_features_for_diagnosis_hold_out_no_chosen_rows(people, pilot):
    chosen = people((0, 0, 200, 0), seed=1).assign(shiftlens_pick="chosen")
    folder = pilot(pd.concat([people((300, 90, 0, 300)), people((0, 0, 50, 0), seed=2), chosen])).folder
    saved = np.load(folder / "features.npz")
    held_out = (saved["split"] > 0) & (saved["y"] == "yes") & (saved["a"] == "north")
    assert 0 < held_out.sum() <= 50
