"""What every dataset yields: inputs, labels, attributes and splits."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from shiftlens.errors import InputError
from shiftlens.groups import Groups, Ints
from shiftlens.storage import digest

TRAIN, VALIDATION, TEST = 0, 1, 2
UNUSED = -1  # a split
UNKNOWN = -1  # an attribute or a group
PICK, CHOSEN = "shiftlens_pick", "chosen"  # a column, and its value for a row that a model picked


class DataWarning(UserWarning):
    """Something about a user's data that they should know, such as rows or columns that were left out."""

    about = ""  # a topic, for callers that go on to settle it


def notice(message: str, about: str = "") -> None:
    warning = DataWarning(message)
    warning.about = about
    warnings.warn(warning, stacklevel=3)


class Gatherable(Protocol):
    """An array, a memory map, or anything else that builds rows on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Ints, /) -> NDArray: ...


@dataclass(frozen=True, eq=False)
class BuiltOnDemand:
    shape: tuple[int, ...]
    build: Callable[[Ints], NDArray]

    def __getitem__(self, rows: Ints) -> NDArray:
        return self.build(rows)


def _some(values: Gatherable, rows: Ints) -> Gatherable:
    return BuiltOnDemand((len(rows), *values.shape[1:]), lambda chosen: values[rows[chosen]])


@dataclass(frozen=True, eq=False)
class Features:
    """One vector a sample: `values[rows]` is float32 of shape (len(rows), d)."""

    values: Gatherable

    def __len__(self) -> int:
        return self.values.shape[0]

    @cached_property
    def fingerprint(self) -> str:
        blocks = np.split(np.arange(len(self)), range(4096, len(self), 4096))
        return digest([digest(self.values[rows]) for rows in blocks])

    def subset(self, rows: Ints) -> "Features":
        return Features(_some(self.values, rows))


class Images(Protocol):
    """Pictures that can be decoded by row, from files or from memory."""

    def __len__(self) -> int: ...

    @property
    def fingerprint(self) -> str: ...

    @property
    def native_shape(self) -> tuple[int, int, int] | None:
        """Height, width and channels of small images that need no resizing; None for photographs."""

    def pixels(self, side: int | None) -> Gatherable:
        """`[rows]` is uint8 of shape (len(rows), side, side, 3), or of `native_shape` if `side` is None."""


@dataclass(frozen=True, eq=False)
class _SomeImages:
    """A subset of images that cannot make their own."""

    whole: Images
    rows: Ints

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.whole.fingerprint, self.rows)

    @property
    def native_shape(self) -> tuple[int, int, int] | None:
        return self.whole.native_shape

    def pixels(self, side: int | None) -> Gatherable:
        return _some(self.whole.pixels(side), self.rows)


@dataclass(frozen=True, eq=False)
class Texts:
    """One text a sample, or a pair."""

    first: Sequence[str]
    second: Sequence[str] | None = None

    def __len__(self) -> int:
        return len(self.first)

    @cached_property
    def fingerprint(self) -> str:
        return digest(list(self.first), None if self.second is None else list(self.second))

    def subset(self, rows: Ints) -> "Texts":
        return Texts(*([texts[row] for row in rows] for texts in (self.first, self.second) if texts))


@dataclass(frozen=True)
class Columns:
    """What each column of a dataset's `table` is for."""

    label: str = "label"
    attributes: tuple[str, ...] = ()
    features: tuple[str, ...] = ()  # none for images
    split: str | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)  # columns named like identifiers, and why
    doubtful: Mapping[str, str] = field(default_factory=dict)  # features that may be identifiers, and why
    together: str | None = None  # rows that share its value are one unit
    marks: tuple[str, ...] = ()  # the decimal marks of its text, so that new rows are read alike
    percent: tuple[str, ...] = ()  # the columns that it wrote with a % sign


