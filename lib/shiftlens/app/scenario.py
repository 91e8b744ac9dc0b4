"""One visitor's settings on the slider page. Bounds and labels are declared here, once."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import param

from shiftlens.app.parts import ignored
from shiftlens.errors import InputError
from shiftlens.groups import Mix
from shiftlens.separability.published_mixes import presets
from shiftlens.table.numbers import read_number
from shiftlens.theory import against_balanced

FIRST_PRESET = "Waterbirds"
PENALTY = 10.0  # with d = 100, about what a real linear probe behaves like

# What each theory takes, beyond the mix, m₁ and m₂.
FURTHER_SETTINGS = {"unlimited": (), "sample": ("n", "d"), "attribute": ("alpha_pos_2", "alpha_neg_2", "m3")}
_THEORIES: dict[str, Callable[..., against_balanced.AgainstBalanced]] = {
    "unlimited": against_balanced.with_unlimited_data,
    "sample": partial(against_balanced.with_sample, l2=PENALTY),
    "attribute": against_balanced.with_second_attribute,
}


def written(number: float) -> str:
    """As a person would type it: no exponent, and no zeros at the end."""
    return np.format_float_positional(float(number), precision=10, fractional=False, trim="-")


class Settings(param.Parameterized):
    """What controls and links set. `softbounds` is a slider's travel, and `bounds` what may be typed."""

    @property
    def names(self) -> list[str]:
        return [name for name in self.param if name != "name"]

    def values(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def enter(self, name: str, text: str) -> None:
        setattr(self, name, self.parse(name, text))

    def read_query(self, query: Mapping[str, str]) -> list[str]:
        """Apply a link's valid settings, and say what is wrong with the others."""
        problems = []
        for name in filter(query.__contains__, self.names):
            try:
                self.enter(name, query[name])
            except InputError as error:
                problems.append(ignored(str(error)))
        return problems

    def parse(self, name: str, text: float | str) -> float | str:
        """The value that `text`, from a box or a link, gives the setting `name`."""
        parameter = self.param[name]
        if isinstance(parameter, param.Selector):
            if text not in parameter.objects:
                raise InputError(f"{name} must be one of {', '.join(parameter.objects)}; got {text!r:.60}.")
            return text
        symbol = parameter.label.split()[0]
        low, high = parameter.bounds
        is_whole = isinstance(parameter, param.Integer)
        value = read_number(str(text), symbol, "count" if is_whole else "number", most=high)
        if not low <= value <= high:
            limits = f"from {written(low)} to {written(high)}"
            raise InputError(f"{symbol} must be {limits}; got {written(value):.60}.")
        return int(value) if is_whole else value


class Scenario(Settings):
    beta = param.Number(
        0.5, bounds=(1e-6, 1 - 1e-6), softbounds=(0.01, 0.99), label="β  Share of class 1 in the data"
    )
    alpha_pos = param.Number(0.5, bounds=(0, 1), label="α₊  Share of class 1 that has attribute 1")
    alpha_neg = param.Number(0.5, bounds=(0, 1), label="α₋  Share of class 0 that has attribute 0")
    m1 = param.Number(1, bounds=(0.01, 50), label="m₁  How clear the class is")
    m2 = param.Number(1, bounds=(0, 1000), softbounds=(0.01, 1000), label="m₂  How clear the attribute is")

    theory = param.Selector(
        objects={"Unlimited data": "unlimited", "Sample size": "sample", "2nd attribute": "attribute"}
    )
    n = param.Integer(1000, bounds=(10, 10_000_000), softbounds=(10, 1_000_000), label="n  Training samples")
    d = param.Integer(100, bounds=(2, 10_000), label="d  Features of each sample")
    alpha_pos_2 = param.Number(0.8, bounds=(0, 1), label="α₊′  Share of class 1 with 2nd attribute 1")
    alpha_neg_2 = param.Number(0.8, bounds=(0, 1), label="α₋′  Share of class 0 with 2nd attribute 0")
    m3 = param.Number(
        2, bounds=(0, 1000), softbounds=(0.01, 1000), label="m₃  How clear the 2nd attribute is"
    )

    preset = param.Selector(check_on_set=True, allow_None=True)
    metric = param.Selector(objects={"AA": "adjusted_accuracy", "WGA": "worst_group_accuracy"})
    colour = param.Selector(objects={"Theory": "theory", "Measured on MNIST": "measured", "Error": "error"})
    inside = param.Selector(objects={"Whole": "whole", "Cut open": "cut"})

    def __init__(self, **values: Any) -> None:
        super().__init__()
        self.param.preset.objects = list(presets())
        self.start_from(str(self.parse("preset", values.get("preset", FIRST_PRESET))))
        self.param.update(**values)

    @property
    def mix(self) -> Mix:
        return Mix(alpha_pos=self.alpha_pos, alpha_neg=self.alpha_neg, beta=self.beta)

    @property
    def at_preset(self) -> bool:
        settings = presets()[self.preset].settings
        return self.values(*settings) == settings

    def outcome(self) -> against_balanced.AgainstBalanced:
        return _THEORIES[self.theory](self.mix, **self.values("m1", "m2", *FURTHER_SETTINGS[self.theory]))

    def start_from(self, preset: str) -> None:
        self.param.update(preset=preset, **presets()[preset].settings)

    def read_query(self, query: Mapping[str, str]) -> list[str]:
        """On top of the link's preset."""
        if query.get("preset") in presets():
            self.start_from(query["preset"])
        return super().read_query(query)
