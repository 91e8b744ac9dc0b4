from itertools import product

import numpy as np
import pytest
from simulated_runs import pilot, true_accuracy

import shiftlens as sl
from shiftlens.planning.offers import LEAST_ORDER
from shiftlens.planning.planner import NOTICEABLE

pytestmark = pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning", "error::RuntimeWarning")
AA, WGA = "adjusted_accuracy", "worst_group_accuracy"
HAVE = np.array([600, 40, 15, 200])
COST = np.array([1, 2, 8, 1])
ADDED = ["add_00", "add_01", "add_10", "add_11"]
NEW_DATA = 1e6  # test rows of a group
RULES = ["proportional", "equal", "smallest group first"]


@pytest.fixture(scope="module")
def model():
    return sl.calibrate(pilot())


@pytest.fixture(scope="module")
def plan(model):
    return model.plan(HAVE, 800, cost=COST)


@pytest.mark.parametrize("metric", [AA, WGA])
def test_matches_brute_force(model, metric):
    have, cost, available = np.array([30, 6, 4, 12]), np.array([1, 2, 3, 1]), [3, 12, 7, 9]
    orders = ([0, *range(LEAST_ORDER, n + 1)] for n in available)
    every = np.array([add for add in product(*orders) if add @ cost <= 40])
    plan = model.plan(have, 40, cost=cost, available=available, metric=metric)
    assert plan.add.tolist() in every.tolist()
    assert (
        plan.forecast[metric] > model.forecast(have + every, test_counts=NEW_DATA)[metric].max() - NOTICEABLE
    )


def test_reports_the_forecast_of_what_it_adds(model, plan):
    before, after = model.forecast([HAVE, HAVE + plan.add], test_counts=NEW_DATA)[WGA]
    assert plan.spend == plan.add @ COST <= 800
    assert (plan.forecast[WGA], plan.paid_gain) == pytest.approx((after, after - before))
    assert 0 < plan.paid_gain_interval[0] < plan.paid_gain < plan.paid_gain_interval[1]
    assert f"{plan.add[2]} of group 10" in str(plan)


def test_beats_its_rivals_when_really_trained(plan):
    rng, rivals = np.random.default_rng(0), plan.rivals.set_index("strategy")[ADDED] + HAVE
    worst = {
        name: np.mean([true_accuracy(rivals.loc[name], rng).min() for _ in range(20)])
        for name in rivals.index[:5]
    }
    assert worst["plan"] > max(worst[name] for name in RULES) - 0.01
    assert plan.paid_gain_interval[0] < worst["plan"] - worst["nothing"] < plan.paid_gain_interval[1]


def test_rivals_follow_their_rules(model):
    rivals = model.plan([600, 40, 20, 140], 200, available=[None, None, 30, np.inf]).rivals.set_index(
        "strategy"
    )
    assert rivals.loc[RULES, ADDED].to_numpy().tolist() == [
        [150, 10, 5, 35],
        [57, 57, 30, 56],
        [0, 135, 30, 35],
    ]


def test_the_curve_is_the_best_for_each_spend(model, plan):
    assert plan.curve.spend[0] == 0
    assert plan.add.tolist() in plan.curve[ADDED].to_numpy().tolist()
    assert (plan.curve[ADDED] @ COST == plan.curve.spend).all()
    for _, point in plan.curve.iloc[[3, 16]].iterrows():
        shares = np.random.default_rng(0).dirichlet([0.5] * 4, 400)
        best = model.forecast(HAVE + np.floor(shares * point.spend / COST), test_counts=NEW_DATA)[WGA].max()
        assert best - 0.003 < point[WGA] < best + 0.01


def test_more_stops_paying_where_it_says(model, plan):
    def best(share):
        return model.plan(HAVE, share * plan.stops_paying, cost=COST).forecast[WGA]

    def doublings(share):
        return np.log2(1 + model.plan(HAVE, target=best(share), cost=COST).add.sum() / HAVE.sum())

    assert best(1) - best(0.25) > 0.005 * (doublings(1) - doublings(0.25))
    assert model.plan(HAVE, 4 * plan.stops_paying, cost=COST).spend == plan.stops_paying


def test_a_target_costs_no_more_than_a_budget_that_reaches_it(model, plan):
    target = plan.forecast[WGA] - 1e-4
    reaching = model.plan(HAVE, target=target, cost=COST)
    assert reaching.reachable
    assert reaching.forecast[WGA] >= target
    assert reaching.spend == pytest.approx(plan.spend, rel=0.03)
    assert reaching.chance == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("question", [{"target": 0.995}, {"target": 0.85, "available": [0, 5, 5, 0]}])
def test_says_when_a_target_cannot_be_reached(model, question):
    plan = model.plan(HAVE, **question)
    assert plan.reachable is False
    assert plan.nearest[WGA] < question["target"]
    assert "cannot be met" in str(plan)


@pytest.mark.parametrize(
    "question",
    [
        {"target": 0.1},
        {"budget": 0},
        {"budget": 0.5},
        {"budget": 100, "available": 0},
        {"budget": 100, "available": [100, 0, 0, 0]},
    ],
    ids=["target met", "no budget", "too small a budget", "nothing available", "only harm available"],
)
def test_adds_nothing(model, question):
    plan = model.plan(HAVE, **question)
    assert (plan.add.tolist(), plan.paid_gain, plan.paid_gain_interval) == ([0] * 4, 0, (0, 0))
    assert str(plan).startswith("Add nothing")


def test_a_target_is_found_however_dear_the_group_it_needs(model):
    plan = model.plan(HAVE, target=0.85, cost=[1, 1, 5000, 1], available=[0, None, None, 0])
    assert plan.reachable
    assert plan.add[2] > 50


def test_fractional_costs_use_the_whole_budget(model):
    assert model.plan(HAVE, 3, cost=0.1).add.sum() == 30


def test_labels_the_pool_that_is_rich_in_rare_groups(model):
    rich = sl.Pool("rich", cost=0.5, rates=[0.1, 0.3, 0.4, 0.1], size=300)
    plan = model.plan(HAVE, 100, pools=[sl.Pool("same", 0.5, HAVE / HAVE.sum()), rich])
    assert plan.labels == {"same": 0, "rich": 200}
    assert plan.add.tolist() == [20, 60, 80, 20]
    assert 190 < model.plan(HAVE, target=plan.forecast[WGA], pools=[rich]).labels["rich"] <= 200


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({}, "budget or a target"),
        ({"budget": 5, "target": 0.9}, "budget or a target"),
        ({"budget": -1}, "budget"),
        ({"target": 85}, "0.85"),
        ({"budget": 5, "metric": "f1"}, "metric"),
        ({"budget": 5, "cost": [1, 1, 0, 1]}, "above 0"),
        ({"budget": 5, "available": [1, 2]}, "available"),
        ({"budget": 5, "pools": [sl.Pool("web", 1, [73, 4, 1, 22])]}, "add up to 100"),
    ],
)
def test_bad_questions(model, question, message):
    with pytest.raises(sl.InputError, match=message):
        model.plan(HAVE, **question)
