"""Any user's table, as people save them: CSV, TSV, Excel or Parquet in, spreadsheet-safe CSV out."""

import codecs
import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from shiftlens.errors import InputError

MAX_BYTES = 200_000_000
_PREVIEW_ROWS = 100
_FORMULA = r"(?:[=+\-@\t\r])"


def column_key(name: object) -> str:
    """A header without what people vary: letter case, stray spaces, and spaces or hyphens for underscores."""
    return re.sub(r"[\s_\-]+", "_", str(name).strip().lower())


def find_column(table: pd.DataFrame, name: str) -> str:
    """The table's own spelling of `name`."""
    matches = [name] if name in table else [c for c in table if column_key(c) == column_key(name)]
    if len(matches) != 1:
        problem = "Several columns are called" if matches else "There is no column"
        raise InputError(f"{problem} {name!r}; the table has {', '.join(map(str, table.columns)):.300}.")
    return matches[0]


def read_table(
    source: str | Path | bytes,
    name: str = "the table",
    *,
    expect: Collection[str] = (),
    max_bytes: int = MAX_BYTES,
    keep_types: bool = False,
) -> pd.DataFrame:
    """Cells as trimmed text ("" where empty), indexed by the row number that a spreadsheet would show.

    `name` stands for `source` in messages when that is bytes. Column names in `expect` help to find the
    header below a title. `keep_types` leaves a Parquet file's numbers as numbers.
    """
    if not isinstance(source, bytes):
        path = Path(source).expanduser()
        name = path.name
        if not path.exists() or path.is_dir():
            raise InputError(f"{path} is not a file; give the path of a CSV, TSV, Excel or Parquet table.")
        _require_size(name, path.stat().st_size, max_bytes)
        with path.open("rb") as file:
            source = file.read(max_bytes + 1)
    _require_size(name, len(source), max_bytes)
    expected = {column_key(column) for column in expect}

    if source.startswith(b"PAR1"):
        table = _parquet(source, name, max_bytes)
        return table if keep_types else table.astype("string").fillna("").astype(str)
    if source.startswith(b"PK\x03\x04"):
        return _below_header(_excel_rows(source, name, expected, max_bytes), name, expected)
    return _below_header(_text_rows(source, name), name, expected)


def export_csv(table: pd.DataFrame) -> str:
    """CSV in which no text can run as a formula: such cells get a leading apostrophe, which we read past."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(f"'*{_FORMULA}", cell) else cell

    safe = table.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(inert))
    return safe.rename(columns=inert).to_csv(index=False, lineterminator="\n")


def _require_size(name: str, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError(
            f"{name} holds more than the limit of {max_bytes / 1e6:g} MB; keep only what is needed."
        )


def _parquet(data: bytes, name: str, max_bytes: int) -> pd.DataFrame:
    import pyarrow.parquet

    try:
        metadata = pyarrow.parquet.read_metadata(io.BytesIO(data))
        _require_size(name, metadata.num_rows * metadata.num_columns, max_bytes)
        table = pd.read_parquet(io.BytesIO(data))
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{name} is not a readable Parquet file ({error!s:.100}).") from None
    table = table.reset_index(drop=not any(table.index.names))
    return table.set_axis(table.index + 1)


def _excel_rows(data: bytes, name: str, expected: set[str], max_bytes: int) -> list[list[str]]:
    try:
        _require_size(
            name, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).filelist), max_bytes
        )
        book = pd.read_excel(
            io.BytesIO(data), engine="openpyxl", sheet_name=None, header=None, dtype=str, na_filter=False
        )
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError):
        raise InputError(f"{name} is not a readable Excel workbook; save it as .xlsx or CSV.") from None
    sheets = {title: sheet.fillna("").to_numpy().tolist() for title, sheet in book.items() if not sheet.empty}
    fitting = [
        title for title, rows in sheets.items() if any(_matches(r, expected) for r in rows[:_PREVIEW_ROWS])
    ]
    candidates = fitting or list(sheets)
    if len(candidates) > 1:
        raise InputError(
            f"{name} has several sheets ({', '.join(candidates)}); save the one you mean on its own."
        )
    return sheets[candidates[0]] if candidates else []


def _text_rows(data: bytes, name: str) -> list[list[str]]:
    if not data.removeprefix(codecs.BOM_UTF8):
        return []
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    if "\0" in text or decoded.contains_replacement_characters:
        raise InputError(f"{name} is not readable text; save it as CSV in UTF-8, .xlsx or Parquet.")

    def regularity(delimiter: str) -> int:
        rows = islice(
            csv.reader(io.StringIO(text[:1_000_000], newline=""), delimiter=delimiter), _PREVIEW_ROWS
        )
        try:
            return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        except csv.Error:
            return -1

    # Commas come last because they also serve as decimal marks, so they lose a tie.
    delimiter = max("\t;|,", key=regularity)
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        return list(reader)
    except csv.Error as error:
        raise InputError(f"{name}, line {reader.line_num}: {error}; check its quotation marks.") from None


def _matches(row: list[str], expected: set[str]) -> int:
    return len(expected.intersection(map(column_key, row)))


def _below_header(rows: list[list[str]], name: str, expected: set[str]) -> pd.DataFrame:
    numbered = {number: [cell.strip() for cell in row] for number, row in enumerate(rows, start=1)}
    numbered = {number: row for number, row in numbered.items() if any(row)}
    if not numbered:
        raise InputError(f"{name} is empty.")
    filled = {number: sum(map(bool, row)) for number, row in islice(numbered.items(), _PREVIEW_ROWS)}
    widest = max(filled.values())
    top = max(filled, key=lambda number: (_matches(numbered[number], expected), 2 * filled[number] > widest))
    header = numbered[top]
    named = [position for position, title in enumerate(header) if title]
    repeated = [title for title, count in Counter(header).items() if title and count > 1]
    if repeated:
        raise InputError(f"{name} has the column {repeated[0]!r:.60} twice; rename or remove one.")

    body = {number: row for number, row in numbered.items() if number > top and row != header}
    for number, row in body.items():
        if any(row[named[-1] + 1 :]):
            raise InputError(
                f"{name}, row {number}: more cells than the header in row {top} has names. "
                "Name every column, and put quotation marks around a value that contains the separator."
            )
        row.extend([""] * (len(header) - len(row)))
    if not body:
        raise InputError(f"{name} has a header but no rows.")
    cells = [[row[position] for position in named] for row in body.values()]
    table = pd.DataFrame(cells, index=list(body), columns=[header[position] for position in named], dtype=str)
    return table.apply(lambda column: column.str.replace(f"^'('*{_FORMULA})", r"\1", regex=True))
