"""Classes or scores as a user's code or file spells them."""

from typing import Any

import numpy as np
import pandas as pd

from shiftlens.datasets import as_pandas
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.groups.scores import Scores
from shiftlens.table.categories import category_key
from shiftlens.table.numbers import as_text

_TRUTH_VALUES = {"false": "0", "true": "1"}


def codes_of(cells: Any, classes: tuple[str, ...]) -> Ints:
    """Each cell's place among the `classes`, or −1."""
    positions, distinct = pd.factorize(np.asarray(cells).ravel(), use_na_sentinel=False)
    spelt = as_text(pd.Series(distinct))
    names = pd.Series(classes)
    codes = spelt.map(dict(zip(names, names.index, strict=True)))
    if codes.isna().any():
        same = _TRUTH_VALUES if len(classes) == 2 else {}
        given, known = (category_key(part).replace(same) for part in (spelt, names))
        codes = codes.fillna(given.map(dict(zip(known, names.index, strict=True))))
    return codes.fillna(-1).to_numpy(np.int64)[positions]


def read_answer(answer: Any, rows: int, classes: tuple[str, ...], usual_order: Ints | None) -> Scores:
    """A class for each row, or a table with a score for each class.

    A DataFrame's columns name their classes. Those of an array are the classes in `usual_order`.
    """
    answer = as_pandas(answer)
    values = np.asarray(answer.detach().cpu().float() if hasattr(answer, "detach") else answer)
    if values.ndim not in (1, 2) or len(values) != rows:
        got = "None" if answer is None else f"shape {values.shape}"
        raise InputError(
            f"The predictions must be a class, or a score for each class, for each of the {rows:,} rows; "
            f"got {got}."
        )
    if values.size == rows:
        return Scores(_known(values, classes, "prediction", "or else a column of scores for each class"))
    if isinstance(answer, pd.DataFrame) and not isinstance(answer.columns, pd.RangeIndex):
        columns = _known(answer.columns, classes, "column", "one for each column of scores")
    elif usual_order is None:
        raise InputError(
            "The label's categories are not in sorted order, so an array of scores could be read in two "
            "ways; give a DataFrame whose columns name their classes."
        )
    elif values.shape[1] == len(classes):
        columns = usual_order
    else:
        raise InputError(
            f"The scores have {values.shape[1]} columns for {len(classes)} classes; "
            "give a DataFrame whose columns name their classes."
        )
    try:
        values = values.astype(np.float64)
    except (ValueError, TypeError):
        raise InputError("The table of scores must hold only numbers.") from None
    if len(set(columns)) < len(columns) or not (values < np.inf).all():
        raise InputError("The scores need one column for each class, and no NaN or infinity.")
    return Scores.of_some_classes(values, columns, len(classes))


def _known(cells: Any, classes: tuple[str, ...], kind: str, otherwise: str) -> Ints:
    if ((codes := codes_of(cells, classes)) < 0).any():
        raise InputError(
            f"The {kind} {str(np.asarray(cells).ravel()[codes.argmin()])!r:.40} is not one of the classes "
            f"({', '.join(classes):.150}); give classes as the label column spells them, {otherwise}."
        )
    return codes
