"""A pilot's runs.csv. It shows the latest learners, and keeps the rows and cells that the user has added."""

import re
from itertools import count
from pathlib import Path

import pandas as pd

from shiftlens import table
from shiftlens.pilot.assessing import baseline_of
from shiftlens.pilot.check import failed_check
from shiftlens.pilot.files import RUNS
from shiftlens.pilot.ledger import Ledger
from shiftlens.pilot.state import State, Study
from shiftlens.planning.baseline import COLUMN
from shiftlens.runs.records import Record, id_of
from shiftlens.storage import write_text

EARLIER = "earlier_runs"
_LEFT_BEHIND = "rows_that_left.csv"  # as they last stood in runs.csv, to return with the user's cells


def publish(out: Path, study: Study, records: list[Record]) -> pd.DataFrame:
    """Returns the rows of the study's latest learners, imported ones too."""
    ledgers = [Ledger(out, study, columns, records) for columns in study.learners + study.rivals]
    path = out / RUNS
    ids = [ledger.id for ledger in ledgers]
    tables = [_table(ledger) for ledger in ledgers if ledger.current]
    runs = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["run_id"])
    stale = {id_of(record) for ledger in ledgers for record in ledger.stored} - set(runs["run_id"])
    with table.locked(path):
        _set_aside_other_learners(out, ids)
        listed = _read(path)
        _leave_behind(listed[listed["run_id"].isin(stale)], out)
        if tables or path.exists():
            table.add_runs(_with_earlier_cells(runs, listed, out), path, remove=stale)
        if not tables:
            return pd.DataFrame()
        runs = table.read_runs(path)
    runs = runs[runs["settings_id"].isin(ids[: len(study.learners)])].reset_index(drop=True)
    warned = runs.reindex(columns=["warnings"])["warnings"]
    return runs.assign(warnings=warned.astype(str).fillna(""))


def _table(ledger: Ledger) -> pd.DataFrame:
    """With the assessment in the row of the largest run."""
    runs = ledger.table().assign(**{COLUMN: ""})
    if baseline := baseline_of(ledger, ledger.study.goal):
        baseline.notes = State.of(ledger.out).notes
        baseline.failed_check = failed_check(ledger.out, ledger.study.round)
        runs.loc[runs["n"].idxmax(), COLUMN] = baseline.model_dump_json()
    return runs


def _read(path: Path) -> pd.DataFrame:
    """As text, with at least the two columns of ids."""
    cells = table.read_table(path, repeats=True, may_be_empty=True) if path.exists() else pd.DataFrame()
    cells = cells.loc[:, ~cells.columns.duplicated()]
    return cells.assign(**{name: "" for name in ("run_id", "settings_id") if name not in cells})


def _set_aside_other_learners(out: Path, ids: list[str]) -> None:
    """A plan needs one learner's table, so an earlier one's moves, whole, and returns with its learner."""
    path, earlier = out / RUNS, out / EARLIER
    listed = _read(path)
    if len(others := listed["settings_id"][~listed["settings_id"].isin([*ids, ""])]):
        _leave_behind(listed, out)
        name = re.sub(r"\W", "_", str(others.iloc[0]))
        earlier.mkdir(exist_ok=True)
        places = (earlier / f"{name}{'+' * taken}.csv" for taken in count())
        path.rename(next(place for place in places if not place.exists()))
    waiting = sorted(earlier.glob(f"{ids[0]}*.csv"), key=lambda place: len(place.name))
    if waiting and not path.exists() and _read(waiting[-1])["settings_id"].isin([*ids, ""]).all():
        waiting[-1].rename(path)


def _leave_behind(rows: pd.DataFrame, out: Path) -> None:
    if len(rows := rows[rows["run_id"] != ""]):
        path = out / EARLIER / _LEFT_BEHIND
        path.parent.mkdir(exist_ok=True)
        kept = pd.concat([_read(path), rows]).drop_duplicates("run_id", keep="last")
        write_text(path, table.export_csv(kept))


def _with_earlier_cells(runs: pd.DataFrame, listed: pd.DataFrame, out: Path) -> pd.DataFrame:
    left = _read(out / EARLIER / _LEFT_BEHIND).set_index("run_id")
    returning = left[left.index.isin(runs["run_id"]) & ~left.index.isin(listed["run_id"])]
    cells = returning.drop(columns=[*runs, "format_version"], errors="ignore").replace("", None)
    return runs.join(cells.dropna(axis="columns", how="all"), on="run_id") if len(cells) else runs
