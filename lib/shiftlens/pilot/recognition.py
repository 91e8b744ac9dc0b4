"""Finding rows again in data that has grown, been reordered or corrected, or lost digits."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from shiftlens.datasets import Dataset
from shiftlens.datasets.copies import (
    COARSEST,
    SAMPLE,
    Mask,
    comparable,
    magnitude,
    measured_columns,
    measures_of,
    points,
    significant_digits,
    spread_of,
)
from shiftlens.groups import Floats, Ints
from shiftlens.pilot import files, migration
from shiftlens.pilot.state import Study

_NEIGHBOURS = 4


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
        measured = measured_columns(data) if measured is None else measured
        measures, rest = measures_of(data, measured)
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
            arrays = files.read_arrays(_file(out, study))
            measures = arrays.pop("measures")
            measured = arrays.pop("measured").tolist()
            return cls(pd.DataFrame(arrays), measures, measured)
        data, is_known = migration.known_rows(data, out, [study.evaluation, *study.rounds])
        return cls.of(data)[is_known]

    def __getitem__(self, rows: Mask | Ints) -> Self:
        return replace(self, rows=self.rows.iloc[rows].reset_index(drop=True), measures=self.measures[rows])

    def with_new(self, other: "Known") -> Self:
        new = other[~np.isin(other.rows["key"], self.rows["key"])]
        rows = pd.concat([self.rows, new.rows], ignore_index=True)
        return replace(self, rows=rows, measures=np.concatenate([self.measures, new.measures]))

    def save(self, out: Path, study: Study) -> None:
        columns = {name: self.rows[name].to_numpy() for name in self.rows}
        measured = np.array(self.measured, dtype=str)
        files.write_arrays(_file(out, study), **columns, measures=self.measures, measured=measured)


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
    decimals, significant = np.minimum(*digits)
    spread = spread_of(old.measures)
    values, others = comparable(new.measures), comparable(old.measures)
    half_a_digit = 0.5 * np.maximum(10.0**-decimals, 10.0 ** (magnitude(values) + 1 - significant))
    slack = np.minimum(half_a_digit, COARSEST * spread) * differs + 2e-7 * np.abs(values)

    cells = pd.concat([new.rows, old.rows])[["rest", "y", "a", "split"]]
    kinds = np.split(cells.groupby(list(cells)).ngroup().to_numpy(), [len(new.rows)])
    here, there = (points(side.measures, spread, kind) for side, kind in zip((new, old), kinds, strict=True))
    free = np.arange(len(old.rows))
    waiting = np.argsort(new.rows["key"].to_numpy())
    while len(waiting) and len(free):
        tree = KDTree(there[free])
        before = len(waiting)
        nearest = tree.query(here[waiting], _NEIGHBOURS, p=np.inf, distance_upper_bound=COARSEST)[1]
        for candidates in nearest.T:
            is_open = (candidates < len(free)) & (found[waiting] < 0)
            rows, partners = waiting[is_open], free[candidates[is_open]]
            gaps = np.abs(values[rows] - others[partners])
            fits = (gaps <= slack[rows]).all(axis=1) & gaps.any(axis=1) & ~np.isin(partners, found)
            fits[fits] = ~pd.Series(partners[fits]).duplicated().to_numpy()
            found[rows[fits]] = partners[fits]
        free = np.setdiff1d(free, found)
        waiting = waiting[found[waiting] < 0]
        if len(waiting) == before:
            break
    return found


def _usual_digits(measures: NDArray[np.float32]) -> Floats:
    """How many decimals, and how many significant digits, most values of each column have."""
    values = measures[:: max(len(measures) // SAMPLE, 1)].astype(float)
    values[values == 0] = np.nan
    significant = np.where(np.isnan(values), np.nan, significant_digits(values))
    both = significant - 1 - magnitude(values), significant
    return np.array([pd.DataFrame(part).quantile(0.75, interpolation="higher").fillna(8) for part in both])
