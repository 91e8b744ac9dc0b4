"""What some tags say about a shortcut, and where that lies in the theory."""

from dataclasses import asdict, dataclass
from typing import Self
from urllib.parse import urlencode

import numpy as np

from shiftlens.datasets import Dataset
from shiftlens.groups import Floats, Mix
from shiftlens.spreading.chances import Spread

_TIED = 0.2  # by which a value's share must differ between two classes
_ENOUGH_UNUSUAL = 12  # tags, after which the features would have shown them
_SLIDERS = "http://127.0.0.1:5006/"


@dataclass(frozen=True)
class Theory:
    """The data's place in the separability paper's theory. `App(**theory.settings)` opens the sliders there.

    Class 1 and attribute 1 are the second of each in the result's table. m1 and m2 are measured on the
    features' leading principal components, and kept within the sliders' ranges.
    """

    alpha_pos: float
    alpha_neg: float
    beta: float
    m1: float
    m2: float

    @property
    def settings(self) -> dict[str, float]:
        return asdict(self)

    @property
    def link(self) -> str:
        """To the sliders, while `shiftlens app` runs."""
        return f"{_SLIDERS}?{urlencode(self.settings)}"

    @property
    def group_accuracy(self) -> Floats:
        """Of the best linear classifier with unlimited data, in the order of the groups."""
        from shiftlens.theory.prediction import predict  # Numba would slow the start of every fix

        mix = Mix(alpha_pos=self.alpha_pos, alpha_neg=self.alpha_neg, beta=self.beta)
        return predict(mix, m1=self.m1, m2=self.m2).group_accuracy

    def __str__(self) -> str:
        return (
            f"In the theory's terms, α₊ = {self.alpha_pos:.2f}, α₋ = {self.alpha_neg:.2f}, "
            f"β = {self.beta:.2f}, m₁ = {self.m1:.3g} and m₂ = {self.m2:.3g}."
        )


@dataclass(frozen=True)
class Verdict:
    """What the tags showed. `print` it for that in words.

    confirmed: whether the features show the attribute, and it goes with the class.
    spread: whether held-out tags were predicted better than from the class alone, so that they were spread.
    tagged, untagged: numbers of rows. `unusual` counts the tags that are not their class's commonest.
    held_out, unusual_held_out: the shares of all tags, and of those, that were predicted when held out.
    shares: of each value within each class, over all rows.
    theory: a `Theory` for two classes and two values, and otherwise None.
    """

    attribute: str
    confirmed: bool
    spread: bool
    tagged: int
    untagged: int
    unusual: int
    held_out: float
    unusual_held_out: float
    shares: dict[str, dict[str, float]]
    theory: Theory | None

    @classmethod
    def of(cls, spread: Spread, data: Dataset) -> Self:
        """`spread` is of the rows that the tags of `data` were spread over."""
        groups, known = data.groups, spread.known
        counts = np.array([known[spread.y == y].sum(axis=0) for y in range(groups.shape[0])])
        present = counts.any(axis=1)
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
        tagged = spread[np.flatnonzero(spread.tags >= 0)]
        is_right = tagged.chances.argmax(axis=1) == tagged.tags
        is_unusual = tagged.tags != shares.argmax(axis=1)[tagged.y]
        theory = None
        if spread.separability is not None and present.all():
            mix = np.clip(list(vars(Mix.from_counts(counts.ravel())).values()), 1e-4, 1 - 1e-4)
            sliders = np.clip(spread.separability, (0.01, 0), (50, 1000))
            theory = Theory(*(float(f"{value:.4g}") for value in (*mix, *sliders)))
        return cls(
            attribute=" and ".join(data.columns.attributes),
            confirmed=bool(spread.is_read and np.ptp(shares[present], axis=0).max() > _TIED),
            spread=spread.is_read,
            tagged=len(tagged.y),
            untagged=len(spread.y) - len(tagged.y),
            unusual=int(is_unusual.sum()),
            held_out=float(is_right.mean()),
            unusual_held_out=float(is_right[is_unusual].sum() / max(is_unusual.sum(), 1)),
            shares={
                name: dict(zip(groups.attributes, row, strict=True))
                for name, row in zip(groups.classes, shares.tolist(), strict=True)
            },
            theory=theory,
        )

    def __str__(self) -> str:
        tags = f"The {self.tagged:,} tags"
        name = self.attribute
        if not self.spread:
            return f"{tags} do not confirm a shortcut. {self._why_not()}"
        lead = f"{tags} do not confirm a shortcut, nor would more: {name} is mixed alike in every class."
        if self.confirmed:
            usual = [
                (label, *max(by_value.items(), key=lambda pair: pair[1]))
                for label, by_value in self.shares.items()
            ]
            ties = ", ".join(f"{share:.0%} of {label} is {value}" for label, value, share in usual[:4])
            through = "" if name == "attribute" else f" through {name}"
            lead = f"{tags} confirm a shortcut{through}: about {ties}{', …' if usual[4:] else '.'}"
        return (
            f"{lead} They were spread over the other {self.untagged:,} rows. Held out, {self.held_out:.0%} "
            f"of the tags were predicted, and {self.unusual_held_out:.0%} of the {self.unusual:,} that are "
            "unusual for their class."
        )

    def _why_not(self) -> str:
        if self.unusual >= _ENOUGH_UNUSUAL:
            return (
                f"Held out, they were predicted no better than from the class alone, so the features hardly "
                f"show {self.attribute}. More tags are unlikely to change that, but another encoder may."
            )
        return (
            f"With {self.unusual} unusual for their class, there is too little to learn from. More tags may "
            "help, if find_shortcut chooses them. If those are all usual too, the data may lack such rows, "
            "and you must collect some."
        )
