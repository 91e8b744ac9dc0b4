"""Last-layer retraining: are the features the limit, or only the last layer? Needs no torch."""

# ruff: noqa: F401
from shiftlens.diagnosis.verdict import Diagnosis, diagnose
