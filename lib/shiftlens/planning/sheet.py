"""Counts in hand, prices and availability, from a user's sheet."""

from pathlib import Path

import pandas as pd

from shiftlens.errors import InputError, unknown_name
from shiftlens.groups import Groups
from shiftlens.table import numbers, read_table
from shiftlens.table.files import column_key

_NAMES = ("group", "label", "attribute")
_AMOUNTS = ("have", "cost", "available")
_UNLIMITED = ("inf", "any", "unlimited")


def read_offers(source: str | Path, groups: Groups) -> dict[str, dict[str, float]]:
    """For each of have, cost and available that the sheet has, its filled cells by the groups' names.

    A row names a label, an attribute value or both, in those columns or in one called group.
    """
    sheet = read_table(source, expect=_NAMES + _AMOUNTS).rename(columns=column_key)
    if sheet.filter(_NAMES).empty or sheet.filter(_AMOUNTS).empty:
        raise InputError(
            f"{Path(source).name} needs the column label, attribute or group, and have, cost or available; "
            f"it has {', '.join(sheet):.200}."
        )
    for column in set(sheet) - {*_NAMES, *_AMOUNTS}:
        if "did you mean" in str(error := unknown_name(column, _AMOUNTS, "column")):
            raise error
    keys = _keys(sheet, groups)
    numbers.refuse_cells(keys, keys == "", "names no group")
    numbers.refuse_cells(keys, keys.duplicated(), "is listed twice")
    amounts, found = sheet.filter(_AMOUNTS), {}
    amounts = amounts.mask(amounts.map(str.lower).isin({"available": _UNLIMITED}), "1e9")
    marks = numbers.decimal_marks(amounts)
    for name, cells in amounts.items():
        values = numbers.decimals(cells, marks) if name == "cost" else numbers.whole_numbers(cells, marks)
        found[str(name)] = values.set_axis(keys).dropna().to_dict()
    return found


def _keys(sheet: pd.DataFrame, groups: Groups) -> pd.Series:
    if "group" in sheet and "label" not in sheet:
        return sheet["group"]
    parts = sheet.filter(["label", "attribute"][: 1 + (groups.shape[1] > 1)])
    return pd.Series(["/".join(filter(None, row)) for row in parts.to_numpy()], sheet.index, name="group")
