import json

import numpy as np
import pandas as pd
import pytest
import simulated_runs
from simulated_groups import ANIMALS, HAVE, mean_worst, pilot, runs_around, trained

import shiftlens as sl
from shiftlens.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning", "error::RuntimeWarning")
WGA, OVERALL = "worst_group_accuracy", "overall_accuracy"


@pytest.fixture(scope="module")
def model():
    return sl.calibrate(pilot())


@pytest.fixture(scope="module")
def plan(model):
    return model.plan(HAVE, 3000, metric="aa", cost={"night": 2, "fox/night": 3}, available={"fox": 300})


def rival(plan, name):
    row = plan.rivals.set_index("strategy").loc[name]
    return [row[plan.groups.columns(prefix)].to_numpy(float) for prefix in ("n", "weight")]


def test_the_plan_holds_when_really_trained(model):
    plan = model.plan(HAVE, target=model.plan(HAVE, 0).forecast[WGA] + 0.005)
    assert plan.spend
    worst = mean_worst(HAVE + plan.add, plan.weights)
    assert plan.forecast[f"{WGA}_low"] < worst < plan.forecast[f"{WGA}_high"]
    assert worst > mean_worst(*rival(plan, "smallest group first, balanced")) - 0.005
    assert mean_worst(HAVE, plan.free_weights) > mean_worst(HAVE) + 0.1


def test_it_speaks_in_names(plan):
    assert plan.table.cost.tolist() == [1, 2, 1, 2, 1, 3]
    assert plan.spend == plan.add @ plan.table.cost <= 3000
    assert 0 < plan.table.loc["fox / day", "add"] <= 300
    assert f"{plan.add.max():,} of {ANIMALS.names[plan.add.argmax()]}" in str(plan)
    assert "Overall accuracy" in str(plan)
    assert np.average(plan.weights, weights=HAVE + plan.add) == pytest.approx(1)


def test_no_random_choice_is_forecast_to_be_much_better(model):
    random, plan = np.random.default_rng(0), model.plan(HAVE, 300)
    counts = HAVE + random.multinomial(300, random.dirichlet([0.5] * 6, 500))
    tried = model.forecast(counts, weights=random.lognormal(0, 0.4, counts.shape) / counts)
    assert plan.forecast[WGA] > tried[WGA].max() - 0.01


def test_what_weights_can_do_is_not_bought(model):
    plan = model.plan(HAVE, target=model.plan(HAVE, 0).forecast[WGA] - 0.01)
    assert plan.spend == 0
    assert plan.is_weighted
    assert str(plan).startswith("Add nothing: weights alone meet the target")


def test_without_weights_in_the_runs_none_are_advised():
    plan = sl.calibrate(pilot(weighted=False)).plan(HAVE, 300)
    assert plan.weights.tolist() == [1] * 6
    assert "Weighted runs would tell" in str(plan)


def test_nor_for_a_learner_that_ignores_them():
    runs = pilot(weighted=False).assign(**pilot()[ANIMALS.columns("weight")])
    plan = sl.calibrate(runs).plan(HAVE, 0)
    assert not plan.is_weighted
    assert "Weights alone are not forecast to help" in str(plan)


def test_four_groups_take_weights_too():
    groups, have = sl.Groups.numbered(2, 2), np.array([400, 40, 15, 150])
    plan = sl.calibrate(runs_around(have, np.geomspace(0.3, 1, 20), groups=groups), backtest=False).plan(
        have, 0
    )
    worst = np.mean([trained(have, plan.weights, seed, groups).min() for seed in range(12)])
    assert plan.gain > 0.1
    assert worst == pytest.approx(plan.forecast[WGA], abs=0.05)


def test_a_floor_on_overall_accuracy_is_kept(model):
    free = model.plan(HAVE, 50)
    floor = (free.before[OVERALL] + free.forecast[OVERALL]) / 2
    plan = model.plan(HAVE, 50, min_overall=floor)
    assert free.forecast[OVERALL] < floor <= plan.forecast[OVERALL] < floor + 0.005
    assert plan.before[WGA] < plan.forecast[WGA] < free.forecast[WGA]
    assert "No plan was found" in model.plan(HAVE, 50, min_overall=0.99).warnings[0]


