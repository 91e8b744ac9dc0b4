"""`import`."""

import argparse
from pathlib import Path

from shiftlens.cli import options
from shiftlens.errors import InputError


def register(commands: argparse._SubParsersAction) -> None:
    about = "add a run to a runs table, from per-sample predictions or a group_DRO log"
    importer = commands.add_parser("import", help=about, description=about)
    importer.add_argument(
        "source", metavar="FILE", help="a table with y, a and prediction, or group_DRO's test.csv"
    )
    importer.add_argument(
        "--counts", type=options.numbers, required=True, metavar="N00,N01,N10,N11", help="training counts"
    )
    importer.add_argument("--epoch", type=int, help="of a log (default: the last)")
    importer.add_argument(
        "--out", metavar="RUNS", type=Path, required=True, help="the table to start or add to"
    )
    importer.set_defaults(run=_import)


def _import(arguments: argparse.Namespace) -> None:
    from shiftlens import table
    from shiftlens.pilot.importers import append_run, import_run

    if arguments.out.resolve() == Path(arguments.source).resolve():
        raise InputError("--out is the file being read; name another.")
    run = import_run(arguments.source, arguments.counts, arguments.epoch)
    added = append_run(run, arguments.out)
    parts = table.counts_of(run)[0], table.accuracies_of(run)[0], table.test_counts_of(run)[0]
    for (group, meaning), trained, accuracy, tested in zip(run.attrs["groups"].items(), *parts, strict=True):
        measured = f"accuracy {accuracy:.1%} of {tested:,.0f}" if tested else "not tested"
        print(f"group {group} ({meaning}): trained on {trained:,.0f}, {measured}")
    print(f"Added to {arguments.out}." if added else f"{arguments.out} already has this run.")
