"""Numbers as people write them, typed or in a column: 0,5 and 1,525.1, and accuracies as 0.91, 91 or 91%.

A point or a comma is the decimal mark, and the other, a space or an apostrophe may part the thousands. Only
a number such as 1,400 or 1.400 can be read in two ways. What it counts, or its neighbours, then decide.
"""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Literal

import numpy as np
import pandas as pd

from shiftlens.errors import InputError

Kind = Literal["number", "count", "proportion"]

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "?", "-")
NO_NUMBER = (*MISSING, "none", "–", "—")  # as categories, these three may be values
_SPACES = " \u00a0\u202f\u2009'’_"
_OTHER = {".": ",", ",": "."}
_PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_WRITTEN_WITH = {
    mark: _PLAIN.replace(r"\.", f"[{mark}]")
    + f"|[+-]?[1-9][0-9]{{0,2}}(?:[{other}{_SPACES}][0-9]{{3}})+(?:[{mark}][0-9]*)?"
    for mark, other in _OTHER.items()
}
_TWO_WAYS = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_AMBIGUOUS = "is ambiguous: thousands or decimals? Write it without a separator, or with fewer decimals"


def read_number(text: str, name: str, kind: Kind = "number", most: float = np.inf) -> float:
    """One typed value, or an `InputError` that calls it `name`. "inf" is left for the caller to judge.

    A count is whole, so 1.400 is 1,400. A proportion is 0.8, 80 or 80%, and comes back from 0 to 1.
    Any other number may be 1.125 or 2,500, but not 1,125 or 2.500, which people mean in both ways.
    Those are decimals if the `most` that the caller accepts rules out thousands.
    """
    written = text.strip().replace("−", "-")
    in_percent = kind != "count" and written.endswith("%")
    written = written.removesuffix("%").strip() if in_percent else written
    if written.lower() in ("inf", "infinity", "∞") and kind != "proportion":
        return np.inf
    marks = [mark for mark, pattern in _WRITTEN_WITH.items() if re.fullmatch(pattern, written)]
    if not marks:
        raise InputError(f"{name} must be a number; got {text!r:.40}.")
    if re.fullmatch(_TWO_WAYS, written):
        separator = written[-4]
        is_doubtful = kind == "number" and re.fullmatch(r".*(,..[1-9]|\..00)", written)
        if is_doubtful and float(written.replace(separator, "")) <= most:
            raise InputError(f"{name}: {text!r} {_AMBIGUOUS}.")
        is_decimal = is_doubtful or kind == "proportion" or (kind == "number" and separator == ".")
        marks = [separator if is_decimal else _OTHER[separator]]
    value = float(re.sub(f"[{_OTHER[marks[0]]}{_SPACES}]", "", written).replace(",", "."))
    if in_percent or (kind == "proportion" and value > 1):
        value = round(value / 100, 14)
    if kind == "count" and not (value >= 0 and value.is_integer()):
        raise InputError(f"{name} must be a whole number of at least 0; got {text!r:.40}.")
    if kind == "proportion" and not 0 <= value <= 1:
        raise InputError(f"{name} must be from 0 to 1, or from 0 to 100%; got {text!r:.40}.")
    return value


def read_numbers(text: str, name: str, kind: Kind = "number") -> list[float]:
    """Typed values between commas, or between semicolons if they contain commas themselves."""
    if ";" in text:
        return [read_number(part, name, kind) for part in text.split(";")]
    return [  # where commas part the values, a point is a decimal mark, unless they are counts
        float(part)
        if kind == "number" and re.fullmatch(f"{_PLAIN}|nan", part)
        else read_number(part, name, kind)
        for part in map(str.strip, text.split(","))
    ]


def read_by_group(text: str, name: str, kind: Kind = "number") -> list[float] | dict[str, float]:
    """For `Groups.numbers`: "300,20,20,100" in the groups' order, or "dog=3,cat/indoors=5" by name."""
    key, *rest = re.split("(?<![<>])=", text)  # a class may be called <=50K
    if not rest:
        return read_numbers(text, name, kind)
    values = {}
    for position, piece in enumerate(rest, start=1):
        is_last = position == len(rest)
        found = re.fullmatch("(.*)()" if is_last else r"([^;]*?(?:,[0-9.]+%?)*)\s*[,;](.+)", piece)
        if not found or not key.strip() or key.strip() in values:
            raise InputError(f"{name} needs each name once, as in dog=3,cat/indoors=5; got {text!r:.60}.")
        values[key.strip()] = read_number(found[1], f"{name} for {key.strip()}", kind)
        key = found[2]
    return values


