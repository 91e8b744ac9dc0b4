"""The training notebook: which settings its parameters cell shows, and whether its code was edited."""

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from shiftlens import bundled
from shiftlens.datasets.base import digest
from shiftlens.errors import InputError
from shiftlens.runs.plugins import import_plugins
from shiftlens.runs.records import read_records
from shiftlens.runs.settings import RunSettings, meant_setting, setting_names

OF_THE_EXECUTION = {"variations", "plugins", "out", "device", "resume", "write_table", "provenance"}
# The code of each release's train.ipynb. They train alike, so their runs share ids.
UNEDITED = {"074f8926fce3", "dd2f47621596"}


def read_notebook(path: str | Path | None) -> str:
    """The text of train.ipynb, or of the copy at `path`."""
    path = Path(path or bundled.NOTEBOOKS / "train.ipynb").expanduser()
    try:
        text = path.read_text("utf-8")
        if len(_sources(text, parameters=True)) == 1:
            return text
    except (ValueError, KeyError, TypeError):
        pass
    raise InputError(f"{path} must be a notebook with one cell tagged parameters; start from train.ipynb.")


def code_digest(notebook: str) -> str:
    """Of all the code that a sweep executes, including any parameter that the sweep does not set."""
    (cell,) = _sources(notebook, parameters=True)
    replaced = setting_names() | OF_THE_EXECUTION
    kept_lines = [line for line in _parsed(cell) if not _assigned(line) or set(_assigned(line)) - replaced]
    lines = [ast.get_source_segment(cell, line) for line in kept_lines]
    return digest([*_sources(notebook, parameters=False), *lines])[:12]


def identity_of(notebook: str, out: Path | None) -> str | None:
    """What an edited notebook adds to the ids of its runs. A folder begun without that keeps its ids."""
    code = code_digest(notebook)
    if code in UNEDITED:
        return None
    earlier = read_records(out) if out else ()
    began_without = any(r.get("notebook_code") == code and not r.get("notebook_id") for r in earlier)
    return None if began_without else f"n{code}"


def example_settings(notebook: str) -> set[str]:
    """The settings to which the parameters cell gives a value."""
    (cell,) = _sources(notebook, parameters=True)
    return set(_assigned(*_parsed(cell))) & setting_names()


def parameters_shown(variables: Mapping[str, Any]) -> dict[str, Any]:
    """The variables that the parameters cell and papermill assign, given a notebook's `globals()`.

    A kernel remembers a variable after its line is deleted, so this asks IPython what the cell said when it
    last ran. A setting that a cell has assigned since then counts too.
    """
    import_plugins(variables.get("plugins") or [])
    known = setting_names() | OF_THE_EXECUTION
    names: list[str] = []
    for source in variables.get("In", ()):
        assigned = []
        with suppress(InputError):
            assigned = _assigned(*_parsed(source))
        if source.startswith("# Parameters\n") and names:  # papermill's, below the notebook's own
            names += assigned
        elif len(OF_THE_EXECUTION.intersection(assigned)) > len(OF_THE_EXECUTION) / 2:
            names = assigned
        elif names:
            names += known.intersection(assigned)
    shown = [name for name in dict.fromkeys(names or known) if name in variables and name[0] != "_"]
    for name in (name for name in shown if name not in known):
        if meant := meant_setting(name, also=OF_THE_EXECUTION):
            raise InputError(
                f"{name} is not a setting; did you mean {meant}? If it is a variable of your own, "
                f"call it _{name}."
            )
        print(f"{name} is not a setting, so it has an effect only where your own code uses it.")
    return {name: variables[name] for name in shown if name in known}


def settings_text(runs: list[RunSettings], parameters: Mapping[str, Any]) -> str:
    """What the first run was given, in a line to print."""
    given = {**parameters, **(parameters.get("variations") or [{}])[0]}
    pairs = [
        f"{name}={value!r}" for name, value in given.items() if name in setting_names() and value is not None
    ]
    more = f" This is the first of {len(runs):,} runs." if len(runs) > 1 else ""
    return f"Settings: {', '.join(pairs)}. The others have their defaults.{more}"


def _sources(notebook: str, parameters: bool) -> list[str]:
    cells = [cell for cell in json.loads(notebook)["cells"] if cell["cell_type"] == "code"]
    return [
        "".join(c["source"]) for c in cells if ("parameters" in c["metadata"].get("tags", ())) == parameters
    ]


def _parsed(cell: str) -> list[ast.stmt]:
    try:
        return ast.parse(cell).body
    except SyntaxError as error:
        raise InputError(f"Line {error.lineno} of the parameters cell is not Python: {error.msg}.") from None


def _assigned(*lines: ast.stmt) -> list[str]:
    targets = [
        target
        for line in lines
        if isinstance(line, ast.Assign | ast.AnnAssign)
        for target in (line.targets if isinstance(line, ast.Assign) else [line.target])
    ]
    nodes = [node for target in targets for node in ast.walk(target)]
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
