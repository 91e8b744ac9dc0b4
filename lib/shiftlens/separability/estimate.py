"""m₁ and m₂ from measured runs. The paper's two-run (A.5) and one-run (A.7) fits are special cases."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import chdtrc, chdtri, fdtri, ndtri

from shiftlens import table
from shiftlens.errors import InputError
from shiftlens.groups import Mix
from shiftlens.separability.observations import QUANTITIES, Observations, Use
from shiftlens.separability.profile import M1_SCAN, M2_SCAN_LIMIT, Profile, Region
from shiftlens.theory.prediction import Prediction, predict

Status = Literal["identified", "lower_bound", "several", "unidentified"]

LEVEL = 0.9
_RUNS_IN_SCAN = 200
_INDEPENDENT = 0.01  # |α₊ + α₋ − 1| that whole counts leave in a mix meant to be independent


@dataclass(frozen=True, eq=False)
class Separability:
    """The separabilities that fit some runs, as `estimate_separability` returns them.

    m1, m2: the best fit, for the label and for the attribute. `m2` is None if the runs cannot identify it.
    m1_interval, m2_interval: 90% intervals that span all the solutions. An open upper end is infinite.
    m2_status: "identified", "lower_bound" (any larger value fits too), "several" or "unidentified".
    solutions: every (m₁, m₂) that fits, the best first.
    residuals: a row for each accuracy that was fitted, from 0 to 1: run, quantity, measured, predicted, and
        residual, which is measured less predicted.
    fits: False if the theory misses the runs by more than their noise, and by enough to matter.
    notes: sentences on what the fit supports, and on which run would settle a doubt.
    """

    m1: float
    m2: float | None
    m1_interval: tuple[float, float]
    m2_interval: tuple[float, float]
    m2_status: Status
    solutions: list[tuple[float, float]]
    residuals: pd.DataFrame
    fits: bool
    notes: list[str]

    def predict(self, mix: Mix) -> Prediction:
        """The theory's `Prediction` for `mix` at the best fit. Refused if it needs an unknown m₂."""
        if self.m2 is None and (np.abs(mix.dependence) > _INDEPENDENT).any():
            raise InputError(f"This mix needs m2. {self.notes[0]}")
        return predict(mix, m1=self.m1, m2=self.m2 or 0.0)


def estimate_separability(
    runs: table.Source, *, use: Use = "auto", noise: float | None = None
) -> Separability:
    """Fit m₁ and m₂ to any number of runs of one experiment. Returns a `Separability`.

    runs: a runs table, or its path, with two classes and two attribute values.
    use: which accuracies to fit. "groups" takes the four groups' (the paper's A.7) and "adjusted" their mean
        (A.5). "auto" takes the groups where a run has them, and else its adjusted and worst-group accuracy.
    noise: the standard deviation of an accuracy that has no test count, as in 0.01 for one point. The default
        is 0.001, or 0.003 for whole percents. Scatter beyond it widens the intervals.
    """
    runs = table.read_runs(runs)
    table.require_one_setting(runs)
    observed = Observations.of(runs, use, noise)
    scanned = observed.thinned(_RUNS_IN_SCAN)
    profile = Profile(scanned.misfit)
    region = profile.region(allowance(profile.least_misfit, scanned.size - 2))

    status = _status(region)
    solutions = region.solutions
    if scanned.size < observed.size:
        solutions = [_polished(observed, *solution) for solution in solutions]
    m1, m2 = solutions[0]
    residuals = _residuals(observed, m1, m2)
    misfit_note = _misfit_note(observed, residuals, float(observed.misfit(m1, m2)))
    if status == "unidentified":
        m1, solutions = region.typical_m1, []
    notes = [
        _m2_note(status, region, solutions, observed),
        misfit_note,
        _m1_note(region),
        _noise_note(observed),
    ]
    return Separability(
        m1=m1,
        m2=None if status == "unidentified" else m2,
        m1_interval=(min(m1, region.m1[0]), max(m1, region.m1[1])),
        m2_interval=(min(m2, region.m2[0]), max(m2, region.m2[1])),
        m2_status=status,
        solutions=solutions,
        residuals=residuals,
        fits=not misfit_note,
        notes=[note for note in notes if note],
    )


def allowance(least_misfit: float, spare: int) -> float:
    """How far χ² may rise inside an interval: by the stated noise, or by the scatter if that is more."""
    by_scatter = fdtri(1, spare, LEVEL) * least_misfit / spare if spare > 0 else 0.0
    by_noise = chdtri(1, 1 - LEVEL)
    return float(
        max(by_noise, by_scatter if least_misfit > spare else 0.0, least_misfit if spare <= 0 else 0.0)
    )