def test_a_floor_that_only_spending_can_meet_is_met(model):
    floor = model.plan(HAVE, 300, metric="overall").forecast[OVERALL] - 0.003
    assert model.plan(HAVE, 300, min_overall=floor).forecast[OVERALL] >= floor


def test_overall_accuracy_can_be_the_metric(model):
    by_overall, by_worst = (model.plan(HAVE, 300, metric=metric).forecast for metric in ("overall", "wga"))
    assert by_overall[OVERALL] > by_worst[OVERALL] + 0.005


def test_a_confident_target_is_met_by_most_runs():
    model = sl.calibrate(pilot(weighted=False), backtest=False)
    target = model.plan(HAVE, 30).forecast[WGA]
    even, sure = (model.plan(HAVE, target=target, confidence=level) for level in (None, 0.9))
    assert sure.spend > even.spend
    assert even.chance < 0.8
    assert sure.chance >= 0.9
    assert (
        np.mean([trained(HAVE + sure.add, sure.weights, seed).min() >= target for seed in range(40)]) >= 0.75
    )


def test_only_what_helps_is_kept_from_a_pool():
    model = sl.calibrate(pilot(weighted=False))
    plan = model.plan(HAVE, 2000, pools=[sl.Pool("camera", 1)])
    assert plan.labels == {"camera": 2000}
    assert plan.add + plan.discard == pytest.approx(2000 * HAVE / HAVE.sum(), abs=1)
    assert mean_worst(HAVE + plan.add) > mean_worst(HAVE + plan.add + plan.discard) + 0.05


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ({"budget": 100, "available": 0}, "nothing is available"),
        ({"budget": 3, "cost": 5}, "the budget of 3 is below the cost of one sample, 5"),
        ({"budget": 100, "available": [100, 0, 0, 0, 0, 0]}, "not worth adding"),
    ],
)
def test_the_reason_to_add_nothing(question, reason):
    assert reason in str(sl.calibrate(pilot(weighted=False), backtest=False).plan(HAVE, **question))


@pytest.mark.parametrize("four", [True, False])
def test_the_latest_run_at_todays_counts_wins(four):
    runs, have = (simulated_runs.pilot(), np.array([200, 100, 100, 200])) if four else (pilot(), HAVE + 100)
    groups = sl.table.groups_of(runs)
    row = (
        sl.calibrate(runs, backtest=False).forecast(have).iloc[0][groups.columns("n") + groups.columns("acc")]
    )
    worst = row[groups.columns("acc")].idxmin()
    later = row.mask(row.index == worst, row[worst] - 0.22)
    model = sl.calibrate(pd.concat([runs, row.to_frame().T, later.to_frame().T]))
    assert any(warning.startswith(f"Run {len(runs) + 2} ") for warning in model.warnings)
    plan = model.plan(have, 50)
    assert plan.before[WGA] == pytest.approx(later[worst], abs=0.015)
    assert "follows the latest" in " ".join(plan.warnings)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sl.write_runs(pilot(), "runs.csv")
    return tmp_path


def test_the_command_takes_names_or_a_sheet(folder, plan, capsys):
    (folder / "offers.csv").write_text(
        "Label;Attribute;Have;Cost;Available\n"
        + "".join(f"{y};{a};{n};;\n" for (y, a), n in zip(ANIMALS.pairs[:5], HAVE, strict=False))
        + "fox;night;60;3,0;\n;night;;2;\nfox;;;;300\n"
    )
    flags = f"--have {','.join(map(str, HAVE))} --cost night=2,fox/night=3 --available fox=300"
    for question in (flags, "--offers offers.csv"):
        assert (
            main(["plan", "runs.csv", "--budget", "3000", "--metric", "aa", "--json", *question.split()]) == 0
        )
        record = json.loads(capsys.readouterr().out)
        assert (record["groups"], record["add"]) == (ANIMALS.names, plan.add.tolist())
        assert record["weights"] == pytest.approx(plan.weights, rel=0.01)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "with --have"),
        ("--have 1,2,3,4", "--have needs 6 numbers"),
        ("--have 9,9,9,9,9,9 --cost wolf=2", "In --cost, 'wolf' names no group"),
        ("--have 9,9,9,9,9,9 --confidence 0.9", "give a target"),
    ],
)
def test_mistakes_name_the_flag(folder, flags, message, capsys):
    assert main(["plan", "runs.csv", "--budget", "5", *flags.split()]) == 2
    assert message in capsys.readouterr().err
