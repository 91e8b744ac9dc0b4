"""What a calibration's runs cannot support."""

import numpy as np

from shiftlens.forecasting.backtest import Backtest
from shiftlens.forecasting.binary.priors import NETWORK
from shiftlens.forecasting.calibration import Calibration
from shiftlens.forecasting.measurements import Measurements
from shiftlens.forecasting.response import shares_of
from shiftlens.groups import Floats, Groups

_FEW_RUNS = 6
_ONE_MIX = 0.3  # over the root of the number of groups: the least range of a share's square root
_FAR_IN_SIZE = 10
_FAR_IN_MIX = 1.2  # in log shares
_MOST_NAMED = 4  # groups
# Mean errors of AA and WGA, beyond the test set's own noise, from which a fit is poor.
_POOR = np.array([0.025, 0.07])


def some_groups(groups: Groups, chosen: np.ndarray, counts: np.ndarray | None = None) -> str:
    """The names of the first few groups that the mask `chosen` marks, each after its count if given."""
    names = [
        groups.names[group] if counts is None else f"{counts[group]:,.0f} of {groups.names[group]}"
        for group in np.flatnonzero(chosen)
    ]
    others = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {others} more" if others > 0 else "")


def calibration_warnings(calibration: Calibration, fitted: Floats, backtest: Backtest | None) -> list[str]:
    """`fitted` is the forecast at the runs' own counts, for the groups, AA and WGA."""
    runs = calibration.runs
    one_mix = np.ptp(np.sqrt(shares_of(runs.counts)), axis=0).max() < _ONE_MIX / np.sqrt(len(runs.groups))
    test_noise = np.sqrt(fitted[:, :-2] * (1 - fitted[:, :-2]) / runs.test_counts).mean(axis=0)[runs.scored]
    tolerated = np.hypot(_POOR, [test_noise.mean() / np.sqrt(len(test_noise)), test_noise.max()])
    errors = np.ma.masked_invalid(np.abs(fitted - runs.accuracy))[runs.larger_half].mean(axis=0)
    errors = np.r_[errors[:-2].filled(0).mean(), errors[-2:].filled(0)]
    missed = [backtest.adjusted_error, backtest.worst_group_error] if backtest else [0, 0]

    faults = []
    if len(runs) < _FEW_RUNS:
        faults.append(f"With fewer than {_FEW_RUNS} runs, the forecast rests largely on its priors.")
    if backtest is None:
        faults.append(
            f"The runs have one size only (about {np.median(runs.sizes):,.0f} samples), so the worth of more "
            "data is assumed, not measured, and there is no back-test."
        )
    if one_mix:
        faults.append(
            "The runs have one mix only, so the effect of changing the mix is assumed, not measured."
        )
    if (excess := errors / tolerated[[1, 0, 1]]).max() > 1:
        name = ["a group's accuracy", "AA", "WGA"][excess.argmax()]
        error = errors[excess.argmax()]
        faults.append(
            f"The fit is poor: it misses {name} in the larger runs by {100 * error:.1f} points on average."
        )
    elif backtest and backtest.coverage < 0.7 and (missed > tolerated).any():
        faults.append("The back-test is poor, so the intervals have been widened.")
    if calibration.is_flat:
        faults.insert(0, "These runs show no gain from data: no group improves with its count or the total.")
    return faults + _gaps_in(runs)


def _gaps_in(runs: Measurements) -> list[str]:
    notes = []
    classes = len(runs.groups.classes)
    if classes and np.quantile(np.nan_to_num(runs.summaries[:, 0], nan=1), 0.9) < 1 / classes + 0.04:
        notes.append(f"The runs are near chance: guessing gives an adjusted accuracy of {1 / classes:.0%}.")
    if not runs.scored.all():
        notes.append(
            f"No run measured {some_groups(runs.groups, ~runs.scored)}, so AA, WGA and overall accuracy are "
            "over the other groups. Label evaluation samples there."
        )
    if runs.filled_in.any():
        notes.append(
            f"No run measured {some_groups(runs.groups, runs.filled_in)}, so its accuracy comes from the "
            "theory alone. Label evaluation samples there."
        )
    if runs.summarised.all():
        notes.append(
            "The runs give no accuracy by group, so differences between the groups come from the theory "
            "alone. Add acc_00 … acc_11."
        )
    return notes


def far_runs(runs: Measurements, summary: Floats, names: list[str]) -> list[str]:
    """A sentence for each of the last few runs whose AA or WGA is far outside its interval."""
    forecast, low, high = summary[..., -2:]
    error = runs.summaries - forecast
    excess = np.nan_to_num(
        np.abs(error) / np.maximum(2 * np.where(error > 0, high - forecast, forecast - low), 0.06)
    )
    excess[:-1] *= runs.larger_half[:-1, None]  # tiny runs scatter widely, and matter little
    outside = (np.abs(error) > 0.12) & ((runs.summaries < low) | (runs.summaries > high))
    excess[-1] = np.maximum(excess[-1], outside[-1])  # the latest run may be the first sign of a change
    far = np.flatnonzero(excess.max(axis=1) >= 1)
    notes = []
    for run in far[-3:]:
        metric = int(excess[run, 1] >= 1)
        notes.append(
            f"{names[run]} ({runs.sizes[run]:,.0f} samples) measured {('an AA', 'a WGA')[metric]} of "
            f"{runs.summaries[run, metric]:.1%}, far from the {forecast[run, metric]:.1%} that the other "
            "runs suggest. Check whether its data or training differed."
        )
    if len(far) > 3:
        notes.append(f"{len(far) - 3} earlier runs are far from the fit too.")
    return notes


def question_warnings(calibration: Calibration, counts: Floats) -> list[str]:
    """Where `counts`, of shape (sets, groups), lie far outside the runs."""
    runs = calibration.runs
    sizes = counts.sum(axis=1)
    warnings = []
    if (ratio := sizes.max() / runs.sizes.max()) > _FAR_IN_SIZE * 1.05:
        warnings.append(
            f"{sizes.max():,.0f} samples is {ratio:,.0f} times the largest run, and forecasts are "
            f"validated up to {_FAR_IN_SIZE} times."
        )
    if (ratio := runs.sizes.min() / sizes.min()) > _FAR_IN_SIZE:
        warnings.append(f"The smallest run is {ratio:,.0f} times these {sizes.min():,.0f} samples.")
    known = _log_shares(runs.counts)
    distance = np.sqrt([((row - known) ** 2).mean(axis=-1).min() for row in _log_shares(counts)])
    if distance.max() > _FAR_IN_MIX:
        farthest = counts[distance.argmax()]
        gaps = np.abs(shares_of(farthest) - shares_of(runs.counts).mean(axis=0))
        most_unusual = np.argsort(-gaps).argsort() < _MOST_NAMED
        listed = some_groups(runs.groups, most_unusual, farthest)
        warnings.append(f"No run has a mix like {listed}, among {farthest.sum():,.0f} samples.")
    return warnings


def weight_warnings(calibration: Calibration) -> list[str]:
    """For a forecast with weights."""
    if calibration.runs.vary_weights or calibration.is_flat:
        return []
    warning = "The runs do not vary weights, so their effect is assumed, not measured."
    if calibration.model.kinds[0] == NETWORK:
        warning += " These runs look like a network's, which gains less if it is trained to fit every sample."
    return [warning]


def _log_shares(counts: Floats) -> Floats:
    return np.log(shares_of(counts) + 0.04 / counts.shape[-1])
