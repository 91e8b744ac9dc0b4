"""Reading a sweep file, which is a short YAML description of many runs."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from shiftlens import bundled
from shiftlens.errors import InputError
from shiftlens.runs.design import SWEEP_VERSION, RandomCounts, Range, Sweep
from shiftlens.runs.settings import explained, setting_names
from shiftlens.runs.yaml_values import load_yaml
from shiftlens.storage import require_version
from shiftlens.training.recipe import BUILT_IN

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


def bundled_sweeps() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.yml"))


def read_sweep(source: str | Path) -> Sweep:
    """From a YAML file, or the name of a bundled sweep. Paths in a file are relative to that file."""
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
