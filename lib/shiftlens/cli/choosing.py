"""`choose`."""

import argparse
from textwrap import fill, shorten
from typing import Any

import shiftlens as sl
from shiftlens.cli import learning
from shiftlens.cli.learning import csv_bytes
from shiftlens.cli.options import count, path, print_json, proportion
from shiftlens.errors import InputError


def register(commands: argparse._SubParsersAction) -> None:
    about = "pick the unlabelled rows that are most worth labelling, into a sheet to fill in"
    choose = commands.add_parser("choose", help=about, description=about)
    add = choose.add_argument
    add("data", metavar="DATA", help="the labelled rows: a table, an .npz or an image folder")
    add("pool", metavar="POOL", nargs="?", help="the unlabelled ones (default: DATA's with a blank label)")
    add("--budget", metavar="ROWS", type=count, help="how many to pick")
    add("--out", metavar="SHEET", type=path, help="a new .csv or .xlsx file")
    add("--sheets", metavar="SHEET", type=path, nargs="+", action="extend", help="all earlier sheets")
    add("--labelled", metavar="FILE.csv", type=path, help="a new file for DATA with the sheets' labels")
    learning.add_score_arguments(choose)
    add("--random-share", metavar="SHARE", type=proportion, help="(default: 0.2 if a group is small)")
    add("--show-guess", action="store_true", help="add the model's guess, which may sway the labeller")
    learning.add_arguments(choose)
    choose.set_defaults(run=_choose)


def _choose(arguments: argparse.Namespace) -> None:
    if (arguments.budget is None) != (arguments.out is None) or not (arguments.out or arguments.labelled):
        raise InputError(
            "Give --budget and --out for a new sheet, or --sheets and --labelled to read sheets."
        )
    if file := arguments.labelled:
        if not arguments.sheets:
            raise InputError("--labelled needs --sheets, the sheets whose labels to add.")
        if (
            file.exists()
            or file.suffix.lower() != ".csv"
            or (arguments.out and file.resolve() == arguments.out.resolve())
        ):
            raise InputError(f"--labelled must be a .csv file that does not exist yet; change {file}.")
    record: dict[str, Any] = {}
    with learning.reporting(arguments):
        if arguments.sheets:
            record |= _read_back(arguments)
        if arguments.out:
            record |= _new_sheet(arguments)
    if arguments.json:
        print_json(record)


def _read_back(arguments: argparse.Namespace) -> dict[str, Any]:
    from shiftlens.labelling.choose import grown_table

    grown = grown_table(
        arguments.data, arguments.pool, arguments.sheets, True, **learning.settings_of(arguments)
    )
    added, blank = grown.attrs["added"], grown.attrs["blank"]
    print(f"The sheets add {added:,} labels. Their {blank:,} blank rows are not offered again.")
    if arguments.labelled:
        arguments.labelled.parent.mkdir(parents=True, exist_ok=True)
        arguments.labelled.write_bytes(csv_bytes(grown))
        print(f"{arguments.labelled} has all {len(grown):,} labelled rows, for fix or pilot.")
    return {"added": added, "blank": blank}


def _new_sheet(arguments: argparse.Namespace) -> dict[str, Any]:
    from shiftlens.datasets.base import PICK
    from shiftlens.datasets.picks import RANDOM
    from shiftlens.fixing.wording import WIDTH

    flags = "budget", "out", "sheets", "scores", "threshold", "random_share", "show_guess"
    batch = sl.choose_rows(arguments.data, arguments.pool, **learning.settings_of(arguments, *flags))
    drawn = int((batch[PICK] == RANDOM).sum())
    small = batch.attrs["small_groups"]
    lines = [
        f"Wrote {len(batch):,} rows to {arguments.out}. Label from the top, and return it with --sheets."
    ]
    if drawn:
        lines.append(f"{drawn:,} of the rows are random, for evaluation.")
    if drawn and small:
        lines.append(f"These groups are too small to measure: {shorten(', '.join(small), 300)}.")
    print(fill(" ".join(lines), WIDTH, break_long_words=False, break_on_hyphens=False))
    return {"sheet": str(arguments.out), "chosen": len(batch) - drawn, "random": drawn, "small_groups": small}
