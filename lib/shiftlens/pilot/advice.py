"""What a pilot's runs say at once: each encoder's ceiling, and whether the evaluation set is enough."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shiftlens.forecaster import Forecaster
from shiftlens.groups import BINARY, GROUPS
from shiftlens.planning.plan import Plan
from shiftlens.table import ACCURACIES

_Z_90 = 1.645
_WORTH_MEASURING = 0.005


def rank_by_ceiling(models: Mapping[str, Forecaster], size: float) -> pd.DataFrame:
    """Each encoder's forecast adjusted accuracy on `size` balanced samples, the best first."""
    columns = {f"adjusted_accuracy{end}": f"ceiling{end}" for end in ("", "_low", "_high")}
    rows = {name: model.forecast([round(size / 4)] * 4).iloc[0] for name, model in models.items()}
    ranking = pd.DataFrame(rows).T[list(columns)].rename(columns=columns).rename_axis("encoder")
    return ranking.sort_values("ceiling", ascending=False)


def evaluation_advice(plan: Plan, evaluation_counts: ArrayLike) -> str:
    """Whether an evaluation set of this size could show the plan's gain in worst-group accuracy."""
    counts = BINARY.numbers("evaluation_counts", evaluation_counts)
    before, after = (np.asarray(row[ACCURACIES], dtype=float) for row in (plan.before, plan.forecast))
    spread = np.sqrt(np.maximum(before * (1 - before), after * (1 - after)))
    noise = _Z_90 * spread / np.sqrt(counts)
    may_be_worst = (before - noise <= before.min()) | (after - noise <= after.min())
    compared = (
        f"the evaluation noise of the worst group is ±{100 * noise[may_be_worst].max():.1f} points (90%), "
        f"and the gain in question is {100 * plan.gain:.1f}"
    )
    too_noisy = may_be_worst & (noise > plan.gain)
    if not too_noisy.any():
        return f"The evaluation set is large enough: {compared}."
    if plan.gain < _WORTH_MEASURING:
        return f"This budget would not pay, and no evaluation set of a usual size could show it: {compared}."
    lacking = np.ceil((_Z_90 * spread / plan.gain) ** 2 - counts)
    needs = ", ".join(f"{lacking[g]:,.0f} of group {GROUPS[g]}" for g in np.flatnonzero(too_noisy))
    return f"Label evaluation data first: {compared}. To see that gain, add about {needs} to that set."
