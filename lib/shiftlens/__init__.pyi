from .analysis.forecast import Forecaster, ForecastWarning, calibrate
from .analysis.many import ManySeparability, estimate_many
from .analysis.offers import Pool
from .analysis.plan import Plan
from .analysis.separability import Separability, estimate_separability
from .errors import InputError, SolverError
from .groups import GROUPS, Mix
from .table import read_runs, write_runs
from .theory.finite import predict_finite
from .theory.gaussian import GaussianFeatures, LinearRule
from .theory.many import ManyPrediction, many_shares, predict_many
from .theory.prediction import Prediction, landscape, predict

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
