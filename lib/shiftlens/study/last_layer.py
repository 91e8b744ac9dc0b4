"""Encoders before and after last-layer retraining, and what their separability says about it."""

import holoviews as hv
import numpy as np
import pandas as pd
from scipy.special import ndtr

from shiftlens.views.style import INK, METRIC_LABELS, MUTED, PALETTE, framed, legend_above, percent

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


def encoder_names(runs: pd.DataFrame) -> pd.Series:
    """A name for each run's encoder and image size, such as "resnet18, 224 px"."""
    sizes = runs.reindex(columns=["image_size"])["image_size"].map(", {:.0f} px".format, na_action="ignore")
    return (runs["encoder"].str.rpartition("/")[2] + sizes.astype("string").fillna("")).rename("Encoder")


def before_and_after(runs: pd.DataFrame) -> hv.Overlay:
    """Each encoder's worst-group accuracy with its plain last layer and with DFR, averaged over seeds."""
    stages = {"worst_group_accuracy": "Plain last layer", "dfr_wga": "After DFR"}
    means = runs.groupby(encoder_names(runs))[list(stages)].mean().sort_values("dfr_wga")
    axes = [METRIC_LABELS["worst_group_accuracy"], "Encoder"]
    before, after = (means[column] for column in stages)
    links = hv.Segments((before, means.index, after, means.index), [*axes, "end", "same"]).opts(color=MUTED)
    points = [
        hv.Points((means[column], means.index), axes, label=label).opts(color=colour, size=11)
        for (column, label), colour in zip(stages.items(), PALETTE[1::-1], strict=True)
    ]
    return framed(
        hv.Overlay([links, *points]),
        xformatter=percent(),
        xlim=(0, 1),
        ylabel="",
        width=640,
        height=250,
        **legend_above(2),
    )


def accuracy_against_separability(runs: pd.DataFrame, names: pd.Series, target: str = "label") -> hv.Overlay:
    """DFR's accuracy for the label or the attribute against m, beside the theory, coloured by `names`."""
    table = predicted_and_measured(runs, target)
    symbol = TARGETS[target][2]
    axes = (("m_" + target, f"{symbol} of the embeddings"), ("accuracy", f"AA of DFR for the {target}"))
    m = np.linspace(0, (1.1 * table["m"].max()) ** 0.5, 100) ** 2
    theory = hv.Curve((m, ndtr(np.sqrt(m))), *axes, label=f"Φ(√{symbol})").opts(color=INK, line_width=1.5)
    points = [
        hv.Scatter((rows["m"], rows["measured"]), *axes, label=str(name)).opts(
            color=PALETTE[i % len(PALETTE)], size=7
        )
        for i, (name, rows) in enumerate(table.groupby(names))
    ]
    return framed(
        hv.Overlay([theory, *points]),
        yformatter=percent(),
        ylim=(0.5, 1),
        height=380,
        legend_position="bottom_right",
    )
