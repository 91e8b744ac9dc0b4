"""Import paths, names and flags of earlier releases. They keep working; new code uses what they lead to."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# Each old module, and the modules that now hold its names.
_MOVED = {
    "analysis": "",
    "analysis.advice": "forecasting.advice",
    "analysis.agreement": "separability.agreement",
    "analysis.backtest": "forecasting.backtest",
    "analysis.comparison": "comparison.methods study.method_tables",
    "analysis.comparison_table": "comparison.table",
    "analysis.ensemble": "forecasting.calibration forecasting.binary.ensemble",
    "analysis.evidence": "separability.observations",
    "analysis.feature_learning": "study.feature_learning",
    "analysis.forecast": "forecaster",
    "analysis.learners": "forecasting.binary.priors forecasting.binary.response",
    "analysis.many": "separability.many",
    "analysis.measurements": "forecasting.measurements",
    "analysis.offers": "planning.offers",
    "analysis.outcome": "theory.against_balanced",
    "analysis.pilot": "pilot.advice",
    "analysis.plan": "planning.plan",
    "analysis.planning": "planning.planner",
    "analysis.posterior": "forecasting.binary.posterior",
    "analysis.presets": "separability.published_mixes",
    "analysis.profile": "separability.profile",
    "analysis.search": "planning.search",
    "analysis.separability": "separability.estimate",
    "analysis.typical_shifts": "study.typical_shifts",
    "analysis.validation": "forecasting.recorded study.validation",
    "app.controls": "app.widgets",
    "atomic": "storage",
    "cli.pilot": "cli.piloting",
    "comparison.markup": "comparison.table",
    "datasets.celeba": "datasets._public",
    "datasets.cxr": "datasets._public",
    "datasets.depth": "datasets.images",
    "datasets.fmow": "datasets._public",
    "datasets.keys": "datasets._keys",
    "datasets.metadata": "datasets._public",
    "datasets.metashift": "datasets._public",
    "datasets.own": "datasets.reading",
    "datasets.stored": "datasets.embeddings",
    "datasets.text": "datasets._public",
    "datasets.waterbirds": "datasets._public",
    "groups.accuracy": "groups._scores",
    "pilot.attributes": "_released.learners pilot._rows",
    "pilot.check": "_released.pilots pilot._check",
    "pilot.design": "pilot._rows",
    "pilot.estimators": "_released.learners learners._estimator",
    "pilot.folder": "_released.pilots pilot._folder",
    "pilot.history": "_released.pilots",
    "pilot.identity": "_released.pilots",
    "pilot.learners": "_released.learners learners._base learners._function",
    "pilot.ledger": "_released.pilots pilot._ledger",
    "pilot.mixes": "pilot._rows pilot._history",
    "pilot.notebook": "_released.learners learners._notebook",
    "pilot.predictions": "pilot.importers",
    "pilot.probe": "_released.learners learners._probe",
    "pilot.released": "_released.learners",
    "pilot.request": "_released.learners learners._request",
    "pilot.rounds": "_released.learners pilot._rounds",
    "pilot.rows": "_released.pilots pilot._rows",
    "pilot.scoring": "_released.pilots",
    "pilot.workers": "learners._workers",
    "planning.goal": "planning.objective",
    "planning.money": "planning.offers",
    "planning.page_code": "planning.page",
    "runs.design": "runs.sweep_file",
    "runs.importers": "pilot.importers",
    "runs.pilot": "pilot.run",
    "runs.pilot_mixes": "pilot._rows pilot._history",
    "runs.plan": "runs.schedule",
    "runs.report": "study.report",
    "runs.selection": "runs.sweep",
    "runs.yaml_values": "runs.sweep_file",
    "table.checks": "table.runs",
    "table.editing": "table.adding",
    "table.grouping": "table.columns",
    "table.proportions": "table.numbers",
    "table.rows": "table.files",
    "training.dfr": "diagnosis.dfr",
    "training.diagnosis": "diagnosis.verdict",
    "training.diagnosis_inputs": "diagnosis.inputs",
    "training.l1_fits": "diagnosis.l1_fits",
    "training.mahalanobis": "diagnosis.mahalanobis",
    "training.optimizers": "training.loop",
    "training.tokens": "training.inputs",
    "views.feature_learning": "study.figures.feature_learning",
    "views.last_layer": "study.figures.last_layer",
    "views.many": "study.figures.many",
    "views.method_tables": "study.method_tables",
    "views.methods": "study.figures.methods",
    "views.typical_shifts": "study.figures.typical_shifts",
    "views.validation": "study.figures.validation",
}
_RETIRED = "_released.functions"
# Names that left a module: where each is now, and after a colon its new name, if it has one.
_LEFT: dict[str, dict[str, str]] = {
    **{package: {} for package in ("datasets", "pilot", "runs", "table")},  # only whole modules left these
    "analysis.advice": {"naming": "forecasting.advice:_naming"},
    "analysis.ensemble": {"outcomes": _RETIRED},
    "analysis.evidence": {"Evidence": "separability.observations:Observations"},
    "analysis.measurements": dict.fromkeys(["OUTCOMES", "forecast_table"], _RETIRED),
    "analysis.offers": {"four_numbers": _RETIRED},
    "analysis.outcome": {"Outcome": "theory.against_balanced:AgainstBalanced"},
    "analysis.typical_shifts": {"shift_curves": _RETIRED},
    "app.controls": {"Control": "app.widgets:Slider"},
    "datasets.columns": {
        "encode": "table.categories",
        "labelled_dataset": _RETIRED,
        "own_path": "datasets.own_files",
        "read_own_table": "datasets.own_files",
    },
    "datasets.features": dict.fromkeys(["encoded", "MAX_CATEGORIES", "MAX_ONE_HOT"], "datasets._encoding"),
    "datasets.own": {f"{kind}_table": _RETIRED for kind in ("feature", "image", "text")},
    "groups": dict.fromkeys(["group_index", "group_names", "per_group"], _RETIRED),
    "pilot.elsewhere": {"Elsewhere": "_released.learners"},
    "runs.plan": {
        "Plan": "runs.schedule:Schedule",
        "PlannedRun": "runs.schedule:ScheduledRun",
        "make_plan": "runs.schedule:make_schedule",
    },
    "table.query": {"is_binary": _RETIRED},
    "training.diagnosis_inputs": {"own_predictions": _RETIRED},
    "training.methods": {"register_method": "training.recipe"},
    "training.models": {"save_frozen_features": "training.classifier"},
}
# Short forms that a newer flag would make ambiguous.
_ABBREVIATIONS = {
    "forecast": {"--w": "--where"},
    "plan": {"--m": "--metric", "--c": "--cost", "--co": "--cost"},
    "pilot": {"--split-": "--split-column", "--p": "--positive-label", "--i": "--image-size"}
    | {"--b": "--budget"}
    | {"--learner"[:end]: "--learner" for end in range(4, 9)},
}


def spelled_out(argv: Sequence[str]) -> list[str]:
    flags = _ABBREVIATIONS.get(argv[0], {}) if argv else {}
    parts = (word.partition("=") for word in argv)
    return [flags.get(flag, flag) + equals + value for flag, equals, value in parts]


def _add_names_that_left(module: ModuleType) -> None:
    """Each is imported only when asked for, so they cost nothing and make no import circle."""
    old = module.__name__.removeprefix("shiftlens.")
    left = _LEFT.get(old, {})

    def find(name: str) -> Any:
        if f"{old}.{name}" in _MOVED:
            return import_module(f"{module.__name__}.{name}")
        if name not in left:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        home, _, renamed = left[name].partition(":")
        return getattr(import_module(f"shiftlens.{home}"), renamed or name)

    vars(module)["__getattr__"] = find


class _WithOldNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _add_names_that_left(module)


class _OldPaths:
    """A finder for the modules in the tables above, and the loader of those that no longer have a file."""

    def find_spec(self, name: str, path: Sequence[str] | None, *_: Any) -> ModuleSpec | None:
        package, _dot, old = name.partition(".")
        if package != "shiftlens" or old not in _MOVED | _LEFT:
            return None
        if old in _MOVED:
            return ModuleSpec(name, self, is_package=not _MOVED[old])  # type: ignore[arg-type]
        if (spec := PathFinder.find_spec(name, path)) and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _WithOldNames(name, spec.loader.path)
        return spec

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        names = vars(module)
        for new in _MOVED[module.__name__.removeprefix("shiftlens.")].split():
            names |= vars(import_module(f"shiftlens.{new}")) | names
        _add_names_that_left(module)


sys.meta_path.insert(0, _OldPaths())
