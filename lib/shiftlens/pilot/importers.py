"""A run that was trained elsewhere, from its predictions or a group_DRO log, as a row of a runs table."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftlens import table
from shiftlens.datasets.columns import USUAL_NAMES
from shiftlens.errors import InputError
from shiftlens.groups import JOIN, Floats, GroupAccuracy, Groups, Ints, accuracy_by_group
from shiftlens.learners import codes_of
from shiftlens.table import columns
from shiftlens.table.categories import category_key, encode
from shiftlens.table.columns import split_by_groups, stored_names
from shiftlens.table.files import column_key
from shiftlens.table.numbers import as_text, proportions, read_number, refuse_cells, whole_numbers
from shiftlens.table.query import by_group

ByGroup = Sequence[float] | Mapping[str, float]
_NAME_THE_COLUMN = {
    "python": "If the file's groups were misread, name the attribute= column or the group= index.",
    "command": "If the file's groups were misread, name the --attribute column or the --group index.",
}
_MEASURES = ("n", "acc", "n_test", "weight")
PREDICTION_NAMES = ("prediction", "predictions", "pred", "preds", "predicted", "y_pred")
_NAMES = {
    "label": (*USUAL_NAMES["label_column"], "labels", "y_true"),
    "attribute": ("a", *USUAL_NAMES["attribute_column"]),
    "prediction": PREDICTION_NAMES,
}
_DRO_ACCURACY, _DRO_COUNT = "avg_acc_group:{}", "processed_data_count_group:{}"
_MOST_VALUES = 10_000
_BLOCK = 1_000_000
MAX_CELLS = 100_000_000  # as many as fit in the largest file
HEADERS = [_DRO_ACCURACY.format(0), *(name for names in _NAMES.values() for name in names)]


def import_run(
    source: str | Path | pd.DataFrame,
    counts: ByGroup,
    epoch: int | None = None,
    *,
    label: str | None = None,
    attribute: str | Sequence[str] | None = None,
    group: str | None = None,
    prediction: str | None = None,
    weights: ByGroup | None = None,
    groups: Groups | None = None,
) -> pd.DataFrame:
    """A one-row runs table, for `append_run`.

    `source` has a row for each test sample of one model, or is group_DRO's test.csv or val.csv, whose row
    `epoch` picks (default: the last). `label`, `attribute` and `prediction` name columns that have no usual
    name. `attribute` may be several columns or "none", and `group` names a column of group indices instead.
    `counts` are the distinct training samples of each group, and `weights` the weight of one sample in the
    loss; both are in group order or by name. `groups` are those of the table that the run is meant for.
    """
    if not isinstance(source, pd.DataFrame):
        expected = [*HEADERS, *filter(None, (label, group, prediction))]
        source = table.read_table(source, expect=expected, repeats=True, keep_types=True, max_cells=MAX_CELLS)
    logged = is_log(source)
    if logged:
        scores = from_log(source, epoch)
        run_groups = Groups.numbered(len(scores.count) // 2, 2)
    elif epoch is not None:
        raise InputError("An epoch can be chosen only in a group_DRO log.")
    else:
        scores, run_groups = from_predictions(source, label, attribute, group, prediction)
    groups = groups or run_groups
    if logged or group:  # these give places, not names
        classes = _by_place(run_groups.classes, groups.classes) if logged else run_groups.classes
        run_groups = Groups(classes, _by_place(run_groups.attributes, groups.attributes))
    places = _places(run_groups, groups)
    parts = {"n": _by_group("counts", counts, groups, places), "acc": np.full(len(groups), np.nan)}
    parts["n_test"] = np.zeros(len(groups))
    parts["acc"][places], parts["n_test"][places] = scores.accuracy, scores.count
    if weights is not None:
        parts["weight"] = _by_group("weights", weights, groups, places)
    row: dict[str, Any] = {} if logged else table.name_columns(groups)
    row = {c: x for p, values in parts.items() for c, x in zip(groups.columns(p), values, strict=True)} | row
    run = table.read_runs(pd.DataFrame([row], index=[1]))
    run.attrs["groups"] = {
        code: f"y={y}, a={a}" if groups.shape[1] > 1 else f"y={y}"
        for code, (y, a) in zip(groups.codes, groups.pairs, strict=True)
    }
    return run


def _by_place(numbers: tuple[str, ...], names: tuple[str, ...]) -> tuple[str, ...]:
    return names if len(names) == len(numbers) and set(names) != set(numbers) else numbers


def _places(run_groups: Groups, groups: Groups) -> list[int]:
    """Where each of `run_groups` stands among `groups`, by name."""
    found = []
    for names, known in ((run_groups.classes, groups.classes), (run_groups.attributes, groups.attributes)):
        mine, theirs = (list(category_key(pd.Series(part, dtype=str))) for part in (names, known))
        if len(mine) == len(theirs) == 1:
            mine = theirs  # with no attribute, its one value may have any name
        if not set(mine) <= set(theirs) or len(mine) == 1 < len(theirs):
            raise InputError(
                f"This run's groups ({', '.join(run_groups.names):.150}) are not those of the table "
                f"({', '.join(groups.names):.150}). Spell them alike, or name another table.",
                **_NAME_THE_COLUMN,
            )
        found.append(list(map(theirs.index, mine)))
    return [y * groups.shape[1] + a for y in found[0] for a in found[1]]


def _by_group(name: str, values: ByGroup, groups: Groups, places: list[int]) -> Floats:
    by_name = hasattr(values, "keys")
    if len(values) != len(groups) and not (by_name and name == "weights"):
        raise InputError(
            f"{name} needs {len(groups)} numbers, for {', '.join(groups.names):.300}; got {len(values)}.",
            **_NAME_THE_COLUMN,
        )
    numbers = groups.numbers(name, values, default=1 if name == "weights" else None)
    if not by_name and (numbers[places] != numbers[sorted(places)]).any():
        raise InputError(
            f"The table orders its groups otherwise than this file does ({', '.join(groups.names):.200}), "
            f"so a list is ambiguous. Give {name} by name, as in {groups.names[0]}={numbers[0]:g}."
        )
    return numbers


def runs_in(path: str | Path) -> pd.DataFrame | None:
    """The runs at `path`, or None if there is no table yet, or only its header."""
    path = Path(path).expanduser()
    if not path.exists() or not path.stat().st_size:
        return None
    return None if table.read_table(path, repeats=True, may_be_empty=True).empty else table.read_runs(path)


def named_groups(runs: pd.DataFrame | None, settings: Mapping[str, object]) -> Groups | None:
    """The groups that the runs with these `settings` have names for, if there is one such naming."""
    named = [] if runs is None else stored_names(_selected(runs, settings)[0])
    return named[0] if len(named) == 1 else None


def append_run(run: pd.DataFrame, path: str | Path, settings: Mapping[str, object] | None = None) -> bool:
    """Add the result of `import_run` to any runs table, or start one. False if the table has it already.

    The run counts as one more of the table's experiment, so it gets the settings that all rows share,
    which `run.attrs["settings"]` then lists. `settings` are its own cells, such as {"encoder": "resnet50"},
    and also choose among several experiments.
    """
    settings = dict(settings or {})
    if clash := [name for name in settings if columns.canonical(name) in (*run, "run_id")]:
        raise InputError(f"The column {clash[0]} is not a setting, and cannot be set.")
    with table.locked(path):
        if (earlier := runs_in(path)) is not None:
            alike, is_new = _selected(earlier, settings)
            _require_same_groups(run, alike, Path(path))
            if not is_new and _is_among(run, alike):
                return False
            run.attrs["settings"] = shared = _shared_settings(alike, settings, is_new)
            settings = shared | _in_types_of(earlier, settings)
            run = run.assign(**{c: x for c, x in _derived(run, earlier).items() if c in earlier})
        table.add_runs(run.assign(**settings), path, check=True)
    return True


def _selected(runs: pd.DataFrame, settings: Mapping[str, object]) -> tuple[pd.DataFrame, bool]:
    """The rows that come closest to these settings, and whether some setting is new to them."""
    found = 0
    for name, value in settings.items():
        with suppress(InputError):
            runs = table.select(runs, {name: value})
            found += 1
    return runs, found < len(settings)


def _require_same_groups(run: pd.DataFrame, earlier: pd.DataFrame, path: Path) -> None:
    new = table.groups_of(run)
    named = stored_names(earlier)
    known = named if named and stored_names(run) else [groups for groups, _ in split_by_groups(earlier)]
    if new not in known and Groups.numbered(*new.shape) not in ([] if known is named else known):
        raise InputError(
            f"This run's groups ({', '.join(new.names):.150}) are not those of {path} "
            f"({', '.join(known[0].names):.150}). Spell and order them alike, or name another table."
        )
    if not named and new != Groups.numbered(*new.shape):
        warnings.warn(f"{path.name} had no names for its groups; check their order.", stacklevel=3)


def _is_among(run: pd.DataFrame, earlier: pd.DataFrame) -> bool:
    groups = table.groups_of(run)
    new, old = (np.hstack([by_group(rows, groups, p) for p in _MEASURES]) for rows in (run, earlier))
    return bool(np.isclose(old, new, rtol=0, atol=1e-9, equal_nan=True).all(axis=1).any())


def _shared_settings(alike: pd.DataFrame, settings: Mapping[str, object], is_new: bool) -> dict[str, Any]:
    given = set(map(columns.canonical, settings))
    names = [c for c in table.settings_in(alike) if c not in given]
    if is_new and given & set(table.SETTING_COLUMNS):
        names = [name for name in names if name != "settings_id"]
    if several := [name for name in names if alike[name].nunique(dropna=False) > 1]:
        warnings.warn(f"The table has several values of {several[0]}; this run has none.", stacklevel=3)
    shared = {name: alike[name].iloc[0] for name in names if name not in several}
    return {name: value for name, value in shared.items() if not pd.isna(value)}


def _in_types_of(runs: pd.DataFrame, settings: Mapping[str, Any]) -> dict[str, Any]:
    typed = {columns.canonical(name): value for name, value in settings.items()}
    for name, value in typed.items():
        if isinstance(value, str) and name in runs and runs[name].dtype.kind in "if":
            with suppress(InputError):
                number = read_number(value, name)
                typed[name] = number if f"{number:g}" == value or name in columns.QUANTITIES else value
    return typed


def _derived(run: pd.DataFrame, earlier: pd.DataFrame) -> dict[str, Any]:
    latest = pd.to_numeric(earlier.get("round", pd.Series()), errors="coerce").max()
    summaries = dict(zip(columns.SUMMARIES, table.summaries_of(run), strict=True))
    return summaries | {"n": table.counts_of(run).sum(), "round": latest}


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
    cells = kinds[prediction]
    predicted = pd.Series(codes_of(cells, classes), cells.index)
    problem = f"is not one of the classes ({', '.join(classes):.100}); give predicted classes, not scores"
    refuse_cells(cells, predicted < 0, problem)
    return accuracy_by_group(predicted == y, groups.index(y, a), len(groups), times), groups


def _kinds(samples: pd.DataFrame) -> tuple[pd.DataFrame, Ints]:
    """Millions of samples are of a few kinds. Returns each block's first of each kind, and their sizes."""
    firsts, sizes = [], []
    for start in range(0, len(samples), _BLOCK):
        block = samples.iloc[start : start + _BLOCK]
        if (column := next(iter(block.columns[block.nunique() > _MOST_VALUES]), None)) is not None:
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
    joined = (JOIN.join(values[i] for values, i in zip(names, row, strict=True)) for row in found)
    return a.ravel(), tuple(joined)


def _from_index(cells: pd.Series, y: Ints) -> tuple[Ints, tuple[str, ...]]:
    index = whole_numbers(cells)
    refuse_cells(cells, index.isna() | (index > _MOST_VALUES), "is not a group index")
    size = int(index.max()) // (int(y.max()) + 1) + 1
    problem = f"does not fit its label. A group index is class × {size} + attribute, both counted from 0"
    refuse_cells(cells, index // size != y, problem)
    return index.to_numpy() % size, Groups.numbered(2, size).attributes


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
