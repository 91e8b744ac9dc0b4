import re

import pytest

from shiftlens.cli import build_parser, main


def help_of(capsys, *command):
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--help"])
    return capsys.readouterr().out


def test_every_command_is_listed_once_under_a_purpose(capsys):
    sections = re.findall(r"^(\w.*):\n((?:  .*\n)+)", help_of(capsys), re.MULTILINE)
    listed = {title: re.findall(r"^  (\w+) +\w", lines, re.MULTILINE) for title, lines in sections}
    assert listed["improve your own model"][:3] == ["slices", "shortcut", "fix"]
    commands = build_parser()._subparsers._group_actions[0].choices
    assert sorted(name for names in listed.values() for name in names) == sorted(commands)


def test_a_command_has_its_own_usage(capsys):
    assert help_of(capsys, "fix").startswith("usage: shiftlens fix [-h]")


def test_no_command_is_an_error(capsys):
    with pytest.raises(SystemExit, match="2"):
        main([])
    assert "required: COMMAND" in capsys.readouterr().err
