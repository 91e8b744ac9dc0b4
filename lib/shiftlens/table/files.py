"""Any user's table, as people save them: CSV, TSV, Excel or Parquet in, spreadsheet-safe CSV out."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shiftlens.errors import InputError

MAX_BYTES = 200_000_000
MAX_CELLS = 50_000_000
_CELLS_AT_A_TIME = 200_000
_FORMULA = r"(?:[=+\-@\t\r])"
_SIGNED = re.compile(r"[+-][.,]?[0-9][0-9.,]*([eE][+-]?[0-9]+)?%?")  # a number is no formula
PACKED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
Row = tuple[int, list[str]]  # the number that a spreadsheet would show, and the cells
PREVIEW_ROWS = 100
EXCEL, PARQUET = b"PK\x03\x04", b"PAR1"  # how such files start


def find_column(table: pd.DataFrame, name: str) -> str:
    """The table's own spelling of `name`."""
    matches = [c for c in table if c == name] or [c for c in table if column_key(c) == column_key(name)]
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
    repeats: bool = False,
    header: Sequence[str] | None = None,
    may_be_empty: bool = False,
    max_cells: int = MAX_CELLS,
) -> pd.DataFrame:
    """Cells as trimmed text ("" where empty), indexed by the row number that a spreadsheet would show.

    `source` is a CSV, TSV, Excel or Parquet file, perhaps packed as .gz, .bz2 or .xz, or its bytes, for which
    `name` stands in messages. Column names in `expect` help to find the header below a title, and `header`
    gives the names for a file that has none. `keep_types` leaves a Parquet file's numbers as numbers.
    With `repeats` two columns may share a name, which `find_column` then refuses if it is asked for.
    A header with no rows is refused unless the table `may_be_empty`.
    """
    if not isinstance(source, bytes):
        path = Path(source).expanduser()
        source = _contents(path, max_bytes)
        name = path.name
    _require_size(name, len(source), max_bytes)
    max_cells = min(max_cells, max_bytes)  # a small packed file can hold very many
    if source.startswith(PARQUET):
        table = _parquet(source, name, min(max_cells, MAX_CELLS))  # it is held twice while it is read
        return table if keep_types else table.astype("string").fillna("").astype(str)

    remaining = _rows_of(source, name, expect, max_bytes)
    first = list(islice(filled(remaining), PREVIEW_ROWS))
    if header is None:
        top, titles = header_among(first, expect, name)
        titles = [re.sub(f"^'('*{_FORMULA})", r"\1", title) for title in titles]
        first = [row for row in first if row[0] > top]
    else:
        titles = list(header)
        first = list(dropwhile(lambda row: len(row[1]) == 1 < len(titles), first))  # a title
        if first and len(first[0][1]) < len(titles):
            number, cells = first[0]
            raise InputError(f"{name}, row {number}: {len(cells)} cells for {len(titles)} column names.")
    repeated = [title for title, count in Counter(titles).items() if title and count > 1]
    if repeated and not repeats:
        raise InputError(f"{name} has the column {repeated[0]!r:.60} twice; rename or remove one.")
    table = _below_header(titles, chain(first or [(0, [])], remaining), name, max_cells)
    if table.empty and not may_be_empty:
        raise InputError(f"{name} has a header but no rows.")
    return table


def export_csv(table: pd.DataFrame) -> str:
    """CSV in which no text can run as a formula: such cells get a leading apostrophe, which we read past."""
    safe = table.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(inert))
    text = (safe := safe.rename(columns=inert)).to_csv(index=False, lineterminator="\n")
    if "\r" in text:  # a lone one is quoted only if it may end a line
        return safe.to_csv(index=False, lineterminator="\r\n")
    return text


def inert(cell: Any) -> Any:
    could_run = isinstance(cell, str) and re.match(f"'*{_FORMULA}", cell) and not _SIGNED.fullmatch(cell)
    return f"'{cell}" if could_run else cell


def _contents(path: Path, max_bytes: int) -> bytes:
    if not path.exists() or path.is_dir():
        raise InputError(
            f"{path.absolute()} is not a file; give the path of a CSV, TSV, Excel or Parquet table."
        )
    _require_size(path.name, path.stat().st_size, max_bytes)
    with PACKED.get(path.suffix.lower(), open)(path, "rb") as file:
        try:
            return file.read(max_bytes + 1)
        except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
            raise InputError(f"Cannot read {path.name} ({error}); is it damaged?") from None


