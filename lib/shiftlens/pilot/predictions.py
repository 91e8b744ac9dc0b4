"""Accuracy by group from what people already have: per-sample predictions, or a log of the group_DRO code."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shiftlens import table
from shiftlens.datasets.columns import USUAL_NAMES
from shiftlens.errors import InputError
from shiftlens.groups import JOIN, GroupAccuracy, Groups, Ints
from shiftlens.table.categories import category_key, encode
from shiftlens.table.numbers import as_text, refuse_cells, whole_numbers
from shiftlens.table.proportions import proportions
from shiftlens.table.rows import column_key

_NAMES = {
    "label": (*USUAL_NAMES["label_column"], "labels", "y_true"),
    "attribute": ("a", *USUAL_NAMES["attribute_column"]),
    "prediction": ("prediction", "predictions", "pred", "preds", "predicted", "y_pred"),
}
_DRO_ACCURACY, _DRO_COUNT = "avg_acc_group:{}", "processed_data_count_group:{}"
_MOST_VALUES = 10_000
_BLOCK = 1_000_000
MAX_CELLS = 100_000_000  # as many as fit in the largest file
HEADERS = [_DRO_ACCURACY.format(0), *(name for names in _NAMES.values() for name in names)]


def is_log(source: pd.DataFrame) -> bool:
    return HEADERS[0] in map(column_key, source)


def from_predictions(
    samples: pd.DataFrame,
    label: str | None,
    attribute: str | Sequence[str] | None,
    group: str | None,
    prediction: str | None,
) -> tuple[GroupAccuracy, Groups]:
    """The other arguments name columns, as those of `import_run` do."""
    if samples.empty:
        raise InputError("The table of predictions has no rows.")
    samples = samples if samples.index.is_unique else samples.reset_index(drop=True)
    label, prediction = _column(samples, "label", label), _column(samples, "prediction", prediction)
    if group and attribute:
        raise InputError("A group index already says what the attribute is; name only one of the two.")
    others = [table.find_column(samples, group)] if group else _attribute_columns(samples, attribute)
    used = [label, prediction, *others]
    if len(set(used)) < len(used):
        raise InputError(f"The label, prediction and attribute need a column each; got {', '.join(used)}.")
    _require_one_model(samples, used)
    kinds, times = _kinds(samples[used])
    y, classes = _encoded(kinds[label])
    if len(classes) < 2:
        raise InputError(f"Column {label} has only {classes[0]}; a test set needs at least two classes.")
    a, attributes = _from_index(kinds[others[0]], y) if group else _joined(kinds[others])
    groups = Groups(classes, attributes)
    tested, right = (
        np.bincount(groups.index(y, a), weights, len(groups))
        for weights in (times, times * (_predicted(kinds[prediction], classes) == y))
    )
    accuracy = np.where(tested > 0, right / np.maximum(tested, 1), np.nan)
    return GroupAccuracy(accuracy, tested.astype(np.int64)), groups


def _kinds(samples: pd.DataFrame) -> tuple[pd.DataFrame, Ints]:
    """Millions of samples are of a few kinds. Returns each block's first of each kind, and their sizes."""
    firsts, sizes = [], []
    for start in range(0, len(samples), _BLOCK):
        block = samples.iloc[start : start + _BLOCK]
        for column in block.columns[block.nunique() > _MOST_VALUES]:
            raise InputError(
                f"Column {column} has over {_MOST_VALUES:,} values; give categories, not scores."
            )
        kind = block.groupby(list(block), sort=False, dropna=False, observed=True).ngroup()
        firsts.append(block[~kind.duplicated().to_numpy()])
        sizes.append(np.bincount(kind))
    return pd.concat(firsts).apply(as_text), np.concatenate(sizes)


def _usual(samples: pd.DataFrame, role: str) -> list[str]:
    found = [column for column in samples if column_key(column) == _NAMES[role][0]]
    return found or [column for column in samples if column_key(column) in _NAMES[role]]


def _column(samples: pd.DataFrame, role: str, name: str | None) -> str:
    found = [name] if name else _usual(samples, role)
    if len(set(found)) != 1:
        raise InputError(
            f"Cannot tell which is the column {role}; the table has {', '.join(map(str, samples)):.200}.",
            python=f"Name it with {role}=.",
            command=f"Name it with --{role}.",
        )
    return table.find_column(samples, found[0])


