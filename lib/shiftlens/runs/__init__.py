"""A run's settings and record, and sweeps of runs through the training notebook. Loads without torch."""

from shiftlens.runs.records import read_records
from shiftlens.runs.settings import RunSettings
from shiftlens.runs.sweep import SweepResult, run_sweep
from shiftlens.runs.sweep_file import Sweep, read_sweep

__all__ = ["RunSettings", "Sweep", "SweepResult", "read_records", "read_sweep", "run_sweep"]
