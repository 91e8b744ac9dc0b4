"""Predict how a model trained on skewed data fails by group, and plan which data to collect."""

from shiftlens.analysis.separability import Separability, estimate_separability
from shiftlens.errors import InputError, SolverError
from shiftlens.groups import GROUPS, Mix
from shiftlens.table import read_runs, write_runs
from shiftlens.theory.gaussian import GaussianFeatures, LinearRule
from shiftlens.theory.prediction import Prediction, landscape, predict

__all__ = [
    "GROUPS",
    "GaussianFeatures",
    "InputError",
    "LinearRule",
    "Mix",
    "Prediction",
    "Separability",
    "SolverError",
    "estimate_separability",
    "landscape",
    "predict",
    "read_runs",
    "write_runs",
]
