"""What there is to choose from and by: the pool, and the labelled rows with those of earlier sheets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from shiftlens.datasets import TRAIN, VALIDATION, Dataset, DataSettings
from shiftlens.datasets._picks import KEY, PICK, are_chosen, our_columns
from shiftlens.datasets.columns import columns_of, text_of
from shiftlens.datasets.labels import missing_spellings
from shiftlens.datasets.reading import _parsed_settings, kind_of_table
from shiftlens.datasets.splits import _given_split
from shiftlens.groups import Ints
from shiftlens.learners._answers import codes_of
from shiftlens.learners._request import Request
from shiftlens.remedies import _pool, _sheets
from shiftlens.remedies._columns import column_names
from shiftlens.remedies._job import Job
from shiftlens.remedies._pool import Labelled, Unlabelled
from shiftlens.table import find_column

Sheets: TypeAlias = str | Path | pd.DataFrame | Sequence[str | Path | pd.DataFrame]

_OF_THE_SOURCE = (
    "dataset",
    "data_path",
    "column_names",
    "tag_sheet",
    "test_per_group",
    "validation_per_group",
)


def request_for(labelled: Labelled, data: Any, job: Job) -> Request:
    """Of the `labelled` part of `data`."""
    request = job.request(labelled.source, labelled.reading)
    request.offer_bands()
    # New rows' spellings of a blank are then read as those of the data's file were.
    return replace(request, source=data) if isinstance(data, str | Path) else request


def as_list(sheets: Sheets) -> list[Any]:
    return [sheets] if isinstance(sheets, str | Path | pd.DataFrame) else list(sheets)


def with_sheets(labelled: Labelled, pool: Unlabelled, sheets: list[Any]) -> tuple[Labelled, pd.DataFrame]:
    """The grown data, and what the sheets say."""
    settings = _parsed_settings(labelled.reading)
    data = _pool.as_labelled(labelled)
    pool = _pool.with_folders_as_attribute(pool, data)
    offered = _sheets.read_sheets(sheets, pool.rows, data, missing_spellings(settings))
    filled = offered[offered["y"] >= 0]
    new = pool.for_learner(filled.index.to_numpy(), data, settings)
    classes = data.table[data.columns.label].iloc[np.unique(data.y, return_index=True)[1]]
    cells = {data.columns.label: classes.to_numpy()[filled["y"]], PICK: filled[PICK], KEY: filled[KEY]}
    for number, name in enumerate(data.columns.attributes):
        values = data.table[name].dropna().drop_duplicates()
        codes = codes_of(filled[number].fillna(""), tuple(text_of(values)))  # in the data's own spelling
        written = np.where(codes >= 0, values.to_numpy(object)[codes], filled[number].to_numpy(object))
        cells[name] = np.where(new[name].notna(), new[name], written) if name in new else written
    new = new.assign(
        **{name: pd.Series(np.asarray(own), new.index).infer_objects() for name, own in cells.items()}
    )
    table = _pool.grown(data, new, settings)
    return replace(labelled, source=table, reading=for_a_table(labelled.reading, data)), offered


def for_a_table(reading: dict[str, Any], data: Dataset) -> dict[str, Any]:
    """The settings that read a grown table as `data` was read, whatever that came as."""
    reading = {name: value for name, value in reading.items() if name not in _OF_THE_SOURCE}
    return reading | {"label_column": data.columns.label, "attribute_column": list(data.columns.attributes)}


@dataclass(frozen=True, eq=False)
class Stock:
    """The labelled rows, with those of any sheets, and the pool."""

    job: Job
    request: Request
    labelled: Labelled
    pool: Unlabelled
    offered: pd.DataFrame  # what the sheets say, by position in the pool
    scores: list[str]  # the pool's columns, if they stand for the learner

    @classmethod
    def of(cls, data: Any, pool: Any, sheets: Sheets, job: Job) -> "Stock":
        labelled, offered = _pool.labelled_part(data, job.reading), pd.DataFrame({"y": []})
        found = _pool.read_pool(pool, labelled, job.reading)
        header = found.rows.iloc[:0].rename(columns=str)
        names = [find_column(header, name) for name in column_names(job.scores or ())]
        if listed := as_list(sheets):
            labelled, offered = with_sheets(labelled, found, listed)
        known = labelled
        if names and isinstance(known.source, pd.DataFrame):
            shared = set(header).difference(names)
            known = replace(known, source=_comparable(known.source, shared, _parsed_settings(known.reading)))
        request = request_for(known, data, job)
        found = _pool.with_folders_as_attribute(found, request.data)
        return cls(job, request, labelled, found, offered, names)

    def inputs(self, positions: Ints | slice) -> pd.DataFrame:
        data = self.request.data
        rows = self.pool.for_learner(positions, data, DataSettings(**self.request.reading))
        rows = rows if self.pool.lines is None else rows.set_axis(self.pool.lines[positions])
        return rows.assign(**{_pool.CONSTANT: 0}) if _pool.CONSTANT in data.columns.features else rows


def _comparable(table: pd.DataFrame, shared: set[str], settings: DataSettings) -> pd.DataFrame:
    """Beside scores, features serve only to tell copies, so they are whatever else the pool has."""
    table = table.rename(columns=str)
    if settings.feature_columns or kind_of_table(table, settings) != "feature_table":
        return table
    columns = columns_of(table, settings)
    roles = {columns.label, *columns.attributes, columns.split, settings.split_by, *our_columns(table)}
    kept = shared.union(roles, settings.ignore_columns or ())
    return table[[name for name in table if name in kept]].assign(**{_pool.CONSTANT: 0})


def measurable(data: Dataset) -> Ints:
    """The rows that are random draws, have a group, and are in no test split."""
    is_used = np.isin(_given_split(data), (TRAIN, VALIDATION))
    return np.flatnonzero(is_used & (data.a >= 0) & ~are_chosen(data.table, len(data.y)))
