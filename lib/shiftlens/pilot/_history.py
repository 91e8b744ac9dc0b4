"""Which of a folder's studies some data continues, and how its rows are then divided.

Rows are found again in data that has grown, been reordered or corrected, or lost digits. A folder of the
first release holds only a sweep, which becomes a study with the same runs and evaluation rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.stats import qmc

from shiftlens import datasets
from shiftlens.datasets import TEST, TRAIN, UNUSED, VALIDATION, Dataset, ImageFiles, _copies
from shiftlens.datasets._copies import Mask, copies, rows_are_distinctive
from shiftlens.datasets._keys import keys_by_file_size
from shiftlens.datasets._picks import are_chosen
from shiftlens.datasets.base import digest, notice
from shiftlens.errors import InputError
from shiftlens.groups import Floats, Ints
from shiftlens.learners._probe import width_of
from shiftlens.learners._request import Request
from shiftlens.pilot import _folder
from shiftlens.pilot._folder import Study
from shiftlens.pilot._ledger import settings_id
from shiftlens.pilot._rows import (
    ENOUGH_TO_EVALUATE,
    SIZE_RANGE,
    SMALLEST,
    Rows,
    choose_evaluation,
    fill,
    training_split,
    validation_split,
)
from shiftlens.runs.records import id_of, read_records, step_folder
from shiftlens.runs.schedule import make_schedule, pack
from shiftlens.runs.settings import parse_settings
from shiftlens.runs.sweep import run_sweep

_NEIGHBOURS = 4
_MOST_GONE = 0.25  # of the evaluation rows; more means other data
_A_LEAK = 0.05  # of the evaluation rows, if earlier runs trained on copies of so many
_RUNS, _LARGEST = 36, 4000


@dataclass(frozen=True, eq=False)
class Known:
    """Rows as the folder first saw them.

    `rows` has each one's key, place in its table, inputs, y, a, split, and whether it was left out as a
    copy. `measures` has some of its columns of decimals, and `rows["rest"]` a hash of all its other inputs.
    """

    rows: pd.DataFrame
    measures: NDArray[np.float32]
    measured: list[str]  # every column of decimals

    @classmethod
    def of(cls, data: Dataset, measured: list[str] | None = None) -> Self:
        measured = _copies.measured_columns(data) if measured is None else measured
        measures, rest = _copies.measures_of(data, measured)
        rows = pd.DataFrame(
            {"key": data.row_keys, "place": np.arange(len(data.y)), "inputs": data.input_keys}
        )
        codes = {"y": data.y, "a": data.a, "split": data.split * data.split_given}
        rows = rows.assign(
            **{name: part.astype(np.int16) for name, part in codes.items()}, rest=rest, copy=False
        )
        return cls(rows, measures, measured)

    @classmethod
    def stored(cls, out: Path, study: Study, data: Dataset) -> Self:
        if _file(out, study).exists():
            arrays = _folder.read_arrays(_file(out, study))
            measures, measured = arrays.pop("measures"), arrays.pop("measured").tolist()
            return cls(pd.DataFrame(arrays), measures, measured)
        # Version 1 kept only keys, so the rest comes from those of its rows that are here unchanged.
        if isinstance(data.inputs, ImageFiles):
            data = replace(data, row_keys=keys_by_file_size(data, data.inputs))
        keys = np.concatenate([_folder.read_keys(out, name) for name in (study.evaluation, *study.rounds)])
        return cls.of(data)[np.isin(data.row_keys, keys)]

    def __getitem__(self, rows: Mask | Ints) -> Self:
        return replace(self, rows=self.rows.iloc[rows].reset_index(drop=True), measures=self.measures[rows])

    def with_new(self, other: "Known") -> Self:
        new = other[~np.isin(other.rows["key"], self.rows["key"])]
        rows = pd.concat([self.rows, new.rows], ignore_index=True)
        return replace(self, rows=rows, measures=np.concatenate([self.measures, new.measures]))

    def save(self, out: Path, study: Study) -> None:
        columns = {name: self.rows[name].to_numpy() for name in self.rows}
        measured = np.array(self.measured, dtype=str)
        _folder.write_arrays(_file(out, study), **columns, measures=self.measures, measured=measured)


def _file(out: Path, study: Study) -> Path:
    return out / "rows" / f"known_{study.name}.npz"


@dataclass(frozen=True, eq=False)
class Recognised:
    keys: Ints  # of each row: the one that it had before, or else its own
    earlier: Mask  # the rows that were used before
    copies: Mask  # those that were left out before
    rounded: int  # how many were known in spite of their digits


def recognise(now: Known, known: Known, evaluation: Ints) -> Recognised:
    """An evaluation row is known even after a change of label or attribute, since its scores still hold."""
    match = pd.Index(known.rows["key"]).get_indexer(now.rows["key"])

    def unmatched() -> tuple[Ints, Ints]:
        return np.flatnonzero(match < 0), np.setdiff1d(np.arange(len(known.rows)), match)

    new, lost = unmatched()
    _pair(match, now.rows.iloc[new], known.rows.iloc[lost], ["inputs", "y", "a", "split"])
    new, lost = unmatched()
    lost = lost[np.isin(known.rows["key"].to_numpy()[lost], evaluation)]
    _pair(match, now.rows.iloc[new], known.rows.iloc[lost], ["inputs", "split"])

    new, lost = unmatched()
    alike = _rounded_alike(now[new], known[lost])
    match[new[alike >= 0]] = lost[alike[alike >= 0]]
    rounded = int((alike >= 0).sum())

    copies = np.append(known.rows["copy"].to_numpy(), False)[match]
    keys = np.where(match < 0, now.rows["key"], np.append(known.rows["key"].to_numpy(), 0)[match])
    return Recognised(keys, (match >= 0) & ~copies, copies, rounded)


def _pair(match: Ints, new: pd.DataFrame, lost: pd.DataFrame, alike_in: list[str]) -> None:
    """Each new row takes a lost one of its own that is alike."""
    sides = [rows.sort_values("key")[alike_in] for rows in (new, lost)]
    left, right = (rows.assign(turn=rows.groupby(alike_in).cumcount(), at=rows.index) for rows in sides)
    pairs = left.merge(right, on=[*alike_in, "turn"])
    match[pairs["at_x"].to_numpy()] = pairs["at_y"].to_numpy()


def _rounded_alike(new: Known, old: Known) -> Ints:
    """For each new row, an old one of its own that differs only in how many digits were kept, or −1."""
    found = np.full(len(new.rows), -1)
    if not (len(new.rows) and len(old.rows) and new.measured):
        return found
    digits = [_usual_digits(side.measures) for side in (new, old)]
    if not (differs := digits[0][1] != digits[1][1]).any():
        return found
    (decimals, significant), spread = np.minimum(*digits), _copies.spread_of(old.measures)
    values, others = _copies.comparable(new.measures), _copies.comparable(old.measures)
    half_a_digit = 0.5 * np.maximum(10.0**-decimals, 10.0 ** (_copies.magnitude(values) + 1 - significant))
    slack = np.minimum(half_a_digit, _copies.COARSEST * spread) * differs + 2e-7 * np.abs(values)

    cells = pd.concat([new.rows, old.rows])[["rest", "y", "a", "split"]]
    kinds = np.split(cells.groupby(list(cells)).ngroup().to_numpy(), [len(new.rows)])
    here, there = (
        _copies.points(side.measures, spread, kind) for side, kind in zip((new, old), kinds, strict=True)
    )
    free, waiting = np.arange(len(old.rows)), np.argsort(new.rows["key"].to_numpy())
    while len(waiting) and len(free):
        tree, before = KDTree(there[free]), len(waiting)
        nearest = tree.query(here[waiting], _NEIGHBOURS, p=np.inf, distance_upper_bound=_copies.COARSEST)[1]
        for candidates in nearest.T:
            is_open = (candidates < len(free)) & (found[waiting] < 0)
            rows, partners = waiting[is_open], free[candidates[is_open]]
            gaps = np.abs(values[rows] - others[partners])
            fits = (gaps <= slack[rows]).all(axis=1) & gaps.any(axis=1) & ~np.isin(partners, found)
            fits[fits] = ~pd.Series(partners[fits]).duplicated().to_numpy()
            found[rows[fits]] = partners[fits]
        free, waiting = np.setdiff1d(free, found), waiting[found[waiting] < 0]
        if len(waiting) == before:
            break
    return found


def _usual_digits(measures: NDArray[np.float32]) -> Floats:
    """How many decimals, and how many significant digits, most values of each column have."""
    values = measures[:: max(len(measures) // _copies.SAMPLE, 1)].astype(float)
    values[values == 0] = np.nan
    significant = np.where(np.isnan(values), np.nan, _copies.significant_digits(values))
    both = significant - 1 - _copies.magnitude(values), significant
    return np.array([pd.DataFrame(part).quantile(0.75, interpolation="higher").fillna(8) for part in both])


@dataclass(frozen=True, eq=False)
class Beginning:
    """In `rows.data`, each row has the key that the folder knows it by, and copies are in no split."""

    study: Study
    rows: Rows
    known: Known
    notes: list[str]


def begin(
    request: Request, studies: Sequence[Study], out: Path, largest: int | None, keep_copies: bool
) -> Beginning:
    """Writes nothing, so that a call on the wrong file harms nothing."""
    data, evaluate_on, objections = request.data, request.reading.get("evaluate_on"), []
    if evaluate_on == "validation" and not len(validation_split(data)):
        evaluate_on = None
        notice(
            "evaluate_on is validation, but no row with an attribute is marked as validation, so the pilot "
            "evaluates on rows that it holds out of training. Mark your own in split_column."
        )
    for study in reversed(studies):
        try:
            return _continued(data, study.model_copy(deep=True), out, evaluate_on, keep_copies)
        except _OtherData as objection:
            objections.append(str(objection))
        if (out / _folder.PLAN).exists():
            raise InputError(
                f"{objections[0]}, so the plan saved in {out} cannot be checked. Give the earlier rows and "
                f"settings with the new rows added, use a new folder, or remove {_folder.PLAN}."
            )
    request.offer_bands()
    nothing = np.zeros(len(data.y), bool)
    found = Recognised(data.row_keys, nothing, nothing, 0)
    left_out = nothing if keep_copies else copies(data, nothing)
    evaluated, evaluated_on = choose_evaluation(_without(data, left_out), evaluate_on, largest)
    notes = [
        f"{objection}, so the pilot began afresh. The earlier runs come back with the earlier data."
        for objection in objections[:1]
    ]
    found, now = replace(found, copies=left_out), Known.of(data)
    study = new_study(data, evaluated, evaluated_on)
    return _divided(data, study, evaluated, found, now, now[nothing], keep_copies, notes)


def new_study(data: Dataset, evaluated: Ints, evaluated_on: str) -> Study:
    name = digest(np.sort(data.row_keys[evaluated]))
    names = {"classes": data.groups.classes, "attributes": data.groups.attributes}
    chosen: dict[str, Any] = {"evaluation": name, "truth": name, "evaluated_on": evaluated_on}
    chosen |= {"numeric": _numeric(data)}
    return Study.model_validate(names | chosen | {"features": data.columns.features, "width": width_of(data)})


def _numeric(data: Dataset) -> list[str]:
    return list(data.table[list(data.columns.features)].select_dtypes(["number", "bool"]))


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

    known, chosen = Known.stored(out, study, data), _folder.read_keys(out, study.evaluation)
    now = Known.of(data, known.measured)
    found = recognise(now, known, chosen)
    evaluated = np.flatnonzero(np.isin(found.keys, chosen) & ~((data.split == TEST) & data.split_given))
    gone = np.setdiff1d(chosen, found.keys[evaluated])
    if len(gone) > _MOST_GONE * len(chosen):
        cause = ""
        if study.numeric is not None and (retyped := sorted(set(study.numeric) ^ set(_numeric(data)))):
            cause = f"; column {retyped[0]} is not all numbers in one of the two"
        elif study.begun_in == 1 and len(known.rows) < len(chosen):
            cause = "; if only digits differ, first pilot once on the data as it was"
        raise _OtherData(_gone(gone, len(chosen), known, found) + cause)
    pool = np.isin(found.keys, _folder.read_keys(out, study.pool))
    if data.unit is not None and np.isin(data.unit[pool], data.unit[evaluated]).any():
        raise _OtherData("split_by joins evaluation rows with rows that the earlier runs trained on")

    notes = []
    if found.rounded:
        notes.append(f"{found.rounded:,} rows have other digits than before, and count as the same rows.")
    if len(gone):
        notes.append(f"{_gone(gone, len(chosen), known, found)}. Runs are scored on the others.")
    if relabelled := _relabelled(found.keys[evaluated], now[evaluated], known):
        notes.append(f"{relabelled:,} evaluation rows have another label or attribute, and are scored by it.")
    study.truth, study.has_other_digits = study.evaluation, found.rounded > 0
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
    if chosen := are_chosen(data.table, len(data.y)).sum():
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


def enter(study: Study, rows: Rows) -> None:
    """Make these rows the study's pool. A new round begins when the data has grown, not when it is mended."""
    pool, size = f"p{digest(rows.pool_keys):.15}", len(rows.pool_keys) + len(rows.evaluated)
    study.rounds.setdefault(pool, study.round + (size > study.size))
    study.pool, study.size = pool, size


