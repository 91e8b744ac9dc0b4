"""What the commands share that train a user's learner: their flags, their messages and their tables."""

import argparse
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftlens.cli.options import add_json_argument, number, numbers_by_group, path, proportion
from shiftlens.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = {
    "label_column": "the class to predict",
    "attribute_column": "the attribute that makes the groups; several as race,sex, or none",
    "file_column": "image file names",
    "text_column": "texts",
    "split_column": "train, validation or test (without one, some of every group is held out)",
}
# Each setting's metavar, type and help:
_DATA = {
    "feature_columns": ("A,B", str, "the features (default: all other columns)"),
    "ignore_columns": ("A,B", str, "columns that are no features"),
    "keep_columns": ("A,B", str, "features that look like identifiers or time stamps, and are sound"),
    "column_names": ("A,B", str, "for a table with no header row"),
    "missing_values": ("A,B", str, "the spellings that mean unknown, in place of the usual"),
    "tag_sheet": ("FILE", path, "the attribute of some rows, as `shortcut` asks for it"),
    "split_by": ("NAME", str, "rows that share this column's value are held out together, or none"),
    "positive_label": ("CLASS", str, "this class against all the others"),
    "bands": ("AGE=30,50", str, "where to cut numeric attributes; several between semicolons"),
}
_LEARNER = {
    "learner": ("FILE.py:NAME", str, "your estimator or function (default: a linear probe)"),
    "image_size": ("PIXELS", int, "(default: 224)"),
    "workers": ("N", int, "fits at a time (default: by cores; a function or a network, 1)"),
    "scheduler": ("ADDRESS", str, "run on the workers of this Dask scheduler"),
    "device": ("NAME", str, "for our encoders and networks, such as cpu (default: a GPU if there is one)"),
}
_GOAL = {
    "metric": ("wga|aa|recall", str, "what to raise (default: wga)"),
    "min_overall": ("SHARE", proportion, "a floor on overall accuracy"),
    "max_false_positive_rate": ("SHARE", proportion, "the cap, for recall"),
    "mix": ("COUNTS", numbers_by_group, "the groups' shares in use (default: those of the data)"),
    "offsets_by": ("guess|class|attribute", str, "what offsets go by (default: guess)"),
}
_FURTHER_FLAGS = ("keep_copies", "infer_attributes", "learner_id", "random_share")


def add_arguments(parser: argparse.ArgumentParser, goal: bool = False, learner: bool = True) -> None:
    """The flags for the data, the `learner` or else only the encoder, and perhaps the `goal` of a fix."""
    add_json_argument(parser)
    data, model, fix = map(parser.add_argument_group, ("data", "learner", "the goal of the fix"))
    for name, meaning in _COLUMNS.items():
        flags = _flag(name), f"{_flag(name)}-column"
        data.add_argument(*flags, dest=name, metavar="NAME", help=f"column of {meaning}")
    training = _LEARNER if learner else {name: _LEARNER[name] for name in ("image_size", "device")}
    for section, settings in ((data, _DATA), (model, training), (fix, _GOAL if goal else {})):
        for name, (metavar, kind, meaning) in settings.items():
            section.add_argument(_flag(name), metavar=metavar, type=kind, help=meaning)  # type: ignore[arg-type]
    if goal:
        meaning = "spread the tags over the rows that have none (default: if most have none)"
        fix.add_argument("--infer-attributes", action=argparse.BooleanOptionalAction, help=meaning)
    for flag, metavar, meaning in (
        (
            "--encoder",
            "NAME",
            "for images and texts; a pilot ranks several (images: resnet18; with few tags, DINOv2)",
        ),
        ("--plugin", "FILE.py", "a module that registers a method or a dataset"),
        ("--set", "NAME=VALUE", "any setting of a run, such as method=erm"),
    ):
        model.add_argument(flag, action="append", default=[], metavar=metavar, help=meaning)


def settings_of(arguments: argparse.Namespace, *more: str) -> dict[str, Any]:
    """Those flags, and the `more` that are named, as keyword arguments."""
    from shiftlens.runs.plugins import import_plugins
    from shiftlens.runs.sweep import adjust

    import_plugins(arguments.plugin)  # their options may be among the settings
    names = [*_COLUMNS, *_DATA, *_LEARNER, *_GOAL, "infer_attributes", *more]
    given = {name: value for name in names if (value := getattr(arguments, name, None)) is not None}
    given["encoders"] = [name.strip() for names in arguments.encoder for name in names.split(",")]
    [settings] = adjust([{}], where=[], changes=arguments.set)
    return settings | given | {"plugins": arguments.plugin}


def add_score_arguments(parser: argparse.ArgumentParser) -> None:
    meaning = "in place of a learner, the columns of a trained model's scores, or cat=A,dog=B"
    parser.add_argument("--scores", metavar="A,B", type=_score_columns, help=meaning)
    parser.add_argument(
        "--threshold", type=number, help="from which a lone column's class is predicted today"
    )


def _score_columns(typed: str) -> list[str] | dict[str, str]:
    """An argument type."""
    names = [name.strip() for name in typed.split(",")]
    by_class = dict(name.rsplit("=", 1) for name in names if "=" in name)  # a class may be "<=50K"
    return by_class if len(by_class) == len(names) else names


@contextmanager
def reporting(arguments: argparse.Namespace) -> Iterator[None]:
    """Messages name flags in place of settings, and what a learner prints stays out of any JSON."""
    names = {*_COLUMNS, *_DATA, *_GOAL, *_FURTHER_FLAGS}.intersection(vars(arguments)) - {
        "bands",
        "metric",
        "mix",
    }

    def reworded(text: object) -> str:
        return re.sub(rf"\b({'|'.join(names)})\b(?![=.]\w)", lambda found: _flag(found[0]), str(text))

    show = warnings.showwarning
    with warnings.catch_warnings(), redirect_stdout(sys.stderr if arguments.json else sys.stdout):
        warnings.showwarning = lambda message, *rest, **more: show(reworded(message), *rest, **more)  # type: ignore[assignment]
        try:
            yield
        except InputError as error:
            raise InputError(reworded(error.cause), command=error.command) from None


def _flag(setting: str) -> str:
    return "--" + setting.removesuffix("_column").replace("_", "-")


def csv_bytes(table: "pd.DataFrame") -> bytes:
    from shiftlens.table import export_csv

    return export_csv(table).encode()


def refuse_own_input(out: Path, names: Iterable[str], *inputs: str | Path | None) -> None:
    given = {Path(file).expanduser().resolve() for file in inputs if file}
    if given & {(out / name).resolve() for name in names}:
        raise InputError(f"The results would replace a table that you gave in {out}; change --out.")


def file_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Those by which a further file is read as the data is."""
    return {name: settings[name] for name in ("column_names", *_COLUMNS) if name in settings}
