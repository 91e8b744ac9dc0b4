"""The scores of a model that is already trained, as columns of the user's table, bound to their classes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.special import logit
from scipy.stats import rankdata

from shiftlens.datasets import Dataset
from shiftlens.errors import InputError
from shiftlens.fixing.search import FLOOR, sample_of
from shiftlens.groups import Floats, Ints
from shiftlens.groups.scores import ROUNDING, Scores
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
    threshold: float | None = None  # from which a lone column's class is predicted today

    @classmethod
    def bound(cls, named: Named, data: Dataset, rows: Ints, threshold: float | None) -> tuple[Self, Dataset]:
        """With the data, which gains any class that only the model knows. The scores of `rows` count."""
        names = [find_column(data.table, name) for name in column_names(named)]
        known = data.class_names
        said = list(map(str, named)) if isinstance(named, Mapping) else _classes_in(names, known)
        classes = np.array([1] if len(names) == 1 else range(len(names)))
        if said:
            classes = codes_of(said, known)
            if set(classes) >= set(range(len(known))) and (classes < 0).any():
                known = (*known, *np.array(said)[classes < 0].tolist())
                data = replace(data, class_names=known)
                classes = codes_of(said, known)
        is_lone = len(known) == 2 and classes.tolist() in ([0], [1])
        if not is_lone and sorted(classes) != list(range(len(known))):
            raise _which_is_which(
                f"scores needs a column for each class: {', '.join(known):.200}.", known, names
            )

        columns = cls.unbound(names, data.table.iloc[rows], threshold)
        columns = replace(columns, classes=classes.tolist())
        if not isinstance(named, Mapping):
            some = rows[sample_of(data.y[rows], _ENOUGH)[0]]
            columns._require_the_right_order(data.table.iloc[some], data.y[some], known, is_named=bool(said))
        return columns, data

    @classmethod
    def unbound(cls, names: list[str], rows: pd.DataFrame, threshold: float | None) -> Self:
        """With the columns taken for the classes in order, which is enough for margins."""
        if len(names) > 1:
            if threshold is not None:
                raise InputError(
                    "A threshold is for one column of scores; give only the column that it applies to."
                )
            return cls(names, list(range(len(names))))
        values = cls(names, [1]).numbers(rows)
        low = values.min()
        high = values.max()
        are_probabilities = bool(-ROUNDING <= low <= high <= 1 + ROUNDING)
        if threshold is None and not (are_probabilities or low < 0 < high):
            raise InputError(
                f"{names[0]} runs from {low:g} to {high:g}, which hides what the model predicts today. Set "
                "threshold, or give probabilities from 0 to 1, or logits."
            )
        if threshold is not None and not (
            0 < threshold < 1 if are_probabilities else low <= threshold <= high
        ):
            raise InputError(f"threshold is {threshold:g}, but {names[0]} runs from {low:g} to {high:g}.")
        return cls(names, [1], are_probabilities, threshold)

    def _require_the_right_order(
        self, table: pd.DataFrame, y: Ints, known: tuple[str, ...], is_named: bool
    ) -> None:
        """A class's own rows should not score lower for it than others do, nor fit another column better."""
        ranks = rankdata(np.asarray(self.scores(table).values), axis=0) / len(y)
        sizes = np.bincount(y, minlength=len(known))
        # How far each class's rows rank above the others in each column, as an AUC less a half.
        lead = (np.eye(len(known))[y].T @ (ranks - ranks.mean(axis=0))) / (sizes * (1 - sizes / len(y))).clip(
            1
        )[:, None]
        noise = 2 * np.sqrt(1 / (12 * np.minimum(sizes, len(y) - sizes).clip(1)))
        is_wrong = np.diag(lead) + noise < 0
        if not is_named and len(self.names) > 2:
            best = linear_sum_assignment(lead, maximize=True)[1]
            is_wrong |= (best != np.arange(len(known))) & (sizes > 0)
        if is_wrong[self.classes].any():
            column = int(is_wrong[self.classes].argmax())
            cause = f"{self.names[column]} does not look like the score of {known[self.classes[column]]}."
            raise _which_is_which(cause, known, self.names)

    def scores(self, rows: Any) -> Scores:
        values = self.numbers(rows)
        classes = self.classes
        if len(classes) == 1:
            values = self._of_both_classes(values[:, 0])
            classes = [1 - classes[0], classes[0]]
        values = values[:, np.argsort(classes)]
        ordered = values.astype(np.float32)
        if Scores(ordered.argmax(axis=1), ordered).are_probabilities:
            ordered = ordered.clip(0, 1)
        return Scores(values.argmax(axis=1), ordered)

    def numbers(self, rows: Any) -> Floats:
        table = Reader(pd.DataFrame(columns=self.names, dtype=float), ())(rows).astype(float)
        for _, cells in table.items():
            refuse_cells(cells, ~np.isfinite(cells), "is no score; fill it in or remove the row")
        return table.to_numpy()

    def _of_both_classes(self, lone: Floats) -> Floats:
        """With a threshold they become logits that are 0 there, where the column's own class wins."""
        if self.are_probabilities and (np.abs(lone - 0.5) > 0.5 + ROUNDING).any():
            raise InputError(
                f"{self.names[0]} held probabilities, and now runs from {lone.min():g} to {lone.max():g}."
            )
        if self.threshold is None:
            return of_both_classes(lone, self.are_probabilities)
        margin = lone - self.threshold
        if self.are_probabilities:
            margin = logit(lone.clip(FLOOR, 1 - FLOOR)) - logit(self.threshold)
        return of_both_classes(np.where(lone == self.threshold, FLOOR, margin), False)

    def describe(self, classes: Sequence[object]) -> str:
        pairs = (
            f"{name} is the score of {classes[code]}"
            for name, code in zip(self.names, self.classes, strict=True)
        )
        today = "" if self.threshold is None else f", which is predicted from {self.threshold:g} today"
        return f"{', '.join(pairs)}{today}."


