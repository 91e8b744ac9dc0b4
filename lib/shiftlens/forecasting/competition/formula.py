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
PRIORS_AFTER_FIX = {
    "level": Prior(0.8, 1.0, 0.2, 0.3, 0.15),
    "log_gain": Prior(-0.3, 0.35, 0.1, 0.1, 0.1),
    "learning": Prior(0.35, 0.08, 0.02, 0.02, 0.02),
    "size_sharing": Prior(-4.0, 0.5),
}
CONTEST_AFTER_FIX = 0.05
CONFUSION_SPREAD = 1.2  # of the logit of each pair of classes
_POWER = 0.35


def _pooled(values: Floats, share: Floats) -> Floats:
    return values + share * (values.sum(axis=-1, keepdims=True) - values)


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

    def probits(self, counts: Floats, weights: Floats) -> Floats:
        """For counts and weights of shape (sets, groups), and of that shape."""
        p = self.named
        rivals = self.confusion
        shape = (len(counts), *self.central_counts.shape)
        counts, weights = counts.reshape(shape), weights.reshape(shape)
        size_share = expit(p["size_sharing"])
        lead_share = expit(p["lead_sharing"])
        noise = p["weight_noise"]

        # Kish's effective count, from the sums of the weights' powers 0, 1 and 2.
        sums = [_pooled(counts * weights**power, size_share) + 1 for power in range(3)]
        effective = sums[0] ** (1 - noise) * sums[1] ** (2 * noise) * sums[2] ** -noise
        central = _pooled(self.central_counts, size_share) + 1
        log_size = np.log(effective * (rivals @ effective) / (central * (rivals @ central))) / 2

        bent = np.log(weights) - p["weight_saturation"] * bend(np.log(weights))
        felt = counts * np.exp(p["weight_power"] * bent)
        mass = _pooled(felt, lead_share) + 0.5
        ratio = np.log(mass / (rivals @ mass))
        by_attribute = shares_of(felt.sum(axis=-2, keepdims=True) + 1)
        presence = np.log(by_attribute / shares_of(self.central_counts.sum(axis=0) + 1))
        lead = ratio - p["saturation"] * bend(ratio) + p["attribute_pull"] * presence

        learnt = p["learning"] * (1 - np.exp(-_POWER * log_size)) / _POWER
        change = learnt + self.contest * np.exp(-p["fading"] * log_size) * lead
        most = self.most_counts + 1
        luck = p["luck"] / np.sqrt(most + 4) * most / np.maximum(counts + 1, most)
        return (p["level"] + np.exp(p["log_gain"]) * change + luck).reshape(len(counts), -1)

    def slopes(self, counts: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The probits (sets, groups), and each one's derivative in its group's own `values`."""
        probit = self.probits(counts, weights)
        step = 1e-5
        nudges = step * np.eye(len(self.values))[..., None, None]
        nudged = [replace(self, values=self.values + nudge).probits(counts, weights) for nudge in nudges]
        return probit, (np.stack(nudged, axis=-1) - probit[..., None]) / step
