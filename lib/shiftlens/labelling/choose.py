"""`choose_rows` and `add_labels`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens.datasets import TEST, TRAIN, VALIDATION, Dataset
from shiftlens.datasets.base import CHOSEN, PICK, notice
from shiftlens.datasets.columns import text_of
from shiftlens.datasets.picks import GUESS, KEY, RANDOM, picks_of
from shiftlens.datasets.splits import given_split
from shiftlens.errors import InputError
from shiftlens.fixing.score_columns import Named, ScoreColumns, column_names
from shiftlens.groups import FEW_ROWS, Floats, Ints, checked
from shiftlens.labelling import pool as pools
from shiftlens.labelling import sheets as label_sheets
from shiftlens.labelling.margins import Picker, Vectors, in_parts, margins_of, smallest_first
from shiftlens.labelling.pool import CONSTANT
from shiftlens.labelling.sheets import Sheets
from shiftlens.learners import Function, Options, Task, make_learner, read_rows, require_bands, width_of
from shiftlens.table import find_column

_RANDOM_SHARE = 0.2  # of a batch, while some group is too small to measure
_CELLS_AT_A_TIME, _MOST_ROWS_AT_A_TIME = 16_000_000, 250_000
_TO_FIND_A_THRESHOLD = 2000  # rows
_IMAGES_AT_A_TIME = 4096  # or texts


def choose_rows(
    data: str | Path | pd.DataFrame,
    pool: Any = None,
    *,
    budget: int,
    label: str | None = None,
    attribute: str | Sequence[str] | None = None,
    learner: Any = None,
    scores: Named | None = None,
    threshold: float | None = None,
    out: str | Path | None = None,
    sheets: Sheets = (),
    random_share: float | None = None,
    show_guess: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """`budget` rows of the pool, with their index, in the order to label them.

    They are the rows that your learner is least sure of, without copies or near-duplicates. The further
    column `shiftlens_pick` says "chosen", or "random" for a row that was drawn for evaluation. Keep it with
    the rows: `fix` and `run_pilot` then train on the chosen ones, and never evaluate on them.

    data, label, attribute, learner, settings: as for `run_pilot`. The learner must give scores.
    pool: a table, an array or .npz file of features, or a folder of images. By default it is the rows of
        `data` whose label is blank.
    scores: in place of a learner, the pool's columns of a trained model's probabilities or logits: one for
        each class, or for two classes just one. Then no row needs a label yet. `threshold` is as for `fix`.
    out: a new .csv or .xlsx file, for a person to fill in.
    sheets: earlier sheets, however far they are filled in. Their labels are used, and no row returns.
    random_share: the part to draw at random. By default it is 0.2 if a group has under 30 rows, or else 0.
        The result's `attrs["small_groups"]` names such groups.
    show_guess: add the model's guess, which may sway the labeller.
    """
    if checked("budget", budget, 1) % 1:
        raise InputError(f"budget is a number of rows, so it must be whole; got {budget}.")
    checked("random_share (a share, as in 0.2)", random_share or 0, 0, 1)
    if out is not None:
        label_sheets.require_new_sheet(out := Path(out).expanduser())
    options = Options.of(learner, label, attribute, **settings)

    labelled = pools.labelled_part(
        data, options.reading, pool is not None, may_be_empty=scores is not None and not sheets
    )
    unlabelled = pools.read_pool(pool, labelled, options.reading)
    header = unlabelled.rows.iloc[:0].rename(columns=str)
    score_names = [find_column(header, name) for name in column_names(scores, options.learner)]
    labelled, offered = label_sheets.with_sheets(labelled, unlabelled, sheets)
    options = replace(options, reading=labelled.reading)
    source = pools.comparable(labelled, set(header).difference(score_names)) if scores else labelled.source
    # New rows' spellings of a blank are read as those of the data's file were.
    known = replace(
        labelled.as_written(read_rows(source, options)), from_frame=not isinstance(data, str | Path)
    )
    require_bands(known, options)
    unlabelled = pools.with_folders_as_attribute(unlabelled, known)
    inputs = partial(unlabelled.inputs, data=known, settings=options.data_settings)

    vectors = Vectors(known, options.missing)
    vectors.read(inputs(slice(0, 1)))  # a missing column should show before the training
    is_open = _still_open(known, unlabelled.rows, labelled.offered, score_names, vectors)
    is_open[offered.index.to_numpy(np.int64)] = False
    if score_names:
        predicted = None
        margins = _margins_of_columns(unlabelled.rows, score_names, known, threshold)
    else:
        predicted, margins = _margins_of_learner(known, options, inputs, len(is_open), show_guess)
    small = _small_groups(known)
    if random_share is None:
        random_share = _RANDOM_SHARE if small else 0
    picker = Picker(vectors, np.arange(len(known.y)), lambda rows: vectors.read(inputs(rows)))
    random = np.random.default_rng([options.seed, len(known.y)])
    positions, picks = _pick(picker, margins, is_open, min(int(budget), len(is_open)), random_share, random)

    added = {PICK: picks}
    if show_guess and predicted is not None:
        added[GUESS] = np.array(known.class_names)[predicted[positions]]
    if out is not None:
        sheet = label_sheets.sheet_of(unlabelled, positions, known, added, score_names, show_guess)
        # A labeller names the data's own classes, even if one is set against the rest.
        own_classes = pools.as_labelled(labelled) if "positive_label" in options.reading else known
        classes = () if labelled.is_stand_in else own_classes.class_names
        label_sheets.write_sheet(sheet, Path(out), known.columns.label, classes)
    batch = unlabelled.typed(positions)
    if not known.columns.features and "path" not in batch:
        added["path"] = inputs(positions)["path"].to_numpy()
    _warn_about(batch, budget, known, options, vectors)
    batch = batch.assign(**added)
    batch.attrs["small_groups"] = small
    return batch


def add_labels(
    data: str | Path | pd.DataFrame,
    pool: Any = None,
    *,
    sheets: Sheets,
    label: str | None = None,
    attribute: str | Sequence[str] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """The labelled rows of `data`, and then those that the `sheets` have labelled, for `fix` or `run_pilot`.

    The arguments are those that told `choose_rows` how to read the data. New rows have the pool's own cells,
    in the data's columns. The result's `attrs` count the sheets' rows that were `added` and left `blank`.
    """
    return grown_table(data, pool, sheets, as_typed=False, label=label, attribute=attribute, **settings)


def grown_table(data: Any, pool: Any, sheets: Sheets, as_typed: bool, **settings: Any) -> pd.DataFrame:
    """`add_labels`. With `as_typed`, the cells of files stay text, to be written again as they came."""
    reading = Options.of(**settings | {"learner": None}).reading
    labelled = pools.labelled_part(data, reading, has_pool=pool is not None)
    unlabelled = pools.read_pool(pool, labelled, reading)
    grown, offered = label_sheets.with_sheets(labelled, unlabelled, sheets)
    if grown is labelled:
        raise InputError("sheets must name one or more sheets that choose_rows wrote.")
    table = grown.source
    is_filled = offered["y"] >= 0
    if labelled.cells is not None:
        new = unlabelled.rows.iloc[offered.index[is_filled]]
        table = pools.with_own_cells(table, labelled.cells, new, as_typed and unlabelled.from_file)
    table.attrs = {"added": int(is_filled.sum()), "blank": int((~is_filled).sum())}
    return table


def _small_groups(data: Dataset) -> list[str]:
    """The groups that have too few random draws outside any test split."""
    is_measurable = np.isin(given_split(data), (TRAIN, VALIDATION)) & ~data.train_only
    counts = data.group_counts(np.flatnonzero(is_measurable))
    return [data.groups.names[group] for group in np.flatnonzero(counts < FEW_ROWS)]


def _still_open(
    data: Dataset,
    rows: pd.DataFrame,
    waiting: pd.DataFrame | None,
    score_names: list[str],
    vectors: Vectors,
) -> NDArray[np.bool_]:
    """The pool's `rows` that the data neither has nor is `waiting` for. The picker finds mere copies."""
    is_open = np.full(len(rows), True) if PICK not in rows else (picks_of(rows) == "").to_numpy(copy=True)
    for table in (data.table if vectors.equal_by_chance else None, waiting):
        if table is None or table.empty:
            continue
        cells = label_sheets.identifying(rows, data.columns.label, [*score_names, *data.columns.attributes])
        shared = [name for name in cells if name in table]
        known = label_sheets.cell_hashes(table[shared])
        if table is waiting or len(np.unique(known)) > len(known) / 2:  # an id tells its rows apart
            is_open &= ~np.isin(label_sheets.cell_hashes(cells[shared]), known)
        elif KEY not in table:
            is_open &= ~rows.index.isin(table.index[picks_of(table) != ""])
    if (name := data.columns.together) in rows and data.split_given:
        held_out = data.table[name][np.isin(data.split, (VALIDATION, TEST))]
        is_open &= ~text_of(rows[name]).isin(text_of(held_out)).to_numpy()
    return is_open


