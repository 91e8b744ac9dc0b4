import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "lib" / "shiftlens"
SHARED = ["errors", "bundled", "atomic", "groups", "table"]
WINGS = [["theory", "analysis", "views", "app"], ["datasets", "training", "runs"]]
ONLY_IN = {"torch": {"training"}, "panel": {"app"}, "holoviews": {"views", "app"}, "papermill": {"runs"}}


def imports_of(layer):
    files = list((PACKAGE / layer).rglob("*.py")) or [PACKAGE / f"{layer}.py"]
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_text("utf-8")))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", [*SHARED, *WINGS[0], *WINGS[1]])
def test_imports_run_one_way(layer):
    order = SHARED + next((wing for wing in WINGS if layer in wing), [])
    below = tuple(f"shiftlens.{name}." for name in order[: order.index(layer) + 1])
    imported = set(imports_of(layer))
    assert not {
        name for name in imported if name.startswith(("shiftlens", ".")) and not f"{name}.".startswith(below)
    }
    assert not {name for name in imported if layer not in ONLY_IN.get(name.partition(".")[0], {layer})}


def test_every_part_of_the_package_has_a_place():
    parts = {path.stem for path in PACKAGE.iterdir() if not path.name.startswith(("_", "py."))}
    assert parts == {*SHARED, *WINGS[0], *WINGS[1], "cli"}