def _require_size(name: str, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError(
            f"{name} holds more than the limit of {max_bytes / 1e6:g} MB; keep only what is needed."
        )


def _require_cells(name: str, cells: int, most: int) -> None:
    if cells > most:
        raise InputError(f"{name} has more than the limit of {most:,} cells; keep only what is needed.")


def _parquet(data: bytes, name: str, max_cells: int) -> pd.DataFrame:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
        blocks = map(file.metadata.row_group, range(file.num_row_groups))
        cells = sum(block.column(i).num_values for block in blocks for i in range(block.num_columns))
        _require_cells(name, cells, max_cells)
        table = frame_of(file.read(use_threads=False))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is not a readable Parquet file ({error!s:.100}).") from None
    table = table.reset_index(drop=not any(table.index.names))
    return table.set_axis(table.index + 1)


def frame_of(arrow: pa.Table) -> pd.DataFrame:
    """As floats, which blanks would make of them, long whole numbers such as ids would merge."""
    table = arrow.to_pandas(use_threads=False)
    for name, column in zip(arrow.column_names, arrow.columns, strict=True):
        if (
            pa.types.is_int64(column.type)
            and column.null_count
            and name in table
            and table[name].abs().max() > 2**53
        ):
            table[name] = pd.array(column.to_pylist(), "Int64")
    return table


def _rows_of(data: bytes, name: str, expect: Collection[str], max_bytes: int) -> Iterator[Row]:
    if not data.startswith(EXCEL):
        encoding = encoding_of(data, name)
        return text_rows(lines_of(data, encoding), delimiter_of(lines_of(data, encoding)), name)
    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).filelist)
    except zipfile.BadZipFile:
        raise unreadable_workbook(name) from None
    _require_size(name, unpacked, max_bytes)
    return sheet_rows(sheet_of(data, name, expect), name)


def _below_header(titles: list[str], body: Iterator[Row], name: str, max_cells: int) -> pd.DataFrame:
    """A block of rows at a time becomes Arrow's text, which takes a tenth of the memory of Python's."""
    named = [position for position, title in enumerate(titles) if title]
    width = named[-1] + 1
    size = 0
    numbers, blocks = [], []
    while block := list(islice(body, _CELLS_AT_A_TIME // width + 1)):
        for number, row in block:
            size += len(row)
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise InputError(
                        f"{name}, row {number}: more cells than the header has names. Name every column, "
                        "and put quotation marks around a value that contains the separator."
                    )
                size += max(width - len(row), 0) if row else 0
                row[:] = row[:width] + [""] * (width - len(row))
        _require_cells(name, size, max_cells)
        cells = pc.utf8_trim_whitespace(
            pa.array([cell for _, row in block for cell in row], pa.large_string())
        )
        is_blank = _all_in_row(pc.equal(cells, ""), width)
        is_header = _all_in_row(pc.equal(cells, pa.array(titles[:width] * len(block))), width)
        kept = np.flatnonzero(~is_blank & ~is_header)
        if pc.any(pc.starts_with(cells, "'")).as_py():
            cells = pc.replace_substring_regex(cells, f"^'('*{_FORMULA})", r"\1")
        numbers.append(np.array([number for number, _ in block], np.int32)[kept])
        blocks.append([cells.take(kept * width + position) for position in named])
    columns = [pa.chunked_array(parts) for parts in zip(*blocks, strict=True)]
    table = pa.table(columns, names=[titles[position] for position in named]).to_pandas(use_threads=False)
    return table.set_axis(np.concatenate(numbers, dtype=np.int64))


def _all_in_row(flags: Any, width: int) -> np.ndarray:
    return flags.to_numpy(zero_copy_only=False).reshape(-1, width).all(axis=1)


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
    csv.field_size_limit(MAX_BYTES)

    def regularity(delimiter: str) -> int:
        rows = islice(csv.reader(sample, delimiter=delimiter), PREVIEW_ROWS)
        try:
            return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        except csv.Error:
            return -1

    return max("\t;|,", key=regularity)  # commas also serve as decimal marks, so they lose a tie


def text_rows(lines: Iterable[str], delimiter: str, name: str) -> Iterator[Row]:
    csv.field_size_limit(MAX_BYTES)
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
