"""What a model that is trained on some counts will do on new data."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from shiftlens.forecasting.calibration import Calibration, evened, interval
from shiftlens.forecasting.response import Draws
from shiftlens.groups import Floats, balanced_weights
from shiftlens.planning.baseline import AA, OVERALL, RECALL, SPECIFICITY, WGA, Baseline, Figures, floors_of

_LARGE_TEST = 1e6  # samples of a group, which leave no noise of their own
_GROUPS_AT_ONCE = 1000
_SPARE = 0.002  # of accuracy above a floor, since the way along the trade-off is only approximate


@dataclass(frozen=True, eq=False)
class Outlook:
    """With a `baseline`, forecasts start from its `figures`, and the forecaster adds only the difference.

    `mix` weights overall accuracy. By default it is that of the baseline's rows, so one of the two is needed.
    """

    calibration: Calibration
    mix: Floats | None
    baseline: Baseline | None = None
    figures: Figures | None = None

    @cached_property
    def scored(self) -> np.ndarray:
        """The groups that were measured, and so count."""
        return self.calibration.runs.measured if self.figures is None else self.figures.measured.count > 0

    @cached_property
    def shares(self) -> Floats:
        """Each group's share in overall accuracy."""
        mix: ArrayLike | None = self.mix
        if mix is None and self.baseline and self.figures:
            mix = self.baseline.goal.mix or self.figures.rows
        shares = (np.asarray(mix) + 1e-12) * self.scored
        return shares / shares.sum()

    @property
    def metrics(self) -> list[str]:
        return list(self.figures.summary) if self.figures else [WGA, AA, OVERALL]

    def weights(self, counts: Floats) -> Floats:
        """Those that the model is trained with."""
        is_fix = self.baseline and self.figures is self.baseline.after
        return balanced_weights(counts) if is_fix and self.baseline.balanced else np.ones_like(counts)  # type: ignore[union-attr]

    def expected(self, counts: Floats, metrics: Iterable[str]) -> pd.DataFrame:
        """Means over seeds, with a row for each of the `counts` (sets, groups) and a column a metric."""
        parts = []
        for some in _in_parts(counts):
            probit = self._probits(some, doubt=False)[0]
            parts.append([self._metric(probit, name).mean(axis=-1) for name in metrics])
        means = pd.DataFrame(np.hstack(parts).T, columns=list(metrics))
        return (means + self._correction[means.columns]).clip(0, 1)

    def outcomes(self, counts: Floats, metric: str) -> Floats:
        """Draws (sets, draws) of what one run would give, with the doubt about the forecaster."""
        parts = _in_parts(counts)
        drawn = [self._metric(np.add(*self._probits(some, doubt=True)), metric) for some in parts]
        return np.concatenate(drawn) + self._correction[metric]

    def gains(self, have: Floats, grown: Floats, metric: str) -> Floats:
        """Draws of the difference between two runs, which share noise as far as they share samples."""
        counts = np.array([have, grown])
        probit, doubt = self._probits(counts, doubt=True)
        noise = self._draw(counts, doubt=False).noise[1]
        shared = np.sqrt((have + 1) / (grown + 1)).min()
        probit[1] += (shared - 1) * noise + np.sqrt(1 - shared**2) * np.roll(noise, 2, axis=-1)
        before, after = self._metric(probit + doubt, metric)
        return after - before

    def table(self, counts: Floats) -> pd.DataFrame:
        """A row for each set of counts, with each group's accuracy and the metrics, and their intervals."""
        table = (self._modelled(counts) + self._correction).clip(0, 1)
        for name in [*self.calibration.runs.groups.columns("acc"), *self.metrics]:
            table[f"{name}_low"] = np.minimum(table[f"{name}_low"], table[name])
            table[f"{name}_high"] = np.maximum(table[f"{name}_high"], table[name])
        if self.baseline and self.figures:  # adding the correction back may have cost the last digit
            is_assessed = (counts == self.baseline.counts).all(axis=1)
            table.loc[is_assessed, self._assessed.index] = self._assessed.to_numpy()
            for name in (name for name in self.metrics if np.isnan(self._assessed[name])):
                table[[name, f"{name}_low", f"{name}_high"]] = np.nan
        return table

    def _modelled(self, counts: Floats) -> pd.DataFrame:
        def quantities(probit: Floats) -> Floats:
            groups = np.where(self.scored[:, None], ndtr(probit), np.nan)
            return np.hstack([groups, np.stack([self._metric(probit, name) for name in self.metrics], 1)])

        probit, doubt = self._probits(counts, doubt=True)
        values = np.hstack([quantities(probit).mean(axis=-1), *interval(quantities(probit + doubt))])
        names = [*self.calibration.runs.groups.columns("acc"), *self.metrics]
        return pd.DataFrame(values, columns=[name + end for end in ("", "_low", "_high") for name in names])

    @cached_property
    def _assessed(self) -> pd.Series:
        """What the fix itself shows."""
        if self.baseline is None or self.figures is None:
            return pd.Series(dtype=float)
        row = self.figures.row(self.calibration.runs.groups, self.baseline.refitted)
        if self.mix is not None:
            row[OVERALL] = np.nansum(self.shares * self.figures.measured.accuracy)
        return row

    @cached_property
    def _correction(self) -> pd.Series:
        """The assessed figures less the modelled ones. It is small, since both come from the same rows."""
        counts = self.baseline.counts if self.baseline else self.calibration.runs.counts[0]
        modelled = self._modelled(np.array([counts], float)).iloc[0]
        correction = (self._assessed - modelled).reindex(modelled.index)
        for name in self.metrics:
            correction[[f"{name}_low", f"{name}_high"]] = correction[name]
        return correction.fillna(0)

    def _metric(self, probit: Floats, name: str) -> Floats:
        """From probits (sets, groups, draws) to (sets, draws)."""
        if name in (WGA, RECALL):
            return ndtr(probit[:, self._weighting(name) > 0].min(axis=1))
        return self._weighting(name) @ ndtr(probit)

    def _weighting(self, name: str) -> Floats:
        """Each group's part in a metric."""
        is_negative = np.arange(len(self.scored)) < self.calibration.runs.groups.shape[1]
        parts = {OVERALL: self.shares, SPECIFICITY: self.shares * is_negative, RECALL: ~is_negative}
        weighting = self.scored * parts.get(name, 1.0)
        return weighting / weighting.sum()

    def _draw(self, counts: Floats, doubt: bool) -> Draws:
        tested = np.full(counts.shape[1], _LARGE_TEST)
        model = self.calibration.model if self.figures else self.calibration
        return model.draw(counts, self.weights(counts), tested, doubt=doubt)

    def _probits(self, counts: Floats, doubt: bool) -> tuple[Floats, Floats]:
        """Draws (sets, groups, draws) of a run's probits, and apart from them those of the doubt."""
        draws = self._draw(counts, doubt)
        if self.baseline is None or self.figures is None:
            return draws.centre + draws.noise, draws.doubt
        assessed, at_start = self._start
        change = draws.centre - at_start.centre
        probit = assessed + change + self._along_the_trade_off(change.mean(axis=-1))[..., None]
        is_evened = self.figures is self.baseline.after and "offsets" in self.baseline.remedy
        if is_evened and not self._floors:  # the next fix will share out the gains again
            probit = evened(
                probit, counts, np.array(self.baseline.counts), self.calibration.runs.groups, self.scored
            )
        return probit + draws.noise, self.calibration.widening * (draws.doubt - at_start.doubt)

    @cached_property
    def _start(self) -> tuple[Floats, Draws]:
        """Draws (groups, draws) of the assessed probits, and the forecaster's own draws at their counts."""
        assert self.baseline and self.figures
        modelled = self._draw(np.array([self.baseline.counts], float), doubt=True)
        shape = modelled.noise.shape[:0:-1]
        accuracy = np.random.default_rng(0).beta(self.figures.alpha, self.figures.beta, shape)
        return ndtri(accuracy.T.clip(1e-4, 1 - 1e-4)), modelled

    @cached_property
    def _floors(self) -> dict[str, float]:
        return floors_of(self.baseline.goal) if self.baseline else {}

    def _along_the_trade_off(self, change: Floats) -> Floats:
        """How the fix moves the probits (sets, groups), once a `change` leaves it room above its floors."""
        baseline = self.baseline
        if baseline is None or baseline.unbounded is None or self.figures is not baseline.after:
            return 0 * change
        bounded, unbounded = baseline.after, baseline.unbounded
        gained = ndtr(ndtri(bounded.expected) + change) - bounded.expected
        way = np.ones(len(change))
        for name, floor in self._floors.items():
            room = gained @ self._weighting(name) - max(floor + _SPARE - bounded.summary[name], 0)
            way = np.minimum(way, room / max(bounded.summary[name] - unbounded.summary[name], 1e-6))
        return way.clip(0)[:, None] * (ndtri(unbounded.expected) - ndtri(bounded.expected))


def _in_parts(counts: Floats) -> list[Floats]:
    return np.array_split(counts, min(len(counts), counts.size // _GROUPS_AT_ONCE + 1))
