"""Importing a user's modules, whose methods and datasets register themselves."""

import importlib
import sys
from collections.abc import Iterable
from pathlib import Path

from shiftlens.errors import InputError


def import_plugins(plugins: Iterable[str]) -> None:
    """Each is a module's name or the path of a .py file."""
    for plugin in plugins:
        name, file = plugin, Path(plugin).expanduser().resolve()
        if plugin.endswith(".py"):
            if not file.is_file():
                raise InputError(f"The plug-in {file} does not exist.")
            name = file.stem
            if str(file.parent) not in sys.path:
                sys.path.append(str(file.parent))
        try:
            module = importlib.import_module(name)
        except (ImportError, SyntaxError) as error:
            raise InputError(f"Cannot import the plug-in {plugin} ({error}).") from None
        if plugin.endswith(".py") and Path(getattr(module, "__file__", None) or "").resolve() != file:
            raise InputError(f"Another module is already called {name}; rename the plug-in {plugin}.")