def of_both_classes(second: NDArray, are_probabilities: bool) -> NDArray:
    return np.c_[1 - second, second].clip(0, 1) if are_probabilities else np.c_[-second / 2, second / 2]


def _classes_in(columns: list[str], classes: tuple[str, ...]) -> list[str]:
    """The class that each column names, as p_cat or cat_logit do. Empty unless that settles every class."""
    found = [class_in(name, classes) for name in columns]
    if len(columns) > 1:  # what is left of the names without their shared ends may be an unknown class
        words = [re.split(r"([\s_:()\[\]]+)", name) for name in columns]
        for end in (0, -1):
            while min(map(len, words)) > 1 and len({parts[end] for parts in words}) == 1:
                for parts in words:
                    parts.pop(end)
        bare = ["".join(parts) for parts in words]
        if set(codes_of(bare, classes)) >= set(range(len(classes))):
            return bare
    named = [name for name in found if name is not None]
    return named if len(set(named)) == len(columns) else []


def class_in(column: str, classes: Sequence[str]) -> str | None:
    """The class with the longest name that is a word or more of the column's. A number may follow letters."""

    def is_in(name: str) -> bool:
        before = r"(?<![\d.-])" if name[:1].isdigit() else r"(?<![^\W_])"
        return re.search(rf"{before}{re.escape(name)}(?![^\W_])", column, re.IGNORECASE) is not None

    return max(filter(is_in, classes), key=len, default=None)


def _which_is_which(cause: str, classes: tuple[str, ...], names: list[str]) -> InputError:
    return InputError(
        f"{cause} Say which class each column is for, as in",
        python=f"scores={{{classes[0]!r}: {names[0]!r}, ...}}.",
        command=f"--scores '{classes[0]}={names[0]},...'.",
    )
