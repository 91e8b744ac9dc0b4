"""The runs that one forecaster is fitted to, and how a table is split into such."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import pandas as pd
from numpy.typing import ArrayLike

from shiftlens import table
from shiftlens.forecaster import Forecaster, calibrate
from shiftlens.forecasting.recorded import MANY_GROUP_SETTINGS, SETTINGS, pilot_runs
from shiftlens.groups import Floats, Groups
from shiftlens.pilot.files import folder_of
from shiftlens.pilot.plans import counts_in_hand
from shiftlens.planning.baseline import Baseline
from shiftlens.table.runs import read_datasets

EXAMPLES = {
    name: (SETTINGS | MANY_GROUP_SETTINGS)[name].title
    for name in ("waterbirds", "waterbirds_finetuned", "mnist", "pacs_weighted", "adult_weighted")
}

_LONGEST = 20  # characters of a setting's value in the menu


@dataclass(frozen=True, eq=False)
class Experiment:
    name: str
    runs: pd.DataFrame
    file: str = "chosen_runs.csv"  # the name under which `runs` are downloaded
    in_hand: ArrayLike | None = None  # a pilot's counts
    notes: Sequence[str] = ()  # to show with every plan
    pilot: Path | None = None  # its folder
    part: str = ""  # which of a table's experiments it is

    @property
    def title(self) -> str:
        return f"{self.name} ({self.part})" if self.part else self.name

    @cached_property
    def groups(self) -> Groups:
        return table.groups_of(self.runs)

    @cached_property
    def have(self) -> Floats:
        """What the form starts with: the counts in hand if they are known, or else the largest run's."""
        if self.in_hand is not None:
            return self.groups.numbers("have", self.in_hand)
        if baseline := Baseline.in_runs(self.runs, self.groups):  # a pilot's table, without its folder
            return self.groups.numbers("have", baseline.have)
        counts = table.counts_of(self.runs)
        return counts[counts.sum(axis=1).argmax()]

    @cached_property
    def model(self) -> Forecaster:
        return calibrate(self.runs)

    def split(self) -> dict[str, "Experiment"]:
        """The experiments that these runs are a mixture of, each under a short description."""
        settings = table.settings_in(self.runs)
        parts = table.split_by(self.runs, settings)
        if len(parts) == 1:
            return {"": self}
        telling = _telling(pd.DataFrame([values for values, _ in parts]))
        split = {}
        for number, (values, runs) in enumerate(parts, 1):
            about = [_setting(name, values[name]) for name in telling[:3]]
            count = "1 run" if len(runs) == 1 else f"{len(runs)} runs"
            label = f"{number}. {', '.join([*about, count])}"
            split[label] = replace(self, part=label, runs=runs.reset_index(drop=True))
        return split


@cache
def example(name: str) -> Experiment:
    """Visitors share it, so it is fitted once."""
    return Experiment(EXAMPLES[name], pilot_runs(name), file=f"{name}_runs.csv")


def given_runs(runs: table.Source, have: ArrayLike | None = None, notes: Sequence[str] = ()) -> Experiment:
    """The runs that the app is started with. A pilot brings its own counts."""
    pilot = None
    if isinstance(runs, str | Path) and (in_hand := counts_in_hand(runs)) is not None:
        pilot = folder_of(runs)
        have = in_hand if have is None else have
    return Experiment("Your runs", read_datasets(runs), in_hand=have, notes=notes, pilot=pilot)


def _telling(settings: pd.DataFrame) -> list[str]:
    """The columns that tell more experiments apart than those before them. A hash tells a reader nothing."""
    telling: list[str] = []
    told = 1
    for name in settings.columns.drop("settings_id", errors="ignore"):
        if (distinct := len(settings[[*telling, name]].drop_duplicates())) > told:
            telling = [*telling, name]
            told = distinct
    return telling


def _setting(name: str, value: object) -> str:
    if pd.isna(value):
        return f"no {name}"
    text = str(value) if len(str(value)) <= _LONGEST else "…" + str(value)[1 - _LONGEST :]
    return text if name == "experiment" else f"{name} {text}"
