"""The runs table, which is all that the experiments and the theory share, and the reader of users' tables."""

from shiftlens.table.adding import add_runs, locked
from shiftlens.table.columns import ACCURACIES, COUNTS, SETTING_COLUMNS, TEST_COUNTS, groups_of, name_columns
from shiftlens.table.files import export_csv, find_column, read_table
from shiftlens.table.query import (
    accuracies_of,
    counts_of,
    mix_of,
    require_one_setting,
    select,
    settings_in,
    split_by,
    summaries_of,
    test_counts_of,
    weights_of,
)
from shiftlens.table.runs import Source, read_counts, read_runs, write_runs

__all__ = [
    "ACCURACIES",
    "COUNTS",
    "SETTING_COLUMNS",
    "TEST_COUNTS",
    "Source",
    "accuracies_of",
    "add_runs",
    "counts_of",
    "export_csv",
    "find_column",
    "groups_of",
    "locked",
    "mix_of",
    "name_columns",
    "read_counts",
    "read_runs",
    "read_table",
    "require_one_setting",
    "select",
    "settings_in",
    "split_by",
    "summaries_of",
    "test_counts_of",
    "weights_of",
    "write_runs",
]
