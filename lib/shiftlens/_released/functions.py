"""Functions of earlier releases that the package no longer uses, written on those that took their place."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from shiftlens import table
from shiftlens.datasets import columns, labels, reading
from shiftlens.datasets.base import Dataset
from shiftlens.datasets.settings import DataSettings
from shiftlens.diagnosis.inputs import own_logits
from shiftlens.errors import InputError
from shiftlens.groups import BINARY, Floats, Groups, Ints
from shiftlens.study.typical_shifts import ShiftCurve, _curve, split_experiments
from shiftlens.table.columns import group_columns

OUTCOMES = [*table.ACCURACIES, "adjusted_accuracy", "worst_group_accuracy"]


def group_names(n_classes: int = 2, n_attributes: int = 2) -> list[str]:
    return Groups.numbered(n_classes, n_attributes).codes


def group_index(y: ArrayLike, a: ArrayLike, n_attributes: int = 2) -> Ints:
    return Groups.numbered(2, n_attributes).index(y, a)


def per_group(name: str, values: Any) -> Floats:
    return BINARY.numbers(name, values)


def four_numbers(name: str, values: Any) -> Floats:
    if (numbers := per_group(name, np.full(4, values) if np.isscalar(values) else values)).ndim > 1:
        raise InputError(f"{name} needs four numbers; got shape {numbers.shape}.")
    return numbers


def outcomes(probit: Floats) -> Floats:
    accuracy = ndtr(probit)
    return np.concatenate([accuracy, accuracy.mean(-2, keepdims=True), accuracy.min(-2, keepdims=True)], -2)


def forecast_table(counts: Floats, summary: Floats) -> pd.DataFrame:
    whole = counts.astype(np.int64) if (counts % 1 == 0).all() else counts
    names = [name + end for end in ("", "_low", "_high") for name in OUTCOMES]
    return pd.DataFrame(whole, columns=table.COUNTS).join(pd.DataFrame(np.hstack([*summary]), columns=names))


def is_binary(runs: pd.DataFrame) -> pd.Series:
    beyond = set(group_columns(runs, "n", "acc")) - {*table.COUNTS, *table.ACCURACIES}
    return runs[list(beyond)].isna().all(axis=1)


def shift_curves(runs: pd.DataFrame, one_run: bool = True) -> list[ShiftCurve]:
    if len(experiments := list(split_experiments(runs, past=-1).values())) != 1:
        raise InputError(f"These runs hold {len(experiments)} experiments with a typical shift; select one.")
    return [_curve(shift, own, one_run) for shift, own in experiments[0].items()]


def labelled_dataset(
    inputs: Any, table: pd.DataFrame, settings: DataSettings, units: pd.Series | None = None
) -> Dataset:
    return labels.labelled_dataset(inputs, table, columns.columns_of(table, settings), settings, units)


def own_predictions(arrays: Mapping[str, NDArray], data: Dataset) -> Ints:
    return own_logits(arrays, data)[1]


def _table_of(kind: str, settings: DataSettings) -> Dataset:
    return reading.table_file(settings.model_copy(update={"dataset": f"{kind}_table"}))


feature_table, image_table, text_table = (partial(_table_of, kind) for kind in ("feature", "image", "text"))
