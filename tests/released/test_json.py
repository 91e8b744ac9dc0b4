"""A command's --json keeps every key that it had in release 95fed6b."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from shiftlens import bundled
from shiftlens.cli import main

RELEASE = Path(__file__).with_name("95fed6b")
KEYS = json.loads((RELEASE / "json_keys.json").read_bytes())


def keys_of(value, path=""):
    """Such as `.check.groups[].held`, where `[]` is any item of a list."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from keys_of(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from keys_of(inner, f"{path}[]")


def arguments_of(command):
    words = (word.replace("RESULTS", str(bundled.DATA / "results")) for word in shlex.split(command))
    return [*words, "--json"]


def test_every_command_with_json_is_pinned():
    lines = (line.split() for line in (RELEASE / "flags.txt").read_text("utf-8").splitlines())
    assert {line[0] for line in lines if "--json" in line} == {command.split()[0] for command in KEYS}


@pytest.mark.slow
@pytest.mark.parametrize("command", KEYS)
def test_json_keeps_its_keys(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "release"))
    assert main(arguments_of(command)) == 0
    assert set(KEYS[command]) - set(keys_of(json.loads(capsys.readouterr().out))) == set()
