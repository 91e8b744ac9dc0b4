"""A group's probit as a function of all groups' counts and weights.

    probit = level + gain·(learning·(1 − s^−p)/p + s^−fading·lead) + luck·share

The size s is the geometric mean of the group's and its rivals' effective counts, relative to the middle of
the runs. The lead is the log ratio of the group's weighted count to its rivals', with a small term in its
attribute value's share of the data. Rivals are the other classes at the same attribute value, averaged by
how much the learner confuses them with the group's class. The runs tend to draw on one set of samples, whose
luck counts by their share of the group.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from shiftlens.forecasting.response import bend, shares_of
from shiftlens.groups import Floats


class Prior(NamedTuple):
    """A parameter's mean, and the standard deviations of its parts."""

    mean: float
    common: float
    by_class: float = 0.0
    by_attribute: float = 0.0
    by_group: float = 0.0


# Round figures that suit fifteen tables of runs on five datasets. A parameter may vary by class or by
# group only if it acts on that group's own probit alone.
PRIORS = {
    "level": Prior(0.8, 1.0, 0.5, 0.4, 0.4),
    "luck": Prior(0.0, 0.0, by_group=1.0),  # over the root of the number of samples
    "log_gain": Prior(-0.5, 0.6, 0.2, 0.2, 0.2),
    "learning": Prior(0.3, 0.2, 0.03, 0.03, 0.03),
    "fading": Prior(0.23, 0.09),
    "saturation": Prior(0.1, 0.2),  # how much less a lead gives than an equal lag takes
    "attribute_pull": Prior(0.0, 0.1, by_group=0.15),
    # Log odds of what a sample of the same class under another attribute value counts for.
    "size_sharing": Prior(-2.0, 1.0),
    "lead_sharing": Prior(-2.2, 1.5, by_attribute=0.7),
    "weight_power": Prior(0.7, 0.4),  # a weight w counts as w to this power in the lead
    "weight_saturation": Prior(0.2, 0.4),  # how much less a large weight does than a small one
    "weight_noise": Prior(0.5, 0.2),  # how far unequal weights lower the effective count
}
PRIORS_FOR_FEW_CLASSES = {
    1: {"attribute_pull": Prior(0.3, 0.2, by_group=0.1)},  # groups by attribute alone gain from their share
    2: {"level": Prior(0.8, 1.0, 0.2, 0.4, 0.15)},  # two classes make each other's errors, so are more alike
}
# After a fix, a lead in counts does little, the classes of an attribute value do about equally well, and
# what a small group lacks is samples of its own. Set on the development settings of the trial of paid gains.
_PRIORS_AFTER_FIX = {
    "level": Prior(0.8, 1.0, 0.2, 0.3, 0.15),
    "log_gain": Prior(-0.3, 0.35, 0.1, 0.1, 0.1),
    "learning": Prior(0.35, 0.08, 0.02, 0.02, 0.02),
    "size_sharing": Prior(-4.0, 0.5),
}
_CONTEST_AFTER_FIX = 0.05
CONFUSION_SPREAD = 1.2  # of the logit of each pair of classes
_POWER = 0.35


def _pooled(values: Floats, share: Floats) -> Floats:
    return values + share * (values.sum(axis=-1, keepdims=True) - values)


