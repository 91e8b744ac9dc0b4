"""Writes the installed package's names, paths, flags and notebook parameters into a folder, to pin them."""

import ast
import inspect
import json
import re
import sys
from functools import cached_property, reduce
from importlib import import_module
from pathlib import Path

import shiftlens
from shiftlens.cli import build_parser

PACKAGE = Path(shiftlens.__file__).parent
ROOT = Path(__file__).resolve().parents[2]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
MODULES = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in sorted(PACKAGE.rglob("*.py"))
}


def cells_of(notebook):
    return json.loads(notebook.read_bytes())["cells"]


def notebook_parameters(notebook):
    cells = [cell for cell in cells_of(notebook) if "parameters" in cell["metadata"].get("tags", ())]
    nodes = [node for cell in cells for node in ast.walk(ast.parse("".join(cell["source"])))]
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]


def documents():
    """The code and the prose of each page and notebook."""
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("*/README.md")):
        text = page.read_text("utf-8")
        yield re.findall(r"^```py(?:thon)?\n(.*?)^```", text, re.MULTILINE | re.DOTALL), text
    for notebook in NOTEBOOKS:
        sources = [(cell["cell_type"], "".join(cell["source"])) for cell in cells_of(notebook)]
        yield [text for kind, text in sources if kind == "code"], "\n".join(text for _, text in sources)


def promised():
    for module in MODULES:
        yield from (f"{module}.{name}" for name in getattr(import_module(module), "__all__", ()))
    for code, text in documents():
        nodes = [node for block in code for node in ast.walk(ast.parse(re.sub(r"(?m)^[%!].*", "", block)))]
        imported = {"sl": "shiftlens", "shiftlens": "shiftlens"}
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("shiftlens"):
                imported |= {name.asname or name.name: f"{node.module}.{name.name}" for name in node.names}
        yield from imported.values()
        used = [ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)]
        for dotted in used + re.findall(r"`(\w+(?:\.\w+)+)", text):
            first, _, rest = dotted.partition(".")
            if first in imported and re.fullmatch(r"[\w.]+", rest):
                yield f"{imported[first]}.{rest}"


def split(dotted):
    """Its module and its name there, or None if it is a module or a file's name."""
    parts = dotted.split(".")
    end = max(end for end in range(1, len(parts) + 1) if ".".join(parts[:end]) in MODULES)
    module, name = ".".join(parts[:end]), parts[end : end + 1]
    return (module, name[0]) if name and hasattr(import_module(module), name[0]) else None


def arguments(found):
    if not (inspect.isroutine(found) or inspect.isclass(found)) or isinstance(found, cached_property):
        return
    try:
        parameters = inspect.signature(found).parameters.values()
    except ValueError:  # an exception that takes what Python's own take
        return
    marks = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**", "KEYWORD_ONLY": ":"}
    for p in parameters:
        if p.name != "self" and not p.name.startswith("_"):
            yield marks.get(p.kind.name, "") + p.name + "=" * (p.default is not p.empty)


def members(found):
    own = [base for base in getattr(found, "__mro__", ()) if base.__module__.startswith("shiftlens")]
    kinds = (property, cached_property, classmethod, staticmethod, type(members))
    named = (name for base in own for name, value in vars(base).items() if isinstance(value, kinds))
    return [name for name in dict.fromkeys(named) if not name.startswith("_")]


def names():
    for module, name in sorted(set(filter(None, map(split, promised())))):
        home = import_module(module)
        for path in ([name], *([name, member] for member in members(getattr(home, name)))):
            yield [f"{module}:{'.'.join(path)}", *arguments(reduce(getattr, path, home))]


def paths():
    for module, file in MODULES.items():
        body = ast.parse(file.read_bytes()).body
        defined = [
            n.name for n in body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        ]
        if "._" not in module:
            yield [module, *dict.fromkeys(name for name in defined if not name.startswith("_"))]


def flags():
    for name, command in build_parser()._subparsers._group_actions[0].choices.items():
        yield [name, *command._option_string_actions]


def parameters():
    return ([notebook.name, *found] for notebook in NOTEBOOKS if (found := notebook_parameters(notebook)))


if __name__ == "__main__":
    for lines in (names, paths, flags, parameters):
        text = "".join(" ".join(line) + "\n" for line in lines())
        Path(sys.argv[1], f"{lines.__name__}.txt").write_text(text, "utf-8")
