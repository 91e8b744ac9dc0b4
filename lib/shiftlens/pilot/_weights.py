"""From a plan's weights by group to a weight for each of the user's rows."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftlens.datasets import UNKNOWN, read_data
from shiftlens.datasets._encoding import as_pandas
from shiftlens.datasets.base import DataWarning
from shiftlens.errors import InputError
from shiftlens.groups import JOIN, Floats
from shiftlens.table import read_table
from shiftlens.table.categories import category_key

_STAND_IN = "shiftlens feature"


def row_weights(
    data: str | Path | pd.DataFrame,
    weights: Mapping[str, float],
    *,
    label: str | None = None,
    attribute: str | Sequence[str] | None = None,
    inferred: str | Path | None = None,
    **settings: Any,
) -> Floats:
    """The weight of each row of `data`, from `weights` by group name, as a plan's report gives them.

    The groups are found as `run_pilot` finds them, so give the same label, attribute and `settings`, such as
    bands or positive_label. `inferred` is the inferred_attributes.csv of a pilot on these very rows.
    A row with no attribute gets 1, as it did in the pilot. A group that `weights` lacks is an error.
    """
    data = as_pandas(data)
    if isinstance(data, pd.DataFrame):
        data = data.rename(columns=str).reset_index(drop=True)
        named = attribute.split(",") if isinstance(attribute, str) else attribute or ()
        columns = list(map(str, [label, *named]))
        if attribute is not None and set(columns) <= set(data):  # the features need not be read
            data = data[columns].assign(**{_STAND_IN: 0.0})
            settings = settings | {"feature_columns": [_STAND_IN]}
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # the pilot has given them
        read = read_data(data, label, attribute, **settings)
    found = pd.Series(np.array([*read.attribute_names, None], object)[read.a])
    if inferred is not None:
        guesses = read_table(inferred)
        rows = guesses["row"].astype(int).to_numpy()
        if not np.isin(rows, np.flatnonzero(read.a == UNKNOWN)).all():
            raise InputError(
                f"{inferred} lists other rows than these; pilot again on this data, in this order."
            )
        found.iloc[rows] = guesses["attribute"].to_numpy()
    names = pd.Series(np.array(read.class_names, object)[read.y])[found.notna()]
    if read.columns.attributes:
        names += JOIN + found.dropna()

    known = {_key(name): weight for name, weight in weights.items()}
    by_name = {name: known.get(_key(name)) for name in names.unique()}
    if lacking := [name for name, weight in by_name.items() if weight is None]:
        raise InputError(
            f"There is no weight for {', '.join(lacking):.200}, only for {', '.join(weights):.200}. Give the "
            "columns and settings that the pilot had, or add a weight for each new group."
        )
    if len(names) < len(found):
        warnings.warn(f"{len(found) - len(names):,} rows are in no group, and get weight 1.", stacklevel=2)
    each = names.map(by_name).reindex(found.index, fill_value=1.0)
    if isinstance(data, pd.DataFrame):  # the reader skips rows whose label is undecided
        each = each.set_axis(read.table.index).reindex(data.index, fill_value=1.0)
    return each.to_numpy(float)


def _key(name: str) -> tuple[str, ...]:
    """The same for TRUE and True, 01 and 1, and a date with and without its midnight."""
    return tuple(category_key(pd.Series(name.split(JOIN)).str.removesuffix(" 00:00:00")))
