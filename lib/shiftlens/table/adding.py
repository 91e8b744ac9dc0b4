"""Adding runs to a table that others write to as well, in its own style, leaving their cells as they are."""

import csv
import io
import os
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.dom import minidom

import pandas as pd
import pyarrow as pa
from filelock import BaseFileLock, FileLock

from shiftlens.errors import InputError
from shiftlens.storage import replacing
from shiftlens.table import columns, files, long_form, numbers
from shiftlens.table.files import inert, read_table
from shiftlens.table.numbers import Percent
from shiftlens.table.runs import EXPECTED, FORMAT_VERSION, read_runs, require_known_version, write_runs

Cells = dict[str, Any]  # a row's values, by header


class Edit(NamedTuple):
    new: list[Cells]
    updates: list[int | None]  # the row that each of `new` goes into, or None for a row of its own
    removed: set[int]
    mark: str  # the decimal mark to write


def edited(path: Path, edit: Edit) -> bytes:
    """The file at `path` after `edit`. New headers become its last columns."""
    data = path.read_bytes()
    if path.suffix.lower() in files.PACKED:
        raise InputError(f"Cannot add to {path.name} while it is packed; unpack it first.")
    if not data.startswith((files.PARQUET, files.EXCEL)):
        return _text(data, path.name, edit)
    if any(edit.updates) or edit.removed:
        raise InputError(f"{path.name} has this run already, and only a CSV table's rows can be replaced.")
    if data.startswith(files.PARQUET):
        return _parquet(data, edit.new, edit.mark)
    return _workbook(data, path.name, edit.new, edit.mark)


def _added_headers(titles: list[str], new: list[Cells]) -> list[str]:
    known = set(titles)
    return [header for header in dict.fromkeys(h for cells in new for h in cells) if header not in known]


def _written(value: Any, mark: str) -> str:
    if isinstance(value, float):
        digits = str(float(value)).removesuffix(".0").replace(".", mark)
        return f"{digits}%" if isinstance(value, Percent) else digits
    return str(value)


def _text(data: bytes, name: str, edit: Edit) -> bytes:
    new, updates, removed, mark = edit
    encoding = files.encoding_of(data, name)
    delimiter = files.delimiter_of(files.lines_of(data, encoding))
    typed, cells = {}, {}
    taken: list[str] = []

    def lines() -> Iterator[str]:
        for line in files.lines_of(data, encoding):
            taken.append(line)
            yield line

    for number, row in files.text_rows(lines(), delimiter, name):
        typed[number] = "".join(taken).rstrip("\r\n")
        cells[number] = row
        taken.clear()
    top, titles = files.header_among(cells.items(), EXPECTED, name)
    added = _added_headers(titles, new)

    def joined(row: list[str]) -> str:
        csv.writer(line := io.StringIO(), delimiter=delimiter).writerow(row)
        return line.getvalue().removesuffix("\r\n")

    for number, row in cells.items():
        if added and number >= top and any(row):
            is_header = [cell.strip() for cell in row] == titles
            extra = [*map(inert, added)] if is_header else [""] * (len(titles) + len(added) - len(row))
            typed[number] += joined(["", *extra]) if extra else ""
    titles += added
    positions = {title: position for position, title in reversed(list(enumerate(titles)))}
    # The runs take their own rows in the order given, so a resumed sweep has the table of an unbroken one.
    places = iter([*sorted(filter(None, updates)), *range(len(cells) + 1, len(cells) + len(new) + 1)])
    for values, updated in zip(new, updates, strict=True):
        row = cells[updated] if updated else []
        row += [""] * (len(titles) - len(row))
        for header, value in values.items():
            row[positions[header]] = inert(value) if isinstance(value, str) else _written(value, mark)
        typed[next(places)] = joined(row)
    first = next(files.lines_of(data, encoding))
    ending = first[len(first.rstrip("\r\n")) :] or "\n"
    text = "".join(line + ending for number, line in typed.items() if number not in removed)
    try:
        return text.encode(encoding)
    except UnicodeEncodeError:
        return text.encode("utf-8-sig")  # with the mark by which Excel knows it


def _workbook(data: bytes, name: str, new: list[Cells], mark: str) -> bytes:
    """Edits the sheet's XML, because saving through openpyxl loses charts and the values of formulas."""
    from openpyxl.utils import get_column_letter

    sheet = files.sheet_of(data, name, EXPECTED)
    used = list(files.filled(files.sheet_rows(sheet, name)))
    top, titles = files.header_among(used, EXPECTED, name)
    added = _added_headers(titles, new)
    book = zipfile.ZipFile(io.BytesIO(data))
    document: Any = minidom.parseString(book.read(sheet._worksheet_path))
    (body,) = document.getElementsByTagNameNS("*", "sheetData")
    prefix = body.tagName.removesuffix("sheetData")

    def element(parent: Any, tag: str, **attributes: str) -> Any:
        child = parent.appendChild(document.createElement(prefix + tag))
        for key, value in attributes.items():
            child.setAttribute(key, value)
        return child

    lines = {int(row.getAttribute("r") or i): row for i, row in enumerate(_children(body), start=1)}
    last = used[-1][0]
    styles = {cell.getAttribute("r"): cell.getAttribute("s") for cell in _children(lines[last])}
    for number, values in [(top, dict(zip(added, added, strict=True))), *enumerate(new, start=last + 1)]:
        row = lines[top] if number == top else element(body, "row", r=str(number))
        if number != top and number in lines:
            body.removeChild(lines[number])  # it has only formats
        if row.hasAttribute("spans"):
            row.removeAttribute("spans")
        for position, header in enumerate(titles + added, start=1):
            if (value := values.get(header)) is not None:
                letter = get_column_letter(position)
                cell = element(row, "c", r=f"{letter}{number}", s=styles.get(f"{letter}{last}") or "0")
                if isinstance(value, str | bool | Percent):
                    cell.setAttribute("t", "inlineStr")
                    holder = element(element(cell, "is"), "t")
                    text = _written(value, mark)
                else:
                    holder = element(cell, "v")
                    text = _written(value, ".")
                holder.appendChild(document.createTextNode(text))
    for number in sorted(n for n in lines if n > last + len(new)):
        body.appendChild(lines[number])  # rows must be in order
    for stale in document.getElementsByTagNameNS("*", "dimension"):
        document.documentElement.removeChild(stale)
    with zipfile.ZipFile(result := io.BytesIO(), "w") as copy:
        for part in book.infolist():
            is_sheet = part.filename == sheet._worksheet_path
            copy.writestr(part, document.toxml("utf-8") if is_sheet else book.read(part))
    return result.getvalue()


