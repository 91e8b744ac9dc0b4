"""The command line. Its modules parse arguments and print; each imports the library only when it runs."""

import argparse
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import NoReturn

from shiftlens.cli import (
    app,
    choosing,
    compare,
    diagnose,
    fixing,
    forecast,
    importing,
    piloting,
    planning,
    report,
    shortcut,
    slicing,
    sweep,
    theory,
)
from shiftlens.errors import InputError, SolverError

COMMANDS = [
    slicing,
    shortcut,
    fixing,
    theory,
    forecast,
    planning,
    piloting,
    choosing,
    importing,
    sweep,
    report,
    compare,
    diagnose,
    app,
]

_PURPOSES = {
    "improve your own model": ["slices", "shortcut", "fix", "pilot", "plan", "choose"],
    "use runs or a model that you already have": ["import", "forecast", "compare", "diagnose"],
    "explore the theory, and repeat the study": ["app", "predict", "estimate", "study", "sweep", "report"],
}

_EXTRAS = {
    "train": "torch torchvision timm papermill nbformat nbconvert ipykernel safetensors",
    "text": "transformers sentencepiece",
    "cluster": "dask distributed",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="shiftlens",
        usage="%(prog)s [-h] [--version] COMMAND ...",
        description="Find and fix the groups that a model fails on, and plan which data to collect.",
        epilog="`shiftlens COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"shiftlens {version('shiftlens')}")
    commands = parser.add_subparsers(
        required=True, metavar="COMMAND", prog="shiftlens", help=argparse.SUPPRESS
    )
    for module in COMMANDS:
        module.register(commands)
    # argparse allows only one list of commands, so that is hidden and its lines are shown in groups.
    lines = {line.dest: line for line in commands._choices_actions}
    for purpose, names in _PURPOSES.items():
        parser.add_argument_group(purpose)._group_actions.extend(lines[name] for name in names)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    warnings.formatwarning = _once_each()
    try:
        return arguments.run(arguments) or 0
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return 141  # as a shell reports it; the command may not have finished
    except InputError as error:
        return _fail(f"{error.cause} {error.command or error.python}".rstrip(), 2)
    except OSError as error:
        return _fail(str(error), 2)
    except SolverError as error:
        return _fail(str(error), 1)
    except ModuleNotFoundError as error:
        for extra, packages in _EXTRAS.items():
            if (error.name or "").partition(".")[0] in packages.split():
                how = f'pip install ".[{extra}]" in the checkout, or add [{extra}] to the wheel or URL'
                return _fail(f"This needs {error.name}, from the {extra} extra. Run {how}.", 2)
        raise
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)


def _once_each() -> Callable[..., str]:
    """Python forgets which warnings it has shown whenever a library changes its filters."""
    shown: set[str] = set()

    def formatted(message: object, *_: object, **__: object) -> str:
        is_new = str(message) not in shown
        shown.add(str(message))
        return f"Warning: {message}\n" if is_new else ""

    return formatted


def _fail(message: str, status: int) -> int:
    print(f"shiftlens: {message}", file=sys.stderr)
    return status
