"""The training mix of the theory's four groups."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from shiftlens.errors import InputError
from shiftlens.groups.arrays import Floats, Ints, broadcast, checked
from shiftlens.groups.naming import BINARY

LABEL_SIGN = np.array([-1.0, -1.0, 1.0, 1.0])
ATTRIBUTE_SIGN = np.array([-1.0, 1.0, -1.0, 1.0])
SHIFTS = ("class_imbalance", "spurious_correlation", "under_representation")


@dataclass(frozen=True, init=False, eq=False)
class Mix:
    """The shares of the four groups in training data, for two classes and two attribute values.

    Each argument is a probability, or an array of them, and the three broadcast together.

    alpha_pos: P(a=1 | y=1), the share of class 1 that has attribute 1.
    alpha_neg: P(a=0 | y=0), the share of class 0 that has attribute 0.
    beta: P(y=1), the share of class 1. It must lie strictly between 0 and 1.

    >>> Mix(alpha_pos=0.9, alpha_neg=0.9, beta=0.5).shares.round(2).tolist()
    [0.45, 0.05, 0.05, 0.45]
    """

    alpha_pos: Floats
    alpha_neg: Floats
    beta: Floats

    def __init__(self, *, alpha_pos: ArrayLike, alpha_neg: ArrayLike, beta: ArrayLike) -> None:
        given = {"alpha_pos": alpha_pos, "alpha_neg": alpha_neg, "beta": beta}
        arrays = {name: checked(name, value, 0, 1).copy() for name, value in given.items()}
        if ((arrays["beta"] == 0) | (arrays["beta"] == 1)).any():
            raise InputError(
                "One class is empty (beta is 0 or 1); a classifier needs samples of both classes."
            )
        for name, array in zip(arrays, broadcast(**arrays), strict=True):
            object.__setattr__(self, name, array[()])

    @classmethod
    def from_counts(cls, counts: ArrayLike | Mapping[str, Any]) -> Self:
        """The mix of these `counts` or shares: of 00, 01, 10 and 11 on the last axis, or by those keys."""
        n00, n01, n10, n11 = np.moveaxis(BINARY.numbers("counts", counts), -1, 0)
        negative, positive = n00 + n01, n10 + n11
        for y, size in enumerate((negative, positive)):
            if (size == 0).any():
                raise InputError(
                    f"Class {y} is empty (groups {y}0 and {y}1 are both 0); both classes need samples."
                )
        return cls(alpha_pos=n11 / positive, alpha_neg=n00 / negative, beta=positive / (negative + positive))

    @classmethod
    def typical(cls, shift: str, zeta: ArrayLike) -> Self:
        """One kind of shift alone.

        `shift` is "class_imbalance", "spurious_correlation" or "under_representation". `zeta` is the share
        that its two majority groups hold between them, so 0.5 is balanced.
        """
        zeta = checked("zeta", zeta, 0, 1)
        match shift:
            case "class_imbalance":
                return cls(alpha_pos=0.5, alpha_neg=0.5, beta=zeta)
            case "spurious_correlation":
                return cls(alpha_pos=zeta, alpha_neg=zeta, beta=0.5)
            case "under_representation":
                return cls(alpha_pos=zeta, alpha_neg=1 - zeta, beta=0.5)
        raise InputError(f"Unknown shift {shift!r}; choose from {', '.join(SHIFTS)}.")

    @classmethod
    def grid(cls, steps: int) -> Self:
        """Every (alpha_pos, alpha_neg, beta) in i/steps for 0 < i < steps, on three axes in that order."""
        axis = np.arange(1, steps) / steps
        return cls(alpha_pos=axis[:, None, None], alpha_neg=axis[:, None], beta=axis)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the three broadcast arrays; () for a single mix."""
        return self.beta.shape

    def __getitem__(self, index: Any) -> Self:
        return type(self)(
            alpha_pos=self.alpha_pos[index], alpha_neg=self.alpha_neg[index], beta=self.beta[index]
        )

    @property
    def shares(self) -> Floats:
        """The share of each of the groups 00, 01, 10 and 11, on a last axis that sums to 1."""
        pos, neg, beta = self.alpha_pos, self.alpha_neg, self.beta
        return np.stack([(1 - beta) * neg, (1 - beta) * (1 - neg), beta * (1 - pos), beta * pos], axis=-1)

    def counts(self, n: int) -> Ints:
        """Whole counts that sum to `n`, each within one of its exact share (largest remainders)."""
        exact = (self.shares * n).round(6)
        counts = np.floor(exact)
        rank = np.argsort(np.argsort(counts - exact, axis=-1, kind="stable"), axis=-1)
        return (counts + (rank < n - counts.sum(axis=-1, keepdims=True))).astype(np.int64)

    @property
    def dependence(self) -> Floats:
        """P(a=1 | y=1) − P(a=1 | y=0). Zero when the attribute says nothing about the label."""
        return self.alpha_pos + self.alpha_neg - 1

    @property
    def shifts(self) -> dict[str, Floats]:
        """The paper's tests, P(y=1), P(a=y) and P(a=1), each rescaled to run from −1 to 1 with 0 for absent.

        P(a=y) also leaves ½ when a is independent of y and both are skewed, so read it beside `dependence`.
        """
        shares = self.shares
        signs = (LABEL_SIGN, LABEL_SIGN * ATTRIBUTE_SIGN, ATTRIBUTE_SIGN)
        return {shift: (shares @ sign).round(12) + 0.0 for shift, sign in zip(SHIFTS, signs, strict=True)}
