"""`pilot`."""

import argparse
import shlex
import sys
import warnings
from pathlib import Path

import shiftlens as sl
from shiftlens.cli import learning
from shiftlens.cli.options import number, path, print_json
from shiftlens.cli.sweep import conclude

_OWN = ("fix", "runs", "largest", "learner_id", "design_only", "keep_copies")


def register(commands: argparse._SubParsersAction) -> None:
    about = "fix your learner on your own data, and on smaller parts of it, to DIR/runs.csv"
    more = "Run it again to resume, or on grown data to check a saved plan. A test split is left alone."
    pilot = commands.add_parser("pilot", help=about, description=f"{about}. {more}")
    add = pilot.add_argument
    add("data", metavar="DATA", help="a table, an .npz, an image folder, or a dataset's name")
    add("--out", metavar="DIR", type=path, required=True)
    add("--budget", type=number, default=500, help="new samples to make a first plan for (default: 500)")
    add("--fix", action=argparse.BooleanOptionalAction, help="--no-fix pilots the learner as it is")
    add("--runs", type=int, help="for each encoder (default: 12; with --no-fix, 30)")
    add("--largest", type=int, help="rows in one run (default: 100000; a probe 20000; a network 4000)")
    add("--learner-id", metavar="NAME", help="keep the stored runs of this name, without a comparison")
    add("--design-only", action="store_true", help="write each run's rows, to train them elsewhere")
    add("--keep-copies", action="store_true", help="rows that repeat others are separate samples")
    learning.add_arguments(pilot, goal=True)
    pilot.set_defaults(run=_pilot)


def _pilot(arguments: argparse.Namespace) -> int:
    from shiftlens.groups import checked

    checked("--budget", arguments.budget, 1)
    settings = learning.settings_of(arguments, *_OWN)
    with learning.reporting(arguments):
        pilot = sl.run_pilot(arguments.data, arguments.out, **settings)
        status = 0 if pilot.waiting else conclude(pilot.sweep, arguments.out)
    if arguments.json:
        print_json(pilot.record())
        return status
    print(f"\n{pilot}")
    if pilot.check:
        print(f"\n{pilot.check.table.to_string(float_format='{:.1%}'.format)}")
    if pilot.waiting:
        design, evaluation = (arguments.out / name for name in ("design.csv", "evaluation.csv"))
        print(f"\n{design} lists {pilot.waiting:,} runs to train. Each predicts the rows of {evaluation},")
        print("into the file that it names, with the column row, and prediction or a score for each class.")
        print(f"\nNext: {shlex.join(['shiftlens', 'import', str(arguments.out)])}")
    elif not status:
        _advise(pilot, arguments.budget, arguments.out)
    return status


def _advise(pilot: "sl.Pilot", budget: float, out: Path) -> None:
    command = ["shiftlens", "plan", str(out), "--budget", f"{budget:g}", "--save"]
    if len(pilot.models) > 1:
        print(f"\nExpected on new rows\n{pilot.ranking.to_string(float_format='{:.1%}'.format)}")
        command += ["--where", f"encoder={pilot.ranking.index[0]}"]
    with warnings.catch_warnings(action="ignore", category=sl.ForecastWarning):
        plan = pilot.plan(budget)
    print(f"\n{pilot.model}\n\nWith {budget:,.0f} more training samples, at equal costs:\n{plan}")
    for warning in pilot.model.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"\nNext: {shlex.join(command)}")
