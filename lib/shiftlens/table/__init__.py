"""The runs table, which is all that the experiments and the theory share, and the reader of users' tables."""

# ruff: noqa: F401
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
