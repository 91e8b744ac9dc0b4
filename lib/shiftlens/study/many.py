"""Theory beside measurement when there are two shortcuts."""

import holoviews as hv
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shiftlens.separability.many import ManySeparability
from shiftlens.theory.many import agreement_gaps, many_shares
from shiftlens.views.style import ACCENT, MUTED, PALETTE, framed, legend_above, percent


def parity(predicted: ArrayLike, measured: ArrayLike, title: str) -> hv.Overlay:
    """Measured against predicted accuracies (0 to 1, any equal shapes), with the line where they agree."""
    points = hv.Scatter((np.ravel(predicted), np.ravel(measured)), "Theory", "Measured")
    ends = np.quantile(points.array(), [0, 1])
    line = hv.Curve((ends, ends), "Theory", "Measured").opts(color=MUTED, line_width=1)
    figure = line * points.opts(color=ACCENT, size=5, alpha=0.6)
    return framed(figure, title=title, xformatter=percent(), yformatter=percent(), padding=0.05)


def reliance_curves(fit: ManySeparability, measured: pd.DataFrame) -> hv.Overlay:
    """Reliance on the bottom digit as the middle one is balanced away, with equal classes.

    `measured` has each run's `reliance`, and how often its `middle` and `bottom` digit agree with the label.
    """
    axes = ("Middle digit agrees with the label", "Reliance on the bottom digit")
    middle = np.linspace(0.5, 0.98, 25)
    layers = []
    for (bottom, runs), colour in zip(measured.groupby("bottom"), PALETTE, strict=False):
        alpha = np.column_stack([middle, np.full_like(middle, bottom)])
        theory = fit.predict(many_shares(alpha_pos=alpha, alpha_neg=alpha, beta=0.5))
        curve = hv.Curve(
            (middle, agreement_gaps(theory.group_accuracy)[:, 1]), *axes, label=f"bottom agrees {bottom:.0%}"
        )
        points = hv.Scatter((runs["middle"], runs["reliance"]), *axes)
        layers += [curve.opts(color=colour), points.opts(color=colour, size=6)]
    options = {"width": 640, "height": 380, "padding": 0.05, **legend_above(2)}
    return framed(hv.Overlay(layers), xformatter=percent(), yformatter=percent(), **options)
