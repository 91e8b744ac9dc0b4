"""Which of a folder's studies some data continues, and how its rows are then divided."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from shiftlens.datasets import TEST, UNUSED, Dataset
from shiftlens.datasets.copies import copies, rows_are_distinctive
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.learners import Options, require_bands
from shiftlens.pilot import files
from shiftlens.pilot.recognition import Known, Recognised, recognise
from shiftlens.pilot.rows import Rows, choose_evaluation, training_split
from shiftlens.pilot.state import Study, numeric_features
from shiftlens.storage import digest

_MOST_GONE = 0.25  # of the evaluation rows; more means other data
_A_LEAK = 0.05  # of the evaluation rows, if earlier runs trained on copies of so many


@dataclass(frozen=True, eq=False)
class Beginning:
    """In `rows.data`, each row has the key that the folder knows it by, and copies are in no split."""

    study: Study
    rows: Rows
    known: Known
    notes: list[str]


def begin(
    data: Dataset,
    options: Options,
    studies: Sequence[Study],
    out: Path,
    largest: int | None,
    keep_copies: bool,
) -> Beginning:
    """Writes nothing, so that a call on the wrong file harms nothing."""
    evaluate_on = options.reading.get("evaluate_on")
    objections = []
    for study in reversed(studies):
        try:
            return _continued(data, study.model_copy(deep=True), out, evaluate_on, keep_copies)
        except _OtherData as objection:
            objections.append(str(objection))
        if (out / files.PLAN).exists():
            raise InputError(
                f"{objections[0]}, so the plan saved in {out} cannot be checked. Give the earlier rows and "
                f"settings with the new rows added, use a new folder, or remove {files.PLAN}."
            )
    require_bands(data, options)
    nothing = np.zeros(len(data.y), bool)
    found = Recognised(data.row_keys, nothing, nothing, 0)
    left_out = nothing if keep_copies else copies(data, nothing)
    evaluated, evaluated_on = choose_evaluation(_without(data, left_out), evaluate_on, largest)
    notes = [
        f"{objection}, so the pilot began afresh. The earlier runs come back with the earlier data."
        for objection in objections[:1]
    ]
    found = replace(found, copies=left_out)
    now = Known.of(data)
    study = Study.of(data, evaluated, evaluated_on)
    return _divided(data, study, evaluated, found, now, now[nothing], keep_copies, notes)


class _OtherData(Exception):
    pass


def _continued(
    data: Dataset, study: Study, out: Path, evaluate_on: str | None, keep_copies: bool
) -> Beginning:
    if data.groups != study.groups:
        differing = sorted(set(data.groups.names) ^ set(study.groups.names))
        raise _OtherData(f"This data has other groups than the pilot's ({', '.join(differing):.100})")
    if differing := sorted(set(data.columns.features) ^ set(study.features)):
        raise _OtherData(f"This data has other features than the pilot's ({', '.join(differing):.100})")
    if evaluate_on not in (None, study.evaluated_on):
        raise _OtherData(f"evaluate_on is {evaluate_on}, and was {study.evaluated_on}")

    known = Known.stored(out, study, data)
    chosen = files.read_keys(out, study.evaluation)
    now = Known.of(data, known.measured)
    found = recognise(now, known, chosen)
    evaluated = np.flatnonzero(np.isin(found.keys, chosen) & ~((data.split == TEST) & data.split_given))
    gone = np.setdiff1d(chosen, found.keys[evaluated])
    if len(gone) > _MOST_GONE * len(chosen):
        cause = ""
        if study.numeric is not None and (
            retyped := sorted(set(study.numeric) ^ set(numeric_features(data)))
        ):
            cause = f"; column {retyped[0]} is not all numbers in one of the two"
        elif study.begun_in == 1 and len(known.rows) < len(chosen):
            cause = "; if only digits differ, first pilot once on the data as it was"
        raise _OtherData(_gone(gone, len(chosen), known, found) + cause)
    pool = np.isin(found.keys, files.read_keys(out, study.pool))
    if data.unit is not None and np.isin(data.unit[pool], data.unit[evaluated]).any():
        raise _OtherData(
            f"{data.columns.together} joins evaluation rows with rows that the earlier runs trained on, "
            "unless split_by is none"
        )

    notes = []
    if found.rounded:
        notes.append(f"{found.rounded:,} rows have other digits than before, and count as the same rows.")
    if len(gone):
        notes.append(f"{_gone(gone, len(chosen), known, found)}. Runs are scored on the others.")
    if relabelled := _relabelled(found.keys[evaluated], now[evaluated], known):
        notes.append(f"{relabelled:,} evaluation rows have another label or attribute, and are scored by it.")
    study.truth = study.evaluation
    study.has_other_digits = found.rounded > 0
    if len(gone) or relabelled:
        order = evaluated[np.argsort(found.keys[evaluated])]
        study.truth = digest(found.keys[order], data.y[order], data.a[order])
    left_out = np.zeros_like(found.copies) if keep_copies else found.copies | copies(data, found.earlier)
    found = replace(found, copies=left_out)
    return _divided(data, study, evaluated, found, now, known, keep_copies, notes)


def _divided(
    data: Dataset,
    study: Study,
    evaluated: Ints,
    found: Recognised,
    now: Known,
    known: Known,
    keep_copies: bool,
    notes: list[str],
) -> Beginning:
    left_out = found.copies.copy()
    left_out[evaluated] = False
    others = np.setdiff1d(training_split(data), evaluated)
    twins = others[np.isin(data.input_keys[others], data.input_keys[evaluated])]
    if len(twins) and not keep_copies and rows_are_distinctive(data):
        was_leaking = found.earlier[twins].sum() > _A_LEAK * len(evaluated)
        left_out[twins[was_leaking | ~found.earlier[twins]]] = True
    if left_out.any():
        notes.append(
            f"Copies of other rows were left out: {left_out.sum():,}, such as row {left_out.argmax():,} "
            "(counted from 0). If such rows are really separate samples, set keep_copies."
        )
    if chosen := data.train_only.sum():
        notes.append(
            f"{chosen:,} rows were chosen by a model. Runs train on them, and none is scored on them. "
            "Forecasts count them like random rows, so they may promise too much of further random ones."
        )
    known = known.with_new(replace(now, rows=now.rows.assign(key=found.keys, copy=left_out)))
    known.rows.loc[np.isin(known.rows["key"], found.keys[~left_out]), "copy"] = False
    data = _without(replace(data, row_keys=found.keys), left_out)
    return Beginning(study, Rows.of(data, evaluated, study.evaluated_on), known, notes)


def _without(data: Dataset, rows: np.ndarray) -> Dataset:
    return replace(data, split=np.where(rows, UNUSED, data.split)) if rows.any() else data


def _gone(gone: Ints, of: int, known: Known, found: Recognised) -> str:
    places = known.rows["place"][np.isin(known.rows["key"], gone)]
    example = ""
    if len(places):
        example = f", such as row {places.min():,} of the earlier data (counted from 0)"
    elif not found.earlier.all():
        example = f", and row {found.earlier.argmin():,} (counted from 0) is one that it has not seen"
    return f"{len(gone):,} of the pilot's {of:,} evaluation rows are gone or changed{example}"


def _relabelled(keys: Ints, now: Known, known: Known) -> int:
    before = known.rows.set_index("key").loc[keys, ["y", "a"]].to_numpy()
    return int((before != now.rows[["y", "a"]].to_numpy()).any(axis=1).sum())
