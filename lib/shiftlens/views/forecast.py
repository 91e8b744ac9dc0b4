"""How well a forecaster fits its runs, and what a plan buys. `options` go to `style.framed`."""

from typing import Any, TypeAlias

import holoviews as hv
import pandas as pd

from shiftlens.groups import BINARY
from shiftlens.table import ACCURACIES
from shiftlens.views.style import ACCENT, GROUP_COLOURS, INK, METRIC_LABELS, MUTED, PALETTE, framed, percent

Plan: TypeAlias = Any  # this folder belongs to the study, which does not import the planner

_SUMMARY_SERIES = {"adjusted_accuracy": ("AA", PALETTE[0]), "worst_group_accuracy": ("WGA", PALETTE[1])}
_LABELS = METRIC_LABELS | {"overall_accuracy": "Overall accuracy", "least_recall": "Least recall"}


def measured_against_fitted(fitted: pd.DataFrame, **options: Any) -> hv.Overlay:
    """`Forecaster.fitted`, by group; AA and WGA stand in for runs that have no groups.

    Four groups have a colour each. More share one colour.
    """
    names = fitted.attrs.get("names", BINARY.names)
    by_group = fitted.quantity.str.startswith("acc_")
    shown = fitted[by_group | ~fitted.run.isin(fitted.run[by_group])]
    axes = (("fitted", "Fitted accuracy"), ("measured", "Measured accuracy"))
    ends = [shown[["fitted", "measured"]].min(axis=None), 1]
    layers = [hv.Curve((ends, ends), *axes).opts(color=MUTED, line_width=1)]
    series = dict(_SUMMARY_SERIES)
    if set(fitted.quantity[by_group]) <= set(ACCURACIES) and len(names) == 4:
        looks = zip(names, GROUP_COLOURS.values(), strict=True)
        series |= dict(zip(ACCURACIES, looks, strict=True))
    else:
        layers.append(hv.Scatter(shown, *axes).opts(color=ACCENT, size=4, alpha=0.35))
    for quantity, (label, colour) in series.items():
        if len(rows := shown[shown.quantity == quantity]):
            layers.append(hv.Scatter(rows, *axes, label=label).opts(color=colour, size=6, alpha=0.8))
    frame = {"xformatter": percent(), "yformatter": percent(), "legend_position": "top_left", "padding": 0.03}
    return framed(hv.Overlay(layers), **frame | options)


def spend_curve(plan: Plan, **options: Any) -> hv.Overlay:
    """The best forecast for each spend with its 90% interval, the plan as a dot, and the rules of thumb."""
    metric, curve = plan.metric, plan.curve
    spend = ("spend", "Spend")
    accuracy = (metric, _LABELS[metric])
    band = hv.Area((curve.spend, curve[f"{metric}_low"], curve[f"{metric}_high"]), spend, [accuracy, "high"])
    layers = [
        band.opts(color=ACCENT, alpha=0.13, line_alpha=0),
        hv.Curve(curve, spend, accuracy).opts(color=ACCENT, line_width=2),
        hv.Scatter([(plan.spend, plan.forecast[metric])], spend, accuracy, label="The plan").opts(
            color=INK, size=9
        ),
    ]
    if len(rules := plan.rivals[2:].query("spend > 0")):
        layers.append(hv.Scatter(rules, spend, accuracy, label="Rules of thumb").opts(color=MUTED, size=6))
    if (target := plan.question.target) is not None:
        line = [(0, target), (curve.spend.max(), target)]
        layers.append(hv.Curve(line, spend, accuracy, label="Target").opts(color=MUTED, line_dash="dashed"))
    if plan.stops_paying and plan.spend <= plan.stops_paying <= curve.spend.max():
        line = [(plan.stops_paying, end) for end in band.range(accuracy[0])]
        layers.append(
            hv.Curve(line, spend, accuracy, label="More stops paying").opts(color=MUTED, line_dash="dotted")
        )
    frame = {"yformatter": percent(), "legend_position": "bottom_right", "padding": (0.03, 0.05)}
    return framed(hv.Overlay(layers), **frame | options)


def plan_beside_rivals(plan: Plan, **options: Any) -> hv.Overlay:
    """The forecast of each strategy with its 90% interval, the best at the top."""
    metric = plan.metric
    rivals = plan.rivals.sort_values(metric, kind="stable", ignore_index=True)
    axes = [(metric, _LABELS[metric]), "place"]
    colours = [ACCENT if strategy == "plan" else "#9aa5b1" for strategy in rivals.strategy]
    intervals = hv.Segments(
        (rivals[f"{metric}_low"], rivals.index, rivals[f"{metric}_high"], rivals.index, colours),
        [*axes, "high", "same_place"],
        "colour",
    )
    dots = hv.Points((rivals[metric], rivals.index, colours), axes, "colour")
    names = [(place, name[0].upper() + name[1:]) for place, name in enumerate(rivals.strategy)]
    frame = {"xformatter": percent(), "yticks": names, "ylabel": "", "ylim": (-0.6, len(rivals) - 0.4)}
    return framed(
        intervals.opts(color="colour", line_width=2, padding=0.05) * dots.opts(color="colour", size=9),
        **frame | {"show_legend": False} | options,
    )
