import warnings

import numpy as np
import pandas as pd
import pytest
from simulated_runs import pilot, random_counts, runs_at, true_accuracy

import shiftlens as sl
from shiftlens import table
from shiftlens.forecasting import selection
from shiftlens.forecasting.binary.priors import KINDS, possible_kinds
from shiftlens.forecasting.recorded import pilot_runs

pytestmark = pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning", "error::RuntimeWarning")
AA, WGA = "adjusted_accuracy", "worst_group_accuracy"
SKEWED = [1500, 100, 50, 600]


@pytest.fixture(scope="module")
def runs():
    return pilot()


@pytest.fixture(scope="module")
def model(runs):
    return sl.calibrate(runs)


def width(rows, metric=AA):
    return (rows[f"{metric}_high"] - rows[f"{metric}_low"]).to_numpy()


def simulated_mean(counts, **options):
    rng = np.random.default_rng(2)
    return np.mean([true_accuracy(counts, rng, **options) for _ in range(15)], axis=0)


def test_forecasts_larger_runs_with_honest_intervals(model):
    rng = np.random.default_rng(3)
    larger = runs_at(random_counts([1000, 2000, 4000] * 20, rng), rng)
    rows, inside = model.forecast(larger), []
    for metric, measured, limit in zip((AA, WGA), table.summaries_of(larger), (0.01, 0.035), strict=True):
        assert np.abs(rows[metric] - measured).mean() < limit
        inside.append((rows[f"{metric}_low"] <= measured) & (measured <= rows[f"{metric}_high"]))
    assert 0.8 <= np.mean(inside) <= 0.98
    assert model.warnings == []


def test_worst_group_is_the_expected_minimum(model):
    row = model.forecast([25] * 4).iloc[0]
    rng = np.random.default_rng(4)
    simulated = np.mean([true_accuracy([25] * 4, rng).min() for _ in range(100)])
    assert row[WGA] == pytest.approx(simulated, abs=0.025)
    assert row[WGA] < row[table.ACCURACIES].min() - 0.02
    assert row[AA] == pytest.approx(row[table.ACCURACIES].mean())


def test_reweighting_matches_simulation(model):
    row = model.forecast(SKEWED, reweighted=True)[table.ACCURACIES].iloc[0]
    assert row.to_numpy() == pytest.approx(simulated_mean(SKEWED, reweighted=True), abs=0.04)


def test_recognises_a_learner_that_reweights():
    model = sl.calibrate(pilot(reweighted=True))
    assert model.kinds[0].startswith("balances")
    assert model.forecast(SKEWED)[AA][0] == pytest.approx(
        simulated_mean(SKEWED, reweighted=True).mean(), abs=0.02
    )


def test_a_named_probe_rules_out_other_kinds(runs):
    assert len(possible_kinds(runs)) == len(KINDS)
    kinds = sl.calibrate(runs[:6].assign(method="linear_probe", C=0.1)).kinds
    assert not any("network" in kind or "grows" in kind for kind in kinds)
    assert "linear, fixed penalty" not in possible_kinds(runs.assign(method="linear_probe", l2=0.1, C=None))


def test_repeated_samples_count_as_weights():
    runs = pilot(reweighted=True)
    counts = runs[table.COUNTS].to_numpy()
    drawn = pd.DataFrame(
        np.repeat(counts.max(axis=1), 4).reshape(-1, 4), columns=[f"drawn_{g}" for g in sl.GROUPS]
    )
    assert not sl.calibrate(runs.join(drawn)).kinds[0].startswith("balances")


def test_intervals_widen_with_distance_and_with_a_small_test_set(model):
    widths = width(
        model.forecast(np.outer([500, 5000, 500_000], [0.4, 0.1, 0.1, 0.4]), test_counts=[1e6] * 4)
    )
    assert widths[2] > widths[1]
    assert width(model.forecast(SKEWED, test_counts=[30] * 4)) > 2 * width(model.forecast(SKEWED))


def test_backtest_is_a_real_refit(runs, model):
    small = table.counts_of(runs).sum(axis=1) < 500
    errors = sl.calibrate(runs[small]).forecast(runs[~small])[AA] - table.summaries_of(runs[~small])[0]
    assert (model.backtest.fitted_runs, model.backtest.tested_up_to) == (16, 500)
    assert model.backtest.adjusted_error == pytest.approx(errors.abs().mean())


def test_counts_in_any_form_give_the_same_forecast(model):
    expected = model.forecast([SKEWED])
    named = dict(zip(sl.GROUPS, SKEWED, strict=True))
    for counts in (SKEWED, named, pd.Series(named), pd.Series(SKEWED), expected, expected.iloc[0]):
        pd.testing.assert_frame_equal(model.forecast(counts), expected)


