"""`pilot`."""

import argparse
import re
import shlex
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftlens.cli.options import add_json_argument, number, path, print_json
from shiftlens.cli.sweep import conclude
from shiftlens.errors import InputError

if TYPE_CHECKING:
    from shiftlens.pilot.result import Pilot

_COLUMNS = {
    "label_column": "the class to predict",
    "attribute_column": "the attribute that makes the groups; several as race,sex, or none",
    "file_column": "image file names",
    "text_column": "texts",
    "split_column": "train, validation or test (without one, some of every group is held out)",
}
_OTHERS: dict[str, dict[str, dict[str, Any]]] = {
    "data": {
        "feature_columns": {"metavar": "A,B", "help": "the features (default: all other columns)"},
        "ignore_columns": {"metavar": "A,B", "help": "columns that are no features"},
        "column_names": {"metavar": "A,B", "help": "for a table with no header row"},
        "missing_values": {
            "metavar": "A,B",
            "help": "the spellings that mean unknown, in place of the usual",
        },
        "tag_sheet": {"metavar": "FILE", "type": path, "help": "a table with the attribute of some images"},
        "split_by": {"metavar": "NAME", "help": "rows that share this column's value are held out together"},
        "positive_label": {"metavar": "CLASS", "help": "this class against all the others"},
        "bands": {
            "metavar": "AGE=30,50",
            "help": "where to cut numeric attributes; several between semicolons",
        },
        "keep_copies": {"action": "store_true", "help": "rows that repeat others are separate samples"},
        "infer_attributes": {"action": "store_true", "help": "guess the attribute where it is missing"},
    },
    "learner": {
        "learner": {
            "metavar": "FILE.py:NAME",
            "help": "your estimator or function (default: a linear probe)",
        },
        "learner_id": {"metavar": "NAME", "help": "keep the stored runs of this name, without a comparison"},
        "design_only": {"action": "store_true", "help": "write each run's rows, to train them elsewhere"},
        "image_size": {"type": int, "help": "in pixels (default: 224)"},
        "notebook": {"type": path, "help": "an edited copy of train.ipynb to train with"},
    },
    "runs": {
        "runs": {"type": int, "help": "for each encoder (default: 51; with --fix, 20)"},
        "largest": {
            "type": int,
            "help": "rows in one run (default: 100000; a probe 20000; a network 4000)",
        },
        "workers": {"type": int, "help": "runs at a time (default: by cores or GPUs; a function, 1)"},
        "scheduler": {"metavar": "ADDRESS", "help": "run on the workers of this Dask scheduler"},
        "device": {"help": "for our encoders and networks, such as cpu (default: a GPU if there is one)"},
    },
}


def register(commands: argparse._SubParsersAction) -> None:
    about = "train small runs of your learner on your own data, to DIR/runs.csv"
    more = "Run it again to resume, or on grown data to check a saved plan. A test split is left alone."
    pilot = commands.add_parser("pilot", help=about, description=f"{about}. {more}")
    pilot.add_argument("data", metavar="DATA", help="a table, an .npz, an image folder, or a dataset's name")
    pilot.add_argument("--out", metavar="DIR", type=path, required=True)
    pilot.add_argument(
        "--budget", type=number, default=500, help="new samples whose gain is in question (default: 500)"
    )
    pilot.add_argument(
        "--fix", action="store_true", help="score every run after its fix, to plan what data adds to that"
    )
    add_json_argument(pilot)
    _add_learning_arguments(pilot)
    pilot.set_defaults(run=_pilot)


def _add_learning_arguments(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    """The flags for the data, the learner and where it runs."""
    sections = {title: parser.add_argument_group(title) for title in _OTHERS}
    for name, meaning in _COLUMNS.items():
        flag = f"--{name.replace('_', '-')}"
        sections["data"].add_argument(
            flag.removesuffix("-column"), flag, dest=name, metavar="NAME", help=f"column of {meaning}"
        )
    for title, flags in _OTHERS.items():
        for name, options in flags.items():
            if name not in without:
                sections[title].add_argument(f"--{name.replace('_', '-')}", **options)
    for flag, metavar, meaning in (
        ("--encoder", "NAME", "for images and texts; repeat it to rank several (images: resnet18)"),
        ("--plugin", "FILE.py", "a module that registers a method or a dataset"),
        ("--set", "NAME=VALUE", "any setting of a run, such as method=erm"),
    ):
        sections["learner"].add_argument(flag, action="append", default=[], metavar=metavar, help=meaning)


def _learning_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those flags as keyword arguments."""
    from shiftlens.runs.plugins import import_plugins
    from shiftlens.runs.sweep import adjust

    import_plugins(arguments.plugin)  # their options may be among the settings
    names = [*_COLUMNS, *(name for flags in _OTHERS.values() for name in flags)]
    given = {name: value for name in names if (value := getattr(arguments, name, None)) is not None}
    given["encoders"] = [name.strip() for names in arguments.encoder for name in names.split(",")]
    [settings] = adjust([{}], where=[], changes=arguments.set)
    return settings | given | {"plugins": arguments.plugin}


def _pilot(arguments: argparse.Namespace) -> int:
    from shiftlens.groups import checked
    from shiftlens.pilot.run import run_pilot

    checked("--budget", arguments.budget, 1)
    settings = _learning_settings(arguments)
    # With --json, whatever the user's learner prints must not get into the JSON.
    with _naming_flags(), redirect_stdout(sys.stderr if arguments.json else sys.stdout):
        pilot = run_pilot(arguments.data, arguments.out, fix=arguments.fix, **settings)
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


@contextmanager
def _naming_flags(*more: str) -> Iterator[None]:
    """The readers' errors and warnings name settings, which this command has as flags."""

    def reworded(text: object) -> str:
        names = "|".join(
            name for name in (*_COLUMNS, *_OTHERS["data"], "learner_id", *more) if name != "bands"
        )
        return re.sub(
            rf"\b({names})\b(?![=.]\w)",
            lambda m: "--" + m[0].removesuffix("_column").replace("_", "-"),
            str(text),
        )

    show = warnings.showwarning
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *rest, **more: show(reworded(message), *rest, **more)  # type: ignore[assignment]
        try:
            yield
        except InputError as error:
            raise InputError(reworded(error.cause), command=error.command) from None


def _advise(pilot: "Pilot", budget: float, out: Path) -> None:
    from shiftlens.forecaster import ForecastWarning
    from shiftlens.pilot.advice import evaluation_advice

    with warnings.catch_warnings(action="ignore", category=ForecastWarning):
        plan = pilot.plan(budget)
    size = f"{pilot.ceiling_size:,.0f}"
    print(f"\nCeiling: forecast adjusted accuracy on {size} balanced samples, with its 90% interval")
    for name, (ceiling, low, high) in pilot.ceilings.iterrows():
        print(f"  {ceiling:.1%}  ({low:.1%} to {high:.1%})  {name}")
    print(f"\n{pilot.model}\n\nWith {budget:,.0f} more training samples, at equal costs:\n{plan}")
    if plan.spend:
        print(evaluation_advice(plan, pilot.groups["evaluation"].to_numpy()))
    for warning in pilot.model.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    command = ["shiftlens", "plan", str(out), "--budget", f"{budget:g}", "--save"]
    command += ["--where", f"encoder={pilot.ceilings.index[0]}"] * (len(pilot.models) > 1)
    print(f"\nNext: {shlex.join(command)}")
