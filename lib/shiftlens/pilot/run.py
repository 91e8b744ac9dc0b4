"""A pilot: small runs of a user's learner on their own data, chosen to calibrate the forecaster."""

import json
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftlens.datasets import TRAIN, UNUSED, VALIDATION, Features
from shiftlens.datasets._picks import without_chosen
from shiftlens.errors import InputError
from shiftlens.learners._probe import Probe
from shiftlens.learners._request import Request, read_request
from shiftlens.pilot import _fixing, _folder, _history, _ledger
from shiftlens.pilot._folder import State
from shiftlens.pilot._history import take_over
from shiftlens.pilot._identity import Books
from shiftlens.pilot._ledger import Truth, publish
from shiftlens.pilot._rounds import CannotWork, Visit
from shiftlens.pilot._rows import GUESSES, SMALLEST, Rows, place_untagged
from shiftlens.pilot.elsewhere import _Design
from shiftlens.pilot.result import Pilot
from shiftlens.runs.sweep import SweepResult

RUNS = 51
_RUNS_WITH_FIX = 20  # none is spent on weights
_GROUPING = ("positive_label", "bands", "missing_values", "text_column", "text_pair_column")


def run_pilot(
    data: str | Path | pd.DataFrame,
    out: str | Path,
    *,
    label: str | None = None,
    attribute: str | Sequence[str] | None = None,
    learner: Any = None,
    design_only: bool = False,
    infer_attributes: bool = False,
    encoders: Sequence[str] = (),
    runs: int | None = None,
    largest: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str | None = None,
    plugins: Sequence[str] = (),
    notebook: str | Path | None = None,
    progress: bool = True,
    learner_id: str | None = None,
    keep_copies: bool = False,
    fix: bool = False,
    **settings: Any,
) -> Pilot:
    """Train a learner on varied sizes, mixes and weights of your data, into the folder `out`.

    Call it again to resume. On grown data it keeps the evaluation rows and the earlier runs, and checks any
    saved plan. A run that fails is listed in `sweep.failed` of the result, and does not stop the others,
    unless the learner fails from the start.

    data: a table of pandas, Polars or Arrow, a table's or .npz file's path, an image folder, or a dataset.
    label, attribute: the columns of the class, and of the attribute or attributes that make the groups.
    learner: a scikit-learn estimator, a function `(train, evaluation, seed) -> classes or scores`, or
        either by name ("mine.py:model"). By default it is a linear probe, or the `method` in `settings`.
    fix: score every run after its fix, so that plans say what new data adds to `shiftlens.fix`. The learner
        must give scores. Without it, plans tune weights.
    design_only: train nothing, and write each run's rows and weights for training elsewhere.
    infer_attributes: guess the attribute of the training rows that have none.
    encoders: for images and texts. Each gets its own runs.
    runs: how many to train (51; with `fix`, 20).
    largest: the most rows in one (100,000; a probe 20,000; a network 4,000).
    workers: runs at a time. scheduler: the address of a Dask scheduler to run them on.
    device, plugins, notebook: as in a sweep, for our own learners.
    learner_id: your name for the learner. Stored runs of that name are kept, and no others. Without it, one
        stored run is trained again to see whether the learner has changed.
    keep_copies: treat rows that repeat others as separate samples, even where chance cannot explain them.
    settings: any other setting of a run, such as split_column, feature_columns, bands, seed or epochs.
    """
    number = (_RUNS_WITH_FIX if fix else RUNS) if runs is None else runs
    if not 4 <= number <= 1000 or (largest is not None and largest < SMALLEST):
        raise InputError(f"A pilot needs 4 to 1,000 runs, the largest of at least {SMALLEST} samples.")
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1; got {workers}.")
    if learner_id is not None and not (learner_id := str(learner_id).strip()):
        raise InputError(
            "learner_id needs a name; leave it out to have the learner compared with a stored run."
        )
    out = Path(out).expanduser().absolute()
    options = {"device": device, "plugins": plugins, "notebook": notebook, "progress": progress}
    settings = {"label_column": label, "attribute_column": attribute} | settings
    state = State.of(out)
    guessed = [frozenset(study.features) for study in state.studies if study.begun_in == 1]
    request = read_request(
        data, learner, settings, encoders, options, guessed, compares_encoders=True, design_only=design_only
    )

    studies = state.studies
    if not studies and learner is None and not design_only:
        studies = list(filter(None, [take_over(request, out, runs, largest, workers)]))
    begun = _history.begin(request, studies, out, largest, keep_copies)
    study, rows, notes = begun.study, begun.rows, begun.notes
    request = replace(request, data=rows.data, folder=out / "rows")
    inferred = infer_attributes and len(rows.untagged) > 0
    learners = [_Design(out, rows.data)] if design_only else request.learners(study.width)
    if learners[0].needs_attribute and not inferred:
        rows = replace(rows, untagged=rows.untagged[:0])
    limited = [rows.up_to(largest or own.largest) for own in learners]  # refuses too low a limit

    with _folder.locked(out), learners[0].pool(workers, scheduler) as pool:
        _history.enter(study, rows)
        _folder.write_keys(out, study.pool, rows.pool_keys)
        if len(rows.untagged):
            encodes_all = isinstance(learners[0], Probe) and len(rows.trainable) <= (largest or Probe.largest)
            rows, note = place_untagged(rows, request, out, inferred, encodes_all)
            notes.append(note)
            learners = learners if design_only else replace(request, data=rows.data).learners(study.width)
            limited = [rows.up_to(largest or own.largest) for own in learners]
        study.have = rows.have.tolist()
        truth, records = Truth.of(study.truth, rows), _ledger.read_records(out, study)
        books = Books(out, study, rows, truth, records, inferred, _about(request, out, inferred))
        visit = Visit(books, State.of(out), begun.known, pool, learner_id, progress)
        try:
            for own, part in zip(learners, limited, strict=True):
                if fix:
                    own.columns = own.columns | _fixing.FIXED
                    _fixing.save_guess(_fixing.guess_file(out, truth.name, own.columns), request, own, part)
                used = visit.train(own, part, number, int(settings.get("seed") or 0))
                if isinstance(own, Probe) and (study.round > 1 or not study.released):
                    _save_for_diagnosis(own, used, out, named=len(learners) > 1, source=data)
        except CannotWork as problem:
            visit.asides.append(f"The learner fails, so its other runs were not tried. {problem}")
            warnings.warn(visit.asides[-1], stacklevel=2)
        finally:
            table = publish(out, study, books.records) if visit.ledgers else pd.DataFrame()
        check = visit.check()
        if visit.ledgers:
            notes += visit.findings(check)
            visit.save(notes)
    tally, evaluated = visit.tally, rows.data.subset(rows.evaluated)
    return Pilot(
        SweepResult(table, tally.finished, tally.skipped, tally.failed),
        rows.by_group(),
        rows.evaluated_on,
        out,
        rows.data.columns.features,
        visit.asides + notes,
        check,
        tally.waiting,
        pd.Series(evaluated.row_keys, evaluated.table.index),
        visit.asides,
    )


