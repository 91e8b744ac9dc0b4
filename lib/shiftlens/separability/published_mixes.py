"""Mixes from the separability paper, with m₁ and m₂ fitted to its published results for ERM on ResNet-50."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import pandas as pd

from shiftlens import bundled
from shiftlens.groups import SHIFTS, Mix
from shiftlens.separability.estimate import Separability, estimate_separability
from shiftlens.table import mix_of, read_runs, select
from shiftlens.theory.prediction import predict

BENCHMARKS = ("Waterbirds", "CelebA", "MetaShift")
ZETA = 0.9

_PUBLISHED = bundled.DATA / "published"
_MODEL = {"encoder": "resnet50", "method": "erm"}


@dataclass(frozen=True)
class Preset:
    """A mix of the paper with its published accuracies (0 to 1), and the m₁ and m₂ fitted to them."""

    settings: dict[str, float]  # alpha_pos, alpha_neg, beta, m1 and m2
    classes: tuple[str, str]
    attributes: tuple[str, str]
    source: str
    published: dict[str, float]  # by metric
    fitted_to: str
    m2_at_least: float | None = None  # set where the figures put no upper limit on m₂

    @cached_property
    def theory(self) -> dict[str, float]:
        """The theory's counterparts of `published`."""
        rates = {name: value for name, value in self.settings.items() if name not in ("m1", "m2")}
        prediction = predict(Mix(**rates), m1=self.settings["m1"], m2=self.settings["m2"])
        return {metric: float(getattr(prediction, metric)) for metric in self.published}

    @property
    def miss(self) -> float:
        """The largest gap between `theory` and `published`."""
        return max(abs(value - self.published[metric]) for metric, value in self.theory.items())


@cache
def presets() -> dict[str, Preset]:
    """The three benchmarks, then balanced data and the three typical shifts on Waterbirds-ζ."""
    return {**{name: _benchmark(name) for name in BENCHMARKS}, **_typical_shifts()}


def _benchmark(name: str) -> Preset:
    run = _runs("benchmarks", name.lower())
    fit = estimate_separability(run)
    return Preset(
        _settings(run, fit),
        *_names(name.lower()),
        source=f"{name}, ERM on ResNet-50",
        published=run[["adjusted_accuracy", "worst_group_accuracy"]].iloc[0].to_dict(),
        fitted_to="these two figures",
        m2_at_least=fit.m2_interval[0] if fit.m2_status == "lower_bound" else None,
    )


def _typical_shifts() -> dict[str, Preset]:
    runs = _runs("zeta", "waterbirds_zeta")
    spurious = select(runs, {"shift": "spurious_correlation"})
    fit = estimate_separability(spurious[spurious.zeta.isin([0.5, ZETA])])
    chosen = {"Balanced": select(spurious, {"zeta": 0.5})}
    chosen |= {_title(shift): select(runs, {"shift": shift, "zeta": ZETA}) for shift in SHIFTS}
    return {
        name: Preset(
            _settings(run, fit),
            *_names("waterbirds"),
            source=f"Waterbirds-ζ at ζ = {run.zeta.item():g}, ERM on ResNet-50",
            published={"adjusted_accuracy": run.adjusted_accuracy.item()},
            fitted_to=f"the AA of balanced data and of spurious correlation at ζ = {ZETA}",
        )
        for name, run in chosen.items()
    }


def _title(shift: str) -> str:
    return shift.replace("under_", "under-").replace("_", " ").capitalize()


def _runs(table: str, dataset: str) -> pd.DataFrame:
    return select(read_runs(_PUBLISHED / f"separability_{table}.csv"), {"dataset": dataset, **_MODEL})


def _names(dataset: str) -> tuple[tuple[str, str], tuple[str, str]]:
    row = pd.read_csv(_PUBLISHED / "separability_datasets.csv", index_col="dataset").loc[dataset]
    y0, y1, a0, a1 = (
        row[column].removesuffix(" BG").lower()
        for column in ("label_0", "label_1", "attribute_0", "attribute_1")
    )
    return (y0, y1), (a0, a1)


def _settings(run: pd.DataFrame, fit: Separability) -> dict[str, float]:
    """Rounded to what a person would type, which moves no accuracy by a tenth of a point."""
    mix = mix_of(run)[0]
    exact: dict[str, Any] = {"alpha_pos": mix.alpha_pos, "alpha_neg": mix.alpha_neg, "beta": mix.beta}
    exact |= {"m1": fit.m1, "m2": fit.m2}
    return {name: float(f"{value:.4g}") for name, value in exact.items()}
