"""The settings that choose a dataset, its training mix and what is evaluated."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pandas.api.types import is_list_like
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from shiftlens.errors import InputError
from shiftlens.groups import Mix

MAX_SAMPLES = 50_000_000
_MIX_FORMS = (("counts",), ("alpha_pos", "alpha_neg", "beta"), ("shift", "zeta"))
# These choose training rows and leave the loaded dataset as it is.
MIX_FIELDS = frozenset({"n", "repeats"}.union(*_MIX_FORMS))

Share = Annotated[float, Field(ge=0, le=1)]


class DataSettings(BaseModel):
    """Which data a run reads, and which of its rows it trains and is scored on."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    dataset: str = "mnist_concat"  # a registered name, or "module:function"
    data_path: str | None = None  # by default, looked for under SHIFTLENS_DATA

    # Columns of a user's own table. Left out, they are found by their usual names.
    label_column: str | None = None
    attribute_column: str | None = None  # several with commas between them, or "none"
    split_column: str | None = None
    file_column: str | None = None
    feature_columns: tuple[str, ...] | None = None
    text_column: str | None = None
    text_pair_column: str | None = None
    split_by: str | None = None  # rows that share this column's value stay in one split
    positive_label: str | None = None  # this class against all the others
    ignore_columns: tuple[str, ...] | None = None  # these are no features
    column_names: tuple[str, ...] | None = None  # for a table with no header, or the levels of image folders
    missing_values: tuple[str, ...] | None = None  # what stands for "unknown", besides an empty cell
    tag_sheet: str | None = None  # a table about some files of an image folder, if it is not in that folder
    bands: str | None = None  # where to cut numeric attributes, as in "age=30,50;hours=40"

    # The training mix, in one of three forms. With none, the training split keeps its own mix.
    counts: tuple[NonNegativeInt, ...] | None = None
    alpha_pos: Share | None = None
    alpha_neg: Share | None = None
    beta: Share | None = None
    shift: str | None = None
    zeta: Share | None = None
    n: PositiveInt | None = None  # by default, as many as the data allows without repeats
    repeats: bool = False  # whether a group that is too small may be drawn more than once

    evaluate_on: Literal["test", "validation", "fold"] = "test"
    fold: NonNegativeInt = 0
    folds: Annotated[int, Field(ge=2)] = 5
    test_per_group: PositiveInt | None = None  # pool all splits, then hold out this many of each group
    validation_per_group: NonNegativeInt = 0

    @field_validator("data_path", "tag_sheet", mode="before")
    @classmethod
    def _path_as_text(cls, path: Any) -> str | None:
        return None if path is None else str(path)

    @field_validator("attribute_column", mode="before")
    @classmethod
    def _names_as_text(cls, names: Any) -> Any:
        return (",".join(map(str, names)) or "none") if is_list_like(names) else names

    @field_validator("bands", mode="before")
    @classmethod
    def _bands_as_text(cls, bands: Any) -> Any:
        if not isinstance(bands, Mapping):
            return bands
        if not all(map(is_list_like, bands.values())):
            raise InputError(
                f"bands needs cut points for each column, as in {{'age': [30, 50]}}; got {bands}."
            )
        return ";".join(f"{name}={','.join(map(str, cuts))}" for name, cuts in bands.items())

    @field_validator("feature_columns", "ignore_columns", "column_names", "missing_values", mode="before")
    @classmethod
    def _text_as_names(cls, names: Any) -> Any:
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names

    @model_validator(mode="after")
    def _one_whole_mix(self) -> Self:
        forms = [form for form in _MIX_FORMS if any(getattr(self, name) is not None for name in form)]
        if len(forms) > 1:
            raise InputError(
                f"Give the training mix one way: {' or '.join(map(', '.join, forms))}, not both."
            )
        if missing := [name for form in forms for name in form if getattr(self, name) is None]:
            raise InputError(f"A mix given by {', '.join(forms[0])} also needs {', '.join(missing)}.")
        if self.counts is not None and self.n not in (None, sum(self.counts)):
            raise InputError(f"counts add up to {sum(self.counts)}, but n is {self.n}; leave n out.")
        if (self.n or sum(self.counts or ())) > MAX_SAMPLES:
            raise InputError(f"A training set holds at most {MAX_SAMPLES:,} samples; lower n or counts.")
        self.mix()
        return self

    @model_validator(mode="after")
    def _consistent_evaluation(self) -> Self:
        if self.fold >= self.folds:
            raise InputError(
                f"fold counts from 0, so it must be below folds ({self.folds}); got {self.fold}."
            )
        if self.fold and self.evaluate_on != "fold":
            raise InputError("fold has no effect unless evaluate_on is 'fold'.")
        if self.validation_per_group and self.test_per_group is None:
            raise InputError("validation_per_group also needs test_per_group.")
        return self

    def mix(self) -> Mix | None:
        """The mix, where it is given by shares."""
        if self.shift is not None and self.zeta is not None:
            return Mix.typical(self.shift, self.zeta)
        if self.alpha_pos is not None and self.alpha_neg is not None and self.beta is not None:
            return Mix(alpha_pos=self.alpha_pos, alpha_neg=self.alpha_neg, beta=self.beta)
        return None
