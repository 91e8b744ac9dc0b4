"""What must hold for any question. The questions are drawn from fixed seeds."""

import re
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import simulated_runs
from planning.test_page import Read
from scipy.special import ndtr
from simulated_groups import ANIMALS, HAVE, pilot

import shiftlens as sl
from shiftlens.cli import main
from shiftlens.forecasting.recorded import pilot_runs
from shiftlens.planning.offers import LEAST_ORDER

pytestmark = pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning", "error::RuntimeWarning")
WGA, OVERALL = "worst_group_accuracy", "overall_accuracy"
CASES = Path(__file__).with_name("cases")
KINDS = ["binary", "plain", "fixed"]  # the first has the theory's forecaster, and the others the general one
BINARY_HAVE = np.array([600, 40, 15, 200])


def made_up_runs(accuracy, tested, seed=0, groups=ANIMALS):
    """Twenty runs around `HAVE`, on one test set. `accuracy` takes their counts."""
    random = np.random.default_rng(seed)
    counts = np.ceil(np.geomspace(0.1, 0.7, 20)[:, None] * HAVE * random.uniform(0.4, 1.4, (20, 6))).astype(
        int
    )
    true, tested = accuracy(counts), np.broadcast_to(tested, 6)
    measured = np.empty(true.shape)
    for group, size in enumerate(tested):
        difficulty = random.random(size) + random.normal(0, 0.05, (20, size))
        measured[:, group] = (difficulty < true[:, [group]]).mean(axis=1)
    columns = groups.columns("n") + groups.columns("acc") + groups.columns("n_test")
    runs = pd.DataFrame(np.hstack([counts, measured, np.tile(tested, (20, 1))]), columns=columns)
    return runs.assign(**sl.table.name_columns(groups))


def with_fix(runs):
    before = runs[ANIMALS.columns("acc")].to_numpy() * [1, 0.6, 0.9, 1, 0.6, 0.7]
    return runs.assign(**dict(zip(ANIMALS.columns("unfixed"), before.T, strict=True)))


def learning(counts):
    return 0.95 - 0.8 / np.sqrt(counts + 4)


@pytest.fixture(scope="module")
def models():
    runs = [simulated_runs.pilot(), pilot(weighted=False), with_fix(made_up_runs(learning, 60))]
    return {kind: sl.calibrate(own, backtest=False) for kind, own in zip(KINDS, runs, strict=True)}


@pytest.fixture(scope="module", params=[(kind, seed) for kind in KINDS for seed in range(3)], ids=str)
def ask(request, models):
    """Plans under random costs and limits. Every third has a floor near today's overall accuracy."""
    (kind, seed), model = request.param, models[request.param[0]]
    have, random = BINARY_HAVE if kind == "binary" else HAVE, np.random.default_rng(seed)
    question = {
        "cost": random.choice([0.5, 1, 2, 5], len(have)),
        "available": random.choice([0, 40, 1e9, 1e9], len(have)),
        "metric": ["wga", "aa", "wga"][seed],
        "min_overall": model.plan(have, 0).free[OVERALL] - 0.01 if seed == 2 else None,
    }
    ask = partial(model.plan, have, **question)
    ask.budgets = np.sort(random.choice(np.geomspace(30, 30_000, 40), 3, replace=False)).round()
    return ask


@pytest.fixture(scope="module")
def plans(ask):
    return [ask(budget) for budget in ask.budgets]


def meets_floor(plan, row):
    return row[OVERALL] >= (plan.question.min_overall or 0)


def value(plan):
    return plan.forecast[plan.metric]


def test_more_budget_never_forecasts_worse(plans):
    assert (np.diff(list(map(value, plans))) >= -1e-9).all()


def test_a_limit_never_improves_a_plan_by_more_than_two_points(ask):
    random, budget = np.random.default_rng(0), ask.budgets[1]
    unlimited = ask(budget, available=None)
    for _ in range(3):
        limited = ask(budget, available=random.choice([0, 30, 300, 1e9], len(unlimited.have)))
        assert value(limited) <= value(unlimited) + 0.02
    assert (
        value(ask(budget, min_overall=unlimited.free[OVERALL])) <= value(ask(budget, min_overall=None)) + 0.02
    )


def test_nor_does_it_on_waterbirds_under_a_floor():
    ask = partial(sl.calibrate(pilot_runs("waterbirds")).plan, [1400, 74, 22, 423], 5000, min_overall=0.91)
    unlimited = ask()
    assert meets_floor(unlimited, unlimited.forecast)
    for available in (300, 1000, [3000, 500, 500, 1000], [0, 1e9, 1e9, 0]):
        assert value(ask(available=available)) <= value(unlimited) + 0.02


