"""`sweep` and `study`."""

import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from shiftlens.cli import options

if TYPE_CHECKING:
    from shiftlens.runs import SweepResult

_REASONS_SHOWN = 10


def register(commands: argparse._SubParsersAction) -> None:
    about = "train the runs of a sweep file, to DIR/runs.csv"
    sweep = commands.add_parser("sweep", help=about, description=f"{about}. Run it again to resume.")
    sweep.add_argument("sweep", metavar="SWEEP", help="a YAML file, or the name of a bundled sweep")
    sweep.add_argument("--out", metavar="DIR", type=options.path, help="the folder for records and notebooks")
    sweep.add_argument("--dry-run", action="store_true", help="list the runs and train nothing")
    sweep.add_argument(
        "--where", action="append", default=[], metavar="NAME=VALUE", help="only the runs with this setting"
    )
    sweep.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="change a setting in every run"
    )
    sweep.add_argument("--workers", type=int, help="kernels at a time (default: by GPUs, or else by cores)")
    sweep.add_argument("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")
    sweep.add_argument("--device", help="such as cpu or mps (default: a GPU if there is one)")
    sweep.add_argument(
        "--notebook", type=options.path, help="an edited copy of train.ipynb to run in its place"
    )
    sweep.add_argument("--time-limit", type=int, metavar="SECONDS", help="for each execution of the notebook")
    sweep.set_defaults(run=_sweep)

    about = "train on MNIST-concat, and compare the theory with the results"
    study = commands.add_parser("study", help=about, description=about)
    study.add_argument("--out", metavar="DIR", type=options.path, required=True)
    study.set_defaults(run=_study)


def _sweep(arguments: argparse.Namespace) -> int:
    from shiftlens.errors import InputError
    from shiftlens.runs import run_sweep
    from shiftlens.runs.sweep import adjust, describe_runs, list_runs

    if not (arguments.out or arguments.dry_run):
        raise InputError("Name a folder for the results with --out DIR, or use --dry-run.")
    runs, plugins = list_runs(arguments.sweep)
    runs = adjust(runs, where=arguments.where, changes=arguments.set)
    if arguments.dry_run:
        for line in describe_runs(runs, arguments.out, arguments.notebook):
            print(line)
        return 0
    given = {name: getattr(arguments, name) for name in ("workers", "scheduler", "device", "notebook")}
    result = run_sweep(runs, arguments.out, plugins=plugins, time_limit=arguments.time_limit, **given)
    return conclude(result, arguments.out)


def conclude(result: "SweepResult", out: Path) -> int:
    warned = (
        Counter(result.runs["warnings"][result.runs["warnings"] != ""]) if len(result.runs) else Counter()
    )
    alike = defaultdict(list)
    for reason in result.failed.values():
        alike[reason.partition(" (see ")[0]].append(reason)  # each names a file of its own
    for reasons in sorted(alike.values(), key=len, reverse=True)[:_REASONS_SHOWN]:
        print(f"{len(reasons):,} failed: {reasons[0]}", file=sys.stderr)
    if warned:
        print(
            f"{warned.total():,} with warnings (see that column), such as: {warned.most_common(1)[0][0]}",
            file=sys.stderr,
        )
    table = f" The table is {out / 'runs.csv'}" if len(result.runs) else ""
    print(f"{result.finished:,} finished, {result.skipped:,} skipped, {len(result.failed):,} failed.{table}")
    return 1 if result.failed else 0


def _study(arguments: argparse.Namespace) -> int:
    from shiftlens import bundled, table
    from shiftlens.runs import run_sweep
    from shiftlens.separability.agreement import agreement
    from shiftlens.study.report import render

    out = arguments.out.absolute()
    result = run_sweep("quick", out)
    if status := conclude(result, out):
        return status
    table.write_runs(result.runs, out / "study.parquet")  # runs.csv may hold other sweeps too
    print("Rendering the report", file=sys.stderr)
    render(bundled.NOTEBOOKS / "02_simplex.ipynb", out / "report.html", runs_path=str(out / "study.parquet"))
    runs = table.read_runs(out / "study.parquet")
    count = len(agreement(runs).fit.solutions)
    print("The two calibration mixes " + (f"have {count} solutions:" if count > 1 else "give:"))
    for found in (agreement(runs, solution) for solution in range(count)):
        print(
            f"  m₁ = {found.fit.m1:.2f}, m₂ = {found.fit.m2:.2f}: adjusted accuracy is predicted within "
            f"2 points for {found.within:.1%} of {found.scored} other mixes"
        )
    print(f"Report: {out / 'report.html'}")
    return 0
