"""`slices`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftlens.cli.fixing import _ONLY_IN_A_PILOT, _new_rows, _reporting, _settings, _write_table
from shiftlens.cli.options import add_json_argument, path, print_json
from shiftlens.cli.piloting import _add_learning_arguments
from shiftlens.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_SLICES, _ROWS = "slices.csv", "rows.csv"


def register(commands: argparse._SubParsersAction) -> None:
    about = "find where your model fails, when nobody has named the groups"
    more = "A slice is listed only if rows that were not searched confirm it. A test split is left alone."
    slices = commands.add_parser("slices", help=about, description=f"{about}. {more}")
    slices.add_argument(
        "data", metavar="DATA", help="a table, an image folder with tags, or a dataset's name"
    )
    for flag, metavar, kind, meaning in (
        ("--columns", "A,B", str, "the columns to search, features or not (default: all)"),
        ("--scores", "A,B", str, "in place of a learner, the columns of its scores, or cat=A,dog=B"),
        ("--out", "DIR", path, f"for {_SLICES}, and {_ROWS}, which is DATA with the attribute slice"),
        ("--use", "FILE", path, f"search nothing, and mark the table DATA by the slices in this {_SLICES}"),
    ):
        slices.add_argument(flag, metavar=metavar, type=kind, help=meaning)
    add_json_argument(slices)
    _add_learning_arguments(slices, without=(*_ONLY_IN_A_PILOT, "bands"))
    slices.set_defaults(run=_slices)


def _slices(arguments: argparse.Namespace) -> None:
    from shiftlens.table.files import read_table

    out, source = arguments.out, Path(arguments.data).expanduser()
    if arguments.use and not out:
        raise InputError(f"--use needs --out, the folder to write {_ROWS} in.")
    given = {file.resolve() for file in (source, arguments.tag_sheet) if file}
    if out and given & {(out / name).resolve() for name in (_SLICES, _ROWS)}:
        raise InputError(f"The results would replace a table that you gave in {out}; change --out.")
    settings = _settings(arguments)
    with _reporting(arguments):
        if out:  # a fault here should show before the training
            out.mkdir(parents=True, exist_ok=True)
        if arguments.use:
            slices = read_table(arguments.use, expect=["rule"])
            _mark(slices, _new_rows(source, settings), out)
        else:
            slices = _search(arguments, settings, source)
    if arguments.json:
        print_json({"slices": slices.to_dict("records"), "notes": slices.attrs.get("notes", [])})


def _search(arguments: argparse.Namespace, settings: dict[str, Any], source: Path) -> "pd.DataFrame":
    from shiftlens.remedies._job import Job
    from shiftlens.remedies._slices import searched

    columns = arguments.columns and [name.strip() for name in arguments.columns.split(",")]
    slices, data = searched(arguments.data, Job(**settings), columns)
    print(slices)
    if arguments.out:
        print()
        _write_table(slices, arguments.out / _SLICES)
        # A table keeps its cells as they were typed. An image folder's rows make a tag sheet.
        is_table = source.is_file() and data.name != "embeddings"
        rows = _new_rows(source, settings) if is_table else data.table
        _mark(slices, rows.drop(columns="path") if data.name == "image_folder" else rows, arguments.out)
    return slices


def _mark(slices: "pd.DataFrame", rows: "pd.DataFrame", out: Path) -> None:
    from shiftlens.remedies._slices import slice_attribute

    column = "found_slice" if "slice" in rows else "slice"
    _write_table(rows.assign(**{column: slice_attribute(slices, rows)}), out / _ROWS)
    print(f"Its column {column} is an attribute for fix and pilot: --attribute {column}")
