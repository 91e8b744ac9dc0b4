"""Training done elsewhere: each run's rows are written out, and its predictions are read back."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftlens import table
from shiftlens.datasets.base import digest
from shiftlens.errors import InputError
from shiftlens.groups import Groups
from shiftlens.pilot import folder, ledger
from shiftlens.pilot.design import Run
from shiftlens.pilot.learners import Learner, Outcomes
from shiftlens.pilot.rows import Rows
from shiftlens.pilot.scoring import Evaluation
from shiftlens.pilot.workers import Workers
from shiftlens.runs.records import RECORD
from shiftlens.storage import replacing
from shiftlens.table.files import column_key
from shiftlens.table.numbers import refuse_cells, whole_numbers

_MANIFEST = "design/manifest.json"
_PREDICTION = ("prediction", "predictions", "pred", "predicted", "y_pred")


class Elsewhere(Learner):
    weighting = "weight column"

    def __init__(self, out: Path) -> None:
        self.out, self.columns = out, {"learner": "trained elsewhere"}

    def train(self, runs: Sequence[Run], rows: Rows, workers: Workers) -> Outcomes:
        out, truth = self.out, rows.evaluation
        for name in ("design", "predictions"):
            (out / name).mkdir(exist_ok=True)
        for run in runs:
            train, weights = rows.draw(run)
            _write(rows.listing(train).assign(weight=weights), out / "design" / f"{run.id}.csv")
        _write(rows.listing(rows.evaluated), out / "evaluation.csv")
        files = [(run.id, run.seed, f"design/{run.id}.csv", f"predictions/{run.id}.csv") for run in runs]
        _write(pd.DataFrame(files, columns=["run", "seed", "train", "predictions"]), out / "design.csv")

        earlier = folder.read(out / _MANIFEST)
        listed = {name: getattr(truth, name).tolist() for name in ("y", "group", "held_back")}
        listed |= {"row": rows.evaluated.tolist(), "classes": truth.classes, "groups": asdict(truth.groups)}
        still_valid = earlier.get("evaluation", {}).get("row") == listed["row"]
        described = (earlier["runs"] if still_valid else {}) | {run.id: run.columns for run in runs}
        imported = earlier.get("imported", {})
        folder.write(out / _MANIFEST, {"evaluation": listed, "runs": described, "imported": imported})
        return iter(())


def _write(frame: pd.DataFrame, path: Path) -> None:
    with replacing(path) as partial:
        frame.to_csv(partial, index=False)


@dataclass(frozen=True)
class Imported:
    folder: Path
    new: int  # runs read this time
    finished: int
    waiting: list[str]  # the runs that have no predictions yet

    def __str__(self) -> str:
        state = f"Imported {self.new:,} runs; {self.finished:,} are in {self.folder / ledger.RUNS}"
        if self.waiting:
            return f"{state}, and {len(self.waiting):,} still lack predictions, such as {self.waiting[0]}."
        return (
            f"{state}, and none is missing. You can plan now. To try out the weights that a plan would "
            "advise, run the pilot with --design-only again."
        )


def import_predictions(out: str | Path) -> Imported:
    """Score the files in `out/predictions` that are new or changed, and add their runs to `out/runs.csv`.

    Each is named after its run, and has the columns `row` and `prediction`. A faulty file raises
    `InputError` once the others have been imported.
    """
    out = Path(out).expanduser()
    if not (out / _MANIFEST).is_file():
        raise InputError(f"{out} holds no design to import; write one with `shiftlens pilot --design-only`.")
    with folder.locked(out):
        manifest, faults, new = folder.read(out / _MANIFEST), [], 0
        listed, runs, imported = (manifest[part] for part in ("evaluation", "runs", "imported"))
        arrays = (np.array(listed[name]) for name in ("y", "group", "held_back"))
        truth = Evaluation(Groups(**listed["groups"]), tuple(listed["classes"]), *arrays)
        files = sorted((out / "predictions").glob("[!.~]*.*"))
        for file in files:
            contents = digest(np.fromfile(file, np.uint8))
            if imported.get(file.stem) == contents and (out / "runs" / file.stem / RECORD).exists():
                continue
            try:
                if file.stem not in runs or sum(other.stem == file.stem for other in files) > 1:
                    raise InputError("Give each run one file, named as design.csv lists it.")
                ledger.store(out, runs[file.stem], truth.score(_predictions(file, listed["row"])))
                imported[file.stem], new = contents, new + 1
            except InputError as error:
                faults.append(f"{file}: {error}")
        folder.write(out / _MANIFEST, manifest)
        ledger.publish(out)
    waiting = [run for run in runs if not (out / "runs" / run / RECORD).exists()]
    if faults:
        raise InputError(f"{faults[0]}\nFiles: {len(faults):,} refused, and {new:,} imported.")
    return Imported(out, new, len(runs) - len(waiting), waiting)


def _predictions(file: Path, evaluated: list[int]) -> Any:
    """In the order of the evaluation rows."""
    given = table.read_table(file, expect=["row", *_PREDICTION])
    found = [column for column in given if column_key(column) in _PREDICTION]
    if len(found) != 1 or "row" not in map(column_key, given):
        raise InputError(f"It needs the columns row and prediction, and has {', '.join(given):.150}.")
    cells = given[table.find_column(given, "row")]
    rows = whole_numbers(cells)
    refuse_cells(cells, ~rows.isin(evaluated), "is not a row of evaluation.csv; copy that file's row column")
    refuse_cells(cells, rows.duplicated(), "is there twice; keep one prediction for each row")
    if len(rows) < len(evaluated):
        raise InputError(f"It has {len(rows):,} of the {len(evaluated):,} evaluation rows; predict them all.")
    return given[found[0]].set_axis(rows.astype(int)).loc[evaluated]