def test_what_a_budget_reaches_is_reachable_as_a_target_for_no_more(ask, plans):
    for plan in plans:
        reaching = ask(target=value(plan))
        assert reaching.reachable
        assert reaching.spend <= plan.spend
        assert value(reaching) >= value(plan) - 1e-9


def test_so_it_is_on_adult():
    runs = pilot_runs("adult_weighted")
    ask = partial(sl.calibrate(runs).plan, sl.table.counts_of(runs).max(axis=0))
    for budget in (64, 256, 4000):
        assert ask(target=value(plan := ask(budget))).spend <= plan.spend


def test_a_plan_shows_its_target_or_opens_by_saying_that_it_cannot(ask, plans):
    now, best = plans[0].free[plans[0].metric], value(plans[-1])
    for target in (now - 0.05, now, (now + best) / 2 + 0.001, best + 0.03, 0.999):
        plan = ask(target=min(target, 0.999))
        is_shown = value(plan) >= plan.question.target - 1e-9
        assert is_shown == plan.reachable == ("cannot be met" not in plan.sentences()[0])
        if target <= now:
            assert (plan.spend, plan.status) == (0, "met")


def test_what_comes_nearest_is_the_nearest(ask, plans):
    beyond = ask(target=0.9999)
    assert beyond.status == "out of reach"
    assert beyond.nearest[beyond.metric] >= max(map(value, [*plans, ask(1e12)])) - 1e-9
    assert f"comes nearest is a forecast of {beyond.nearest[beyond.metric]:.1%}" in str(beyond)
    if plans[0].remedy:  # only a pilot's folder can make the fix for another floor
        with pytest.raises(sl.InputError, match="pilot's own folder"):
            ask(100, min_overall=0.9999)
        return
    missed = ask(ask.budgets[1], min_overall=0.9999)
    assert missed.status == "floor missed"
    tried = [ask(ask.budgets[1], metric=metric, min_overall=None) for metric in ("overall", "aa", "wga")]
    assert missed.nearest[OVERALL] >= max(plan.forecast[OVERALL] for plan in tried) - 0.002


@pytest.mark.parametrize("shape", [(2, 2), (3, 2)])
def test_where_counts_do_not_matter_at_most_one_plan_in_twenty_spends(shape):
    groups, spent = sl.Groups.numbered(*shape), []
    accuracy = np.resize([0.8, 0.75, 0.5, 0.9], len(groups))
    for seed in range(20):
        random = np.random.default_rng(seed)
        counts = np.exp(random.uniform(np.log(20), np.log(1000), (30, len(groups)))).round()
        measured = random.binomial(200, accuracy + random.normal(0, 0.02, counts.shape)) / 200
        columns = groups.columns("n") + groups.columns("acc") + groups.columns("n_test")
        runs = pd.DataFrame(np.hstack([counts, measured, 200 + 0 * counts]), columns=columns)
        plan = sl.calibrate(runs, backtest=False).plan(counts.max(axis=0), 2000)
        spent.append(plan.spend > 0)
    assert sum(spent) <= 1


def test_cannot_tell_never_reads_as_add_nothing():
    few = made_up_runs(lambda counts: 0.7 + 0 * counts, 20)[:5]
    unsure = [(few, HAVE), (CASES / "one_group_unmeasured.csv", [300, 30, 30, 300])]
    for (runs, have), question in product(unsure, ({"budget": 500}, {"target": 0.99})):
        plan = sl.calibrate(runs, backtest=False).plan(have, **question)
        assert re.search("Cannot tell|no telling", plan.sentences()[0])
        assert "add nothing" not in plan.to_html().lower()


def test_a_plan_never_loses_to_buying_nothing(plans):
    for plan in plans:
        assert plan.paid_gain == pytest.approx(value(plan) - plan.free[plan.metric])
        assert plan.paid_gain_interval[0] <= plan.paid_gain <= plan.paid_gain_interval[1]
        assert meets_floor(plan, plan.forecast)
        assert plan.paid_gain >= 0.005 or not plan.spend
        assert plan.free[plan.metric] >= plan.before[plan.metric]


def test_no_cheaper_plan_does_as_well_and_no_order_is_a_token(plans):
    for plan in plans:
        assert plan.spend <= plan.question.budget * (1 + 1e-9)
        assert ((plan.add == 0) | (plan.add >= LEAST_ORDER)).all()
        for cheaper in (other for other in plans if other.spend <= plan.spend / 2 and plan.spend):
            assert cheaper.paid_gain < plan.paid_gain or not meets_floor(plan, cheaper.forecast)


