"""Scores before and after last-layer retraining, as tables and figures of the feature-learning paper."""

from typing import Any

import holoviews as hv
import pandas as pd
from scipy.stats import binomtest

from shiftlens.comparison.table import METHOD_LABELS, mean_and_sd
from shiftlens.errors import InputError
from shiftlens.views.style import ACCENT, MUTED, PALETTE, RULE, framed, legend_above, percent

_CELL = ["dataset", "encoder", "method", "early_stopping", "dfr"]
_SERIES = {  # by column: label and colour
    "worst_group_accuracy": ("Own head", MUTED),
    "dfr_wga": ("After DFR", ACCENT),
    "dfr_s_wga": ("Attribute, by DFR", PALETTE[4]),
}
_WGA = "Worst-group accuracy"


def group_scores(run: pd.Series, prefix: str = "") -> pd.DataFrame:
    """Each scored group's count and accuracy, with a 95% Wilson interval. `prefix` is such as "dfr_"."""
    counts = run.filter(regex="^n_test_").dropna()
    rows = {}
    for column, count in counts[counts > 0].items():
        group = str(column).removeprefix("n_test_")
        accuracy = run[f"{prefix}acc_{group}"]
        interval = binomtest(round(accuracy * count), int(count)).proportion_ci(method="wilson")
        rows[group] = int(count), accuracy, interval.low, interval.high
    return pd.DataFrame.from_dict(rows, orient="index", columns=["count", "accuracy", "low", "high"])


def method_cells(runs: pd.DataFrame) -> pd.DataFrame:
    """Table 1 in the published file's layout: mean and SD of WGA over seeds, or of worst AUC on CXR.

    Where a method has several settings, the one with the best validation score at that checkpoint is taken.
    """
    if "dfr_c" not in runs:
        raise InputError("These runs have no DFR scores; train them with dfr: true.")
    stopping = runs["early_stopping"].astype(str).str.lower()
    last, stopped = runs[stopping != "true"], runs[stopping == "true"]
    also = runs[stopping == "also"]
    also = also.assign(**{name.removeprefix("es_"): also[name] for name in also if name.startswith("es_")})
    rows = []
    for early, part in ((False, last), (True, pd.concat([stopped, also]))):
        for key, method_runs in part.groupby(["dataset", "encoder", "method"], sort=False):
            names = ["val_worst_group_accuracy", "worst_group_accuracy", "dfr_wga"]
            if "worst_auc" in method_runs and method_runs["worst_auc"].notna().any():
                names = ["val_worst_auc", "worst_auc", "dfr_worst_auc"]
            best = method_runs.groupby("settings_id")[names[0]].mean().idxmax()
            chosen = method_runs[method_runs["settings_id"] == best]
            for dfr, scores in ((False, chosen[names[1]]), (True, chosen[names[2]])):
                rows.append((*key, early, dfr, scores.mean(), scores.std(), len(scores)))
    return pd.DataFrame(rows, columns=[*_CELL, "worst_group_accuracy", "worst_group_accuracy_sd", "seeds"])


def method_names(cells: pd.DataFrame) -> pd.Series:
    """What to call each row of `method_cells`, or of the published table."""
    return cells["method"].replace(METHOD_LABELS) + cells["early_stopping"].map(
        {False: "", True: ", stopped"}
    )


def before_and_after(cells: pd.DataFrame) -> pd.DataFrame:
    """One dataset and encoder's cells as text, in points: a row for each method, before and after DFR."""
    text = list(map(mean_and_sd, cells["worst_group_accuracy"], cells["worst_group_accuracy_sd"]))
    long = cells.assign(Method=method_names(cells), text=text)
    wide = long.pivot(index="Method", columns="dfr", values="text").reindex(columns=[False, True])
    return wide.set_axis(["Own head", "After DFR"], axis="columns").fillna("")


def _frame(layers: list[Any], **options: Any) -> Any:
    shown = {"ylim": (-0.03, 1.03), "yformatter": percent(), "height": 360}
    legend = {"legend_position": "top", "legend_offset": (0, 10)}
    return framed(hv.Overlay(layers), **shown | legend | options)


def _dots(x: Any, y: Any, column: str, names: tuple[str, str]) -> Any:
    label, colour = _SERIES[column]
    return hv.Scatter((list(x), list(y)), *names, label=label).opts(color=colour, size=9)


def methods_before_and_after(cells: pd.DataFrame, title: str) -> Any:
    """One dataset and encoder's rows of `method_cells`, or of the published table."""
    named = cells.assign(name=method_names(cells))
    wide = named.pivot(index="name", columns="dfr", values="worst_group_accuracy").dropna()
    gains = hv.Segments((wide.index, wide[False], wide.index, wide[True]), ["Method", _WGA, "same", "after"])
    dots = [
        _dots(wide.index, wide[dfr], column, ("Method", _WGA))
        for dfr, column in ((False, "worst_group_accuracy"), (True, "dfr_wga"))
    ]
    return _frame([gains.opts(color=RULE, line_width=4), *dots], title=title, xrotation=35, xlabel="")


def ablation(runs: pd.DataFrame, setting: str, title: str = "") -> Any:
    """A point for each run, against the value of one setting."""
    runs = runs.sort_values(setting)
    values = [
        f"{value:g}" if isinstance(value, float) else str(value).replace("_", "\n") for value in runs[setting]
    ]
    axes = setting.replace("_", " ").capitalize(), _WGA
    return _frame([_dots(values, runs[column], column, axes) for column in _SERIES], title=title)


def by_epoch(curves: pd.DataFrame, title: str = "") -> Any:
    """The epochs at which DFR was run, averaged over the runs in `curves`."""
    means = curves.dropna(subset="dfr_wga").groupby("epoch")[list(_SERIES)].mean()
    lines = [
        hv.Curve((means.index, means[column]), "Epoch", _WGA, label=label).opts(color=colour, line_width=1)
        for column, (label, colour) in _SERIES.items()
    ]
    dots = [_dots(means.index, means[column], column, ("Epoch", _WGA)) for column in _SERIES]
    return _frame(lines + dots, title=title, padding=(0.05, 0))


def groups_with_intervals(run: pd.Series, labels: dict[str, str], title: str = "") -> Any:
    """Every group's accuracy and 95% interval, before and after DFR. `labels` names the groups."""
    layers = []
    axes = ("Accuracy", "Group")
    for shift, prefix, column in ((0.12, "", "worst_group_accuracy"), (-0.12, "dfr_", "dfr_wga")):
        scores = group_scores(run, prefix)
        y = [shift - position for position in range(len(scores))]
        bars = hv.Segments((scores["low"], y, scores["high"], y), [*axes, "high", "same"])
        layers += [bars.opts(color=_SERIES[column][1]), _dots(scores["accuracy"], y, column, axes)]
    # Groups run down the side, where a phone has room for their names.
    ticks = [
        (-i, f"{labels[group]}\nn = {count:,}") for i, (group, count) in enumerate(scores["count"].items())
    ]
    across = {"xlim": (-0.03, 1.06), "xformatter": percent(), "width": 560}
    down = {"yticks": ticks, "ylim": (0.5 - len(ticks), 0.5), "ylabel": "", "height": 400}
    return framed(hv.Overlay(layers), title=title, **across, **down, **legend_above(2))