def _unpooled(slopes: Floats, share: Floats) -> Floats:
    return slopes - share * slopes + (share * slopes).sum(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Formula:
    """`values` is (parameters, classes, attributes): those of `PRIORS`, then a confusion logit a class."""

    values: Floats
    central_counts: Floats
    most_counts: Floats  # of any run
    contest: float = 1.0  # the share of the lead that acts

    @cached_property
    def named(self) -> dict[str, Floats]:
        return dict(zip(PRIORS, self.values, strict=False))

    @cached_property
    def confusion(self) -> Floats:
        """Each class's shares of rivals. A lone class is its own rival, so that it never leads."""
        classes = self.values.shape[1]
        logits = self.values[len(PRIORS) :, :, 0].T if len(self.values) > len(PRIORS) else 0
        return softmax(logits - 1e3 * np.eye(classes), axis=1)

    def at(self, counts: Floats, weights: Floats) -> "Terms":
        shape = (*counts.shape[:-1], *self.central_counts.shape)
        return Terms(self, counts.reshape(shape), weights.reshape(shape))

    def slopes(self, counts: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The probits (sets, groups), and each one's derivative in its group's own `values`."""
        probit, step = self.at(counts, weights).probit, 1e-5
        nudges = step * np.eye(len(self.values))[..., None, None]
        nudged = [replace(self, values=self.values + n).at(counts, weights).probit for n in nudges]
        return probit, (np.stack(nudged, axis=-1) - probit[..., None]) / step


class Terms:
    """The formula at counts and weights of shape (..., classes, attributes), with its steps kept."""

    def __init__(self, formula: Formula, counts: Floats, weights: Floats) -> None:
        self._p, self._rivals = p, rivals = formula.named, formula.confusion
        self._counts, self._weights = counts, weights
        self._size_share, self._lead_share = expit(p["size_sharing"]), expit(p["lead_sharing"])

        # Kish's effective count, from the sums of the weights' powers 0, 1 and 2.
        self._sums = [_pooled(counts * weights**power, self._size_share) + 1 for power in range(3)]
        self._exponents = 1 - p["weight_noise"], 2 * p["weight_noise"], -p["weight_noise"]
        self._effective = np.prod([s**e for s, e in zip(self._sums, self._exponents, strict=True)], axis=0)
        central = _pooled(formula.central_counts, self._size_share) + 1
        log_size = np.log(self._effective * (rivals @ self._effective) / (central * (rivals @ central))) / 2

        self._log_weights = np.log(weights)
        bent = self._log_weights - p["weight_saturation"] * bend(self._log_weights)
        self._felt = np.exp(p["weight_power"] * bent)
        self._mass = _pooled(counts * self._felt, self._lead_share) + 0.5
        self._ratio = np.log(self._mass / (rivals @ self._mass))
        self._by_attribute = (counts * self._felt).sum(axis=-2, keepdims=True) + 1
        presence = np.log(shares_of(self._by_attribute) / shares_of(formula.central_counts.sum(axis=0) + 1))
        self._lead = self._ratio - p["saturation"] * bend(self._ratio) + p["attribute_pull"] * presence

        self._unlearned = np.exp(-_POWER * log_size)
        self._faded = formula.contest * np.exp(-p["fading"] * log_size)
        most = formula.most_counts + 1
        self._diluted = np.maximum(counts + 1, most)
        self._luck = p["luck"] / np.sqrt(most + 4) * most / self._diluted
        self._dilutes = counts + 1 >= most
        change = p["learning"] * (1 - self._unlearned) / _POWER + self._faded * self._lead
        self.probit = (p["level"] + np.exp(p["log_gain"]) * change + self._luck).reshape(
            *counts.shape[:-2], -1
        )

    def backward(self, pull: Floats) -> tuple[Floats, Floats]:
        """For one set: the derivatives of pull·probit in the counts and in the logs of the weights."""
        p, rivals, counts, weights = self._p, self._rivals, self._counts, self._weights
        by_dilution = -pull.reshape(counts.shape) * self._dilutes * self._luck / self._diluted
        pull = pull.reshape(counts.shape) * np.exp(p["log_gain"])

        by_size = pull * (p["learning"] * self._unlearned - p["fading"] * self._faded * self._lead) / 2
        by_effective = by_size + self._effective * (rivals.T @ (by_size / (rivals @ self._effective)))
        by_power = [
            _unpooled(by_effective * exponent / total, self._size_share) * weights**power
            for power, (total, exponent) in enumerate(zip(self._sums, self._exponents, strict=True))
        ]
        by_ratio = pull * self._faded * (1 - p["saturation"] * self._ratio / (1 + bend(self._ratio)))
        by_mass = by_ratio / self._mass - rivals.T @ (by_ratio / (rivals @ self._mass))
        by_presence = (pull * self._faded * p["attribute_pull"]).sum(axis=0)
        by_attribute = by_presence / self._by_attribute - by_presence.sum() / self._by_attribute.sum()
        by_felt = (_unpooled(by_mass, self._lead_share) + by_attribute) * self._felt
        bending = 1 - p["weight_saturation"] * self._log_weights / (1 + bend(self._log_weights))
        by_weights = counts * (by_power[1] + 2 * by_power[2] + by_felt * p["weight_power"] * bending)
        return (sum(by_power) + by_felt + by_dilution).ravel(), by_weights.ravel()
