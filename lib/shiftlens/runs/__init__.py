"""A run's settings and record, and sweeps of runs through the training notebook. Loads without torch."""

# ruff: noqa: F401
from shiftlens.runs.records import read_records
from shiftlens.runs.settings import RunSettings
from shiftlens.runs.sweep import SweepResult, run_sweep
from shiftlens.runs.sweep_file import Sweep, read_sweep
