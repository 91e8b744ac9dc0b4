"""The scores of a model that is already trained, as columns of the user's table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from shiftlens.datasets import Dataset
from shiftlens.errors import InputError
from shiftlens.fixing.figures import rates
from shiftlens.fixing.offsets import of_both_classes
from shiftlens.fixing.search import sample_of
from shiftlens.groups import Ints
from shiftlens.groups.scores import Scores
from shiftlens.learners import Reader, codes_of
from shiftlens.table import find_column
from shiftlens.table.numbers import refuse_cells

Named = str | Sequence[str] | Mapping[Any, str]

_ENOUGH = 10_000  # rows, to tell whether columns are mixed up


def column_names(named: Named | None, learner: Any = None) -> list[str]:
    """The columns of scores, which stand in place of a `learner`."""
    if named is None:
        return []
    if learner is not None:
        raise InputError("Give a learner, or the columns of a trained model's scores, but not both.")
    names = named.values() if isinstance(named, Mapping) else named
    return [named] if isinstance(named, str) else list(map(str, names))


@dataclass(frozen=True)
class ScoreColumns:
    names: list[str]
    classes: list[int]  # of each column
    are_probabilities: bool = False  # of a lone column

    @classmethod
    def of(cls, named: Named, data: Dataset, rows: Ints) -> Self:
        """`rows` are those whose scores count."""
        names, known = [find_column(data.table, name) for name in column_names(named)], data.class_names
        if isinstance(named, Mapping):
            classes = codes_of(list(map(str, named)), known).tolist()
        else:  # a column such as p_cat names its class
            classes = [_class_in(name, known) for name in names]
            if min(classes, default=-1) < 0:
                classes = [1] if len(names) == 1 else list(range(len(names)))
        is_lone = len(known) == 2 and classes in ([0], [1])
        if not is_lone and sorted(classes) != list(range(len(known))):
            raise _which_is_which(
                f"scores needs a column for each class: {', '.join(known):.200}.", known, names
            )

        table = data.table.iloc[rows]
        values = cls(names, classes).numbers(table)
        columns = cls(names, classes, is_lone and lone_holds_probabilities(names[0], values))
        if not isinstance(named, Mapping):
            some = sample_of(data.y[rows], _ENOUGH)[0]
            columns._require_the_right_order(table.iloc[some], data.y[rows[some]], known)
        return columns

    def _require_the_right_order(self, table: pd.DataFrame, y: Ints, known: tuple[str, ...]) -> None:
        """A class's own rows should not score lower for it than others do, beyond noise."""
        scores, own = self.scores(table), np.bincount(y, minlength=len(known))[self.classes]
        auc = rates(scores.predicted, scores.values, y, self.classes)[-1].filled(1)
        noise = np.sqrt(1 / (12 * np.minimum(own, len(y) - own).clip(1)))
        if (is_wrong := auc + 2 * noise < 0.5).any():
            column = is_wrong.argmax()
            cause = f"{self.names[column]} is lower for {known[self.classes[column]]} than for other rows."
            raise _which_is_which(cause, known, self.names)

    def scores(self, rows: Any) -> Scores:
        values, classes = self.numbers(rows), self.classes
        if len(classes) == 1:
            values, classes = (
                of_both_classes(values[:, 0], self.are_probabilities),
                [1 - classes[0], classes[0]],
            )
        ordered = values[:, np.argsort(classes)]
        return Scores(ordered.argmax(axis=1), ordered.astype(np.float32))

    def numbers(self, rows: Any) -> np.ndarray:
        table = Reader(pd.DataFrame(columns=self.names, dtype=float), ())(rows).astype(float)
        for _, cells in table.items():
            refuse_cells(cells, ~np.isfinite(cells), "is no score; fill it in or remove the row")
        return table.to_numpy()


def lone_holds_probabilities(name: str, values: np.ndarray) -> bool:
    """Or else it holds logits. A lone column of anything else has no known threshold."""
    low, high = values.min(), values.max()
    if not (0 <= low <= high <= 1 or low < 0 < high):
        raise InputError(
            f"{name} runs from {low:g} to {high:g}, which hides what the model predicts today. Give "
            "probabilities from 0 to 1, or logits, which are 0 at the threshold."
        )
    return bool(low >= 0)


def _class_in(column: str, classes: tuple[str, ...]) -> int:
    """The class with the longest name that the column's ends in, or −1."""
    fitting = [name for name in classes if column.casefold().endswith(name.casefold())]
    return classes.index(max(fitting, key=len)) if fitting else -1


def _which_is_which(cause: str, classes: tuple[str, ...], names: list[str]) -> InputError:
    return InputError(
        f"{cause} Say which class each column is for, as in",
        python=f"scores={{{classes[0]!r}: {names[0]!r}, ...}}.",
        command=f"--scores '{classes[0]}={names[0]},...'.",
    )
