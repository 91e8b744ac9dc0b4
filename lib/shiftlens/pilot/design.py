"""The list of a pilot's runs: one on all the data, and the others on varied sizes and mixes of it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shiftlens.groups import Floats, Groups, Ints
from shiftlens.pilot.files import Columns

SMALLEST = 24  # rows in a run
SEEDS = 1000  # of runs, for each seed of a pilot
_LEAST_IN_GROUP = 3
_LARGEST_VARIED = 0.7  # of the data in hand; a larger set has no room for another mix
_JITTER = 0.7  # the SD of a share's logarithm, from each of the class, the attribute value and the group
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly between 0 and 1, however many are taken
# The largest run over the smallest:
_SPAN = 40
_FIXED_SPAN = 10  # smaller runs say little about what a fixed model has left to learn
_LATER_SPAN = 4  # the small runs of earlier rounds are kept


@dataclass(frozen=True, eq=False)
class Run:
    purpose: str  # "varied", or on the data in hand: "as is", "balanced" or "check"
    counts: Ints
    weights: Floats  # of one sample of each group
    seed: int

    @classmethod
    def of(cls, columns: Columns, groups: Groups) -> Self:
        """From its row of the runs table."""
        counts, weights = (np.array([columns[name] for name in groups.columns(p)]) for p in ("n", "weight"))
        return cls(columns["purpose"], counts, weights, columns["seed"])

    def balanced(self) -> Self:
        return replace(self, weights=_balanced(self.counts))


def normalised(weights: Floats, counts: Ints) -> Floats:
    """With a mean of 1 over the samples. They are rounded, so that a run's id is the same on any machine."""
    weights = np.where(counts > 0, weights / np.average(weights, weights=counts), 1)
    return np.array([float(f"{weight:.4g}") for weight in weights])


def _balanced(counts: Ints) -> Floats:
    return normalised(1 / np.maximum(counts, 1), counts)


@dataclass(frozen=True)
class Design:
    """`available` is what each group can train on, and `whole` the counts of a run on the data in hand."""

    groups: Groups
    available: Ints
    whole: Ints
    number: int  # of runs in a first round; a later one adds a third as many
    seed: int
    fix: bool

    def missing(self, listed: list[Columns], now: int, balanced: bool, check: Floats | None) -> list[Run]:
        """The runs that round `now` lacks, beside those `listed`. Those on all the data come first.

        `balanced` asks for such a run with balanced weights, and `check` for one with a saved plan's.
        """
        seeds = [(self.seed * SEEDS + index) % 2**32 for index in range(SEEDS)]
        listed = [columns for columns in listed if columns["seed"] in seeds]
        present = [Run.of(columns, self.groups) for columns in listed if columns["round"] == now]
        kept = len(listed) - len(present)
        wanted = max(self.number - kept, max(self.number // 3, 5) if kept else 0)
        room = wanted - sum(run.purpose != "check" for run in present)
        taken = {columns["seed"] for columns in listed}
        free = [seed for seed in seeds if seed not in taken]

        ones = np.ones(len(self.whole))
        on_whole = {"as is": ones}
        if balanced and room > 1:
            on_whole["balanced"] = _balanced(self.whole)
        if check is not None:
            on_whole["check"] = check
        done = {run.purpose for run in present if (run.counts == self.whole).all()}
        allowed = on_whole if room > 0 else {"check", *(run.purpose for run in present)}
        lacking = [purpose for purpose in on_whole if purpose in allowed and purpose not in done]
        # These take their seeds from the end, which leaves the varied runs the same with or without them.
        runs = [
            Run(purpose, self.whole, on_whole[purpose], seed)
            for purpose, seed in zip(lacking, free[::-1], strict=False)
        ]

        span = _FIXED_SPAN if self.fix else _SPAN
        if kept > self.number / 2:
            span = _LATER_SPAN
        room -= len(set(lacking) - {"check"})
        varied = free[: max(min(room, len(free) - len(runs)), 0)]
        return runs + [
            Run("varied", self._counts(seeds.index(seed), seed, span), ones, seed) for seed in varied
        ]

    def _counts(self, index: int, seed: int, span: float) -> Ints:
        """A mix somewhere between the data's own and the balanced one, pushed off that line at random."""
        random = np.random.default_rng(seed)
        available = self.available
        shape = self.groups.shape
        largest = min(self.whole.sum(), _LARGEST_VARIED * available.sum())
        smallest = max(self.whole.sum() / span, min(max(SMALLEST, 4 * len(available)), largest / 4))
        size = largest * (smallest / largest) ** (index * _GOLDEN % 1)
        by_class, by_value, by_group = (
            random.normal(size=size) for size in ((shape[0], 1), (1, shape[1]), shape)
        )
        shares = (available + 1.0) ** random.random() * np.exp(
            _JITTER * (by_class + by_value + by_group).ravel()
        )
        # Rare groups would otherwise be used whole in most runs, and their counts are the ones in question.
        most = np.ceil(available * np.minimum(random.uniform(0.2, 1.4, len(available)), 1))
        return fill(
            np.maximum(most, np.minimum(available, _LEAST_IN_GROUP)).astype(np.int64),
            size,
            shares.astype(float),
        )


def fill(available: Ints, size: float, weights: Floats) -> Ints:
    """About `size` samples in these proportions. What a group cannot supply goes to the others."""
    scales = np.geomspace(1, 1e4, 2000)[:, None] * size / weights.sum()
    counts = np.minimum(np.maximum(np.rint(scales * weights), _LEAST_IN_GROUP), available)
    return counts[np.abs(counts.sum(axis=1) - size).argmin()].astype(np.int64)
