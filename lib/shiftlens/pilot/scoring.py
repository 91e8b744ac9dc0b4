"""From a learner's predictions to the results of a run."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens.errors import InputError
from shiftlens.groups import Groups, Ints, accuracy_by_group
from shiftlens.table.categories import category_key
from shiftlens.table.numbers import as_text

_TRUTH_VALUES = {"false": "0", "true": "1"}


@dataclass(frozen=True)
class Scores:
    results: dict[str, Any]  # columns of the runs table
    held_back: dict[str, list[int]] | None = None  # right answers and rows by group, on that half alone


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The truth about the evaluation rows. Half of each group is `held_back` from the choice of weights."""

    groups: Groups
    classes: tuple[str, ...]
    y: Ints
    group: Ints
    held_back: NDArray[np.bool_]

    def score(self, predictions: Any) -> Scores:
        """`predictions` has a class for each evaluation row, spelt as in the label column."""
        correct, groups = self._codes(predictions) == self.y, self.groups
        scores = accuracy_by_group(correct, self.group, len(groups))
        back = accuracy_by_group(correct[self.held_back], self.group[self.held_back], len(groups))
        results = {
            **dict(zip(groups.columns("acc"), scores.accuracy.tolist(), strict=True)),
            **dict(zip(groups.columns("n_test"), scores.count.tolist(), strict=True)),
            "adjusted_accuracy": scores.adjusted,
            "worst_group_accuracy": scores.worst,
            "test_accuracy": float(correct.mean()),
        }
        right = np.rint(np.nan_to_num(back.accuracy) * back.count).astype(int)
        return Scores(results, {"right": right.tolist(), "rows": back.count.tolist()})

    def _codes(self, predictions: Any) -> Ints:
        values = np.asarray(predictions)
        if values.shape not in ((len(self.y),), (len(self.y), 1)):
            got = "None" if predictions is None else f"shape {values.shape}"
            raise InputError(
                f"The predictions must be one class for each of the {len(self.y):,} evaluation rows, "
                f"not scores; got {got}."
            )
        positions, distinct = pd.factorize(values.ravel(), use_na_sentinel=False)
        spelt = as_text(pd.Series(distinct))
        names = pd.Series(self.classes)
        codes = spelt.map(dict(zip(names, names.index, strict=True)))
        if codes.isna().any():
            codes = codes.fillna(_keys(spelt).map(dict(zip(_keys(names), names.index, strict=True))))
        if codes.isna().any():
            raise InputError(
                f"The prediction {spelt[codes.isna()].iloc[0]!r:.40} is not one of the classes "
                f"({', '.join(self.classes):.150}); give classes as the label column spells them."
            )
        return codes.to_numpy(np.int64)[positions]


def _keys(cells: pd.Series) -> pd.Series:
    return category_key(cells).replace(_TRUTH_VALUES)
