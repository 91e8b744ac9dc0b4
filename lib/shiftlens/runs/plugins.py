"""Importing a user's modules, whose methods and datasets register themselves."""

import importlib
import sys
from collections.abc import Iterable
from pathlib import Path

from shiftlens.errors import InputError


def import_plugins(plugins: Iterable[str]) -> None:
    """Each is a module's name or the path of a .py file."""
    for plugin in plugins:
        file = (
            make_importable(Path(plugin).expanduser().resolve(), "plug-in")
            if plugin.endswith(".py")
            else None
        )
        name = file.stem if file else plugin
        try:
            module = importlib.import_module(name)
        except (ImportError, SyntaxError) as error:
            raise InputError(f"Cannot import the plug-in {plugin} ({error}).") from None
        if file and Path(getattr(module, "__file__", None) or "").resolve() != file:
            raise InputError(f"Another module is already called {name}; rename the plug-in {plugin}.")


def make_importable(file: Path, kind: str) -> Path:
    """A user's `file`, once it and the modules beside it can be imported."""
    if not file.is_file():
        raise InputError(f"The {kind} {file} does not exist.")
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    return file
