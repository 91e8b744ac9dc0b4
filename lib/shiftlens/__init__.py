"""Predict how a model trained on skewed data fails by group, and plan which data to collect."""

import lazy_loader

# The public names are in __init__.pyi. Each loads on first use, which spares a command or a training kernel
# the second that Numba, SciPy and pandas take.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
