"""The recorded runs tables on which forecasts are judged. The docs and the app use them as examples."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from shiftlens import bundled, table
from shiftlens.errors import InputError
from shiftlens.groups import Groups

SMALL = 600  # samples; the recorded runs below this calibrate, and those above are forecast


_BIRDS = Groups(("landbird", "waterbird"), ("land", "water"))
_DIGITS = Groups(("3", "5"), ("3 below", "5 below"))


class Setting(NamedTuple):
    title: str
    held_out: bool  # whether it was first scored after the model and its priors were fixed
    groups: Groups | None = None  # for a table that does not name them


SETTINGS = {
    "mnist": Setting("MNIST-concat, linear probe", False, _DIGITS),
    "waterbirds": Setting("Waterbirds, frozen ResNet-18", False, _BIRDS),
    "waterbirds_dinov2": Setting("Waterbirds, frozen DINOv2", True, _BIRDS),
    "multinli": Setting("MultiNLI, frozen MiniLM", True),
    "adult": Setting("Adult census, logistic regression", True),
    "mnist_cnn": Setting("MNIST-concat, small CNN", False, _DIGITS),
    "waterbirds_finetuned": Setting("Waterbirds, fine-tuned ResNet-18", False, _BIRDS),
    "waterbirds_dinov2_tuned": Setting("Waterbirds, DINOv2's last block", False, _BIRDS),
    "waterbirds_last_block": Setting("Waterbirds, ResNet-18's last block", True, _BIRDS),
}
MANY_GROUP_SETTINGS = {
    "digits": Setting("MNIST's 10 digits, logistic regression", False),
    "adult_race_sex": Setting("Adult by race and sex, gradient boosting", False),
    "pacs": Setting("PACS, frozen ResNet-18", False),
    "digits_weighted": Setting("MNIST's 10 digits, logistic regression, with weights", False),
    "adult_weighted": Setting("Adult by race and sex, gradient boosting, with weights", False),
    "pacs_weighted": Setting("PACS, frozen ResNet-18, with weights", False),
    "birds_kernel": Setting("Bird families by background, kernel SVM", False),
    "celeba_forest": Setting("CelebA's hair colours by sex and age, random forest", False),
    "digits_network": Setting("MNIST's digits by stroke, neural network", False),
    "pacs_kernel": Setting("PACS's four animals, kernel SVM", True),
    "occupation_trees": Setting("Adult's occupations by sex, extra trees", True),
    "stroke_kernel": Setting("MNIST's digits by stroke, kernel SVM", True),
    "occupation_boosting": Setting("Adult's occupations by sex, gradient boosting", True),
    "smile_network": Setting("CelebA's smiles by sex and glasses, neural network", True),
}


def recorded_runs(name: str) -> pd.DataFrame:
    """The runs table of one of `SETTINGS` or `MANY_GROUP_SETTINGS`."""
    settings = SETTINGS | MANY_GROUP_SETTINGS
    if name not in settings:
        raise InputError(f"Unknown setting {name!r}; choose from {', '.join(settings)}.")
    runs = table.read_runs(bundled.DATA / "results" / f"forecast_{name}.csv")
    groups = settings[name].groups
    return runs.assign(**table.name_columns(groups)) if groups else runs


def is_pilot(runs: pd.DataFrame, small: float = SMALL) -> np.ndarray:
    return (
        (runs["role"] == "pilot").to_numpy() if "role" in runs else table.counts_of(runs).sum(axis=1) < small
    )


def pilot_runs(name: str) -> pd.DataFrame:
    """The small runs of a recorded setting, which its forecasts are calibrated on."""
    runs = recorded_runs(name)
    return runs[is_pilot(runs)].reset_index(drop=True)
