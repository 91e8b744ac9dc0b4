"""What a plan is asked for."""

from dataclasses import dataclass
from typing import Self

from shiftlens.errors import InputError
from shiftlens.forecasting.calibration import METRICS
from shiftlens.groups import checked

_SHORT_NAMES = dict(zip(("aa", "wga", "overall"), METRICS, strict=True))


@dataclass(frozen=True)
class Goal:
    budget: float | None
    target: float | None
    metric: str  # one of `METRICS`
    min_overall: float | None = None
    confidence: float | None = None

    @classmethod
    def of(
        cls,
        budget: float | None,
        target: float | None,
        metric: str,
        min_overall: float | None = None,
        confidence: float | None = None,
    ) -> Self:
        name = _SHORT_NAMES.get(str(metric).lower(), metric)
        if name not in METRICS:
            raise InputError(f"metric must be wga, aa or overall; got {metric!r}.")
        if (budget is None) == (target is None):
            raise InputError("Give either a budget or a target.")
        if confidence is not None and target is None:
            raise InputError("A confidence is the chance of meeting a target; give a target, not a budget.")
        return cls(
            _optional("budget", budget, 0, 1e15),
            _optional("target (an accuracy, as in 0.85)", target, 0, 1),
            name,
            _optional("min_overall (an accuracy, as in 0.85)", min_overall, 0, 1),
            _optional("confidence", confidence, 0.5, 0.99),
        )

    @property
    def column(self) -> int:
        """The metric's place on a forecast's last axis."""
        return METRICS.index(self.metric) - len(METRICS)


def _optional(name: str, value: float | None, low: float, high: float) -> float | None:
    return None if value is None else float(checked(name, value, low, high))
