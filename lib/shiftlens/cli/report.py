"""`report`."""

import argparse
from pathlib import Path


def register(commands: argparse._SubParsersAction) -> None:
    about = "run the study's notebooks on the recorded results, and render them to HTML"
    report = commands.add_parser("report", help=about, description=about)
    report.add_argument("--out", metavar="DIR", type=Path, required=True)
    report.set_defaults(run=_report)


def _report(arguments: argparse.Namespace) -> None:
    from shiftlens.study.report import render_study

    print(f"Start reading at {render_study(arguments.out.expanduser().absolute())}")
