"""Calibrating the finite-sample theory on a user's runs, and forecasting accuracy at new counts."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shiftlens import table
from shiftlens.errors import InputError
from shiftlens.forecasting import advice
from shiftlens.forecasting.backtest import Backtest
from shiftlens.forecasting.ensemble import Ensemble
from shiftlens.forecasting.measurements import OUTCOMES, Measurements, checked_counts, forecast_table
from shiftlens.forecasting.priors import PARAMETERS, possible_kinds
from shiftlens.groups import GROUPS, Ints, checked
from shiftlens.planning.offers import Pool, four_numbers
from shiftlens.planning.plan import Plan
from shiftlens.planning.planner import make_plan

MAX_FITTED_RUNS = 120
MAX_FORECASTS = 20_000

Counts: TypeAlias = ArrayLike | Mapping[str, Any] | pd.DataFrame


class ForecastWarning(UserWarning):
    """The runs cannot fully support the question."""


@dataclass(frozen=True, eq=False)
class Forecaster:
    """What `calibrate` returns.

    `fitted` has a row for each run and measured quantity: run, size, quantity, measured, fitted, low, high.
    """

    backtest: Backtest | None  # None when the runs have one size only
    warnings: list[str]
    fitted: pd.DataFrame = field(repr=False)
    _ensemble: Ensemble = field(repr=False)

    def forecast(
        self, counts: Counts, *, test_counts: ArrayLike | None = None, reweighted: bool = False
    ) -> pd.DataFrame:
        """What one training run on each set of counts would measure, with 90% intervals.

        `counts` is four numbers, rows of four, or a table with n_00 … n_11. The intervals are for the test
        set of the runs, or with `test_counts` for a fresh one of that size by group. `reweighted` gives every
        group the same total weight in the loss.
        """
        counts = _rows_of(counts)
        if test_counts is not None:
            test_counts = checked("test_counts", four_numbers("test_counts", test_counts), 1)
        _warn(self.warnings_for(counts))
        return forecast_table(counts, self._ensemble.summarise(counts, test_counts, reweighted=reweighted))

    def plan(
        self,
        have: ArrayLike | Mapping[str, Any],
        budget: float | None = None,
        *,
        target: float | None = None,
        metric: str = "worst_group_accuracy",
        cost: ArrayLike | Mapping[str, Any] | None = None,
        available: ArrayLike | Mapping[str, Any] | None = None,
        pools: Sequence[Pool] = (),
    ) -> Plan:
        """What to add to the counts you `have`: the best within a `budget`, or the cheapest for a `target`.

        `metric` is "worst_group_accuracy" ("wga") or "adjusted_accuracy" ("aa"). `cost` (default 1) and
        `available` (default unlimited) are for one sample of each group. With `pools`, items are labelled
        from those, and groups can be bought too only if `cost` or `available` is given.
        """
        plan = make_plan(self._ensemble, have, budget, target, metric, cost, available, pools)
        _warn(plan.warnings)
        return plan

    def warnings_for(self, counts: Counts) -> list[str]:
        """Why these counts are beyond what the runs support, apart from the calibration's own `warnings`."""
        return advice.question_warnings(self._ensemble, _rows_of(counts))

    def next_run(self, counts: Counts | None = None) -> Ints:
        """The counts of the run that would most sharpen forecasts at `counts`, or at larger sizes."""
        return advice.helpful_run(self._ensemble, None if counts is None else _rows_of(counts)[:100])

    @property
    def learners(self) -> pd.DataFrame:
        """The kinds of learner that explain the runs, with their probabilities and effective parameters."""
        posteriors = self._ensemble.posteriors
        values = pd.DataFrame([p.learner.parameters(p.coefficients) for p in posteriors], columns=PARAMETERS)
        columns = {
            name.removeprefix("log_"): np.exp(column) if name.startswith("log_") else column
            for name, column in values.items()
        }
        kinds = [p.learner.kind for p in posteriors]
        return pd.DataFrame({"kind": kinds, "probability": self._ensemble.probabilities} | columns)

    def __str__(self) -> str:
        sizes = self._ensemble.runs.sizes
        span = " to ".join(dict.fromkeys(f"{size:,.0f}" for size in (sizes.min(), sizes.max())))
        lines = [f"Runs fitted: {len(sizes)}, of {span} samples."]
        return "\n".join(lines + [str(self.backtest)] * (self.backtest is not None))


def calibrate(runs: table.Source) -> Forecaster:
    """Fit the forecaster to runs of one experiment that say how many samples of each group they had."""
    runs = table.read_runs(runs)
    table.require_one_setting(runs)
    measured, notes = Measurements.of(runs), []
    rows = np.arange(len(measured))
    if len(rows) > MAX_FITTED_RUNS:
        shuffled = np.random.default_rng(0).permutation(rows)
        by_size = shuffled[np.argsort(measured.sizes[shuffled], kind="stable")]
        notes.append(
            f"Only {MAX_FITTED_RUNS} of the {len(rows):,} runs were fitted, spread over their sizes."
        )
        rows = np.sort(by_size[np.linspace(0, len(rows) - 1, MAX_FITTED_RUNS).round().astype(int)])
        measured = measured[rows]

    kinds = possible_kinds(runs)
    backtest = Backtest.of(measured, kinds)
    ensemble = replace(Ensemble.fit(measured, kinds), widening=backtest.widening if backtest else 1.0)
    summary = ensemble.summarise(measured.counts, repeats=measured.repeats)
    run, quantity = np.nonzero(~np.isnan(measured.accuracy))
    fitted = pd.DataFrame(
        {
            "run": rows[run],
            "size": measured.sizes[run],
            "quantity": np.array(OUTCOMES)[quantity],
            "measured": measured.accuracy[run, quantity],
            **dict(zip(("fitted", "low", "high"), summary[:, run, quantity], strict=True)),
        }
    )
    notes = advice.calibration_warnings(ensemble, summary[0], backtest) + notes
    _warn(notes)
    return Forecaster(backtest, notes, fitted, ensemble)


def _rows_of(counts: Counts) -> np.ndarray:
    if isinstance(counts, pd.Series) and set(table.COUNTS) <= set(counts.keys()):
        counts = counts[table.COUNTS].to_numpy()
    elif isinstance(counts, pd.DataFrame) and set(counts) not in (set(GROUPS), set(range(4))):
        counts = table.read_counts(counts)[table.COUNTS].to_numpy(dtype=float)
    rows = checked_counts("counts", counts).reshape(-1, 4)
    if not 0 < len(rows) <= MAX_FORECASTS:
        raise InputError(f"Ask for 1 to {MAX_FORECASTS:,} sets of counts at a time; got {len(rows):,}.")
    return rows


def _warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, ForecastWarning, stacklevel=3)
