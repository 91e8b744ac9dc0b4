"""A fixed model as the bytes of model.pkl, which `pickle.load` reads wherever shiftlens is installed."""

import pickle
import sys
from typing import Any

from shiftlens.errors import InputError
from shiftlens.learners import packed, unpacked
from shiftlens.storage import require_version

VERSION = 2


def pickled(model: Any) -> bytes:
    return pickle.dumps(_Parcel(model))


class _Parcel:
    def __init__(self, model: Any) -> None:
        self.definitions, self.model = packed(model)

    def __reduce__(self) -> tuple[Any, ...]:
        has_bytecode = b"_make_function" in self.definitions + self.model
        return opened, (VERSION, _python() if has_bytecode else None, self.definitions, self.model)


def opened(version: int, python: str | None, definitions: bytes, model: bytes) -> Any:
    """Stored models name this function, so it must stay here."""
    require_version("This model", version, VERSION)
    if python not in (None, _python()):  # its bytecode would crash this one
        raise InputError(
            f"This model holds your own code, compiled by Python {python}; load it with that version."
        )
    return unpacked(definitions, model)


def _python() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"
