"""A model's scores for held-out rows, from a pilot's folder or the example, and the fixes that they allow."""

import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens import bundled, table
from shiftlens.datasets import DataSettings
from shiftlens.datasets.labels import _banded, _cut_points
from shiftlens.groups import JOIN, Floats, Groups, Ints
from shiftlens.groups._scores import Scores
from shiftlens.pilot import _folder
from shiftlens.pilot._fixing import guess_file
from shiftlens.pilot._ledger import Truth, read_scores
from shiftlens.remedies import _choice
from shiftlens.remedies._choice import Candidate, Goal, Held, choose
from shiftlens.remedies._plain import Attribute, Offsets, of_both_classes
from shiftlens.remedies._training import FOLDS, _offsets
from shiftlens.table.numbers import natural_type


@dataclass(frozen=True, eq=False)
class Scored:
    """Every row has a group. `mix` weights overall accuracy."""

    name: str
    about: str
    groups: Groups
    group: Ints
    scores: Scores
    mix: Floats
    attribute: Attribute | None  # how to read it from new rows
    guess: NDArray | None = None  # each row's chance of each attribute value
    guesser: Offsets | None = None  # whose `guess` gives those for new rows
    _fitted: dict[str, "TradeOff"] = field(default_factory=dict)

    @property
    def bases(self) -> list[str]:
        """What offsets can go by."""
        needs = {"class": True, "guess": self.guesser, "attribute": self.attribute}
        return [by for by, needed in needs.items() if needed is not None]

    def trade_off(self, by: str) -> "TradeOff":
        """Slow the first time. Visitors share it."""
        if by not in self._fitted:
            self._fitted[by] = TradeOff(self, by)
        return self._fitted[by]


class TradeOff:
    """Fixes from the best for the worst group to the best overall. No row is judged by offsets it shaped."""

    def __init__(self, scored: Scored, by: str) -> None:
        self.scored, self.by = scored, by
        (y, a), rows = np.divmod(scored.group, scored.groups.shape[1]), len(scored.group)
        folds = np.argsort(np.argsort(scored.group, kind="stable")) % FOLDS  # each has a share of every group
        shares = np.eye(scored.groups.shape[1])[a] if by == "attribute" else np.ones((rows, 1))
        if by == "guess" and scored.guess is not None:
            shares = scored.guess
        self._path = _choice.Path(
            scored.scores, False, Held(y, a, folds, shares, scored.groups.shape), Goal()
        )
        self._path.guard = scored.mix.reshape(scored.groups.shape) / scored.mix.sum()
        self.as_is, *along = self._path.candidates()
        self._last = along[-1].position or 0
        self.before, self.curve = self.figures(self.as_is), pd.DataFrame(map(self.figures, along))
        self.helps = choose([self._path])[0].position is not None

    def at(self, balance: float) -> Candidate:
        """`balance` runs from 0, for the worst group, to 1."""
        return Candidate(self._path, balance * self._last)

    def figures(self, fix: Candidate) -> dict[str, float]:
        """wga, aa and overall, to expect on new rows."""
        measured = fix.measured.count > 0
        overall = np.average(fix.measured.accuracy[measured], weights=self.scored.mix[measured])
        return fix.figures | {"overall": overall}

    def offsets(self, balance: float) -> Offsets | None:
        """Fitted on all the rows."""
        scored = self.scored
        basis: dict[str, Any] = {"by": self.by, "values": ["all"]}
        if self.by == "attribute":
            basis |= {"values": list(scored.groups.attributes), "reads": scored.attribute}
        elif self.by == "guess":
            basis |= {name: getattr(scored.guesser, name) for name in ("values", "reads", "guess")}
        classes = natural_type(pd.Series(scored.groups.classes)).to_numpy()
        order = np.argsort(classes, kind="stable")  # as scikit-learn orders its scores
        return _offsets(self.at(balance), classes[order], order, basis)


