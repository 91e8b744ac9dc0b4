"""Finding a user's table, and reading it: JSON Lines and UCI's layout here, all else by `read_table`."""

import json
import lzma
import re
import zlib
from pathlib import Path
from typing import Any

import pandas as pd

from shiftlens.datasets.base import notice
from shiftlens.datasets.columns import USUAL_NAMES
from shiftlens.datasets.settings import DataSettings
from shiftlens.errors import InputError
from shiftlens.table.files import PACKED, column_key, read_table

MAX_JSON_BYTES = 600_000_000  # MultiNLI's training file has 493 MB
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt", re.IGNORECASE)
_JSON_BLOCK = 20_000_000
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".data")


def given_path(settings: DataSettings) -> Path:
    if settings.data_path is None:
        raise InputError(f"The dataset {settings.dataset} needs data_path, the file that holds your data.")
    path = Path(settings.data_path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path.")
    return path


def own_path(settings: DataSettings) -> Path:
    """The file that `data_path` names, or the only table in the folder that it names."""
    path = given_path(settings)
    if not path.is_dir():
        return path
    tables = tables_in(path)
    if len(tables) != 1:
        found = f"several tables ({', '.join(file.name for file in tables):.200})" if tables else "no table"
        raise InputError(f"{path} holds {found}; give the path of the one with your labels.")
    return tables[0]


def tables_in(folder: Path) -> list[Path]:
    """A table that is packed, or in UCI's layout, counts only where there is no plain one."""
    # Names that start with a dot or a tilde are the leavings of macOS and Excel.
    tables = sorted(file for file in folder.glob("[!.~]*") if _suffix(file) in _TABLE_SUFFIXES)
    return [file for file in tables if file.suffix.lower() in _TABLE_SUFFIXES[:-1]] or tables


def _suffix(path: Path) -> str:
    return _unpacked(path).suffix.lower()


def _unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in PACKED else path


def read_own_table(path: Path, settings: DataSettings) -> pd.DataFrame:
    """Indexed by the row numbers that messages give. Cells are text, unless the format has types."""
    if _suffix(path) in (".jsonl", ".ndjson"):
        return _json_lines(path)
    names = _unpacked(path).with_suffix(".names")
    if settings.column_names is None and _suffix(path) in (".data", ".test") and names.is_file():
        return _uci_table(path, names, settings)
    expected = [
        name for role, usual in USUAL_NAMES.items() for name in (getattr(settings, role), *usual) if name
    ]
    expected += (settings.attribute_column or "").split(",") if settings.attribute_column else []
    table = read_table(path, expect=expected, keep_types=True, repeats=True, header=settings.column_names)
    named = {column_key(name) for name in expected}.intersection(map(column_key, table))
    if not named and any(re.fullmatch(r"-?[0-9.]+", str(name)) for name in table):
        raise InputError(
            f"{path.name} seems to have no header, and no {settings.label_column or 'label'} column. Its "
            f"first row is {', '.join(map(str, table)):.80}. Set column_names, or label_column."
        )
    return _without_totals(table, path)


def _without_totals(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """A spreadsheet's last row, if its first cell calls it a total and no other row is called so."""
    filled = [
        place for place, cell in enumerate(table.iloc[-1]) if not (isinstance(cell, str) and cell == "")
    ]
    cells = table.iloc[:, filled[0]]
    if len(table) < 2 or not _TOTAL.fullmatch(str(cells.iloc[-1])) or (cells == cells.iloc[-1]).sum() > 1:
        return table
    notice(f"Row {table.index[-1]} of {path.name} holds totals, and was left out.")
    return table.iloc[:-1]


def _json_lines(path: Path) -> pd.DataFrame:
    """In blocks, because a row takes many times its size while it is Python objects."""
    too_large = InputError(
        f"{path.name} holds more than the limit of {MAX_JSON_BYTES / 1e6:g} MB, or of "
        f"{_JSON_BLOCK / 1e6:g} MB in one line; keep only what is needed."
    )
    if path.stat().st_size > MAX_JSON_BYTES:
        raise too_large
    blocks, number, size = [], 0, 0
    try:
        with PACKED.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
            while block := file.read(_JSON_BLOCK):
                rest = file.readline(_JSON_BLOCK)
                if (size := size + len(block) + len(rest)) > MAX_JSON_BYTES or len(rest) == _JSON_BLOCK:
                    raise too_large
                lines = (block + rest).removesuffix("\n").split("\n")
                numbered = enumerate(lines, start=number + 1)
                rows = {row: _json_object(line, row, path) for row, line in numbered if line.strip()}
                blocks.append(pd.DataFrame(list(rows.values()), index=list(rows)))
                number += len(lines)
    except (OSError, EOFError, UnicodeError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"Cannot read {path.name} ({error}); save it as JSON Lines in UTF-8.") from None
    if not any(map(len, blocks)):
        raise InputError(f"{path.name} is empty.")
    return pd.concat(blocks)


def _json_object(line: str, number: int, path: Path) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise InputError(f"{path.name} is not one JSON object a line; see line {number}.")
    return row


def _uci_table(path: Path, names_file: Path, settings: DataSettings) -> pd.DataFrame:
    """The layout of C4.5: no header, the features listed in a .names file, and the class last.

    A row may end in a full stop. Given the folder, its .test file is the test split.
    """
    lines = names_file.read_text(encoding="utf-8", errors="replace").splitlines()
    header = [match[1] for line in lines if (match := re.match(r"([^|:\s][^|:]*):.*\.\s*$", line))]
    label = settings.label_column
    header.append(label if label and column_key(label) not in map(column_key, header) else "class")
    files = {"train": path}
    test = path.with_name(path.name.replace(".data", ".test"))
    if given_path(settings).is_dir() and test.is_file():
        files["test"] = test
    parts = [read_table(file, header=header) for file in files.values()]
    if len(parts) > 1:
        table = pd.concat([part.assign(split=split) for split, part in zip(files, parts, strict=True)])
        parts = [table.set_axis(range(1, len(table) + 1))]
    return parts[0].assign(**{header[-1]: parts[0][header[-1]].str.removesuffix(".")})
