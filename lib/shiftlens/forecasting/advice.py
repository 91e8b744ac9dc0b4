"""What a calibration's runs cannot support, and which further run would help most."""

import numpy as np

from shiftlens.forecasting.backtest import Backtest
from shiftlens.forecasting.ensemble import Ensemble, with_summaries
from shiftlens.forecasting.priors import NETWORK
from shiftlens.groups import Floats, Ints, Mix

_MIXES = np.array(
    [
        *([1, 1, 1, 1], [9, 1, 1, 9], [1, 9, 9, 1], [4, 4, 1, 1], [1, 1, 4, 4]),
        *([24, 8, 1, 8], [8, 24, 8, 1], [1, 8, 24, 8], [8, 1, 8, 24]),
    ]
)
_FEW_RUNS = 6
_ONE_MIX = 0.15  # the range of every group's share, in square roots, below which the runs have one mix
_FAR_IN_SIZE = 10
_FAR_IN_MIX = 1.2  # in log shares
# Mean errors of AA and WGA, beyond the test set's own noise, from which a fit is poor.
_POOR = np.array([0.025, 0.07])


def helpful_run(ensemble: Ensemble, question: Floats | None = None, most: Floats | None = None) -> Ints:
    """The counts whose result would most narrow the forecast of AA and WGA at `question`.

    The question defaults to larger sets of many mixes. The run is at most 4 times the largest so far, and
    within `most` of each group.
    """
    largest = ensemble.runs.sizes.max()
    shares = _MIXES / _MIXES.sum(axis=1, keepdims=True)
    if question is None:
        question = shares * 8 * largest
    else:
        shares = np.vstack([shares, Mix.from_counts(question).shares])
    candidates = np.vstack([shares * largest * factor for factor in (0.25, 1, 4)])
    candidates = np.ceil(candidates).clip(max=np.inf if most is None else np.floor(most))

    tried, asked = ensemble.draw(candidates), ensemble.draw(question)
    seen = _centred(tried.centre + tried.doubt)
    wanted = _centred(with_summaries(asked.centre + asked.doubt)[:, 4:]).reshape(-1, seen.shape[-1])
    wanted /= wanted.std(axis=-1, keepdims=True) + 1e-9
    shared = seen @ wanted.T
    explained = shared * np.linalg.solve(seen @ seen.mT + tried.noise @ tried.noise.mT, shared)
    return candidates[explained.sum(axis=(1, 2)).argmax()].astype(np.int64)


def _centred(draws: Floats) -> Floats:
    return draws - draws.mean(axis=-1, keepdims=True)


def naming(run: Ints) -> str:
    return f"The run that would help most has counts {','.join(map(str, run))}."


def calibration_warnings(ensemble: Ensemble, fitted: Floats, backtest: Backtest | None) -> list[str]:
    """`fitted` is the forecast at the runs' own counts."""
    runs = ensemble.runs
    one_mix = np.ptp(np.sqrt(runs.counts / runs.sizes[:, None]), axis=0).max() < _ONE_MIX
    test_noise = np.sqrt(fitted[:, :4] * (1 - fitted[:, :4]) / runs.test_counts).mean()
    tolerated = np.hypot(_POOR, [test_noise / 2, test_noise])
    errors = np.abs(fitted - runs.accuracy)
    errors = np.nansum(errors, axis=0) / np.maximum((~np.isnan(errors)).sum(axis=0), 1)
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
    if (errors[4:] > tolerated).any() or errors[:4].mean() > tolerated[1]:
        worst = np.argmax(errors / [*[tolerated[1]] * 4, *tolerated])
        name = {4: "AA", 5: "WGA"}.get(int(worst), "a group's accuracy")
        faults.append(
            f"The fit is poor: it misses {name} in the runs by {100 * errors[worst]:.1f} points on average."
        )
    elif backtest and backtest.coverage < 0.7 and (missed > tolerated).any():
        faults.append("The back-test is poor, so the intervals have been widened.")
    if faults:
        # Where the mix is wanting, name a run that needs no more data than the user has trained on.
        faults[-1] += " " + naming(helpful_run(ensemble, most=runs.counts.max(axis=0) if one_mix else None))
    if runs.summarised.all():
        faults.append(
            "The runs give no accuracy by group, so differences between the groups come from the theory "
            "alone. Add acc_00 … acc_11."
        )
    return faults


def question_warnings(ensemble: Ensemble, counts: Floats) -> list[str]:
    """Where `counts`, shape (sets, 4), lie far outside the runs."""
    runs, sizes = ensemble.runs, counts.sum(axis=1)
    warnings = []
    if (ratio := sizes.max() / runs.sizes.max()) > _FAR_IN_SIZE * 1.05:
        halfway = np.ceil(counts[sizes.argmax()] / np.sqrt(ratio)).astype(np.int64)
        warnings.append(
            f"{sizes.max():,.0f} samples is {ratio:,.0f} times the largest run, and forecasts are "
            f"validated up to {_FAR_IN_SIZE} times. {naming(halfway)}"
        )
    if (ratio := runs.sizes.min() / sizes.min()) > _FAR_IN_SIZE:
        smallest = np.ceil(counts[sizes.argmin()]).astype(np.int64)
        warnings.append(
            f"The smallest run is {ratio:,.0f} times these {sizes.min():,.0f} samples. {naming(smallest)}"
        )
    gaps = _log_shares(counts)[:, None] - _log_shares(runs.counts)
    distance = np.sqrt((gaps**2).mean(axis=-1).min(axis=-1))
    if distance.max() > _FAR_IN_MIX:
        far = distance.argmax()
        alike = np.ceil(counts[far] * min(1, runs.sizes.max() / sizes[far])).astype(np.int64)
        warnings.append(f"No run has a mix like {','.join(f'{n:.0f}' for n in counts[far])}. {naming(alike)}")
    return warnings


def reweighting_warnings(ensemble: Ensemble) -> list[str]:
    if ensemble.posteriors[0].learner.kind != NETWORK:
        return []
    return [
        "The forecast for reweighting is validated on linear probes only. These runs look like a network's, "
        "which gains less if it is trained until it fits every sample."
    ]


def _log_shares(counts: Floats) -> Floats:
    return np.log(counts / counts.sum(axis=1, keepdims=True) + 0.01)
