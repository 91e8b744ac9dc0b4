"""`import`."""

import argparse

from shiftlens.cli import options
from shiftlens.errors import InputError

_COLUMNS = {
    "label": "the true class (default: y, label, …)",
    "prediction": "the predicted class (default: prediction, pred, …)",
    "attribute": "the attribute; several between commas, or none (default: a, attribute, …)",
    "group": "a group index, class × number of attribute values + attribute, in place of the attribute",
}


def register(commands: argparse._SubParsersAction) -> None:
    about = "add a run to a runs table, from per-sample predictions or a group_DRO log"
    importer = commands.add_parser("import", help=about, description=about)
    importer.add_argument(
        "source",
        metavar="FILE",
        type=options.path,
        help="a table with a row a test sample, group_DRO's test.csv, or a design-only pilot's folder",
    )
    importer.add_argument(
        "--counts",
        type=options.counts_by_group,
        help="distinct training samples of each group: 900,50,40,800 or cat/indoors=900,…",
    )
    importer.add_argument(
        "--weights", type=options.numbers_by_group, help="of one sample of each group, if the loss had any"
    )
    importer.add_argument("--out", metavar="RUNS", type=options.path, help="the table to start or add to")
    importer.add_argument(
        "--set", action="append", default=[], metavar="COLUMN=VALUE", help="a setting of this run"
    )
    importer.add_argument("--epoch", type=int, help="of a log (default: the last)")
    named = importer.add_argument_group("the columns of a table of predictions")
    for role, meaning in _COLUMNS.items():
        named.add_argument(f"--{role}", f"--{role}-column", metavar="COLUMN", help=meaning)
    importer.set_defaults(run=_import)


def _import(arguments: argparse.Namespace) -> None:
    (_import_folder if arguments.source.is_dir() else _import_file)(arguments)


def _import_folder(arguments: argparse.Namespace) -> None:
    from shiftlens.pilot.elsewhere import import_predictions

    for flag in ("counts", "weights", "out", "set", "epoch", *_COLUMNS):
        if getattr(arguments, flag) not in (None, []):
            raise InputError(f"A pilot's folder says all about its runs; leave --{flag} out.")
    print(import_predictions(arguments.source))


def _import_file(arguments: argparse.Namespace) -> None:
    from shiftlens import table
    from shiftlens.pilot import importers

    if not arguments.source.exists():
        raise InputError(f"There is no file or folder {arguments.source.absolute()}.")
    if arguments.counts is None or arguments.out is None:
        raise InputError("Give the run's training counts with --counts, and the table to add to with --out.")
    out = arguments.out / "runs.csv" if arguments.out.is_dir() else arguments.out
    if out.resolve() == arguments.source.resolve():
        raise InputError("--out is the file being read; name another.")
    settings = options.assignments("--set", arguments.set)
    given = {name: getattr(arguments, name) for name in ("counts", "weights", "epoch", *_COLUMNS)}
    try:
        groups = importers.named_groups(importers.runs_in(out), settings)
    except InputError as error:
        raise error.after(f"Cannot add to {out}: ") from None
    run = importers.import_run(arguments.source, groups=groups, **given)
    added = importers.append_run(run, out, settings)
    parts = table.counts_of(run)[0], table.accuracies_of(run)[0], table.test_counts_of(run)[0]
    for (group, meaning), trained, accuracy, tested in zip(run.attrs["groups"].items(), *parts, strict=True):
        measured = f"accuracy {accuracy:.1%} of {tested:,.0f}" if tested else "not tested"
        print(f"group {group} ({meaning}): trained on {trained:,.0f}, {measured}")
    print(f"Added to {out}." if added else f"{out} already has this run.")
    if taken := [f"{name}={value}" for name, value in run.attrs.get("settings", {}).items()]:
        print(f"Like the table's other runs, it has {', '.join(taken)}. For another learner, use --set.")
