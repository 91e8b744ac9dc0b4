import numpy as np
import pandas as pd
import pytest

import shiftlens as sl
from shiftlens.table import ACCURACIES, TEST_COUNTS

SC = "spurious_correlation"


def adjusted_runs(shift, zetas, accuracies):
    return pd.DataFrame({"shift": shift, "zeta": zetas, "adjusted_accuracy": accuracies})


def simulated_runs(mix, m1, m2, n_test, random):
    runs = pd.DataFrame({"alpha_pos": mix.alpha_pos, "alpha_neg": mix.alpha_neg, "beta": mix.beta})
    runs[ACCURACIES] = random.binomial(n_test, sl.predict(mix, m1=m1, m2=m2).group_accuracy) / n_test
    runs[TEST_COUNTS] = n_test
    return runs


def test_the_published_waterbirds_pair_predicts_the_rest_of_its_row():
    fit = sl.estimate_separability(adjusted_runs(SC, [0.5, 0.9], [0.955, 0.925]))
    assert (fit.m1, fit.m2) == (pytest.approx(2.87, abs=0.01), pytest.approx(4.3, abs=0.1))
    assert (fit.m2_status, fit.fits) == ("identified", True)
    assert fit.predict(sl.Mix.typical(SC, 0.7)).adjusted_accuracy == pytest.approx(0.951, abs=6e-4)
    imbalanced = fit.predict(sl.Mix.typical("class_imbalance", [0.7, 0.9]))
    assert imbalanced.adjusted_accuracy == pytest.approx([0.950, 0.921], abs=6e-4)


def test_the_papers_calibration_pair_has_two_solutions():
    exact = sl.predict(sl.Mix.typical(SC, [0.9, 0.999]), m1=2.87, m2=4.4).adjusted_accuracy
    fit = sl.estimate_separability(adjusted_runs(SC, [0.9, 0.999], exact))
    assert fit.m2_status == "several"
    np.testing.assert_allclose(fit.solutions, [(2.87, 4.4), (2.936, 33.8)], rtol=2e-3)


@pytest.mark.parametrize(("m1", "m2"), [(2.87, 4.4), (0.5, 8), (1, 0.3), (6, 2)])
def test_one_run_with_group_accuracies_is_enough(m1, m2):
    run = simulated_runs(sl.Mix.from_counts([[3498, 184, 56, 1057]]), m1, m2, 10**9, np.random.default_rng(0))
    fit = sl.estimate_separability(run)
    assert (fit.m1, fit.m2) == pytest.approx((m1, m2), rel=0.01)


def test_independent_runs_give_m1_and_say_which_run_would_give_m2():
    mix = sl.Mix.typical("class_imbalance", [0.6, 0.9])
    fit = sl.estimate_separability(simulated_runs(mix, 2, 3, 10**6, np.random.default_rng(0)))
    assert (fit.m1, fit.m2, fit.m2_status) == (pytest.approx(2, abs=0.01), None, "unidentified")
    assert "independent" in fit.notes[0]
    assert "Add a run" in fit.notes[0]
    with pytest.raises(sl.InputError, match="needs m2"):
        fit.predict(sl.Mix.typical(SC, 0.9))


def test_a_flat_tail_gives_a_one_sided_interval():
    fit = sl.estimate_separability(adjusted_runs(SC, [0.5, 0.9], [0.955, 0.9215]))
    assert (fit.m2_status, fit.m2_interval[1]) == ("lower_bound", np.inf)


def test_runs_that_the_model_cannot_produce_are_said_not_to_fit():
    run = simulated_runs(sl.Mix.typical(SC, [0.9]), 2, 2, 1000, np.random.default_rng(0))
    run[ACCURACIES] = [0.99, 0.6, 0.95, 0.7]
    fit = sl.estimate_separability(run)
    assert not fit.fits
    assert any("does not fit" in note and "probits" in note for note in fit.notes)


def test_intervals_cover_the_truth_on_small_test_groups():
    random, mix = np.random.default_rng(0), sl.Mix.typical(SC, [0.5, 0.9, 0.98])
    tables = [simulated_runs(mix, 2, 1.5, 100, random) for _ in range(30)]
    assert any((runs[ACCURACIES] == 1).any(axis=None) for runs in tables)
    fits = [sl.estimate_separability(runs) for runs in tables]
    assert sum(fit.m1_interval[0] < 2 < fit.m1_interval[1] for fit in fits) >= 24
    assert sum(fit.m2_interval[0] < 1.5 < fit.m2_interval[1] for fit in fits) >= 24
    assert np.median([np.ptp(fit.m1_interval) for fit in fits]) < 0.8


def test_many_runs_are_all_used():
    pos, neg, beta = np.random.default_rng(0).uniform(0.02, 0.98, (3, 3000))
    runs = simulated_runs(
        sl.Mix(alpha_pos=pos, alpha_neg=neg, beta=beta), 2, 3, 500, np.random.default_rng(1)
    )
    fit = sl.estimate_separability(runs)
    assert (fit.m1, fit.m2) == (pytest.approx(2, abs=0.01), pytest.approx(3, abs=0.06))
    assert len(fit.residuals) == 4 * 3000
