"""What must hold for any question. The questions are drawn from fixed seeds."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planning.test_page import Read
from scipy.special import ndtr
from simulated_groups import ANIMALS, HAVE, pilot

import shiftlens as sl
from shiftlens.cli import main
from shiftlens.planning.offers import _LEAST_ORDER

pytestmark = pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning", "error::RuntimeWarning")
WGA, OVERALL = "worst_group_accuracy", "overall_accuracy"
CASES = Path(__file__).with_name("cases")
SEARCH_NOISE = 0.002
KINDS = ["plain", "weighted", "fixed"]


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
    runs = [pilot(weighted=False), pilot(), with_fix(made_up_runs(learning, 60))]
    return {kind: sl.calibrate(own, backtest=False) for kind, own in zip(KINDS, runs, strict=True)}


def question(seed):
    random = np.random.default_rng(seed)
    return {
        "cost": random.choice([0.5, 1, 2, 5], 6),
        "available": random.choice([0, 40, 1e9, 1e9], 6),
        "metric": ["wga", "aa", "wga"][seed % 3],
        "min_overall": [None, None, 0.8][seed % 3],
    }


@pytest.fixture(scope="module", params=[(kind, seed) for kind in KINDS for seed in range(3)], ids=str)
def plans(request, models):
    kind, seed = request.param
    budgets = np.sort(np.random.default_rng(seed).choice(np.geomspace(30, 30_000, 40), 3, replace=False))
    return [models[kind].plan(HAVE, round(budget), **question(seed)) for budget in budgets]


def meets_floor(plan, row):
    return row[OVERALL] >= (plan.min_overall or 0)


def test_more_budget_never_forecasts_worse(plans):
    kept = [meets_floor(plan, plan.forecast) for plan in plans]
    assert kept == sorted(kept)
    values = [plan.on_new_data.forecast[plan.metric] for plan in plans if meets_floor(plan, plan.forecast)]
    assert (np.diff(values) > -SEARCH_NOISE).all()


def test_a_plan_never_loses_to_buying_nothing(plans):
    for plan in plans:
        new = plan.on_new_data
        assert plan.paid_gain == pytest.approx(new.forecast[plan.metric] - new.free[plan.metric])
        assert plan.paid_gain_interval[0] <= plan.paid_gain <= plan.paid_gain_interval[1]
        if plan.spend:
            assert meets_floor(plan, plan.forecast)
            assert plan.paid_gain >= 0.005 or not meets_floor(plan, plan.free)
        if meets_floor(plan, plan.before):
            assert new.free[plan.metric] >= new.before[plan.metric]


def test_no_cheaper_plan_does_as_well_and_no_order_is_a_token(plans):
    for plan in plans:
        assert plan.spend <= plan.budget * (1 + 1e-9)
        assert ((plan.add == 0) | (plan.add >= _LEAST_ORDER)).all()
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
            now, free, paid = (cell.split()[0] for cell in rows[name])
            said = re.findall(r"[\d.]+%", re.search(pattern, words)[1])
            assert (said[0], said[-1]) == (now, paid)
            assert free in said
        now, free, paid = (float(cell.split("%")[0]) for cell in rows[title])
        added = re.search(r"That adds (-?[\d.]+) points", words)
        assert (float(added[1]) if added else 0) == pytest.approx(paid - free, abs=0.11)
        assert words.startswith("Add nothing") == (not plan.spend and not plan.evaluate.any())
        assert "stops paying" not in words or plan.stops_paying >= plan.spend
        if plan.metric == WGA:
            table = plan.on_new_data.table
            assert table["now_low"].min() <= now / 100 <= table["now"].min() + 0.0005
            if table["now"].min() - now / 100 > 0.011:
                assert f"lowest single forecast now is {table['now'].min():.1%}" in plan.to_html()


@pytest.mark.parametrize("kind", KINDS)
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
    assert (dear.add.tolist(), dear.stops_paying) == (absent.add.tolist(), absent.stops_paying)


def test_nothing_is_bought_for_a_floor_that_cannot_be_met(models):
    plan = models["weighted"].plan(HAVE, target=0.6, min_overall=0.97)
    assert (plan.spend, plan.reachable) == (0, False)
    assert "not forecast to help" not in str(plan)


def test_what_breaks_the_floor_is_marked_and_weights_are_not_slandered(models):
    model = models["weighted"]
    floor = model.plan(HAVE, 0).before[OVERALL] - 0.001
    plan = model.plan(HAVE, 100, min_overall=floor)
    rivals = plan.rivals.set_index("strategy")
    assert rivals["keeps_floor"][["plan", "reweighting"]].tolist() == [True, False]
    assert "not forecast to help" not in str(replace(plan, free_weights=np.ones(6), weights=np.ones(6)))
    assert "below the floor" in model.plan(HAVE, 100, min_overall=0.99).to_html()


def test_milder_weights_are_found_for_a_floor_just_below_today(models):
    now = models["weighted"].plan(HAVE, 0, available=0).before
    plan = models["weighted"].plan(HAVE, 0, available=0, min_overall=now[OVERALL] - 0.004)
    assert plan.free[WGA] > now[WGA] + 0.05


def test_a_fix_that_does_not_help_is_not_advised():
    runs = with_fix(made_up_runs(learning, 60))
    runs[ANIMALS.columns("unfixed")] = np.minimum(runs[ANIMALS.columns("acc")].to_numpy() + 0.04, 1)
    plan = sl.calibrate(runs, backtest=False).plan(HAVE, 0, metric="overall", available=0)
    assert plan.free[OVERALL] == plan.before[OVERALL]
    assert "The fix is not forecast to raise" in str(plan)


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
    for plan in (plan for plan in plans if not plan.min_overall):
        values = plan.on_new_data.curve.query("spend != @plan.spend")[plan.metric]
        assert (values >= values.cummax() - SEARCH_NOISE).all()


def test_nothing_is_bought_for_a_target_that_new_data_already_meets():
    model = sl.calibrate(made_up_runs(learning, 12), backtest=False)
    free = model.plan(HAVE, 0, available=0)
    on_own_rows, on_new_data = free.free[WGA], free.on_new_data.free[WGA]
    assert on_own_rows < on_new_data - 0.01
    plan = model.plan(HAVE, target=on_new_data - 0.005)
    assert (plan.spend, plan.reachable) == (0, True)
    assert "evaluation rows" not in str(plan)


def test_a_limit_is_named_when_it_leaves_nothing_worth_buying(models):
    plan = models["fixed"].plan(10 * np.array(HAVE), 5000, available=5)
    assert not plan.spend
    assert "no more is available" in str(plan)
    assert "no clear gain" not in str(plan)


def test_a_failed_check_comes_before_the_decision(models):
    failed = "The saved plan's forecast did not hold: look at the labels."
    plan = replace(models["fixed"].plan(HAVE, 100), calibration_warnings=["One.", "Two.", failed])
    assert "look at the labels" in plan.to_html().partition('class="decision"')[0]


def test_a_limit_is_called_a_limit(models):
    plan = models["plain"].plan(HAVE, 5000, available=10)
    assert plan.spend
    assert "no more is available" in str(plan)
    assert "no clear gain" not in str(plan)


def test_a_pool_is_searched_to_a_hundred_times_the_data(models):
    plan = models["fixed"].plan(HAVE, target=0.999, pools=[sl.Pool("web", 1)])
    hundredfold = models["fixed"].forecast(101 * HAVE, test_counts=1e6)[WGA].item()
    assert plan.on_new_data.ceiling > hundredfold - 0.001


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
    own, new = (view.table.loc["fox / day"] for view in (plan, plan.on_new_data))
    assert new["after_low"] < 0.65 < new["after_high"]
    assert not own["after_low"] < 0.65 < own["after_high"]  # the released figures are about those five rows


def test_evaluation_rows_come_first_when_they_leave_the_gain_in_doubt(monkeypatch):
    monkeypatch.setattr("shiftlens.planning._worth.LIKELY", 0.999)
    runs = with_fix(made_up_runs(learning, [200, 200, 200, 200, 5, 200]))
    plan = sl.calibrate(runs, backtest=False).plan(HAVE, 100)
    assert (plan.spend, plan.evaluate.tolist()) == (0, [0, 0, 0, 0, 25, 0])
    assert str(plan).startswith("Label evaluation rows first")
    # A pilot with no validation split holds out a third, so the group needs 90 rows in all.
    held_out = sl.calibrate(runs.assign(evaluate_on="fold"), backtest=False).plan(HAVE, 100)
    assert (held_out.evaluate + HAVE)[4] == 90


def test_a_group_that_no_run_measured_is_not_bought():
    model = sl.calibrate(CASES / "one_group_unmeasured.csv", backtest=False)
    plan = model.plan([300, 30, 30, 300], 200)
    assert (plan.spend, plan.evaluate.tolist()) == (0, [0, 30, 0, 0])
    assert "no run measured cat / outdoors" in plan.sentences()[0]
    assert plan.on_new_data.table["now"].isna().tolist() == [False, True, False, False]


def test_fixed_runs_do_not_mix_with_others():
    runs = made_up_runs(learning, 60)
    with pytest.raises(sl.InputError, match="after their fix"):
        sl.calibrate(pd.concat([with_fix(runs), runs.assign(seed=1)]))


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
