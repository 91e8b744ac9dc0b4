"""Encoders, methods, the training loop and evaluation.

The names here load without torch. `models.build_model`, `loop.train` and `evaluation.evaluate` need it.
"""

# ruff: noqa: F401
from shiftlens.training.methods import METHODS
from shiftlens.training.presets import PRESETS
from shiftlens.training.recipe import Recipe, register_method