def refuse_cells(cells: pd.Series, bad: pd.Series, problem: str) -> None:
    """Raise for the first cell marked `bad`, naming its row, column and content."""
    if bad.any():
        place = bad.idxmax()
        cell = cells.loc[place]
        column, row = place if cells.name is None and isinstance(place, tuple) else (cells.name, place)
        content = "an empty cell" if pd.isna(cell) or cell == "" else f"{str(cell)!r:.40}"
        raise InputError(f"Row {row}, column {column}: {content} {problem}.")


def as_text(cells: pd.Series) -> pd.Series:
    """Trimmed, with accents in one form, and "" where a cell is empty."""
    text = (cells if cells.dtype == "str" else cells.astype("string")).fillna("").astype(str).str.strip()
    return text.str.normalize("NFC") if text.str.contains(r"[^\x00-\x7f]").any() else text  # that is slow


def decimal_marks(table: pd.DataFrame) -> set[str]:
    """The decimal marks that some cell of `table` proves, as 0,5 does and 1,500 does not."""
    written = table.loc[:, [not pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes]]
    texts = (_text(cells).str.rstrip("% \u00a0\u202f") for _, cells in _stacked(written))
    return {mark for text in texts for mark in _proven(text)}


def across(table: pd.DataFrame, read: Callable[[pd.Series], pd.Series]) -> pd.DataFrame:
    """`read` of many columns at once, as floats. A thousand groups have too many to go one by one."""
    values = np.empty(table.shape, order="F")
    for positions, cells in _stacked(table):
        values[:, positions] = read(cells).to_numpy(float).reshape(len(positions), -1).T
    return pd.DataFrame(values, table.index, table.columns, copy=False)


