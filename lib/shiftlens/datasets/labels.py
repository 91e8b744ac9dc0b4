"""A dataset from the cells of a user's label, attribute and split columns."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens.datasets.base import TRAIN, UNKNOWN, UNUSED, Columns, Dataset, Features, Images, Texts, notice
from shiftlens.datasets.columns import (
    cells_for,
    refuse_leak,
    split_by_column,
    text_of,
    warn_of_ignored_splits,
)
from shiftlens.datasets.picks import picks_of, splits_with_picks
from shiftlens.datasets.settings import DataSettings
from shiftlens.datasets.splits import default_split
from shiftlens.errors import InputError
from shiftlens.groups import JOIN, Ints
from shiftlens.table.categories import MISSING, encode, is_missing
from shiftlens.table.files import column_key
from shiftlens.table.numbers import decimals, read_numbers, refuse_cells

MAX_GROUPS = 10_000
_ALWAYS_CATEGORIES = 50
_ENOUGH_FOR_QUARTILES = 20_000


def missing_spellings(settings: DataSettings) -> tuple[str, ...]:
    return MISSING if settings.missing_values is None else ("", *settings.missing_values)


def unlabelled(table: pd.DataFrame, settings: DataSettings) -> NDArray[np.bool_]:
    """The rows to skip: those with a blank label, or the "-" of SNLI and MultiNLI for no agreement."""
    labels = cells_for("label_column", table, settings)
    is_skipped = labels == ""
    if "-" in missing_spellings(settings) and not (labels == "+").any():
        is_skipped |= labels == "-"
    if is_skipped.all():
        raise InputError(f"No row has a {labels.name}. To pick rows to label, use choose_rows or `choose`.")
    if is_skipped.any():
        written = " or ".join(repr(cell) if cell else "blank" for cell in labels[is_skipped].unique())
        notice(
            f"{is_skipped.sum():,} of {len(table):,} rows were skipped, because their "
            f"{labels.name} is {written}."
        )
    return is_skipped.to_numpy()


def labelled_dataset(
    inputs: Features | Images | Texts,
    table: pd.DataFrame,
    columns: Columns,
    settings: DataSettings,
    units: pd.Series | None = None,
) -> Dataset:
    """Rows that share a value of `split_by`, or else of `units`, stay in one split."""
    labels = text_of(table[columns.label])
    y, class_names = _categories(
        labels, settings, "Numeric targets are not supported: make classes of them, or check label_column."
    )
    is_unknown = pd.Series(y == UNKNOWN, table.index)
    refuse_cells(labels, is_unknown, "stands for a missing label. Empty the cell, or set missing_values")
    a, attribute_names = _attribute_codes(table, columns.attributes, settings)
    if len(class_names) < 2 or not attribute_names or len(class_names) * len(attribute_names) > MAX_GROUPS:
        raise InputError(
            f"Column {labels.name} has {len(class_names)} values and "
            f"{' with '.join(columns.attributes) or 'the attribute'} has {len(attribute_names)}. "
            f"Both must be categories, with at least 2 classes and at most {MAX_GROUPS:,} groups; "
            "check label_column and attribute_column."
        )

    if together := split_by_column(table, settings):
        units = text_of(table[together])
        columns = replace(columns, together=together)
        refuse_cells(units, units == "", "cannot say which rows belong together; fill it in")
    unit = None if units is None else units.factorize()[0]
    picks_of(table)  # refuses a misspelt one
    if columns.split is None:
        named = {columns.label, *columns.attributes, *(settings.feature_columns or ())}
        warn_of_ignored_splits([name for name in table if name not in named])
        split = default_split(y, a, unit)
    else:
        split = splits_with_picks(table, columns.split, unit)
        if units is not None:
            refuse_leak(units[split != UNUSED], split[split != UNUSED])
        _warn_of_untrained_classes(labels, y, split)
    return Dataset(
        settings.dataset,
        inputs,
        y,
        a,
        split,
        class_names,
        attribute_names,
        unit=unit,
        split_given=columns.split is not None,
        columns=columns,
    )


def _categories(cells: pd.Series, settings: DataSettings, fix: str) -> tuple[Ints, tuple[str, ...]]:
    if (count := cells.nunique()) > max(_ALWAYS_CATEGORIES, len(cells) / 2):
        raise InputError(
            f"Column {cells.name} has {count:,} values in {len(cells):,} rows, so they are no categories. "
            + fix
        )
    return encode(cells, missing_spellings(settings))


def _attribute_codes(
    table: pd.DataFrame, columns: tuple[str, ...], settings: DataSettings
) -> tuple[Ints, tuple[str, ...]]:
    """One value for each combination that occurs. A row that lacks any of its parts has none."""
    cuts = cut_points(settings.bands, columns)
    if not columns:
        return np.zeros(len(table), np.int64), ("all",)
    combined = np.zeros(len(table), np.int64)
    names = [""]
    for column in columns:
        cells = text_of(table[column])
        if cuts.get(column):
            codes, values = in_bands(cells, cuts[column], missing_spellings(settings))
        else:
            example = suggested_bands(cells.iloc[:_ENOUGH_FOR_QUARTILES])
            fix = f"Set bands to {example}, or check" if example else "Check"
            codes, values = _categories(cells, settings, f"{fix} attribute_column.")
        _warn_of_unknown(cells[codes == UNKNOWN], len(cells))
        known = (combined != UNKNOWN) & (codes != UNKNOWN)
        pairs, combined[known] = np.unique(combined[known] * len(values) + codes[known], return_inverse=True)
        combined[~known] = UNKNOWN
        names = [names[pair // len(values)] + JOIN + values[pair % len(values)] for pair in pairs]
    return combined, tuple(name.removeprefix(JOIN) for name in names)


def _warn_of_unknown(cells: pd.Series, rows: int) -> None:
    if cells.empty or (len(cells) > rows / 2 and (cells == "").all()):  # a few tags, as was meant
        return
    message = f"{len(cells):,} rows have no {cells.name}, so they belong to no group."
    if written := " and ".join(repr(cell) for cell in cells.unique() if cell):
        message += f" {written} counted as missing; to keep it as a value, set missing_values to ''."
    notice(message)


def _warn_of_untrained_classes(labels: pd.Series, y: Ints, split: Ints) -> None:
    """A class that only the evaluation rows have is often a second name for one of the others."""
    untrained = ~np.isin(y, y[split == TRAIN])
    if untrained.any() and not untrained.all():
        new, usual = (", ".join(map(repr, labels[rows].unique()[:5])) for rows in (untrained, ~untrained))
        notice(f"No training row has {labels.name} {new}. Is that another spelling of {usual}?")


def cut_points(bands: str | None, attributes: tuple[str, ...]) -> dict[str, list[float]]:
    """The setting `bands`, by attribute column. No cut points stand for a group for each value."""
    columns = {column_key(name): name for name in attributes}
    cuts = {}
    for part in filter(str.strip, (bands or "").split(";")):
        name, equals, points = part.rpartition("=")
        if not equals or column_key(name) not in columns:
            raise InputError(
                f"bands needs an attribute column ({', '.join(attributes) or 'there is none'}) and where to "
                f"cut it, as in age=30,50; got {part!r:.60}."
            )
        numbers = read_numbers(points, f"bands of {name}") if points.strip() else []
        if not np.isfinite(numbers).all() or (np.diff(numbers) <= 0).any():
            raise InputError(f"The cut points in bands must be numbers that rise; got {part!r:.60}.")
        cuts[columns[column_key(name)]] = numbers
    return cuts


def in_bands(cells: pd.Series, cuts: list[float], missing: tuple[str, ...]) -> tuple[Ints, tuple[str, ...]]:
    """Each text cell's band, and the bands' names. A cut point belongs to the band above it."""
    values = decimals(cells.mask(is_missing(cells, missing), "")).to_numpy(float)
    written = [f"{cut:.12g}" for cut in cuts]
    between = (f"{low} to under {high}" for low, high in pairwise(written))
    codes = np.where(np.isnan(values), UNKNOWN, np.searchsorted(cuts, values, side="right"))
    return codes, (f"under {written[0]}", *between, f"{written[-1]} and over")


def suggested_bands(cells: pd.Series) -> str | None:
    """A value for `bands` that cuts this column near its quartiles; None unless it holds numbers."""
    values = pd.to_numeric(cells, errors="coerce").dropna()
    if len(values) < 0.9 * (cells.notna() & (cells != "")).sum() or values.nunique() < 2:
        return None
    quartiles = values.quantile([0.25, 0.5, 0.75]).to_numpy()
    spread = np.ptp(quartiles) or np.ptp(values)
    step = 10 ** np.floor(np.log10(spread / 2))
    return f"{cells.name}=" + ",".join(f"{cut:.12g}" for cut in np.unique(np.round(quartiles / step) * step))
