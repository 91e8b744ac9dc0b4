"""`choose_rows` and `add_labels`."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens.datasets import TEST, VALIDATION, DataSettings
from shiftlens.datasets._picks import CHOSEN, GUESS, KEY, PICK, RANDOM, picks_of
from shiftlens.datasets.base import DataWarning
from shiftlens.datasets.cell_types import typed_table
from shiftlens.datasets.columns import text_of
from shiftlens.errors import InputError
from shiftlens.groups import Ints, checked
from shiftlens.remedies import _pool, _sheets
from shiftlens.remedies._columns import Named
from shiftlens.remedies._job import Job
from shiftlens.remedies._margins import Picker, in_parts, smallest_first
from shiftlens.remedies._opinion import opinion_of_pool
from shiftlens.remedies._stock import Sheets, Stock, as_list, measurable, with_sheets
from shiftlens.remedies._training import FEW_ROWS

_RANDOM_SHARE = 0.2  # of a batch, while some group is too small to measure


def choose_rows(
    data: str | Path | pd.DataFrame,
    pool: Any = None,
    *,
    budget: int,
    label: str | None = None,
    attribute: str | Sequence[str] | None = None,
    learner: Any = None,
    scores: Named | None = None,
    out: str | Path | None = None,
    sheets: Sheets = (),
    random_share: float | None = None,
    show_guess: bool = False,
    encoders: Sequence[str] = (),
    device: str | None = None,
    plugins: Sequence[str] = (),
    progress: bool = True,
    **settings: Any,
) -> pd.DataFrame:
    """`budget` rows of the pool, with their index, in the order to label them.

    They are the rows that your learner is least sure of, without copies or near-duplicates. The further
    column `shiftlens_pick` says "chosen", or "random" for a row that was drawn for evaluation. Keep it with
    the rows: `fix` and `run_pilot` then train on the chosen ones, and never evaluate on them.

    data, label, attribute, learner, and the arguments from `encoders` on: as for `run_pilot`.
    pool: a table, an array or .npz file of features, or a folder of images. By default it is the rows of
        `data` whose label is blank.
    scores: in place of a learner, the pool's columns of a trained model's probabilities or logits: one for
        each class, or for two classes just one.
    out: a new .csv or .xlsx file, for a person to fill in.
    sheets: earlier sheets, however far they are filled in. Their labels are used, and no row returns.
    random_share: the part to draw at random. By default it is 0.2 if a group has under 30 rows, or else 0.
    show_guess: add the model's guess, which may sway the labeller.
    """
    settings = {"label_column": label, "attribute_column": attribute} | settings
    order = Order(budget, random_share, show_guess, None if out is None else Path(out).expanduser())
    job = Job(learner, scores, encoders, device, plugins, progress, **settings)
    batch = order.fill(Stock.of(data, pool, sheets, job))
    for doubt in batch.doubts:
        warnings.warn(doubt, DataWarning, stacklevel=2)
    return batch.rows


def add_labels(
    data: str | Path | pd.DataFrame,
    pool: Any = None,
    *,
    sheets: Sheets,
    label: str | None = None,
    attribute: str | Sequence[str] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """The labelled rows of `data`, and then those that the `sheets` have labelled, for `fix` or `run_pilot`.

    The arguments are those that told `choose_rows` how to read the data. New rows have the pool's own cells,
    in the data's columns.
    """
    if not (listed := as_list(sheets)):
        raise InputError("sheets must name one or more sheets that choose_rows wrote.")
    given = {"label_column": label, "attribute_column": attribute} | settings
    reading = {name: value for name, value in given.items() if value is not None and name != "learner"}
    labelled = _pool.labelled_part(data, reading)
    return with_sheets(labelled, _pool.read_pool(pool, labelled, reading), listed)[0].source


@dataclass(frozen=True, eq=False)
class Batch:
    rows: pd.DataFrame
    small_groups: list[str]  # too small to measure
    doubts: list[str]


@dataclass(frozen=True)
class Order:
    """What was asked of a batch. It is checked before anything is trained."""

    budget: int
    random_share: float | None
    show_guess: bool
    out: Path | None

    def __post_init__(self) -> None:
        if checked("budget", self.budget, 1) % 1:
            raise InputError(f"budget is a number of rows, so it must be whole; got {self.budget}.")
        if self.random_share is not None:
            checked("random_share (a share, as in 0.2)", self.random_share, 0, 1)
        if self.out is not None:
            _sheets.require_new_sheet(self.out)

    def fill(self, stock: Stock) -> Batch:
        request, data, size = stock.request, stock.request.data, len(stock.pool.rows)
        random, budget = np.random.default_rng([stock.job.seed, len(data.y)]), min(int(self.budget), size)
        counts = data.group_counts(measurable(data))
        small = [data.groups.names[group] for group in np.flatnonzero(counts < FEW_ROWS)]
        share = (_RANDOM_SHARE if small else 0) if self.random_share is None else self.random_share

        vectors = _pool.Vectors(data, request.missing)
        vectors.read(stock.inputs(slice(0, 1)))  # a missing column should show before the training
        is_open = _still_open(stock, vectors.equal_by_chance)
        picker = Picker(vectors, np.arange(len(data.y)), lambda rows: vectors.read(stock.inputs(rows)))
        # These come first, since a draw from what the model has left would lack the hard rows.
        drawn = np.empty(0, np.int64)
        if number := round(share * budget):
            drawn = picker.take(in_parts(random.permutation(np.flatnonzero(is_open))), number, varied=False)
        is_open[drawn] = False
        predicted, margins = opinion_of_pool(stock, self.show_guess)
        candidates = (rows[is_open[rows]] for rows in smallest_first(margins, random))
        chosen = picker.take(candidates, budget - len(drawn), varied=True)
        if not len(chosen) + len(drawn):
            raise InputError("Every row of the pool was offered before, or is a copy of a labelled row.")

        # Each kind is spread evenly, so that a sheet that is left half done has both.
        order = np.argsort(
            np.concatenate([np.arange(len(p)) / len(p) for p in (chosen, drawn)]), kind="stable"
        )
        positions = np.r_[chosen, drawn][order]
        added = {PICK: np.repeat([CHOSEN, RANDOM], [len(chosen), len(drawn)])[order]}
        if self.show_guess and predicted is not None:
            added[GUESS] = np.array(data.class_names)[predicted[positions]]
        rows = stock.pool.rows.iloc[positions]
        if self.out is not None:
            sheet = self._sheet(stock, positions, added)
            _sheets.write_sheet(sheet, self.out, data.columns.label, _classes_to_write(stock))
        if stock.pool.from_file:
            rows = typed_table(rows, ("",), features=())
        if not data.columns.features and "path" not in rows:
            added["path"] = stock.inputs(positions)["path"].to_numpy()
        return Batch(rows.assign(**added), small, self._doubts(stock, rows, vectors.equal_by_chance))

    def _sheet(self, stock: Stock, positions: Ints, added: dict[str, NDArray]) -> pd.DataFrame:
        columns, pool = stock.request.data.columns, stock.pool
        cells = _sheets.identifying(pool.rows.iloc[positions], columns.label, stock.scores)
        sheet = cells.drop(columns=list(pool.unshown))
        has_ids = any(sheet.index.names) or not pool.rows.index.equals(pd.RangeIndex(len(pool.rows)))
        is_repeated = set(sheet.index.names) & set(sheet)
        sheet = sheet.reset_index(drop=bool(is_repeated) or not has_ids or pool.from_file)
        sheet = sheet.assign(
            **{name: "" for name in (columns.label, *columns.attributes) if name not in sheet}
        )
        if self.show_guess:
            own = pool.rows.iloc[positions].rename(columns=str)
            added = added | {f"{GUESS}_{name}": own[name].to_numpy() for name in stock.scores}
        return sheet.assign(**added, **{KEY: _sheets.keys_for(cells, positions, list(added[PICK]))})

    def _doubts(self, stock: Stock, rows: pd.DataFrame, by_chance: bool) -> list[str]:
        doubts, data = [], stock.request.data
        if len(rows) < self.budget:
            doubts.append(
                f"The pool has only {len(rows):,} rows to offer, of the {self.budget:,.0f} asked for. Any "
                "others were offered before, or are copies."
            )
        if (label := data.columns.label) in rows:
            written = ~text_of(rows[label]).str.lower().isin(stock.request.missing)
            if written.any():
                doubts.append(f"{written.sum():,} rows of the batch have a {label} already. It was not read.")
        if by_chance and data.columns.features != (_pool.CONSTANT,):
            doubts.append("Most labelled rows equal others by chance, so the batch may hold such rows too.")
        return doubts


def _classes_to_write(stock: Stock) -> Sequence[str]:
    """A labeller names the data's own classes, even if one is set against the rest."""
    labelled = stock.labelled
    if "positive_label" not in labelled.reading:
        return stock.request.data.class_names
    return _pool.as_labelled(labelled).class_names


