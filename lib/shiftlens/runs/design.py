"""A sweep's design: shared settings, grids and random draws, and the runs that they expand to."""

import math
import warnings
from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

from shiftlens.errors import InputError, unknown_name
from shiftlens.runs.settings import parse_settings, setting_names
from shiftlens.training.methods import search_space

SWEEP_VERSION = 1
MAX_RUNS = 250_000

Settings = dict[str, Any]


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Range(_Strict):
    """`count` evenly spaced values that include both ends."""

    start: float
    stop: float
    count: PositiveInt

    def __len__(self) -> int:
        return min(self.count, 10**18)

    def values(self) -> list[float]:
        return [float(f"{value:.12g}") for value in np.linspace(self.start, self.stop, self.count)]


class RandomCounts(_Strict):
    """Training sets with log-uniform totals and Dirichlet shares, each with a seed of its own."""

    count: PositiveInt
    total: tuple[PositiveInt, PositiveInt]
    available: Annotated[list[PositiveInt], Field(min_length=2)] | None = None
    minimum: PositiveInt = 2  # of each group
    concentration: Annotated[float, Field(gt=0)] = 1.0  # larger gives more even mixes
    seed: NonNegativeInt = 0

    def __len__(self) -> int:
        return min(self.count, 10**18)

    def values(self) -> list[Settings]:
        random, (low, high) = np.random.default_rng(self.seed), sorted(self.total)
        available = np.array(self.available or [high] * 4)
        runs = []
        for index in range(self.count):
            total = round(math.exp(random.uniform(math.log(low), math.log(high))))
            shares = random.dirichlet([self.concentration] * len(available), size=5000)
            counts = random.multinomial(total, shares)
            possible = counts[((counts >= self.minimum) & (counts <= available)).all(axis=1)]
            if not len(possible):
                raise InputError(
                    f"random_counts found no mix of {total} samples within minimum and available; "
                    "change total or those limits."
                )
            runs.append({"counts": possible[0].tolist(), "seed": self.seed * 1000 + index})
        return runs


class Part(_Strict):
    """Every combination of one of `runs`, one point of `grid` and one of `random_counts`, over `settings`."""

    settings: Settings = {}
    runs: list[Settings] = [{}]
    grid: dict[str, Any] = {}
    random_counts: RandomCounts | None = None
    search: PositiveInt = 1  # candidates to try for each method, its defaults first

    def axes(self) -> dict[str, list[Any] | Range]:
        for name, axis in self.grid.items():
            if not isinstance(axis, list | dict) or not axis:
                raise InputError(f"grid.{name} must be a list of values or {{start, stop, count}}.")
        return {name: Range(**axis) if isinstance(axis, dict) else axis for name, axis in self.grid.items()}

    def size(self) -> int:
        sizes = [len(self.runs), *map(len, self.axes().values()), len(self.random_counts or [{}])]
        return math.prod(sizes) * self.search

    def expand(self, inherited: Settings) -> Iterator[Settings]:
        axes = {
            name: axis.values() if isinstance(axis, Range) else axis for name, axis in self.axes().items()
        }
        if twice := set(axes) & {name for run in self.runs for name in run}:
            raise InputError(f"{twice.pop()} is in both grid and runs; keep one.")
        draws = self.random_counts.values() if self.random_counts else [{}]
        for name in sorted(draws[0].keys() & (inherited | self.settings).keys()):
            warnings.warn(
                f"settings.{name} has no effect, since random_counts gives each run its own seed and counts. "
                "For other draws, put a seed inside random_counts.",
                stacklevel=2,
            )
        for run, draw, point in product(self.runs, draws, product(*axes.values())):
            given = inherited | self.settings | draw | run | dict(zip(axes, point, strict=True))
            yield from _candidates(given, self.search)


class Sweep(Part):
    """A sweep file's contents. Each of `parts` adds runs of its own, and inherits `settings`."""

    version: int = SWEEP_VERSION
    description: str = ""
    plugins: list[str] = []
    parts: list[Part] = []

    def _parts(self) -> list[Part]:
        has_own_runs = self.model_fields_set & {"runs", "grid", "random_counts", "search"}
        if self.parts and has_own_runs:
            raise InputError(
                f"A sweep with parts cannot also have {has_own_runs.pop()}; move it into a part."
            )
        return self.parts or [self]

    def check(self) -> None:
        if (size := sum(part.size() for part in self._parts())) > MAX_RUNS:
            raise InputError(
                f"This sweep has {size:,} runs, and the limit is {MAX_RUNS:,}; use a coarser grid."
            )
        if not size:
            raise InputError("This sweep has no runs; remove the empty `runs` or fill it.")

    def all_runs(self) -> list[Settings]:
        """The given settings of each run. Call `import_plugins(sweep.plugins)` first."""
        self.check()
        runs = [run for part in self._parts() for run in part.expand(self.settings)]
        if unknown := {name for run in runs for name in run} - setting_names():
            raise unknown_name(min(unknown), setting_names())
        return runs


def _candidates(given: Settings, budget: int) -> list[Settings]:
    """The method's defaults, then distinct draws from its search space. A given setting is not searched."""
    if budget == 1:
        return [given]
    run = parse_settings(given)
    space = {name: values for name, values in search_space(run.method).items() if name not in given}
    default = {name: run.options.get(name, getattr(run, name, None)) for name in space}
    points = [dict(zip(space, point, strict=True)) for point in product(*space.values())]
    others = [points[i] for i in np.random.default_rng(0).permutation(len(points)) if points[i] != default]
    if len(others) + 1 < budget and not run.is_probe:
        raise InputError(
            f"search asks for {budget} candidates, but {run.method} has only {len(others) + 1}; "
            "lower it, or fix fewer settings."
        )
    return [given, *(given | point for point in others[: budget - 1])]
