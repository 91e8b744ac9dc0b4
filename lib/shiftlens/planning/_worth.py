"""Whether a purchase is worth making: what it adds to the best free remedy on new data, and how surely."""

from dataclasses import dataclass

import numpy as np

from shiftlens.forecasting.calibration import AA, WGA
from shiftlens.forecasting.measurements import Measurements
from shiftlens.groups import Floats, Ints
from shiftlens.planning.objective import Choice, Objective
from shiftlens.planning.plan import _NOTICEABLE, WORTHWHILE

LIKELY = 0.6  # the least chance of a gain for which money is spent
ENOUGH_TO_EVALUATE = 30  # rows of a group
MOST_HELD_OUT = 1 / 3  # of a group, by a pilot that has no validation split
_BEYOND_GUESSING = 2.5  # standard errors of AA
_MAY_BE_WORST = 0.1  # a group's chance of it


def is_guessing(runs: Measurements) -> bool:
    """Whether the larger runs fail to beat chance. They share one test set, so count as one measurement."""
    classes, larger = len(runs.groups.classes), runs[runs.larger_half]
    if classes < 2 or runs.summarised.any():
        return False
    accuracy = np.ma.masked_invalid(larger.group_accuracy).mean(axis=0).reshape(runs.groups.shape)
    tested = runs.usual_test_counts.reshape(runs.groups.shape)
    # Any guess gets 1 / classes on average within an attribute value, whichever class it favours.
    whole = ~np.ma.getmaskarray(accuracy).any(axis=0)
    if not whole.any():
        return False
    accuracy, tested = accuracy.data[:, whole], tested[:, whole]
    precision = classes**2 / ((accuracy * (1 - accuracy) + 0.01) / tested).sum(axis=0)
    return bool(
        precision @ (accuracy.mean(axis=0) - 1 / classes) / np.sqrt(precision.sum()) < _BEYOND_GUESSING
    )


def rows_to_evaluate(tested: Floats | Ints, have: Floats | Ints, held_out: bool) -> Ints:
    """What each group lacks. If evaluation rows are `held_out` of the data, most new rows will train."""
    lacking = ENOUGH_TO_EVALUATE / MOST_HELD_OUT - have if held_out else ENOUGH_TO_EVALUATE - tested
    return np.ceil(lacking).clip(0).astype(np.int64) * (tested < ENOUGH_TO_EVALUATE)


def paired_outcomes(objective: Objective, first: Choice, second: Choice) -> Floats:
    """Draws of a run with each, (2, quantities, draws). They share noise as far as they share samples."""
    counts, weights = objective.training_sets([first, second])
    draws = objective.calibration.draw(counts, weights, objective.test_counts)
    shared = np.sqrt((counts[0] + 1) / (counts[1] + 1)).min() * (1 if np.allclose(*weights) else 0.7)
    noise = draws.noise.copy()
    noise[1] = shared * noise[1] + np.sqrt(1 - shared**2) * np.roll(noise[1], 2, axis=-1)
    return objective.calibration.accuracies(draws.centre + draws.doubt + noise, counts)


@dataclass(frozen=True, eq=False)
class Worth:
    objective: Objective
    free: Choice
    to_beat: float  # the value of the best weights, which a cautious `free` may fall short of
    lacking: Ints  # rows to label, for each group to be measured well enough

    def gains(self, choice: Choice) -> Floats:
        free, paid = paired_outcomes(self.objective, self.free, choice)[:, self.objective.metric]
        return paid - free

    def cheapest_of(self, choices: list[Choice], stops_paying: float | None) -> Choice:
        """The cheapest that does about as well as the best of those which the evidence supports."""
        spends = np.array([choice.units @ self.objective.offers.cost for choice in choices])
        values = self.objective.values(choices)
        # A value below 0 misses the floor on overall accuracy, and money that meets it needs no other reason.
        sound = [
            i
            for i in np.argsort(spends, kind="stable")
            if spends[i] and values[i] >= max(self.to_beat + _NOTICEABLE, 0)
            if self.to_beat < 0 or np.mean(self.gains(choices[i]) > 0) >= LIKELY
        ]
        slack = np.where(spends >= (stops_paying or np.inf), 2 * WORTHWHILE, _NOTICEABLE)
        return next((choices[i] for i in sound if values[i] + slack[i] >= values[sound].max()), self.free)

    def to_evaluate(self, best: Choice) -> Ints:
        """Evaluation rows for the thinly measured groups that leave the promising `best` in doubt."""
        objective, lacking = self.objective, self.lacking
        if objective.metric != WGA or objective.values([best])[0] < max(self.to_beat + WORTHWHILE, 0):
            return 0 * lacking
        worst = np.nanargmin(paired_outcomes(objective, self.free, best)[0, :AA], axis=0)
        return lacking * (np.bincount(worst, minlength=len(lacking)) >= _MAY_BE_WORST * len(worst))
