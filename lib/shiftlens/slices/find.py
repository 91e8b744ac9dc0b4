"""`find_slices`, what it returns, and `slice_attribute`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from textwrap import fill, shorten
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from shiftlens.datasets import Dataset, Features, Texts, as_pandas
from shiftlens.datasets.cell_types import marks_of, typed_table
from shiftlens.datasets.columns import USUAL_NAMES
from shiftlens.datasets.copies import units
from shiftlens.datasets.features import ID_NAME, ROW_NAMES
from shiftlens.datasets.keys import keys_of_cells
from shiftlens.datasets.picks import our_columns
from shiftlens.datasets.registry import LOADERS
from shiftlens.datasets.splits import deal
from shiftlens.errors import InputError
from shiftlens.fixing.assessment import FOLDS, out_of_fold, sorted_labels, train_and_validation
from shiftlens.fixing.score_columns import Named, ScoreColumns, column_names
from shiftlens.fixing.wording import WIDTH
from shiftlens.groups import Floats, Ints
from shiftlens.learners import Options, folds_of, make_learner, read_rows
from shiftlens.shortcuts.page import picture
from shiftlens.slices import search
from shiftlens.slices.conditions import VERSION, Column, Rule, is_prose, query_of, values_of, word_columns
from shiftlens.slices.search import FEWEST_ROWS, Binned, Mask, Nominee
from shiftlens.storage import require_version
from shiftlens.table.files import column_key, find_column
from shiftlens.views.pages import templates_beside

MAX_COLUMNS = 200
MAX_CELLS = 100_000_000
MAX_BINS = 5000  # of all columns together; the search holds three tables of every pair
_MOST_SEARCHED = 100_000  # rows of a class; further ones do more for the test than for the search
_PER_CLASS = 4  # nominees; each makes the test of the others stricter
_FOR_ALL_CLASSES = 1  # nominees from all rows together, for a slice that is too small to stand out in any one
_EXAMPLES, _CELLS_SHOWN = 3, 6  # of each slice, and of each example
_TELLING_GAP = 0.3  # by which the search's reach is stated
_OUTCOMES = {"prediction", "predicted", "pred", "y_pred", "correct", "error", "loss"}  # they restate errors
_FIELDS = ["label", "slice", "rows", "measured", "accuracy", "low", "high", "class_accuracy", "query", "rule"]


class Slices(pd.DataFrame):
    """A DataFrame that prints as sentences. Any selection from it is a plain one."""

    def __repr__(self) -> str:
        if "notes" not in self.attrs or not set(_FIELDS) <= set(self):
            return super().__repr__()
        lines = [
            f"{self.attrs['label']} {row.label}, {row.slice}: {row.accuracy:.0%} of {row.measured:,} rows "
            f"({row.low:.0%} to {row.high:.0%}), against {row.class_accuracy:.0%} for that class"
            for row in self.itertuples()
        ]
        head = "The model does badly on these slices:" if lines else "No weak slice was found."
        listed = [fill(line, WIDTH, initial_indent="- ", subsequent_indent="  ") for line in lines]
        return "\n".join([head, *listed, "", *(fill(note, WIDTH) for note in self.attrs["notes"])])

    def _repr_html_(self) -> str | None:
        if not self.index.equals(pd.RangeIndex(len(self.attrs.get("examples", ())))) or self.empty:
            return None  # the sentences say what was ruled out
        return templates_beside(__file__).get_template("slices.html").render(slices=self)


def find_slices(
    data: str | Path | pd.DataFrame,
    *,
    label: str | None = None,
    learner: Any = None,
    columns: str | Sequence[str] | None = None,
    scores: Named | None = None,
    threshold: float | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Slices of one or two conditions, within a class, on which the learner does badly; the worst first.

    Two thirds of the rows are searched. A slice is listed only if the others confirm it, and its figures are
    from those. `print` the result for sentences; `attrs["notes"]` says what could not have been found.
    A notebook draws the slices, with a few errors of each from `attrs["examples"]`.

    columns: those to search, whether the learner sees them or not. By default, all that describe a row.
        In a column of texts, the words are searched.
    The other arguments are as for `fix`.

    The result has a row for each slice:
    label, slice: its class, and its conditions in words.
    query: the conditions for `DataFrame.query`. They leave out the class, so they suit unlabelled rows.
    rows, measured: how many rows of the class it has, and how many of those the search did not see.
    accuracy, low, high, class_accuracy: on the latter, with a 90% interval for new rows.
    rule: the conditions as JSON, which `slice_attribute` reads.
    """
    return search_slices(data, Options.of(learner, label, **settings), columns, scores, threshold)[0]


