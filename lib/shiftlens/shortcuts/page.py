"""A suspected shortcut as one page that opens offline: the gallery, and a form that saves a sheet of tags."""

from base64 import b64encode
from contextlib import suppress
from io import BytesIO
from textwrap import shorten

import numpy as np
import pandas as pd
from PIL import Image

from shiftlens.datasets import Dataset, Features, ImageFiles, Texts
from shiftlens.datasets.columns import USUAL_NAMES
from shiftlens.datasets.images import read_image
from shiftlens.groups import Ints
from shiftlens.storage import digest
from shiftlens.table.categories import MISSING
from shiftlens.table.files import column_key, inert
from shiftlens.views.pages import templates_beside

_SIDE = 320  # pixels
_LONGEST = 600  # characters of an example
_TEMPLATES = templates_beside(__file__)


def page_of(
    data: Dataset, gallery: list[tuple[str, Ints, Ints]], rows: Ints, sheet: pd.DataFrame, headline: str
) -> str:
    """`gallery` has each class's typical and suspect rows. The `sheet` starts with the `rows` to tag."""
    *_, name = sheet
    is_own = name in data.columns.attributes
    taken = {*sheet, *data.table, *USUAL_NAMES["label_column"], *USUAL_NAMES["split_column"]}
    form = {
        "store": f"shiftlens-tags-{digest(sheet.to_csv(), data.input_keys[rows])}",
        "name": name,
        "values": list(data.attribute_names) if is_own else [],
        "taken": sorted(
            {column_key(taken_name) for taken_name in (*taken, *USUAL_NAMES["file_column"])}
            - {column_key(name)}
        ),
        "missing": list(MISSING),
        "header": list(sheet),
        "cells": sheet.map(str).map(inert).to_numpy().tolist(),
    }
    return _TEMPLATES.get_template("page.html").render(
        headline=headline,
        gallery=[(label, *(_examples(data, examples) for examples in both)) for label, *both in gallery],
        examples=_examples(data, rows),
        is_own=is_own,
        form=form,
    )


def descriptions(data: Dataset, rows: Ints) -> list[str]:
    """Each row's text or file, or else its cells that are no features."""
    inputs, columns = data.inputs, data.columns
    if isinstance(inputs, ImageFiles):
        return [inputs.names[row] for row in rows]
    if isinstance(inputs, Texts):
        parts = [texts for texts in (inputs.first, inputs.second) if texts]
        return [" ‖ ".join(texts[row] for texts in parts)[:_LONGEST] for row in rows]
    unshown = [*columns.features, *columns.attributes, columns.label, columns.split]
    cells = data.table.iloc[rows].drop(columns=unshown, errors="ignore")
    return [
        shorten(", ".join([f"row {number}", *(f"{name}: {cell}" for name, cell in row.items())]), _LONGEST)
        for number, (_, row) in zip(data.index_of(rows), cells.iterrows(), strict=True)
    ]


def _examples(data: Dataset, rows: Ints) -> list[dict[str, str | None]]:
    return [
        {"text": text, "picture": picture(data, row)}
        for row, text in zip(rows, descriptions(data, rows), strict=True)
    ]


def picture(data: Dataset, row: int) -> str | None:
    """A small copy of the row's image, as a link that holds it. None if it has none."""
    inputs, image = data.inputs, None
    if isinstance(inputs, ImageFiles):
        image = read_image(inputs.root / inputs.names[row], whites=inputs.whites)
    elif isinstance(inputs, Features):  # embeddings may have their photos' paths beside them
        for name in data.table:
            if column_key(name) in USUAL_NAMES["file_column"]:
                with suppress(OSError), Image.open(str(data.table[name].iloc[row])) as stored:
                    image = stored.convert("RGB")
    elif not isinstance(inputs, Texts):
        image = Image.fromarray(
            inputs.pixels(None if inputs.native_shape else _SIDE)[np.array([row])].squeeze()
        )
    if image is None:
        return None
    image.thumbnail((_SIDE, _SIDE))
    image.save(file := BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{b64encode(file.getvalue()).decode()}"