def _margins_of_columns(
    rows: pd.DataFrame, names: list[str], data: Dataset, threshold: float | None
) -> Floats:
    """The model may know more classes than the labelled rows have."""
    if max(len(names), 2) < len(data.class_names):
        raise InputError(f"scores needs a column for each class: {', '.join(data.class_names):.200}.")
    return margins_of(np.asarray(ScoreColumns.unbound(names, rows, threshold).scores(rows).values))


def _margins_of_learner(
    data: Dataset, options: Options, inputs: Callable[[slice], pd.DataFrame], size: int, with_classes: bool
) -> tuple[Ints | None, Floats]:
    """Each of the pool's `size` rows' class, if asked for, and margin, by the learner as it is."""
    train = np.flatnonzero(given_split(data) == TRAIN)
    if len(np.unique(data.y[train])) < 2:
        raise InputError("The training rows must hold two classes or more; check split_column.")
    learner = make_learner(data, options)
    learner.expect(train, train[:0])
    read = learner.reader()
    task = Task(train, np.ones(len(train)), options.seed, train[:0], as_is=True)
    model = learner.call(learner.training(task), on="the labelled rows")

    has_threshold = True  # it may, until its first answers show otherwise

    def score(rows: pd.DataFrame) -> tuple[Ints | None, NDArray | None]:
        if isinstance(learner, Function):  # it gets the data's columns, and no labels
            rows = rows.drop(columns=data.columns.label, errors="ignore")
            rows = rows.reindex(columns=list(learner.inputs(train[:0])))
        if hasattr(model, "bare_values") and not (with_classes or has_threshold):
            return None, model.bare_values(read(rows))
        scores = model.scores(read(rows))
        return scores.predicted, scores.values

    step = _IMAGES_AT_A_TIME
    if isinstance(learner, Function):  # it trains each time that it is asked
        step = size
    elif width := width_of(data):
        step = min(_CELLS_AT_A_TIME // width + 1, _MOST_ROWS_AT_A_TIME)
    if not isinstance(learner, Function):
        first, values = learner.call(partial(score, inputs(slice(0, _TO_FIND_A_THRESHOLD))), on="the pool")
        has_threshold = values is not None and bool((values.argmax(axis=1) != first).any())
    classes, margins = [], []
    with options.progress_bar("Scoring the pool", size, "row") as bar:
        for start in range(0, size, step):
            predicted, values = learner.call(
                partial(score, inputs(slice(start, start + step))), on="the pool"
            )
            if values is None:
                raise InputError(
                    "Rows are chosen by the model's scores, and this learner gives only classes. Use one "
                    "with predict_proba or decision_function, or return a score for each class."
                )
            classes.append(predicted)
            is_lead = has_threshold and values.shape[1] == 2
            margins.append(values[:, 1] - values[:, 0] if is_lead else margins_of(values))
            bar.update(len(values))
    margin = np.concatenate(margins)
    if is_lead:
        margin = np.abs(margin - _boundary(margin, np.concatenate(classes)))
    return np.concatenate(classes) if with_classes else None, margin


def _boundary(lead: Floats, predicted: Ints) -> float:
    """The `lead` of the second class's score from which a model predicts it, going by how often it does."""
    return float(np.quantile(lead, np.mean(predicted == 0))) if ((lead > 0) != predicted).any() else 0.0


def _pick(
    picker: Picker, margins: Floats, is_open: NDArray, budget: int, share: float, random: np.random.Generator
) -> tuple[Ints, NDArray]:
    """Positions in the pool, of which `share` are random, and how each was picked."""
    # The random ones come first, since a draw from what the model has left would lack the hard rows.
    drawn = np.empty(0, np.int64)
    if number := round(share * budget):
        drawn = picker.take(in_parts(random.permutation(np.flatnonzero(is_open))), number, varied=False)
    is_open[drawn] = False
    candidates = (rows[is_open[rows]] for rows in smallest_first(margins, random))
    chosen = picker.take(candidates, budget - len(drawn), varied=True)
    if not len(chosen) + len(drawn):
        raise InputError("Every row of the pool was offered before, or is a copy of a labelled row.")
    # Each kind is spread evenly, so that a sheet that is left half done has both.
    places = np.concatenate([np.arange(len(part)) / len(part) for part in (chosen, drawn)])
    order = np.argsort(places, kind="stable")
    return np.r_[chosen, drawn][order], np.repeat([CHOSEN, RANDOM], [len(chosen), len(drawn)])[order]


def _warn_about(batch: pd.DataFrame, budget: int, data: Dataset, options: Options, vectors: Vectors) -> None:
    if len(batch) < budget:
        notice(
            f"The pool has only {len(batch):,} rows to offer, of the {budget:,.0f} asked for. Any others "
            "were offered before, or are copies."
        )
    label = data.columns.label
    if label in batch and (written := (~text_of(batch[label]).str.lower().isin(options.missing)).sum()):
        notice(f"{written:,} rows of the batch have a {label} already. It was not read.")
    if vectors.equal_by_chance and data.columns.features != (CONSTANT,):
        notice("Most labelled rows equal others by chance, so the batch may hold such rows too.")
