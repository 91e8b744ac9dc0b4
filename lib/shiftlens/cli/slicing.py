"""`slices`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

import shiftlens as sl
from shiftlens.cli import learning
from shiftlens.cli.learning import csv_bytes
from shiftlens.cli.options import path, print_json
from shiftlens.cli.outputs import Outputs
from shiftlens.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_SLICES, _ROWS = "slices.csv", "rows.csv"


def register(commands: argparse._SubParsersAction) -> None:
    about = "find where your model fails, when nobody has named the groups"
    more = "A slice is listed only if rows that were not searched confirm it. A test split is left alone."
    slices = commands.add_parser("slices", help=about, description=f"{about}. {more}")
    add = slices.add_argument
    add("data", metavar="DATA", help="a table, an image folder with tags, or a dataset's name")
    add("--columns", metavar="A,B", help="the columns to search, features or not (default: all)")
    learning.add_score_arguments(slices)
    add("--out", metavar="DIR", type=path, help=f"for {_SLICES}, and DATA with its slices as {_ROWS}")
    add("--use", metavar="FILE", type=path, help=f"search nothing, and mark DATA by this {_SLICES}")
    learning.add_arguments(slices)
    slices.set_defaults(run=_slices)


def _slices(arguments: argparse.Namespace) -> None:
    from shiftlens.labelling.pool import read_new_rows
    from shiftlens.table.files import read_table

    out = arguments.out
    names = [_ROWS] if arguments.use else [_SLICES, _ROWS]
    if arguments.use and not out:
        raise InputError(f"--use needs --out, the folder to write {_ROWS} in.")
    if out:
        learning.refuse_own_input(out, names, arguments.data, arguments.tag_sheet)
    settings = learning.settings_of(arguments)
    outputs = out and Outputs(out, names)
    with learning.reporting(arguments):
        if arguments.use:
            slices = read_table(arguments.use, expect=["rule"], may_be_empty=True)
            rows = None
        else:
            slices, rows = _search(arguments, settings)
        if outputs:
            if rows is None:  # a table keeps its cells as they were typed
                rows = read_new_rows(arguments.data, learning.file_settings(settings)).to_predict(False, None)
            column = "found_slice" if "slice" in rows else "slice"
            tables = {_SLICES: slices, _ROWS: rows.assign(**{column: sl.slice_attribute(slices, rows)})}
            outputs.write({name: csv_bytes(tables[name]) for name in names})
            print(f"Its column {column} is an attribute for fix and pilot: --attribute {column}")
    if arguments.json:
        print_json({"slices": slices.to_dict("records"), "notes": slices.attrs.get("notes", [])})


def _search(
    arguments: argparse.Namespace, settings: dict[str, Any]
) -> tuple["pd.DataFrame", "pd.DataFrame | None"]:
    """The slices, and the data's rows unless it is a table. Those of an image folder make a tag sheet."""
    from shiftlens.learners import Options
    from shiftlens.slices.find import search_slices

    columns = arguments.columns and [name.strip() for name in arguments.columns.split(",")]
    slices, data = search_slices(
        arguments.data, Options.of(**settings), columns, arguments.scores, arguments.threshold
    )
    print(slices, end="\n\n")
    if Path(arguments.data).expanduser().is_file() and data.name != "embeddings":
        return slices, None
    return slices, data.table.drop(columns="path") if data.name == "image_folder" else data.table
