"""A runs table's scores before and after last-layer retraining, in the feature-learning paper's terms."""

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import binomtest

from shiftlens.comparison.table import METHOD_LABELS, mean_and_sd
from shiftlens.errors import InputError

_CELL = ["dataset", "encoder", "method", "early_stopping", "dfr"]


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
        for key, own in part.groupby(["dataset", "encoder", "method"], sort=False):
            names = ["val_worst_group_accuracy", "worst_group_accuracy", "dfr_wga"]
            if "worst_auc" in own and own["worst_auc"].notna().any():
                names = ["val_worst_auc", "worst_auc", "dfr_worst_auc"]
            chosen = own[own["settings_id"] == own.groupby("settings_id")[names[0]].mean().idxmax()]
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


# For each target of DFR: the columns of its separability and of its accuracy, and the separability's symbol.
TARGETS = {
    "label": ("embedding_m1", "dfr_adjusted_accuracy", "m₁"),
    "attribute": ("embedding_m2", "dfr_s_adjusted_accuracy", "m₂"),
}


def predicted_and_measured(runs: pd.DataFrame, target: str = "label") -> pd.DataFrame:
    """For each run, m from its embeddings, the accuracy Φ(√m) that follows, and DFR's adjusted accuracy."""
    separability, accuracy, _ = TARGETS[target]
    m = runs[separability]
    return pd.DataFrame({"m": m, "predicted": ndtr(np.sqrt(m)), "measured": runs[accuracy]})
