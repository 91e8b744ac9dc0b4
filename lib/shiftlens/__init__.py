"""Predict how a model trained on skewed data fails by group, and plan which data to collect."""

from shiftlens.errors import InputError
from shiftlens.groups import GROUPS, Mix

__all__ = ["GROUPS", "InputError", "Mix"]
