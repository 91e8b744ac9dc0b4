"""What an estimator is given of a table: the user's columns as they are, unless it could only refuse them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype
from scipy.sparse import issparse
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import StackingClassifier
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.pipeline import Pipeline

from shiftlens.datasets import Dataset, Encoding, Features, Texts, as_pandas
from shiftlens.datasets.base import notice
from shiftlens.datasets.cell_types import holds_text, marks_of, typed_table
from shiftlens.errors import InputError
from shiftlens.learners._answers import codes_of
from shiftlens.learners._parts import library_of, parameters_of, parts_of, predicts
from shiftlens.table.categories import MISSING, is_missing
from shiftlens.table.files import column_key
from shiftlens.table.numbers import as_text, refuse_cells

Form = Literal["table", "whole table", "column", "array", "encoded", "given"]

ENOUGH_TO_REFUSE = 5  # rows; fewer may all have a new value by chance
_MOST_CATEGORIES = 255  # that histogram boosting takes
_NAMING_COLUMNS = ("cat_features", "text_features", "embedding_features", "categorical_features")
_TAKE_NO_TEXT = {"sklearn", "imblearn", "lightgbm", "xgboost", "catboost"}


@dataclass(frozen=True, eq=False)
class Reader:
    """Gives new rows the columns, types, spellings and form of a learner's training rows."""

    like: pd.DataFrame  # without rows
    missing: tuple[str, ...]  # the spellings that were read as blanks
    form: Form = "table"
    blank: str | None = None  # what a blank text becomes, for a learner that takes none
    encoding: Encoding | None = None
    marks: tuple[str, ...] = ()  # the training file's decimal marks, for new rows that prove none
    known: dict[str, list[Any]] | None = None  # the values of each column of categories
    optional: tuple[str, ...] = ()  # columns that new rows may lack
    complete: tuple[str, ...] = ()  # columns that had no blank
    percent: tuple[str, ...] | None = None  # columns that were written with a % sign

    @classmethod
    def of(cls, table: pd.DataFrame, data: Dataset, missing: tuple[str, ...], **fields: Any) -> Self:
        """For rows like those of `table`, which has some of the columns of `data`."""
        known = {}
        for name in set(table).intersection(data.columns.features + data.columns.attributes):
            if holds_text(table[name]) and isinstance(data.inputs, Features):
                values = table[name].dropna().unique()
                if len(values) <= min(_MOST_CATEGORIES, len(table) / 2):  # more are names, or prose
                    known[name] = list(values)
        columns = data.columns
        complete = tuple(table.columns[table.columns.isin(columns.features) & table.notna().all().to_numpy()])
        reader = cls(table.iloc[:0].copy(), missing, known=known, complete=complete)
        return replace(reader, marks=columns.marks, percent=columns.percent, **fields)

    def __call__(self, rows: Any) -> Any:
        if self.form == "given":  # an array or a sparse matrix, which scikit-learn has checked
            return rows
        rows = as_pandas(rows)
        table = self._columns(rows)
        for name in table.columns.intersection(self.percent or []):
            _require_percent(table[name])
        if names := self._to_convert(table):
            marks = marks_of(rows if isinstance(rows, pd.DataFrame) else table, self.marks)
            table = table.assign(**{name: self._typed(table[name], marks) for name in names})
        blanks = table[list(self.complete)].isna().sum()
        for name, count in blanks[blanks > 0].head(3).items():
            notice(f"{count:,} rows have a blank {name}, which no training row had. pandas reads NA as one.")
        if self.encoding is not None:
            return self.encoding(table)[np.arange(len(table))]
        if self.form == "array":
            return table.to_numpy(np.float32, na_value=np.nan)
        return table.iloc[:, 0] if self.form == "column" else table

    def _columns(self, rows: Any) -> pd.DataFrame:
        names = [name for name in self.like if name not in self.optional]
        if not isinstance(rows, pd.DataFrame):
            rows = pd.DataFrame(rows.toarray() if issparse(rows) else rows)
            if rows.shape[1] != len(names):
                raise InputError(f"The new rows have {rows.shape[1]:,} columns, and need {len(names):,}.")
            return rows.set_axis(names, axis=1)
        rows = respelt_headers(rows, list(self.like))
        if lacking := [name for name in names if name not in rows]:
            raise InputError(
                f"The new rows lack the column {', '.join(lacking):.200}, which the model reads."
            )
        if twice := set(rows.columns[rows.columns.duplicated()]).intersection(self.like):
            raise InputError(f"The new rows have the column {min(twice)!r} twice; rename or remove one.")
        if self.form == "whole table":  # which only the models of release 0.1 have
            return rows
        return rows[[name for name in self.like if name in rows]]

    def _to_convert(self, table: pd.DataFrame) -> list[str]:
        numbers = (set(t.select_dtypes(["number", "bool"])) for t in (table, self.like))
        ready = set.intersection(*numbers)
        return [name for name in self.like if name in table and name not in ready]

    def _respelt(self, cells: pd.Series, known: list[Any]) -> pd.Series:
        """In the training rows' own spelling and type. Values that those lacked are counted aloud."""
        codes, distinct = cells.factorize()
        text = as_text(pd.Series(distinct, dtype=object))
        values = pd.Series(known, dtype=object)
        places = codes_of(text, tuple(as_text(values)))
        is_new = (places < 0) & ~is_missing(text, self.missing or ("",)).to_numpy()
        if unseen := np.append(is_new, False)[codes].sum():
            examples = ", ".join(map(repr, text[is_new][:3]))
            if (places < 0).all() and unseen >= ENOUGH_TO_REFUSE:
                raise InputError(
                    f"No value of {cells.name} is one that the model was trained on. It has {examples:.100}, "
                    f"where those rows had {', '.join(map(repr, as_text(values)[:3])):.100}."
                )
            notice(
                f"{unseen:,} rows have a value of {cells.name} that no training row had, "
                f"such as {examples:.100}."
            )
        if self.encoding is not None or (np.asarray(values[places.clip(0)] == distinct) | (places < 0)).all():
            return cells
        respelt = np.where(places < 0, np.asarray(distinct, object), values.to_numpy()[places])
        return pd.Series(np.array([*respelt, None], object)[codes], cells.index, name=cells.name)

    def _typed(self, cells: pd.Series, marks: tuple[str, ...]) -> pd.Series:
        kind = self.like[cells.name].dtype
        if known := (self.known or {}).get(str(cells.name)):
            cells = self._respelt(cells, known)
        if isinstance(kind, pd.CategoricalDtype) and not isinstance(kind.categories.dtype, pd.StringDtype):
            return cells.where(cells.isin(kind.categories)).astype(kind)
        if isinstance(kind, pd.StringDtype | pd.CategoricalDtype):
            if self.missing:
                cells = as_text(cells).pipe(lambda text: text.mask(is_missing(text, self.missing)))
            if self.blank is not None:
                return cells.astype(object).fillna(self.blank).astype(str)
            if isinstance(kind, pd.CategoricalDtype):
                cells = cells.where(cells.isin(kind.categories))
            return cells.astype(kind)
        if kind.kind == "M":
            zone = getattr(kind, "tz", None)
            has_zones = zone is not None and as_text(cells).str.contains(r"(?:Z|[+-]\d\d:?\d\d)$").any()
            dates = pd.to_datetime(cells, errors="coerce", format="ISO8601", utc=has_zones)
            if zone is not None:
                dates = dates.dt.tz_convert(zone) if has_zones else dates.dt.tz_localize(zone, "NaT", "NaT")
            refuse_cells(cells, dates.isna() & (as_text(cells) != ""), "is not a date such as 2024-12-31")
            return dates
        if kind.kind == "O" and self.encoding is None:
            return cells
        if self.percent is not None and cells.name not in self.percent:
            refuse_cells(
                cells, as_text(cells).str.endswith("%"), "has a % sign, and the training rows had none"
            )
        typed = typed_table(cells.to_frame(), self.missing or ("",), [str(cells.name)], marks).iloc[:, 0]
        if holds_text(typed):
            numbers = pd.to_numeric(typed, errors="coerce")
            refuse_cells(typed, typed.notna() & numbers.isna(), "is not a number, as in the training rows")
            return numbers.astype(float)
        if kind.kind in "iu" and typed.dtype.kind == "f" and holds_text(cells):
            has_fraction = typed % 1 > 0
            if as_text(cells)[has_fraction].str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}").all():
                refuse_cells(cells, has_fraction, "may be thousands; write it without a separator")
        return typed