def _still_open(stock: Stock, by_chance: bool) -> NDArray[np.bool_]:
    """Copies are found later, and only among the rows that would be taken."""
    data, rows = stock.request.data, stock.pool.rows
    is_open = np.full(len(rows), True) if PICK not in rows else (picks_of(rows) == "").to_numpy(copy=True)
    is_open[stock.offered.index.to_numpy(np.int64)] = False
    waiting = stock.labelled.offered
    for table in (data.table if by_chance else None, waiting):
        if table is None or table.empty:
            continue
        ours = _sheets.identifying(rows, data.columns.label, [*stock.scores, *data.columns.attributes])
        shared = [name for name in ours if name in table]
        known = _sheets.cell_hashes(table[shared])
        if table is waiting or len(np.unique(known)) > len(known) / 2:  # an id tells its rows apart
            is_open &= ~np.isin(_sheets.cell_hashes(ours[shared]), known)
        elif KEY not in table:
            is_open &= ~rows.index.isin(table.index[picks_of(table) != ""])
    if (name := DataSettings(**stock.request.reading).split_by) in rows and data.split_given:
        held_out = data.table[name][np.isin(data.split, (VALIDATION, TEST))]
        is_open &= ~text_of(rows[name]).isin(text_of(held_out)).to_numpy()
    return is_open
