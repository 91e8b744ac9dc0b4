"""The conditions that a user's column offers: as bins to search, as words, as a query and as stored data."""

import keyword
import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Final, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types
from pydantic import BaseModel, ConfigDict, Field
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import CountVectorizer

from shiftlens.datasets import MAX_CATEGORIES
from shiftlens.datasets.cell_types import holds_text, holds_vectors, typed_table
from shiftlens.groups import Ints
from shiftlens.slices.search import FEWEST_ROWS, Binned, Mask
from shiftlens.table.categories import is_missing, key_of_text
from shiftlens.table.numbers import as_text, refuse_cells

Kind = Literal["category", "number", "date", "text"]

VERSION: Final = 1
# A round cut point is sought between each two of these quantiles. The tails get closer ones.
_QUANTILES = np.r_[0.005, 0.015, np.linspace(0.03, 0.97, 20), 0.985, 0.995]
_WIDEST_BAND = 6  # bins, or about 30% of the rows; wider bands would double the search and add little
_WORD = r"\w+(?:'\w+)*"
_MOST_WORDS = 40  # of a column, that enter the search
_ISO_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ].*)?"


class Condition(BaseModel):
    """A cell equals `value`, or lies from `low` to under `high`. With none of them, it is blank.

    A text holds the word `value`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    column: str
    kind: Kind
    value: str | float | None = None
    low: float | None = None  # dates are days since 1970
    high: float | None = None
    negated: bool = False

    def holds(self, values: NDArray) -> Mask:
        """`values` come from `values_of`."""
        if self.kind == "text":
            found = pd.Series(values, dtype=object).str.contains(self.pattern, case=False).to_numpy(bool)
        elif isinstance(self.value, str):
            found = values == key_of_text(self.value)
        elif self.value is not None:
            found = values == self.value
        elif self.low is None and self.high is None:
            found = pd.isna(values)
        else:
            found = values >= (-np.inf if self.low is None else self.low)
            found &= self.high is None or values < self.high
        return found != self.negated

    @property
    def pattern(self) -> str:
        """Matches the word `value` where `_WORD` would find it."""
        return rf"(?<!\w)(?<!\w'){re.escape(str(self.value))}(?!'?\w)"

    def __str__(self) -> str:
        if self.kind == "text":
            return f"{self.column} contains {self.value!r}"
        if self.low is None and self.high is None:
            value = "blank" if self.value is None else self.written(self.value)
            return f"{self.column} {'is not' if self.negated else 'is'} {value}"
        under, over = ("before", "or later") if self.kind == "date" else ("under", "or more")
        if self.high is None:
            return f"{self.column} {self.written(self.low)} {over}"
        start = "" if self.low is None else f"{self.written(self.low)} to "
        return f"{self.column} {start}{under} {self.written(self.high)}"

    def written(self, value: Any) -> str:
        if self.kind == "date":
            return str(np.datetime64(int(value), "D"))
        return value if isinstance(value, str) else repr(value).removesuffix(".0")


class Rule(BaseModel):
    """A slice as it is stored. It is data, so that no query from a file is ever evaluated."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1]
    conditions: tuple[Condition, ...] = Field(min_length=1)
    missing: tuple[str, ...]  # the spellings of a blank

    def __str__(self) -> str:
        return ", ".join(map(str, self.conditions))


def values_of(cells: pd.Series, kind: Kind, missing: Collection[str]) -> NDArray:
    """Floats, or the keys of categories, with NaN for blanks. The cells may have their type, or be text."""
    if kind == "text":
        return as_text(cells).to_numpy(object)
    if kind == "number":
        if not types.is_numeric_dtype(cells):
            cells = typed_table(cells.to_frame(), missing, [str(cells.name)]).iloc[:, 0]
        numbers = pd.to_numeric(cells, errors="coerce")
        if holds_text(cells):
            refuse_cells(cells, cells.notna() & numbers.isna(), "is not a number, as the slice needs")
        # A query compares single precision as such, and 0.7 is then another number.
        values = numbers.to_numpy(np.float32 if numbers.dtype == np.float32 else float, na_value=np.nan)
        return np.where(np.isin(values, pd.to_numeric(list(missing), errors="coerce")), np.nan, values)
    if kind == "date" and cells.dtype.kind == "M":
        return _days(cells.dt.tz_localize(None))
    codes, distinct = cells.factorize(use_na_sentinel=False)  # each distinct cell is read once
    text = as_text(pd.Series(distinct))
    is_blank = is_missing(text, missing).to_numpy()
    if kind == "category":
        return np.where(is_blank, np.nan, np.array(list(map(key_of_text, text)), object))[codes]
    days = _days_in(text)
    is_wrong = pd.Series((np.isnan(days) & ~is_blank)[codes], cells.index)
    refuse_cells(cells, is_wrong, "is not a date such as 2024-12-31")
    return days[codes]


