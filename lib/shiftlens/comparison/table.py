"""A comparison of training methods, and its forms as text and LaTeX."""

import re
import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftlens import table
from shiftlens.table.query import by_group

LEVEL = 0.95
LISTED_APART = "linear_probe"  # it has no trainable layer below its head, and a search of its own

METHOD_LABELS = {
    "erm": "ERM",
    "irm": "IRM",
    "coral": "CORAL",
    "mmd": "MMD",
    "mmd_b_fair": "MMD-B-fair",
    "group_dro": "Group DRO",
    "reg": "Reg",
    "nc": "NC",
    "rwy": "RWY",
    "rwg": "RWG",
    "suby": "SUBY",
    "subg": "SUBG",
    "jtt": "JTT",
    "logit_adjustment": "Logit adjustment",
    LISTED_APART: "Linear probe",
}
_SHORT_NAMES = {"adjusted_accuracy": "AA", "worst_group_accuracy": "WGA", "test_accuracy": "Test accuracy"}
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "−": "$-$",
} | {character: "\\" + character for character in "&%$#_{}"}


@dataclass(frozen=True)
class Comparison:
    """`table` has a row a method. For each metric M it holds M, M_sd and M_gain, from 0 to 1.

    M_gain_low and M_gain_high bound the gain on this test set, over seeds. M_gain_total_low and _high also
    allow for the test set's own noise. `table` also has each group's mean accuracy and test count.
    """

    table: pd.DataFrame
    chosen_runs: pd.DataFrame
    metrics: tuple[str, ...]
    baseline: str
    select_on: str

    def formatted(self) -> pd.DataFrame:
        """As text, in points of accuracy. The gain is that of the first two metrics."""
        rows = self.table
        cells = {"Method": [METHOD_LABELS.get(method, method) for method in rows["method"]]}
        baseline = METHOD_LABELS.get(self.baseline, self.baseline)
        for position, metric in enumerate(self.metrics):
            name = _SHORT_NAMES.get(metric, metric)
            cells[name] = list(map(mean_and_sd, rows[metric], rows[f"{metric}_sd"]))
            if position < 2:
                seeds, total = (
                    list(map(_interval_text, rows[f"{metric}_{kind}_low"], rows[f"{metric}_{kind}_high"]))
                    for kind in ("gain", "gain_total")
                )
                shown = total if any(total) else seeds
                cells[f"{name} − {baseline} ({LEVEL:.0%})"] = list(
                    map(_gain_text, rows[f"{metric}_gain"], shown)
                )
                if any(total):
                    cells[f"{name}, seeds only"] = seeds
        for column in ("seeds", "candidates", "group_labels"):
            cells[column.replace("_", " ").capitalize()] = list(map(str, rows[column]))
        return pd.DataFrame(cells)

    def by_group(self) -> pd.DataFrame:
        """As text, each group's size and each method's mean accuracy on it. Empty if the runs have none."""
        runs = self.chosen_runs
        groups = table.groups_of(self.chosen_runs)
        if np.isnan(accuracies := table.accuracies_of(runs)).all():
            return pd.DataFrame()
        cells = {"Group": groups.names}
        for title, prefix in (("Training samples", "n"), ("Test samples", "n_test")):
            if not np.isnan(sizes := by_group(runs, groups, prefix).mean(axis=0)).all():
                cells[title] = ["" if np.isnan(size) else f"{size:,.0f}" for size in sizes]
        for method in self.table["method"]:
            means = accuracies[runs["method"] == method].mean(axis=0)
            cells[METHOD_LABELS.get(method, method)] = [mean_and_sd(mean, np.nan) for mean in means]
        return pd.DataFrame(cells)

    def note(self) -> str:
        """What the numbers and intervals are."""
        note = "Points of accuracy, mean ± SD over seeds."
        if (self.table["candidates"] > 1).any():
            note += f" Each method's settings were chosen by {self.select_on}."
        if self.table.filter(like="_gain_total_").notna().any(axis=None):
            note += (
                " The intervals allow for the seeds and for the test set's size; where two methods err on the"
                " same samples they are too wide. Those for seeds only hold for this one test set."
            )
        elif self.table.filter(like="_gain_low").notna().any(axis=None):
            note += " The intervals cover the seeds only. With n_test_* columns they cover the test set too."
        return note

    def to_text(self) -> str:
        header, *lines = self.formatted().to_string(index=False).splitlines()
        lines[-1:-1] = [""] * self._has_row_apart()
        groups = [] if (cells := self.by_group()).empty else [cells.to_string(index=False)]
        return "\n\n".join(["\n".join([header, *lines]), *groups, textwrap.fill(self.note(), 110)])

    def to_latex(self) -> str:
        """A `tabular` for the booktabs package."""
        cells = self.formatted()
        lines = [" & ".join(map(_latex_cell, row)) + r" \\" for row in [cells.columns, *cells.to_numpy()]]
        lines[-1:-1] = [r"\midrule"] * self._has_row_apart()
        start = rf"\begin{{tabular}}{{l{'r' * (cells.shape[1] - 2)}l}}"
        return "\n".join(
            [start, r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule", r"\end{tabular}", ""]
        )

    def _has_row_apart(self) -> bool:
        return len(self.table) > 1 and self.table["method"].iloc[-1] == LISTED_APART


def mean_and_sd(mean: float, sd: float) -> str:
    if np.isnan(mean):
        return ""
    return f"{100 * mean:.1f}" + ("" if np.isnan(sd) else f" ± {100 * sd:.1f}")


def _gain_text(gain: float, interval: str) -> str:
    return "" if np.isnan(gain) else f"{100 * gain:+.1f} {interval}".rstrip()


def _interval_text(low: float, high: float) -> str:
    return "" if np.isnan(low) else f"[{100 * low:+.1f}, {100 * high:+.1f}]"


def _latex_cell(text: str) -> str:
    text = "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
    text = re.sub(r"(?<!\w)-(?=\d)", "$-$", text)
    if text.startswith(("[", "*")):  # the command before it would take it as an option
        return "{}" + text
    return text
