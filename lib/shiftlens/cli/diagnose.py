"""`diagnose`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftlens.cli import options
from shiftlens.errors import InputError

if TYPE_CHECKING:
    from shiftlens.diagnosis.verdict import Diagnosis

_FIGURES = {
    "base_wga": "worst-group accuracy",
    "dfr_wga": "  with a new last layer (DFR)",
    "gain": "  gain",
    "dfr_s_wga": "attribute from features (s-WGA)",
    "m1": "separability of the label, m1",
    "m2": "separability of the attribute, m2",
}
_AUCS = {"base_worst_auc": "worst AUC", "dfr_worst_auc": "  with a last layer for AUC"}


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("diagnose", help="are the features the limit, or only the last layer?")
    parser.add_argument(
        "source",
        metavar="RUN_OR_NPZ",
        help="a finished run's folder, or an .npz with features, y, a and optionally split and logits",
    )
    parser.add_argument(
        "--out",
        type=Path,
        help="an .npz file or a folder for the retrained head (default: the current folder)",
    )
    parser.add_argument("--seed", type=int, default=0)
    options.add_json_argument(parser)
    parser.set_defaults(run=_diagnose)


def _diagnose(arguments: argparse.Namespace) -> None:
    from shiftlens.diagnosis.inputs import FEATURES_FILE, features_file
    from shiftlens.diagnosis.verdict import diagnose

    if arguments.seed < 0:
        raise InputError(f"--seed must be at least 0; got {arguments.seed}.")
    source = features_file(arguments.source).resolve()
    head_file = (arguments.out or Path()).expanduser()
    if head_file.suffix != ".npz":
        head_file /= f"{source.parent.name if source.name == FEATURES_FILE else source.stem}_dfr_head.npz"
    if head_file.resolve() == source:
        raise InputError(f"--out would overwrite {source.name}; name another file.")
    head_file.parent.mkdir(parents=True, exist_ok=True)
    result = diagnose(source, arguments.seed)
    result.head.save(head_file, result.class_names)
    if arguments.json:
        options.print_json(_record(result) | {"head": str(head_file)})
    else:
        print(_text(result), f"The retrained head is in {head_file}.", sep="\n")


def _figures(result: "Diagnosis") -> dict[str, str]:
    return _FIGURES | (_AUCS if result.base_worst_auc else {})


def _record(result: "Diagnosis") -> dict[str, Any]:
    record: dict[str, Any] = {}
    for name in _figures(result):
        figure = getattr(result, name)
        record |= {name: figure and figure.value, f"{name}_se": figure and figure.error}
    record |= {name: getattr(result, name) for name in ("limit", "verdict", "notes")}
    record |= {
        "groups": result.group_names,
        "test_counts": result.groups["dfr"].count,
        "dfr_c": result.head.c,
    }
    return record | {f"{name}_group_accuracy": groups.accuracy for name, groups in result.groups.items()}


def _text(result: "Diagnosis") -> str:
    width = max(map(len, [*result.group_names, "group (y, a)"]))
    lines = [result.verdict, "", f"{'group (y, a)':<{width}}  test samples    base     DFR"]
    base, dfr = result.groups["base"], result.groups["dfr"]
    for name, count, before, after in zip(
        result.group_names, dfr.count, base.accuracy, dfr.accuracy, strict=True
    ):
        if count:
            lines.append(f"{name:<{width}} {count:13,} {before:7.1%} {after:7.1%}")
    lines.append("")
    for name, label in _figures(result).items():
        figure = getattr(result, name)
        form = ".2f" if name in ("m1", "m2") else ".1%"
        shown = f"{figure.value:7{form}} ± {figure.error:{form}}" if figure else "needs more groups"
        lines.append(f"{label:<34}{shown}")
    return "\n".join([*lines, "", "± is one standard error.", *result.notes])
