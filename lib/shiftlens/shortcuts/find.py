"""`find_shortcut`, and what it returns."""

from collections.abc import Sequence
from dataclasses import replace
from html import escape
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from shiftlens.datasets import TRAIN, VALIDATION, Dataset
from shiftlens.datasets.features import OWN_TEXT
from shiftlens.datasets.splits import given_split
from shiftlens.errors import InputError
from shiftlens.fixing.wording import WIDTH
from shiftlens.groups import Floats, Ints, checked
from shiftlens.labelling.sheets import write_sheet
from shiftlens.learners import KEY, Options, read_rows, tag_keys
from shiftlens.shortcuts import page
from shiftlens.spreading.chances import spread
from shiftlens.spreading.gaussian import suspect
from shiftlens.spreading.inferring import components_of, in_key_order, with_photo_encoder
from shiftlens.spreading.verdict import Verdict
from shiftlens.storage import write_text

TAGS = 60
_SUSPECTS = 0.6  # of the rows to tag; the others are random, and show what is usual
_FEWEST_ROWS, _MOST_CLASSES = 100, 100
_MOST_ON_A_PAGE = 1000
_IN_A_ROW, _CLASSES_SHOWN = 6, 10  # of the gallery


def find_shortcut(
    data: str | Path | pd.DataFrame,
    *,
    label: str | None = None,
    attribute: str | None = None,
    encoders: str | Sequence[str] = (),
    **settings: Any,
) -> "Shortcut":
    """Look for something that goes with the class in labelled images, texts or embeddings, with no attribute.

    The result shows examples for and against it, and asks for the tags that `fix` needs to mend it.

    data, label: as for `run_pilot`. A test split is left alone.
    attribute: the column of any tags so far. Those, or an earlier round's `tag_sheet`, are built on.
    encoders: the frozen encoder. By default it is DINOv2-small for photos, and all-MiniLM-L6-v2 for texts.
    settings: as for `run_pilot`, such as tag_sheet, text_column, device or seed.
    """
    options = Options.of(None, label, attribute, encoders=encoders, **settings)
    if len(options.encoders) > 1:
        raise InputError("A shortcut is looked for in one encoder's features, so name one.")
    read = read_rows(data, options)
    if prose := [name for name, why in read.columns.doubtful.items() if why == OWN_TEXT]:
        raise InputError(
            f"Is {prose[0]} the text to look in? Then set text_column to it, here and for fix. If not, name "
            "it in ignore_columns."
        )
    if read.attribute_names == ("all",):  # arrays get a column that says so
        table = read.table.drop(columns=list(read.columns.attributes))
        read = replace(read, table=table, columns=replace(read.columns, attributes=()))
    rows = in_key_order(read, np.flatnonzero(np.isin(given_split(read), (TRAIN, VALIDATION))))
    classes = len(np.unique(read.y[rows]))
    if len(rows) < _FEWEST_ROWS or classes < 2 or len(read.class_names) > _MOST_CLASSES:
        raise InputError(
            f"Finding a shortcut takes {_FEWEST_ROWS} rows or more, in 2 to {_MOST_CLASSES} classes; this "
            f"data has {len(rows):,} in {classes:,}."
        )
    if len(read.columns.attributes) > 1 or (read.columns.attributes and (read.a[rows] >= 0).all()):
        raise InputError(
            f"This data has its {' and '.join(read.columns.attributes)} already, so give it to fix. To look "
            "for another shortcut, set attribute_column to none, and name those columns in ignore_columns."
        )
    x = components_of(read, with_photo_encoder(read, options), rows)
    return Shortcut(read, rows, x, options)


