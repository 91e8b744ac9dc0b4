"""From a runs table to forecasts and plans: `calibrate`, and the `Forecaster` that it returns."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shiftlens import table
from shiftlens.errors import InputError
from shiftlens.fixing.remedies import Goal
from shiftlens.forecasting import caveats, selection
from shiftlens.forecasting.backtest import Backtest
from shiftlens.forecasting.binary.priors import possible_kinds
from shiftlens.forecasting.calibration import Calibration, quantities
from shiftlens.forecasting.measurements import checked_counts
from shiftlens.groups import Floats, Groups, balanced_weights, checked, with_mean_one
from shiftlens.planning.baseline import OVERALL, Baseline
from shiftlens.planning.offers import ByGroup, Offers, Pool, one_a_group
from shiftlens.planning.plan import Plan, Question
from shiftlens.planning.planner import make_plan

MAX_FORECASTS = 20_000
MAX_FORECAST_CELLS = 500_000  # sets of counts times groups

Counts: TypeAlias = ArrayLike | Mapping[Any, Any] | pd.DataFrame


class ForecastWarning(UserWarning):
    """The runs cannot fully support the question."""


@dataclass(frozen=True, eq=False)
class Forecaster:
    """A model of accuracy, fitted to runs. Numbers by group go in the order of `groups`, or by name.

    backtest: the errors on the larger runs when fitted to the smaller; None if the runs have one size.
    warnings: what the runs cannot support.
    fitted: a row for each run and measured quantity, with run, size, quantity, measured, fitted, low, high.
    about, baseline: the names of the data and the learner, and for a pilot's runs what its fix measured.
    """

    backtest: Backtest | None
    warnings: list[str]
    fitted: pd.DataFrame = field(repr=False)
    _calibration: Calibration = field(repr=False)
    about: dict[str, Any] = field(default_factory=dict, repr=False)
    baseline: Baseline | None = field(default=None, repr=False)

    @property
    def groups(self) -> Groups:
        return self._calibration.runs.groups

    @property
    def kinds(self) -> list[str]:
        """The kinds of learner that explain the runs, the most probable first."""
        return list(self._calibration.model.kinds)

    def forecast(
        self,
        counts: Counts,
        *,
        weights: Counts | None = None,
        test_counts: ByGroup | None = None,
        reweighted: bool = False,
        mix: ByGroup | None = None,
    ) -> pd.DataFrame:
        """What one training run on each set of counts would measure.

        counts: a number for each group, rows of such, or a table with n_* and perhaps weight_* columns.
        weights: of one sample of each group; only ratios matter. `reweighted` makes the groups' totals equal.
        test_counts: give intervals for a fresh test set of this size, not for that of the runs.
        mix: the groups' counts or shares that overall accuracy is under; by default, those trained on.

        Returns a row a set, with acc_* for each group, adjusted_accuracy, worst_group_accuracy and
        overall_accuracy, from 0 to 1. Each has a 90% interval in `_low` and `_high`.
        """
        rows, given = self._sets(counts, weights, reweighted)
        if test_counts is not None:
            test_counts = checked("test_counts", one_a_group("test_counts", test_counts, self.groups), 1)
        _warn(caveats.question_warnings(self._calibration, rows))
        if not np.allclose(given, 1):
            _warn(caveats.weight_warnings(self._calibration))
        return replace(self._calibration, mix=self._mix(mix)).table(rows, given, test_counts)

    def plan(
        self,
        have: ByGroup,
        budget: float | None = None,
        *,
        target: float | None = None,
        metric: str | None = None,
        cost: ByGroup | None = None,
        available: ByGroup | None = None,
        pools: Sequence[Pool] = (),
        mix: ByGroup | None = None,
        min_overall: float | None = None,
        confidence: float | None = None,
    ) -> Plan:
        """Which samples to add to the counts that you `have`.

        budget, target: the most to spend, or the accuracy from 0 to 1 to reach as cheaply as possible.
        metric: "wga" (the worst group's accuracy), "aa" (the mean over groups) or "overall". By default it
            is that of a pilot's fix, or else "wga".
        cost, available: the price of one sample (default 1) and how many there are (default no limit). A key
            names a class, an attribute value or both, as in {"Black": 3, ">50K/Black": 8}.
        pools: unlabelled sources. With them, groups are bought only if `cost` or `available` is given.
        mix: the groups' counts or shares that overall accuracy is under; by default, `have`.
        min_overall: a floor on the forecast of overall accuracy; by default, that of a pilot's fix.
        confidence: the chance that one run meets the target, from 0.5 to 0.99. By default the forecast
            meets it, which is a chance of about a half.
        """
        held = checked_counts("have", one_a_group("have", have, self.groups), self.groups)
        goal = self.baseline.goal if self.baseline else Goal()
        floor = goal.min_overall if min_overall is None else min_overall
        question = Question(budget, target, metric or goal.metric, floor, confidence)
        offers = Offers.of(self.groups, held, cost, available, pools)
        plan = make_plan(self._calibration, self.baseline, held, self._mix(mix), offers, question)
        if plan.remedy and floor != goal.min_overall and plan.free[OVERALL] < floor:
            raise InputError(
                f"The fix of these runs was made without a floor of {floor:.1%}, and breaks it. Plan from "
                "the pilot's own folder, which can make the fix again, or pilot with min_overall."
            )
        _warn(plan.warnings)
        plan = replace(plan, warnings=plan.warnings + self.warnings, backtest=self.backtest, about=self.about)
        if baseline := self.baseline:
            plan = replace(plan, warnings=plan.warnings + baseline.notes, failed_check=baseline.failed_check)
        return plan

    def __str__(self) -> str:
        sizes = self._calibration.runs.sizes
        span = " to ".join(dict.fromkeys(f"{size:,.0f}" for size in (sizes.min(), sizes.max())))
        fitted = f"Runs fitted: {len(sizes)}, of {span} samples."
        return f"{fitted}\n{self.backtest}" if self.backtest else fitted

    def _mix(self, mix: ByGroup | None) -> Floats | None:
        shares = None if mix is None else one_a_group("mix", mix, self.groups)
        if shares is not None and not shares[self._calibration.runs.scored].any():
            raise InputError("The mix for overall accuracy needs a share above 0 for some measured group.")
        return shares

    def _sets(self, counts: Any, weights: Any = None, reweighted: bool = False) -> tuple[Floats, Floats]:
        """Counts and weights, (sets, groups)."""
        groups = self.groups
        if isinstance(counts, pd.Series) and selection.has_count_columns(counts.keys(), groups):
            counts = counts.to_frame().T.infer_objects()
        if isinstance(counts, pd.DataFrame) and selection.has_count_columns(counts.columns, groups):
            counts, listed = selection.counts_and_weights(counts, groups)
            weights = listed if weights is None and not reweighted else weights
        rows = checked_counts("counts", counts, groups).reshape(-1, len(groups))
        if not 0 < len(rows) <= (most := min(MAX_FORECASTS, MAX_FORECAST_CELLS // len(groups))):
            raise InputError(f"Ask for 1 to {most:,} sets of counts at a time; got {len(rows):,}.")
        if weights is None:
            return rows, balanced_weights(rows) if reweighted else np.ones_like(rows)
        given = groups.numbers("weights", weights, default=1).reshape(-1, len(groups))
        if reweighted or len(given) not in (1, len(rows)) or ((given == 0) & (rows > 0)).any():
            raise InputError("Give weights above 0, for all sets of counts or for each, or else reweighted.")
        return rows, np.where(rows > 0, with_mean_one(given, rows), 1)


def calibrate(runs: table.Source, *, backtest: bool = True) -> Forecaster:
    """Fit the forecaster to the runs of one experiment.

    runs: a runs table, as a file, a pilot's folder or a DataFrame. It gives each run's training counts, and
        perhaps weights, and its accuracy by group, for up to 1,000 groups.
    backtest: False is quicker. It skips the checks of the fit, and so never widens the intervals.
    """
    runs = table.read_runs(runs)
    table.require_one_setting(runs)
    measured, notes = selection.to_fit(runs)
    kinds = possible_kinds(runs)
    test = Backtest.of(measured, kinds) if backtest else None
    calibration = replace(Calibration.fit(measured, kinds), widening=test.widening if test else 1.0)
    summary = calibration.summarise(measured.counts, measured.weights)[..., :-1]
    run, quantity = np.nonzero(~np.isnan(measured.accuracy))
    fitted = pd.DataFrame(
        {
            "run": measured.rows[run],
            "size": measured.sizes[run],
            "quantity": np.array(quantities(measured.groups))[quantity],
            "measured": measured.accuracy[run, quantity],
            **dict(zip(("fitted", "low", "high"), summary[:, run, quantity], strict=True)),
        }
    )
    fitted.attrs["names"] = measured.groups.names
    if backtest:
        far = caveats.far_runs(measured, summary, selection.names_of(runs, measured.rows))
        notes = caveats.calibration_warnings(calibration, summary[0], test) + far + notes
    _warn(notes)
    baseline = Baseline.in_runs(runs, measured.groups)
    return Forecaster(test, notes, fitted, calibration, selection.about(runs), baseline)


def _warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, ForecastWarning, stacklevel=3)
