"""A pilot's finished runs: a record for each in `runs/`, gathered into runs.csv."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftlens import table
from shiftlens.datasets.base import digest
from shiftlens.groups import GroupAccuracy, Groups, Mix
from shiftlens.pilot import folder
from shiftlens.pilot.design import Run
from shiftlens.pilot.scoring import Scores
from shiftlens.runs import records
from shiftlens.runs.records import Record

RUNS, EARLIER = "runs.csv", "earlier_runs"

_environment = cache(records.environment)


@dataclass(frozen=True)
class Ledger:
    """One learner's runs on one set of evaluation rows, over the rounds that had these `pools`."""

    out: Path
    groups: Groups
    columns: dict[str, Any]  # what all its runs share
    pools: list[str]
    released_pool: str | None  # the pool of any runs that the first release stored, which name none

    def named(self, run: Run, untagged: int) -> Run:
        """With its id and its columns. A tuned run's id leaves its weights out, so it is chosen only once."""
        groups, pool = self.groups, self.pools[-1]
        weights = None if run.purpose == "tuned" else run.weights
        name = digest(self.columns["settings_id"], pool, run.purpose, run.counts, weights, untagged, run.seed)
        columns = {"run_id": f"r{name:.15}"} | self.columns
        columns |= {"pool": pool, "purpose": run.purpose, "seed": run.seed, "untagged": untagged}
        if groups.is_binary and run.counts.reshape(2, 2).any(axis=1).all():
            columns |= {name: float(share) for name, share in vars(Mix.from_counts(run.counts)).items()}
        columns["n"] = int(run.counts.sum())
        for prefix, values in (("n", run.counts), ("weight", run.weights)):
            columns |= zip(groups.columns(prefix), values.tolist(), strict=True)
        return replace(run, columns=columns | run.columns)

    def records(self) -> list[Record]:
        """In the order of their rounds and seeds."""
        own = []
        for record in records.read_records(self.out):
            settings = record["settings"]
            if settings["settings_id"] == self.columns["settings_id"]:
                if "pool" not in settings:  # of the first release, which had one round and no weights
                    settings |= self.columns | settings | dict.fromkeys(self.groups.columns("weight"), 1.0)
                    settings |= {"pool": self.released_pool, "purpose": "varied"}
                if settings["pool"] in self.pools:
                    settings["round"] = self.pools.index(settings["pool"]) + 1
                    own.append(record)
        return sorted(own, key=lambda record: (record["settings"]["round"], record["settings"]["seed"]))

    def table(self, own: Sequence[Record] | None = None) -> pd.DataFrame:
        own = self.records() if own is None else own
        names = table.name_columns(self.groups)
        merged: list[Record] = [
            record | {"settings": record["settings"] | record["results"] | names, "results": {}}
            for record in own
        ]
        return records.table_of(merged) if own else pd.DataFrame()

    def choosing_half(self) -> pd.DataFrame | None:
        """The table as scored without the held-back rows; None if some run was scored only as a whole."""
        own = self.records()
        if not all(record.get("held_back") for record in own):
            return None
        return self.table([record | {"results": self._without_held_back(record)} for record in own])

    def _without_held_back(self, record: Record) -> Record:
        columns = self.groups.columns("acc"), self.groups.columns("n_test")
        accuracy, tested = (np.array([record["results"][name] for name in part], float) for part in columns)
        left = tested - record["held_back"]["rows"]
        right = np.rint(accuracy * tested) - record["held_back"]["right"]
        values = [*(right / np.where(left > 0, left, np.nan)), *left]
        return dict(zip(columns[0] + columns[1], values, strict=True))


def held_back_accuracy(record: Record) -> GroupAccuracy:
    right, rows = (np.array(record["held_back"][part]) for part in ("right", "rows"))
    return GroupAccuracy(right / np.where(rows > 0, rows, np.nan), rows)


def store(out: Path, columns: dict[str, Any], scores: Scores) -> None:
    step = out / "runs" / columns["run_id"]
    step.mkdir(exist_ok=True)
    run = {"settings": columns, "results": scores.results, "curves": [], "warnings": []}
    when = {"finished": datetime.now(UTC).isoformat(timespec="seconds")}
    records.write_record(step, [run | {"held_back": scores.held_back}], _environment(None) | when)
    (step / records.ERROR).unlink(missing_ok=True)


def ledgers_of(out: Path) -> list[Ledger]:
    """A ledger for each learner of the folder's latest pilot."""
    state = folder.read(out / folder.STATE)
    groups, released_pool = Groups(**state["groups"]), state["released"].get("pool")
    return [Ledger(out, groups, columns, state["pools"], released_pool) for columns in state["learners"]]


def publish(out: Path) -> pd.DataFrame:
    """Bring runs.csv up to date, and return the rows of the latest pilot's learners, imported ones too."""
    ledgers, path = ledgers_of(out), out / RUNS
    ids = [ledger.columns["settings_id"] for ledger in ledgers]
    with table.locked(path):
        _set_aside_other_learners(out, ledgers)
        tables = [runs for ledger in ledgers if len(runs := ledger.table())]
        if not tables:
            return pd.DataFrame()
        # Runs that trained on rows that have since been changed or removed are taken out.
        every = (record["settings"] for record in records.read_records(out))
        table.add_runs(
            pd.concat(tables), path, remove=[s["run_id"] for s in every if s["settings_id"] in ids]
        )
        runs = table.read_runs(path)
    runs = runs[runs["settings_id"].isin(ids)].reset_index(drop=True)
    return runs.assign(warnings=runs.reindex(columns=["warnings"])["warnings"].fillna(""))


def _set_aside_other_learners(out: Path, ledgers: list[Ledger]) -> None:
    """A plan needs one learner's table, so an earlier one's moves, whole, and returns when that learner does.

    Another encoder's rows stay, to be compared.
    """
    ids, encoders = ({ledger.columns.get(name) for ledger in ledgers} for name in ("settings_id", "encoder"))
    path = out / RUNS
    if path.exists():
        runs = table.read_table(path).reindex(columns=["settings_id", "encoder"]).replace("", None)
        runs = runs.dropna(subset="settings_id")
        rival = runs["encoder"].notna() & ~runs["encoder"].isin(encoders) & (None not in encoders)
        if len(other := runs["settings_id"][~runs["settings_id"].isin(ids) & ~rival]):
            (out / EARLIER).mkdir(exist_ok=True)
            name = re.sub(r"\W", "_", str(other.iloc[0]))
            places = (out / EARLIER / f"{name}{'+' * taken}.csv" for taken in count())
            path.rename(next(place for place in places if not place.exists()))
    own = out / EARLIER / f"{ledgers[0].columns['settings_id']}.csv"
    if own.exists() and not path.exists():
        own.rename(path)
