"""The runs table's columns: their names, their other spellings, and the groups that they speak of."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from shiftlens.errors import InputError
from shiftlens.groups import BINARY, Groups
from shiftlens.table.files import column_key

COUNTS, TEST_COUNTS, ACCURACIES = map(BINARY.columns, ("n", "n_test", "acc"))
NAMES = ["class_names", "attribute_names"]
RATES = ["alpha_pos", "alpha_neg", "beta"]
SUMMARIES = ["adjusted_accuracy", "worst_group_accuracy"]

QUANTITIES = ["lr", "learning_rate", "momentum", "weight_decay", "wd", "l2", "C", "dropout"]

# What makes two runs different experiments. `settings_id` comes last, so a message names a readable cause.
SETTING_COLUMNS = [
    *("experiment", "dataset", "data", "task", "label", "attribute", "evaluate_on"),
    *("encoder", "model", "architecture", "arch", "backbone", "network", "weights", "pretrained", "frozen"),
    *("trained_blocks", "pooling", "image_size", "resolution", "components", "standardize"),
    *("method", "algorithm", "loss", "options", "balance", "preset", "recipe", "optimizer", "optimiser"),
    *QUANTITIES,
    *("schedule", "scheduler", "batch_size", "epochs", "augmentation", "early_stopping"),
    *("notebook_id", "settings_id"),
]

KNOWN = [
    *COUNTS,
    *TEST_COUNTS,
    *ACCURACIES,
    *RATES,
    *SUMMARIES,
    *NAMES,
    "shift",
    "zeta",
    "n",
    "seed",
    "format_version",
]
_BY_KEY = {column_key(column): column for column in [*KNOWN, *SETTING_COLUMNS]}
_GROUP_COLUMN = re.compile(r"(n_test|n|drawn|acc|weight)_?(?:([0-9])([0-9])|([0-9]+)_([0-9]+))")
PERCENT_UNIT = re.compile(r"\s*[(\[]?\s*%\s*[)\]]?\s*$")
_MOST_GROUPS = 100_000


def canonical(header: object) -> str:
    """Our spelling of a header that we know ("Acc_0_1 (%)" is acc_01); any other header as it is."""
    key = column_key(PERCENT_UNIT.sub("", str(header)))
    if match := _GROUP_COLUMN.fullmatch(key):
        prefix, y, a = (part for part in match.groups() if part)
        return f"{prefix}_{y}{a}" if len(y + a) == 2 else f"{prefix}_{y}_{a}"
    return _BY_KEY.get(key, str(header).strip())


def is_ours(column: str) -> bool:
    """Whether a column in our spelling means something to us, and is not merely carried along."""
    return column_key(column) in _BY_KEY or bool(_GROUP_COLUMN.fullmatch(column))


def numbered_columns(columns: Iterable[str], *prefixes: str) -> dict[str, tuple[int, int]]:
    """The columns with one of these prefixes and a group's number, each with its class and attribute."""
    matches = (m for column in columns if (m := _GROUP_COLUMN.fullmatch(column)) and m[1] in prefixes)
    return {m[0]: (int(m[2] or m[4]), int(m[3] or m[5])) for m in matches}


def named_groups(columns: Iterable[str]) -> list[str]:
    """The suffixes of groups that go by name, as in acc_asia. A count tells them from acc_std."""
    columns = list(columns)
    names = [c[4:] for c in columns if c.startswith("acc_") and not _GROUP_COLUMN.match(c)]
    if not numbered_columns(columns, "n", "acc") and not {"beta", "zeta"} & set(columns):
        counted = [name for name in names if {f"n_{name}", f"n_test_{name}"} & set(columns)]
        return counted or names
    return [name for name in names if f"n_test_{name}" in columns]


def group_columns(columns: Iterable[str], *prefixes: str) -> list[str]:
    """The columns with one of these prefixes and a group's suffix, numbered or named."""
    columns = list(columns)
    named = (f"{prefix}_{name}" for name in named_groups(columns) for prefix in prefixes)
    return [*numbered_columns(columns, *prefixes), *(column for column in named if column in columns)]


def name_columns(groups: Groups) -> dict[str, str]:
    """The cells that store the names of `groups` in a row of a runs table."""
    names = groups.classes, groups.attributes
    return {column: json.dumps(part, ensure_ascii=False) for column, part in zip(NAMES, names, strict=True)}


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
