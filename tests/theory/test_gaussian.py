import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.spatial.distance import pdist

import shiftlens as sl
from shiftlens.theory import simplex

MEANS = [np.array([1.0, -0.5]), np.array([0.5, 1.5, -1.0])]
COVARIANCES = [np.array([[1.0, 0.6], [0.6, 2.0]]), np.diag([1.0, 2.0, 0.5]) + 0.3]
FEATURES = sl.GaussianFeatures(means=MEANS, covariances=COVARIANCES)
MIX = sl.Mix(alpha_pos=0.95, alpha_neg=0.8, beta=0.3)


@pytest.mark.parametrize("rule", [FEATURES.best_rule(MIX), sl.LinearRule(np.array([1, 0, -1, 0.5, 0]), 0.7)])
def test_accuracy_of_a_rule_agrees_with_simulation(rule):
    random, n = np.random.default_rng(0), 100_000
    simulated = []
    for y, a in [(-1, -1), (-1, 1), (1, -1), (1, 1)]:
        x = random.multivariate_normal(np.r_[y * MEANS[0], a * MEANS[1]], block_diag(*COVARIANCES), n)
        simulated.append(np.mean(y * (x @ rule.weights + rule.bias) > 0))
    four_standard_errors = 2 / np.sqrt(n)
    assert FEATURES.group_accuracy(rule) == pytest.approx(simulated, abs=four_standard_errors)
    assert FEATURES.accuracy(rule, MIX) == pytest.approx(MIX.shares @ simulated, abs=four_standard_errors)


def test_free_optimisation_of_all_weights_finds_the_same_rule():
    found = minimize(
        lambda x: -FEATURES.accuracy(sl.LinearRule(x[:5], x[5]), MIX), np.r_[1.0, np.zeros(5)], tol=1e-9
    )
    best = FEATURES.best_rule(MIX)
    assert found.x * best.weights[0] / found.x[0] == pytest.approx(np.r_[best.weights, best.bias], abs=1e-4)
    m1, m2 = FEATURES.separability
    assert FEATURES.group_accuracy(best) == pytest.approx(sl.predict(MIX, m1=m1, m2=m2).group_accuracy)


@pytest.mark.parametrize(
    ("covariance", "cause"), [(np.ones((2, 2)), "positive definite"), (np.eye(3), "shape")]
)
def test_a_bad_covariance_is_named(covariance, cause):
    with pytest.raises(sl.InputError, match=cause):
        sl.GaussianFeatures(means=MEANS, covariances=[covariance, COVARIANCES[1]])


def test_the_simplex_is_regular_and_centred_on_balance():
    assert np.ptp(pdist(simplex.coordinates(np.eye(4)))) == 0
    assert simplex.coordinates([0.25] * 4) == pytest.approx([0, 0, 0])
