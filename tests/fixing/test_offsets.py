"""The mathematics on arrays, against brute force, closed forms and libraries."""

from itertools import product

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binom, binomtest, norm
from sklearn import metrics

import shiftlens as sl
from shiftlens.fixing.figures import beta_parameters, interval, rates
from shiftlens.fixing.guess import guess_attribute, guessed
from shiftlens.fixing.remedies import Goal, HeldOut, Path, choose
from shiftlens.fixing.search import sample_of
from shiftlens.groups import GroupAccuracy
from shiftlens.groups.scores import Scores

# The mean of the score for class 1 in each group. Its spread is 1, so any threshold's accuracy is known.
MEANS = np.array([[-2.0, 0.2], [0.0, 3.2]])
COUNTS = np.array([[6000, 1500], [700, 1800]])


def best_offsets(goal, seed=0):
    random = np.random.default_rng(seed)
    y, a = np.divmod(np.repeat(range(4), COUNTS.ravel()), 2)
    values = np.outer(MEANS[y, a] + random.normal(size=len(y)), [-0.5, 0.5])
    held = HeldOut(sl.Groups.numbered(2, 2), y, a, np.arange(len(y)) % 5)
    best, _ = choose([Path(Scores(values.argmax(axis=1), values), False, held, np.eye(2)[a], goal)])
    return best.path.offsets(best.position, best.path.searches[-1])


def true_figures(thresholds):
    accuracy = norm.cdf((MEANS - thresholds) * [[-1], [1]])
    return {
        "wga": accuracy.min(),
        "aa": accuracy.mean(),
        "recall": accuracy[1].min(),
        "overall": np.average(accuracy, weights=COUNTS),
        "alarms": 1 - np.average(accuracy[0], weights=COUNTS[0]),
    }


@pytest.mark.parametrize(
    ("goal", "allowance"),
    [
        (Goal("wga"), 0.015),
        (Goal("aa"), 0.003),
        (Goal("wga", min_overall=0.92), 0.06),  # the standard error to spare is dear on so steep a trade
        (Goal("recall", max_false_positive_rate=0.05), 0.03),
    ],
)
def test_offsets_come_close_to_the_best_thresholds_by_brute_force(goal, allowance):
    def is_allowed(figures, noise):
        cap = goal.max_false_positive_rate or 1
        return figures["overall"] >= (goal.min_overall or 0) - noise and figures["alarms"] <= cap + noise

    every = map(true_figures, product(np.arange(-2, 1, 0.04), np.arange(0.5, 3.5, 0.04)))
    best = max(figures[goal.metric] for figures in every if is_allowed(figures, 0))
    offsets = best_offsets(goal)
    found = true_figures(offsets[:, 0] - offsets[:, 1])
    assert is_allowed(found, 0.002)
    assert found[goal.metric] > best - allowance


def test_offsets_are_not_credited_with_the_noise_that_they_were_fitted_to():
    """Forty free offsets on 200 rows of noise would reach over 70% on those very rows."""
    random = np.random.default_rng(0)
    measured = []
    for _ in range(5):
        y, values = np.arange(200) % 2, random.normal(size=(200, 2))
        held = HeldOut(sl.Groups.numbered(2, 1), y, 0 * y, np.arange(200) // 2 % 5)
        shares = softmax(9 * random.normal(size=(200, 40)), axis=1)
        measured.append(
            choose([Path(Scores(values.argmax(axis=1), values), False, held, shares, Goal())])[1][1].overall
        )
    assert np.mean(measured) == pytest.approx(0.5, abs=0.04)


def test_the_guess_comes_close_to_bayes_rule_and_ignores_the_class():
    random = np.random.default_rng(0)
    y = random.integers(2, size=6000)
    a = np.where(random.random(6000) < 0.9, y, 1 - y)
    x = random.normal(size=(6000, 3)) + np.c_[2 * y, 2 * a, 0 * a]
    chances, terms = guess_attribute(x, y, np.where(np.arange(6000) < 500, -1, a), np.arange(6000) % 5, 2)
    assert np.mean(chances.argmax(axis=1) == a) == pytest.approx(norm.cdf(1), abs=0.02)
    assert guessed(np.array([[-3, 2, 0], [5, 2, 0]]), terms)[:, 1] == pytest.approx(
        1 / (1 + np.e**-2), abs=0.06
    )


def test_sampling_keeps_small_groups_whole():
    group = np.repeat([0, 2, 3], [5, 1000, 3000])
    rows, stands_for = sample_of(group, 405)
    assert np.bincount(group[rows]).tolist() == [5, 0, 200, 200]
    assert np.bincount(group[rows], stands_for) == pytest.approx([5, 0, 1000, 3000])


def test_intervals_are_wilsons_for_fewer_rows_and_cover():
    low, high = interval(GroupAccuracy(np.array([0.8, np.nan]), np.array([130, 0])), refitted=False)
    assert [low[0], high[0]] == pytest.approx(list(binomtest(80, 100).proportion_ci(0.9, "wilson")))
    assert [low[1], high[1]] == pytest.approx([0, 1])
    for rows, truth in product([5, 40], [0.5, 0.8, 0.95]):
        hits = np.arange(rows + 1)
        low, high = interval(GroupAccuracy(hits / rows, np.full(rows + 1, rows)), refitted=False)
        assert binom.pmf(hits, rows, truth) @ ((low <= truth) & (truth <= high)) > 0.9


def test_neighbours_cannot_talk_away_a_group_that_plainly_fails():
    measured = GroupAccuracy(np.array([0.0, 0.9]), np.array([25, 500]))
    alpha, beta = beta_parameters(measured, np.array([0.9, 0.9]))
    assert alpha[0] / (alpha[0] + beta[0]) < 0.2


@pytest.mark.parametrize("classes", [2, 4])
def test_rates_agree_with_scikit_learn(classes):
    random = np.random.default_rng(0)
    y = random.integers(classes, size=300)
    logits = (random.normal(size=(300, classes)) + np.eye(classes)[y]).round(4)
    predicted, chances = logits.argmax(axis=1), softmax(logits, axis=1)
    for own, found in enumerate(rates(predicted, logits, y, list(range(classes))).T):
        truly, said = y == own, predicted == own
        expected = metrics.recall_score(truly, said), 1 - metrics.recall_score(~truly, ~said)
        expected += metrics.precision_score(truly, said), said.mean()
        expected += (metrics.roc_auc_score(truly, chances[:, own]),)
        assert found.tolist() == pytest.approx(expected, abs=1e-4)
