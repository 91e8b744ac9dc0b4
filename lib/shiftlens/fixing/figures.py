"""What predictions for held-out rows say about new ones."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, log_softmax, ndtri
from scipy.stats import rankdata

from shiftlens.groups import Floats, GroupAccuracy, Ints

RATES = ("recall", "false_positive_rate", "precision", "selected", "auc")
_NINETY = float(ndtri(0.95))
_BY_CHANCE = 0.025  # for all attribute values together, and again for the most uneven one
# These were set on the development settings of the trials.
_OWN_NOISE = 1.3  # times a group's binomial variance, since its rows also shaped the fix
_REFIT_NOISE = 0.8  # times that of an average group, since the final model is none of those measured
_BORROWED = 80  # rows that the estimate from a group's neighbours is worth
_BORROWED_A_ROW = 3  # at most, since the scores are least to be trusted where a group had few rows
_POOLED = 2  # rows that the mean of all groups is worth, since a tiny group's neighbours are few too


def interval(measured: GroupAccuracy, refitted: bool, z: float = _NINETY) -> tuple[Floats, Floats]:
    """The ends of Wilson's interval for each group's accuracy on new rows; 0 and 1 for an empty group."""
    count = np.maximum(measured.count, 1e-12)
    accuracy = np.nan_to_num(measured.accuracy)
    noise = z**2 * (_OWN_NOISE / count + refitted * _REFIT_NOISE / count[measured.count > 0].mean())
    centre = accuracy + noise / 2
    reach = np.sqrt(noise * accuracy * (1 - accuracy) + noise**2 / 4)
    return ((centre - reach) / (1 + noise)).clip(0, 1), ((centre + reach) / (1 + noise)).clip(0, 1)


def worst_group_interval(measured: GroupAccuracy, refitted: bool, expected: float) -> tuple[float, float]:
    """Around the `expected` worst group, as wide as the intervals of the groups that could be it."""
    low, high = (end[measured.count > 0] for end in interval(measured, refitted))
    draws = np.random.default_rng(0).normal((low + high) / 2, (high - low) / (2 * _NINETY), (2000, len(low)))
    reach = _NINETY * draws.min(axis=1).std()
    return float(np.maximum(expected - reach, 0)), float(np.minimum(expected + reach, 1))


def beta_parameters(measured: GroupAccuracy, suggested: Floats | None) -> tuple[Floats, Floats]:
    """α and β of a beta distribution for each group's true accuracy.

    The least of many measured accuracies is mostly the bad luck of a small group. So each is drawn towards
    what its neighbours have `suggested`, though never beyond what its own rows allow.
    """
    count = measured.count
    hits = np.nan_to_num(measured.accuracy) * count
    borrowed = 0 if suggested is None else np.minimum(_BORROWED, _BORROWED_A_ROW * count)
    rows = count + borrowed + 1
    centre = (hits + 0.5 + (0 if suggested is None else borrowed * suggested)) / rows
    centre = (count * centre + _POOLED * centre[count > 0].mean()) / (count + _POOLED)
    centre = centre.clip(*interval(measured, refitted=False, z=2))
    return centre * rows, (1 - centre) * rows


def classes_differ(measured: GroupAccuracy, shape: tuple[int, int]) -> bool:
    """Whether the classes of some attribute value differ in accuracy by more than chance, by χ² tests."""
    count, accuracy = measured.count.reshape(shape), np.nan_to_num(measured.accuracy).reshape(shape)
    common = ((count * accuracy).sum(axis=0) + 0.5) / (count.sum(axis=0) + 1)
    squares = (count * (accuracy - common) ** 2).sum(axis=0) / (common * (1 - common))
    degrees = np.count_nonzero(count, axis=0) - 1
    squares, degrees = squares[degrees > 0], degrees[degrees > 0]
    if not len(degrees):
        return True  # nothing can be compared, so nothing speaks against offsets
    alone = chdtrc(degrees, squares).min() * len(degrees)
    together = chdtrc(degrees.sum(), squares.sum())
    return bool(min(alone, together) < _BY_CHANCE)


def rates(predicted: Ints, logits: NDArray | None, y: Ints, classes: list[int]) -> np.ma.MaskedArray:
    """The `RATES` of each of `classes` against the rest, a column for each. Unmeasured ones are masked."""
    truly, said = y[:, None] == classes, predicted[:, None] == classes
    positives, negatives, hits = truly.sum(axis=0), (~truly).sum(axis=0), (truly & said).sum(axis=0)
    ordered = np.full(len(classes), np.nan)
    if logits is not None and len(y):
        odds = logits - logits[:, ::-1] if logits.shape[1] == 2 else log_softmax(logits, axis=1)
        ordered = np.sum(rankdata(odds[:, classes], axis=0) * truly, axis=0) - positives * (positives + 1) / 2
    return np.ma.divide(
        [hits, said.sum(axis=0) - hits, hits, said.sum(axis=0), ordered],
        [positives, negatives, said.sum(axis=0), positives + negatives, positives * negatives],
    )


def rates_of_groups(measured: GroupAccuracy, counts: Ints, n_values: int) -> Floats:
    """The `RATES` that follow from the groups' accuracies, by attribute value. The others are NaN."""
    accuracy, counts = measured.accuracy.reshape(-1, n_values), counts.reshape(-1, n_values)
    table = np.full((n_values, len(RATES)), np.nan)
    if len(accuracy) > 2:
        table[:, 0] = np.ma.masked_invalid(accuracy).mean(axis=0).filled(np.nan)
        return table
    hits = accuracy[1] * counts[1]
    said = accuracy[1] * counts[1] + (1 - accuracy[0]) * counts[0]
    shares = np.ma.divide([hits, said], [said, counts.sum(axis=0)]).filled(np.nan)
    table[:, :4] = np.transpose([accuracy[1], 1 - accuracy[0], *shares])
    return table