def encoding_reader(data: Dataset, missing: tuple[str, ...]) -> Reader:
    """For learners that get `data.inputs`."""
    names = list(data.columns.features)
    typed = typed_table(data.table[names], missing, names)
    encoding = Encoding.of(typed)
    return Reader.of(typed, data, missing, form="encoded", encoding=encoding, known=encoding.known)


def _require_percent(cells: pd.Series) -> None:
    """A spreadsheet stores 55% as 0.55."""
    bare = pd.to_numeric(cells, errors="coerce").abs()
    if bare.max() <= 1:
        refuse_cells(
            cells,
            (bare > 0) & (bare < 1),
            "may be a share, and the training rows had percent. Write a % sign",
        )


def respelt_headers(rows: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """With these `names` for the headers that differ from them only in letter case or spaces."""
    if not all(isinstance(name, str) for name in rows.columns.tolist()):
        rows = rows.rename(columns=str)
    if not (lacking := {column_key(name): name for name in names if name not in rows}):
        return rows
    return rows.rename(columns=lambda name: name if name in names else lacking.get(column_key(name), name))


def chosen_columns(estimator: Any, kind: Any = object) -> list[Any]:
    """The names, positions and slices by which any part of the estimator picks columns."""
    found = []
    for part in parts_of(estimator):
        if isinstance(part, ColumnTransformer):
            found += [[chosen] if isinstance(chosen, str) else chosen for *_, chosen in part.transformers]
        else:  # a word, such as "from_dtype", names no column here
            values = (parameters_of(part).get(name) for name in _NAMING_COLUMNS)
            found += [value for value in values if is_list_like(value)]
    each = (column for chosen in found for column in (chosen if is_list_like(chosen) else [chosen]))
    return [column for column in each if isinstance(column, kind)]


def columns_for(estimator: Any, data: Dataset) -> list[str]:
    """The features, and any other column that the estimator names."""
    named = set(chosen_columns(estimator, str))
    features = list(data.columns.features)
    named -= {*features, data.columns.label}
    read = named.union(features)
    wanted = [name for name in data.table if name in read]
    others = [name for name in wanted if name in named]
    in_table_order = [name for name in wanted if name not in others] == features
    return wanted if in_table_order else features + others


def shifted_positions(estimator: Any, data: Dataset, given: list[str]) -> str | None:
    """A doubt, if the estimator picks a column by a position that means another in the user's table."""
    theirs = [name for name in data.table if name != data.columns.label]
    for chosen in chosen_columns(estimator):
        is_position = isinstance(chosen, int | np.integer) and not isinstance(chosen, bool)
        if is_position or (isinstance(chosen, slice) and not isinstance(chosen.start or chosen.stop, str)):
            place = slice(chosen, chosen + 1 or None) if is_position else chosen
            if given[place] != theirs[place]:
                return (
                    f"The learner picks columns by position, and gets only {', '.join(given):.200}. So it "
                    f"takes {', '.join(given[place]) or 'none':.80}, where your table has "
                    f"{', '.join(theirs[place]):.80}. Pick by name, or list its columns in feature_columns."
                )
    return None


def reader_for(estimator: Any, data: Dataset, missing: tuple[str, ...], from_arrays: bool) -> Reader:
    table = data.table[columns_for(estimator, data)]
    as_is = Reader.of(table, data, missing)
    parts = parts_of(estimator)
    libraries = {library_of(part) for part in parts}
    picks = bool(chosen_columns(estimator, str))
    others = [name for name, kind in table.dtypes.items() if not is_numeric_dtype(kind)]
    if table.shape[1] == 1 and not picks and (isinstance(data.inputs, Texts) or _vectorizes(estimator)):
        return replace(as_is, form="column", blank="")
    if from_arrays and not picks:
        return replace(as_is, form="array")
    transforms = any(_prepares(part) for part in parts)
    if transforms or isinstance(data.inputs, Texts):
        return replace(as_is, form="array") if "skorch" in libraries and not (others or picks) else as_is
    if "skorch" in libraries:
        return replace(as_is, form="encoded")
    if "catboost" in libraries and chosen_columns(estimator):
        return replace(as_is, blank="")
    if libraries - _TAKE_NO_TEXT and not libraries & {"lightgbm", "xgboost", "catboost"}:
        return as_is  # a `fit` that the user wrote may well prepare text itself
    # A stack's last model reads the others' answers, not the table.
    stacks = (parameters_of(part) for part in parts if isinstance(part, StackingClassifier))
    last = {id(stack["final_estimator"]) for stack in stacks if not stack["passthrough"]}
    models = [part for part in parts if len(parts_of(part)) == 1 and predicts(part) and id(part) not in last]
    takes_categories = others and all(_takes_categories(model, table[others]) for model in models)
    if takes_categories and all(_holds_categories(table[name]) for name in others):
        return replace(as_is, like=table.astype(dict.fromkeys(others, "category")).iloc[:0].copy())
    has_blanks = table.isna().any(axis=None) and not all(map(_takes_blanks, models))
    return replace(as_is, form="encoded") if others or has_blanks else as_is


def prepares_text(learner: Any) -> bool:
    """Whether a user's learner may make something of a column of prose."""
    if not hasattr(learner, "fit"):
        return learner is not None
    parts = parts_of(learner)
    is_theirs = any(library_of(part) not in _TAKE_NO_TEXT | {"skorch"} for part in parts)
    return is_theirs or bool(chosen_columns(learner)) or _vectorizes(learner)


def _prepares(part: Any) -> bool:
    """Searches and ensembles may have a `transform` too, and leave their inputs to the models inside."""
    return hasattr(part, "transform") and not predicts(part)


def _vectorizes(estimator: Any) -> bool:
    firsts = [part.steps[0][1] for part in parts_of(estimator) if isinstance(part, Pipeline)]
    return any(isinstance(first, CountVectorizer | HashingVectorizer) for first in firsts)


def _takes_categories(model: Any, table: pd.DataFrame) -> bool:
    parameters = parameters_of(model)
    if parameters.get("categorical_features") is not None:
        return bool(table.nunique().max() <= _MOST_CATEGORIES)
    return library_of(model) == "lightgbm" or bool(parameters.get("enable_categorical"))


def _holds_categories(cells: pd.Series) -> bool:
    """Not numbers that a DataFrame happens to hold as text."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return True
    return holds_text(typed_table(cells.to_frame(), MISSING, [str(cells.name)]).iloc[:, 0])


def _takes_blanks(model: Any) -> bool:
    if library_of(model) in ("lightgbm", "xgboost", "catboost"):
        return True
    return hasattr(model, "__sklearn_tags__") and model.__sklearn_tags__().input_tags.allow_nan
