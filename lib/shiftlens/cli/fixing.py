"""`fix`."""

import argparse
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from pickle import PicklingError
from typing import TYPE_CHECKING, Any

from shiftlens.cli.options import add_json_argument, path, print_json, proportion
from shiftlens.cli.piloting import _add_learning_arguments, _learning_settings, _naming_flags
from shiftlens.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from shiftlens.remedies._fix import Fix

_TABLES = ("groups.csv", "curve.csv", "predictions.csv")
_GOAL = ("metric", "min_overall", "max_false_positive_rate", "offsets_by")
_ONLY_IN_A_PILOT = (
    "keep_copies",
    "infer_attributes",
    "learner_id",
    "design_only",
    "notebook",
    "runs",
    "largest",
)


def register(commands: argparse._SubParsersAction) -> None:
    about = "raise the weak groups' accuracy with the data that you have, and get the model"
    more = "It exits with 1 if a bound cannot be kept. A test split is left alone."
    fix = commands.add_parser("fix", help=about, description=f"{about}. {more}")
    fix.add_argument("data", metavar="DATA", help="a table, an .npz, an image folder, or a dataset's name")
    for flag, options, meaning in (
        ("--scores", {"metavar": "A,B"}, "in place of a learner, the columns of its scores, or cat=A,dog=B"),
        ("--metric", {"choices": ["wga", "aa", "recall"], "default": "wga"}, "what to raise (default: wga)"),
        ("--min-overall", {"metavar": "SHARE", "type": proportion}, "a floor on overall accuracy"),
        ("--max-false-positive-rate", {"metavar": "SHARE", "type": proportion}, "the cap, for recall"),
        (
            "--offsets-by",
            {"choices": ["guess", "class", "attribute"], "default": "guess"},
            "(default: guess)",
        ),
        ("--out", {"metavar": "DIR", "type": path}, "for the model, its offsets and the tables"),
        ("--predict", {"metavar": "FILE", "type": path}, "new rows, to predict into DIR/predictions.csv"),
    ):
        fix.add_argument(flag, help=meaning, **options)  # type: ignore[arg-type]
    add_json_argument(fix)
    _add_learning_arguments(fix, without=_ONLY_IN_A_PILOT)
    fix.set_defaults(run=_fix)


def _fix(arguments: argparse.Namespace) -> int:
    from shiftlens.remedies._fix import fix

    if arguments.predict and not arguments.out:
        raise InputError("--predict needs --out, the folder to write predictions.csv in.")
    given = {Path(file).expanduser().resolve() for file in (arguments.data, arguments.predict) if file}
    if arguments.out and given & {(arguments.out / name).resolve() for name in _TABLES}:
        raise InputError(f"The results would replace a table that you gave in {arguments.out}; change --out.")
    settings = _settings(arguments) | {name: getattr(arguments, name) for name in _GOAL}
    with _reporting(arguments, *_GOAL[1:]):
        new = arguments.predict and _new_rows(arguments.predict, settings)
        if arguments.out:  # a fault in either should show before the training
            arguments.out.mkdir(parents=True, exist_ok=True)
        warnings.filterwarnings("ignore", "The goal cannot be met")  # the summary leads with that
        fixed = fix(arguments.data, **settings)
        print(fixed)
        if arguments.out:
            _write(fixed, new, arguments.out)
    if arguments.json:
        print_json(fixed.record())
    return 0 if fixed.met else 1


def _settings(arguments: argparse.Namespace) -> dict[str, Any]:
    scores = None if arguments.scores is None else _score_columns(arguments.scores)
    return _learning_settings(arguments) | {"scores": scores}


@contextmanager
def _reporting(arguments: argparse.Namespace, *flags: str) -> Iterator[None]:
    """With --json, whatever the user's learner prints must not get into the JSON."""
    with _naming_flags(*flags), redirect_stdout(sys.stderr if arguments.json else sys.stdout):
        yield


def _score_columns(typed: str) -> list[str] | dict[str, str]:
    names = [name.strip() for name in typed.split(",")]
    by_class = dict(name.rsplit("=", 1) for name in names if "=" in name)  # a class may be "<=50K"
    return by_class if len(by_class) == len(names) else names


def _new_rows(file: Path, settings: dict[str, Any]) -> "pd.DataFrame":
    from shiftlens.datasets import DataSettings
    from shiftlens.datasets.own_files import own_path, read_own_table

    named = {name: settings.get(name) for name in ("column_names", "label_column")}
    reading = DataSettings.model_validate(named | {"data_path": str(file)})
    return read_own_table(own_path(reading), reading)


def _write_table(table: "pd.DataFrame", file: Path) -> None:
    from shiftlens.storage import _write_text
    from shiftlens.table import export_csv

    _write_text(file, export_csv(table))
    print(f"Wrote {file}")


def _write(fixed: "Fix", new: "pd.DataFrame | None", out: Path) -> None:
    import cloudpickle

    from shiftlens.storage import replacing

    print()
    _write_table(fixed.table.reset_index(), out / "groups.csv")
    _write_table(fixed.curve, out / "curve.csv")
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
        _write_table(new.assign(**{column: fixed.predict(new)}), out / "predictions.csv")
