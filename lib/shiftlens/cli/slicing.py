"""`slices`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftlens.cli import learning
from shiftlens.cli.learning import new_rows, score_columns, write_table
from shiftlens.cli.options import path, print_json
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
    add("--scores", metavar="A,B", type=score_columns, help="in place of a learner: A,B or cat=A,dog=B")
    add("--out", metavar="DIR", type=path, help=f"for {_SLICES}, and DATA with its slices as {_ROWS}")
    add("--use", metavar="FILE", type=path, help=f"search nothing, and mark DATA by this {_SLICES}")
    learning.add_arguments(slices)
    slices.set_defaults(run=_slices)


def _slices(arguments: argparse.Namespace) -> None:
    from shiftlens.table.files import read_table

    out, source = arguments.out, Path(arguments.data).expanduser()
    if arguments.use and not out:
        raise InputError(f"--use needs --out, the folder to write {_ROWS} in.")
    given = {file.resolve() for file in (source, arguments.tag_sheet) if file}
    if out and given & {(out / name).resolve() for name in (_SLICES, _ROWS)}:
        raise InputError(f"The results would replace a table that you gave in {out}; change --out.")
    settings = learning.settings_of(arguments)
    with learning.reporting(arguments):
        if out:  # a fault here should show before the training
            out.mkdir(parents=True, exist_ok=True)
        if arguments.use:
            slices = read_table(arguments.use, expect=["rule"])
            _mark(slices, new_rows(source, settings), out)
        else:
            slices = _search(arguments, settings, source)
    if arguments.json:
        print_json({"slices": slices.to_dict("records"), "notes": slices.attrs.get("notes", [])})


def _search(arguments: argparse.Namespace, settings: dict[str, Any], source: Path) -> "pd.DataFrame":
    from shiftlens.learners import Options
    from shiftlens.slices.find import search_slices

    columns = arguments.columns and [name.strip() for name in arguments.columns.split(",")]
    slices, data = search_slices(arguments.data, Options.of(**settings), columns, arguments.scores)
    print(slices)
    if arguments.out:
        print()
        write_table(slices, arguments.out / _SLICES)
        # A table keeps its cells as they were typed. An image folder's rows make a tag sheet.
        is_table = source.is_file() and data.name != "embeddings"
        rows = new_rows(source, settings) if is_table else data.table
        _mark(slices, rows.drop(columns="path") if data.name == "image_folder" else rows, arguments.out)
    return slices


def _mark(slices: "pd.DataFrame", rows: "pd.DataFrame", out: Path) -> None:
    from shiftlens.slices.find import slice_attribute

    column = "found_slice" if "slice" in rows else "slice"
    write_table(rows.assign(**{column: slice_attribute(slices, rows)}), out / _ROWS)
    print(f"Its column {column} is an attribute for fix and pilot: --attribute {column}")
