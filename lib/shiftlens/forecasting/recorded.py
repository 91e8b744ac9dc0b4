"""The recorded runs tables on which forecasts are judged. The docs and the app use them as examples."""

from typing import NamedTuple

import pandas as pd

from shiftlens import bundled, table
from shiftlens.errors import InputError

SMALL = 600  # samples; the recorded runs below this calibrate, and those above are forecast


class Setting(NamedTuple):
    title: str
    held_out: bool  # whether these features were first scored after the model and its priors were fixed


SETTINGS = {
    "mnist": Setting("MNIST-concat, linear probe", False),
    "waterbirds": Setting("Waterbirds, frozen ResNet-18", False),
    "waterbirds_dinov2": Setting("Waterbirds, frozen DINOv2", True),
    "multinli": Setting("MultiNLI, frozen MiniLM", True),
    "adult": Setting("Adult census, logistic regression", True),
    "mnist_cnn": Setting("MNIST-concat, small CNN", False),
    "waterbirds_finetuned": Setting("Waterbirds, fine-tuned ResNet-18", False),
}


def recorded_runs(name: str) -> pd.DataFrame:
    if name not in SETTINGS:
        raise InputError(f"Unknown setting {name!r}; choose from {', '.join(SETTINGS)}.")
    return table.read_runs(bundled.DATA / "results" / f"forecast_{name}.csv")


def pilot_runs(name: str) -> pd.DataFrame:
    """The small runs of a recorded setting."""
    runs = recorded_runs(name)
    return runs[table.counts_of(runs).sum(axis=1) < SMALL].reset_index(drop=True)
