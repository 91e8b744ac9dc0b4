"""Offsets as plain data, with all that is needed to apply them to the scores of new rows."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import ConfigDict
from pydantic.dataclasses import dataclass
from sklearn.feature_extraction.text import HashingVectorizer

from shiftlens.datasets import Encoding, as_pandas
from shiftlens.datasets.base import notice
from shiftlens.datasets.labels import in_bands
from shiftlens.errors import InputError
from shiftlens.fixing.guess import guessed
from shiftlens.fixing.score_columns import ScoreColumns, class_in, of_both_classes
from shiftlens.fixing.search import logits_of
from shiftlens.groups import Floats, Ints
from shiftlens.groups.scores import Scores
from shiftlens.learners import ENOUGH_TO_REFUSE, Reader, read_answer, respelt_headers
from shiftlens.storage import require_version, write_text
from shiftlens.table.categories import category_key
from shiftlens.table.numbers import as_text

VERSION = 2
HASHED_WORDS = 1024
_STRICT = ConfigDict(extra="forbid", allow_inf_nan=False)


def _columns(rows: Any, names: list[str]) -> pd.DataFrame:
    return Reader(pd.DataFrame(columns=names, dtype=object), ())(rows)


@dataclass(frozen=True, config=_STRICT)
class Table:
    """A guess's features: the numbers, each followed by a mark for blanks if `marked`, then categories."""

    columns: list[str]  # the order, which JSON's objects need not keep
    types: dict[str, str]
    missing: list[str]
    medians: dict[str, list[float]]
    marked: list[str]
    categories: dict[str, list[str]]
    with_rest: list[str]
    marks: tuple[str, ...] = ()  # the decimal marks of the training file
    percent: tuple[str, ...] | None = None  # the columns that it wrote with a % sign

    @classmethod
    def of(cls, reader: Reader) -> Self:
        encoding = reader.encoding or Encoding.of(reader.like)
        return cls(
            columns=list(reader.like),
            types={str(name): str(kind) for name, kind in reader.like.dtypes.items()},
            missing=list(reader.missing),
            medians={name: values.tolist() for name, values in encoding.medians.items()},
            marked=sorted(encoding.marked),
            categories={name: values.tolist() for name, values in encoding.categories.items()},
            with_rest=sorted(encoding.with_rest),
            marks=reader.marks,
            percent=reader.percent,
        )

    def __call__(self, rows: Any) -> NDArray:
        medians = {n: np.array(self.medians[n], np.float32) for n in self.columns if n in self.medians}
        categories = {n: pd.Index(self.categories[n]) for n in self.columns if n in self.categories}
        encoding = Encoding(medians, set(self.marked), categories, set(self.with_rest))
        like = pd.DataFrame(columns=self.columns).astype(self.types)
        reader = Reader(like, tuple(self.missing), "encoded", None, encoding, self.marks, encoding.known)
        return replace(reader, percent=self.percent)(rows)


@dataclass(frozen=True, config=_STRICT)
class Words:
    """A guess's features: which words the `texts` hold."""

    texts: list[str]

    def __call__(self, rows: Any) -> NDArray:
        words = HashingVectorizer(n_features=HASHED_WORDS, binary=True, norm=None, dtype=np.float32)
        first, *others = (words.transform(as_text(cells)) for _, cells in _columns(rows, self.texts).items())
        return sum(others, first).toarray()


@dataclass(frozen=True, config=_STRICT)
class Attribute:
    """`parts` has each value's cell in each column. A row with no such value gets the `usual` shares."""

    parts: dict[str, list[str]]
    cuts: dict[str, list[float]]
    usual: list[float]

    def codes(self, rows: Any) -> Ints:
        """Each row's value, or −1."""
        return self._keys(pd.DataFrame(self.parts)).get_indexer(self._keys(_columns(rows, list(self.parts))))

    def __call__(self, rows: Any) -> Floats:
        codes = self.codes(rows)
        if len(codes) >= ENOUGH_TO_REFUSE and (codes < 0).all():
            raise InputError(f"No row has a value of {' and '.join(self.parts)} that the offsets know.")
        if unknown := np.count_nonzero(codes < 0):
            notice(f"{unknown:,} rows have no known {' and '.join(self.parts)}, and get the average offsets.")
        return np.vstack([np.eye(len(self.usual)), self.usual])[codes]

    def _keys(self, table: pd.DataFrame) -> pd.MultiIndex:
        cells = {name: as_text(table[name]) for name in self.parts}
        return pd.MultiIndex.from_arrays(
            [
                in_bands(column, self.cuts[name], ("",))[0] if self.cuts.get(name) else category_key(column)
                for name, column in cells.items()
            ]
        )