def search_slices(
    source: Any,
    options: Options,
    columns: str | Sequence[str] | None,
    scores: Named | None,
    threshold: float | None,
) -> tuple[Slices, Dataset]:
    """`find_slices`, and the data as it was read."""
    data = _read(source, options, scores)
    missing = options.missing
    train, judged = train_and_validation(data, options, is_trained=scores is not None)
    is_drawn = ~data.train_only[judged]  # rows that a model chose are hard on purpose
    rows = judged[is_drawn]
    scored = [find_column(data.table, name) for name in column_names(scores)]
    offered, prose, skipped = _columns(data, options, columns, rows, scored)
    if scores is None:
        predicted = _predicted(data, options, train, judged)[is_drawn]
        unit = units(data)
    else:
        bound, data = ScoreColumns.bound(scores, data, rows, threshold)
        predicted = bound.scores(data.table[scored].iloc[rows]).predicted
        unit = _units(data, [*scored, *offered, *prose])

    y = data.y[rows]
    unit = None if unit is None else unit[rows]
    wrong = predicted != y
    held = _held_back(y, data.row_keys[rows], unit)
    if held.all() or not held.any():
        raise InputError("No rows can be held back, as they are too few or belong together; check split_by.")
    words = [word for name in prose for word in word_columns(data.table[name].iloc[rows], y, wrong, ~held)]
    if not (searched := [*offered.values(), *words]):
        raise InputError(f"There is nothing to search: no word is in {FEWEST_ROWS} of the texts. Add rows.")
    binned = [column.binned for column in searched]
    nominees = _nominees(binned, y, wrong, held, options.progress)
    class_accuracy = pd.Series(~wrong[held]).groupby(y[held]).mean()
    labels, order = sorted_labels(data)
    records, examples = [], []
    for found in search.confirmed(binned, nominees, y, wrong, held, unit):
        conditions = tuple(searched[column].conditions[index] for column, index in found.parts)
        rule = Rule(version=VERSION, conditions=conditions, missing=missing)
        described = {
            "label": labels[order == found.label][0],
            "slice": str(rule),
            "class_accuracy": class_accuracy[found.label],
            "query": " and ".join(
                query_of(condition, data.table[condition.column], missing) for condition in conditions
            ),
            "rule": rule.model_dump_json(exclude_defaults=True),
        }
        records.append(vars(found) | described)
        errors = np.flatnonzero(wrong & (y == found.label))
        errors = errors[search.inside(binned, found.parts, errors)]
        errors = errors[np.argsort(data.row_keys[rows[errors]])[:_EXAMPLES]]
        examples.append(
            _examples(data, rows[errors], predicted[errors], [condition.column for condition in conditions])
        )

    notes = [
        f"{(~held).sum():,} rows were searched, in {len(offered) + len(prose):,} of the columns. The figures "
        f"are accuracies on the {held.sum():,} other rows, with 90% intervals. Slices tested there: "
        f"{len(nominees):,}.",
        _reach(binned, y, wrong, held, has_units=unit is not None),
        f"The weakest class is {data.class_names[class_accuracy.idxmin()]}, at {class_accuracy.min():.0%}.",
    ]
    if scores is not None:
        notes.append("The figures hold only if your model did not train on these rows.")
        notes.append(shorten(bound.describe(data.class_names), 400))
    elif train is not judged:
        notes.append("Only the validation split was used. Set evaluate_on to fold for the training split.")
    if data.columns.together:
        notes.append(f"Rows with the same {data.columns.together} were held out together.")
    if skipped:
        notes.append(shorten(f"Not searched: {', '.join(skipped)}.", 400))
    slices = Slices(records, columns=_FIELDS)
    slices.attrs = {"label": data.columns.label, "notes": notes, "examples": examples}
    return slices, data


def _examples(data: Dataset, rows: Ints, predicted: Ints, first: list[str]) -> list[dict[str, Any]]:
    """Each row's index, the class that it was taken for, any picture, and some cells, from the `first` on."""
    names = dict.fromkeys([*first, *(data.columns.features if data.name != "embeddings" else ())])
    cells = data.table.iloc[rows][list(names)[:_CELLS_SHOWN]].astype(str).fillna("")
    return [
        {"row": index, "predicted": data.class_names[y], "picture": picture(data, row), "cells": shown}
        for index, y, row, shown in zip(
            data.index_of(rows), predicted, rows, cells.to_dict("records"), strict=True
        )
    ]


