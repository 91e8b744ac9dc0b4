"""A pilot's finished runs. Each keeps its scores by row key, and its figures in runs.csv come from those."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache, cached_property
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens import table
from shiftlens.datasets import Dataset
from shiftlens.datasets.base import digest
from shiftlens.groups import GroupAccuracy, Groups, Ints, Mix, accuracy_by_group
from shiftlens.groups._scores import Scores, figures
from shiftlens.learners._base import Answer
from shiftlens.pilot import _folder
from shiftlens.pilot._fixing import after_fix, guess_file, is_fixed
from shiftlens.pilot._folder import Columns, Study
from shiftlens.pilot._rows import Rows, Run
from shiftlens.runs import records
from shiftlens.runs.records import Record, id_of
from shiftlens.storage import _write_text

SCORES, TRAINED = "scores.npz", "trained.npz"
MOST_SCORES = 2_000_000  # in a run's file; past it, each row keeps only its best classes, but at least two

_environment = cache(records.environment)
RUNS, EARLIER = "runs.csv", "earlier_runs"
_LEFT_BEHIND = "rows_that_left.csv"  # as they last stood in runs.csv, to return with the user's cells


@dataclass(frozen=True, eq=False)
class Truth:
    """The evaluation rows. Half of each group is `held_back` from the choice of weights."""

    name: str
    keys: Ints
    y: Ints
    group: Ints
    held_back: NDArray[np.bool_]

    @classmethod
    def of(cls, name: str, rows: Rows) -> Self:
        data, chosen = rows.data, rows.evaluated
        held_back = pd.Series(data.row_keys[chosen]).groupby(data.group[chosen]).rank() % 2 == 0
        return cls(
            name, data.row_keys[chosen], data.y[chosen], data.scored_group[chosen], held_back.to_numpy()
        )

    @classmethod
    def stored(cls, out: Path, name: str) -> Self:
        return cls(name, **_folder.read_arrays(out / "rows" / f"truth_{name}.npz"))

    def save(self, out: Path) -> None:
        arrays = {part: values for part, values in vars(self).items() if part != "name"}
        _folder.write_arrays(out / "rows" / f"truth_{self.name}.npz", **arrays)

    def judge(self, keys: Ints, scores: Scores, groups: Groups) -> Record:
        """A record's `results` and `held_back`, over those of these rows that are evaluation rows."""
        places = pd.Index(self.keys).get_indexer(keys)
        predicted, rows = scores.predicted[places >= 0], places[places >= 0]
        correct, group, half = predicted == self.y[rows], self.group[rows], self.held_back[rows]
        back = accuracy_by_group(correct[half], group[half], len(groups))
        right = np.rint(np.nan_to_num(back.accuracy) * back.count).astype(int)
        held_back = {"right": right.tolist(), "rows": back.count.tolist()}
        return {"results": figures(correct, group, groups), "held_back": held_back, "truth": self.name}


@dataclass(frozen=True, eq=False)
class ScoresByKey:
    keys: Ints
    scores: Scores


