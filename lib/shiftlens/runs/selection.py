"""Narrowing, changing and listing a sweep's runs from the command line."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter

from shiftlens.errors import InputError, unknown_name
from shiftlens.runs.design import Settings
from shiftlens.runs.notebook import identity_of, read_notebook
from shiftlens.runs.records import id_of, read_records
from shiftlens.runs.schedule import make_schedule, shared_settings, summary
from shiftlens.runs.settings import parse_settings, setting_names
from shiftlens.runs.yaml_values import TEXT_KEYS, load_yaml

_FLAG = TypeAdapter(bool)


def adjust(runs: list[Settings], where: Sequence[str], changes: Sequence[str]) -> list[Settings]:
    """Keep the runs that match each NAME=VALUE of `where`, then apply those of `changes`."""
    for name, wanted in map(_assignment, where):
        if not (matching := [run for run in runs if _same(_value(run, name), wanted)]):
            values = ", ".join(list(dict.fromkeys(str(_value(run, name)) for run in runs))[:10])
            raise InputError(f"No run has {name}={wanted}; the sweep has {values}.")
        runs = matching
    changed = dict(map(_assignment, changes))
    return [run | changed for run in runs] if changed else runs


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"Write {text!r} as NAME=VALUE, such as epochs=5.")
    if name not in setting_names():
        raise unknown_name(name, setting_names())
    try:
        return name, value if name in ("data_path", "tag_sheet") else load_yaml(
            value, as_text=name in TEXT_KEYS
        )
    except yaml.YAMLError:
        raise InputError(f"Cannot read the value in {text!r}; write it as in a sweep file.") from None


def _value(run: Settings, name: str) -> Any:
    if name in run or name == "preset":
        return run.get(name)
    settings = parse_settings(run)
    return settings.options.get(name, getattr(settings, name, None))


def _same(first: Any, second: Any) -> bool:
    try:
        if isinstance(first, bool) or isinstance(second, bool):  # a sweep file may say yes
            return _FLAG.validate_python(first) == _FLAG.validate_python(second)
        return first == second or (type(first) is not type(second) and float(first) == float(second))
    except (TypeError, ValueError):
        return first == second


def describe_runs(runs: list[Settings], out: Path | None, notebook: Path | None = None) -> Iterator[str]:
    """The shared settings, then a line for each run. Ids need the data; the rest is listed without it."""
    shared = shared_settings(runs)
    schedule = make_schedule(runs, data_optional=True, notebook_id=identity_of(read_notebook(notebook), out))
    done = {id_of(record) for record in read_records(out)} if out else set()
    yield f"All runs: {summary(shared, {})}"
    for run in schedule.runs:
        yield f"{run.run_id}  {'finished' if run.run_id in done else 'to do':8}  {summary(run.given, shared)}"
    for given in schedule.without_data:
        yield f"{'-':16}  {'no data':8}  {summary(given, shared)}"
    for reason in schedule.unavailable:
        print(f"Not checked against the data: {reason}", file=sys.stderr)
    finished = sum(run.run_id in done for run in schedule.runs)
    yield f"{finished:,} of {len(schedule.runs) + len(schedule.without_data):,} finished."