def _read(source: Any, options: Options, scores: Named | None) -> Dataset:
    if names := column_names(scores, options.learner):
        if options.encoders:
            raise InputError("Give an encoder, or the scores of a trained model, but not both.")
        options = options.reading_with(feature_columns=names)
        if isinstance(source, pd.DataFrame):  # no learner minds, and categories are read much faster
            source = source.astype(dict.fromkeys(source.columns[source.dtypes == "str"], "category"))
    brings_groups = isinstance(source, str | Path) and (source in LOADERS or Path(source).suffix == ".npz")
    if not brings_groups:  # a column that happens to be called "place" is one like any other
        options = options.reading_with(attribute_column=options.reading.get("attribute_column", "none"))
    return read_rows(source, options)


def _columns(
    data: Dataset, options: Options, named: str | Sequence[str] | None, rows: Ints, scored: list[str]
) -> tuple[dict[str, Column], list[str], list[str]]:
    """The columns to search, those whose words to search, and the others that a user might have expected."""
    table = data.table
    if named is not None:
        names = [find_column(table, str(name)) for name in ([named] if isinstance(named, str) else named)]
        if data.columns.label in names:
            raise InputError(f"Each class is searched anyway; take {data.columns.label} out of columns.")
        unfit = []
    else:
        taken = {data.columns.label, data.columns.split, *scored, *our_columns(table)}
        if data.name == "embeddings":
            taken.update(data.columns.features)
        if not isinstance(data.inputs, Features):
            taken.update(name for name in table if column_key(name) in USUAL_NAMES["file_column"])
        if options.reading.get("split_by"):
            taken.add(data.columns.together)
        names = [find_column(table, name) for name in table if name not in taken]
        unfit = [name for name in names if _is_bookkeeping(table[name], has_scores=bool(scored))]
    if len(names) > MAX_COLUMNS or len(names) * len(rows) > MAX_CELLS:
        raise InputError(
            f"Up to {MAX_COLUMNS} columns and {MAX_CELLS:,} cells are searched, and there are {len(names):,} "
            f"columns of {len(rows):,} rows. Name fewer columns."
        )
    texts = data.columns.features if isinstance(data.inputs, Texts) else ()
    prose = [name for name in names if name in texts or is_prose(table[name])]
    names = [name for name in names if name not in prose]
    each = {name: Column.of(table[name].iloc[rows], options.missing) for name in names if name not in unfit}
    offered = {name: column for name, column in each.items() if column is not None}
    if not offered and not prose:
        raise InputError(
            f"There is nothing to search: no column{'' if named is None else ' of those named'} has numbers, "
            f"dates or categories that set {FEWEST_ROWS} rows apart. Add some, or try find_shortcut."
        )
    if sum(column.binned.members.shape[1] for column in offered.values()) > MAX_BINS:
        raise InputError(f"The columns have over {MAX_BINS:,} values and bands in all; name fewer columns.")
    return offered, prose, [name for name in names if name not in offered]


def _is_bookkeeping(cells: pd.Series, has_scores: bool) -> bool:
    name = str(cells.name)
    if has_scores and column_key(name) in _OUTCOMES:
        return True
    is_named_so = column_key(name) in ROW_NAMES or ID_NAME.search(name) is not None
    return is_named_so and cells.nunique() * FEWEST_ROWS > len(cells)  # a site_id may well be a slice


def _predicted(data: Dataset, options: Options, train: Ints, rows: Ints) -> Ints:
    """Each row's class, by a model that did not train on it."""
    folds = folds_of(data, rows, FOLDS) if train is rows else None
    if folds is not None and len(np.unique(folds)) < 2:
        raise InputError("All rows belong together, so none can be held out; check split_by.")
    learner = make_learner(data, options)
    unweighted = [np.ones(len(data.groups))]
    with learner.start_workers(options.workers, options.scheduler) as workers:
        return out_of_fold(learner, options, workers, train, rows, folds, unweighted)[0].predicted


def _units(data: Dataset, names: list[str]) -> Ints | None:
    """Scores alone often coincide, so a copy must also agree in the searched columns."""
    columns = replace(data.columns, features=tuple(dict.fromkeys(names)))
    if not isinstance(data.inputs, Features):  # images are known by their files
        return units(data)
    keys = keys_of_cells(data.table[list(columns.features)])
    return units(replace(data, columns=columns, input_keys=keys), rounded=False)


