"""Counts in hand, prices and availability, from a user's sheet."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from shiftlens.errors import InputError, unknown_name
from shiftlens.groups import JOIN, Groups
from shiftlens.table import numbers, read_table
from shiftlens.table.categories import is_missing
from shiftlens.table.files import column_key

_NAMES = ("group", "label", "attribute")
_AMOUNTS = ("have", "cost", "available")
_UNLIMITED = ("inf", "any", "unlimited")


def read_offers(source: str | Path, groups: Groups) -> dict[str, dict[str, float]]:
    """For each of have, cost and available that the sheet has, its filled cells by the groups' names.

    A row names a label, an attribute value or both, in those columns, in one called group, or in columns
    with the user's own titles, such as income, race and sex.
    """
    sheet = read_table(source, expect=_NAMES + _AMOUNTS).rename(columns=column_key)
    naming = _naming_columns(sheet, groups)
    if sheet[naming].empty or sheet.filter(_AMOUNTS).empty:
        raise InputError(
            f"{Path(source).name} needs the column label, attribute or group, and have, cost or available; "
            f"it has {', '.join(sheet):.200}."
        )
    for column in (c for c in sheet if c not in (*naming, *_NAMES, *_AMOUNTS)):
        if "did you mean" in str(error := unknown_name(column, _AMOUNTS, "column")):
            raise error
        known = ", ".join(_NAMES + _AMOUNTS)
        warnings.warn(
            f"The column {column} of {Path(source).name} is not used; only {known} are.", stacklevel=2
        )
    keys = pd.Series(
        ["/".join(filter(None, row)) for row in sheet[naming].to_numpy()], sheet.index, name="group"
    )
    numbers.refuse_cells(keys, keys == "", "names no group")
    numbers.refuse_cells(keys, keys.duplicated(), "is listed twice")
    amounts = sheet.filter(_AMOUNTS)
    found = {}
    amounts = amounts.mask(amounts.map(str.lower).isin({"available": _UNLIMITED}), "1e9")
    for name, cells in amounts.items():
        means = {"have": "0", "cost": "a price, and 0 under available", "available": "0"}[str(name)]
        unclear = is_missing(cells) & (cells != "")
        numbers.refuse_cells(
            cells, unclear, f"is unclear. Does it mean none? Then write {means}; or leave it blank"
        )
    marks = numbers.decimal_marks(amounts)
    for name, cells in amounts.items():
        values = numbers.decimals(cells, marks) if name == "cost" else numbers.whole_numbers(cells, marks)
        found[str(name)] = values.set_axis(keys).dropna().to_dict()
    return found


def _naming_columns(sheet: pd.DataFrame, groups: Groups) -> list[str]:
    """In the order of the parts of a group's name."""
    if "group" in sheet and "label" not in sheet:
        return ["group"]
    others = [column for column in sheet if column not in _NAMES + _AMOUNTS]

    def holding(names: Iterable[str]) -> list[str]:
        """The first other column that is mostly of these names. Numbers could be anything, so are not."""
        words = {name.casefold() for name in names if not name.isdigit()}
        for column in others:
            if sheet[column][sheet[column] != ""].str.casefold().isin(words).mean() >= 0.5:
                others.remove(column)
                return [column]
        return []

    label = ["label"] if "label" in sheet else holding(groups.classes)
    if groups.shape[1] == 1 or "attribute" in sheet:
        return [*label, "attribute"] if groups.shape[1] > 1 else label
    parts = zip(*(name.split(JOIN) for name in groups.attributes), strict=False)
    return label + (holding(groups.attributes) or [column for names in parts for column in holding(names)])