def test_every_sentence_agrees_with_the_tables(plans):
    for plan in plans:
        words, rows = str(plan), {row[0]: row[1:] for row in Read(plan.to_html()).rows[:4]}
        title = {WGA: "Worst-group accuracy", "adjusted_accuracy": "Adjusted accuracy"}[plan.metric]
        for name, pattern in (
            (title, r"expect .*? of (.*?) \(90%"),
            ("Overall accuracy", r"accuracy is (.*?)\. "),
        ):
            said = re.findall(r"[\d.]+%", re.search(pattern, words)[1])
            now, free, paid = (cell.split()[0] for cell in rows[name])
            assert (said[0], said[-1], free in said) == (now, paid, True)
        now, free, paid = (float(cell.split("%")[0]) for cell in rows[title])
        added = re.search(r"That adds (-?[\d.]+) points", words)
        assert (float(added[1]) if added else 0) == pytest.approx(paid - free, abs=0.11)
        assert words.startswith(("Add nothing", "Cannot tell")) == (not plan.spend)
        assert "stops paying" not in words or plan.stops_paying >= plan.spend
        if plan.metric == WGA:
            table = plan.table
            assert table["now_low"].min() <= now / 100 <= table["now"].min() + 0.0005
            if table["now"].min() - now / 100 > 0.011:
                assert f"lowest single forecast now is {table['now'].min():.1%}" in plan.to_html()


@pytest.mark.parametrize("kind", KINDS[1:])
def test_an_unused_offer_changes_nothing(models, kind):
    def plan(**offers):
        return models[kind].plan(HAVE, 600, metric="aa", **{"cost": 1} | offers)

    usual = plan()
    assert usual.spend
    for pool in (sl.Pool("dear", 1e9), sl.Pool("dear", 50), sl.Pool("empty", 0.01, size=0)):
        other = plan(pools=[pool])
        assert other.labels == {pool.name: 0}
        assert (other.add.tolist(), other.paid_gain) == (usual.add.tolist(), pytest.approx(usual.paid_gain))
    dear, absent = plan(cost={"fox/day": 1e9}), plan(available={"fox/day": 0})
    assert (dear.add.tolist(), dear.paid_gain) == (absent.add.tolist(), pytest.approx(absent.paid_gain))


def test_nothing_is_bought_for_a_floor_that_cannot_be_met(models):
    plan = models["plain"].plan(HAVE, target=0.6, min_overall=0.97)
    assert (plan.spend, plan.reachable) == (0, False)
    assert str(plan).startswith("The floor of 97.0% overall accuracy cannot be met")


def test_what_breaks_the_floor_is_marked(models):
    floor = models["plain"].plan(HAVE, 0).before[OVERALL]
    plan = models["plain"].plan(HAVE, 3000, min_overall=floor)
    assert plan.rivals["keeps_floor"].equals(plan.rivals[OVERALL] >= floor)
    assert "below the floor" in models["plain"].plan(HAVE, 100, min_overall=0.99).to_html()


def test_a_fix_that_does_not_help_is_not_advised():
    runs = with_fix(made_up_runs(learning, 60))
    runs[ANIMALS.columns("unfixed")] = np.minimum(runs[ANIMALS.columns("acc")].to_numpy() + 0.04, 1)
    plan = sl.calibrate(runs, backtest=False).plan(HAVE, 0, metric="overall", available=0)
    assert plan.free[OVERALL] == plan.before[OVERALL]
    assert "The fix does not raise" in str(plan)


def test_slow_gains_after_a_fix_are_still_bought():
    def slowly(counts):
        return ndtr(0.2 + 0.05 * np.log(counts))

    plan = sl.calibrate(with_fix(made_up_runs(slowly, 5000)), backtest=False).plan(HAVE, 5000)
    # These gains never level off, which the model doubts, so it promises less than comes true.
    assert 0.02 < plan.paid_gain < slowly(HAVE + plan.add).min() - slowly(HAVE).min()


def test_a_learner_that_nearly_always_gives_one_class_gets_a_plan():
    """The runs are a pilot's on pure noise. Accuracies of 0 and 1 can send a fit in circles."""
    runs = sl.read_runs(CASES / "always_one_class.csv")
    assert not sl.calibrate(runs, backtest=False).plan(sl.table.counts_of(runs)[-1], 1000).spend


def test_the_curve_of_best_plans_does_not_fall(plans):
    for plan in (plan for plan in plans if not plan.floors):
        values = plan.curve.query("spend != @plan.spend")[plan.metric]
        assert (values >= values.cummax() - 1e-9).all()


def test_a_limit_is_named_when_it_leaves_nothing_worth_buying(models):
    plan = models["fixed"].plan(10 * np.array(HAVE), 5000, available=5)
    assert not plan.spend
    assert "no more is available" in str(plan)
    assert "no clear gain" not in str(plan)


