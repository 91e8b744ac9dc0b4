import json

import numpy as np
import pytest
from simulated_groups import ANIMALS, HAVE, mean_worst, pilot, trained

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


def test_the_plan_holds_when_really_trained(model):
    plan = model.plan(HAVE, 400)
    worst = mean_worst(HAVE + plan.add)
    assert plan.forecast[f"{WGA}_low"] < worst < plan.forecast[f"{WGA}_high"]
    rule = plan.rivals.set_index("strategy").loc["smallest group first", ANIMALS.columns("add")]
    assert worst > mean_worst(HAVE + rule.to_numpy(int)) - 0.01


def test_it_speaks_in_names(plan):
    assert plan.table.cost.tolist() == [1, 2, 1, 2, 1, 3]
    assert plan.spend == plan.add @ plan.table.cost <= 3000
    assert 0 < plan.table.loc["fox / day", "add"] <= 300
    assert f"{plan.add.max():,} of {ANIMALS.names[plan.add.argmax()]}" in str(plan)
    assert "Overall accuracy" in str(plan)


def test_no_random_choice_is_forecast_to_be_much_better(model):
    random, plan = np.random.default_rng(0), model.plan(HAVE, 300)
    counts = HAVE + random.multinomial(300, random.dirichlet([0.5] * 6, 500))
    tried = model.forecast(counts, test_counts=1e6)
    assert plan.forecast[WGA] > tried[WGA].max() - 0.01


def test_a_floor_on_overall_accuracy_is_kept(model):
    free = model.plan(HAVE, 1000)
    floor = (free.forecast[OVERALL] + model.plan(HAVE, 1000, metric="overall").forecast[OVERALL]) / 2
    plan = model.plan(HAVE, 1000, min_overall=floor)
    assert free.forecast[OVERALL] < floor <= plan.forecast[OVERALL] < floor + 0.005
    assert plan.before[WGA] < plan.forecast[WGA] < free.forecast[WGA]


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
    assert np.mean([trained(HAVE + sure.add, None, seed).min() >= target for seed in range(40)]) >= 0.75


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
        ({"budget": 3, "cost": 5}, "the budget pays for under 5 samples"),
        ({"budget": 100, "available": [100, 0, 0, 0, 0, 0]}, "too little to be worth adding"),
    ],
)
def test_the_reason_to_add_nothing(question, reason):
    assert reason in str(sl.calibrate(pilot(weighted=False), backtest=False).plan(HAVE, **question))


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