def _held_back(y: Ints, keys: Ints, unit: Ints | None) -> Mask:
    """A third of each class, or more of a large one. A unit's rows stay together."""
    order, held = np.argsort(keys), np.empty(len(y), bool)  # the table's order changes nothing
    unit = np.arange(len(y)) if unit is None else unit[order]
    draw = deal(y[order], [0.01] * 100, unit)
    share = np.minimum(search.SEARCHED, _MOST_SEARCHED / np.bincount(y).clip(1))[y[order]]
    held[order] = draw >= 100 * pd.Series(share).groupby(unit).transform("max").to_numpy()
    return held


def _share_by_class(y: Ints, marked: Mask, among: Mask) -> Floats:
    return np.bincount(y, marked & among) / np.bincount(y, among).clip(1)


def _nominees(columns: list[Binned], y: Ints, wrong: Mask, held: Mask, progress: bool) -> list[Nominee]:
    usual = _share_by_class(y, wrong, ~held)[y]
    classes = np.unique(y[~held]).tolist()
    searches = [([label], _PER_CLASS) for label in classes] + [(classes, _FOR_ALL_CLASSES)]
    found: dict[tuple[int, search.Parts], Nominee] = {}
    for labels, most in tqdm(searches, "Search", unit="class", delay=5, mininterval=5, disable=not progress):
        rows = np.flatnonzero(~held & np.isin(y, labels))
        for score, parts in islice(search.weakest(columns, rows, wrong, usual), most):
            members = rows[search.inside(columns, parts, rows)]
            excess = np.bincount(y[members], wrong[members] - usual[members] - search.LEAST_GAP)
            for label in np.flatnonzero(excess > 0).tolist():
                found.setdefault((label, parts), Nominee(score, label, parts))
    return list(found.values())


def _reach(columns: list[Binned], y: Ints, wrong: Mask, held: Mask, has_units: bool) -> str:
    floor = f"Slices under {FEWEST_ROWS} rows could not have been found."
    usual, share = (_share_by_class(y, marked, np.full(len(y), True)) for marked in (wrong, ~held))
    can_fall = (usual + _TELLING_GAP <= 1) & (share > 0)
    if not can_fall.any():
        return floor
    needed = (search.rows_to_find(columns, usual[can_fall], _TELLING_GAP) / share[can_fall]).max()
    return (
        f"{floor} One that is {100 * _TELLING_GAP:.0f} points worse than its class is easily missed under "
        f"about {max(FEWEST_ROWS, round(needed, -1)):,.0f} {'independent rows' if has_units else 'rows'}."
    )


def slice_attribute(slices: pd.DataFrame, rows: pd.DataFrame) -> pd.Series:
    """For each of any rows, the first of the `slices` whose conditions it meets, or "other".

    The label is not read, so this is an attribute for `fix` and `run_pilot`, and new rows can have it too.
    slices: what `find_slices` gave, or a selection from it, which may have been saved and read again.
    """
    slices, rows = as_pandas(slices), as_pandas(rows)
    if not isinstance(slices, pd.DataFrame) or "rule" not in map(column_key, slices):
        raise InputError("The slices must be a table from find_slices, with its column rule.")
    if not isinstance(rows, pd.DataFrame):
        raise InputError(f"The rows must be a DataFrame; got a {type(rows).__name__}.")
    rows, marks = rows.rename(columns=str), marks_of(rows)
    names = np.full(len(rows), "other", object)
    free = np.full(len(rows), True)
    # The numbers keep the slices' order, and keep apart names that differ only in a sign.
    for number, rule in enumerate(dict.fromkeys(map(_rule, slices[find_column(slices, "rule")])), start=1):
        chosen = free.copy()
        for condition in rule.conditions:
            cells = rows[find_column(rows, condition.column)]
            if condition.kind == "number":  # the other columns may show the decimal mark
                cells = typed_table(cells.to_frame(), rule.missing, [str(cells.name)], marks).iloc[:, 0]
            chosen &= condition.holds(values_of(cells, condition.kind, rule.missing))
        names[chosen] = f"{number}: {' and '.join(map(str, rule.conditions))}"  # flags take commas for lists
        free &= ~chosen
    return pd.Series(names, rows.index, str, "slice")


def _rule(text: Any) -> Rule:
    damaged = InputError(f"{text!r:.60} is not a rule as find_slices writes them; find the slices again.")
    try:
        version = json.loads(text)["version"]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise damaged from None
    require_version("A slice's rule", version, VERSION)
    try:
        return Rule.model_validate_json(text)
    except ValueError:
        raise damaged from None
