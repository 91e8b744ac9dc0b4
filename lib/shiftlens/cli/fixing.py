"""`fix`."""

import argparse
import json
import re
import warnings
from contextlib import suppress
from io import BytesIO
from pickle import PicklingError
from typing import TYPE_CHECKING, Any

import shiftlens as sl
from shiftlens.cli import learning
from shiftlens.cli.learning import csv_bytes
from shiftlens.cli.options import path, print_json
from shiftlens.cli.outputs import Outputs
from shiftlens.errors import InputError

if TYPE_CHECKING:
    from shiftlens.labelling.pool import Unlabelled

_FILES = ("model.pkl", "arrays.npz", "offsets.json", "groups.csv", "curve.csv", "fix.html", "predictions.csv")


def register(commands: argparse._SubParsersAction) -> None:
    about = "raise the weak groups' accuracy with the data that you have, and get the model"
    more = "It exits with 1 if a bound cannot be kept. A test split is left alone."
    fix = commands.add_parser("fix", help=about, description=f"{about}. {more}")
    add = fix.add_argument
    add("data", metavar="DATA", help="a table, an .npz, an image folder, or a dataset's name")
    learning.add_score_arguments(fix)
    add("--out", metavar="DIR", type=path, help="for the model, its offsets and the tables")
    add(
        "--predict", metavar="FILE", type=path, help="new rows or photos, to predict into DIR/predictions.csv"
    )
    add("--evaluate", metavar="FILE", type=path, help="labelled new rows, to measure beside what is expected")
    learning.add_arguments(fix, goal=True)
    fix.set_defaults(run=_fix)


def _fix(arguments: argparse.Namespace) -> int:
    from shiftlens.labelling.pool import read_new_rows

    if arguments.predict and not arguments.out:
        raise InputError("--predict needs --out, the folder to write predictions.csv in.")
    settings = learning.settings_of(arguments, "scores", "threshold")
    new = None
    outputs = None
    with learning.reporting(arguments):
        # A fault in the folder or the new rows should show before the training.
        if arguments.out:
            learning.refuse_own_input(
                arguments.out, _FILES, arguments.data, arguments.predict, arguments.evaluate
            )
            outputs = Outputs(arguments.out, _FILES)
        if arguments.predict:
            new = read_new_rows(arguments.predict, learning.file_settings(settings))
        if arguments.evaluate and not arguments.evaluate.exists():
            raise InputError(f"{arguments.evaluate} does not exist; check the path.")
        warnings.filterwarnings("ignore", "The goal cannot be met")  # the summary leads with that
        fixed = sl.fix(arguments.data, **settings)
        print(re.sub(r"set\smin_overall\sto", "add --min-overall", str(fixed)))
        if outputs:
            print()
            contents = _contents(fixed)
            try:
                if new:
                    contents["predictions.csv"] = _predictions(fixed, new, settings)
            finally:  # new rows that do not fit must not cost the model
                outputs.write(contents)
        if evaluation := arguments.evaluate and fixed.evaluate(arguments.evaluate):
            print(f"\n{evaluation}")
    if arguments.json:
        print_json(fixed.record() | {"evaluation": evaluation and evaluation.record()})
    return 0 if fixed.met else 1


def _contents(fixed: "sl.Fix") -> dict[str, bytes]:
    import numpy as np

    from shiftlens.fixing.saving import pickled

    contents = {"groups.csv": csv_bytes(fixed.table.reset_index()), "curve.csv": csv_bytes(fixed.curve)}
    contents["fix.html"] = fixed.to_html().encode()
    if fixed.offsets:
        contents["offsets.json"] = json.dumps(fixed.offsets.record()).encode()
    with suppress(InputError):  # only some models are plain arrays
        np.savez(file := BytesIO(), **fixed.arrays())
        contents["arrays.npz"] = file.getvalue()
    try:
        contents["model.pkl"] = pickled(fixed.model)
    except (InputError, TypeError, PicklingError) as error:
        warnings.warn(f"The model cannot be pickled, so there is no model.pkl. {error}", stacklevel=1)
    return contents


def _predictions(fixed: "sl.Fix", new: "Unlabelled", settings: dict[str, Any]) -> bytes:
    """Beside the rows' own cells, as they were typed."""
    predicted = fixed.predict(new.to_predict(fixed.takes_images, settings.get("file_column")))
    column = "fixed_prediction" if "prediction" in new.rows else "prediction"
    return csv_bytes(new.rows.drop(columns=list(new.unshown)).assign(**{column: predicted}))
