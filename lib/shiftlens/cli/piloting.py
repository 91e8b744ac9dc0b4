"""`pilot`."""

import argparse
import shlex
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from shiftlens.cli.sweep import conclude

if TYPE_CHECKING:
    from shiftlens.pilot.run import Pilot

_COLUMNS = {
    "label_column": "the class to predict",
    "attribute_column": "the attribute that defines the groups",
    "file_column": "image file names",
    "text_column": "texts",
    "split_column": "train, validation or test (without one, the rows are split 60/20/20)",
}
_CEILING_SIZE = 10  # times the largest run


def register(commands: argparse._SubParsersAction) -> None:
    about = "train small runs on your own data, to DIR/runs.csv"
    pilot = commands.add_parser("pilot", help=about, description=f"{about}. The test split is left alone.")
    pilot.add_argument(
        "data", metavar="DATA", help="an .npz, a table, an image folder with a table, or a dataset's name"
    )
    pilot.add_argument("--out", metavar="DIR", type=Path, required=True)
    for name, meaning in _COLUMNS.items():
        flag = name.replace("_", "-")
        pilot.add_argument(
            f"--{flag}", f"--{flag.removesuffix('-column')}", metavar="NAME", help=f"column of {meaning}"
        )
    pilot.add_argument("--positive-label", metavar="CLASS", help="this class against all the others")
    pilot.add_argument(
        "--encoder", action="append", default=[], help="repeat it to rank several (images: resnet18)"
    )
    pilot.add_argument("--image-size", type=int, help="in pixels (default: 224)")
    pilot.add_argument("--runs", type=int, help="for each encoder (default: 36)")
    pilot.add_argument("--largest", type=int, help="samples in the largest run (default: 4000)")
    pilot.add_argument(
        "--budget", type=float, default=500, help="new samples whose gain is in question (default: 500)"
    )
    pilot.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any setting of a run, such as method=erm",
    )
    pilot.add_argument("--workers", type=int, help="kernels at a time (default: by GPUs, or else by cores)")
    pilot.set_defaults(run=_pilot)


def _pilot(arguments: argparse.Namespace) -> int:
    from shiftlens.groups import checked
    from shiftlens.pilot.run import run_pilot
    from shiftlens.runs.selection import adjust

    checked("--budget", arguments.budget, 1)
    names = [*_COLUMNS, "positive_label", "image_size", "runs", "largest", "workers"]
    given = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    encoders = [name.strip() for names in arguments.encoder for name in names.split(",")]
    [settings] = adjust([{}], where=[], changes=arguments.set)
    pilot = run_pilot(arguments.data, arguments.out, encoders=encoders, **settings | given)
    if status := conclude(pilot.sweep, arguments.out):
        return status
    where = "the validation split" if pilot.evaluated_on == "validation" else "folds of the training split"
    print(f"\n{pilot.groups.reset_index().to_string(index=False)}")
    print(f"Evaluated on {where}; the test split was not scored.")
    _advise(pilot, arguments.budget, arguments.out)
    return 0


def _advise(pilot: "Pilot", budget: float, out: Path) -> None:
    import shiftlens as sl
    from shiftlens.pilot.advice import evaluation_advice, rank_by_ceiling
    from shiftlens.table import counts_of

    have, size = pilot.groups["training"].to_numpy(), _CEILING_SIZE * counts_of(pilot.runs).sum(axis=1).max()
    with warnings.catch_warnings(action="ignore", category=sl.ForecastWarning):
        models = {str(name): sl.calibrate(runs) for name, runs in pilot.runs.groupby("encoder")}
        ranking = rank_by_ceiling(models, size)
        best = ranking.index[0]
        plan = models[best].plan(have, budget)
    print(f"\nCeiling: forecast adjusted accuracy on {size:,.0f} balanced samples, with its 90% interval")
    for encoder, (ceiling, low, high) in ranking.iterrows():
        print(f"  {ceiling:.1%}  ({low:.1%} to {high:.1%})  {encoder}")
    print(f"\n{models[best]}\n\nWith {budget:,.0f} more training samples, well chosen:")
    print(evaluation_advice(plan, pilot.groups["evaluation"]))
    for warning in models[best].warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    command = [
        "shiftlens",
        "plan",
        str(out / "runs.csv"),
        "--have",
        ",".join(map(str, have)),
        "--budget",
        f"{budget:g}",
    ]
    print(f"\nNext: {shlex.join(command + ['--where', f'encoder={best}'] * (len(models) > 1))}")
