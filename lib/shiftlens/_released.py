"""Import paths of earlier releases. They keep working; new code uses the paths that they lead to."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each old module, and the modules that now hold its names.
_MOVED = {
    "atomic": "storage",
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
    "runs.importers": "pilot.importers",
    "runs.pilot": "pilot.run",
    "runs.pilot_mixes": "pilot.mixes",
    "runs.plan": "runs.schedule",
    "runs.report": "study.report",
    "training.dfr": "diagnosis.dfr",
    "training.diagnosis": "diagnosis.verdict",
    "training.diagnosis_inputs": "diagnosis.inputs",
    "training.l1_fits": "diagnosis.l1_fits",
    "training.mahalanobis": "diagnosis.mahalanobis",
    "views.feature_learning": "study.figures.feature_learning",
    "views.last_layer": "study.figures.last_layer",
    "views.many": "study.figures.many",
    "views.method_tables": "study.method_tables",
    "views.methods": "study.figures.methods",
    "views.typical_shifts": "study.figures.typical_shifts",
    "views.validation": "study.figures.validation",
}
_RENAMED = {
    "analysis.evidence": {"Evidence": "Observations"},
    "analysis.outcome": {"Outcome": "AgainstBalanced"},
    "runs.plan": {"Plan": "Schedule", "PlannedRun": "ScheduledRun", "make_plan": "make_schedule"},
}


class _OldPaths:
    """A finder and a loader. It comes last, so Python asks it only for modules that have no file."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        package, _dot, old = name.partition(".")
        if package != "shiftlens" or old not in _MOVED:
            return None
        return ModuleSpec(name, self, is_package=not _MOVED[old])  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        old, names = module.__name__.removeprefix("shiftlens."), vars(module)
        for new in _MOVED[old].split():
            names |= vars(import_module(f"shiftlens.{new}")) | names
        names |= {was: names[now] for was, now in _RENAMED.get(old, {}).items()}


sys.meta_path.append(_OldPaths())
