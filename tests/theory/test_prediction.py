from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from brute_force import least_error, log_error
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit, ndtr

import shiftlens as sl

rates = st.floats(-9, 9).map(expit)
rates_or_ends = rates | st.sampled_from([0.0, 1.0])
m1s = st.floats(np.log(0.01), np.log(50)).map(np.exp)
m2s = st.floats(np.log(0.01), np.log(1000)).map(np.exp)


def solve(pos, neg, beta, m1, m2):
    return sl.predict(sl.Mix(alpha_pos=pos, alpha_neg=neg, beta=beta), m1=m1, m2=m2)


def test_matches_the_brute_force_reference():
    known = pd.read_csv(Path(__file__).with_name("best_linear.csv"))
    p = solve(known.alpha_pos, known.alpha_neg, known.beta, known.m1, known.m2)
    np.testing.assert_allclose(p.train_error, known.train_error, rtol=1e-9)
    np.testing.assert_allclose(p.group_accuracy, known.filter(like="acc_"), atol=1e-5)


def test_no_direct_search_finds_a_better_rule_where_optima_compete():
    random = np.random.default_rng(0)
    for _ in range(25):
        m1, m2 = np.exp(random.uniform(np.log([0.1, 3]), np.log([3, 100])))
        p = solve(*expit(random.uniform([2, 2, -4], [9, 9, 4])), m1, m2)
        assert p.train_error <= least_error(p.mix.shares, m1, m2) * (1 + 1e-9)


@pytest.mark.parametrize(
    "setting",
    [
        (0.0, 1.5338934469321866e-11, 0.9999997002796511, 19.72457868543298, 60.76443050464343),
        (0.9999999997749331, 1.0, 4.3493226414834e-10, 22.527474704565012, 54.56855408554767),
        (0.7909090909090909, 0.5793650793650794, 0.055, 0.002, 332.7069076965),
    ],
)
def test_narrow_optima_and_stiff_biases(setting):
    p = solve(*setting)
    assert p.train_error <= least_error(p.mix.shares, *setting[3:]) * (1 + 1e-9)


def test_solves_everything_in_the_stated_range():
    random = np.random.default_rng(1)
    pos, neg, beta = expit(random.uniform(-25, 25, (3, 50_000)))
    pos[:5000], neg[2500:7500] = random.integers(0, 2, (2, 5000))
    m1, m2 = np.exp(random.uniform(np.log([1e-3, 1e-9]), np.log([1e3, 1e6]), (50_000, 2))).T
    p = solve(pos, neg, beta, m1, m2)
    ignoring_the_attribute = solve(pos, neg, beta, m1, 0)
    assert (p.train_error <= ignoring_the_attribute.train_error * (1 + 1e-9)).all()


@given(rates_or_ends, rates_or_ends, rates, m1s, m2s)
def test_no_better_rule_nearby(pos, neg, beta, m1, m2):
    p = solve(pos, neg, beta, m1, m2)
    angle, threshold = np.arctan(p.tau * np.sqrt(m2 / m1)), p.b / np.sqrt(m1 + p.tau**2 * m2)
    steps = np.array([-0.1, -1e-3, 0, 1e-3, 0.1])
    nearby = log_error(angle + steps[:, None], threshold + steps, p.mix.shares, m1, m2)
    assert nearby[2, 2] == pytest.approx(np.log(p.train_error), abs=1e-9)
    assert nearby.min() >= nearby[2, 2] - 1e-10


@given(rates_or_ends, rates_or_ends, rates, m1s, m2s)
def test_renaming_values_permutes_the_groups(pos, neg, beta, m1, m2):
    accuracy = solve(pos, neg, beta, m1, m2).group_accuracy
    assert solve(1 - pos, 1 - neg, beta, m1, m2).group_accuracy == pytest.approx(
        accuracy[[1, 0, 3, 2]], abs=1e-6
    )
    assert solve(neg, pos, 1 - beta, m1, m2).group_accuracy == pytest.approx(accuracy[::-1], abs=1e-6)


@given(rates_or_ends, rates, m1s, m2s)
def test_an_independent_attribute_is_ignored(pos, beta, m1, m2):
    p = solve(pos, 1 - pos, beta, m1, m2)
    assert (p.tau, p.b) == (0, pytest.approx(logit(beta) / 2, abs=1e-12))
    assert solve(pos, 1 - pos, 0.5, m1, m2).group_accuracy == pytest.approx(ndtr(np.sqrt(m1)))


def test_with_no_minority_the_rule_is_lda_on_both_features():
    p = solve(1, 1, 0.3, 2, 5)
    assert (p.tau, p.b) == pytest.approx((1, logit(0.3) / 2))


@pytest.mark.parametrize("steps", [2, 3, 8, 11])
def test_landscape_is_predict_on_the_grid(steps):
    grid = sl.landscape(m1=0.5, m2=8, steps=steps)
    axis = np.arange(1, steps) / steps
    direct = solve(*np.meshgrid(axis, axis, axis, indexing="ij"), 0.5, 8)
    assert grid.shape == (steps - 1,) * 3
    for name in ("tau", "b", "group_accuracy", "adjusted_accuracy", "worst_group_accuracy", "train_accuracy"):
        np.testing.assert_allclose(getattr(grid, name), getattr(direct, name), atol=1e-9)


def test_arguments_broadcast_and_scalars_stay_scalars():
    assert solve([[0.6], [0.9]], 0.9, 0.5, 2, [1, 2, 3]).group_accuracy.shape == (2, 3, 4)
    assert isinstance(solve(0.9, 0.9, 0.5, 2, 2).adjusted_accuracy, float)
    assert solve([], 0.9, 0.5, 2, 2).group_accuracy.shape == (0, 4)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: solve(0.5, 0.5, 0.5, -1, 2), "m1 must be"),
        (lambda: solve(0.5, 0.5, 0.5, 1, np.nan), "m2 must be"),
        (lambda: solve([0.5, 0.6], 0.5, 0.5, [1, 2, 3], 2), "broadcast"),
        (lambda: sl.predict([1, 2, 3, 4], m1=1, m2=1), "needs a Mix"),
        (lambda: sl.landscape(m1=2, m2=2, steps=10**9), "too many"),
        (lambda: sl.predict(sl.Mix.grid(5000), m1=2, m2=2), "too many"),
        (lambda: sl.landscape(m1=2, m2=2, steps=2.5), "whole number"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(sl.InputError, match=cause):
        call()
