"""The errors that shiftlens raises on purpose."""


class InputError(ValueError):
    """A user's mistake. The message names the cause and the fix, in one or two lines."""


class SolverError(ArithmeticError):
    """A solve that did not converge. The message names its inputs; no last iterate is returned."""