def _about(request: Request, out: Path, inferred: bool) -> dict[str, str]:
    """The data's name, and the arguments with which `row_weights` finds the same groups in it."""
    source = "a DataFrame" if isinstance(request.source, pd.DataFrame) else Path(request.source).name
    grouping = {name: request.reading[name] for name in _GROUPING if name in request.reading}
    if inferred:
        grouping["inferred"] = f"{out.name}/{GUESSES}"
    return {
        "data_source": source,
        "grouping": json.dumps(grouping, default=lambda values: [*map(str, values)]),
    }


def _save_for_diagnosis(probe: Probe, rows: Rows, out: Path, named: bool, source: object) -> None:
    """Given features are saved whole. Of images and texts, only the used ones have been encoded."""
    encoder, data = probe.recipe.encoder, rows.data
    path = out / (f"features_{re.sub(r'[^0-9A-Za-z.]+', '_', encoder)}.npz" if named else "features.npz")
    is_source = isinstance(source, str | Path) and path.resolve() == Path(source).expanduser().resolve()
    if encoder == "pixels" or is_source:
        return
    split = without_chosen(data.split, data.table, data.unit)
    if not isinstance(data.inputs, Features):
        split = np.full(len(split), UNUSED)
        split[rows.trainable], split[rows.evaluated] = TRAIN, VALIDATION
    kept = np.flatnonzero(split != UNUSED)
    _folder.write_arrays(
        path,
        features=probe.features.values(kept),
        y=np.array(data.class_names)[data.y[kept]],
        a=np.array([*data.attribute_names, ""])[data.a[kept]],  # unknown, -1, is left blank
        split=split[kept],
    )