def write_scores(out: Path, run_id: str, keys: Ints, scores: Scores) -> None:
    arrays: dict[str, Any] = {"keys": keys, "predicted": scores.predicted.astype(np.int16)}
    if (values := scores.values) is not None:
        arrays["values"] = values
        if (kept := max(MOST_SCORES // len(keys), 2)) < values.shape[1]:
            best = np.argpartition(values, -kept, axis=1)[:, -kept:]
            arrays |= {"values": np.take_along_axis(values, best, 1), "classes": best.astype(np.int16)}
            # The other classes share what is left of a probability, and have no margin.
            left = np.maximum(1 - arrays["values"].sum(axis=1), 0) / (values.shape[1] - kept)
            arrays["others"] = left if scores.are_probabilities else np.full_like(left, -np.inf)
    _folder.write_arrays(out / "runs" / run_id / SCORES, **arrays)


def read_scores(out: Path, run_id: str, n_classes: int) -> ScoresByKey | None:
    if not (path := out / "runs" / run_id / SCORES).exists():
        return None
    arrays = _folder.read_arrays(path)
    values = arrays.get("values")
    if "classes" in arrays:
        values = arrays["others"][:, None].repeat(n_classes, axis=1)
        np.put_along_axis(values, arrays["classes"], arrays["values"], 1)
    return ScoresByKey(arrays["keys"], Scores(arrays["predicted"].astype(np.int64), values))


def write_trained(out: Path, run_id: str, data: Dataset, rows: Ints) -> None:
    """The groups are kept too, since a guessed attribute may change from round to round."""
    groups = data.group[rows].astype(np.int16)
    _folder.write_arrays(out / "runs" / run_id / TRAINED, keys=data.row_keys[rows], groups=groups)


def read_trained(out: Path, run_id: str) -> dict[str, Ints] | None:
    """A run's training rows, in the order that it got them. The last release kept none."""
    path = out / "runs" / run_id / TRAINED
    return _folder.read_arrays(path) if path.exists() else None


def _with_fix(run: Record, guess: Path, stored: ScoresByKey, truth: Truth, groups: Groups) -> Record:
    """The run as judged after its fix. Its groups' accuracies before that stay under unfixed_*."""
    fixed = truth.judge(stored.keys, after_fix(guess, stored.keys, stored.scores, groups), groups)
    before = (run["results"][name] for name in groups.columns("acc"))
    unfixed = dict(zip(groups.columns("unfixed"), before, strict=True))
    return run | fixed | {"results": run["results"] | fixed["results"] | unfixed}


def store(out: Path, columns: Columns, answer: Answer, truth: Truth, groups: Groups, **more: Any) -> Record:
    """`answer` is about the rows of `truth`."""
    run: Record = {"results": {}, "held_back": None, "truth": truth.name}
    if answer.scores is not None:
        write_scores(out, columns["run_id"], truth.keys, answer.scores)
        run = truth.judge(truth.keys, answer.scores, groups)
    run |= {"settings": columns, "results": run["results"] | answer.results}
    if is_fixed(columns):
        stored = ScoresByKey(truth.keys, answer.scores or Scores(truth.y))  # which is refused
        run = _with_fix(run, guess_file(out, truth.name, columns), stored, truth, groups)
    return write_run(out, run | more)


def write_run(out: Path, run: Record) -> Record:
    """The record is written last, and marks the run as finished."""
    step, run = out / "runs" / id_of(run), run | {"curves": [], "warnings": []}
    step.mkdir(parents=True, exist_ok=True)
    context = _environment(None) | {"finished": datetime.now(UTC).isoformat(timespec="seconds")}
    records.write_record(step, [run], context)
    (step / records.ERROR).unlink(missing_ok=True)
    return context | run


def read_records(out: Path, study: Study) -> list[Record]:
    """Every finished run in the folder, with what earlier releases left out."""
    found = list(records.read_records(out))
    for record in found:
        settings = record["settings"]
        if "pool" not in settings:  # the first release had one round and no weights
            settings |= dict.fromkeys(study.groups.columns("weight"), 1.0)
            settings |= {"pool": study.released.get("pool"), "purpose": "varied"}
        settings["round"] = study.rounds.get(settings["pool"], 0)
    return found


def _order(record: Record) -> tuple[int, int]:
    return record["settings"]["round"], record["settings"]["seed"]


def settings_id(study: Study, learner: Columns, inferred: bool) -> str:
    """Stored runs are found by it, so its parts and their order must never change."""
    groups = {"classes": study.classes, "attributes": study.attributes}
    task = sorted(study.features), groups, study.evaluation, inferred
    own = f"s{digest(sorted(learner.items()), task):.15}"
    return study.released.get(own, own)


def runs_table(own: Sequence[Record], groups: Groups) -> pd.DataFrame:
    names = table.name_columns(groups)
    merged = [r | {"settings": r["settings"] | r["results"] | names, "results": {}} for r in own]
    return records.table_of(merged) if own else pd.DataFrame()


@dataclass(eq=False)
class Ledger:
    """One learner's runs in one study. `records` are those of the whole folder."""

    out: Path
    study: Study
    columns: Columns
    records: list[Record]
    truth: Truth | None = None  # read from the folder, if it is needed and not given
    _pools: dict[str, Ints] = field(default_factory=dict)

    @property
    def own(self) -> list[Record]:
        return [r for r in self.records if r["settings"]["settings_id"] == self.columns["settings_id"]]

    @cached_property
    def current(self) -> list[Record]:
        """The runs whose training rows are all still there, as judged on today's evaluation rows."""
        earlier = (r for r in sorted(self.own, key=_order) if 0 < r["settings"]["round"] <= self.study.round)
        judged = (self.judged(record) for record in earlier if self._is_intact(record))
        return [r | {"settings": r["settings"] | self.columns | r["settings"]} for r in judged if r]

    def judged(self, record: Record) -> Record | None:
        """None if the evaluation rows have changed, and the run kept no scores to judge it again."""
        if record.get("truth", self.study.evaluation) == self.study.truth:
            return record
        if (stored := read_scores(self.out, id_of(record), len(self.study.classes))) is None:
            return None
        self.truth = self.truth or Truth.stored(self.out, self.study.truth)
        anew = self.truth.judge(stored.keys, stored.scores, self.study.groups)
        record = record | anew | {"results": record["results"] | anew["results"]}
        if not is_fixed(self.columns):
            return record
        guess = guess_file(self.out, self.truth.name, self.columns)
        return _with_fix(record, guess, stored, self.truth, self.study.groups) if guess.exists() else None

    def pool(self, name: str) -> Ints:
        if name not in self._pools:
            self._pools[name] = _folder.read_keys(self.out, name)
        return self._pools[name]

    def _is_intact(self, record: Record) -> bool:
        if (pool := record["settings"]["pool"]) == self.study.pool:
            return True
        trained = read_trained(self.out, id_of(record))
        keys, now = self.pool(pool) if trained is None else trained["keys"], self.pool(self.study.pool)
        return bool((now[np.searchsorted(now, keys) % len(now)] == keys).all())

    def named(self, run: Run, untagged: int) -> Run:
        """With its id and its columns. A tuned run's id leaves its weights out, so it is chosen only once."""
        groups, pool = self.study.groups, self.study.pool
        weights = None if run.purpose == "tuned" else run.weights
        name = digest(self.columns["settings_id"], pool, run.purpose, run.counts, weights, untagged, run.seed)
        columns = {"run_id": f"r{name:.15}"} | self.columns
        columns |= {"pool": pool, "purpose": run.purpose, "seed": run.seed, "untagged": untagged}
        if groups.is_binary and run.counts.reshape(2, 2).any(axis=1).all():
            columns |= {name: float(share) for name, share in vars(Mix.from_counts(run.counts)).items()}
        columns["n"] = int(run.counts.sum())
        for prefix, values in (("n", run.counts), ("weight", run.weights)):
            columns |= zip(groups.columns(prefix), values.tolist(), strict=True)
        return replace(run, columns=columns | run.columns | {"round": self.study.round})

    def add(self, record: Record) -> None:
        self.current.append(record)
        self.current.sort(key=_order)
        self.records.append(record)

    def table(self) -> pd.DataFrame:
        return runs_table(self.current, self.study.groups)

    def choosing_half(self) -> pd.DataFrame | None:
        """The table as scored without the held-back rows; None if some run was scored only as a whole."""
        if not all(record.get("held_back") for record in self.current):
            return None
        halves = [record | {"results": self._without_held_back(record)} for record in self.current]
        return runs_table(halves, self.study.groups)

    def _without_held_back(self, record: Record) -> Record:
        columns = self.study.groups.columns("acc"), self.study.groups.columns("n_test")
        accuracy, tested = (np.array([record["results"][name] for name in part], float) for part in columns)
        left = tested - record["held_back"]["rows"]
        right = np.rint(accuracy * tested) - record["held_back"]["right"]
        values = [*(right / np.where(left > 0, left, np.nan)), *left]
        return dict(zip(columns[0] + columns[1], values, strict=True))


def held_back_accuracy(record: Record) -> GroupAccuracy:
    right, rows = (np.array(record["held_back"][part]) for part in ("right", "rows"))
    return GroupAccuracy(right / np.where(rows > 0, rows, np.nan), rows)


def publish(out: Path, study: Study, records: list[Record]) -> pd.DataFrame:
    """Returns the rows of the study's latest learners, imported ones too."""
    ledgers, path = [Ledger(out, study, own, records) for own in study.learners + study.rivals], out / RUNS
    ids = [ledger.columns["settings_id"] for ledger in ledgers]
    tables = [runs for ledger in ledgers if len(runs := ledger.table())]
    runs = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["run_id"])
    stale = {id_of(record) for ledger in ledgers for record in ledger.own} - set(runs["run_id"])
    with table.locked(path):
        _set_aside_other_learners(out, ids)
        listed = _read(path)
        _leave_behind(listed[listed["run_id"].isin(stale)], out)
        if tables or path.exists():
            table.add_runs(_with_earlier_cells(runs, listed, out), path, remove=stale)
        if not tables:
            return pd.DataFrame()
        runs = table.read_runs(path)
    runs = runs[runs["settings_id"].isin(ids[: len(study.learners)])].reset_index(drop=True)
    return runs.assign(warnings=runs.reindex(columns=["warnings"])["warnings"].fillna(""))


def _read(path: Path) -> pd.DataFrame:
    """As text, with at least the two columns of ids."""
    cells = table.read_table(path, repeats=True, may_be_empty=True) if path.exists() else pd.DataFrame()
    cells = cells.loc[:, ~cells.columns.duplicated()]
    return cells.assign(**{name: "" for name in ("run_id", "settings_id") if name not in cells})


def _set_aside_other_learners(out: Path, ids: list[str]) -> None:
    """A plan needs one learner's table, so an earlier one's moves, whole, and returns with its learner."""
    path, earlier = out / RUNS, out / EARLIER
    listed = _read(path)
    if len(others := listed["settings_id"][~listed["settings_id"].isin([*ids, ""])]):
        _leave_behind(listed, out)
        name = re.sub(r"\W", "_", str(others.iloc[0]))
        earlier.mkdir(exist_ok=True)
        places = (earlier / f"{name}{'+' * taken}.csv" for taken in count())
        path.rename(next(place for place in places if not place.exists()))
    waiting = sorted(earlier.glob(f"{ids[0]}*.csv"), key=lambda place: len(place.name))
    if waiting and not path.exists() and _read(waiting[-1])["settings_id"].isin([*ids, ""]).all():
        waiting[-1].rename(path)


def _leave_behind(rows: pd.DataFrame, out: Path) -> None:
    if len(rows := rows[rows["run_id"] != ""]):
        path = out / EARLIER / _LEFT_BEHIND
        path.parent.mkdir(exist_ok=True)
        kept = pd.concat([_read(path), rows]).drop_duplicates("run_id", keep="last")
        _write_text(path, table.export_csv(kept))


def _with_earlier_cells(runs: pd.DataFrame, listed: pd.DataFrame, out: Path) -> pd.DataFrame:
    left = _read(out / EARLIER / _LEFT_BEHIND).set_index("run_id")
    returning = left[left.index.isin(runs["run_id"]) & ~left.index.isin(listed["run_id"])]
    cells = returning.drop(columns=[*runs, "format_version"], errors="ignore").replace("", None)
    return runs.join(cells.dropna(axis="columns", how="all"), on="run_id") if len(cells) else runs
