"""What a diagnosis starts from: the file, its groups and splits, and the base model's predictions."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from shiftlens.datasets.base import TRAIN, UNKNOWN, VALIDATION, Dataset
from shiftlens.datasets.embeddings import matrix
from shiftlens.datasets.splits import deal
from shiftlens.errors import InputError
from shiftlens.groups import Ints, accuracy_by_group

FEATURES_FILE = "features.npz"
_FAR_BELOW_CHANCE = 0.6  # times the accuracy of guessing
_PROBE_C = (0.001, 0.01, 0.1, 1.0, 10.0)


def features_file(source: str | Path) -> Path:
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist; give a finished run's folder or an .npz file.")
    if path.name in ("record.json", "runs.csv"):
        path = path.parent
    if not path.is_dir():
        return path
    found = list(path.glob(FEATURES_FILE)) or sorted(path.glob(f"runs/*/{FEATURES_FILE}"))
    if not found and (path / "pilot.json").exists():
        raise InputError(
            f"{path} is a pilot without {FEATURES_FILE}, which only our linear probe saves. An estimator or "
            "a function has no last layer that we could retrain: pilot without one, or give an .npz file "
            "with features, y and a. For our networks, give a run's folder under training/."
        )
    if not found:
        raise InputError(
            f"{path} holds no {FEATURES_FILE}. The run is unfinished, or one of many probes fitted together: "
            "finish it or run it alone, or give an .npz file with features, y and a."
        )
    if len(found) > 1:
        raise InputError(f"{path} holds {len(found)} runs; give one by its run_id, as in {found[0].parent}.")
    return found[0]


def groups_of(arrays: Mapping[str, NDArray], data: Dataset) -> tuple[Ints, list[str]]:
    """A run's file names its codes, and says how it groups samples: for FMoW, by the attribute alone."""
    classes, attributes = data.class_names, data.attribute_names
    if {"version", "class_names", "attribute_names"} <= arrays.keys():
        classes = tuple(str(arrays["class_names"][int(code)]) for code in classes)
        attributes = tuple(str(arrays["attribute_names"][int(code)]) for code in attributes)
    if {"version", "group"} <= arrays.keys():
        group = arrays["group"]
        if ((group == arrays["a"]) | (group == UNKNOWN)).all():
            return np.where(group == UNKNOWN, UNKNOWN, data.a), list(attributes)
    return data.group, [f"{y}, {a}" for y in classes for a in attributes]


def three_splits(data: Dataset, group: Ints, given: bool, needs_training: bool) -> Ints:
    """The given splits, with any that is missing carved out of the others."""
    split = data.split.copy()
    stratum = group * len(data.class_names) + data.y
    present = set(split.tolist()) if given else {TRAIN}
    held_out = present - {TRAIN}
    if needs_training and (TRAIN not in present or not held_out):
        warnings.warn("Every group was divided 60/20/20 into training, validation and test.", stacklevel=2)
        return deal(stratum, (0.6, 0.2, 0.2))
    if len(held_out) < 2:
        if given and not held_out:
            raise InputError("The model was trained on every sample here; add validation or test samples.")
        rows = np.isin(split, list(held_out)) if given else np.full(len(split), True)
        warnings.warn("The held-out samples were halved into validation and test.", stacklevel=2)
        split[rows] = VALIDATION + deal(stratum[rows], (0.5, 0.5))
    return split


def own_logits(arrays: Mapping[str, NDArray], data: Dataset) -> tuple[NDArray, Ints]:
    """The model's logits, and the class that they predict for each sample."""
    if arrays["logits"].ndim == 1:
        raise InputError(
            "logits needs a column a class; for one logit z, give numpy.column_stack([0 * z, z])."
        )
    logits = matrix("logits", arrays["logits"])
    classes = data.class_names
    # A class may be absent from these samples, and then only numbered classes can be matched to columns.
    columns = (
        [str(column) for column in range(logits.shape[1])] if logits.shape[1] > len(classes) else classes
    )
    if logits.shape != (len(data.y), len(columns)) or not set(classes) <= set(columns):
        raise InputError(
            f"logits needs shape {len(data.y), len(classes)}, a column a class; got {logits.shape}."
        )
    codes = np.array([classes.index(name) if name in classes else UNKNOWN for name in columns])
    predicted = codes[logits.argmax(axis=1)]
    right = accuracy_by_group(predicted == data.y, data.y).adjusted
    if right < _FAR_BELOW_CHANCE / len(classes) and "version" not in arrays:  # a run's own are in order
        raise InputError(
            f"The logits are right {right:.1%} of the time, far below guessing. "
            f"Put their columns in the order {', '.join(columns):.200}."
        )
    return logits, predicted


def plain_probe(features: NDArray, y: Ints) -> Pipeline:
    """Logistic regression that ignores groups, with the C whose loss is least on a fifth of its samples."""
    if len(np.unique(y)) < 2:
        raise InputError(
            "The training split has one class, so there is no base model; add the model's logits."
        )
    warnings.warn(
        "No logits were given, so the base model is a plain probe on the training split.", stacklevel=2
    )
    scaler = StandardScaler().fit(features)
    features = scaler.transform(features)
    held = deal(y, (0.8, 0.2)) == 1
    model = LogisticRegression(max_iter=1000, warm_start=True)
    best_loss = np.inf
    best_c = 1.0
    for c in _PROBE_C if held.any() else ():
        model.set_params(C=c).fit(features[~held], y[~held])
        loss = log_loss(y[held], model.predict_proba(features[held]), labels=model.classes_)
        if loss >= best_loss:
            break
        best_loss, best_c = loss, c
    return make_pipeline(scaler, model.set_params(C=best_c).fit(features, y))
