"""Which groups the rows of a runs table speak of, and the columns that store their names."""

import json
from contextlib import suppress

import numpy as np
import pandas as pd

from shiftlens.errors import InputError
from shiftlens.groups import Groups
from shiftlens.table.columns import NAMES, named_groups, numbered_columns

_MOST_GROUPS = 100_000


def name_columns(groups: Groups) -> dict[str, str]:
    """The cells that store the names of `groups` in a row of a runs table."""
    names = groups.classes, groups.attributes
    return {column: json.dumps(own, ensure_ascii=False) for column, own in zip(NAMES, names, strict=True)}


def groups_of(runs: pd.DataFrame) -> Groups:
    """The groups that all these runs share, by name if the table stores names."""
    kinds = [groups for groups, _ in split_by_groups(runs)]
    if len(kinds) > 1:
        first, second = (" × ".join(map(str, groups.shape)) for groups in kinds[:2])
        raise InputError(
            f"These runs have different groups ({first} and {second} classes × attribute values). "
            "Fill in every group's count, or select the runs of one dataset."
        )
    named = stored_names(runs)
    if len(named) > 1:
        first, second = (", ".join(groups.names) for groups in named[:2])
        raise InputError(
            f"These runs name their groups differently ({first:.120}; and {second:.120}). "
            "Select the runs of one dataset."
        )
    if named and named[0].shape != kinds[0].shape:
        raise InputError(
            f"{' and '.join(NAMES)} name {len(named[0])} groups, but the other columns have {len(kinds[0])}."
        )
    return (named or kinds)[0]


def stored_names(runs: pd.DataFrame) -> list[Groups]:
    """Each distinct naming in the table. A user's own column of that name, in another form, is none."""
    found = []
    for cells in runs.reindex(columns=NAMES).dropna().astype(str).drop_duplicates().to_numpy():
        with suppress(json.JSONDecodeError):
            classes, attributes = map(json.loads, cells)
            if isinstance(classes, list) and isinstance(attributes, list) and attributes:
                found.append(Groups(tuple(classes), tuple(attributes)))
    return list(dict.fromkeys(found))


def split_by_groups(runs: pd.DataFrame) -> list[tuple[Groups, pd.DataFrame]]:
    """The rows of each shape of groups, judged by their filled cells. One table may hold several datasets."""
    places = numbered_columns(runs, "n", "acc", "n_test")
    for column, place in places.items():
        if (place[0] + 1) * (place[1] + 1) > _MOST_GROUPS:
            raise InputError(f"The column {column} would mean over {_MOST_GROUPS:,} groups; rename it.")
    filled = runs[list(places)].notna().to_numpy(dtype=bool)
    ends = np.array([*places.values()], dtype=np.int32) + 1
    reach = np.column_stack([(filled * end).max(axis=1, initial=0) for end in ends.reshape(-1, 2).T])
    by_shares = runs.reindex(columns=["beta", "zeta"]).notna().any(axis=1).to_numpy()
    shapes = np.maximum(reach, np.where((by_shares | (reach[:, 0] == 0))[:, None], 2, [2, 1]))
    names = named_groups(runs)
    by_name = runs.reindex(columns=[f"acc_{name}" for name in names]).notna().any(axis=1).to_numpy()
    shapes[by_name & (reach[:, 0] == 0) & ~by_shares] = 0
    return [
        (Groups.numbered(*shape) if shape.any() else Groups((), tuple(names)), runs[(shapes == shape).all(1)])
        for shape in np.unique(shapes, axis=0)
    ]
