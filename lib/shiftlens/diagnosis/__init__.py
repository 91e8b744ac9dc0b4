"""Last-layer retraining: are the features the limit, or only the last layer? Needs no torch."""

from shiftlens.diagnosis.verdict import Diagnosis, diagnose

__all__ = ["Diagnosis", "diagnose"]
