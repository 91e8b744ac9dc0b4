"""Programs written against a release keep working."""

import inspect
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest
from released.listing import notebook_parameters

from shiftlens import bundled
from shiftlens._released import spelled_out
from shiftlens.cli import build_parser

HERE = Path(__file__).parent
INSIDE_THE_FIRST_FORECASTER = {  # these were gone by the second release
    "shiftlens.analysis.advice": ["reweighting_warnings"],
    "shiftlens.analysis.learners": ["Learner"],
}


def lines_of(name):
    return [line.split() for file in HERE.glob(f"*/{name}") for line in file.read_text("utf-8").splitlines()]


def require_arguments(function, released):
    signature = inspect.signature(function)
    signature = signature.replace(parameters=[p for p in signature.parameters.values() if p.name != "self"])
    named = [argument for argument in released if "*" not in argument]
    positional = [argument.rstrip("=") for argument in named if not argument.startswith(":")]
    assert list(signature.parameters)[: len(positional)] == positional
    signature.bind_partial(*positional)
    assert {argument.strip(":=") for argument in named} <= set(signature.parameters)
    now = signature.parameters.values()
    required = {p.name for p in now if p.default is p.empty and "VAR" not in p.kind.name}
    assert {name for name in required if not name.startswith("_")} <= {a.lstrip(":") for a in named}
    if any(argument.startswith("**") for argument in released):
        assert any(p.kind is p.VAR_KEYWORD for p in now)


@pytest.mark.parametrize("line", lines_of("names.txt"), ids=lambda line: line[0])
def test_name_keeps_its_path_and_arguments(line):
    (module, name), arguments = line[0].split(":"), line[1:]
    found = reduce(getattr, name.split("."), import_module(module))
    if arguments:
        require_arguments(found, arguments)


@pytest.mark.parametrize("line", lines_of("flags.txt"), ids=lambda line: line[0])
def test_command_keeps_its_flags(line):
    command = build_parser()._subparsers._group_actions[0].choices[line[0]]
    assert set(line[1:]) <= set(command._option_string_actions)


@pytest.mark.parametrize("line", lines_of("flags.txt"), ids=lambda line: line[0])
def test_every_short_form_of_a_flag_keeps_its_meaning(line):
    command, *flags = line
    now = build_parser()._subparsers._group_actions[0].choices[command]._option_string_actions
    for flag in flags:
        for short in (flag[:end] for end in range(3, len(flag))):
            if sum(other.startswith(short) for other in flags) == 1:
                typed = spelled_out([command, f"{short}=1"])[1].removesuffix("=1")
                meanings = [typed] if typed in now else [name for name in now if name.startswith(typed)]
                assert [now[name] for name in meanings] == [now[flag]]


@pytest.mark.parametrize("line", lines_of("paths.txt"), ids=lambda line: line[0])
def test_module_keeps_its_functions_and_classes(line):
    module = import_module(line[0])
    lacking = [name for name in line[1:] if not callable(getattr(module, name, None))]
    assert lacking == INSIDE_THE_FIRST_FORECASTER.get(line[0], [])


@pytest.mark.parametrize("line", lines_of("parameters.txt"), ids=lambda line: line[0])
def test_notebook_keeps_its_parameters(line):
    assert set(line[1:]) <= set(notebook_parameters(bundled.NOTEBOOKS / line[0]))
