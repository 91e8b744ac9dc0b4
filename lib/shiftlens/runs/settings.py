"""The settings of one run, and the identity that they and the data give it."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Annotated, Any

from pydantic import Field, ValidationError, field_validator

from shiftlens.datasets import MIX_FIELDS, Dataset, DataSettings
from shiftlens.datasets.base import digest
from shiftlens.datasets.registry import loader_of
from shiftlens.errors import InputError, unknown_name
from shiftlens.training import METHODS, Recipe
from shiftlens.training.recipe import option_names

_DATA_FIELDS = [name for name in DataSettings.model_fields if name not in MIX_FIELDS]
_DATA_DEFAULTS = {name: DataSettings.model_fields[name].default for name in _DATA_FIELDS}
# The data's fingerprint says all that matters about these.
_COVERED_BY_FINGERPRINT = {
    *("data_path", "tag_sheet", "fold"),
    *("feature_columns", "ignore_columns", "column_names", "missing_values"),
}
_SYNONYMS = {
    "lr": "learning_rate",
    "weight_decay": "wd",
    "batch_size": "bs",
    "seed": "random_(state|seed)",
    "epochs": "(num|n|max)_epochs",
    "encoder": "model(_name)?|arch|backbone",
    "dataset": "data",
    "out": "out(put)?_?(dir|folder|path)?",
}


class RunSettings(DataSettings, Recipe):
    """Everything that decides a run's numbers, flat: the data and its mix, the recipe, and the seed."""

    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    @field_validator("dataset")
    @classmethod
    def _known_dataset(cls, name: str) -> str:
        loader_of(name)
        return name

    @property
    def is_probe(self) -> bool:
        return self.method == "linear_probe"

    @property
    def data_key(self) -> tuple[Any, ...]:
        """Equal for runs that load the same dataset."""
        return tuple(getattr(self, name) for name in _DATA_FIELDS)

    def describe(self, data: Dataset, notebook_id: str | None = None) -> dict[str, Any]:
        """The columns that identify this run. They name no path, device or number of workers.

        `settings_id` is shared by runs that differ only in mix, seed or cross-validation fold.
        `notebook_id` stands for the code of an edited training notebook.
        """
        changed = {
            name: getattr(self, name)
            for name, default in _DATA_DEFAULTS.items()
            if getattr(self, name) != default and name not in _COVERED_BY_FINGERPRINT
        }
        by_fold = self.evaluate_on == "fold"
        shared = {
            "dataset": self.dataset,
            "evaluate_on": self.evaluate_on,
            **changed,
            "data_id": _id("d", _without_splits(data) if by_fold else data.fingerprint),
            **self.identity(data),
        }
        if callable(loss := METHODS[self.method].loss):
            shared["method_code"] = _source_digest(loss)
        if notebook_id:
            shared["notebook_id"] = notebook_id
        settings_id = _id("s", sorted(shared.items()))
        mix = [getattr(self, name) for name in sorted(MIX_FIELDS)]
        of_run = {"seed": self.seed} | ({"fold": self.fold} if by_fold else {})
        run_id = _id("r", settings_id, data.fingerprint, mix, self.seed)
        return {"run_id": run_id, "settings_id": settings_id, **shared, **of_run}


def _id(letter: str, *parts: Any) -> str:
    """The letter keeps a spreadsheet from reading the hash as a number."""
    return letter + digest(*parts)[:15]


@lru_cache(maxsize=1)
def _without_splits(data: Dataset) -> str:
    return digest(data.inputs.fingerprint, data.y, data.a)


@cache
def _source_digest(loss: Callable[..., Any]) -> str:
    """Any edit to a plug-in's file makes its runs new ones, since the loss may call its neighbours."""
    for source in (inspect.getmodule(loss) or loss, loss):  # a notebook has no file
        with suppress(OSError, TypeError):
            return _id("m", inspect.getsource(source))
    return "unknown"


def setting_names() -> set[str]:
    return {"preset", *RunSettings.model_fields, *option_names()}


def meant_setting(name: str, also: Collection[str] = ()) -> str | None:
    """The setting, or name in `also`, that an unknown name is a slip or another library's word for."""
    key = name.lower()
    names = sorted({*setting_names(), *also})
    synonyms = [meant for meant, pattern in _SYNONYMS.items() if re.fullmatch(pattern, key)]
    shuffled = [meant for meant in names if sorted(meant) == sorted(key)]
    candidates = [*synonyms, *shuffled, *get_close_matches(key, names, 1, cutoff=0.8)]
    return next((meant for meant in candidates if meant in names), None)


def parse_settings(given: Mapping[str, Any]) -> RunSettings:
    """Validated settings, or an `InputError` in one line. None stands for a setting's default."""
    try:
        return RunSettings(**{str(name): value for name, value in given.items() if value is not None})
    except ValidationError as error:
        raise explained(error, setting_names()) from None


def explained(error: ValidationError, names: Collection[str]) -> InputError:
    """The first of pydantic's complaints. `names` are what a misspelt key may have meant."""
    faults = error.errors()
    fault = next((fault for fault in faults if fault["type"] == "extra_forbidden"), faults[0])
    path = [str(part) for part in fault["loc"] if str(part).isidentifier()]
    if fault["type"] == "extra_forbidden":
        if len(path) > 1 and path[-1] in names:
            return InputError(f"{path[-1]} does not belong under {path[0]}; move or rename it.")
        return unknown_name(str(fault["loc"][-1]), names)
    if cause := fault.get("ctx", {}).get("error"):
        return InputError(str(cause))
    got = "" if fault["type"] == "missing" else f"; got {fault['input']!r:.60}"
    return InputError(f"{'.'.join(path)}: {fault['msg']}{got}.")
