import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from shiftlens.errors import InputError
from shiftlens.training import linear
from shiftlens.training.linear import fit_logistic, principal_axes


def pool(n=600, d=30, classes=2, gap=1.0, scale=1.0):
    random = np.random.default_rng(0)
    y = random.integers(classes, size=n)
    features = random.normal(size=(n, d)) + gap * np.eye(d)[y] + 3
    return (scale * features * np.geomspace(1, 0.1, d)).astype(np.float32), y


def draws(count, size, n=600):
    return [np.random.default_rng(seed).integers(n, size=size) for seed in range(count)]


def reference(features, y, rows, l2, weights=None):
    weights = np.ones(len(rows)) if weights is None else weights
    model = LogisticRegression(C=1 / (l2 * weights.sum()), solver="newton-cholesky", tol=1e-12, max_iter=200)
    return model.fit(features[rows].astype(float), y[rows], sample_weight=weights)


@pytest.mark.parametrize(
    ("data", "count", "size", "l2"),
    [
        pytest.param({}, 30, 500, 1e-3, id="together"),
        pytest.param({}, 1, 500, 1e-3, id="alone"),
        pytest.param({"d": 200}, 3, 40, 1e-2, id="more features than samples"),
        pytest.param({"gap": 12}, 30, 500, 1e-5, id="separable"),
        pytest.param({"scale": 1e3}, 30, 500, 1e-6, id="too ill-conditioned for float32"),
        pytest.param({}, 30, 500, np.geomspace(1e-5, 10, 30), id="a penalty each"),
    ],
)
def test_reaches_the_optimum_that_scikit_learn_finds(data, count, size, l2):
    (features, y), rows = pool(**data), draws(count, size)
    logits = fit_logistic(features, y, rows, l2=l2).logits(features.astype(float))
    for fit in {0, count // 2, count - 1}:
        expected = reference(features, y, rows[fit], np.broadcast_to(l2, count)[fit])
        assert logits[fit, :, 1] == pytest.approx(expected.decision_function(features), abs=5e-3, rel=2e-3)


def test_fits_that_share_rows_converge_together_and_agree_with_one_alone(monkeypatch):
    (features, y), rows = pool(), draws(300, 500)
    alone = fit_logistic(features, y, rows[7:8], l2=1e-4)
    monkeypatch.setattr(linear, "_fit_alone", None)
    together = fit_logistic(features, y, rows, l2=1e-4)
    assert together.logits(features)[7] == pytest.approx(alone.logits(features)[0], abs=2e-3)


def test_row_weights():
    (features, y), rows = pool(), draws(30, 500)
    weights = [np.array([1.0, 7.0])[y[drawn]] for drawn in rows]
    models = fit_logistic(features, y, rows, l2=1e-3, row_weights=weights)
    expected = reference(features, y, rows[3], 1e-3, weights[3])
    assert models.weights[3] == pytest.approx(expected.coef_, abs=2e-3)
    assert (models.predict(features)[3] == expected.predict(features)).all()


def test_three_classes():
    (features, y), rows = pool(classes=3), draws(2, 400)
    models = fit_logistic(features, y, rows, l2=1e-2)
    assert (models.predict(features)[1] == reference(features, y, rows[1], 1e-2).predict(features)).all()


def test_principal_axes_are_those_of_scikit_learn():
    features, _ = pool()
    cosines = np.diag(PCA(4).fit(features).components_ @ principal_axes(features, 4))
    assert np.abs(cosines) == pytest.approx(1, abs=1e-4)


def test_refusals():
    features, y = pool()
    with pytest.raises(InputError, match="class has no training samples"):
        fit_logistic(features, y, [np.flatnonzero(y)], l2=1)
    with pytest.raises(InputError, match="l2 must be above 0"):
        fit_logistic(features, y, draws(1, 50), l2=0)
    with pytest.raises(InputError, match="NaN"):
        fit_logistic(features * np.nan, y, draws(1, 50), l2=1)
    with pytest.raises(InputError, match="components"):
        principal_axes(features, 31)
