"""Training done elsewhere: each run's rows are written out, and its predictions are read back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from shiftlens import table
from shiftlens.datasets import Dataset
from shiftlens.errors import InputError
from shiftlens.groups import Groups
from shiftlens.groups.scores import Scores
from shiftlens.learners import Learner, codes_of, read_answer
from shiftlens.pilot import files, migration
from shiftlens.pilot.design import Run
from shiftlens.pilot.files import RUNS, Columns
from shiftlens.pilot.importers import PREDICTION_NAMES
from shiftlens.pilot.ledger import Ledger, read_records, store, write_trained
from shiftlens.pilot.rows import Rows
from shiftlens.pilot.runs_file import publish
from shiftlens.pilot.scores import SCORES, Truth
from shiftlens.pilot.state import State
from shiftlens.runs.records import RECORD
from shiftlens.storage import digest, write_text
from shiftlens.table.files import column_key
from shiftlens.table.numbers import across, decimal_marks, decimals, refuse_cells, whole_numbers

_ELSEWHERE = "trained elsewhere"
_MANIFEST = "design/manifest.json"
_BEFORE_A_CLASS = re.compile(r"^(score|logit|prob|proba|probability|p)[ _]", re.IGNORECASE)


class _Listing(BaseModel):
    """The evaluation rows, under the numbers that one order of the user's table gave them."""

    row: list[int]
    y: list[int]
    group: list[int]
    groups: dict[str, tuple[str, ...]]
    truth: str
    keys: list[int] | None = None  # version 1 stored neither of these
    order: str | None = None  # a digest of the whole table's keys


class _Job(BaseModel):
    columns: Columns
    listing: int


class _Manifest(BaseModel):
    """A job is a run as one listing numbers its rows, and is named like its files."""

    listings: list[_Listing] = []
    jobs: dict[str, _Job] = {}
    imported: dict[str, str] = {}  # a digest of each job's file, as it was read
    due: list[str] = []  # the jobs in design.csv

    @classmethod
    def of(cls, out: Path) -> Self:
        return files.parsed(cls, migration.manifest(files.read(out / _MANIFEST), out), out / _MANIFEST)


class Elsewhere(Learner):
    """Stands for a learner that is trained elsewhere."""

    weighting = "weight column"
    has_user_code = False  # it has, but cannot be trained here to see whether that has changed

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self.columns = {"learner": _ELSEWHERE}

    def waiting(self, ledger: Ledger) -> list[Columns]:
        """The runs on today's rows that have been handed out, and may be in training."""
        manifest = _Manifest.of(ledger.out)
        wanted = (ledger.id, ledger.study.pool)
        jobs = [
            manifest.jobs[name] for name in manifest.due if not _is_finished(manifest.jobs[name], ledger.out)
        ]
        columns = [job.columns | {"round": ledger.study.round} for job in jobs]
        return [run for run in columns if (run["settings_id"], run["pool"]) == wanted]

    def write(self, runs: Sequence[Run], ledger: Ledger, rows: Rows, truth: Truth) -> None:
        """A run whose rows now have other numbers gets files of another name, so that none is misread."""
        out = ledger.out
        manifest = _Manifest.of(ledger.out)
        for name in ("design", "predictions"):
            (out / name).mkdir(exist_ok=True)
        listing = _Listing(
            **{name: getattr(truth, name).tolist() for name in ("keys", "y", "group")},
            row=rows.data.in_source(rows.evaluated).tolist(),
            groups={"classes": rows.data.groups.classes, "attributes": rows.data.groups.attributes},
            truth=truth.name,
        )
        order = {"order": digest(rows.data.row_keys)}
        manifest.listings = [
            listed.model_copy(update=order) if listed == listing else listed for listed in manifest.listings
        ]
        if (listing := listing.model_copy(update=order)) not in manifest.listings:
            manifest.listings.append(listing)
        texts = {"evaluation.csv": _text(rows.listing(rows.evaluated))}
        handed_out = {columns["seed"]: columns for columns in self.waiting(ledger)}
        manifest.due = []
        for run in runs:
            train, weights = rows.draw(run)
            text = _text(rows.listing(train).assign(weight=weights))
            columns = handed_out.get(run.seed) or ledger.columns_of(run, len(rows.untagged))
            job = _Job(columns=columns, listing=manifest.listings.index(listing))
            name = _name(out, manifest, job, text)
            write_trained(out, columns["run_id"], train, rows.data)
            manifest.jobs[name], texts[f"design/{name}.csv"] = job, text
            manifest.due.append(name)
        listed = {"run": manifest.due, "seed": [run.seed for run in runs]}
        for column, place in (("train", "design"), ("predictions", "predictions")):
            listed[column] = [f"{place}/{name}.csv" for name in manifest.due]
        files.write(out / _MANIFEST, manifest.model_dump())
        for name, text in (texts | {"design.csv": _text(pd.DataFrame(listed))}).items():
            write_text(out / name, text)
        replaced = {manifest.jobs[name].columns["run_id"] for name in manifest.due}
        for name, job in manifest.jobs.items():
            is_outdated = manifest.listings[job.listing] != listing or job.columns["run_id"] in replaced
            if is_outdated and name not in manifest.due:
                (out / "design" / f"{name}.csv").unlink(missing_ok=True)  # its numbers mean other rows now


def _name(out: Path, manifest: _Manifest, job: _Job, text: str) -> str:
    run_id = job.columns["run_id"]
    earlier = [name for name, other in manifest.jobs.items() if other.columns["run_id"] == run_id]
    for name in earlier:
        file = out / "design" / f"{name}.csv"
        if manifest.jobs[name].listing == job.listing and file.exists() and file.read_text("utf-8") == text:
            return name
    return f"{run_id}_{len(earlier) + 1}" if earlier else run_id


