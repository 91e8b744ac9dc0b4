"""What a plan is asked for, what it may choose, and how good a choice is."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, ndtr

from shiftlens.errors import InputError
from shiftlens.forecasting.calibration import AA, METRICS, OVERALL, WGA, Calibration
from shiftlens.forecasting.response import balanced_weights, with_mean_one
from shiftlens.groups import Floats, Groups, checked
from shiftlens.planning.offers import Offers

_LARGE_TEST = 1e6  # samples of a group, which leave no noise of their own
_SOFT_MINIMUM = 0.01  # in probits
_FLOOR_STIFFNESS = 300.0
_COST_OF_MISSING_THE_FLOOR = 20.0
# The model is least sure where weights are extreme, so they must earn their distance from balanced ones.
_RESTRAINT = 0.05  # of accuracy, for a mean square of 1 in the logs of the groups' total weights
_SHORT_NAMES = dict(zip(("aa", "wga", "overall"), METRICS, strict=True))


class Choice(NamedTuple):
    units: Floats  # of each offer
    kept: Floats  # the share of each group's samples from pools that is trained on
    log_weights: Floats


@dataclass(frozen=True, eq=False)
class Objective:
    calibration: Calibration
    offers: Offers
    have: Floats
    metric: int  # AA, WGA or OVERALL
    floor: float  # on overall accuracy; 0 for none
    fresh: bool = False  # whether it is judged on a large fresh test set, and not on that of the runs

    @property
    def test_counts(self) -> Floats | None:
        return np.full(len(self.have), _LARGE_TEST) if self.fresh else None

    def expected(self, choices: list[Choice]) -> Floats:
        """The forecasts of the metric. The luck of small groups hardly moves overall accuracy."""
        tested = None if self.metric == OVERALL else self.test_counts
        return self.calibration.expected(*self.training_sets(choices), tested)[:, self.metric]

    def plain(self, units: Floats | float = 0.0) -> Choice:
        """Keeping everything, with equal weights."""
        return Choice(units + 0 * self.offers.cost, np.ones(len(self.have)), np.zeros(len(self.have)))

    def balanced(self, choice: Choice) -> Choice:
        """With the same total weight for every group."""
        return choice._replace(log_weights=np.log(balanced_weights(self.training_set(choice)[0])))

    def training_set(self, choice: Choice) -> tuple[Floats, Floats]:
        """Its counts and weights."""
        counts = self.have + self.offers.added(choice.units, choice.kept)
        return counts, with_mean_one(np.exp(choice.log_weights), counts)

    def training_sets(self, choices: list[Choice]) -> tuple[Floats, Floats]:
        counts, weights = map(np.array, zip(*map(self.training_set, choices), strict=True))
        return counts, weights

    def values(self, choices: list[Choice]) -> Floats:
        """The forecasts of the metric, far lower where overall accuracy is under its floor."""
        if not self.floor:
            return self.expected(choices)
        overall = self.calibration.expected(*self.training_sets(choices))[:, OVERALL]
        short = np.maximum(self.floor - overall, 0)
        return self.expected(choices) - _COST_OF_MISSING_THE_FLOOR * short - (short > 0)

    def smooth(self, choice: Choice, floor: float) -> tuple[float, Choice]:
        """What the search climbs, and its derivatives. It counts the doubt in each group's true level."""
        calibration, (counts, weights) = self.calibration, self.training_set(choice)
        probit, backward = calibration.model.prospects(counts, weights)
        probit = probit + calibration.anchor.lasting[:, None] if calibration.anchor else probit
        scored, shares = calibration.runs.scored, calibration.shares(counts)
        if self.metric == WGA:
            exponents = np.where(scored[:, None], -probit / _SOFT_MINIMUM, -np.inf)
            total = logsumexp(exponents, axis=0)
            value, pull = _mean_accuracy(-_SOFT_MINIMUM * total[None], np.ones(1))
            pull = pull * np.exp((exponents - total).clip(-50))
        else:
            value, pull = _mean_accuracy(probit, scored / scored.sum() if self.metric == AA else shares)
        if floor:
            overall, towards = _mean_accuracy(probit, shares)
            short = max(floor - overall, 0)
            value, pull = value - _FLOOR_STIFFNESS * short**2, pull + 2 * _FLOOR_STIFFNESS * short * towards

        by_counts, by_weights = backward(pull)
        if choice.log_weights.any():
            uneven = _unevenness(np.log((counts + 1) * weights), calibration.runs.groups)
            value -= _RESTRAINT * np.mean(uneven**2)
            by_totals = -2 * _RESTRAINT * _unevenness(uneven, calibration.runs.groups) / len(uneven)
            by_counts, by_weights = by_counts + by_totals / (counts + 1), by_weights + by_totals
        # Scaling the weights to a mean of 1 ties each of them to every count and weight.
        by_scale = by_weights.sum() / counts.sum()
        by_counts = by_counts - by_scale * (weights - 1)
        by_weights = by_weights - by_scale * counts * weights
        offers = self.offers
        by_pools = offers.rates[offers.first_pool :] @ (choice.kept * by_counts)
        by_units = np.r_[by_counts[: offers.first_pool], by_pools]
        return value, Choice(by_units, offers.pooled(choice.units) * by_counts, by_weights)


def _unevenness(values: Floats, groups: Groups) -> Floats:
    """Deviations from the mean, of which those between attribute values count less. The map is symmetric."""
    table = values.reshape(groups.shape)
    return (table - 0.7 * table.mean(axis=0) - 0.3 * table.mean()).ravel()


def _mean_accuracy(probit: Floats, shares: Floats) -> tuple[float, Floats]:
    """Over groups by their shares and over draws, with its derivative in each probit."""
    density = np.exp(-(probit**2) / 2) / np.sqrt(2 * np.pi)
    return float(shares @ ndtr(probit).mean(axis=1)), shares[:, None] * density / probit.shape[1]


@dataclass(frozen=True)
class Goal:
    budget: float | None
    target: float | None
    metric: str  # one of `METRICS`
    min_overall: float | None = None
    confidence: float | None = None

    @classmethod
    def of(
        cls,
        budget: float | None,
        target: float | None,
        metric: str,
        min_overall: float | None = None,
        confidence: float | None = None,
    ) -> Self:
        name = _SHORT_NAMES.get(str(metric).lower(), metric)
        if name not in METRICS:
            raise InputError(f"metric must be wga, aa or overall; got {metric!r}.")
        if (budget is None) == (target is None):
            raise InputError("Give either a budget or a target.")
        if confidence is not None and target is None:
            raise InputError("A confidence is the chance of meeting a target; give a target, not a budget.")
        return cls(
            _optional("budget", budget, 0, 1e15),
            _optional("target (an accuracy, as in 0.85)", target, 0, 1),
            name,
            _optional("min_overall (an accuracy, as in 0.85)", min_overall, 0, 1),
            _optional("confidence", confidence, 0.5, 0.99),
        )

    @property
    def column(self) -> int:
        """The metric's place on a forecast's last axis."""
        return METRICS.index(self.metric) - len(METRICS)


def _optional(name: str, value: float | None, low: float, high: float) -> float | None:
    return None if value is None else float(checked(name, value, low, high))