def _children(node: Any) -> list[Any]:
    return [child for child in node.childNodes if child.nodeType == child.ELEMENT_NODE]


def _parquet(data: bytes, new: list[Cells], mark: str) -> bytes:
    import pyarrow.parquet

    old = pyarrow.parquet.read_table(pa.BufferReader(data))
    texts = {field.name for field in old.schema if "string" in str(field.type)}
    added = [
        pa.Table.from_pylist(
            [{c: _written(value, mark) if c in texts else value for c, value in row.items()}]
        )
        for row in new
    ]
    for position, field in enumerate(old.schema):
        if pa.types.is_dictionary(field.type):
            old = old.set_column(position, field.name, old[position].cast(field.type.value_type))
    try:
        joined = pa.concat_tables([old, *added], promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(
            f"This run does not fit the types of the table's columns ({error!s:.150})."
        ) from None
    pyarrow.parquet.write_table(joined, result := io.BytesIO(), compression="zstd")
    return result.getvalue()


def locked(path: str | Path) -> BaseFileLock:
    """Hold this around reading a table and `add_runs`, when what you add depends on what is there."""
    path = Path(path).expanduser().resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.with_name(f".{path.name}.lock"), is_singleton=True)


def add_runs(
    runs: pd.DataFrame, path: str | Path, *, remove: Collection[str] = (), check: bool = False
) -> None:
    """Add the rows `runs` to the table at `path`, or start one there. Any number of writers may do so.

    A run whose `run_id` is in the table updates that row's cells. All other rows, columns and cells stay as
    they were typed, but for the rows whose `run_id` is in `remove`. With `check`, nothing is written unless
    `read_runs` accepts the result.
    """
    path = Path(path).expanduser().resolve()
    runs = runs.convert_dtypes()  # a blank would otherwise turn a column of counts into decimals
    with locked(path):
        if not path.exists() or not path.stat().st_size:
            write_runs(runs, path)
            return
        table = read_table(path, expect=EXPECTED, keep_types=True, repeats=True, may_be_empty=True)
        require_known_version(table)
        if "format_version" in table:
            runs = runs.assign(format_version=FORMAT_VERSION)
        is_long = long_form.is_long(table)
        new = _in_style_of(table, long_form.lengthened(runs, table) if is_long else runs)
        ids = numbers.as_text(table["run_id"]) if list(table).count("run_id") == 1 else pd.Series(dtype=str)
        rows = {run_id: row for row, run_id in ids[::-1].items()}
        updates = [rows.pop(cells.get("run_id"), None) for cells in new]
        removed = set(ids.index[ids.isin(remove)]) - set(updates)
        contents = edited(path, Edit(new, updates, removed, _decimal_mark(table)))
        if check:
            read_runs(contents, path.name)
        with replacing(path, tag=str(os.getpid())) as partial:
            partial.write_bytes(contents)


def _meaning(header: object) -> str:
    return columns.canonical(long_form.usual_header(header))


def _in_style_of(table: pd.DataFrame, runs: pd.DataFrame) -> list[Cells]:
    """The filled cells of each run, under the table's own headers, and in percent where it is."""
    headers = {_meaning(header): header for header in reversed(table.columns)}
    results = {*columns.group_columns(runs, "acc"), *columns.SUMMARIES, "accuracy"}
    present = [headers[name] for name in map(_meaning, results) if name in headers]
    typed = numbers.as_text(pd.Series(table[present].head(1000).to_numpy(object).ravel()))
    signed = typed.str.endswith("%").any()
    bare = typed.str.fullmatch(r"([2-9]|[1-9][0-9]+)([.,][0-9]*)?").any()
    bare |= any(columns.PERCENT_UNIT.search(header) for header in present)

    def styled(column: str, value: Any) -> Any:
        if column not in results or not (signed or bare):
            return value
        percent = round(100 * value, 8)
        return percent if bare and not 0 < percent <= 1 else Percent(percent)

    names = {column: headers.get(_meaning(column), column) for column in runs}
    return [
        {names[column]: styled(column, value) for column, value in run.items() if pd.isna(value) is not True}
        for run in runs.to_dict("records")
    ]


def _decimal_mark(table: pd.DataFrame) -> str:
    measured = [c.startswith(("acc", "weight_", *columns.SUMMARIES)) for c in map(_meaning, table)]
    return "," if numbers.decimal_marks(table.loc[:, measured]) == {","} else "."
