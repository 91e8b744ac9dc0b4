"""A sweep file: shared settings, grids and random draws in YAML, and the runs that they expand to."""

import math
import re
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any, ClassVar, get_args, get_origin

import numpy as np
import yaml
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from shiftlens import bundled
from shiftlens.errors import InputError, unknown_name
from shiftlens.runs.settings import RunSettings, explained, parse_settings, setting_names
from shiftlens.storage import require_version
from shiftlens.training.methods import search_space
from shiftlens.training.recipe import BUILT_IN

SWEEP_VERSION = 1
MAX_RUNS = 250_000

Settings = dict[str, Any]
MAX_FILE_BYTES = 2_000_000
BUNDLED = bundled.DATA / "sweeps"
# Keys that can hold a path, each with the words that are not one.
_PATH_KEYS = {
    "data_path": (),
    "tag_sheet": (),
    "plugins": (),
    "weights": ("pretrained", "random"),
    "encoder": BUILT_IN,
}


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
        random = np.random.default_rng(self.seed)
        low, high = sorted(self.total)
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


def bundled_sweeps() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.yml"))


def read_sweep(source: str | Path) -> Sweep:
    """The sweep in a YAML file, or a bundled one by name. Paths in a file are relative to that file."""
    path = Path(source).expanduser()
    if not path.is_file():
        if str(source) not in bundled_sweeps():
            raise InputError(
                f"{path.absolute()} is not a file, nor is {source} a bundled sweep; "
                f"those are {', '.join(bundled_sweeps())}."
            )
        path = BUNDLED / f"{source}.yml"
    contents = _read_yaml(path)
    if not isinstance(contents, dict) or not contents.keys() - {"version", "description"}:
        raise InputError(f"{path} must hold YAML keys such as settings and grid.")
    require_version(path, contents.get("version"), SWEEP_VERSION)
    try:
        sweep = Sweep.model_validate(_with_absolute_paths(contents, path.parent))
        sweep.check()
    except ValidationError as error:
        fault = error.errors()[0]["loc"]
        if len(fault) == 1 and fault[0] in setting_names() - set(Range.model_fields):
            raise InputError(f"In {path.name}, {fault[0]} belongs under settings or grid.") from None
        keys = {*Sweep.model_fields, *Range.model_fields, *RandomCounts.model_fields}
        raise InputError(f"{path.name}: {explained(error, keys)}") from None
    return sweep


def _read_yaml(path: Path) -> Any:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES / 1e6:g} MB; describe its runs with a grid.")
    try:
        return load_yaml(path.read_bytes())
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line} is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not YAML text; save it as UTF-8.") from None


def _with_absolute_paths(value: Any, folder: Path, key: str | None = None) -> Any:
    if isinstance(value, dict):
        return {name: _with_absolute_paths(item, folder, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_absolute_paths(item, folder, key) for item in value]
    return absolute_if_path(key, value, folder)


def absolute_if_path(key: str | None, value: Any, folder: Path) -> Any:
    """A setting's value, made absolute if it is a path, so that it means the same to every worker."""
    if key not in _PATH_KEYS or not isinstance(value, str | Path) or value in _PATH_KEYS[key]:
        return value
    path = (folder / Path(value).expanduser()).absolute()
    is_a_name = {"encoder": not (path / "config.json").is_file(), "plugins": path.suffix != ".py"}
    return value if is_a_name.get(key) else str(path)


def _holds_text(kind: Any) -> bool:
    return kind is str or (get_origin(kind) is not dict and any(map(_holds_text, get_args(kind))))


# Keys whose values are names, so that the class 1.10 or True stays as it was typed.
TEXT_KEYS = {"description", "plugins"} | {
    name for name, field in RunSettings.model_fields.items() if _holds_text(field.annotation)
}
_TAG = "tag:yaml.org,2002:"
_PLAIN = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?[0-9]+(_[0-9]+)*|0x[0-9a-fA-F]+",
    "float": r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": "<<",
}


class _Loader(yaml.SafeLoader):
    """Reads plain values as YAML 1.2 does, not 1.1: 010 is ten, and no, 1:30 and 2024-13-45 are text."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        None: [(_TAG + tag, re.compile(f"(?:{pattern})$")) for tag, pattern in _PLAIN.items()]
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen:  # PyYAML would keep the last in silence
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
            if str(key.value) in TEXT_KEYS:
                _keep_as_text(value)
        return node

    def construct_integer(self, node: yaml.ScalarNode) -> int:
        return int(node.value, 16 if "x" in node.value else 10)


_Loader.add_constructor(_TAG + "int", _Loader.construct_integer)


def _keep_as_text(node: yaml.Node | None) -> None:
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _keep_as_text(item)
    elif isinstance(node, yaml.ScalarNode) and node.tag != _TAG + "null":
        node.value = node.value.removeprefix("+") if node.tag == _TAG + "int" else node.value  # one class
        node.tag = _TAG + "str"


def load_yaml(text: str | bytes, as_text: bool = False) -> Any:
    loader = _Loader(text)
    node = loader.get_single_node()
    if as_text:
        _keep_as_text(node)
    try:
        return node and loader.construct_document(node)
    except ValueError as error:  # a value that does not fit its explicit tag
        raise yaml.MarkedYAMLError(problem=str(error)) from None
