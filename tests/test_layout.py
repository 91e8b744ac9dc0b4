import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

LIB = Path(__file__).parents[1] / "lib"
SHARED = ["errors", "bundled", "storage", "groups", "table"]
WINGS = [
    ["theory", "separability", "comparison", "forecasting", "planning", "forecaster", "views"],
    ["datasets", "diagnosis", "training", "runs"],
]
ON_TOP = ["learners", "remedies", "pilot", "app", "study", "_released", "cli"]
ONLY_IN = {
    "torch": {"training"},
    "panel": {"app"},
    "holoviews": {"views", "app", "study"},
    "papermill": {"runs", "study"},
}
MODULES = {
    ".".join(file.relative_to(LIB).with_suffix("").parts).removesuffix(".__init__"): file
    for file in (LIB / "shiftlens").rglob("*.py")
}


def imports_of(module):
    """Wherever in the file they stand."""
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield name if name in MODULES else node.module


def part_of(module):
    return module.removeprefix("shiftlens.").partition(".")[0]


@pytest.mark.parametrize("part", [*SHARED, *WINGS[0], *WINGS[1], *ON_TOP])
def test_imports_run_one_way(part):
    order = SHARED + next((wing for wing in WINGS if part in wing), WINGS[0] + WINGS[1] + ON_TOP)
    imported = {name for module in MODULES if part_of(module) == part for name in imports_of(module)}
    own = {name for name in imported if name.startswith("shiftlens.")}
    assert own <= set(MODULES), "an old import path"
    assert set(map(part_of, own)) <= set(order[: order.index(part) + 1])
    assert not {name for name in imported if part not in ONLY_IN.get(name.partition(".")[0], {part})}


def test_no_modules_import_each_other_in_a_circle():
    TopologicalSorter({module: set(imports_of(module)) & set(MODULES) for module in MODULES}).prepare()


def test_every_part_of_the_package_has_a_place():
    parts = set(map(part_of, MODULES)) - {"shiftlens"}
    assert parts == {*SHARED, *WINGS[0], *WINGS[1], *ON_TOP}
