"""The default learner, a linear probe, and the fixed features that it and estimators train on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from shiftlens.datasets import Dataset, Features, ImageFiles, Texts, as_pandas
from shiftlens.datasets.base import digest
from shiftlens.errors import InputError
from shiftlens.groups import Floats, Ints
from shiftlens.groups.scores import Scores
from shiftlens.learners._base import Learner, Model, Task
from shiftlens.learners._inputs import Reader, encoding_reader
from shiftlens.runs.settings import RunSettings, parse_settings
from shiftlens.storage import write_npz
from shiftlens.training import requirements
from shiftlens.training.features import fixed_features, precision_tag, settled_precision
from shiftlens.training.linear import LinearModels, fit_logistic
from shiftlens.training.probe import _Scaling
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
    """The given features, the pixels or a frozen encoder's features. A row is encoded when first needed.

    `folder` keeps an encoder's features by row key, so that a later round encodes only its new rows.
    """

    def __init__(
        self,
        settings: dict[str, Any],
        data: Dataset,
        folder: Path | None,
        device: str | None,
        missing: tuple[str, ...],
    ) -> None:
        self.recipe = parse_settings(settings)
        self.data = data
        self.device = device
        self.missing = missing
        requirements.check_encoder(self.recipe, data)
        self._file = None
        if folder is not None and self.recipe.encoder not in NO_ENCODER:
            self._file = folder / f"features_{digest(self.recipe.encoder_identity(data))}.npz"
        # Settled once, so that later rounds and new rows are encoded as the first rows were.
        precision = settled_precision(self._file, data, self.recipe, device)
        self._settled = self.recipe.model_copy(update={"precision": precision})
        self._file = self._file and self._file.with_stem(self._file.stem + precision_tag(precision))
        self._keys = pd.Index([], dtype=np.int64)
        self._values = np.empty((0, 0), np.float32)
        self.expect(np.arange(len(data.y)), np.empty(0, np.int64))

    def expect(self, trainable: Ints, asked: Ints) -> None:
        self._trainable = trainable
        self._expected = np.union1d(trainable, asked)
        self._scaled: tuple[_Scaling, NDArray] | None = None

    def values(self, rows: Ints) -> NDArray[np.float32]:
        if isinstance(self.data.inputs, Features):
            return self.data.inputs.values[rows]
        if (self._keys.get_indexer(self.data.row_keys[rows]) < 0).any():
            self._encode(np.union1d(rows, self._expected))
        return self._values[self._keys.get_indexer(self.data.row_keys[rows])]

    def scaled(self, rows: Ints) -> NDArray[np.float32]:
        """Standardised and projected as the recipe asks, alike for every run."""
        scaling, expected = self._scaling()
        if np.isin(rows, self._expected).all():
            return expected[np.searchsorted(self._expected, rows)]
        return scaling.in_place(self.values(rows))

    def reader(self, scaled: bool = False) -> Callable[[Any], NDArray]:
        """For new rows: a table like the data's, with the column `path` for images."""
        scaling = self._scaling()[0] if scaled else None
        if isinstance(self.data.inputs, Features):
            return partial(_then_scaled, encoding_reader(self.data, self.missing), scaling)
        encode = partial(_encoded, *_columns_and_images(self.data), self._settled, self.device)
        return partial(_then_scaled, encode, scaling)

    def _scaling(self) -> tuple[_Scaling, NDArray]:
        if self._scaled is None:
            values = self.values(self._expected)
            scaling = _Scaling.of(values, np.isin(self._expected, self._trainable), self.recipe)
            self._scaled = scaling, scaling.in_place(values)
        return self._scaled

    def _encode(self, rows: Ints) -> None:
        if self._file and self._file.exists() and self._keys.empty:
            with np.load(self._file) as stored:
                self._keys = pd.Index(stored["keys"])
                self._values = stored["values"]
        if not len(new := rows[self._keys.get_indexer(self.data.row_keys[rows]) < 0]):
            return
        values = fixed_features(self.data.subset(new), self._settled, self.device)[np.arange(len(new))]
        self._values = values if self._keys.empty else np.concatenate([self._values, values])
        self._keys = self._keys.append(pd.Index(self.data.row_keys[new]))
        if self._file:
            write_npz(self._file, keys=self._keys.to_numpy(), values=self._values)


