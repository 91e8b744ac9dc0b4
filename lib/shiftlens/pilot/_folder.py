"""What a pilot's folder remembers between calls, and the migration of what the last release stored."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from shiftlens.errors import InputError
from shiftlens.groups import Groups, Ints
from shiftlens.planning.plan import Plan
from shiftlens.storage import _write_npz, digest, replacing, require_version

VERSION, ARRAYS_VERSION = 2, 1
STATE, PLAN, CHECKS = "pilot.json", "plan.json", "checks.json"

Columns = dict[str, Any]  # what all the runs of one learner share in the runs table
Stored = TypeVar("Stored", bound=BaseModel)


class Study(BaseModel):
    """All that was piloted on one set of evaluation rows. A pool is the rows that a call could train on.

    `evaluation`, `truth` and the pools are the names of files in `rows/`.
    """

    classes: tuple[str, ...]
    attributes: tuple[str, ...]
    features: tuple[str, ...]
    width: int  # of the first call's features, so that a new category leaves the probe's penalty alone
    evaluation: str  # the rows that were chosen
    evaluated_on: str
    truth: str  # those rows as they are now; it equals `evaluation` until one changes
    pool: str = ""
    rounds: dict[str, int] = {}  # of each pool
    size: int = 0  # the pool's rows and the evaluation rows
    have: list[int] = []
    learners: list[Columns] = []  # of the latest call
    rivals: list[Columns] = []  # earlier ones with other encoders, which stay in the table to be compared
    released: dict[str, str] = {}  # the first release's settings_id for each of ours, and its "pool"
    numeric: tuple[str, ...] | None = None  # the features that held numbers at first
    has_other_digits: bool = False  # in the latest data
    begun_in: int = VERSION

    @property
    def groups(self) -> Groups:
        return Groups(self.classes, self.attributes)

    @property
    def name(self) -> str:
        """The same evaluation rows may serve two studies, whose other rows have other groups."""
        return digest([self.evaluation, sorted(self.features), self.classes, self.attributes])

    @property
    def round(self) -> int:
        return self.rounds.get(self.pool, 0)


class State(BaseModel):
    studies: list[Study]  # runs.csv shows the last
    notes: list[str] = []

    @classmethod
    def of(cls, out: Path) -> Self:
        if not (stored := read(out / STATE)):
            return cls(studies=[])
        if stored["version"] == 1:
            stored = {"studies": [_first_study(stored, out)], "notes": stored.get("notes", [])}
        return parsed(cls, stored, out / STATE)

    def save(self, out: Path) -> None:
        write(out / STATE, self.model_dump())


def _first_study(stored: dict[str, Any], out: Path) -> dict[str, Any]:
    """Version 1 kept one study, with every pool that it had `seen`, and the `pools` inside the latest."""
    try:
        rounds = {pool: n for pools in ("seen", "pools") for n, pool in enumerate(stored[pools], start=1)}
        pool, evaluation = stored["pools"][-1], stored["evaluation"]
        added = stored["groups"] | {"truth": evaluation, "pool": pool, "rounds": rounds, "begun_in": 1}
    except (KeyError, IndexError, TypeError):
        raise _damaged(out / STATE) from None
    return stored | added | {"size": len(read_keys(out, pool)) + len(read_keys(out, evaluation))}


class SavedPlan(BaseModel):
    summary: str
    groups: list[str]
    have: list[float]
    add: list[int]
    weights: list[float]
    metric: str
    forecast: dict[str, Any]
    in_hand: int | None = None  # the pilot's samples when it was saved, whatever `have` the plan was given
    mix: list[float] | None = None  # that overall accuracy is under; by default, `have`
    runs: list[str] = []  # that it was made from
    pools: list[str] = []  # what version 1 stored in place of the runs

    @classmethod
    def of(cls, out: Path) -> Self | None:
        return parsed(cls, stored, out / PLAN) if (stored := read(out / PLAN)) else None

    def is_due(self, have: Ints) -> bool:
        """Whether anything has been collected since."""
        return bool(have.sum() > (sum(self.have) if self.in_hand is None else self.in_hand))


def counts_in_hand(folder: str | Path) -> Ints | None:
    """The samples of each group that the user had at the latest pilot; None if `folder` is no pilot's.

    `folder` may also be the path of a pilot's runs.csv.
    """
    stored = read(_own(folder) / STATE)
    studies = stored.get("studies", [stored])  # version 1 is one study
    return np.array(studies[-1]["have"]) if stored and studies else None


def notes_of(folder: str | Path) -> list[str]:
    """What the latest pilot found that a plan's reader should know, as sentences."""
    return read(_own(folder) / STATE).get("notes", [])


def save_plan(plan: Plan, folder: str | Path, runs: Sequence[str] | None = None) -> Path:
    """Keep `plan` with its pilot, which checks it when it next runs on grown data. Returns the file.

    `runs` are the ids of the runs that it was made from, if not all of the pilot's.
    """
    folder = _own(folder)
    if not (studies := State.of(folder).studies):
        raise InputError(
            f"A plan is saved with its pilot, and {folder} has no {STATE}. Run a pilot into it first."
        )
    if plan.groups != (study := studies[-1]).groups:
        raise InputError(f"This plan is for other groups than the pilot in {folder}; save it with its own.")
    saved = SavedPlan(
        **{
            name: np.asarray(getattr(plan, name)).tolist()
            for name in ("have", "add", "weights", "metric", "mix")
        },
        summary=str(plan),
        groups=plan.groups.names,
        forecast=plan.forecast.to_dict(),
        in_hand=sum(study.have),
        runs=list(runs or ()),
        pools=[] if runs else [pool for pool, number in study.rounds.items() if number <= study.round],
    )
    write(folder / PLAN, saved.model_dump())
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
        raise _damaged(path) from None
    require_version(path, version, VERSION)
    return stored


def parsed(kind: type[Stored], stored: dict[str, Any], path: Path) -> Stored:
    try:
        return kind.model_validate(stored)
    except ValidationError:
        raise _damaged(path) from None


def write(path: Path, values: dict[str, Any]) -> None:
    with replacing(path) as partial:
        partial.write_bytes(to_json({"version": VERSION} | values, inf_nan_mode="null"))


def read_keys(out: Path, name: str) -> Ints:
    path = out / "rows" / f"{name}.npy"
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError):
        raise _damaged(path) from None


def write_keys(out: Path, name: str, keys: Ints) -> None:
    """A name comes from the keys, so a file that exists is right."""
    if not (path := out / "rows" / f"{name}.npy").exists():
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as partial, partial.open("wb") as file:
            np.save(file, keys)


def read_arrays(path: Path) -> dict[str, NDArray]:
    try:
        with np.load(path) as stored:
            arrays = dict(stored)
        version = arrays.pop("version").item()
    except (OSError, ValueError, EOFError, KeyError, BadZipFile):
        raise _damaged(path) from None
    require_version(path, version, ARRAYS_VERSION)
    return arrays


def write_arrays(path: Path, **arrays: Any) -> None:
    _write_npz(path, version=ARRAYS_VERSION, **arrays)


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing, damaged or not a pilot's; restore it, or use a new folder.")


def _own(folder: str | Path) -> Path:
    path = Path(folder).expanduser()
    return path.parent if path.name == "runs.csv" else path