def _days_in(text: pd.Series) -> NDArray:
    return _days(pd.to_datetime(text.str[:10], format="%Y-%m-%d", errors="coerce"))


def _days(dates: pd.Series) -> NDArray:
    return (dates - pd.Timestamp(0).as_unit("s")).dt.days.to_numpy(float, na_value=np.nan)


@dataclass(frozen=True, eq=False)
class Column:
    conditions: list[Condition]
    binned: Binned

    @classmethod
    def of(cls, cells: pd.Series, missing: Collection[str]) -> Self | None:
        """None if no condition divides its rows, as with a constant, names, prose or vectors."""
        if holds_vectors(cells) or cells.dtype.kind in "mc":
            return None
        try:
            kind = _kind_of(cells, missing)
        except (TypeError, UnicodeDecodeError):  # records, or raw bytes
            return None
        values = values_of(cells, kind, missing)
        bins, examples, families = _categories(cells, values) if kind == "category" else _ranges(values, kind)
        if pd.isna(values).any():
            families.append([{}, {"negated": True}])
        conditions = [
            Condition(column=str(cells.name), kind=kind, **fields) for f in families for fields in f
        ]
        # One value stands for each bin, so what is searched is what a stored condition selects.
        holding = [condition.holds(examples) for condition in conditions]
        members = np.array(holding, bool).reshape(-1, len(examples))
        counts = np.bincount(bins, minlength=len(examples))
        members &= counts > 0
        sizes = members @ counts
        kept = np.flatnonzero((sizes >= FEWEST_ROWS) & (sizes < len(cells)))
        if not len(kept):
            return None
        kept = np.sort(kept[np.unique(members[kept], axis=0, return_index=True)[1]])  # the first wording
        choices = np.array([len(family) for family in families for _ in family], float)
        return cls([conditions[k] for k in kept], Binned(bins.astype(np.uint8), members[kept], choices[kept]))


