"""A pilot: the fix of a user's learner on their own data, and the same at smaller sizes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftlens.datasets import TRAIN, UNUSED, VALIDATION, Dataset, Features
from shiftlens.datasets.base import notice
from shiftlens.datasets.splits import without_train_only
from shiftlens.errors import InputError
from shiftlens.fixing.remedies import Goal
from shiftlens.learners import Learner, Options, Probe, make_learner
from shiftlens.pilot import files, migration
from shiftlens.pilot.check import kept_checks
from shiftlens.pilot.design import SEEDS, SMALLEST
from shiftlens.pilot.elsewhere import Elsewhere
from shiftlens.pilot.offsets import fix_columns, offsets_by
from shiftlens.pilot.recognition import Known
from shiftlens.pilot.result import Pilot
from shiftlens.pilot.rows import Rows, validation_split
from shiftlens.pilot.runs_file import publish
from shiftlens.pilot.state import State, Study
from shiftlens.pilot.studies import begin
from shiftlens.pilot.training import Training
from shiftlens.pilot.untagged import place_tags, report_tags
from shiftlens.runs.sweep import SweepResult

_RUNS, _RUNS_WITHOUT_FIX = 12, 30  # a learner as it is responds to the mix in more ways


def run_pilot(
    data: str | Path | pd.DataFrame,
    out: str | Path,
    *,
    label: str | None = None,
    attribute: str | Sequence[str] | None = None,
    learner: Any = None,
    fix: bool | None = None,
    metric: str = "wga",
    min_overall: float | None = None,
    max_false_positive_rate: float | None = None,
    offsets_by: str = "guess",
    mix: Any = None,
    design_only: bool = False,
    infer_attributes: bool | None = None,
    runs: int | None = None,
    largest: int | None = None,
    learner_id: str | None = None,
    keep_copies: bool = False,
    **settings: Any,
) -> Pilot:
    """Assess a learner as `fix` does, and train it on varied parts of your data, into the folder `out`.

    Call it again to resume. On grown data it keeps the evaluation rows and the earlier runs, and checks any
    saved plan. If the first run fails, it stops. A later one fails alone, and is listed in `sweep.failed`.

    data: a table of pandas, Polars or Arrow, a table's or .npz file's path, an image folder, or a dataset.
    label, attribute: the columns of the class, and of the attribute or attributes that make the groups.
    learner: a scikit-learn estimator, a function `(train, seed) -> predict` or `(train, evaluation, seed) ->
        scores`, or any by name ("mine.py:model"). By default it is a linear probe, or the `method` given.
    fix: False pilots the learner as it is, with no weights or offsets. It is True by default, unless the
        folder's last pilot had none.
    metric, min_overall, max_false_positive_rate, offsets_by, mix: as for `fix`. Plans keep to them.
    design_only: train nothing, and write each run's rows and weights for training elsewhere.
    infer_attributes: as for `fix`, unless the folder's last pilot did otherwise.
    runs: how many to train (12; without the fix, 30).
    largest: the most rows in one (100,000; a probe 20,000; a network 4,000).
    learner_id: your name for the learner. Stored runs of that name are kept, and no others. Without it, a
        stored run is trained again to see whether the learner has changed.
    keep_copies: treat rows that repeat others as separate samples, even where chance cannot explain them.
    settings: `encoders` for images and texts, of which each gets its own runs; `workers`, `scheduler`,
        `device`, `plugins` and `progress`; and any setting of a run, such as split_column, bands or seed.
    """
    if (runs is not None and not 4 <= runs <= SEEDS) or (largest is not None and largest < SMALLEST):
        raise InputError(f"A pilot needs 4 to {SEEDS:,} runs, the largest of at least {SMALLEST} samples.")
    if learner_id is not None and not (learner_id := str(learner_id).strip()):
        raise InputError(
            "learner_id needs a name; leave it out to have the learner compared with a stored run."
        )
    if design_only and (learner is not None or "method" in settings):
        raise InputError("A design is for training elsewhere; ask for that, or give a learner.")
    out = Path(out).expanduser().absolute()
    options = Options.of(learner, label, attribute, **settings)
    files.refuse_foreign(out, data)
    studies = State.of(out).studies
    read = migration.read_as_before(data, options, [old.features for old in studies if old.begun_in == 1])
    if options.reading.get("evaluate_on") == "validation" and not len(validation_split(read)):
        options = options.reading_with(evaluate_on="fold")
        notice(
            "evaluate_on is validation, but no row with an attribute is marked as validation, so the pilot "
            "evaluates on rows that it holds out of training. Mark your own in split_column."
        )
    tags = place_tags(read, options, studies, infer_attributes)
    read, options = tags.data, tags.options
    each = [replace(options, encoders=[name]) for name in options.encoders if not design_only] or [options]
    if not studies and learner is None and not design_only:
        studies = _earlier_sweep(data, read, each, out)
    begun = begin(read, options, studies, out, largest, keep_copies)
    study, rows, notes = begun.study, begun.rows, begun.notes
    if fix is None and _had_no_fix(study):
        fix = False
        notes.append("This folder's runs have no fix. Set fix to plan on top of it, which trains new runs.")
    study.goal = Goal(
        metric.lower(), min_overall, max_false_positive_rate, offsets_by, fix is None or fix
    ).under(mix, read.groups)
    runs = runs or (_RUNS if study.goal.fix else _RUNS_WITHOUT_FIX)
    study.goal.require_positive_class(read.class_names, options.reading.get("positive_label"))

    def learner_for(encoder_options: Options) -> Learner:
        made: Learner
        if design_only:
            made = Elsewhere(rows.data)
        else:
            made = make_learner(rows.data, encoder_options, out / "rows", study.width)
        made.columns = made.columns | fix_columns(study.goal)
        return made

    learners = list(map(learner_for, each))
    study.inferred = tags.spread is not None
    if learners[0].needs_attribute:
        rows = replace(rows, untagged=rows.untagged[:0])
    rows.up_to(largest or learners[0].largest)  # refuses too low a limit, before anything is written

    with files.locked(out), learners[0].start_workers(options.workers, options.scheduler) as workers:
        study.enter(rows.pool_keys, len(rows.evaluated))
        files.write_keys(out, study.pool, rows.pool_keys)
        notes += report_tags(tags, rows, out)
        study.have = rows.have.tolist()
        about = {"data_source": "a DataFrame" if read.from_frame else Path(data).name}
        training = Training(
            out, read, replace(begun, rows=rows), workers, runs, largest, learner_id, tags.spread, about
        )
        try:
            for piloted, its_options in zip(learners, each, strict=True):
                used = training.train(piloted, its_options)
                if isinstance(piloted, Probe) and (study.round > 1 or not study.released):
                    _save_for_diagnosis(piloted, used, out, named=len(learners) > 1, source=data)
        finally:
            if training.ledgers:
                publish(out, study, training.records)
        notes += rows.caveats() + training.why_unchecked()
        training.save(notes)
        table = publish(out, study, training.records)  # now with the notes
    checks = [f"Round {check['round']}: {check['summary']}" for check in kept_checks(out)]
    evaluated = rows.data.subset(rows.evaluated)
    return Pilot(
        SweepResult(table, training.finished, training.skipped, training.failed),
        rows.by_group(),
        rows.evaluated_on,
        out,
        rows.data.columns.features,
        training.asides + notes + checks,
        training.check,
        training.waiting,
        pd.Series(evaluated.row_keys, evaluated.table.index),
    )


def _had_no_fix(study: Study) -> bool:
    return offsets_by(study.learners[0]) is None if study.learners else bool(study.released)


def _earlier_sweep(source: Any, data: Dataset, each: list[Options], out: Path) -> list[Study]:
    """A study with the runs and evaluation rows of the sweep that the folder holds, if it is of this data."""
    if (found := migration.earlier_sweep(source, data, each, out)) is None:
        return []
    evaluated, evaluated_on, ids = found
    rows, study = Rows.of(data, evaluated, evaluated_on), Study.of(data, evaluated, evaluated_on)
    study.enter(rows.pool_keys, len(evaluated))
    ours = [study.settings_id(make_learner(data, options).columns, inferred=False) for options in each]
    study.released = dict(zip(ours, ids, strict=True), pool=study.pool)
    files.write_keys(out, study.evaluation, data.row_keys[rows.evaluated])
    files.write_keys(out, study.pool, rows.pool_keys)
    Known.of(data).save(out, study)
    return [study]


def _save_for_diagnosis(probe: Probe, rows: Rows, out: Path, named: bool, source: object) -> None:
    """Given features are saved whole. Of images and texts, only the used ones have been encoded."""
    encoder, data = probe.recipe.encoder, rows.data
    path = out / (f"features_{re.sub(r'[^0-9A-Za-z.]+', '_', encoder)}.npz" if named else "features.npz")
    is_source = isinstance(source, str | Path) and path.resolve() == Path(source).expanduser().resolve()
    if encoder == "pixels" or is_source:
        return
    split = without_train_only(data.split, data.train_only, data.unit)
    if not isinstance(data.inputs, Features):
        split = np.full(len(split), UNUSED)
        split[rows.trainable], split[rows.evaluated] = TRAIN, VALIDATION
    kept = np.flatnonzero(split != UNUSED)
    files.write_arrays(
        path,
        features=probe.features.values(kept),
        y=np.array(data.class_names)[data.y[kept]],
        a=np.array([*data.attribute_names, ""])[data.a[kept]],  # unknown, -1, is left blank
        split=split[kept],
    )