@dataclass(frozen=True, eq=False)
class Dataset:
    """Samples with a class `y`, an attribute value `a` and a `split`, each a number from 0.

    `read_data` also fills in `table`, `columns`, `row_keys` and `input_keys`.
    """

    name: str
    inputs: Features | Images | Texts
    y: Ints
    a: Ints  # UNKNOWN where the data has no attribute label
    split: Ints
    class_names: tuple[str, ...]
    attribute_names: tuple[str, ...]
    grouping: Literal["label_and_attribute", "attribute"] = "label_and_attribute"
    unscored_groups: tuple[int, ...] = ()  # trained on, but left out of every score
    metric: Literal["accuracy", "auc"] = "accuracy"
    unit: Ints | None = None  # rows of one unit, such as a patient or a premise, stay in one split
    # Composed datasets set the order in which each group's training rows are drawn, to reuse parts least.
    draw_order: Callable[[np.random.Generator], list[Ints]] | None = None
    split_given: bool = True  # False if the data came without splits, and was divided 60/20/20
    table: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)  # the user's own rows
    columns: Columns = Columns()
    row_keys: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # know a row again in other data
    skipped: tuple[int, ...] = ()  # the positions in the user's table of rows that have no label
    from_frame: bool = False  # `table` is the user's DataFrame, with its cells as they were
    # Further groups that are only scored, each as a mask of rows. They may overlap.
    overlapping: Mapping[str, NDArray[np.bool_]] | None = None
    # From what a learner reads alone, so equal for copies of a row, and after a change of label or attribute.
    input_keys: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    tags: Ints | None = None  # `a` as it was given, if its blanks have since been guessed

    def __post_init__(self) -> None:
        if "fingerprint" not in dir(self.inputs):  # `hasattr` would compute it
            raise InputError(f"Wrap the inputs of {self.name} in Features, ImageFiles or Texts.")
        ranges = {
            "y": range(len(self.class_names)),
            "a": range(UNKNOWN, len(self.attribute_names)),
            "split": range(UNUSED, TEST + 1),
        }
        for name, allowed in ranges.items():
            values = np.asarray(getattr(self, name))
            if values.shape != (len(self.inputs),):
                raise InputError(
                    f"{self.name} has {len(self.inputs)} inputs, but {name} has shape {values.shape}."
                )
            if (wrong := values[~np.isin(values, allowed)]).size:
                raise InputError(
                    f"In {self.name}, {name} must be a whole number from {allowed.start} to "
                    f"{allowed.stop - 1}; got {wrong[0]}."
                )
            object.__setattr__(self, name, values.astype(np.int64))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the contents, never of a path."""
        return digest(self.inputs.fingerprint, self.y, self.a, self.split)

    @cached_property
    def groups(self) -> Groups:
        return Groups(() if self.grouping == "attribute" else self.class_names, self.attribute_names)

    @cached_property
    def group(self) -> Ints:
        return self.groups.index(self.y, self.a)

    @cached_property
    def train_only(self) -> NDArray[np.bool_]:
        """The rows that are no random draws, so that nothing may be measured on them."""
        if PICK not in self.table:
            return np.zeros(len(self.y), bool)
        return (self.table[PICK].astype(str).str.strip().str.lower() == CHOSEN).to_numpy()

    @property
    def scored_group(self) -> Ints:
        return np.where(np.isin(self.group, self.unscored_groups), UNKNOWN, self.group)

    @property
    def group_names(self) -> list[str]:
        """As column suffixes. `groups.names` are the ones to print."""
        return self.groups.codes

    def in_source(self, rows: Ints) -> Ints:
        """The positions of these rows in the user's whole table."""
        return np.delete(np.arange(len(self.y) + len(self.skipped)), np.array(self.skipped, int))[rows]

    def index_of(self, rows: Ints) -> pd.Index:
        """These rows in the user's own DataFrame, or in the one that pandas would read from their file."""
        return self.table.index[rows] if self.from_frame else pd.Index(self.in_source(rows))

    def rows(self, split: int) -> Ints:
        return np.flatnonzero(self.split == split)

    def subset(self, chosen: ArrayLike) -> "Dataset":
        """These rows (numbers or a mask) as a dataset. Only their image files are read and decoded."""
        rows = np.arange(len(self.y))[np.asarray(chosen)]
        if np.array_equal(rows, np.arange(len(self.y))):
            return self
        inputs: Any = self.inputs
        return replace(
            self,
            inputs=inputs.subset(rows) if hasattr(inputs, "subset") else _SomeImages(inputs, rows),
            y=self.y[rows],
            a=self.a[rows],
            split=self.split[rows],
            unit=None if self.unit is None else self.unit[rows],
            draw_order=None,
            overlapping=self.overlapping and {name: mask[rows] for name, mask in self.overlapping.items()},
            table=self.table.iloc[rows] if len(self.table) else self.table,
            tags=None if self.tags is None else self.tags[rows],
            row_keys=self.row_keys[rows] if len(self.row_keys) else self.row_keys,
            input_keys=self.input_keys[rows] if len(self.input_keys) else self.input_keys,
        )

    def overlap_metrics(self, correct: NDArray, rows: Ints) -> dict[str, float]:
        """The accuracy of each overlapping group in these rows, and the worst. Most datasets have none."""
        members = {name: correct[mask[rows]] for name, mask in (self.overlapping or {}).items()}
        scores = {f"overlap_acc_{name}": float(hits.mean()) for name, hits in members.items() if len(hits)}
        return scores | {"overlap_wga": min(scores.values())} if scores else {}

    def group_counts(self, rows: Ints) -> Ints:
        group = self.group[rows]
        return np.bincount(group[group != UNKNOWN], minlength=len(self.groups))

    @cached_property
    def training_rows_by_group(self) -> list[Ints]:
        """The training rows of each group."""
        rows = self.rows(TRAIN)
        return [rows[self.group[rows] == group] for group in range(len(self.groups))]


def worst_auc(score: NDArray, y: Ints, group: Ints) -> float:
    """The lowest AUC of all negatives against one group of positives. NaN without either."""
    from sklearn.metrics import roc_auc_score

    negative = y == 0
    contests = [negative | (group == g) for g in np.unique(group[~negative & (group != UNKNOWN)])]
    if not contests or not negative.any():
        return np.nan
    return float(min(roc_auc_score(y[rows], score[rows]) for rows in contests))
