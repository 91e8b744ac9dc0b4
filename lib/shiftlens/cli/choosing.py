"""`choose`."""

import argparse
import warnings
from pathlib import Path
from textwrap import fill, shorten
from typing import TYPE_CHECKING, Any

from shiftlens.cli.fixing import _ONLY_IN_A_PILOT, _reporting, _settings, _write_table
from shiftlens.cli.options import add_json_argument, count, path, print_json, proportion
from shiftlens.cli.piloting import _add_learning_arguments
from shiftlens.errors import InputError

if TYPE_CHECKING:
    from shiftlens.remedies._batch import Order
    from shiftlens.remedies._stock import Stock


def register(commands: argparse._SubParsersAction) -> None:
    about = "pick the unlabelled rows that are most worth labelling, into a sheet to fill in"
    choose = commands.add_parser("choose", help=about, description=f"{about}, and say whether that pays.")
    choose.add_argument("data", metavar="DATA", help="the labelled rows: a table, an .npz or an image folder")
    choose.add_argument(
        "pool",
        metavar="POOL",
        nargs="?",
        help="the unlabelled ones (default: DATA's rows with a blank label)",
    )
    for flag, options, meaning in (
        ("--budget", {"metavar": "ROWS", "type": count}, "how many to pick"),
        ("--out", {"metavar": "SHEET", "type": path}, "a new .csv or .xlsx file"),
        (
            "--sheets",
            {"metavar": "SHEET", "type": path, "nargs": "+", "action": "extend"},
            "all earlier sheets",
        ),
        ("--labelled", {"metavar": "FILE.csv", "type": path}, "a new file for DATA with the sheets' labels"),
        ("--scores", {"metavar": "A,B"}, "in place of a learner, the pool's columns of its scores"),
        ("--random-share", {"metavar": "SHARE", "type": proportion}, "(default: 0.2 if a group is small)"),
        ("--show-guess", {"action": "store_true"}, "add the model's guess, which may sway the labeller"),
        ("--no-replay", {"action": "store_true"}, "skip the 50 small fits that say whether choosing pays"),
    ):
        choose.add_argument(flag, help=meaning, **options)  # type: ignore[arg-type]
    add_json_argument(choose)
    _add_learning_arguments(choose, without=_ONLY_IN_A_PILOT)
    choose.set_defaults(run=_choose)


def _choose(arguments: argparse.Namespace) -> None:
    from shiftlens.remedies._batch import Order
    from shiftlens.remedies._job import Job
    from shiftlens.remedies._stock import Stock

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
    with _reporting(arguments, "random_share"):
        order = arguments.out and Order(
            arguments.budget, arguments.random_share, arguments.show_guess, arguments.out
        )
        sheets = arguments.sheets or ()
        stock = Stock.of(arguments.data, arguments.pool, sheets, Job(**_settings(arguments)))
        record = _read_back(stock, arguments.labelled) if sheets else {}
        if order:
            record |= _new_sheet(stock, order)
            record["worth"] = None if arguments.no_replay else _replayed(stock)
    if arguments.json:
        print_json(record)


def _read_back(stock: "Stock", file: Path | None) -> dict[str, Any]:
    added, blank = int((stock.offered["y"] >= 0).sum()), int((stock.offered["y"] < 0).sum())
    print(f"The sheets add {added:,} labels. Their {blank:,} blank rows are not offered again.")
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        _write_table(stock.labelled.source, file)
        print(f"It has all {len(stock.labelled.source):,} labelled rows, for fix or pilot.")
    return {"added": added, "blank": blank}


def _new_sheet(stock: "Stock", order: "Order") -> dict[str, Any]:
    from shiftlens.datasets._picks import PICK, RANDOM
    from shiftlens.remedies._job import WIDTH

    batch, label = order.fill(stock), stock.request.data.columns.label
    drawn = int((batch.rows[PICK] == RANDOM).sum())
    lines = [f"Wrote {len(batch.rows):,} rows to {order.out}. Fill in {label} from the top."]
    lines.append("Hand it back with --sheets.")
    if drawn:
        lines.append(f"{drawn:,} of the rows are random, for evaluation.")
    if drawn and batch.small_groups:
        lines.append(f"These groups are too small to measure: {shorten(', '.join(batch.small_groups), 300)}.")
    print(fill(" ".join(lines), WIDTH, break_long_words=False, break_on_hyphens=False), flush=True)
    for doubt in batch.doubts:
        warnings.warn(doubt, stacklevel=1)
    return {
        "sheet": str(order.out),
        "chosen": len(batch.rows) - drawn,
        "random": drawn,
        "small_groups": batch.small_groups,
    }


def _replayed(stock: "Stock") -> dict[str, Any] | None:
    from shiftlens.remedies._worth import replay

    if stock.scores:
        print("\nScores cannot say whether choosing pays, since that takes training. Give --learner for it.")
        return None
    try:
        worth = replay(stock.job, stock.request)
    except InputError as error:  # the sheet is written, and is still of use
        warnings.warn(f"There was no replay. {error}", stacklevel=1)
        return None
    print(f"\n{worth}")
    return worth.record()
