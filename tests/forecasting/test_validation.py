import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from simulated_groups import HAVE, pilot, runs_around

import shiftlens as sl
from shiftlens import table, validation
from shiftlens.forecasting import recorded

pytestmark = pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning")


@pytest.mark.parametrize("name", ["waterbirds", "waterbirds_finetuned", "digits", "adult_race_sex", "pacs"])
def test_a_fresh_calibration_beats_its_rivals_on_real_runs_and_matches_the_record(name):
    fresh = validation.validate(recorded.recorded_runs(name))
    errors = validation.scores(fresh)
    assert (errors["forecast"] < errors[list(validation.RIVALS)].min(axis=1)).all()
    kept = validation.recorded_validation(name in recorded.MANY_GROUP_SETTINGS).query("setting == @name")
    for column in ("measured", "forecast", "low", "high"):
        assert fresh[column].to_numpy() == pytest.approx(kept[column].to_numpy(), abs=0.003)


def test_the_larger_runs_have_no_say_in_their_forecast():
    runs = pd.concat([pilot().assign(role="pilot"), runs_around(HAVE, [3] * 4, seed=1).assign(role="target")])
    spoilt = runs.copy()
    spoilt.loc[spoilt.role == "target", runs.filter(like="acc_").columns] = 0.1
    first, second = (
        validation.validate(sl.read_runs(own)).drop(columns="measured") for own in (runs, spoilt)
    )
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize(
    ("rival", "law"),
    [
        ("regression", lambda n: ndtr(0.3 * np.log(n) - 0.1 * np.log(n[:, ::-1]))),
        ("power_law", lambda n: 0.95 - 0.8 * n**-0.5),
        ("rolf", lambda n: 0.95 - 0.5 * n**-0.5 - 3 * n.sum(axis=1, keepdims=True) ** -0.5),
    ],
)
def test_each_rival_recovers_its_own_law_and_the_noise_floor_is_the_noise(rival, law):
    rng = np.random.default_rng(0)
    counts = np.vstack(
        [rng.integers(10, 100, (12, 6)), [[500, 900, 300, 400, 200, 700]], np.full((400, 6), 700)]
    )
    accuracy = law(counts)
    accuracy[13:] += rng.normal(0, 0.01, (400, 1))
    groups = sl.Groups.numbered(3, 2)
    runs = pd.DataFrame(np.hstack([counts, accuracy]), columns=groups.columns("n") + groups.columns("acc"))
    scores = validation.scores(validation.validate(table.read_runs(runs)))
    assert scores[rival].to_numpy() == pytest.approx(0, abs=0.6)
    assert scores["noise_floor"].to_numpy() == pytest.approx(np.sqrt(2 / np.pi), rel=0.1)
