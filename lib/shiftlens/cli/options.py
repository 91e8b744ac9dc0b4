"""Arguments and output that several commands share."""

import argparse
import json
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftlens.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def _typed(reader: str, kind: str) -> Callable[[str], Any]:
    """An argument type that reads as `table.numbers` does. argparse puts the flag before its complaint."""

    def read(text: str) -> Any:
        try:
            return getattr(import_module("shiftlens.table.numbers"), reader)(text, "the value", kind)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return read


number, count, proportion = (_typed("read_number", kind) for kind in ("number", "count", "proportion"))
numbers = _typed("read_numbers", "number")
numbers_by_group, counts_by_group = (_typed("read_by_group", kind) for kind in ("number", "count"))


def amounts_by_group(text: str) -> Any:
    """An argument type: counts to ask about, which need not be whole."""
    with suppress(argparse.ArgumentTypeError):
        return counts_by_group(text)
    return numbers_by_group(text)


def four_numbers(text: str) -> list[float]:
    """An argument type: a count, or else a share, for each of the groups 00, 01, 10, 11."""
    for read in (_typed("read_numbers", "count"), numbers):
        with suppress(argparse.ArgumentTypeError):
            if len(four := read(text)) == 4:
                return four
    raise argparse.ArgumentTypeError(
        f"needs four numbers (groups 00,01,10,11), as in 3498,184,56,1057; got {text!r}"
    )


def path(text: str) -> Path:
    """An argument type. A shell leaves the ~ in --out=~/x, and in quotation marks."""
    return Path(text).expanduser()


def add_json_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_runs_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", metavar="RUNS", help="a runs table (CSV, TSV, Excel or Parquet), or a sweep's folder"
    )
    parser.add_argument(
        "--where", action="append", default=[], metavar="COLUMN=VALUE", help="use only these rows"
    )
    parser.add_argument("--by", action="append", default=[], metavar="COLUMN", help="one fit for each value")
    add_json_argument(parser)


def selected_runs(arguments: argparse.Namespace) -> "pd.DataFrame":
    from shiftlens import table
    from shiftlens.table.runs import read_datasets

    runs = read_datasets(arguments.runs)
    for condition in arguments.where:
        runs = table.select(runs, assignments("--where", [condition]))
    return runs


def assignments(flag: str, texts: list[str]) -> dict[str, str]:
    found = {}
    for text in texts:
        column, equals, value = text.partition("=")
        if not (equals and column.strip()):
            raise InputError(f"{flag} needs COLUMN=VALUE, as in method=erm; got {text!r}.")
        found[column.strip()] = value.strip()
    return found


def fits_of(
    arguments: argparse.Namespace, fit: Callable[["pd.DataFrame"], Any]
) -> list[tuple[dict[str, object], Any]]:
    """`fit` on the rows that --where leaves, for each combination of values in the --by columns."""
    from shiftlens import table

    by = [name.strip() for names in arguments.by for name in names.split(",")]
    return [(values, fit(rows)) for values, rows in table.split_by(selected_runs(arguments), by)]


def heading(values: dict[str, object]) -> str:
    """The line above one of several fits; empty without --by."""
    return f"[{', '.join(f'{column}={value}' for column, value in values.items())}]\n" if values else ""


def print_json(value: Any) -> None:
    """Strict JSON: NaN and the open end of an interval are null."""
    from pydantic_core import to_json

    strict = to_json(value, inf_nan_mode="null", fallback=methodcaller("tolist"))
    print(json.dumps(json.loads(strict), indent=2))  # in ASCII, which any pipe takes
