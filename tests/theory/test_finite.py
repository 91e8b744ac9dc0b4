import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit, ndtr, roots_hermitenorm
from sklearn.linear_model import LogisticRegression

from shiftlens.errors import InputError
from shiftlens.groups import ATTRIBUTE_SIGN, LABEL_SIGN
from shiftlens.theory.finite import predict_finite, predict_with_spectrum


def group_means(m1, m2):
    return np.stack([LABEL_SIGN * np.sqrt(m1), ATTRIBUTE_SIGN * np.sqrt(m2)], axis=-1)


def simulated_margins(counts, m1, m2, d, l2, weights, fits):
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(4), counts)
    means = group_means(m1, m2)
    margins = []
    for _ in range(fits):
        x = rng.standard_normal((len(group), d))
        x[:, :2] += means[group]
        model = LogisticRegression(C=1 / l2, tol=1e-8, max_iter=5000)
        model.fit(x, group // 2, sample_weight=np.asarray(weights)[group])
        w = model.coef_[0]
        margins.append(LABEL_SIGN * (means @ w[:2] + model.intercept_) / np.linalg.norm(w))
    return np.array(margins)


@pytest.mark.parametrize(
    ("counts", "m1", "m2", "d", "l2", "weights"),
    [
        pytest.param([450, 50, 50, 450], 2, 4, 100, 10, [1, 1, 1, 1], id="spurious"),
        pytest.param([135, 20, 5, 40], 3, 3, 400, 20, [1, 1, 1, 1], id="more dimensions than samples"),
        pytest.param([400, 40, 20, 140], 2, 4, 100, 30, [0.375, 3.75, 7.5, 1.07], id="reweighted"),
        pytest.param([200, 0, 60, 140], 2, 1, 80, 3, [1, 1, 1, 1], id="empty group"),
        pytest.param([150, 30, 30, 150], 3, 3, 80, 0.001, [1, 1, 1, 1], id="separable"),
    ],
)
def test_matches_scikit_learn(counts, m1, m2, d, l2, weights):
    accuracy = ndtr(simulated_margins(counts, m1, m2, d, l2, weights, fits=40))
    predicted = predict_finite(counts, m1=m1, m2=m2, d=d, l2=l2, weights=weights).group_accuracy
    standard_error = accuracy.std(axis=0) / np.sqrt(len(accuracy))
    assert (abs(predicted - accuracy.mean(axis=0)) < 3 * standard_error + 0.004).all()


def test_seed_noise_matches_scikit_learn():
    counts = [300, 40, 20, 140]
    measured = np.cov(simulated_margins(counts, 2, 3, 40, 10, [1, 1, 1, 1], fits=200).T)
    predicted = predict_finite(counts, m1=2, m2=3, d=40, l2=10).margin_covariance
    assert np.sqrt(np.diag(predicted)) == pytest.approx(np.sqrt(np.diag(measured)), rel=0.25)
    assert np.linalg.norm(predicted - measured) < 0.3 * np.linalg.norm(measured)


def test_unequal_variances_match_scikit_learn():
    counts = np.array([300, 40, 30, 130])
    spectrum = np.array([[1, 3, 10, 5], [1.5, 0.5, 40, 0.2], [1, 1, 150, 0.01]])
    rng = np.random.default_rng(0)
    starts, scale = [0, 10, 50], np.repeat(spectrum[:, 3], [10, 40, 150]) ** 0.5
    means = np.zeros((4, 200))
    for start, (m1, m2, _, _) in zip(starts, spectrum, strict=True):
        means[:, start : start + 2] = group_means(m1, m2)
    group, accuracy = np.repeat(np.arange(4), counts), []
    for _ in range(40):
        x = (means[group] + rng.standard_normal((len(group), 200))) * scale
        model = LogisticRegression(C=1 / 3, tol=1e-7, max_iter=1000).fit(x, group // 2)
        w = model.coef_[0] * scale
        accuracy.append(ndtr(LABEL_SIGN * (means @ w + model.intercept_) / np.linalg.norm(w)))
    predicted = predict_with_spectrum(counts, spectrum, 3.0, np.ones(4)).group_accuracy
    assert (abs(predicted - np.mean(accuracy, 0)) < 3 * np.std(accuracy, 0) / np.sqrt(40) + 0.004).all()


def test_many_samples_reach_the_population_logistic_fit():
    shares, means = np.array([0.6, 0.1, 0.05, 0.25]), group_means(1.5, 4)
    nodes, mass = roots_hermitenorm(60)

    def signed(x):
        return LABEL_SIGN * (means @ x[:2] + x[2]), np.hypot(*x[:2])

    def loss(x):
        mean, spread = signed(x)
        return -shares @ log_expit(mean[:, None] + spread * nodes) @ mass

    mean, spread = signed(minimize(loss, [1, 0, 0], tol=1e-10).x)
    assert predict_finite(shares * 1e9, m1=1.5, m2=4, d=10, l2=1).margin == pytest.approx(
        mean / spread, abs=1e-4
    )


def test_solution_satisfies_the_equations_by_another_quadrature():
    counts, d, l2 = np.array([900, 100, 30, 300]), 200, 1e-4
    p = predict_finite(counts, m1=4, m2=5, d=d, l2=l2)
    xi = np.linspace(-10, 10, 8001)
    mass = np.exp(-(xi**2) / 2) / np.exp(-(xi**2) / 2).sum()
    u = np.sqrt(p.q) * (p.margin[:, None] + xi)
    low, high = u, u + p.v
    for _ in range(60):
        e = (low + high) / 2
        above = e > u + p.v * expit(-e)
        low, high = np.where(above, low, e), np.where(above, e, high)
    g, curvature = expit(-e), expit(-e) * expit(e)
    assert d / p.v == pytest.approx(l2 + counts @ (curvature / (1 + p.v * curvature)) @ mass, rel=1e-4)
    assert p.theta == pytest.approx(
        p.v / d * (counts * LABEL_SIGN * (g @ mass)) @ group_means(4, 5), rel=1e-4
    )
    assert p.q == pytest.approx(p.theta @ p.theta + p.v**2 / d * counts @ g**2 @ mass, rel=1e-4)


def test_converges_over_the_whole_range_and_respects_symmetry():
    rng = np.random.default_rng(1)

    def spread(low, high, *shape):
        return np.exp(rng.uniform(np.log(low), np.log(high), (600, *shape)))

    counts = spread(1, 1e6, 4).round()
    counts[:, 1:3] *= rng.random((600, 2)) > 0.2
    weights = spread(0.1, 10, 4)
    settings = {
        "m1": spread(0.01, 50),
        "m2": spread(1e-3, 1000),
        "d": spread(1, 1e5),
        "l2": spread(1e-5, 1e6),
    }
    direct = predict_finite(counts, weights=weights, **settings)
    flipped = predict_finite(counts[:, ::-1], weights=weights[:, ::-1], **settings)
    assert direct.group_accuracy == pytest.approx(flipped.group_accuracy[:, ::-1], abs=1e-5)


def test_broadcasts_and_takes_no_signal():
    p = predict_finite({"00": 50, "01": 50, "10": 50, "11": 50}, m1=[[0], [2]], m2=[0, 1, 2], d=20, l2=1)
    assert p.group_accuracy.shape == (2, 3, 4)
    assert p.adjusted_accuracy[0] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"counts": [0, 0, 5, 5]}, "Class 0 is empty"),
        ({"weights": [1, 1, 0, 0]}, "Class 1 is empty"),
        ({"l2": 0}, "l2"),
        ({"d": np.nan}, "d must"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        predict_finite(**{"counts": [5, 5, 5, 5], "m1": 1, "m2": 1, "d": 10, "l2": 1} | change)
