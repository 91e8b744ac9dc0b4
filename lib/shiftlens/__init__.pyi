from .errors import InputError, SolverError
from .fixing.classifier import FixedClassifier
from .fixing.offsets import Offsets
from .fixing.result import Fix, fix
from .forecaster import Forecaster, ForecastWarning, calibrate
from .groups import GROUPS, Groups, Mix
from .labelling.choose import add_labels, choose_rows
from .pilot.result import Pilot
from .pilot.run import run_pilot
from .planning.offers import Pool
from .planning.plan import Plan
from .separability.estimate import Separability, estimate_separability
from .separability.many import ManySeparability, estimate_many
from .shortcuts.find import Shortcut, find_shortcut
from .slices.find import find_slices, slice_attribute
from .table import read_runs, write_runs
from .theory.finite import predict_finite
from .theory.gaussian import GaussianFeatures, LinearRule
from .theory.many import ManyPrediction, many_shares, predict_many
from .theory.prediction import Prediction, landscape, predict

__all__ = [
    "GROUPS",
    "Fix",
    "FixedClassifier",
    "ForecastWarning",
    "Forecaster",
    "GaussianFeatures",
    "Groups",
    "InputError",
    "LinearRule",
    "ManyPrediction",
    "ManySeparability",
    "Mix",
    "Offsets",
    "Pilot",
    "Plan",
    "Pool",
    "Prediction",
    "Separability",
    "Shortcut",
    "SolverError",
    "add_labels",
    "calibrate",
    "choose_rows",
    "estimate_many",
    "estimate_separability",
    "find_shortcut",
    "find_slices",
    "fix",
    "landscape",
    "many_shares",
    "predict",
    "predict_finite",
    "predict_many",
    "read_runs",
    "run_pilot",
    "slice_attribute",
    "write_runs",
]
