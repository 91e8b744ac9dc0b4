"""Other ways to forecast each group's accuracy. They take a weighted sample for that many samples."""

from itertools import product

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtr

from shiftlens.forecasting.measurements import Measurements, probit_of
from shiftlens.groups import Floats

_POWERS = np.geomspace(0.05, 2, 14)


def log_count_regression(runs: Measurements, asked: Measurements) -> Floats:
    """Each group's probit, regressed on the logs of all counts."""

    def design(sets: Measurements) -> Floats:
        return np.column_stack([np.ones(len(sets)), np.log(_sizes(sets))])

    slopes = np.linalg.lstsq(design(runs), probit_of(runs.group_accuracy, runs.test_counts))[0]
    return ndtr(design(asked) @ slopes)


def power_law(runs: Measurements, asked: Measurements) -> Floats:
    """error = c + b·n^−p for each group alone, as in Slice Tuner (Tae and Whang, 2021)."""
    return _least_squares(runs, asked, [(p,) for p in _POWERS])


def rolf(runs: Measurements, asked: Measurements) -> Floats:
    """The same with a term in the total count, as in Rolf, Worledge, Recht and Jordan (2021)."""
    return _least_squares(runs, asked, list(product(_POWERS, _POWERS[::2])))


def _sizes(sets: Measurements) -> Floats:
    return np.maximum(sets.counts * sets.weights, 0.5)


def _least_squares(runs: Measurements, asked: Measurements, powers: list[tuple[float, ...]]) -> Floats:
    def terms(sets: Measurements, group: int, exponents: tuple[float, ...]) -> Floats:
        bases = zip((_sizes(sets)[:, group], sets.sizes), exponents, strict=False)
        return np.column_stack([np.ones(len(sets)), *(base**-power for base, power in bases)])

    errors = []
    for group, measured in enumerate(1 - runs.group_accuracy.T):
        fits = {exponents: nnls(terms(runs, group, exponents), measured) for exponents in powers}
        best = min(fits, key=lambda exponents: fits[exponents][1])
        errors.append(terms(asked, group, best) @ fits[best][0])
    return 1 - np.clip(errors, 0, 1).T
