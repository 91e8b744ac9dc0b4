"""The margin of every row of a pool, from any kind of learner or from columns of scores."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shiftlens.datasets import TRAIN, DataSettings, Features, read_data
from shiftlens.datasets.splits import _given_split
from shiftlens.errors import InputError
from shiftlens.groups import Floats, Ints
from shiftlens.learners._base import Learner, Task, scores_of
from shiftlens.learners._function import Function
from shiftlens.learners._notebook import Notebook
from shiftlens.learners._probe import width_of
from shiftlens.learners._workers import Failure, Workers, attempt
from shiftlens.remedies import _pool
from shiftlens.remedies._columns import ScoreColumns, lone_holds_probabilities
from shiftlens.remedies._margins import Opinion, margins_by_vote, margins_of
from shiftlens.remedies._stock import Stock, for_a_table

_CELLS_AT_A_TIME, _MOST_ROWS_AT_A_TIME = 16_000_000, 250_000
_IMAGES_AT_A_TIME = 4096  # or texts


def opinion_of_pool(stock: Stock, with_classes: bool) -> tuple[Ints | None, Floats]:
    """Of the model as it is, trained on all the rows that the user's own would be."""
    data = stock.request.data
    if stock.scores:
        return None, _margins_of_columns(stock)
    train = np.flatnonzero(_given_split(data) == TRAIN)
    if len(np.unique(data.y[train])) < 2:
        raise InputError("The training rows must hold two classes or more; check split_column.")
    learner = stock.request.learners()[0]
    if isinstance(learner, Notebook):
        return _opinion_of_notebook(stock, train)
    learner.expect(train, train[:0])
    opinion = partial(_opinion, stock, learner, with_classes)
    predicted, margins = opinion(train)
    if margins is None:
        margins = margins_by_vote(lambda rows: np.asarray(opinion(rows)[0]), train, data.y, stock.job.seed)
    return predicted, margins


def _opinion(stock: Stock, learner: Learner, with_classes: bool, train: Ints) -> Opinion:
    def succeeding(job: Callable[[], Any], where: str) -> Any:
        if isinstance(outcome := attempt(job)[0], Failure):
            raise InputError(f"The learner failed on {where}: {outcome.reason} {learner.advice}".rstrip())
        return outcome

    def of_block(rows: pd.DataFrame) -> Opinion:
        if isinstance(learner, Function):  # it gets the data's columns, and no labels
            rows = rows.drop(columns=data.columns.label, errors="ignore")
            rows = rows.reindex(columns=list(learner.inputs(train[:0])))
        inputs = read(rows)
        values = model.bare_values(inputs) if hasattr(model, "bare_values") and not with_classes else None
        if values is not None:
            return None, margins_of(values)
        scores = model.scores(inputs)
        return scores.predicted, None if scores.values is None else margins_of(scores.values)

    data, size, read = stock.request.data, len(stock.pool.rows), learner.reader()
    task = Task(train, np.ones(len(train)), stock.job.seed, train[:0], as_is=True)
    model = succeeding(learner.training(task), "the labelled rows")
    step = _IMAGES_AT_A_TIME
    if isinstance(learner, Function):  # it trains each time that it is asked
        step = size
    elif width := width_of(data):
        step = min(_CELLS_AT_A_TIME // width + 1, _MOST_ROWS_AT_A_TIME)
    parts = []
    with stock.job.bar("Scoring the pool", size, "row") as bar:
        for start in range(0, size, step):
            rows = stock.inputs(slice(start, start + step))
            parts.append(succeeding(partial(of_block, rows), "the pool"))
            bar.update(len(rows))
    predicted, margins = (None if own[0] is None else np.concatenate(own) for own in zip(*parts, strict=True))
    return predicted, margins


def _opinion_of_notebook(stock: Stock, train: Ints) -> tuple[Ints, Floats]:
    """It scores only rows of the data, so the pool joins those under labels that nothing learns from."""
    request, data, size = stock.request, stock.request.data, len(stock.pool.rows)
    roles = [data.columns.label, *data.columns.attributes, *filter(None, [data.columns.split])]
    lent = data.table[roles].iloc[np.resize(train, size)]
    rows = stock.inputs(slice(None)).assign(**{name: cells.to_numpy() for name, cells in lent.items()})
    table = _pool.grown(data, rows, DataSettings(**request.reading))
    reading = for_a_table(request.reading, data) | {"split_by": None}
    if isinstance(data.inputs, Features):
        reading["feature_columns"] = data.columns.features
    learner = replace(request, data=read_data(table, **reading)).learners()[0]
    asked = len(data.y) + np.arange(size)
    learner.expect(train, asked)
    task = Task(train, np.ones(len(train)), stock.job.seed, asked)
    with Workers(1, None) as workers:
        [scores] = scores_of(learner, [task], workers, lambda: None)
    return scores.predicted, margins_of(np.asarray(scores.values))


def _margins_of_columns(stock: Stock) -> Floats:
    names, classes = stock.scores, stock.request.data.class_names
    if len(names) != len(classes) and (len(names), len(classes)) != (1, 2):
        raise InputError(f"scores needs a column for each class: {', '.join(classes):.200}.")
    values = ScoreColumns(names, []).numbers(stock.pool.rows)
    if len(names) > 1:
        return margins_of(values)
    return np.abs(values[:, 0] - (0.5 if lone_holds_probabilities(names[0], values) else 0))