def _status(region: Region) -> Status:
    if region.m2 == (0.0, np.inf) and region.connected:
        return "unidentified"
    if len(region.solutions) > 1:
        return "several"
    return "lower_bound" if region.m2[1] == np.inf else "identified"


def _polished(observed: Observations, m1: float, m2: float) -> tuple[float, float]:
    start = np.log1p([m1, m2])
    found = minimize(
        lambda x: observed.misfit(*np.expm1(x)),
        start,
        method="Nelder-Mead",
        bounds=np.log1p([M1_SCAN, (0, M2_SCAN_LIMIT)]),
        options={"xatol": 1e-4, "fatol": np.inf},
    )
    m1, m2 = np.expm1(found.x).tolist()
    return m1, m2


def _residuals(observed: Observations, m1: float, m2: float) -> pd.DataFrame:
    run, quantity = np.nonzero(~np.isnan(observed.measured))
    measured = observed.measured[run, quantity]
    predicted = observed.predicted(m1, m2)[run, quantity]
    return pd.DataFrame(
        {
            "run": run,
            "quantity": np.array(QUANTITIES)[quantity],
            "measured": measured,
            "predicted": predicted,
            "residual": measured - predicted,
        }
    )


def _m2_note(
    status: Status, region: Region, solutions: list[tuple[float, float]], observed: Observations
) -> str:
    remedy = "Add a run at alpha_pos = alpha_neg = {} and beta = 0.5, with its four group accuracies."
    if status == "unidentified":
        independent = (np.abs(observed.mix.dependence) <= _INDEPENDENT).all()
        cause = (
            "the attribute is independent of the label in every run"
            if independent
            else "every value fits these runs"
        )
        return f"m2 cannot be identified: {cause}. {remedy.format(0.95)}"
    if status == "lower_bound":
        return f"m2 is at least {region.m2[0]:.3g}; any larger value fits too. {remedy.format(0.99)}"
    if status == "identified":
        return ""
    zetas = np.array([0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999])
    m1, m2 = np.array(solutions).T[..., None]
    gaps = np.ptp(predict(Mix.typical("spurious_correlation", zetas), m1=m1, m2=m2).adjusted_accuracy, axis=0)
    zeta = zetas[gaps.argmax()]
    listed = " and ".join(f"({m1:.4g}, {m2:.3g})" for m1, m2 in solutions)
    return (
        f"Several (m1, m2) fit these runs: {listed}. Their adjusted accuracies differ by up to "
        f"{100 * gaps.max():.1f} points. {remedy.format(zeta)}"
    )


def _misfit_note(observed: Observations, residuals: pd.DataFrame, misfit: float) -> str:
    """A misfit is reported when it is both beyond the noise and large enough to matter."""
    tolerated = np.where(residuals["quantity"] == "adjusted_accuracy", 0.01, 0.02)
    beyond_noise = chdtrc(max(observed.size - 2, 1), misfit) < 0.01
    if not (beyond_noise and np.mean((residuals["residual"] / tolerated) ** 2) > 1):
        return ""
    worst = residuals.loc[residuals["residual"].abs().idxmax()]
    note = (
        f"The model does not fit: it is off by {100 * residuals['residual'].abs().mean():.1f} points on "
        f"average, and by {100 * abs(worst['residual']):.1f} on {worst['quantity']} of run "
        f"{worst['run'] + 1}. Treat m1 and m2 as rough."
    )
    gaps = np.abs(ndtri(observed.measured[:, :4].clip(0.001, 0.999)) @ [1, -1, 1, -1])
    if not np.isnan(gaps).all() and np.nanmedian(gaps) > 0.3:
        note += f" It needs z00 + z10 = z01 + z11 in probits; the median gap is {np.nanmedian(gaps):.2f}."
    return note


def _m1_note(region: Region) -> str:
    low, high = region.m1
    if high == np.inf:
        return f"m1 is at least {low:.3g}; the runs make too few errors to bound it from above."
    if low == 0:
        return f"m1 is at most {high:.3g}; the runs are consistent with a label that cannot be learned."
    return (
        f"These runs place m1 only between {low:.3g} and {high:.3g}; add a balanced run."
        if high > 1.5 * low
        else ""
    )


def _noise_note(observed: Observations) -> str:
    if observed.assumed_noise is None:
        return ""
    return (
        f"Without n_test_00 … n_test_11, the intervals take an accuracy's noise as "
        f"{100 * observed.assumed_noise:.2g} points, or the scatter of the runs if that is more."
    )
