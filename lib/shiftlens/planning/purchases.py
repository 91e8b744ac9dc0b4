"""The one table of purchases: the best mix for each spend on a fixed ladder, with its forecast.

It depends on no budget or target. Those only filter it, so their answers cannot contradict each other.
A mix is a row of logs: each offer's share, and last how many times the smallest group a pool may fill any.
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import pandas as pd

from shiftlens.groups import Floats
from shiftlens.planning.offers import LEAST_ORDER, Offers
from shiftlens.planning.outlook import Outlook

# The groups are filled towards shares of count^a · cost^−b · error^c, for each of these a, b and c.
_EXPONENTS = np.array(list(product((0, 0.35, 0.7, 1), (0, -0.5, -1), (0, 1, 2))))
_TILTS = (0.6, 0.4, 0.25, 0.15, 0.1)  # SDs of the random changes to the best mix, in successive rounds
_TRIES = 10  # in each round
_MOST_TO_TILT = 12  # offers; with more, random changes find nothing
_FIRST, _LAST = 14.0, -28.0  # log shares of an offer that is used before all others, or after them
_KEEP = (20.0, 1.5, 0.5)  # the first keeps every sample that a pool's labels find
_WORTH_DISCARDING = 0.005  # of accuracy
# Spends have these digits, so a round budget is on the ladder, and any other at most 5% above a step.
_DIGITS = np.r_[100:200:5, 200:500:10, 500:1000:20]


@dataclass(frozen=True, eq=False)
class Purchases:
    """A row for each purchase. `expected` has a column for the metric, and one for each floor."""

    units: Floats  # of each offer
    added: Floats  # samples of each group
    spend: Floats
    expected: pd.DataFrame

    @classmethod
    def of(
        cls, outlook: Outlook, offers: Offers, have: Floats, metric: str, floors: dict[str, float]
    ) -> Self:
        """In the order of their spend. The first is to buy nothing."""
        metrics = list(dict.fromkeys([metric, *floors]))

        def best(mixes: Floats, spends: Floats) -> Floats:
            """For each spend, the best of its `mixes`, which are (spends, tries, offers + 1)."""
            units, added = _bought(
                offers, have, mixes.reshape(-1, mixes.shape[-1]), spends.repeat(mixes.shape[1])
            )
            counts, inverse = np.unique(have + added, axis=0, return_inverse=True)
            expected = outlook.expected(counts, metrics).iloc[inverse]
            discards = (offers.added(units) - added).sum(axis=1) > 0.5
            missed = shortfall(expected, floors)
            value = np.where(missed > 0, -missed, expected[metric] - _WORTH_DISCARDING * discards)
            return mixes[np.arange(len(spends)), value.reshape(len(spends), -1).argmax(axis=1)]

        units, added = np.zeros((1, len(offers.cost))), np.zeros((1, len(have)))
        if len(rungs := _doubling_spends(offers)):
            usual = _usual_mixes(outlook, offers, have)
            mixes = best(np.tile(usual, (len(rungs), 1, 1)), rungs)
            for tilts in _tilts(offers):
                mixes = best(mixes[:, None] + tilts, rungs)
            # Between two rungs, the mix of either may be the better.
            spends = _all_spends(rungs)
            above = np.searchsorted(rungs, spends)
            mixes = best(np.stack([mixes[np.maximum(above - 1, 0)], mixes[above]], axis=1), spends)
            bought, found = _bought(offers, have, mixes, spends)
            units, first = np.unique(np.vstack([units, bought]), axis=0, return_index=True)
            order = np.argsort(units @ offers.cost, kind="stable")
            units = units[order]
            added = np.vstack([added, found])[first[order]]
        return cls(units, added, units @ offers.cost, outlook.expected(have + added, metrics))


def shortfall(expected: pd.DataFrame, floors: dict[str, float]) -> Floats:
    """By how much each row misses the floors; 0 if it keeps them."""
    missed = np.zeros(len(expected))
    for name, floor in floors.items():
        missed += np.maximum(floor - expected[name].to_numpy(), 0)
    return missed


def _doubling_spends(offers: Offers) -> Floats:
    """From the least order to all that is on offer. As powers of two, an unused offer does not move them."""
    is_open = offers.limit >= LEAST_ORDER
    if not is_open.any():
        return np.empty(0)
    least, most = np.log2(LEAST_ORDER * offers.cost[is_open].min()), np.log2(offers.limit @ offers.cost)
    return 2.0 ** np.arange(math.floor(least), math.ceil(most) + 1)


def _all_spends(rungs: Floats) -> Floats:
    powers = range(int(np.log10(rungs[0])) - 3, int(np.log10(rungs[-1])) + 1)
    spends = np.array([float(f"{digits}e{power}") for power in powers for digits in _DIGITS])
    return np.r_[spends[(rungs[0] <= spends) & (spends < rungs[-1])], rungs[-1]]


def _usual_mixes(outlook: Outlook, offers: Offers, have: Floats) -> Floats:
    n_groups = offers.first_pool
    n_pools = len(offers.pools)
    mixes = []
    if n_groups:
        accuracy = outlook.table(have[None]).iloc[0, :n_groups].fillna(1).to_numpy()
        logs = np.log(np.array([have + 1, offers.cost[:n_groups], 1.02 - accuracy]))
        for shares in _EXPONENTS @ (logs - logs.max(axis=1, keepdims=True)):
            mixes.append(np.r_[shares - shares.max(), np.full(n_pools, _LAST), _KEEP[0]])
    for pool, share, keep in product(range(n_pools), (_FIRST, 0), _KEEP):
        mixes.append(np.r_[np.zeros(n_groups), np.where(np.arange(n_pools) == pool, share, _LAST), keep])
    return np.unique(np.round(mixes, 9), axis=0)


def _tilts(offers: Offers) -> list[Floats]:
    """Fixed random changes to a mix, for each round. The first of a round is none."""
    if offers.first_pool > _MOST_TO_TILT:
        return []
    # Drawn an offer at a time, so that a further pool leaves those of the groups as they are.
    tilts = np.random.default_rng(0).normal(size=(len(offers.cost) + 1, len(_TILTS), _TRIES))
    tilts[..., 0] = 0
    return [scale * tilts[:, turn].T for turn, scale in enumerate(_TILTS)]


def _bought(offers: Offers, have: Floats, mixes: Floats, spends: Floats) -> tuple[Floats, Floats]:
    """For each mix and its spend, the units of each offer, and the samples of each group that are kept."""
    units = offers.fill(have, np.exp(mixes[:, :-1]), spends)
    counts = have + offers.added(units)
    from_pools = offers.from_pools(units)
    is_found = offers.rates.any(axis=0)
    most = np.exp(mixes[:, -1:]) * (counts[:, is_found].min(axis=1, keepdims=True) + 1)
    return units, offers.added(units) - np.clip(counts - most, 0, from_pools)
