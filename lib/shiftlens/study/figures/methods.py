"""Figures of training methods: their gains, and separability against accuracy (figures 5 and 14)."""

import holoviews as hv
import numpy as np
import pandas as pd

from shiftlens.comparison.table import LISTED_APART, METHOD_LABELS, Comparison
from shiftlens.study.method_tables import AA
from shiftlens.views.style import ACCENT, INK, METRIC_LABELS, MUTED, PALETTE, framed, legend_above, percent

_SEPARABILITIES = {
    "label_distance": "Distance between the class centres",
    "label_separability": "That distance, in standard deviations",
    "m1": "m₁, from the group accuracies",
}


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
