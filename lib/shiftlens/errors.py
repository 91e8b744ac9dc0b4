"""The errors that shiftlens raises on purpose."""

from collections.abc import Collection
from difflib import get_close_matches


class InputError(ValueError):
    """A user's mistake. The message names the cause and the fix, in one or two lines."""


class SolverError(ArithmeticError):
    """A solve that did not converge. The message names its inputs; no last iterate is returned."""


def unknown_name(name: object, names: Collection[str], kind: str = "key") -> InputError:
    close = get_close_matches(str(name).lower().replace("-", "_"), names, n=1)
    hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(sorted(names))}."
    return InputError(f"Unknown {kind} {name!r}; {hint}")