class Shortcut:
    """A suspected shortcut. It shows itself in a notebook, as a gallery and a form for tags.

    suspicion: each row's chance of going against what is usual in its class, by the row's index.
    tags: what the tags so far show, as `Fix.tags` does; None before there are any.
    """

    def __init__(self, data: Dataset, rows: Ints, x: Floats, options: Options) -> None:
        self._data, self._rows, self._options = data, rows, options
        y = data.y[rows]
        classes = len(data.class_names)
        self._tagged = rows[data.a[rows] >= 0] if data.columns.attributes else rows[:0]
        found = spread(x, y, data.a[rows], data.groups.shape) if len(self._tagged) else None
        self.tags = found and Verdict.of(found, data)
        if found and found.is_read:
            chances = found.known
            usual = (np.eye(classes)[y].T @ chances).argmax(axis=1)
        else:
            chances = suspect(x, y, classes)[0]
            usual = np.arange(classes)
        self._suspicion = 1 - chances[np.arange(len(y)), usual[y]]
        order = np.argsort(rows)
        self.suspicion = pd.Series(self._suspicion[order], self._data.index_of(rows[order]), name="suspicion")

    def rows_to_tag(self, n: int = TAGS, out: str | Path | None = None) -> pd.DataFrame:
        """`n` of the data's rows that have no tag yet, with their index: suspects and random ones, by turns.

        Give `fix` the data with their attribute filled in, and the others' blank. Or name a new .csv or .xlsx
        file as `out`, fill in its last column, and give that as `tag_sheet`. It keeps any earlier tags.
        """
        rows = self._to_tag(n)
        if out is not None:
            write_sheet(self._sheet(rows), Path(out).expanduser(), "", ())
        return self._data.table.iloc[rows].set_axis(self._data.index_of(rows))

    def to_html(self, path: str | Path | None = None, n: int = TAGS) -> str:
        """One page that opens offline, with the gallery and `n` examples to tag. Any `path` gets it."""
        rows = self._to_tag(checked("n", n, 1, _MOST_ON_A_PAGE))
        text = page.page_of(self._data, self._gallery(), rows, self._sheet(rows), self._headline())
        if path is not None:
            write_text(Path(path).expanduser(), text)
        return text

    def _repr_html_(self) -> str:
        size = "width: 100%; height: 720px; border: 0"
        return (
            f'<div><iframe title="shortcut" style="{size}" srcdoc="{escape(self.to_html())}"></iframe></div>'
        )

    def __repr__(self) -> str:
        return fill(self._headline(), WIDTH)

    def _headline(self) -> str:
        if self.tags:
            return str(self.tags)
        return (
            f"A shortcut is only suspected. Of {len(self._rows):,} rows, about {self._suspicion.mean():.0%} "
            "look more like another class than their own. They may go against a shortcut, or just be hard or "
            f"wrongly labelled. If you can see what sets them apart, tag {TAGS} rows, and fix will tell."
        )

    def _to_tag(self, n: Any) -> Ints:
        """Each class takes its turn, so that a sheet which is left half done still has them all."""
        if checked("n", n, 1) % 1:
            raise InputError(f"n is a number of rows, so it must be whole; got {n}.")
        data = self._data
        random = np.random.default_rng([self._options.seed, len(self._tagged)])
        draws = pd.DataFrame(random.exponential(size=(len(self._rows), 2)), self._rows, ["suspect", "random"])
        draws["suspect"] /= self._suspicion.clip(1e-12)  # the least of these is drawn by its chance
        is_first = np.isin(self._rows, np.unique(data.input_keys, return_index=True)[1])
        draws = draws[
            is_first & ~np.isin(self._rows, self._tagged) & (given_split(data)[self._rows] == TRAIN)
        ]
        places = draws.groupby(data.y[draws.index]).rank() / [_SUSPECTS, 1 - _SUSPECTS]
        turns = places.min(axis=1).groupby(data.y[draws.index]).rank(method="first")
        return turns.sort_values(kind="stable").index.to_numpy()[: int(n)]

    def _gallery(self) -> list[tuple[str, Ints, Ints]]:
        """For each class, typical rows and the most suspect ones. The most suspect classes come first."""
        data = self._data
        suspicion = pd.Series(self._suspicion, self._rows)
        suspicion = suspicion[~pd.Index(data.input_keys[self._rows]).duplicated()]
        classes = suspicion.groupby(data.y[suspicion.index])
        gallery = []
        for y in classes.mean().nlargest(_CLASSES_SHOWN).index:
            in_class = classes.get_group(y)
            typical = in_class[in_class <= in_class.median()][:_IN_A_ROW].index
            against = in_class.drop(typical).nlargest(_IN_A_ROW).index
            gallery.append((data.class_names[y], typical.to_numpy(), against.to_numpy()))
        return gallery

    def _sheet(self, rows: Ints) -> pd.DataFrame:
        """These rows with an empty last column, and then the earlier tags."""
        data = self._data
        name = (*self._data.columns.attributes, "attribute")[0]
        while name in data.table and name not in data.columns.attributes:
            name = f"new_{name}"
        if data.name == "image_folder":
            every = np.r_[rows, self._tagged]
            sheet = {"file": data.table["file"].to_numpy()[every]}
        else:
            keys = tag_keys(data)
            every = np.r_[rows, np.intersect1d(self._tagged, keys.index)]
            sheet = {KEY: keys[every].to_numpy(), "row": self._data.index_of(every).map(str)}
            sheet["example"] = page.descriptions(data, every)
        tags = np.array([*data.attribute_names, ""])[np.where(np.isin(every, rows), -1, data.a[every])]
        return pd.DataFrame(sheet | {name: tags})
