"""The names of the runs table's columns, and their other spellings."""

import re
from collections.abc import Iterable

from shiftlens.groups import BINARY
from shiftlens.table.rows import column_key

COUNTS, DRAWN, TEST_COUNTS, ACCURACIES = map(BINARY.columns, ("n", "drawn", "n_test", "acc"))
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
