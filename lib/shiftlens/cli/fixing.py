"""`fix`."""

import argparse
import warnings
from pathlib import Path
from pickle import PicklingError
from typing import TYPE_CHECKING

import shiftlens as sl
from shiftlens.cli import learning
from shiftlens.cli.learning import score_columns, write_table
from shiftlens.cli.options import path, print_json
from shiftlens.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_TABLES = ("groups.csv", "curve.csv", "predictions.csv")


def register(commands: argparse._SubParsersAction) -> None:
    about = "raise the weak groups' accuracy with the data that you have, and get the model"
    more = "It exits with 1 if a bound cannot be kept. A test split is left alone."
    fix = commands.add_parser("fix", help=about, description=f"{about}. {more}")
    add = fix.add_argument
    add("data", metavar="DATA", help="a table, an .npz, an image folder, or a dataset's name")
    add("--scores", metavar="A,B", type=score_columns, help="in place of a learner: A,B or cat=A,dog=B")
    add("--out", metavar="DIR", type=path, help="for the model, its offsets and the tables")
    add("--predict", metavar="FILE", type=path, help="new rows, to predict into DIR/predictions.csv")
    learning.add_arguments(fix, goal=True)
    fix.set_defaults(run=_fix)


def _fix(arguments: argparse.Namespace) -> int:
    if arguments.predict and not arguments.out:
        raise InputError("--predict needs --out, the folder to write predictions.csv in.")
    given = {Path(file).expanduser().resolve() for file in (arguments.data, arguments.predict) if file}
    if arguments.out and given & {(arguments.out / name).resolve() for name in _TABLES}:
        raise InputError(f"The results would replace a table that you gave in {arguments.out}; change --out.")
    settings = learning.settings_of(arguments, "scores")
    with learning.reporting(arguments):
        new = arguments.predict and learning.new_rows(arguments.predict, settings)
        if arguments.out:  # a fault in either should show before the training
            arguments.out.mkdir(parents=True, exist_ok=True)
        warnings.filterwarnings("ignore", "The goal cannot be met")  # the summary leads with that
        fixed = sl.fix(arguments.data, **settings)
        print(fixed)
        if arguments.out:
            _write(fixed, new, arguments.out)
    if arguments.json:
        print_json(fixed.record())
    return 0 if fixed.met else 1


def _write(fixed: "sl.Fix", new: "pd.DataFrame | None", out: Path) -> None:
    import cloudpickle

    from shiftlens.storage import replacing

    print()
    write_table(fixed.table.reset_index(), out / "groups.csv")
    write_table(fixed.curve, out / "curve.csv")
    for name in ("offsets.json", "model.pkl"):  # an earlier fix's must not pass for this one's
        (out / name).unlink(missing_ok=True)
    if fixed.offsets:
        fixed.offsets.save(out / "offsets.json")
        print(f"Wrote {out / 'offsets.json'}")
    try:
        with replacing(out / "model.pkl") as partial:
            partial.write_bytes(cloudpickle.dumps(fixed.model))
        print(f"Wrote {out / 'model.pkl'}")
    except (TypeError, PicklingError) as error:
        warnings.warn(f"The learner cannot be pickled, so there is no model.pkl: {error}", stacklevel=1)
    if new is not None:
        column = "fixed_prediction" if "prediction" in new else "prediction"
        write_table(new.assign(**{column: fixed.predict(new)}), out / "predictions.csv")
