from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulated_groups import ANIMALS, HAVE, pilot, runs_around, trained

import shiftlens as sl
from shiftlens import table
from shiftlens.forecasting.binary import posterior
from shiftlens.forecasting.recorded import pilot_runs

pytestmark = pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning", "error::RuntimeWarning")
AA, WGA = "adjusted_accuracy", "worst_group_accuracy"
CASES = Path(__file__).with_name("cases")


@pytest.fixture(scope="module")
def model():
    return sl.calibrate(pilot())


@pytest.mark.parametrize("groups", [ANIMALS, sl.Groups(tuple("abcde")), sl.Groups.numbered(11, 2)])
def test_larger_runs_are_forecast_with_honest_intervals(groups):
    have = np.resize(HAVE, len(groups))
    model = sl.calibrate(runs_around(have, np.geomspace(0.2, 1, 30), groups=groups))
    larger = runs_around(have, np.geomspace(2, 8, 16), groups=groups, seed=1)
    rows, measured = model.forecast(larger), table.accuracies_of(larger)
    for metric, truth, limit in ((AA, measured.mean(axis=1), 0.025), (WGA, measured.min(axis=1), 0.06)):
        assert np.abs(rows[metric] - truth).mean() < limit
    low, high = (rows[[c + end for c in groups.columns("acc")]].to_numpy() for end in ("_low", "_high"))
    assert 0.8 < np.mean((low <= measured) & (measured <= high)) < 0.995


def test_overall_accuracy_is_under_the_mix_that_is_given(model):
    truth = np.mean([trained(HAVE, seed=seed) for seed in range(10)], axis=0)
    by_night = dict.fromkeys(["day"], 0) | {"night": 1}
    assert model.forecast(HAVE).overall_accuracy[0] == pytest.approx(truth @ HAVE / HAVE.sum(), abs=0.02)
    assert model.forecast(HAVE, mix=by_night).overall_accuracy[0] == pytest.approx(
        truth[1::2].mean(), abs=0.03
    )


def test_the_long_form_gives_the_same_forecast(model):
    rows = [
        {"run": run, "label": y, "attribute": a}
        | {name: row[f"{prefix}_{code}"] for name, prefix in {"n": "n", "accuracy": "acc"}.items()}
        | {name: row[f"{name}_{code}"] for name in ("n_test", "weight")}
        for run, row in pilot().iterrows()
        for code, (y, a) in reversed(list(zip(ANIMALS.codes, ANIMALS.pairs, strict=True)))
    ]
    by_name = dict(zip(ANIMALS.names, HAVE, strict=True))
    pd.testing.assert_frame_equal(sl.calibrate(pd.DataFrame(rows)).forecast(by_name), model.forecast(HAVE))


def test_a_group_that_no_run_measured_is_left_out_and_named():
    model = sl.calibrate(pilot().assign(acc_20=np.nan, n_test_20=0))
    row = model.forecast(HAVE).iloc[0]
    assert np.isnan(row["acc_20"])
    assert row[AA] == pytest.approx(row[ANIMALS.columns("acc")].mean())
    assert any("No run measured fox / day" in warning for warning in model.warnings)


@pytest.mark.parametrize("name", ["flat_learner", "at_chance"])
def test_runs_that_show_no_gain_buy_nothing(name):
    model = sl.calibrate(CASES / f"{name}.csv")
    plan = model.plan([300, 20, 20, 100], 3000)
    assert (plan.spend, plan.paid_gain) == (0, 0)
    assert ("no gain from data" if name == "flat_learner" else "no better than guessing") in str(plan)
    assert "no gain from data" in model.warnings[0]
    measured = table.accuracies_of(sl.read_runs(CASES / f"{name}.csv")).mean()
    assert model.forecast([3000] * 4)[AA][0] == pytest.approx(measured, abs=0.005)


def test_repeated_rows_count_once():
    thrice = sl.read_runs(CASES / "rows_thrice.csv")
    model, single = (sl.calibrate(runs, backtest=False) for runs in (thrice, thrice.drop_duplicates()))
    pd.testing.assert_frame_equal(model.forecast([500] * 4), single.forecast([500] * 4))
    assert "rows repeat" in model.warnings[-1]


def test_a_mix_far_from_the_runs_names_the_groups_that_make_it_so():
    model = sl.calibrate(pilot_runs("pacs_weighted"), backtest=False)
    counts = dict.fromkeys(model.groups.names, 1) | {"dog / sketch": 900}
    with pytest.warns(sl.ForecastWarning, match="No run has a mix like .*900 of dog / sketch"):
        model.forecast(counts)


def test_the_runs_own_warnings_are_repeated_once():
    texts = [f"The model is near chance: {50 + index}.1%." for index in range(3)] + [None] * 37
    assert sl.calibrate(pilot().assign(warnings=texts)).warnings[-1].startswith("3 of the 40 runs warned")


def test_a_fit_that_does_not_settle_is_not_used(monkeypatch):
    monkeypatch.setattr(posterior, "_MOST_STEPS", 2)
    runs = pilot_runs("mnist")[:8]
    assert sl.calibrate(runs, backtest=False).kinds == ["classes compete and learn"]
    with pytest.raises(sl.SolverError, match="did not settle"):
        sl.calibrate(runs.drop(columns=table.ACCURACIES))


def test_too_many_groups_are_refused():
    groups = sl.Groups.numbered(501, 2)
    row = dict.fromkeys(groups.columns("n"), 5) | dict.fromkeys(groups.columns("acc"), 0.5)
    with pytest.raises(sl.InputError, match="1,002 groups"):
        sl.calibrate(pd.DataFrame([row]))


def test_groups_without_classes_do_not_lose_by_their_weight():
    regions, random = sl.Groups((), ("asia", "europe", "africa")), np.random.default_rng(0)
    counts = random.integers(20, 400, (20, 3))
    cells = np.hstack([counts, 0.9 - 0.8 / np.sqrt(counts) + random.normal(0, 0.005, counts.shape)])
    model = sl.calibrate(pd.DataFrame(cells, columns=regions.columns("n") + regions.columns("acc")))
    plain, weighted = (model.forecast([400, 400, 50], weights={"africa": w}).acc_africa[0] for w in (1, 4))
    assert plain == pytest.approx(0.9 - 0.8 / 50**0.5, abs=0.02)
    assert weighted > plain - 0.005
