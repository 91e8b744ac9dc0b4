"""What a pilot's folder remembers between rounds: the data in hand, the rows used, and a saved plan."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from pydantic_core import to_json

from shiftlens.errors import InputError
from shiftlens.groups import Groups, Ints
from shiftlens.planning.plan import Plan
from shiftlens.storage import replacing, require_version

VERSION = 1
STATE, PLAN = "pilot.json", "plan.json"


def counts_in_hand(folder: str | Path) -> Ints | None:
    """The samples of each group that the user had at the latest pilot; None if `folder` is no pilot's.

    `folder` may also be the path of a pilot's runs.csv.
    """
    state = read(_own(folder) / STATE)
    return np.array(state["have"]) if state else None


def notes_of(folder: str | Path) -> list[str]:
    """What the latest pilot found that a plan's reader should know, as sentences."""
    return read(_own(folder) / STATE).get("notes", [])


def save_plan(plan: Plan, folder: str | Path) -> Path:
    """Keep `plan` with its pilot, which checks it when it next runs on grown data. Returns the file."""
    folder = _own(folder)
    state = read(folder / STATE)
    if not state:
        raise InputError(
            f"A plan is saved with its pilot, and {folder} has no {STATE}. Run a pilot into it first."
        )
    if plan.groups != Groups(**state["groups"]):
        raise InputError(f"This plan is for other groups than the pilot in {folder}; save it with its own.")
    kept = {name: np.asarray(getattr(plan, name)).tolist() for name in ("have", "add", "weights", "metric")}
    about = {"summary": str(plan), "groups": plan.groups.names, "pools": state["pools"]}
    write(folder / PLAN, about | kept | {"forecast": plan.forecast.to_dict()})
    return folder / PLAN


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    (folder / "runs" / ".locks").mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "runs" / ".locks" / "pilot").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another pilot or import is at work in {folder}; wait for it to end.") from None
    with lock:
        yield


def read(path: Path) -> dict[str, Any]:
    """One of the folder's JSON files; empty if it does not exist."""
    if not path.is_file():
        return {}
    try:
        stored = json.loads(path.read_bytes())
        version = stored["version"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or not a pilot's; move it away or use a new folder.") from None
    require_version(path, version, VERSION)
    return stored


def write(path: Path, values: dict[str, Any]) -> None:
    with replacing(path) as partial:
        partial.write_bytes(to_json({"version": VERSION} | values, inf_nan_mode="null"))


def _own(folder: str | Path) -> Path:
    path = Path(folder).expanduser()
    return path.parent if path.name == "runs.csv" else path