def _text(frame: pd.DataFrame) -> str:
    return frame.to_csv(index=False, lineterminator="\n")


@dataclass(frozen=True)
class Imported:
    folder: Path
    new: int  # runs that this call added to the table, or changed in it
    finished: int  # runs in the table
    waiting: list[str]  # the runs that have no predictions yet

    def __str__(self) -> str:
        state = f"Imported {self.new:,} runs; {self.finished:,} are in {self.folder / RUNS}"
        if self.waiting:
            return f"{state}, and {len(self.waiting):,} still lack predictions, such as {self.waiting[0]}."
        return f"{state}, and none is missing. You can plan now."


def import_predictions(out: str | Path) -> Imported:
    """Score the files in `out/predictions` that are new or changed, and add their runs to `out/runs.csv`.

    Each is named after its run. It has the column `row`, and `prediction` or a column of scores for each
    class. A faulty file raises `InputError` once the others have been imported.
    """
    out = Path(out).expanduser()
    if not (out / _MANIFEST).is_file():
        raise InputError(f"{out} holds no design to import; write one with `shiftlens pilot --design-only`.")
    with files.locked(out):
        manifest = _Manifest.of(out)
        study = State.of(out).studies[-1]
        faults = []
        read = set()
        if study.learners[0].get("learner") != _ELSEWHERE:
            raise InputError(
                f"Another learner has been piloted in {out} since the design was written. "
                "Run the pilot with --design-only again, and then import."
            )
        given = sorted((out / "predictions").glob("[!.~]*.*"))
        for file in given:
            try:
                if file.stem not in manifest.jobs or sum(other.stem == file.stem for other in given) > 1:
                    raise InputError("Give each run one file, named as design.csv lists it.")
                if _import(file, manifest, out):
                    read.add(manifest.jobs[file.stem].columns["run_id"])
            except InputError as error:
                faults.append(f"{file}: {error}")
        files.write(out / _MANIFEST, manifest.model_dump())
        listed = set(publish(out, study, read_records(out, study)).get("run_id", pd.Series()).dropna())
    if faults:
        raise InputError(f"{faults[0]}\nFiles: {len(faults):,} refused, and {len(read & listed):,} imported.")
    waiting = [name for name in manifest.due if not _is_finished(manifest.jobs[name], out)]
    return Imported(out, len(read & listed), len(listed), waiting)


def _is_finished(job: _Job, out: Path) -> bool:
    return (out / "runs" / job.columns["run_id"] / RECORD).exists()


def _import(file: Path, manifest: _Manifest, out: Path) -> bool:
    """False if the file has been read before."""
    job = manifest.jobs[file.stem]
    contents = digest(np.fromfile(file, np.uint8))
    if manifest.imported.get(file.stem) == contents and _is_finished(job, out):
        return False
    listing = manifest.listings[job.listing]
    groups = Groups(**listing.groups)
    scores = _predictions(file, listing.row, groups.classes)
    keys = np.arange(len(listing.row)) if listing.keys is None else np.array(listing.keys)
    truth = Truth(listing.truth, keys, np.array(listing.y), np.array(listing.group))
    store(out, job.columns, scores, truth, groups)
    if listing.keys is None:
        (out / "runs" / job.columns["run_id"] / SCORES).unlink()
    manifest.imported[file.stem] = contents
    return True


def _predictions(file: Path, evaluated: list[int], classes: tuple[str, ...]) -> Scores:
    """In the order of the evaluation rows."""
    given = table.read_table(file, expect=["row", *PREDICTION_NAMES])
    found = [column for column in given if column_key(column) in PREDICTION_NAMES]
    others = [column for column in given if column_key(column) not in ("row", *PREDICTION_NAMES)]
    codes, bare = codes_of(others, classes), codes_of([_BEFORE_A_CLASS.sub("", c) for c in others], classes)
    scored = {
        column: code
        for column, code in zip(others, np.where(codes < 0, bare, codes), strict=True)
        if code >= 0
    }
    has_scores = sorted(scored.values()) == list(range(len(classes)))
    if "row" not in map(column_key, given) or len(found) > 1 or not (found or has_scores):
        raise InputError(
            "It needs the columns row and prediction, or row and one column of scores for each class "
            f"({', '.join(classes):.100}), and has {', '.join(given):.150}."
        )
    cells = given[table.find_column(given, "row")]
    rows = whole_numbers(cells)
    refuse_cells(cells, ~rows.isin(evaluated), "is not a row of evaluation.csv; copy that file's row column")
    refuse_cells(cells, rows.duplicated(), "is there twice; keep one prediction for each row")
    if len(rows) < len(evaluated):
        raise InputError(f"It has {len(rows):,} of the {len(evaluated):,} evaluation rows; predict them all.")

    def answer(cells: Any) -> Scores:
        ordered = cells.to_numpy()[pd.Index(rows.astype(int)).get_indexer(evaluated)]
        return read_answer(ordered, len(evaluated), classes, np.array(list(scored.values())))

    if not has_scores:
        return answer(given[found[0]])
    marks = decimal_marks(given[list(scored)])
    values = across(given[list(scored)], lambda cells: decimals(cells, marks))
    for column in values.columns[values.isna().any()]:
        refuse_cells(given[column], values[column].isna(), "is not a score; give one for every class")
    scores = answer(values)
    return Scores(answer(given[found[0]]).predicted, scores.values) if found else scores
