"""A comparison of training methods, and its forms as text, CSV and LaTeX."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftlens import table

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


@dataclass(frozen=True)
class Comparison:
    """`table` has a row a method. For each metric M it holds M, M_sd, and M_gain with _low and _high."""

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
                gains = rows[[f"{metric}_gain{end}" for end in ("", "_low", "_high")]].to_numpy()
                cells[f"{name} − {baseline} ({LEVEL:.0%})"] = [_gain_text(*gain) for gain in gains]
        for column in ("seeds", "candidates", "group_labels"):
            cells[column.replace("_", " ").capitalize()] = list(map(str, rows[column]))
        return pd.DataFrame(cells)

    def to_text(self) -> str:
        header, *lines = self.formatted().to_string(index=False).splitlines()
        lines[-1:-1] = [""] * self._has_row_apart()
        note = "Points of accuracy, mean ± SD over seeds."
        if (self.table["candidates"] > 1).any():
            note += f" Each method's settings were chosen by {self.select_on}."
        return "\n".join([header, *lines, "", note])

    def _has_row_apart(self) -> bool:
        return len(self.table) > 1 and self.table["method"].iloc[-1] == LISTED_APART

    def to_csv(self) -> str:
        return table.export_csv(self.table)

    def to_latex(self) -> str:
        """A `tabular` for the booktabs package."""
        cells = self.formatted()
        lines = [" & ".join(map(_latex, row)) + r" \\" for row in [cells.columns, *cells.to_numpy()]]
        lines[-1:-1] = [r"\midrule"] * self._has_row_apart()
        start = rf"\begin{{tabular}}{{l{'r' * (cells.shape[1] - 2)}l}}"
        return "\n".join(
            [start, r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule", r"\end{tabular}", ""]
        )


def mean_and_sd(mean: float, sd: float) -> str:
    if np.isnan(mean):
        return ""
    return f"{100 * mean:.1f}" + ("" if np.isnan(sd) else f" ± {100 * sd:.1f}")


def _gain_text(gain: float, low: float, high: float) -> str:
    if np.isnan(gain):
        return ""
    return f"{100 * gain:+.1f}" + ("" if np.isnan(low) else f" [{100 * low:+.1f}, {100 * high:+.1f}]")


def _latex(text: str) -> str:
    named = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    named |= {"±": r"$\pm$", "−": "$-$"}
    text = re.sub(r"[\\~^±−&%$#_{}]", lambda found: named.get(found[0], "\\" + found[0]), text)
    return re.sub(r"-(?=\d)", "$-$", text)
