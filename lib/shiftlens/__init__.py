"""Predict how a model trained on skewed data fails by group, and plan which data to collect."""

from shiftlens.analysis.forecast import Forecaster, ForecastWarning, calibrate
from shiftlens.analysis.many import ManySeparability, estimate_many
from shiftlens.analysis.offers import Pool
from shiftlens.analysis.plan import Plan
from shiftlens.analysis.separability import Separability, estimate_separability
from shiftlens.errors import InputError, SolverError
from shiftlens.groups import GROUPS, Mix
from shiftlens.table import read_runs, write_runs
from shiftlens.theory.finite import predict_finite
from shiftlens.theory.gaussian import GaussianFeatures, LinearRule
from shiftlens.theory.many import ManyPrediction, many_shares, predict_many
from shiftlens.theory.prediction import Prediction, landscape, predict

__all__ = [
    "GROUPS",
    "ForecastWarning",
    "Forecaster",
    "GaussianFeatures",
    "InputError",
    "LinearRule",
    "ManyPrediction",
    "ManySeparability",
    "Mix",
    "Plan",
    "Pool",
    "Prediction",
    "Separability",
    "SolverError",
    "calibrate",
    "estimate_many",
    "estimate_separability",
    "landscape",
    "many_shares",
    "predict",
    "predict_finite",
    "predict_many",
    "read_runs",
    "write_runs",
]