def _stacked(table: pd.DataFrame) -> Iterator[tuple[np.ndarray, pd.Series]]:
    """Columns of one type end to end, a million cells at a time, indexed by column and row."""
    kinds = table.dtypes.astype(str).to_numpy()
    for alike in (np.flatnonzero(kinds == kind) for kind in dict.fromkeys(kinds)):
        for positions in np.array_split(alike, min(len(alike), len(alike) * len(table) // 10**6 + 1)):
            block = table.iloc[:, positions]
            cells = pd.concat([column for _, column in block.items()], ignore_index=True)
            yield (
                positions,
                cells.set_axis(pd.MultiIndex.from_product([block.columns, block.index])).rename(None),
            )


def decimals(cells: pd.Series, marks: Collection[str] = ()) -> pd.Series:
    """A column of numbers, NaN where a cell is empty. `marks` are the `decimal_marks` of its table.

    If no cell proves a decimal mark, 1.400 is a decimal, as programs write it, and 1,400 is refused.
    """
    return _column(cells, marks, whole=False)


def whole_numbers(cells: pd.Series, marks: Collection[str] = ()) -> pd.Series:
    """A column of counts. If no cell proves a decimal mark, 1.400 and 1,400 are both thousands."""
    values = _column(cells, marks, whole=True)
    refuse_cells(
        cells, values.notna() & ((values < 0) | (values % 1 != 0)), "is not a whole number of at least 0"
    )
    refuse_cells(cells, values > 1e15, "is too large for a count")
    return values if values.isna().any() else values.astype(np.int64)


def natural_type(cells: pd.Series, marks: Collection[str] = ()) -> pd.Series:
    """A column that we only carry along: numbers or booleans if all its cells plainly are, else as it is."""
    if not pd.api.types.is_string_dtype(cells):
        return cells
    cells = cells.mask(cells == "")
    written = cells.dropna()
    if len(written) == len(cells) and written.str.lower().isin(["true", "false"]).all():
        return written.str.lower() == "true"
    if set(marks) == {","}:
        if written.str.fullmatch(_TWO_WAYS).any() and _readable(written, ",").all():
            return decimals(cells, marks)  # 7.804 has thousands here
        written = written.str.replace(",", ".")
    is_code = written.str.match(r"0[0-9]|[0-9]{16}|[0-9]+[eE][0-9]")
    if not written.str.fullmatch(_PLAIN).all() or is_code.any():
        return cells
    kind = np.int64 if written.str.fullmatch("[+-]?[0-9]+").all() else float
    return written.astype(kind).reindex(cells.index)


def _text(cells: pd.Series) -> pd.Series:
    return as_text(cells).str.replace("−", "-")


def _readable(text: pd.Series, mark: str) -> pd.Series:
    return text.str.fullmatch(f"(?:{_WRITTEN_WITH[mark]})")


def _proven(text: pd.Series) -> set[str]:
    by_point, by_comma = _readable(text, "."), _readable(text, ",")
    return {mark for mark, only in ((".", by_point & ~by_comma), (",", by_comma & ~by_point)) if only.any()}


def _column(cells: pd.Series, marks: Collection[str], whole: bool) -> pd.Series:
    if pd.api.types.is_numeric_dtype(cells):
        return _finite(cells, cells.astype(float))
    text = _text(cells)
    if "," not in marks and not text.str.contains(f"[,{_SPACES}{'.' * whole}]|[.].*[.]").any():
        return floats(cells, text)  # as programs write them, which is most of any large table
    two_ways = text.str.fullmatch(_TWO_WAYS)
    proven = _proven(text) or set(marks)
    has_comma = text.str.contains(",", regex=False)
    if len(proven) == 1:
        comma_wins = pd.Series(proven == {","}, text.index)
    elif whole:
        if (text.str.fullmatch("[0-9]+[.,]000") | (text == "")).all():
            refuse_cells(cells, two_ways, _AMBIGUOUS)
        comma_wins = ~has_comma
    else:
        refuse_cells(cells, two_ways & (has_comma | bool(proven)), _AMBIGUOUS)
        comma_wins = has_comma
    by_comma = _readable(text, ",") & (comma_wins | ~two_ways)
    plain = text.mask(_readable(text, "."), text.str.replace(f"[,{_SPACES}]", "", regex=True))
    swapped = text.str.replace(f"[.{_SPACES}]", "", regex=True).str.replace(",", ".")
    return floats(cells, plain.mask(by_comma, swapped))


def floats(cells: pd.Series, text: pd.Series) -> pd.Series:
    """`text` is `cells` as a program would write them. Messages quote the cell."""
    missing = text.str.lower().isin(NO_NUMBER)
    refuse_cells(cells, ~missing & ~text.str.fullmatch(_PLAIN), "is not a number")
    return _finite(cells, text.mask(missing).astype(float))


def _finite(cells: pd.Series, values: pd.Series) -> pd.Series:
    refuse_cells(cells, np.isinf(values), "is not finite")
    return values


class Percent(float):
    """A number that is to be written with its % sign."""


def proportions(table: pd.DataFrame, in_percent: Collection[str] = ()) -> pd.DataFrame:
    """Columns that share one scale, as fractions. Those named in `in_percent` said so in their header."""
    values = across(table, _without_sign)
    signed = across(table, _has_sign) > 0
    signed |= (values > 1).any() & values.columns.isin(in_percent)
    large = (values > 1) & ~signed
    small = (values > 0) & (values <= 1) & ~signed
    if large.any(axis=None) and small.any(axis=None):
        odd, others = (
            (small, "percentages") if small.sum().sum() < large.sum().sum() else (large, "fractions")
        )
        column = odd.any().idxmax()
        problem = f"is ambiguous among {others}. Write percentages with a % sign, or everything from 0 to 1"
        refuse_cells(table[column], odd[column], problem)
    for column in set(in_percent) & set(table.columns):
        refuse_cells(
            table[column], small[column], "is ambiguous under a % header. Give it a % sign, or drop that"
        )
    return values.mask(signed | large, (values / 100).round(14))


def _has_sign(cells: pd.Series) -> pd.Series:
    is_text = not pd.api.types.is_numeric_dtype(cells)
    return as_text(cells).str.endswith("%") if is_text else pd.Series(False, cells.index)


def _without_sign(cells: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(cells):
        values = decimals(cells)
    else:
        values = floats(cells, as_text(cells).str.removesuffix("%").str.strip().str.replace(",", "."))
    refuse_cells(cells, (values < 0) | (values > 100), "is outside 0 to 1 (or 0 to 100%)")
    return values
