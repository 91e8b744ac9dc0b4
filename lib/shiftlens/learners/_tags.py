"""A sheet of tags that knows rows by a key, for data that is no folder of images."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftlens.datasets import UNKNOWN, Dataset
from shiftlens.datasets.base import notice
from shiftlens.datasets.columns import text_of
from shiftlens.errors import InputError
from shiftlens.storage import require_version
from shiftlens.table.categories import encode
from shiftlens.table.files import column_key, find_column, read_table
from shiftlens.table.numbers import refuse_cells

VERSION = 1
KEY = "shiftlens_row"
_MOST_LOST = 0.2  # of the tags; more point to other data
_SHOWN = ("row", "example")  # for the person who tags


def tag_keys(data: Dataset) -> pd.Series:
    """By position, for the first of any rows with equal inputs."""
    return pd.Series(data.input_keys).drop_duplicates().map(f"v{VERSION}-{{:016x}}".format)


def keyed_tags(reading: dict[str, Any]) -> pd.Series | None:
    """The `tag_sheet`'s tags by key, named after their column. None if it has no keys, or there is none."""
    if reading.get("tag_sheet") is None:
        return None
    path = Path(reading["tag_sheet"]).expanduser()
    sheet = read_table(path, expect=[KEY, "file"])
    if KEY not in map(column_key, sheet):
        return None
    named = reading.get("attribute_column")
    names = [str(name) for name in sheet if column_key(name) not in (KEY, *_SHOWN)]
    if isinstance(named, str) and column_key(named) != "none":
        names = [find_column(sheet, named)]
    elif "attribute" in names:  # beside any notes
        names = ["attribute"]
    if len(names) != 1:
        raise InputError(
            f"Which column of {path.name} holds the tags? Set attribute_column to one of "
            f"{', '.join(names):.200}."
        )
    keys = text_of(sheet[find_column(sheet, KEY)]).str.lower()
    tags = text_of(sheet[names[0]])
    keys, tags = keys[tags != ""], tags[tags != ""]
    for version in keys.str.extract(r"^v(\d+)-")[0].dropna().unique():
        require_version(path.name, int(version), VERSION)
    differs = tags != tags.groupby(keys).transform("first")
    refuse_cells(keys, differs, f"is in {path.name} twice, with different tags")
    return tags.set_axis(keys)[~keys.duplicated().to_numpy()]


def with_tags(data: Dataset, tags: pd.Series, missing: tuple[str, ...]) -> Dataset:
    """They join any that the data has in a column of the same name, and win over those."""
    keys = tag_keys(data)
    name = str(tags.name)
    if name in (data.columns.label, data.columns.split, *data.columns.features):
        raise InputError(f"The data has a {name} already; give the sheet's column of tags another name.")
    places = pd.Index(keys).get_indexer(tags.index)
    if lost := np.count_nonzero(places < 0):
        problem = f"{lost:,} of the sheet's {len(tags):,} tags are for rows that the data lacks"
        if lost > _MOST_LOST * len(tags):
            raise InputError(f"{problem}. Give the data, and the features, that it was made from.")
        notice(f"{problem}, or that have changed. They were left out.")
        tags, places = tags[places >= 0], places[places >= 0]
    cells = np.full(len(data.y), "", object)
    if name in data.table and data.name != "embeddings":
        cells = text_of(data.table[name]).to_numpy(object, copy=True)
    cells[keys.index[places]] = tags.to_numpy()
    a, values = encode(pd.Series(cells, data.table.index, name=name, dtype=str), missing)
    if not values:
        raise InputError(f"The sheet's column {name} holds no tags yet; fill some in.")
    table = data.table.assign(**{name: pd.Series(cells, data.table.index).mask(a == UNKNOWN)})
    columns = replace(data.columns, attributes=(name,))
    return replace(data, a=a, attribute_names=values, table=table, columns=columns)
