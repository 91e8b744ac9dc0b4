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
from shiftlens.forecasting import advice, selection
from shiftlens.forecasting.backtest import Backtest
from shiftlens.forecasting.binary.priors import possible_kinds
from shiftlens.forecasting.calibration import Calibration, quantities
from shiftlens.forecasting.measurements import checked_counts
from shiftlens.forecasting.response import balanced_weights, with_mean_one
from shiftlens.groups import Floats, Groups, Ints, checked
from shiftlens.planning import planner
from shiftlens.planning.objective import Goal, Objective
from shiftlens.planning.offers import ByGroup, Offers, Pool, one_a_group
from shiftlens.planning.plan import Plan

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
    """

    backtest: Backtest | None
    warnings: list[str]
    fitted: pd.DataFrame = field(repr=False)
    _calibration: Calibration = field(repr=False)
    _about: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def groups(self) -> Groups:
        return self._calibration.runs.groups

    @property
    def knows_weights(self) -> bool:
        """Whether the runs vary weights. If not, plans advise none."""
        return self._calibration.runs.vary_weights

    @property
    def learners(self) -> pd.DataFrame:
        """The kinds of learner that explain the runs, with their probabilities and effective parameters."""
        return self._calibration.model.describe()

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
            A table may instead have a row a group, with label, attribute, n and perhaps weight.
        weights: of one sample of each group; only ratios matter. `reweighted` makes the groups' totals equal.
        test_counts: give intervals for a fresh test set of this size, not for that of the runs.
        mix: the groups' counts or shares that overall accuracy is under; by default, those trained on.

        Returns a row a set, with acc_* for each group, adjusted_accuracy, worst_group_accuracy and
        overall_accuracy, from 0 to 1. Each has a 90% interval in `_low` and `_high`.
        """
        rows, given = self._sets(counts, weights, reweighted)
        if test_counts is not None:
            test_counts = checked("test_counts", one_a_group("test_counts", test_counts, self.groups), 1)
        weighted = not np.allclose(given, 1)
        _warn(self.warnings_for(rows) + advice.weight_warnings(self._calibration) * weighted)
        return self._under(mix).table(rows, given, test_counts)

    def plan(
        self,
        have: ByGroup,
        budget: float | None = None,
        *,
        target: float | None = None,
        metric: str = "worst_group_accuracy",
        cost: ByGroup | None = None,
        available: ByGroup | None = None,
        pools: Sequence[Pool] = (),
        mix: ByGroup | None = None,
        min_overall: float | None = None,
        confidence: float | None = None,
    ) -> Plan:
        """Which samples to add to the counts that you `have`, and how to weight them.

        budget, target: the most to spend, or the accuracy from 0 to 1 to reach as cheaply as possible.
        metric: "wga" (the worst group's accuracy), "aa" (the mean over groups) or "overall".
        cost, available: the price of one sample (default 1) and how many there are (default no limit). A key
            names a class, an attribute value or both, as in {"Black": 3, ">50K/Black": 8}.
        pools: unlabelled sources. With them, groups are bought only if `cost` or `available` is given.
        mix: the groups' counts or shares that overall accuracy is under; by default, `have`.
        min_overall: a floor on the forecast of overall accuracy.
        confidence: the chance that one run meets the target, from 0.5 to 0.99. By default the forecast
            meets it, which is a chance of about a half.
        """
        held, goal = self._held(have), Goal.of(budget, target, metric, min_overall, confidence)
        offers = Offers.of(self.groups, held, cost, available, pools)
        held_out = self._about.get("about", {}).get("evaluate_on") == "fold"
        plan = planner.make_plan(self._under(held if mix is None else mix), held, offers, goal, held_out)
        _warn(plan.warnings)
        about = self._about | {"about": self._about.get("about", {}) | {"limits": offers.limits(self.groups)}}
        return replace(plan, calibration_warnings=list(self.warnings), backtest=self.backtest, **about)

    def best_weights(self, have: ByGroup, metric: str = "wga") -> Floats:
        """The weight of one sample of each group that is forecast to do best on the counts you `have`."""
        held = self._held(have)
        offers, goal = Offers.of(self.groups, held, None, 0, ()), Goal.of(0, None, metric)
        objective = Objective(self._under(held), offers, held, goal.column, 0.0)
        return objective.training_set(planner.best_weights(objective))[1]

    def warnings_for(self, counts: Counts) -> list[str]:
        """Why these counts are beyond what the runs support, apart from the calibration's own `warnings`."""
        return advice.question_warnings(self._calibration, self._sets(counts)[0])

    def next_run(self, counts: Counts | None = None, *, have: ByGroup | None = None) -> Ints:
        """The counts of the run that would most sharpen forecasts at `counts`, or at larger sizes.

        It uses no more of a group than you `have`, which by default is the most that any run had.
        """
        question = None if counts is None else self._sets(counts)[0][: max(1, 400 // len(self.groups))]
        return advice.helpful_run(self._calibration, question, None if have is None else self._held(have))

    def __str__(self) -> str:
        sizes = self._calibration.runs.sizes
        span = " to ".join(dict.fromkeys(f"{size:,.0f}" for size in (sizes.min(), sizes.max())))
        lines = [f"Runs fitted: {len(sizes)}, of {span} samples."]
        return "\n".join(lines + [str(self.backtest)] * (self.backtest is not None))

    def _held(self, have: ByGroup) -> Floats:
        return checked_counts("have", one_a_group("have", have, self.groups), self.groups)

    def _under(self, mix: ByGroup | None) -> Calibration:
        shares = None if mix is None else one_a_group("mix", mix, self.groups)
        if shares is not None and not shares[self._calibration.runs.scored].any():
            raise InputError("The mix for overall accuracy needs a share above 0 for some measured group.")
        return replace(self._calibration, mix=shares)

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
    (measured, notes), kinds = selection.to_fit(runs), possible_kinds(runs)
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
        far = advice.far_runs(measured, summary, selection.names_of(runs, measured.rows))
        notes = advice.calibration_warnings(calibration, summary[0], test) + far + notes
    _warn(notes)
    return Forecaster(test, notes, fitted, calibration, selection.about(runs))


def _warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, ForecastWarning, stacklevel=3)
