"""Each loss against a value worked out another way: by hand, by loops over samples, or by autograd."""

import math
from itertools import product

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from scipy.stats import norm

from shiftlens.training import METHODS, Recipe, losses

COUNTS = np.array([[900, 100], [25, 400]])
Y = np.array([0, 1, 0, 1, 1, 0, 0, 1, 0, 0, 1, 1, 0, 1, 0])
A = np.array([0, 1, 1, 0, 1, 0, 1, 0, 0, 1, 1, 0, 0, 1, 0])
NOISE = np.random.default_rng(0).normal(size=(len(Y), 5))
FEATURES, LOGITS = NOISE[:, :3] * 0.4 + [1, 1, 0] + 0.3 * A[:, None] * [0, 0, 1], NOISE[:, 3:]
ENTROPY = logsumexp(LOGITS, axis=1) - LOGITS[np.arange(len(Y)), Y]


def make_batch(features=FEATURES, logits=LOGITS, y=Y, a=A, counts=COUNTS, progress=1.0, state=None):
    y, a = np.array(y), np.array(a)
    return losses.Batch(
        torch.tensor(features, dtype=torch.float64, requires_grad=True),
        torch.tensor(logits, dtype=torch.float64, requires_grad=True),
        torch.tensor(y),
        y,
        a,
        y * counts.shape[1] + a,
        counts.sum(axis=1),
        counts.ravel(),
        counts,
        progress,
        {} if state is None else state,
    )


def run(method, batch, **options):
    outcome = getattr(losses, METHODS[method].loss)(batch, Recipe(method=method, **options).options)
    return outcome if isinstance(outcome, tuple) else (outcome, True)


def value(method, batch=None, **options):
    return run(method, batch or make_batch(), **options)[0].item()


def members(y, a):
    return (y == Y) & (a == A)


def test_erm():
    assert value("erm") == pytest.approx(ENTROPY.mean())


def test_logit_adjustment_at_zero_logits_costs_the_log_class_share():
    batch = make_batch(np.zeros((2, 1)), np.zeros((2, 2)), [0, 1], [0, 0], np.array([[9, 0], [1, 0]]))
    assert value("logit_adjustment", batch) == pytest.approx(-math.log(0.9 * 0.1) / 2)
    assert value("logit_adjustment", batch, tau=2) == pytest.approx(-math.log(81 / 82**2) / 2)


@pytest.mark.parametrize(("progress", "weight"), [(0.05, 1), (0.1, 100)])
def test_irm_against_autograd_before_and_after_its_switch(progress, weight):
    def slope(rows):
        scale = torch.ones((), dtype=torch.float64, requires_grad=True)
        loss = torch.nn.functional.cross_entropy(torch.tensor(LOGITS[rows]) * scale, torch.tensor(Y[rows]))
        return torch.autograd.grad(loss, scale)[0].item()

    environments = [np.flatnonzero(a == A) for a in (0, 1)]
    terms = [ENTROPY[rows].mean() + weight * slope(rows[::2]) * slope(rows[1::2]) for rows in environments]
    assert value("irm", make_batch(progress=progress)) == pytest.approx(np.mean(terms))


def test_coral():
    u, v = FEATURES[A == 0], FEATURES[A == 1]
    penalty = np.sum((u.mean(0) - v.mean(0)) ** 2) / 3 + np.sum((np.cov(u.T) - np.cov(v.T)) ** 2) / 9
    assert value("coral", penalty_weight=7) == pytest.approx(ENTROPY.mean() + 7 * penalty)


def test_mmd():
    def kernel(u, v):
        return sum(np.exp(-(10.0**power) * cdist(u, v, "sqeuclidean")) for power in range(-3, 4)).mean()

    u, v = FEATURES[A == 0], FEATURES[A == 1]
    penalty = kernel(u, u) + kernel(v, v) - 2 * kernel(u, v)
    assert value("mmd", penalty_weight=3) == pytest.approx(ENTROPY.mean() + 3 * penalty)


def block_test_power(first, second, population, sigma):
    unit = FEATURES / np.linalg.norm(FEATURES, axis=1, keepdims=True)
    n = min(first.sum(), second.sum())
    u, v = unit[first][:n], unit[second][:n]

    def k(p, q):
        return math.exp(-np.sum((p - q) ** 2) / sigma**2)

    h = np.zeros((n, n))
    for i, j in product(range(n), repeat=2):
        h[i, j] = k(u[i], u[j]) + k(v[i], v[j]) - k(u[i], v[j]) - k(u[j], v[i])
    statistic = (h.sum() - np.trace(h)) / (n * (n - 1))
    variance = 4 * (np.mean(h.mean(axis=1) ** 2) - h.mean() ** 2)
    blocks = math.floor(math.sqrt(population - population % n))
    return norm.cdf(math.sqrt(blocks) * statistic / math.sqrt(max(variance, 1e-6)) - norm.ppf(0.95))


