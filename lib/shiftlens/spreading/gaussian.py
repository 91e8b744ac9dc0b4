"""The separability paper's model: a row is its class's mean, plus its attribute value's, plus shared noise.

`x` is (rows, components), `y` has the classes from 0, and `chances` of each value are (rows, values).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import solve
from scipy.special import softmax
from sklearn.decomposition import PCA

from shiftlens.datasets.base import Gatherable
from shiftlens.groups import Floats, Ints

MOST_ROWS = 10_000  # to fit on
_MOST_COMPONENTS, _ROWS_A_COMPONENT = 128, 10
_TO_SUSPECT = 32  # components; a shortcut that is fainter than those does not show without tags
_FEW_COLUMNS = 32
_BLOCK = 4096  # rows


def components(features: Gatherable) -> Floats:
    """The leading principal components of the first `MOST_ROWS` rows, for all. The first has variance 1."""
    rows = np.arange(features.shape[0])
    sample = features[rows[:MOST_ROWS]]
    # A table's units mean nothing. An encoder's do, so of many columns only outliers are scaled down.
    spread = sample.std(axis=0)
    usual = 2 * np.quantile(spread, 0.75) if len(spread) > _FEW_COLUMNS else 0
    scale = np.maximum(spread, usual).clip(1e-12)
    number = min(_MOST_COMPONENTS, max(len(sample) // _ROWS_A_COMPONENT, 1), sample.shape[1])
    pca = PCA(number, random_state=0).fit(sample / scale)
    blocks = np.split(rows, range(_BLOCK, len(rows), _BLOCK))
    x = np.concatenate([pca.transform(features[block] / scale) for block in blocks], dtype=np.float64)
    return x / (x[:, 0].std() or 1)


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    class_means: Floats
    value_means: Floats
    covariance: Floats
    shares: Floats  # of each value within each class

    @classmethod
    def fit(cls, x: Floats, y: Ints, chances: Floats, n_classes: int) -> Self:
        """The M step of EM."""
        n_values = chances.shape[1]
        classes = np.eye(n_classes)[y]
        counts = classes.T @ chances
        # The ridge centres the values' means, which the classes' could otherwise trade with.
        gram = np.block(
            [[np.diag(counts.sum(axis=0) + 1), counts.T], [counts, np.diag(counts.sum(axis=1) + 1e-3)]]
        )
        sums = np.vstack([chances.T @ x, classes.T @ x])
        means = solve(gram, sums, assume_a="pos")
        covariance = (x.T @ x - sums.T @ means) / len(x) + 1e-6 * np.eye(x.shape[1])
        shares = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
        return cls(means[n_values:], means[:n_values], covariance, shares)

    @property
    def directions(self) -> Floats:
        """A column for each value, along which it shows."""
        return solve(self.covariance, self.value_means.T, assume_a="pos")

    def evidence(self, x: Floats, y: Ints) -> Floats:
        """The log likelihood of each value, less the row's mean one."""
        directions = self.directions
        lengths = np.sum(self.value_means.T * directions, axis=0)
        evidence = x @ directions - (self.class_means @ directions)[y] - lengths / 2
        return evidence - evidence.mean(axis=1, keepdims=True)

    def chances(self, x: Floats, y: Ints) -> Floats:
        """The E step."""
        return softmax(self.evidence(x, y) + np.log(self.shares)[y], axis=1)


def separability(x: Floats, y: Ints, chances: Floats) -> tuple[float, float]:
    """m₁ and m₂ of two classes and two values, less what noise in the estimated means adds."""
    model = AdditiveModel.fit(x, y, chances, 2)
    counts = np.eye(2)[y].T @ chances + 0.5
    found = []
    for means, axis in ((model.class_means, 0), (model.value_means, 1)):
        gap = means[1] - means[0]
        rows = np.sum(counts.prod(axis) / counts.sum(axis))
        found.append(float(gap @ solve(model.covariance, gap, assume_a="pos") - len(gap) / rows) / 4)
    return found[0], found[1]


def suspect(x: Floats, y: Ints, n_classes: int) -> tuple[Floats, Floats]:
    """With no tags, each row's chance of having each class's usual look, and its score for that look.

    It starts from the nearest class mean, and makes one step of EM. More would drift to other structure.
    """
    x = x[:, :_TO_SUSPECT]
    fitted = slice(MOST_ROWS)
    classes = np.eye(n_classes)[y[fitted]]
    means = classes.T @ x[fitted] / classes.sum(axis=0).clip(1)[:, None]
    nearest = np.argmax(x[fitted] @ means.T - np.sum(means**2, axis=1) / 2, axis=1)
    model = AdditiveModel.fit(x[fitted], y[fitted], np.eye(n_classes)[nearest], n_classes)
    scores = x @ model.directions
    scores -= scores.mean(axis=1, keepdims=True)
    return model.chances(x, y), scores / (scores.std() or 1)
