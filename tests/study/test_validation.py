import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from shiftlens import table
from shiftlens.forecasting import recorded as settings
from shiftlens.study import validation

pytestmark = pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning")


@pytest.mark.parametrize("name", ["waterbirds", "waterbirds_finetuned"])
def test_the_recorded_forecasts_are_what_this_model_gives(name):
    recorded = validation.recorded_validation().query("setting == @name")
    fresh = validation.validate(settings.recorded_runs(name))
    for column in ("measured", "forecast", "low", "high", "theory", "regression"):
        assert fresh[column].to_numpy() == pytest.approx(recorded[column].to_numpy(), abs=0.003)


@pytest.mark.parametrize("name", settings.SETTINGS)
def test_every_setting_forecasts_from_few_small_runs(name):
    small = table.counts_of(settings.pilot_runs(name)).sum(axis=1)
    asked = validation.recorded_validation().query("setting == @name")["size"]
    assert len(small) <= 36
    assert small.max() * 1.9 < asked.min()
    assert len(asked) >= 2 * 30


def test_the_regression_and_the_noise_floor_recover_known_values():
    rng = np.random.default_rng(0)
    counts = np.vstack([rng.integers(10, 100, (8, 4)), [[500, 900, 300, 400]], np.full((400, 4), 700)])
    accuracy = ndtr(0.3 * np.log(counts) - 0.1 * np.log(counts[:, ::-1]))
    accuracy[9:] += rng.normal(0, 0.01, (400, 1))
    runs = pd.DataFrame(np.hstack([counts, accuracy]), columns=table.COUNTS + table.ACCURACIES)
    scores = validation.scores(validation.validate(runs))
    assert scores["regression"].to_numpy() == pytest.approx(0, abs=1e-6)
    assert scores["noise_floor"].to_numpy() == pytest.approx(np.sqrt(2 / np.pi), rel=0.1)


def test_no_recorded_plan_lost_to_a_rival_beyond_seed_noise():
    scores = validation.plan_trial_scores(validation.recorded_plan_trials())
    assert len(scores) == 8
    assert (scores["lead"] > -2 * scores["lead_standard_error"]).all()