def test_adjusted_accuracy_alone_is_enough(runs):
    model = sl.calibrate(runs[table.COUNTS].assign(adjusted_accuracy=table.summaries_of(runs)[0]))
    assert model.forecast(SKEWED)[AA][0] == pytest.approx(simulated_mean(SKEWED).mean(), abs=0.025)
    assert "no accuracy by group" in model.warnings[-1]


def test_one_collapsed_run_does_not_steer_the_fit(runs, model):
    broken = runs.copy()
    broken.loc[2, table.ACCURACIES] = [1.0, 1.0, 0.0, 0.0]
    assert sl.calibrate(broken).forecast(SKEWED)[AA][0] == pytest.approx(
        model.forecast(SKEWED)[AA][0], abs=0.01
    )


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda runs: runs[:1], id="one run"),
        pytest.param(lambda runs: runs.drop(columns=table.TEST_COUNTS), id="no test counts"),
        pytest.param(lambda runs: runs.assign(n_01=0, acc_01=np.nan), id="empty group"),
        pytest.param(lambda runs: runs.assign(**dict.fromkeys(table.ACCURACIES, 1.0)), id="perfect"),
        pytest.param(
            lambda runs: runs.assign(acc_00=1.0, acc_01=1.0, acc_10=0.0, acc_11=0.0), id="collapsed"
        ),
    ],
)
def test_odd_tables_give_ordered_intervals(runs, change):
    rows = sl.calibrate(change(runs[:6])).forecast([SKEWED, [1, 0, 0, 1], [1e7, 0, 5, 1e6]])
    for name in [*table.ACCURACIES, AA, WGA]:
        ordered = np.column_stack([np.zeros(3), rows[[f"{name}_low", name, f"{name}_high"]], np.ones(3)])
        assert (np.diff(ordered) >= 0).all()


def test_an_interval_can_hold_an_accuracy_of_exactly_0_or_1(model):
    row = model.forecast([3000, 3000, 1, 1], test_counts=100).iloc[0]
    assert (row["worst_group_accuracy_low"], row["acc_00_high"]) == (0, 1)


def test_one_size_is_flagged():
    with pytest.warns(sl.ForecastWarning, match="one size only"):
        assert sl.calibrate(pilot([200] * 8)).backtest is None


def test_one_mix_is_flagged():
    counts = np.outer([25, 50, 100] * 2, [1, 1, 1, 1])
    (warning,) = sl.calibrate(runs_at(counts, np.random.default_rng(0))).warnings
    assert "one mix only" in warning


def test_accuracies_unrelated_to_the_counts_are_a_poor_fit(runs, model):
    shuffled = runs[:12].assign(**runs[table.ACCURACIES][12:].reset_index(drop=True))
    poor = sl.calibrate(shuffled)
    assert "fit is poor" in poor.warnings[0]
    assert width(poor.forecast(SKEWED)) > 2 * width(model.forecast(SKEWED))


def test_far_questions_are_flagged(model):
    with warnings.catch_warnings(action="error"):
        model.forecast([500] * 4)
    with pytest.warns(sl.ForecastWarning, match="80 times the largest run"):
        model.forecast([10_000] * 4)


def test_a_long_table_is_thinned_and_says_so(runs, monkeypatch):
    monkeypatch.setattr(selection, "MAX_FITTED_RUNS", 6)
    model = sl.calibrate(runs)
    assert model.fitted.drop_duplicates("run")["size"].value_counts().to_dict() == {80: 2, 200: 2, 500: 2}
    assert "Only 6 of the 24" in model.warnings[-1]


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([1, 2, 3], "four numbers"),
        ([5, 5, 0, 0], "Class 1 is empty"),
        ([5, -1, 5, 5], "counts must be"),
        ([0.4, 0.1, 0.1, 0.4], "not shares"),
        (np.ones((20_001, 4)), "at a time"),
    ],
)
def test_bad_counts(model, counts, message):
    with pytest.raises(sl.InputError, match=message):
        model.forecast(counts)


def test_refuses_mixed_settings_and_runs_without_sizes(runs):
    with pytest.raises(sl.InputError, match="encoder"):
        sl.calibrate(runs.assign(encoder=["a", "b"] * 12))
    with pytest.raises(sl.InputError, match="how many samples"):
        sl.calibrate(pd.DataFrame({"shift": ["class_imbalance"], "zeta": [0.9], AA: [0.9]}))


@pytest.mark.parametrize("written", ["False", "FALSE", "false"])
def test_a_table_that_names_a_fine_tuned_network_is_not_forecast_as_a_linear_learner(written):
    runs = pilot_runs("waterbirds_dinov2_tuned")
    kinds = possible_kinds(sl.read_runs(runs.assign(frozen=written).to_csv(index=False).encode()))
    assert kinds == ["network, features improve with size", "balances classes or groups"]
    assert possible_kinds(runs.assign(frozen=True)) == [*KINDS]