@pytest.mark.parametrize("conditional", [True, False])
def test_mmd_b_fair(conditional):
    def sensitive(sigma):
        if not conditional:
            return block_test_power(A == 0, A == 1, 925, sigma)
        return sum(block_test_power(members(y, 0), members(y, 1), COUNTS[y].max(), sigma) for y in (0, 1))

    sigmas = (0.1, 0.2, 0.3, 0.4, 0.5)
    target = max(block_test_power(Y == 0, Y == 1, 1000, sigma) for sigma in sigmas)
    expected = ENTROPY.mean() - 2 * target + 5 * max(map(sensitive, sigmas))
    found = value("mmd_b_fair", conditional=conditional, target_weight=2, penalty_weight=5)
    assert found == pytest.approx(expected)


def test_group_dro_keeps_its_weights_over_steps_and_for_absent_groups():
    q, state = np.full(4, 0.25), {}
    for rows in (np.ones(len(Y), dtype=bool), ~members(1, 0), members(0, 1)):
        cells = [members(y, a) & rows for y in (0, 1) for a in (0, 1)]
        risks = np.array([ENTROPY[cell].mean() if cell.any() else 0 for cell in cells])
        q *= np.exp(0.5 * (risks + 3 / np.sqrt(COUNTS.ravel())))
        q /= q.sum()
        batch = make_batch(FEATURES[rows], LOGITS[rows], Y[rows], A[rows], state=state)
        assert value("group_dro", batch, eta=0.5, C=3) == pytest.approx(q @ risks)
    assert not state["log_q"].requires_grad


def test_group_dro_gives_no_weight_to_a_group_without_training_samples():
    rows = ~members(0, 1)
    batch = make_batch(FEATURES[rows], LOGITS[rows], Y[rows], A[rows], np.array([[9, 0], [4, 4]]))
    expected = np.mean([ENTROPY[members(*cell)].mean() for cell in [(0, 0), (1, 0), (1, 1)]])
    assert value("group_dro", batch, eta=0, C=2) == pytest.approx(expected)


def test_reg_is_the_ratio_of_the_two_gaps_whatever_the_group_sizes():
    features = np.stack([2.0 * (2 * Y - 1), 2.0 * A - 1], axis=1)
    assert value("reg", make_batch(features), penalty_weight=4) == pytest.approx(ENTROPY.mean() + 4 * 0.5)


def test_nc():
    risks = sum(ENTROPY[members(y, a)].mean() for y in (0, 1) for a in (0, 1))
    gaps = [FEATURES[members(y, 0)].mean(0) - FEATURES[members(y, 1)].mean(0) for y in (0, 1)]
    assert value("nc") == pytest.approx(risks + np.sum(np.square(gaps)) / 3)


def test_nc_averages_over_attribute_pairs_and_can_use_an_incomplete_batch():
    batch = make_batch(
        [[0], [1], [3], [9]], np.zeros((4, 2)), [0, 0, 0, 1], [0, 1, 2, 0], np.ones((2, 3), int)
    )
    assert run("nc", batch) == (None, False)
    assert value("nc", batch, incomplete_batches="use") == pytest.approx(4 * math.log(2) + (1 + 9 + 4) / 3)


SPARSE_BATCHES = {  # groups present, and the methods whose penalty cannot act
    "one group": ([0, 0, 0], {"coral", "mmd", "mmd_b_fair", "reg", "nc"}),
    "one sample": ([3], {"irm", "coral", "mmd", "mmd_b_fair", "reg", "nc"}),
    "one of each": ([0, 1, 2, 3], {"mmd_b_fair"}),
    "a lone attribute value": ([0, 0, 2, 2, 1], {"coral", "mmd_b_fair", "reg", "nc"}),
    "no group 00": ([1, 1, 2, 2, 3, 3], {"reg", "nc"}),
}


@pytest.mark.parametrize("identical", [False, True])
@pytest.mark.parametrize(("groups", "inactive"), SPARSE_BATCHES.values(), ids=SPARSE_BATCHES)
def test_sparse_batches_give_finite_gradients_and_say_when_the_penalty_is_off(groups, inactive, identical):
    y, a = np.divmod(groups, 2)
    features = FEATURES[: len(y)] * (not identical)
    for method in set(METHODS) - {"linear_probe"}:
        batch = make_batch(features, LOGITS[: len(y)], y, a)
        loss, active = run(method, batch)
        assert active == (method not in inactive), method
        if loss is not None:
            gradients = torch.autograd.grad(loss, [batch.features, batch.logits], materialize_grads=True)
            assert all(part.isfinite().all() for part in (loss, *gradients)), method
