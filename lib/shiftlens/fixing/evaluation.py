"""A fixed model on labelled new rows, beside what was expected of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from textwrap import fill, shorten
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency, norm

from shiftlens.datasets import TRAIN, Columns, Dataset, ImageFiles, as_pandas, read_data
from shiftlens.datasets.cell_types import typed_table
from shiftlens.datasets.columns import text_of
from shiftlens.datasets.keys import keys_of_cells
from shiftlens.datasets.own_files import read_own_table
from shiftlens.datasets.splits import given_split
from shiftlens.errors import InputError
from shiftlens.fixing.assessment import Assessment
from shiftlens.fixing.offsets import Attribute
from shiftlens.fixing.remedies import Candidate
from shiftlens.fixing.wording import LISTED, WIDTH, shown
from shiftlens.groups import FEW_ROWS, Floats, Groups, Ints, accuracy_by_group
from shiftlens.learners import Options, codes_of, respelt_headers
from shiftlens.table.categories import encode, is_missing
from shiftlens.table.numbers import refuse_cells

_BY_CHANCE = 0.05  # of any false alarm
_LEAST_MOVE = 0.03  # the share of rows that would have to change their group
_SEEN = 0.1  # the share of rows that may equal training rows, beyond those that do so by chance


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `Fix.evaluate` measured. `print` it for the verdict.

    summary: `expected` and `measured`, for wga, aa and overall.
    table: each group's `rows`, `expected` and `measured` accuracy, `share` of the new rows and
        `expected_share`, and whether it `differs` from what was expected by more than noise.
    mix_moved: whether the groups' shares differ from the expected ones. Without the attribute, the classes
        stand for the groups.
    """

    summary: pd.DataFrame
    table: pd.DataFrame
    mix_moved: bool
    rows: int  # that had a label

    def record(self) -> dict[str, Any]:
        """As plain values."""
        table = self.table.reset_index().to_dict("records")
        return {
            "summary": self.summary.to_dict(),
            "table": table,
            "mix_moved": self.mix_moved,
            "rows": self.rows,
        }

    def __repr__(self) -> str:
        words = {"wga": "worst group", "aa": "mean of groups", "overall": "overall accuracy"}
        groups = self.table.drop(columns="differs").query("rows > 0").nsmallest(LISTED, "measured")
        lines = "\n".join(fill(line, WIDTH) for line in self._verdict())
        return f"{lines}\n\n{shown(self.summary.rename(index=words))}\n\n{shown(groups)}"

    def _verdict(self) -> Iterator[str]:
        table = self.table.query("rows > 0")
        on = f"On {self.rows:,} new rows"
        gaps = (table["expected"] - table["measured"]).dropna()
        if table["rows"].sum() < self.rows:
            on += f", of which {table['rows'].sum():,} have the attribute"
        if gaps.empty:
            yield f"{on}, the worst group is {table['measured'].idxmin()}, at {table['measured'].min():.1%}."
        elif (off := table[table["differs"]]).empty:
            yield (
                f"{on}, no {table.index.name} differs by more than the noise in them and in the expectation. "
                f"The furthest is {(furthest := gaps.abs().idxmax())}, with "
                f"{table.at[furthest, 'measured']:.1%} for {table.at[furthest, 'expected']:.1%}."
            )
        else:
            each = (f"{row.Index} got {row.measured:.1%} for {row.expected:.1%}" for row in off.itertuples())
            yield shorten(f"{on}, not all did as expected: {'; '.join(each)}.", 600)
        if self.mix_moved:
            most = self.table.loc[(self.table["share"] - self.table["expected_share"]).abs().idxmax()]
            known = table.dropna(subset="expected")
            yield (
                f"The mix has moved: {most.name} is {most['share']:.1%} of the rows, where "
                f"{most['expected_share']:.1%} was expected. Under the new mix, expect an overall accuracy "
                f"of {np.average(known['expected'], weights=known['rows']):.1%}. Precision moves too."
            )
        if table.index.name == "group" and (table["rows"] < FEW_ROWS).any():
            yield f"Some groups have under {FEW_ROWS} new rows, so luck lowers the measured worst group."
        if table.index.name == "class" and self.summary["measured"].isna().any():
            yield "Only the classes were measured, for lack of the attribute. A group may do far worse."


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Reads labelled new rows as the fix's data was read."""

    groups: Groups
    columns: Columns
    options: Options
    attribute: Attribute | None
    has_files: bool  # images or arrays, in which no cell could be read in two ways
    trained: Ints  # the input keys of the training rows

    @classmethod
    def of(cls, data: Dataset, options: Options, assessment: Assessment) -> Self:
        reads = assessment.basis("attribute").offsets.reads
        has_files = isinstance(data.inputs, ImageFiles) or data.name == "embeddings"
        trained = data.input_keys[np.union1d(np.flatnonzero(given_split(data) == TRAIN), assessment.rows)]
        attribute = reads if isinstance(reads, Attribute) else None
        return cls(data.groups, data.columns, options, attribute, has_files, trained)

    def measure(self, source: Any, model: Any, chosen: Candidate, table: pd.DataFrame) -> Evaluation:
        """`table` is the fix's, and `chosen` its remedy."""
        rows = self._read(source)
        y = self._classes(rows[self.columns.label])
        held = chosen.held
        if not len(rows := rows[y >= 0]):
            raise InputError(f"No new row has a {self.columns.label}.")
        y = y[y >= 0]
        is_right = codes_of(text_of(pd.Series(model.predict(rows))), self.groups.classes) == y
        if held.hides_groups and self.columns.attributes[0] in rows:
            a, values = encode(text_of(rows[self.columns.attributes[0]]), self.options.missing)
            if values:
                return _without_expectation(Groups(self.groups.classes, values), y, a, is_right, chosen)
        a = self._values(rows)
        figures = {"wga": np.nan, "aa": np.nan}
        if (a >= 0).any() and not held.hides_groups:
            index, before = table.index, chosen.measured
            group = self.groups.index(y, a)
            old_group = held.group
        else:
            index = pd.Index(self.groups.classes, name="class")
            group = y
            old_group = held.y
            before = accuracy_by_group(chosen.predicted == held.y, held.y, len(index))
        now = accuracy_by_group(is_right, group, len(index))
        if index.name == "group":
            figures = {"wga": now.worst, "aa": now.adjusted}
        known = old_group >= 0
        mix = np.bincount(old_group[known], chosen.path.stands_for[known], len(index))
        shares = {"share": now.count / now.count.sum(), "expected_share": mix / mix.sum()}
        measured = pd.Series(figures | {"overall": is_right.mean()})
        return Evaluation(
            pd.DataFrame({"expected": pd.Series(chosen.figures)[measured.index], "measured": measured}),
            pd.DataFrame({"rows": now.count, "expected": before.accuracy, "measured": now.accuracy}, index)
            .assign(**shares)
            .assign(differs=_differ(before.accuracy, before.count, now.accuracy, now.count)),
            _has_moved(shares["expected_share"] * known.sum(), now.count),
            len(rows),
        )

    def _read(self, source: Any) -> pd.DataFrame:
        rows = as_pandas(source)
        label = self.columns.label
        keys = None
        if self.has_files and not (isinstance(rows, pd.DataFrame) and self.columns.features):
            names = ["label_column", "file_column", "column_names", "missing_values"]
            is_folder = isinstance(rows, str | Path) and Path(rows).expanduser().is_dir()
            names += [] if is_folder or "tag_sheet" in self.options.reading else ["attribute_column"]
            data = read_data(rows, **{n: value for n, value in self.options.reading.items() if n in names})
            ours = dict(zip(data.columns.attributes, self.columns.attributes, strict=False))
            rows = data.table.rename(columns=ours | {data.columns.label: label})
            keys = data.input_keys
        elif isinstance(rows, str | Path):
            rows = read_own_table(Path(rows).expanduser(), self.options.data_settings)
            rows = rows.mask(rows.eq(""))
        if not isinstance(rows, pd.DataFrame):
            raise InputError(f"The new rows must be a DataFrame or a path; got a {type(rows).__name__}.")
        rows = respelt_headers(rows, [label, *self.columns.attributes, *self.columns.features])
        if label not in rows:
            raise InputError(f"The new rows lack the column {label}, so there is nothing to measure.")
        if keys is None and set(features := list(self.columns.features)) <= set(rows):
            keys = keys_of_cells(typed_table(rows[features], self.options.missing, (), self.columns.marks))
        by_chance = pd.Series(self.trained).duplicated(keep=False).mean()
        seen = 0 if keys is None else np.isin(keys, self.trained).sum()
        if seen > len(rows) * (2 * by_chance + _SEEN):
            raise InputError(
                f"{seen:,} of these {len(rows):,} rows are in the data that the fix was made from, and would "
                "flatter it. Give only new ones."
            )
        return rows

    def _classes(self, cells: pd.Series) -> Ints:
        """−1 for a blank."""
        labels = text_of(cells)
        y = codes_of(labels, self.groups.classes)
        is_blank = is_missing(labels, self.options.missing)
        if "positive_label" in self.options.reading:
            return np.where(is_blank, -1, y == 1)
        refuse_cells(labels, (y < 0) & ~is_blank, f"is none of {', '.join(self.groups.classes):.200}")
        return y

    def _values(self, rows: pd.DataFrame) -> Ints:
        if self.attribute is None:
            return np.zeros(len(rows), np.int64)
        if not set(self.columns.attributes) <= set(rows):
            return np.full(len(rows), -1)
        return self.attribute.codes(rows)


