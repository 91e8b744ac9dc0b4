"""What training on one mix gives, beside balanced data, in the same form under each theory."""

from dataclasses import dataclass

import numpy as np

from shiftlens.groups import GROUPS, Floats, Mix, PredictedByGroup
from shiftlens.theory.finite import predict_finite
from shiftlens.theory.many import many_shares, predict_many
from shiftlens.theory.prediction import predict

BALANCED = Mix(alpha_pos=0.5, alpha_neg=0.5, beta=0.5)


@dataclass(frozen=True, eq=False)
class AgainstBalanced(PredictedByGroup):
    """One mix's accuracies beside those of balanced data. They, and the losses, run from 0 to 1."""

    groups: tuple[str, ...]
    shares: Floats
    group_accuracy: Floats
    balanced_accuracy: float  # of every group, had the groups been equally large
    rule: tuple[float, float, float]  # weights of the class's and the attribute's evidence, and the bias

    @property
    def adjusted_loss(self) -> float:
        return self.balanced_accuracy - float(self.adjusted_accuracy)

    @property
    def worst_group_loss(self) -> float:
        return self.balanced_accuracy - float(self.worst_group_accuracy)


def with_unlimited_data(mix: Mix, *, m1: float, m2: float) -> AgainstBalanced:
    """`predict` for one `mix` and the separabilities `m1` and `m2`, beside balanced data."""
    best = predict(mix, m1=m1, m2=m2)
    rule = (m1**0.5, float(best.tau) * m2**0.5, float(best.b))
    return AgainstBalanced(GROUPS, mix.shares, best.group_accuracy, _balanced_accuracy(m1), rule)


def with_sample(mix: Mix, *, m1: float, m2: float, n: float, d: float, l2: float) -> AgainstBalanced:
    """Logistic regression on `n` samples of `d` features. Balanced data has `n` samples too."""
    trained = predict_finite(n * np.stack([mix.shares, BALANCED.shares]), m1=m1, m2=m2, d=d, l2=l2)
    rule = (float(trained.theta[0, 0]), float(trained.theta[0, 1]), float(trained.b[0]))
    return AgainstBalanced(
        GROUPS, mix.shares, trained.group_accuracy[0], float(trained.adjusted_accuracy[1]), rule
    )


def with_second_attribute(
    mix: Mix, *, m1: float, m2: float, alpha_pos_2: float, alpha_neg_2: float, m3: float
) -> AgainstBalanced:
    """Eight groups: `mix`, and a second attribute with its own two rates and the separability `m3`.

    The rule is the one for a sample that shows no evidence of the second attribute.
    """
    shares = many_shares(
        alpha_pos=np.append(mix.alpha_pos, alpha_pos_2),
        alpha_neg=np.append(mix.alpha_neg, alpha_neg_2),
        beta=mix.beta,
    )
    best = predict_many(shares, m=[m1, m2, m3])
    rule = (m1**0.5, float(best.tau[0]) * m2**0.5, float(best.b))
    return AgainstBalanced(tuple(best.groups), shares, best.group_accuracy, _balanced_accuracy(m1), rule)


def _balanced_accuracy(m1: float) -> float:
    """With unlimited balanced data, no attribute is used."""
    return float(predict(BALANCED, m1=m1, m2=0).adjusted_accuracy)