def test_a_failed_check_comes_before_the_decision(models):
    plan = replace(models["fixed"].plan(HAVE, 100), failed_check="It did not hold: look at the labels.")
    assert "look at the labels" in plan.to_html().partition('class="decision"')[0]


def test_a_limit_is_called_a_limit(models):
    plan = models["plain"].plan(HAVE, 5000, available=10)
    assert plan.spend
    assert "no more is available" in str(plan)
    assert "no clear gain" not in str(plan)


def test_a_pool_is_searched_to_a_hundred_times_the_data(models):
    plan = models["fixed"].plan(HAVE, target=0.999, pools=[sl.Pool("web", 1)])
    hundredfold = models["fixed"].forecast(101 * HAVE, test_counts=1e6)[WGA].item()
    assert plan.nearest[WGA] > hundredfold - 0.001


@pytest.mark.parametrize("fixed", [False, True])
def test_nothing_is_bought_for_a_learner_that_guesses(fixed):
    def guessing(counts):
        by_class = counts.reshape(-1, 3, 2) ** (0 if fixed else 1)
        return (by_class / by_class.sum(axis=1, keepdims=True)).reshape(-1, 6)

    for seed in range(5):
        runs = made_up_runs(guessing, 50, seed)
        assert not sl.calibrate(with_fix(runs) if fixed else runs, backtest=False).plan(HAVE, 1000).spend


@pytest.mark.parametrize("measured", [1.0, 0.2])
def test_five_rows_leave_a_group_in_doubt(measured):
    tested = [200, 200, 200, 200, 5, 200]
    runs = with_fix(made_up_runs(lambda counts: learning(counts) - 0.15, tested)).assign(acc_20=measured)
    plan = sl.calibrate(runs, backtest=False).plan(HAVE, 0)
    assert plan.table.loc["fox / day", "after_low"] < 0.65 < plan.table.loc["fox / day", "after_high"]


def test_evaluation_rows_come_first_when_they_leave_the_gain_in_doubt(monkeypatch):
    monkeypatch.setattr("shiftlens.planning.planner.LIKELY", 0.999)
    runs = with_fix(made_up_runs(learning, [200, 200, 200, 200, 5, 200]))
    plan = sl.calibrate(runs, backtest=False).plan(HAVE, 100)
    assert (plan.spend, plan.evaluate.tolist()) == (0, [0, 0, 0, 0, 25, 0])
    assert "Label random rows to measure them first: 25 of fox / day" in str(plan)


def test_a_group_that_no_run_measured_is_not_bought():
    model = sl.calibrate(CASES / "one_group_unmeasured.csv", backtest=False)
    plan = model.plan([300, 30, 30, 300], 200)
    assert (plan.spend, plan.evaluate.tolist()) == (0, [0, 30, 0, 0])
    assert "30 of cat / outdoors" in plan.sentences()[1]
    assert plan.table["now"].isna().tolist() == [False, True, False, False]


def test_fixed_runs_do_not_mix_with_others():
    runs = made_up_runs(learning, 60)
    mixed, alone = (
        sl.calibrate(pd.concat(parts), backtest=False) for parts in ([runs, with_fix(runs)], [with_fix(runs)])
    )
    pd.testing.assert_frame_equal(mixed.forecast(HAVE), alone.forecast(HAVE))
    assert mixed.warnings[-1].endswith("are left out: 20.")


def test_the_command_reads_a_pool_that_is_a_file_and_asks_about_unclear_offers(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    groups = sl.Groups(("no", "yes"), ("north", "south", "west"))
    sl.write_runs(made_up_runs(learning, 200, groups=groups), "runs.csv")
    command = ["plan", "runs.csv", "--have", ",".join(map(str, HAVE)), "--budget", "900"]
    assert main([*command, "--pool", "nosuchfile.csv:1"]) == 2
    assert "nosuchfile.csv" in capsys.readouterr().err
    pd.DataFrame({"x": range(400)}).to_csv("pool.csv", index=False)
    assert main([*command, "--pool", "pool.csv:1"]) == 0
    assert capsys.readouterr().out.startswith("Label 400 items from pool.csv")
    assert main([*command, "--offers", str(CASES / "offers_na.csv")]) == 2
    assert "Does it mean none?" in capsys.readouterr().err


def test_a_missed_floor_is_said_whatever_else_stops_a_purchase():
    flat = made_up_runs(lambda counts: 0.7 + 0 * counts, 5000)
    for runs in (flat, made_up_runs(lambda counts: 0.7 + 0 * counts, 20)[:5]):
        assert "The floor of 90.0%" in str(
            sl.calibrate(runs, backtest=False).plan(HAVE, 500, min_overall=0.9)
        )
