import numpy as np
import pandas as pd
import pytest

import shiftlens as sl
from shiftlens.separability.agreement import agreement, recorded_grid


def runs_by_the_theory(m1=3.0, m2=2.0):
    """The 3³ grid, whose centre is one calibration mix, and the other calibration mix last."""
    grid = sl.Mix.grid(4)
    runs = pd.DataFrame({rate: getattr(grid, rate).ravel() for rate in ("alpha_pos", "alpha_neg", "beta")})
    runs.loc[len(runs)] = [0.98, 0.98, 0.5]
    return runs.assign(adjusted_accuracy=sl.predict(sl.Mix(**runs), m1=m1, m2=m2).adjusted_accuracy)


def test_only_the_calibration_mixes_are_fitted_and_only_the_others_are_scored():
    runs = runs_by_the_theory()
    runs.loc[:2, "adjusted_accuracy"] -= 0.03
    runs.loc[3:5, "adjusted_accuracy"] += 0.015
    result = agreement(runs)
    assert (result.fit.m1, result.fit.m2) == pytest.approx((3, 2), rel=1e-3)
    assert result.scored == 26
    assert result.within == pytest.approx(23 / 26)
    assert result.mean_error == pytest.approx(3 * 0.045 / 26, abs=1e-4)
    assert result.errors.max() == pytest.approx(0.03, abs=1e-4)


def test_seeds_of_a_mix_are_averaged():
    runs = runs_by_the_theory()
    above, below = (runs[:3].assign(adjusted_accuracy=runs.adjusted_accuracy + d) for d in (0.025, -0.025))
    result = agreement(pd.concat([above, runs[3:], below]))
    assert (result.scored, result.within) == (26, 1)


def test_group_accuracies_choose_between_two_exact_solutions():
    runs = runs_by_the_theory(m1=2.98, m2=33.0)
    first, second = agreement(runs), agreement(runs, solution=1)
    assert first.fit.m2 < 5
    assert second.fit.m2 == pytest.approx(33, rel=0.02)

    mix = sl.Mix(**runs.drop(columns="adjusted_accuracy"))
    runs[[f"acc_{group}" for group in sl.GROUPS]] = sl.predict(mix, m1=2.98, m2=33).group_accuracy
    assert agreement(runs).fit.m2 == second.fit.m2


def test_a_missing_calibration_mix_is_named():
    with pytest.raises(sl.InputError, match=r"alpha_pos = alpha_neg = 0\.98"):
        agreement(runs_by_the_theory().iloc[:-1])


def test_the_recorded_grid_lands_on_the_axes_of_the_landscape():
    result = recorded_grid()
    expected = sl.landscape(m1=result.fit.m1, m2=result.fit.m2).adjusted_accuracy
    np.testing.assert_allclose(result.on_grid("adjusted_accuracy_theory", 50), expected, atol=1e-6)
    np.testing.assert_allclose(result.on_grid("alpha_pos", 50), sl.Mix.grid(50).alpha_pos)
    assert result.scored == 49**3 - 2
