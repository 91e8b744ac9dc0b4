"""Runs from what people already have: per-sample predictions, or the logs of the group_DRO code."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from shiftlens import table
from shiftlens.datasets import UNKNOWN
from shiftlens.datasets.columns import USUAL_NAMES
from shiftlens.errors import InputError
from shiftlens.groups import GroupAccuracy, Groups, accuracy_by_group
from shiftlens.table.categories import category_key, encode
from shiftlens.table.columns import NAMES
from shiftlens.table.files import column_key
from shiftlens.table.grouping import split_by_groups, stored_names
from shiftlens.table.numbers import as_text, proportions, refuse_cells, whole_numbers

_NAMES = {
    "y": (*USUAL_NAMES["label_column"], "y_true"),
    "a": USUAL_NAMES["attribute_column"],
    "prediction": ("prediction", "pred", "predicted", "y_pred"),
}
_DRO_ACCURACY, _DRO_COUNT = "avg_acc_group:{}", "processed_data_count_group:{}"


def import_run(
    source: str | Path | pd.DataFrame, counts: Sequence[float], epoch: int | None = None
) -> pd.DataFrame:
    """A one-row runs table. `counts` are the training counts, and `epoch` picks a log's row (default: last).

    `source` has a row a test sample with y, a and prediction, or is group_DRO's test.csv or val.csv.
    `attrs["groups"]` says what each group stands for.
    """
    if not isinstance(source, pd.DataFrame):
        expected = [_DRO_ACCURACY.format(0), *(name for names in _NAMES.values() for name in names)]
        source = table.read_table(source, expect=expected)
    if _DRO_ACCURACY.format(0) in map(column_key, source):
        scores = _from_log(source.rename(columns=column_key), epoch)
        groups, names = Groups.numbered(len(scores.count) // 2, 2), {}
    elif epoch is not None:
        raise InputError("An epoch can be chosen only in a group_DRO log.")
    else:
        scores, groups = _from_predictions(source)
        names = table.name_columns(groups)
    parts = {"n": groups.numbers("counts", counts), "acc": scores.accuracy, "n_test": scores.count}
    row = {
        c: x for prefix, values in parts.items() for c, x in zip(groups.columns(prefix), values, strict=True)
    }
    run = table.read_runs(pd.DataFrame([row | names], index=[1]))
    run.attrs["groups"] = {
        code: f"y={y}, a={a}" for code, (y, a) in zip(groups.codes, groups.pairs, strict=True)
    }
    return run


def append_run(run: pd.DataFrame, path: Path) -> bool:
    """Add to a runs table that shiftlens wrote, or start one. False if the table already has this run."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        table.write_runs(run, path)
        return True
    if "format_version" not in table.read_table(path):
        raise InputError(
            f"{path} was not written by shiftlens, and rewriting it could lose its layout; name a new file."
        )
    earlier = table.read_runs(path)
    _require_same_groups(run, earlier, path)
    runs = table.read_runs(pd.concat([earlier, run]))
    if runs.duplicated([column for column in run if column not in NAMES]).iloc[-1]:
        return False
    table.write_runs(runs, path)
    return True


def _require_same_groups(run: pd.DataFrame, earlier: pd.DataFrame, path: Path) -> None:
    new, named = table.groups_of(run), stored_names(earlier)
    known = named if named and stored_names(run) else [groups for groups, _ in split_by_groups(earlier)]
    if new not in known and Groups.numbered(*new.shape) not in ([] if known is named else known):
        raise InputError(
            f"This run's groups ({', '.join(new.names):.150}) are not those of {path} "
            f"({', '.join(known[0].names):.150}). Spell them alike, or name another table."
        )


def _from_predictions(samples: pd.DataFrame) -> tuple[GroupAccuracy, Groups]:
    y, a, prediction = (_cells(samples, role) for role in _NAMES)
    for column in samples:
        if (
            column_key(column) in (*USUAL_NAMES["split_column"], "epoch", "seed")
            and samples[column].nunique() > 1
        ):
            raise InputError(f"Column {column} has several values; keep the rows of one model on one split.")
    (label, classes), (attribute, attributes) = encode(y), encode(a)
    for cells, codes in ((y, label), (a, attribute)):
        refuse_cells(
            cells, pd.Series(codes == UNKNOWN, cells.index), "names no group; fill it in or remove the row"
        )
    if len(classes) < 2 or len(attributes) < 2 or len(classes) * len(attributes) > len(samples):
        raise InputError(
            f"{y.name} has {len(classes)} values and {a.name} has {len(attributes)}; "
            "each must be a category with at least two."
        )
    keys = category_key(pd.Series(classes))
    predicted = category_key(prediction).map({key: code for code, key in enumerate(keys)})
    problem = f"is not one of the classes ({', '.join(classes):.100}); give predicted classes, not scores"
    refuse_cells(prediction, predicted.isna(), problem)
    groups = Groups(classes, attributes)
    return accuracy_by_group(predicted == label, groups.index(label, attribute), len(groups)), groups


def _cells(samples: pd.DataFrame, role: str) -> pd.Series:
    found = [column for column in samples if column_key(column) == role]
    found = found or [column for column in samples if column_key(column) in _NAMES[role]]
    if len(found) != 1:
        raise InputError(
            f"Name exactly one column {role}. Predictions need y, a and prediction; "
            f"the table has {', '.join(map(str, samples)):.200}."
        )
    return as_text(samples[found[0]])


def _from_log(log: pd.DataFrame, epoch: int | None) -> GroupAccuracy:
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
