"""The default learner: a linear probe on fixed features."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens.datasets import UNUSED, Dataset, Features, Texts
from shiftlens.datasets.base import digest
from shiftlens.datasets.embeddings import FORMAT_VERSION
from shiftlens.groups import Floats, Ints
from shiftlens.pilot.learners import Learner
from shiftlens.pilot.rows import Rows
from shiftlens.pilot.workers import Job
from shiftlens.runs.settings import parse_settings
from shiftlens.storage import replacing
from shiftlens.training import probe, requirements
from shiftlens.training.features import fixed_features
from shiftlens.training.linear import fit_logistic
from shiftlens.training.recipe import NO_ENCODER


def usual_encoder(data: Dataset) -> str:
    if isinstance(data.inputs, Features):
        return "features"
    if isinstance(data.inputs, Texts):
        return "sentence-transformers/all-MiniLM-L6-v2"
    return "pixels" if data.inputs.native_shape else "resnet18"


def width_of(data: Dataset) -> int:
    """The number of given features, or 0 for images and texts."""
    return data.inputs.values.shape[1] if isinstance(data.inputs, Features) else 0


def with_defaults(settings: dict[str, Any], data: Dataset, width: int) -> dict[str, Any]:
    settings = {"method": "linear_probe", "encoder": usual_encoder(data)} | settings
    if settings["method"] == "linear_probe" and width and "l2" not in settings:
        # The probe's default C suits about 500 features. This keeps its prior as wide for any number.
        settings.setdefault("C", min(1.0, float(f"{5 / width:.1g}")))
    return settings


class FixedFeatures:
    """The given features, the pixels or a frozen encoder's features, of the rows that a pilot uses."""

    def __init__(self, settings: dict[str, Any], data: Dataset, out: Path, device: str | None) -> None:
        self.recipe, self.device = parse_settings(settings), device
        requirements.check_encoder(self.recipe, data)
        self._file = out / "rows" / f"features_{digest(self.recipe.encoder_identity(data))}.npz"
        self._last: tuple[Rows, Dataset] | None = None

    def data(self, rows: Rows) -> Dataset:
        """The used rows, with `Features` as their inputs."""
        if self._last is None or self._last[0] is not rows:
            used = rows.used_data()
            values = (
                fixed_features(used, self.recipe)
                if self.recipe.encoder in NO_ENCODER
                else self._encoded(used)
            )
            self._last = rows, replace(used, inputs=Features(values))
        return self._last[1]

    def prepared(self, rows: Rows) -> NDArray:
        """Standardised and projected, as the recipe asks."""
        return probe.prepare(self.data(rows), self.recipe.model_copy(update={"encoder": "features"}))

    def _encoded(self, used: Dataset) -> NDArray:
        """The folder keeps the features by row, so a later round encodes only its new rows."""
        keys, values = np.empty(0, np.int64), []
        if self._file.exists():
            with np.load(self._file) as stored:
                keys, values = stored["keys"], [stored["values"]]
        if len(new := np.flatnonzero(~np.isin(used.row_keys, keys))):
            values.append(fixed_features(used.subset(new), self.recipe, self.device)[np.arange(len(new))])
            keys = np.concatenate([keys, used.row_keys[new]])
            with replacing(self._file) as partial, partial.open("wb") as file:
                np.savez(file, keys=keys, values=np.concatenate(values))
        return np.concatenate(values)[pd.Index(keys).get_indexer(used.row_keys)]


class Probe(Learner):
    weighting = "sample_weight"
    largest = 20_000

    def __init__(self, features: FixedFeatures, data: Dataset) -> None:
        self.features, self.recipe = features, features.recipe
        self.columns = self.recipe.identity(data)

    def job(self, rows: Rows, train: Ints, weights: Floats, seed: int) -> Job:
        features, data, options = self.features.prepared(rows), rows.data, self.recipe.options
        if self.recipe.balance != "none":
            kind = (data.y if self.recipe.balance == "classes" else data.group + 1)[train]
            weights = weights / np.bincount(kind)[kind]
        inputs, evaluated = (features[np.searchsorted(rows.used, part)] for part in (train, rows.evaluated))
        l2 = options["l2"] or 1 / (options["C"] * len(train))
        return partial(_probe, inputs, data.y[train], weights, l2, evaluated, data.class_names)

    def save_for_diagnosis(self, rows: Rows, out: Path, named: bool, source: object) -> None:
        """Given features are saved whole. Of images and texts, only the used ones have been encoded."""
        path = out / (
            f"features_{re.sub(r'[^0-9A-Za-z.]+', '_', self.recipe.encoder)}.npz" if named else "features.npz"
        )
        if self.recipe.encoder == "pixels" or (isinstance(source, str | Path) and _same_file(path, source)):
            return
        data = rows.data if isinstance(rows.data.inputs, Features) else self.features.data(rows)
        kept = np.flatnonzero(data.split != UNUSED)
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(
                file,
                features=cast(Features, data.inputs).values[kept],
                y=np.array(data.class_names)[data.y[kept]],
                a=np.array([*data.attribute_names, ""])[data.a[kept]],  # unknown, -1, is left blank
                split=data.split[kept],
                version=FORMAT_VERSION,
            )


def _same_file(path: Path, other: str | Path) -> bool:
    return path.resolve() == Path(other).expanduser().resolve()


def _probe(
    inputs: NDArray, y: Ints, weights: Floats, l2: float, evaluated: NDArray, classes: tuple
) -> NDArray:
    present, y = np.unique(y, return_inverse=True)
    models = fit_logistic(inputs, y, [np.arange(len(y))], l2=l2, row_weights=[weights])
    return np.array(classes, dtype=object)[present[models.predict(evaluated)[0]]]