def dataset_reader(data: Dataset, missing: tuple[str, ...]) -> Callable[[Any], Dataset]:
    """A function that makes new rows an unlabelled dataset of the same kind as `data`."""
    if isinstance(data.inputs, Features):
        return partial(_unlabelled, encoding_reader(data, missing), None, data.class_names)
    return partial(_unlabelled, *_columns_and_images(data), data.class_names)


def _columns_and_images(data: Dataset) -> tuple[Reader, ImageFiles | None]:
    """The reader of new rows' texts or paths, and for paths how their images are decoded."""
    inputs = data.inputs
    if not isinstance(inputs, Texts | ImageFiles):
        raise InputError(f"The images of {data.name} are no files, so it takes no new rows.")
    columns = Reader(pd.DataFrame(columns=list(data.columns.features) or ["path"], dtype=str), (), blank="")
    if isinstance(inputs, Texts):
        return columns, None
    return columns, replace(inputs, names=(), given_whites=inputs.whites)


def _unlabelled(columns: Reader, images: ImageFiles | None, classes: tuple[str, ...], rows: Any) -> Dataset:
    cells = columns(as_pandas(rows))
    inputs: Features | Texts | ImageFiles
    if columns.form == "encoded":
        inputs = Features(cells)
    elif images is None:
        inputs = Texts(*(column.tolist() for _, column in cells.items()))
    else:
        inputs = replace(images, root=Path(), names=cells.iloc[:, 0].tolist())
    zeros = np.zeros(len(inputs), np.int64)
    return Dataset("the new rows", inputs, zeros, zeros, zeros, classes, ("",))


def _encoded(
    columns: Reader, images: ImageFiles | None, recipe: RunSettings, device: str | None, rows: Any
) -> NDArray:
    data = _unlabelled(columns, images, ("",), rows)
    return fixed_features(data, recipe, device)[np.arange(len(data.y))]


def _then_scaled(read: Callable[[Any], NDArray], scaling: _Scaling | None, rows: Any) -> NDArray:
    return read(rows) if scaling is None else scaling.in_place(read(rows))


class Probe(Learner):
    weighting = "sample_weight"
    largest = 20_000
    has_user_code = False

    def __init__(self, features: FixedFeatures) -> None:
        self.features, self.recipe, self.data = features, features.recipe, features.data
        self.columns = self.recipe.identity(self.data)

    def inputs(self, rows: Ints) -> NDArray:
        return self.features.scaled(rows)

    def reader(self) -> Callable[[Any], NDArray]:
        return self.features.reader(scaled=True)

    def expect(self, trainable: Ints, asked: Ints) -> None:
        self.features.expect(trainable, asked)

    def head(self, model: Any) -> Floats:
        """A trained model's weights on the unscaled features, and a last row of biases, by class."""
        scaling = self.features._scaling()[0]
        linear = model.model
        weights = linear.weights[0].T if scaling.axes is None else scaling.axes @ linear.weights[0].T
        weights = weights / scaling.spread[:, None]
        head = np.zeros((len(weights) + 1, model.n_classes))
        head[-1] = -np.inf  # for a class that it never saw
        head[-1, model.present] = 0
        scored = model.present[-weights.shape[1] :]  # two classes share one score
        head[:, scored] = np.vstack([weights, linear.bias[0] - scaling.centre @ weights])
        return head

    def training(self, task: Task) -> Callable[[], Model]:
        data, options, train, weights = self.data, self.recipe.options, task.train, task.weights
        if self.recipe.balance != "none":
            kind = (data.y if self.recipe.balance == "classes" else data.group + 1)[train]
            weights = weights / np.bincount(kind)[kind]
        l2 = options["l2"] or 1 / (options["C"] * len(train))
        return partial(_fit, self.inputs(train), data.y[train], weights, l2, len(data.class_names))


@dataclass(frozen=True, eq=False)
class _Linear:
    model: LinearModels
    present: Ints  # the classes that it was trained on
    n_classes: int

    def scores(self, inputs: NDArray) -> Scores:
        probabilities = softmax(self.model.logits(inputs)[0].astype(np.float64), axis=1)
        return Scores.of_some_classes(probabilities, self.present, self.n_classes)


def _fit(inputs: NDArray, y: Ints, weights: Floats, l2: float, n_classes: int) -> _Linear:
    present, y = np.unique(y, return_inverse=True)
    model = fit_logistic(inputs, y, [np.arange(len(y))], l2=l2, row_weights=[weights])
    return _Linear(model, present, n_classes)
