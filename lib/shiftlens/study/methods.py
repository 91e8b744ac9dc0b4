"""Training methods beside the separability paper's: tables 1, 2 and 5 to 10, and figures 5 and 14."""

from collections.abc import Sequence

import holoviews as hv
import numpy as np
import pandas as pd

from shiftlens import bundled, table
from shiftlens.comparison.table import LISTED_APART, METHOD_LABELS, Comparison, mean_and_sd
from shiftlens.errors import InputError
from shiftlens.separability.estimate import estimate_separability
from shiftlens.views.style import (
    ACCENT,
    INK,
    METRIC_LABELS,
    MUTED,
    PALETTE,
    SHIFT_LABELS,
    framed,
    legend_above,
    percent,
)

AA = "adjusted_accuracy"
_SEPARABILITIES = {
    "label_distance": "Distance between the class centres",
    "label_separability": "That distance, in standard deviations",
    "m1": "m₁, from the group accuracies",
}


def published(name: str) -> pd.DataFrame:
    """The paper's means and SDs: "benchmarks" holds tables 2, 9 and 10, and "zeta" tables 1 and 5 to 8."""
    return pd.read_csv(bundled.DATA / "published" / f"separability_{name}.csv")


def published_for(dataset: str, encoder: str) -> pd.DataFrame:
    """The benchmark rows for this dataset and the encoder's architecture; empty if the paper has none."""
    rows = published("benchmarks")
    name = encoder.replace("-", "")  # transformers writes resnet-18
    return rows[(rows["dataset"] == dataset) & rows["encoder"].map(lambda family: family in name)]


def one_benchmark(
    runs: pd.DataFrame, dataset: str | None, encoder: str | None
) -> tuple[pd.DataFrame, str, str]:
    """The runs of one dataset and encoder, and their names. None takes the first, and says so."""
    names = []
    for column, wanted in (("dataset", dataset), ("encoder", encoder)):
        present = runs[column].unique().tolist()
        if wanted and wanted not in present:
            raise InputError(f"No run has {column} {wanted}; set it to one of {', '.join(present)}.")
        names.append(wanted or present[0])
        if others := [name for name in present if name != names[-1]]:
            print(f"Showing {names[-1]}. Set `{column}` to see {', '.join(others)}.")
        runs = runs[runs[column] == names[-1]]
    return runs, names[0], names[1]


def over_seeds(runs: pd.DataFrame, across: Sequence[str], metric: str = AA) -> pd.DataFrame:
    """Runs in the form of the published tables: a row for each method and cell, with its mean and SD."""
    rows = []
    for cell, cell_runs in table.split_by(runs, ["method", *across]):
        table.require_one_setting(cell_runs)
        rows.append(cell | {metric: cell_runs[metric].mean(), f"{metric}_sd": cell_runs[metric].std()})
    return pd.DataFrame(rows)


def method_table(cells: pd.DataFrame, across: Sequence[str], metric: str = AA) -> pd.DataFrame:
    """Mean ± SD in points, with a row for each method and a column for each value of `across`."""
    named = cells.replace({"method": METHOD_LABELS, "shift": SHIFT_LABELS})
    named["text"] = list(map(mean_and_sd, cells[metric], cells[f"{metric}_sd"]))
    wide = named.pivot(index="method", columns=list(across), values="text")
    methods = dict.fromkeys([*METHOD_LABELS.values(), *named["method"]])
    return wide.reindex([m for m in methods if m in wide.index]).sort_index(axis="columns").fillna("")


def beside_published(ours: pd.DataFrame, paper: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """Both have a row a method. A metric that ours lacks is left blank."""
    cells = [
        rows.reindex(columns=["method", metric, f"{metric}_sd"])
        .set_axis(["method", "value", "value_sd"], axis="columns")
        .assign(metric=metric.replace("_", " ").capitalize(), source=source)
        for metric in metrics
        for source, rows in (("ours", ours), ("published", paper))
    ]
    return method_table(pd.concat(cells, ignore_index=True), ["metric", "source"], "value")


def with_m1(runs: pd.DataFrame) -> pd.DataFrame:
    """Adds `m1`, fitted for each method to the group accuracies of all its seeds. Needs four groups."""
    if not table.groups_of(runs).is_binary:
        return runs
    m1 = {
        method: estimate_separability(method_runs, use="groups").m1
        for method, method_runs in runs.groupby("method")
    }
    return runs.assign(m1=runs["method"].map(m1))


def gains(comparison: Comparison, paper: pd.DataFrame, metric: str = AA) -> hv.Overlay:
    """Each method's difference from the baseline with its interval, and the paper's difference.

    The interval covers the seeds and, if its size is known, the test set, as in the comparison's own table.
    """
    ours = comparison.table.set_index("method").drop([comparison.baseline, LISTED_APART], errors="ignore")
    names = [METHOD_LABELS.get(method, method) for method in ours.index]
    gain = 100 * ours[f"{metric}_gain"]
    low, high = (
        100 * ours[f"{metric}_gain_total_{end}"].fillna(ours[f"{metric}_gain_{end}"])
        for end in ("low", "high")
    )
    axes = "Method", f"Points above {METHOD_LABELS.get(comparison.baseline, comparison.baseline)}"
    theirs = paper.set_index("method")[metric].reindex([comparison.baseline, *ours.index]).to_numpy()
    layers = [
        hv.Scatter((names, gain), *axes, label="Ours").opts(color=ACCENT, size=8),
        hv.Segments((names, low, names, high), [*axes, "same", "high"]).opts(color=ACCENT, line_width=2),
        hv.Scatter((names, 100 * (theirs[1:] - theirs[0])), *axes, label="Published").opts(
            color=MUTED, size=9, marker="square", fill_alpha=0
        ),
        hv.HLine(0).opts(color=INK, line_width=1),
    ]
    return framed(hv.Overlay(layers), title=METRIC_LABELS[metric], xlabel="", xrotation=35, **legend_above(2))


def separability_panels(runs: pd.DataFrame, title: str, metric: str = AA) -> hv.Layout:
    """`metric` against each measure of the label's separability that the runs have."""
    panels = [_against_accuracy(runs, measure, metric) for measure in _SEPARABILITIES if measure in runs]
    return hv.Layout(panels).opts(title=title, toolbar=None, shared_axes=False)


def _against_accuracy(runs: pd.DataFrame, measure: str, metric: str) -> hv.Overlay:
    """A point for each method's mean, the least-squares line through them, and their correlation."""
    means = runs.groupby("method", sort=False)[[measure, metric]].mean()
    axes = _SEPARABILITIES[measure], METRIC_LABELS[metric]
    ends = means[measure].agg(["min", "max"]).to_numpy()
    line = hv.Curve((ends, np.polyval(np.polyfit(means[measure], means[metric], 1), ends)), *axes)
    points = [
        hv.Scatter([tuple(mean)], *axes, label=METHOD_LABELS.get(method, method)).opts(
            color=PALETTE[position % len(PALETTE)], size=10
        )
        for position, (method, mean) in enumerate(zip(means.index, means.to_numpy(), strict=True))
    ]
    return framed(
        hv.Overlay([line.opts(color=MUTED, line_width=1), *points]),
        title=f"r = {means[measure].corr(means[metric]):+.2f}",
        yformatter=percent(),
        padding=0.1,
        width=340,
        height=380,
        **legend_above(3),
    )
