"""The errors that shiftlens raises on purpose."""

from collections.abc import Collection
from difflib import get_close_matches


class InputError(ValueError):
    """A user's mistake. The message names the cause and the fix, in one or two lines.

    Where the fix depends on where the user is, `python` and `command` each word it, after the `cause`.
    """

    def __init__(self, cause: str = "", *, python: str = "", command: str = "") -> None:
        super().__init__(f"{cause} {python}".rstrip())
        self.cause, self.python, self.command = cause, python, command

    def after(self, context: str) -> "InputError":
        """The same error, with words before it that say where it arose."""
        return InputError(context + self.cause, python=self.python, command=self.command)


class SolverError(ArithmeticError):
    """A solve that did not converge. The message names its inputs; no last iterate is returned."""


def unknown_name(name: object, names: Collection[str], kind: str = "key") -> InputError:
    close = get_close_matches(str(name).lower().replace("-", "_"), names, n=1)
    hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(sorted(names))}."
    return InputError(f"Unknown {kind} {name!r}; {hint}")