def _without_expectation(
    groups: Groups, y: Ints, a: Ints, is_right: np.ndarray, chosen: Candidate
) -> Evaluation:
    """For groups that the fix's own tags could not show."""
    now = accuracy_by_group(is_right, groups.index(y, a), len(groups))
    summary = {
        "expected": [np.nan, np.nan, chosen.overall],
        "measured": [now.worst, now.adjusted, is_right.mean()],
    }
    table = pd.DataFrame({"rows": now.count, "expected": np.nan}, pd.Index(groups.names, name="group"))
    table = table.assign(measured=now.accuracy, share=now.count / now.count.sum(), expected_share=np.nan)
    return Evaluation(
        pd.DataFrame(summary, ["wga", "aa", "overall"]), table.assign(differs=False), False, len(y)
    )


def _differ(first: Floats, first_rows: Ints, second: Floats, second_rows: Ints) -> np.ndarray:
    """Which pairs of accuracies differ, by z tests with Bonferroni's correction."""
    both = (first_rows > 0) & (second_rows > 0)
    pooled = (first * first_rows + second * second_rows + 1) / (first_rows + second_rows + 2)
    noise = np.sqrt(pooled * (1 - pooled) * (1.3 / first_rows.clip(1) + 1 / second_rows.clip(1)))
    return both & (np.abs(first - second) > norm.isf(_BY_CHANCE / 2 / both.sum().clip(1)) * noise)


def _has_moved(expected: Floats, counts: Ints) -> bool:
    present = expected + counts > 0
    moved = np.abs(expected / expected.sum() - counts / counts.sum()).sum() / 2
    return bool(
        moved > _LEAST_MOVE and chi2_contingency([expected[present], counts[present]])[1] < _BY_CHANCE
    )