def is_prose(cells: pd.Series) -> bool:
    """Texts of several words that hardly repeat."""
    if not holds_text(cells):
        return False
    texts = pd.Series(
        [cell for cell in cells.iloc[:: len(cells) // 1000 + 1] if isinstance(cell, str)], dtype=str
    )
    return texts.nunique() > len(texts) / 2 and texts.str.count(" ").mean() >= 3


def word_columns(cells: pd.Series, y: Ints, wrong: Mask, searched: Mask) -> list[Column]:
    """One for each of the words that go most with a class's errors, in the `searched` rows alone."""
    vectorizer = CountVectorizer(token_pattern=_WORD, binary=True, min_df=FEWEST_ROWS, dtype=np.float32)
    try:
        holds = vectorizer.fit_transform(as_text(cells))
    except ValueError:  # no word is that common
        return []
    classes = csr_array((searched.astype(float), (y, np.arange(len(y)))))
    usual = (classes @ wrong / classes.sum(axis=1).clip(1))[:, None]
    rows, errors = ((classes @ matrix).toarray() for matrix in (holds, holds.multiply(wrong[:, None])))
    excess = ((errors - usual * rows) / np.sqrt(usual * (1 - usual) * rows + 1)).max(axis=0)
    words = vectorizer.get_feature_names_out()
    kept = np.argsort(-excess, kind="stable")[:_MOST_WORDS]
    members, choices = np.array([[False, True]]), np.array([len(words) / len(kept)])
    return [
        Column(
            [Condition(column=str(cells.name), kind="text", value=words[word])],
            Binned(holds[:, [word]].toarray().ravel().astype(np.uint8), members, choices),
        )
        for word in kept
    ]


def _kind_of(cells: pd.Series, missing: Collection[str]) -> Kind:
    if cells.dtype.kind == "M":
        return "date"
    if types.is_numeric_dtype(cells):
        return "category" if types.is_bool_dtype(cells) else "number"
    text = as_text(pd.Series(cells.unique()))
    text = text[~is_missing(text, missing)]
    if len(text) and text.str.fullmatch(_ISO_DATE).all() and not np.isnan(_days_in(text)).any():
        return "date"
    are_codes = isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.categories.dtype.kind in "iuf"
    if len(text) > len(_QUANTILES) and not are_codes and not text.str.match("0[0-9]").any():  # 007 is a code
        return "number" if pd.to_numeric(text, errors="coerce").notna().all() else "category"
    return "category"


Offer = tuple[NDArray, NDArray, list[list[dict[str, Any]]]]  # bins, a value of each, conditions by family


def _categories(cells: pd.Series, keys: NDArray) -> Offer:
    codes, distinct = pd.factorize(keys, sort=True)
    present, first, counts = np.unique(codes, return_index=True, return_counts=True)
    common = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
    common = common[(counts[common] >= FEWEST_ROWS) & (present[common] >= 0)]
    bin_of = np.r_[np.full(len(distinct), len(common)), len(common) + 1]  # the rare values, and blanks
    bin_of[present[common]] = np.arange(len(common))
    examples = np.array([*distinct[present[common]], object(), np.nan], object)
    names = as_text(cells.iloc[first[common]])
    each = [{"value": name, "negated": negated} for negated in (False, True) for name in names]
    return bin_of[codes], examples, [each]


def _ranges(numbers: NDArray, kind: Kind) -> Offer:
    ordered = np.sort(numbers[np.isfinite(numbers)])
    distinct = np.unique(ordered)
    levels = [float(str(value)) for value in distinct[: len(_QUANTILES) + 1]]
    is_few = len(distinct) <= len(_QUANTILES)
    if is_few:
        cuts = levels[1:]
    else:
        edges = ordered[(_QUANTILES * len(ordered)).astype(int)]
        above = distinct[np.searchsorted(distinct, edges, side="right").clip(max=len(distinct) - 1)]
        # A value that fills a whole window, as 0 often does, is cut from the next one.
        windows = [(low, max(high, up)) for (low, high), up in zip(pairwise(edges), above, strict=False)]
        cuts = sorted({_roundest(float(low), float(high), kind) for low, high in windows if low < high})
    bins = np.searchsorted(np.array(cuts, numbers.dtype), numbers, side="right")
    bins[np.isnan(numbers)] = len(cuts) + 1
    examples = np.array([ordered[0] if len(ordered) else 0, *cuts, np.nan], numbers.dtype)
    bands = [
        {"low": low, "high": high} for i, low in enumerate(cuts) for high in cuts[i + 1 :][:_WIDEST_BAND]
    ]
    families: list[list[dict[str, Any]]] = [[{side: cut} for cut in cuts for side in ("low", "high")], bands]
    if is_few and kind == "number" and not np.isinf(numbers).any():
        families.insert(0, [{"value": level} for level in levels])
    return bins, examples, families


def _roundest(low: float, high: float, kind: Kind) -> float:
    """The number or day with the fewest digits that is above `low`, and at most `high`."""
    if kind == "date":
        last = np.datetime64(int(high), "D")
        starts = (last.astype(f"M8[{unit}]").astype("M8[D]").astype(float) for unit in "YMD")
        return next(float(day) for day in starts if day > low)
    top = int(np.ceil(np.log10(max(abs(low), abs(high)))))
    for power in range(top, top - 16, -1):
        for step in (10.0**power, 10.0**power / 2):
            cut = round(round((low + high) / 2 / step + 1e-9) * step, 1 - power) + 0.0
            if low < cut <= high:
                return cut
    return high


def query_of(condition: Condition, cells: pd.Series, missing: Collection[str]) -> str:
    """For `DataFrame.query` on the table of these cells, however they are typed and spelled there."""
    name = condition.column
    if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
        name = f"`{name.replace('`', '``')}`"
    if condition.kind == "text":
        return f"{name}.astype('object').str.contains({_literal(condition.pattern)}, case=False, na=False)"
    spelled = pd.Series(cells.dropna().unique(), name=cells.name)
    is_typed = cells.dtype.kind in "iufM"
    if not is_typed and not all(isinstance(cell, str | int | float) for cell in spelled.tolist()):
        name, spelled = f"{name}.astype('string')", spelled.astype("string")  # such as Decimal or date
    values = values_of(spelled, condition.kind, missing)
    blanks = _literal(spelled[pd.isna(values)].tolist()) if pd.isna(values).any() else None

    if isinstance(condition.value, str):
        spellings = spelled[condition.holds(values) != condition.negated].tolist()
        if len(spellings) == 1 and not condition.negated:
            return f"{name} == {_literal(spellings[0])}"
        return f"{name} {'not in' if condition.negated else 'in'} {_literal(spellings)}"
    bounds = {"==": condition.value, ">=": condition.low, "<": condition.high}
    written = {sign: condition.written(bound) for sign, bound in bounds.items() if bound is not None}
    if not written:
        query = f"({name}.isna() or {name} in {blanks})" if blanks else f"{name}.isna()"
        return f"not {query}" if condition.negated else query
    if condition.kind == "date":
        written = {sign: repr(day) for sign, day in written.items()}
        name += ".astype('string')" if isinstance(cells.dtype, pd.CategoricalDtype) else ""
        name += ".dt.tz_localize(None)" if isinstance(cells.dtype, pd.DatetimeTZDtype) else ""
    if blanks:
        name = f"{name}.mask({name}.isin({blanks}))"
    if condition.kind == "number" and not is_typed:
        name += ".astype('float')"
    return " and ".join(f"{name} {sign} {bound}" for sign, bound in written.items())


def _literal(value: Any) -> str:
    """pandas looks for backticks before it knows what is a string."""
    return repr(value).replace("`", r"\x60")