def _attribute_columns(samples: pd.DataFrame, names: str | Sequence[str] | None) -> list[str]:
    if names is None:
        return [_column(samples, "attribute", None)] if _usual(samples, "attribute") else []
    if isinstance(names, str):
        names = [names] if names in samples else [] if names == "none" else names.split(",")
    return [table.find_column(samples, name) for name in names]


def _require_one_model(samples: pd.DataFrame, used: list[str]) -> None:
    for column, cells in samples.items():
        is_setting = column_key(column) in (*USUAL_NAMES["split_column"], "epoch", "seed", "model", "run")
        if is_setting and column not in used and cells.nunique() > 1:
            raise InputError(f"Column {column} has several values; keep the rows of one model on one split.")


def _encoded(cells: pd.Series) -> tuple[Ints, tuple[str, ...]]:
    refuse_cells(cells, cells.str.lower().isin(["", "nan"]), "names no group; fill it in or remove the row")
    return encode(cells, missing=(), warn=False)


def _joined(columns: pd.DataFrame) -> tuple[Ints, tuple[str, ...]]:
    """Each combination of the attributes that occurs is one value."""
    if columns.empty:
        return np.zeros(len(columns), dtype=np.int64), ("0",)
    codes, names = zip(*(_encoded(cells) for _, cells in columns.items()), strict=True)
    found, a = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
    return a.ravel(), tuple(JOIN.join(own[i] for own, i in zip(names, row, strict=True)) for row in found)


def _from_index(cells: pd.Series, y: Ints) -> tuple[Ints, tuple[str, ...]]:
    index = whole_numbers(cells)
    refuse_cells(cells, index.isna() | (index > _MOST_VALUES), "is not a group index")
    size = int(index.max()) // (int(y.max()) + 1) + 1
    problem = f"does not fit its label. A group index is class × {size} + attribute, both counted from 0"
    refuse_cells(cells, index // size != y, problem)
    return index.to_numpy() % size, Groups.numbered(2, size).attributes


def _predicted(cells: pd.Series, classes: tuple[str, ...]) -> pd.Series:
    codes = {key: code for code, key in enumerate(category_key(pd.Series(classes)))}
    if set(codes) in ({"0", "1"}, {"false", "true"}):
        no, yes = (codes[key] for key in sorted(codes))
        codes = {"0": no, "false": no, "1": yes, "true": yes}
    predicted = category_key(cells).map(codes)
    problem = f"is not one of the classes ({', '.join(classes):.100}); give predicted classes, not scores"
    refuse_cells(cells, predicted.isna(), problem)
    return predicted


def from_log(log: pd.DataFrame, epoch: int | None) -> GroupAccuracy:
    log = log.rename(columns=column_key)
    groups = range(sum(column.startswith(_DRO_ACCURACY.format("")) for column in log))
    if len(groups) < 4 or len(groups) % 2:
        raise InputError(f"The log has {len(groups)} groups; expected two for each of at least two classes.")
    epochs = whole_numbers(log[table.find_column(log, "epoch")])
    row = log[epochs == (epochs.iloc[-1] if epoch is None else epoch)]
    if row.empty:
        raise InputError(f"The log has no such epoch; it runs from {epochs.min():g} to {epochs.max():g}.")
    if len(row) > 1:
        raise InputError(
            "The log has several rows for that epoch, as train.csv does; give test.csv or val.csv."
        )
    accuracy, count = (
        [row[table.find_column(row, form.format(g))] for g in groups] for form in (_DRO_ACCURACY, _DRO_COUNT)
    )
    for cells in (*accuracy, *count):
        refuse_cells(
            cells,
            as_text(cells) == "",
            "is not a number; the log may be cut short, so choose an earlier epoch",
        )
    tested = np.array([whole_numbers(cells).iloc[0] for cells in count])
    return GroupAccuracy(
        np.where(tested > 0, proportions(pd.concat(accuracy, axis=1)).iloc[0], np.nan), tested
    )