@dataclass(frozen=True, config=_STRICT)
class Offsets:
    """What a fix adds to a model's scores. `save` writes it as JSON, and `Offsets.load` reads that.

    `table` has a row for each of the attribute's `values` and a column for each of the `classes`. A new row
    gets the mean of those rows, weighted by its guessed chance of each value; or, `by` attribute, that of its
    own value; or, `by` class, the only one. It is added to log(p + 1e-6) if the scores are `probabilities`,
    and otherwise to the scores themselves. The largest sum wins.

    The chances are softmax(features @ guess[:-1] + guess[-1]), and `reads` says what the features are.
    For a table, in the order of its `columns`: each number, with its `medians` for a blank, and if `marked`
    then 1 for a blank; after those, 1 or 0 for each of the `categories`, and for all others if `with_rest`.

    If the fix was made from columns of scores, `scores` has their `names` and the place of each in `classes`.
    With a `threshold`, the lone column s gives its class (s − threshold) / 2 and the other class minus that,
    in log odds if it holds probabilities.
    """

    classes: list[bool | int | float | str]
    by: Literal["guess", "attribute", "class"]
    values: list[str]
    table: list[list[float]]
    probabilities: bool
    guess: list[list[float]] | None = None
    reads: Table | Words | Attribute | None = None
    version: int = VERSION
    scores: ScoreColumns | None = None

    def __post_init__(self) -> None:
        widths = {len(row) for row in self.guess or []} | {len(self.table)}
        if widths != {len(self.values)} or {len(row) for row in self.table} != {len(self.classes)}:
            raise ValueError("its table and its guess do not fit its classes and values")
        if (self.by == "guess") != bool(self.guess) or (self.by == "attribute") != isinstance(
            self.reads, Attribute
        ):
            raise ValueError(f"it lacks what offsets by {self.by} need")

    def __repr__(self) -> str:
        shown = f"Offsets by {self.by}\n{pd.DataFrame(self.table, self.values, self.classes).round(3)}"
        return f"{shown}\n{self.scores.describe(self.classes)}" if self.scores else shown

    def apply(self, scores: Any, rows: Any = None) -> NDArray:
        """The class of each new row.

        scores: of the kind that the fix was made for. If that was from columns, give the same ones. Otherwise
            give them in the order of `classes`, or as a table whose columns name the classes; with two
            classes, those of the second are enough.
        rows: the rows themselves, unless the offsets go by class; for a guess from an encoder, its features.
        """
        scores = as_pandas(scores)
        if np.ndim(scores) and not len(scores):
            return np.array(self.classes)[:0]
        return np.array(self.classes)[shifted(self, self._read(scores), as_pandas(rows)).argmax(axis=1)]

    def _read(self, scores: Any) -> Scores:
        """In the order of `classes`."""
        names = tuple(map(str, self.classes))
        bound = self.scores
        if (
            isinstance(scores, pd.DataFrame)
            and bound
            and set(bound.names) <= set(respelt_headers(scores, bound.names))
        ):
            return bound.scores(scores)
        if isinstance(scores, pd.DataFrame) and scores.shape[1] == 1:
            scores = scores.iloc[:, 0]
        if np.ndim(scores) == 1 and len(names) == 2:
            named = class_in(str(getattr(scores, "name", None) or ""), names)
            if bound and len(bound.names) == 1 and named in (None, names[bound.classes[0]]):
                return bound.scores(np.asarray(scores)[:, None])
            if named is None and bound and bound.classes != [0, 1]:
                raise InputError(f"Whose scores are these? Give the columns {', '.join(bound.names)}.")
            both = of_both_classes(np.asarray(scores, float), self.probabilities)
            scores = both[:, ::-1] if named == names[0] else both
        elif np.ndim(scores) != 2 or np.shape(scores)[1] != len(names):
            raise InputError(
                f"The scores need a column for each of {self.classes!s:.200}; got shape {np.shape(scores)}."
            )
        elif isinstance(scores, pd.DataFrame) and not isinstance(scores.columns, pd.RangeIndex):
            scores = scores.rename(columns=lambda column: class_in(str(column), names) or column)
        elif bound and len(bound.names) > 1 and bound.classes != sorted(bound.classes):
            raise InputError(
                "The columns of an array could be in two orders; give a table with "
                f"{', '.join(bound.names):.200}."
            )
        if bound and bound.threshold is not None:
            raise InputError(f"The offsets start from a threshold on {bound.names[0]}, so give that column.")
        return read_answer(scores, len(scores), names, np.arange(len(names)))

    def record(self) -> dict[str, Any]:
        """As plain values. `Offsets(**record)` gives it back."""
        return asdict(self)

    def save(self, path: str | Path) -> None:
        write_text(Path(path).expanduser(), json.dumps(self.record()))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            record = json.loads(Path(path).expanduser().read_text("utf-8-sig"))
            require_version(path, record["version"], VERSION)
            return cls(**record)
        except InputError:
            raise
        except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
            cause = " ".join(str(error).split())
            raise InputError(
                f"{path} holds no offsets ({cause:.160}); give a file that a fix saved."
            ) from None


def shifted(offsets: Offsets, scores: Scores, rows: Any) -> Floats:
    """Logits with their offsets. The scores are in the order of the offsets' classes."""
    if scores.values is None or (offsets.probabilities and not scores.are_probabilities):
        raise InputError(
            "These offsets are for probabilities, and the scores do not add up to 1; give the same kind."
        )
    # A few rows of logits may add up to 1 by chance.
    if not offsets.probabilities and scores.are_probabilities and len(scores.values) >= 10:
        raise InputError(
            "These offsets are for logits, and the scores are probabilities; give the same kind."
        )
    logits = logits_of(scores.values.astype(np.float64), offsets.probabilities)
    if offsets.by == "class":
        return logits + offsets.table
    if rows is None or len(rows) != len(logits):
        raise InputError(
            f"Offsets by {offsets.by} need the {len(logits):,} rows that were scored; give them too."
        )
    shares = np.asarray(rows) if offsets.reads is None else offsets.reads(rows)
    if offsets.guess:
        if shares.dtype.kind not in "fiu" or shares.shape[1:] != (len(offsets.guess) - 1,):
            raise InputError(f"The guess needs {len(offsets.guess) - 1:,} features for each row, as numbers.")
        shares = guessed(shares, np.array(offsets.guess))
    return logits + shares @ offsets.table
