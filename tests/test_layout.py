import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

LIB = Path(__file__).parents[1] / "lib"
# Each part imports only those before it.
STUDY = [
    *["errors", "bundled", "storage", "groups", "table"],
    *["theory", "separability", "comparison", "views"],
    *["datasets", "diagnosis", "training", "runs", "study"],
]
YOUR_MODEL = [
    *["learners", "spreading", "fixing", "remedies", "labelling", "shortcuts", "slices"],
    *["forecasting", "planning", "forecaster", "validation", "pilot"],
]
ORDER = [*STUDY, *YOUR_MODEL, "app", "cli"]
ONLY_IN = {
    "torch": {"training"},
    "panel": {"app"},
    "holoviews": {"views", "study", "app"},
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


def imported_by(part):
    return {name for module in MODULES if part_of(module) == part for name in imports_of(module)}


def parts_used_by(part):
    return {part_of(name) for name in imported_by(part) if name.startswith("shiftlens.")}


@pytest.mark.parametrize("part", STUDY)
def test_the_study_never_imports_the_half_for_users_own_models(part):
    assert parts_used_by(part) <= set(STUDY)
    assert "shiftlens" not in imported_by(part)  # whose names reach both halves


@pytest.mark.parametrize("part", ORDER)
def test_imports_run_one_way(part):
    assert parts_used_by(part) <= set(ORDER[: ORDER.index(part) + 1])
    assert not {name for name in imported_by(part) if part not in ONLY_IN.get(name.partition(".")[0], {part})}


def test_no_modules_import_each_other_in_a_circle():
    TopologicalSorter({module: set(imports_of(module)) & set(MODULES) for module in MODULES}).prepare()


def test_every_part_of_the_package_has_a_place():
    parts = set(map(part_of, MODULES)) - {"shiftlens"}
    assert parts == set(ORDER)
