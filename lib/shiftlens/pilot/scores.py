"""What a run said about the evaluation rows. It is kept by row key, and the run's figures come from it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from shiftlens.groups import Groups, Ints
from shiftlens.groups.scores import Scores, figures
from shiftlens.pilot import files
from shiftlens.pilot.rows import Rows

SCORES = "scores.npz"
MOST_SCORES = 2_000_000  # in a run's file; past it, each row keeps only its best classes, but at least two


@dataclass(frozen=True, eq=False)
class Truth:
    """The evaluation rows."""

    name: str
    keys: Ints
    y: Ints
    group: Ints

    @classmethod
    def of(cls, name: str, rows: Rows) -> Self:
        data, chosen = rows.data, rows.evaluated
        return cls(name, data.row_keys[chosen], data.y[chosen], data.scored_group[chosen])

    @classmethod
    def stored(cls, out: Path, name: str) -> Self:
        arrays = files.read_arrays(out / "rows" / f"truth_{name}.npz")
        return cls(name, arrays["keys"], arrays["y"], arrays["group"])

    def save(self, out: Path) -> None:
        files.write_arrays(
            out / "rows" / f"truth_{self.name}.npz", keys=self.keys, y=self.y, group=self.group
        )

    def judge(self, keys: Ints, predicted: Ints, groups: Groups) -> dict[str, Any]:
        """A run's figures, over those of these rows that are evaluation rows."""
        places = pd.Index(self.keys).get_indexer(keys)
        rows = places[places >= 0]
        return figures(predicted[places >= 0] == self.y[rows], self.group[rows], groups)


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
    files.write_arrays(out / "runs" / run_id / SCORES, **arrays)


def read_scores(out: Path, run_id: str, n_classes: int) -> ScoresByKey | None:
    if not (path := out / "runs" / run_id / SCORES).exists():
        return None
    arrays = files.read_arrays(path)
    values = arrays.get("values")
    if "classes" in arrays:
        values = arrays["others"][:, None].repeat(n_classes, axis=1)
        np.put_along_axis(values, arrays["classes"], arrays["values"], 1)
    return ScoresByKey(arrays["keys"], Scores(arrays["predicted"].astype(np.int64), values))
