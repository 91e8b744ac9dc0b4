"""A pilot: small runs of a user's learner on their own data, chosen to calibrate the forecaster."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from shiftlens.errors import InputError
from shiftlens.pilot import advice, folder, history, ledger
from shiftlens.pilot.attributes import place_untagged
from shiftlens.pilot.check import Check, check_plan
from shiftlens.pilot.ledger import Ledger
from shiftlens.pilot.mixes import SMALLEST
from shiftlens.pilot.probe import Probe, width_of
from shiftlens.pilot.released import take_over
from shiftlens.pilot.request import read_request
from shiftlens.pilot.result import Pilot
from shiftlens.pilot.rounds import Round, Tally
from shiftlens.pilot.rows import Rows, choose_evaluation
from shiftlens.pilot.workers import Workers
from shiftlens.runs.plugins import import_plugins
from shiftlens.runs.sweep import SweepResult

RUNS = 51
_AFRESH = "The evaluation rows, features or groups have changed, so the pilot began afresh."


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
    **settings: Any,
) -> Pilot:
    """Train a learner on varied sizes, mixes and weights of your data, into the folder `out`.

    Call it again to resume. On grown data it keeps the evaluation rows and the earlier runs, and checks any
    saved plan. A run that fails is listed in `sweep.failed` of the result, and does not stop the others.

    data: a DataFrame, a table's or .npz file's path, an image folder, or a dataset's name.
    label, attribute: the columns of the class, and of the attribute or attributes that make the groups.
    learner: a scikit-learn estimator, a function `(train, evaluation, seed) -> predictions`, or either by
        name ("mine.py:model"). By default it is a linear probe, or the `method` that `settings` name.
    design_only: train nothing, and write each run's rows and weights for training elsewhere.
    infer_attributes: guess the attribute of the training rows that have none.
    encoders: for images and texts. Each gets its own runs.
    runs: how many to train (51). largest: the most rows in one (100,000; a probe 20,000; a network 4,000).
    workers: runs at a time. scheduler: the address of a Dask scheduler to run them on.
    device, plugins, notebook: as in a sweep, for our own learners.
    settings: any other setting of a run, such as split_column, feature_columns, seed or epochs.
    """
    if not 4 <= (RUNS if runs is None else runs) <= 1000 or (largest is not None and largest < SMALLEST):
        raise InputError(f"A pilot needs 4 to 1,000 runs, the largest of at least {SMALLEST} samples.")
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1; got {workers}.")
    out = Path(out).expanduser().absolute()
    options = {"device": device, "plugins": plugins, "notebook": notebook, "progress": progress}
    import_plugins(plugins)
    settings = {"label_column": label, "attribute_column": attribute} | settings
    request = read_request(data, out, settings, encoders, options)

    stored = folder.read(out / folder.STATE)
    evaluated = history.earlier_evaluation(request.data, out, stored) if stored else None
    state = {} if evaluated is None else stored
    # A new category must not change the probe's penalty, which would make it another learner.
    width = state.get("width", width_of(request.data))
    learners = request.learners(learner, design_only, width)
    may_be_released = not stored and learner is None and not design_only
    released = take_over(request, runs, largest, workers) if may_be_released else None
    if evaluated is not None:
        rows = Rows.of(request.data, evaluated, state["evaluated_on"])
    elif released:
        rows = Rows.of(request.data, released.evaluated, released.evaluated_on)
    else:
        rows = Rows.of(request.data, *choose_evaluation(request.data, settings.get("evaluate_on"), largest))
    notes = [] if state == stored else [_AFRESH]
    inferred = infer_attributes and len(rows.untagged) > 0
    if learners[0].needs_attribute and not inferred:
        rows = replace(rows, untagged=rows.untagged[:0])

    at_a_time = workers or (None if scheduler else learners[0].workers)
    with folder.locked(out), Workers(at_a_time, scheduler) as pool:
        state = history.begin_round(
            rows, learners, inferred, out, state, released.settings_ids if released else ()
        )
        if len(rows.untagged):
            encodes_all = isinstance(learners[0], Probe) and len(rows.trainable) <= (largest or Probe.largest)
            rows, note = place_untagged(rows, request, inferred, encodes_all)
            notes.append(note)
        state |= {"have": rows.have.tolist(), "width": width}
        folder.write(out / folder.STATE, state)

        ledgers, tally, plan = ledger.ledgers_of(out), Tally(), folder.read(out / folder.PLAN)
        due = bool(plan) and plan["pools"][-1] != state["pools"][-1]
        try:
            for own, book in zip(learners, ledgers, strict=True):
                limited, planned = rows.up_to(largest or own.largest), plan["weights"] if due else None
                round_ = Round(own, book, limited, runs or RUNS, int(settings.get("seed") or 0), planned)
                round_.carry_out(pool, tally, progress and not own.shows_progress)
                if isinstance(own, Probe) and (len(book.pools) > 1 or not book.released_pool):
                    own.save_for_diagnosis(round_.rows, out, named=len(learners) > 1, source=data)
        finally:
            table = ledger.publish(out)
        check = _checked(plan, ledgers, rows) if due else None
        notes += _findings(rows, ledgers, check, unchecked=due and not tally.waiting)
        folder.write(out / folder.STATE, state | {"notes": notes})
    sweep = SweepResult(table, tally.finished, tally.skipped, tally.failed)
    features = rows.data.columns.features
    return Pilot(sweep, rows.by_group(), rows.evaluated_on, out, features, notes, check, tally.waiting)


def _checked(plan: dict[str, Any], ledgers: list[Ledger], rows: Rows) -> Check | None:
    """A plan does not name its encoder, so of several, the one whose forecast it repeats is checked."""
    checks = filter(None, (check_plan(plan, book, rows.have) for book in ledgers))
    return min(checks, key=lambda check: abs(check.forecast - check.promised), default=None)


def _findings(rows: Rows, ledgers: list[Ledger], check: Check | None, unchecked: bool) -> list[str]:
    found = [advice.small_groups(rows), advice.unused_validation(rows)]
    for book in ledgers:
        if remedy := advice.measured_remedy(book):
            found.append(f"{book.columns['encoder']}: {remedy}" if len(ledgers) > 1 else remedy)
    if check:
        found.append(str(check))
    elif unchecked:
        found.append("The saved plan was not checked: it was made for another learner, or its run failed.")
    return [note for note in found if note]