@cache
def example() -> Scored:
    rows = pd.read_csv(bundled.DATA / "adult" / "scores.csv.xz")
    y, classes = pd.factorize(rows["income"], sort=True)
    a, attributes = pd.factorize(rows["race"] + JOIN + rows["sex"], sort=True)
    groups = Groups(tuple(classes), tuple(attributes))
    group, values = groups.index(y, a), of_both_classes(rows["chance"].to_numpy(np.float32), True)
    mix = np.bincount(group).astype(float)
    about = "A pilot on the Adult census table, which predicts income. Its groups are by race and sex."
    scores, attribute = Scores(values.argmax(axis=1), values), _attribute(groups, mix, ["race", "sex"], None)
    return Scored("Example: Adult, gradient boosting", about, groups, group, scores, mix, attribute)


def scored_in(folder: Path) -> list[Scored]:
    """For each learner of a pilot, its latest run on the data as it is, if that kept scores."""
    studies = _folder.State.of(folder).studies
    runs = table.read_runs(folder).reindex(columns=["settings_id", "run_id", "purpose"])
    latest = runs[runs["purpose"] == "as is"].groupby("settings_id")["run_id"].last()
    found = [
        _scored(folder, study, learner, latest[learner["settings_id"]])
        for study in studies[-1:]
        for learner in study.learners
        if learner["settings_id"] in latest
    ]
    return list(filter(None, found))


def _scored(folder: Path, study: _folder.Study, learner: _folder.Columns, run_id: str) -> Scored | None:
    groups, stored = study.groups, read_scores(folder, run_id, len(study.classes))
    if stored is None or stored.scores.values is None:
        return None
    truth = Truth.stored(folder, study.truth)
    is_kept = np.isin(truth.keys, stored.keys) & (truth.group >= 0)
    keys, group = truth.keys[is_kept], truth.group[is_kept]
    scores, guess, guesser = stored.scores[pd.Index(stored.keys).get_indexer(keys)], None, None
    file = guess_file(folder, truth.name, learner)
    if file.with_suffix(".json").exists() and (kept := Offsets.load(file.with_suffix(".json"))).guess:
        guessed, guesser = _folder.read_arrays(file), kept
        guess = guessed["shares"][pd.Index(guessed["keys"]).get_indexer(keys)]

    # As in `fix`, overall accuracy is that of a validation split, or else that of all the data.
    mix, whose = np.array(study.have, float), "your data"
    if study.evaluated_on == "validation":
        mix, whose = np.bincount(group, minlength=len(groups)).astype(float), "your validation split"
    bands = json.loads(learner.get("grouping") or "{}").get("bands")
    attribute = _attribute(groups, mix, learner["attribute_column"].split(","), bands)
    name = f"Your pilot: {learner.get('encoder') or learner.get('learner') or 'trained elsewhere'}"
    about = f"The pilot's run without weights. Overall accuracy is for the mix of groups in {whose}."
    return Scored(name, about, groups, group, scores, mix, attribute, guess, guesser)


def _attribute(groups: Groups, mix: Floats, columns: list[str], bands: Any) -> Attribute | None:
    """None if there is no attribute, or its values' names cannot be taken apart into its columns."""
    cells = [name.split(JOIN) if len(columns) > 1 else [name] for name in groups.attributes]
    if len(cells) == 1 or {len(row) for row in cells} != {len(columns)}:
        return None
    parts = pd.DataFrame(cells, columns=columns)
    cuts = _cut_points(DataSettings(bands=bands).bands, tuple(columns))
    for column in filter(cuts.get, cuts):  # a band is known by a number that lies in it
        inside = pd.Series([cuts[column][0] - 1, *cuts[column]]).astype(str)
        parts[column] = parts[column].map(
            dict(zip(_banded(inside, cuts[column], ())[1], inside, strict=True))
        )
    usual = mix.reshape(groups.shape).sum(axis=0) / mix.sum()
    return Attribute(parts.to_dict("list"), cuts, usual.tolist())
