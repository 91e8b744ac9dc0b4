from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import differential_evolution
from scipy.special import expit, ndtr

import shiftlens as sl
from shiftlens.groups import Groups


def accuracy_of(direction, threshold, m):
    """`direction` has a column for each rule."""
    signs = np.array(list(product((-1, 1), repeat=len(m))))
    return ndtr(
        signs[:, :1] * (signs * np.sqrt(m) @ direction / np.linalg.norm(direction, axis=0) + threshold)
    )


def test_one_attribute_agrees_with_the_brute_force_reference():
    known = pd.read_csv(Path(__file__).with_name("best_linear.csv"))
    mix = sl.Mix(alpha_pos=known.alpha_pos, alpha_neg=known.alpha_neg, beta=known.beta)
    p = sl.predict_many(mix.shares, m=known[["m1", "m2"]])
    np.testing.assert_allclose(p.train_error, known.train_error, rtol=1e-7)
    np.testing.assert_allclose(p.adjusted_accuracy, known.filter(like="acc_").mean(axis=1), atol=1e-4)


def test_one_attribute_agrees_with_the_fast_solver_where_optima_are_narrow():
    random = np.random.default_rng(0)
    pos, neg, beta = expit(random.uniform(-7, 7, (3, 1000)))
    m = np.exp(random.uniform(np.log([0.01, 20]), np.log([1, 1000]), (1000, 2)))
    fast = sl.predict(sl.Mix(alpha_pos=pos, alpha_neg=neg, beta=beta), m1=m[:, 0], m2=m[:, 1])
    np.testing.assert_allclose(sl.predict_many(fast.mix.shares, m=m).train_error, fast.train_error, rtol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_two_attributes_agree_with_brute_force(seed):
    random = np.random.default_rng(seed)
    shares, m = random.dirichlet([0.4] * 8), np.exp(random.uniform(np.log(0.3), np.log([3, 20, 20])))
    searched = differential_evolution(
        lambda rules: 1 - shares @ accuracy_of(rules[:3], rules[3], m),
        [(0, 1), (-1, 1), (-1, 1), (-8, 8)],
        strategy="rand1bin",
        vectorized=True,
        updating="deferred",
        tol=1e-9,
        polish=False,
        rng=0,
    )
    p = sl.predict_many(shares, m=m)
    assert p.train_error == pytest.approx(searched.fun, rel=1e-6)
    assert p.group_accuracy == pytest.approx(
        accuracy_of(searched.x[:3, None], searched.x[3], m)[:, 0], abs=2e-3
    )


def test_a_faint_label_does_not_hide_an_optimum_at_another_threshold():
    class_0 = [1, 6, 6, 66, 26, 6, 20, 13, 3, 80, 1, 9, 73, 0, 11, 38]
    class_1 = [6, 0, 0, 69, 31, 0, 0, 0, 5, 6, 387, 0, 0, 7, 89, 38]
    counts, m = np.array(class_0 + class_1), np.array([0.07, 39.11, 3.01, 111.17, 126.29])
    tau, b = [1, 0.028, 0.05, 0.011, -0.006], -1.83
    direction = (tau * np.sqrt(m))[:, None]
    rival = 1 - counts @ accuracy_of(direction, b / np.linalg.norm(direction), m)[:, 0] / counts.sum()
    assert sl.predict_many(counts, m=m).train_error <= rival


@pytest.mark.parametrize("m", [[1.5, 1000, 1000], [0.01, 700, 1000], [50, 450, 450], [1, 1000, 1000, 1000]])
def test_two_groups_whose_error_underflows_get_the_linear_discriminant(m):
    always = [1] * (len(m) - 1)
    best = sl.predict_many(sl.many_shares(alpha_pos=always, alpha_neg=always, beta=0.2), m=m)
    assert best.tau == pytest.approx(1, abs=1e-4)
    assert best.b == pytest.approx(np.log(0.2 / 0.8) / 2, abs=1e-4)


def test_balanced_attributes_drop_out_of_ten():
    alpha = [0.5] * 4 + [0.9] + [0.5] * 4
    p = sl.predict_many(sl.many_shares(alpha_pos=alpha, alpha_neg=alpha, beta=0.3), m=[2] + [3] * 9)
    alone = sl.predict(sl.Mix(alpha_pos=0.9, alpha_neg=0.9, beta=0.3), m1=2, m2=3)
    assert p.tau == pytest.approx(alone.tau * np.eye(9)[4], abs=1e-6)
    assert p.group_accuracy[p.groups.index("1000000000")] == pytest.approx(alone.group_accuracy[2], abs=1e-6)


@pytest.mark.parametrize(
    ("shares", "m", "cause"),
    [
        ([1] * 4, [1] * 30, "1 to 10 attributes"),
        ([1] * 4, [1] * 3, "need 8 shares"),
        ([1, 1, 0, 0], [1, 1], "empty"),
    ],
)
def test_bad_input_names_its_cause(shares, m, cause):
    with pytest.raises(sl.InputError, match=cause):
        sl.predict_many(shares, m=m)


def simulated_runs(alpha, m):
    shares = sl.many_shares(alpha_pos=alpha, alpha_neg=alpha, beta=0.5)
    accuracy = np.random.default_rng(0).binomial(20_000, sl.predict_many(shares, m=m).group_accuracy) / 20_000
    parts = {"n": (shares * 10_000).round(), "acc": accuracy, "n_test": np.full_like(shares, 20_000)}
    frames = [
        pd.DataFrame(values, columns=Groups.numbered(2, 4).codes).add_prefix(f"{name}_")
        for name, values in parts.items()
    ]
    return pd.concat(frames, axis=1)


def test_every_separability_is_recovered():
    fit = sl.estimate_many(simulated_runs([[0.9, 0.8], [0.5, 0.96]], [2, 1, 4]))
    assert fit.m == pytest.approx([2, 1, 4], rel=0.15)
    assert all(low < m < high < 1.5 * low for m, (low, high) in zip(fit.m, fit.intervals, strict=True))


def test_an_attribute_that_is_always_balanced_is_not_identified():
    fit = sl.estimate_many(simulated_runs([[0.9, 0.5]], [2, 1, 4]))
    assert fit.m == [pytest.approx(2, rel=0.05), pytest.approx(1, rel=0.15), None]
    assert "m3 cannot be identified" in fit.notes[0]
