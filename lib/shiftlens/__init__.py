"""Predict how a model trained on skewed data fails by group, and plan which data to collect."""

from shiftlens.analysis.forecast import Forecaster, ForecastWarning, calibrate
from shiftlens.analysis.offers import Pool
from shiftlens.analysis.plan import Plan
from shiftlens.analysis.separability import Separability, estimate_separability
from shiftlens.errors import InputError, SolverError
from shiftlens.groups import GROUPS, Mix
from shiftlens.table import read_runs, write_runs
from shiftlens.theory.finite import predict_finite
from shiftlens.theory.gaussian import GaussianFeatures, LinearRule
from shiftlens.theory.prediction import Prediction, landscape, predict

__all__ = [
    "GROUPS",
    "ForecastWarning",
    "Forecaster",
    "GaussianFeatures",
    "InputError",
    "LinearRule",
    "Mix",
    "Plan",
    "Pool",
    "Prediction",
    "Separability",
    "SolverError",
    "calibrate",
    "estimate_separability",
    "landscape",
    "predict",
    "predict_finite",
    "read_runs",
    "write_runs",
]
