"""The rows of a text file or a workbook, one at a time, and which of them is the header."""

import csv
import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from shiftlens.errors import InputError

Row = tuple[int, list[str]]  # the number that a spreadsheet would show, and the cells
PREVIEW_ROWS = 100
EXCEL, PARQUET = b"PK\x03\x04", b"PAR1"  # how such files start


def column_key(name: object) -> str:
    """A header without what people vary: letter case, stray spaces, and spaces or hyphens for underscores."""
    return re.sub(r"[\s_\-]+", "_", str(name).strip().lower())


def filled(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if "".join(row[1]).strip())


def header_among(rows: Iterable[Row], expect: Collection[str], name: str) -> Row:
    """The first row with the most `expect`ed names, or else the first that is too wide for a title."""
    first = {number: [cell.strip() for cell in row] for number, row in islice(filled(rows), PREVIEW_ROWS)}
    if not first:
        raise InputError(f"{name} is empty.")
    sizes = {number: sum(map(bool, row)) for number, row in first.items()}
    widest = max(sizes.values())
    top = max(first, key=lambda number: (_matches(first[number], expect), 2 * sizes[number] > widest))
    return top, first[top]


def _matches(row: list[str], expect: Collection[str]) -> int:
    return len(set(map(column_key, expect)).intersection(map(column_key, filter(None, row))))


def encoding_of(data: bytes, name: str) -> str:
    """Unicode as its first bytes say, or else Windows-1252, in which Excel saves CSV."""
    for encoding in (json.detect_encoding(data), "cp1252"):
        with suppress(UnicodeDecodeError):
            if "\0" not in data.decode(encoding):
                return encoding
    raise InputError(f"{name} is not readable text; save it as CSV in UTF-8, .xlsx or Parquet.")


def lines_of(data: bytes, encoding: str) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding, newline="")


def delimiter_of(lines: Iterable[str]) -> str:
    sample = list(islice(lines, 10 * PREVIEW_ROWS))

    def regularity(delimiter: str) -> int:
        rows = islice(csv.reader(sample, delimiter=delimiter), PREVIEW_ROWS)
        try:
            return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        except csv.Error:
            return -1

    return max("\t;|,", key=regularity)  # commas also serve as decimal marks, so they lose a tie


def text_rows(lines: Iterable[str], delimiter: str, name: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        yield from enumerate(reader, start=1)
    except csv.Error as error:
        raise InputError(f"{name}, line {reader.line_num}: {error}; check its quotation marks.") from None


def sheet_of(data: bytes, name: str, expect: Collection[str]) -> Any:
    """The one worksheet that has `expect`ed columns, or else the one that is not empty."""
    import openpyxl

    try:
        sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError, TypeError, ValueError):
        raise unreadable_workbook(name) from None
    previews = {sheet: list(islice(filled(sheet_rows(sheet, name)), PREVIEW_ROWS)) for sheet in sheets}
    fitting = [sheet for sheet in sheets if any(_matches(row, expect) for _, row in previews[sheet])]
    candidates = fitting or [sheet for sheet in sheets if previews[sheet]]
    if not candidates:
        raise InputError(f"{name} is empty.")
    if len(candidates) > 1:
        titles = ", ".join(sheet.title for sheet in candidates)
        raise InputError(f"{name} has several sheets ({titles}); save the one you mean on its own.")
    return candidates[0]


def sheet_rows(sheet: Any, name: str) -> Iterator[Row]:
    """An error cell reads as its text, such as #DIV/0!, just as it does in CSV."""
    sheet.reset_dimensions()  # or one stray cell far away would widen every row
    try:
        for number, row in enumerate(sheet.values, start=1):
            yield number, ["" if cell is None else _shown(cell) for cell in row]
    except (zipfile.BadZipFile, IndexError, SyntaxError, ValueError):
        raise unreadable_workbook(name) from None


def _shown(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def unreadable_workbook(name: str) -> InputError:
    return InputError(f"{name} is not a readable Excel workbook; save it as .xlsx or CSV.")
