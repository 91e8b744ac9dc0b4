"""Writes reference.md from the signatures and docstrings of the offered names. `make reference` runs it."""

import inspect
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import shiftlens

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """# Reference

`make reference` writes this page from the code. Each entry is the start of a docstring. `help(sl.fix)` prints
the whole of one, which explains the arguments or the result's fields. The names under the first four headings
come from `import shiftlens as sl`.
"""
# The top-level names, by the module that defines them.
TOPICS = {
    "Slices, shortcuts, the fix and choosing rows": ["slices", "shortcuts", "fixing", "labelling"],
    "Pilots, forecasts and plans": ["pilot", "forecaster", "planning"],
    "The theory": ["theory", "separability"],
    "Groups, tables and errors": ["groups", "table", "errors"],
}
MODULES = {
    "app": ["App"],
    "datasets": [
        "read_data",
        "tinted_digits",
        "register_dataset",
        "load",
        "training_rows",
        "Dataset",
        "DataSettings",
        "DataWarning",
    ],
    "diagnosis": ["diagnose", "Diagnosis"],
    "pilot.importers": ["import_run", "append_run"],
    "runs": ["run_sweep", "read_sweep", "read_records", "SweepResult"],
    "training": ["register_method", "Recipe"],
}
# Users make these themselves. The other classes are results, whose constructors would only be noise.
MADE_BY_USERS = {"App", "FixedClassifier", "GaussianFeatures", "Groups", "Mix", "Pool"}
MAIN_METHODS = {
    "Fix": ["predict", "evaluate", "to_html", "arrays"],
    "Shortcut": ["rows_to_tag", "to_html"],
    "FixedClassifier": ["fit"],
    "Offsets": ["apply"],
    "Pilot": ["plan", "scores"],
    "Forecaster": ["forecast", "plan"],
    "Plan": ["to_html"],
    "Separability": ["predict"],
    "GaussianFeatures": ["best_rule"],
    "Mix": ["from_counts", "typical"],
}


def page() -> str:
    by_topic = {part: topic for topic, parts in TOPICS.items() for part in parts}
    sections: dict[str, dict[str, Any]] = {topic: {} for topic in TOPICS}
    for name in shiftlens.__all__:
        value = getattr(shiftlens, name)
        part = value.__module__.split(".")[1] if callable(value) else "groups"
        sections[by_topic[part]][name] = value
    for part, names in MODULES.items():
        module = import_module(f"shiftlens.{part}")
        sections[f"`{module.__name__}`"] = {name: getattr(module, name) for name in names}
    return "\n".join([INTRODUCTION, *(section(title, names) for title, names in sections.items())])


def section(title: str, offered: dict[str, Any]) -> str:
    """Functions come first, then classes, and then the bare names of whatever has no docstring."""
    described = sorted(filter(lambda name: summary(offered[name]), offered), key=str.islower, reverse=True)
    lines = [f"## {title}", ""]
    for name in described:
        lines += entry(name, offered[name])
    if others := [f"`{name}`" for name in offered if name not in described]:
        lines.append(f"- Also {', '.join(others)}.")
    return "\n".join(lines) + "\n"


def entry(name: str, value: Any) -> Iterator[str]:
    is_called = inspect.isfunction(value) or name in MADE_BY_USERS
    yield f"- `{name}{arguments(value) if is_called else ''}`: {summary(value)}"
    for method in MAIN_METHODS.get(name, []):
        yield f"  - `.{method}{arguments(getattr(value, method))}`: {summary(getattr(value, method))}"


def summary(value: Any) -> str:
    """The first paragraph of a docstring that we wrote."""
    if not (inspect.isroutine(value) or inspect.isclass(value)) or not value.__module__.startswith(
        "shiftlens"
    ):
        return ""
    text = inspect.cleandoc(value.__doc__ or "")
    if text.startswith(f"{value.__name__}("):  # a dataclass without one is given its signature
        return ""
    return " ".join(text.partition("\n\n")[0].split())


def arguments(function: Callable[..., Any]) -> str:
    """Without `self` or annotations."""
    given = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in given if p.name != "self"]
    return str(inspect.Signature(plain))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
