"""Kinds of learner. Each is a normal prior over the same parameters of the theory."""

from typing import NamedTuple

import pandas as pd

# Mean and standard deviation of each parameter: round figures that cover fits to some forty tables of runs
# on digits, birds, face attributes and simulated data.
PRIOR = {
    "log_m1": (0.7, 0.8),
    "log_m2": (1.5, 1.1),
    "log_d": (5.4, 0.6),
    "log_l2": (2.2, 1.8),
    # Powers of a direction's rank, by which its variance and its share of m₁ and m₂ fall.
    "variance_decay": (0.75, 0.25),
    "m1_decay": (1.08, 0.2),
    "m2_decay": (0.85, 0.3),
    # Powers of the training set's size, by which these grow.
    "m1_growth": (0.0, 0.015),
    "m2_growth": (0.0, 0.03),
    "l2_growth": (0.0, 0.01),
    # A further power for l2 that soon fades, as when small runs get too few steps, or a fixed number.
    "l2_drift": (0.0, 0.05),
    # From 0 to 1, how far the learner evens out the classes, and the groups inside a class.
    "class_balance": (0.0, 0.05),
    "group_balance": (0.0, 0.05),
    # Half the log ratio of the two classes' spreads.
    "class_spread": (0.0, 0.1),
}
# Fitted only to runs that vary weights: a weight w counts as w to this power, and a large one as less.
WEIGHT_PRIOR = {"weight_power": (0.9, 0.3), "weight_saturation": (0.0, 0.3)}


class Kind(NamedTuple):
    probability: float
    prior: dict[str, tuple[float, float]]  # where it differs from the above
    noise_scales: tuple[float, ...] = (0.9, 0.03, 0.75, 0.14)  # typical, of `posterior.noise_parts`
    # These two set the intervals, and were chosen for about 90% coverage on the same tables.
    posterior_scale: float = 0.8
    drift: float = 0.008  # misfit that no run can reveal, in probits for each unit of distance from the runs


NETWORK = "network, features improve with size"
KINDS = {
    "linear, fixed penalty": Kind(0.4, {}),
    "linear, penalty grows with size": Kind(0.13, {"l2_growth": (1.0, 0.05)}),
    "linear, whitened features": Kind(0.05, {"variance_decay": (0.0, 0.1), "log_d": (4.8, 1.4)}),
    "linear, few features": Kind(
        0.15,
        {"log_m1": (0.0, 1.0), "log_m2": (3.0, 1.5), "log_d": (3.3, 0.8), "m1_decay": (1.1, 0.3)},
        noise_scales=(1.15, 0.07, 0.7, 0.14),
        posterior_scale=1.0,
        drift=0.045,
    ),
    NETWORK: Kind(
        0.22,
        {
            "log_m1": (0.9, 0.9),
            "log_d": (5.4, 1.0),
            "log_l2": (2.8, 2.2),
            "variance_decay": (0.6, 0.5),
            "m1_growth": (0.16, 0.07),
            "m2_growth": (0.05, 0.08),
            "l2_drift": (0.0, 0.6),
        },
        noise_scales=(1.4, 0.08, 0.85, 0.14),
        posterior_scale=1.0,
        drift=0.045,
    ),
    "balances classes or groups": Kind(
        0.05,
        {
            "class_balance": (1.0, 0.15),
            "group_balance": (0.5, 0.5),
            "m1_growth": (0.04, 0.07),
            "l2_growth": (0.3, 0.4),
        },
    ),
}


def possible_kinds(runs: pd.DataFrame) -> list[str]:
    """All kinds, less those that a table rules out by naming a fine-tuned network or a probe's penalty."""
    settings = runs.iloc[0].dropna()
    ruled_out = []
    if settings.get("method") == "linear_probe":
        ruled_out.append(NETWORK)
        if "C" in settings:
            ruled_out.append("linear, penalty grows with size")
        elif "l2" in settings:
            ruled_out += ["linear, fixed penalty", "linear, whitened features"]
    elif str(settings.get("frozen")).lower() == "false":  # small runs cannot show that features will improve
        ruled_out += [kind for kind in KINDS if kind.startswith("linear")]
    return [kind for kind in KINDS if kind not in ruled_out]