def informative_counts(available: Ints, runs: int, largest: int, seed: int) -> Ints:
    """Sizes spread evenly in their logarithm, with shares spread evenly over the simplex.

    The last two runs anchor the questions that people ask: the balanced mix, and the data's own.
    """
    largest = min(largest, int(available.sum()))
    if largest < SMALLEST or not (available[:2].any() and available[2:].any()):
        raise InputError(
            f"A pilot needs {SMALLEST} training samples, of both classes; got {available.tolist()}."
        )
    sizes = np.geomspace(max(largest / SIZE_RANGE, min(SMALLEST, largest / 4)), largest, runs)
    shares = -np.log(qmc.Halton(4, rng=seed).random(runs))  # exponentials, so uniform once normalised
    shares[-2:] = np.ones(4), available + 1e-9
    sizes[-2] = min(largest, 4 * int(available[available > 0].min()))
    return np.array([fill(available, size, weights) for size, weights in zip(sizes, shares, strict=True)])


def take_over(
    request: Request, out: Path, runs: int | None, largest: int | None, workers: int | None
) -> Study | None:
    """None unless the folder holds that release's runs of this request. An interrupted pilot is finished."""
    data = request.data
    if (
        not data.groups.is_binary
        or isinstance(request.source, pd.DataFrame)
        or not any(out.glob("runs/[!.]*"))
    ):
        return None
    recipes = [request.data_settings() | recipe for recipe in request.recipes()]
    training, validation = (int(data.group_counts(data.rows(split)).min()) for split in (TRAIN, VALIDATION))
    usual = "validation" if validation >= min(ENOUGH_TO_EVALUATE, max(training, 1)) else "fold"
    recipes = [{"evaluate_on": usual} | recipe for recipe in recipes]
    first = parse_settings(recipes[0])
    folds = range(first.folds if first.evaluate_on == "fold" else 1)
    loaded = [datasets.load(parse_settings(recipes[0] | {"fold": fold})) for fold in folds]
    spare = np.array([fold.group_counts(fold.rows(TRAIN)) for fold in loaded]).min(axis=0)
    design = [
        {"counts": counts.tolist(), "seed": (first.seed * 1000 + index) % 2**32, "fold": index % len(folds)}
        for index, counts in enumerate(
            informative_counts(spare, runs or _RUNS, largest or _LARGEST, first.seed)
        )
    ]
    listed = [recipe | run for recipe in recipes for run in design]
    scheduled, done = make_schedule(listed, progress=False).runs, list(read_records(out))
    lacking = {run.run_id for run in scheduled} - set(map(id_of, done))
    steps = (step for execution in pack(scheduled, 1) for step in execution)
    begun = any(step_folder(out, [run.run_id for run in step]).exists() for step in steps)
    if lacking and begun:
        run_sweep(listed, out, workers=workers, **request.options)
    ids = [parse_settings(recipe).describe(loaded[0])["settings_id"] for recipe in recipes]
    if not begun and not set(ids) & {record["settings"]["settings_id"] for record in done}:
        return None

    rows = Rows.of(data, loaded[0].rows(TEST), first.evaluate_on)
    study = new_study(data, rows.evaluated, rows.evaluated_on)
    enter(study, rows)
    ours = [settings_id(study, learner.columns, inferred=False) for learner in request.learners()]
    study.released = dict(zip(ours, ids, strict=True), pool=study.pool)
    _folder.write_keys(out, study.evaluation, data.row_keys[rows.evaluated])
    _folder.write_keys(out, study.pool, rows.pool_keys)
    Known.of(data).save(out, study)
    return study
