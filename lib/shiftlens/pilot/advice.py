"""What a pilot's runs say at once: the ceiling, what weights gain, and whether evaluation suffices."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shiftlens.forecaster import Forecaster
from shiftlens.groups import Floats, Groups, Ints
from shiftlens.pilot._ledger import Ledger, held_back_accuracy
from shiftlens.pilot._rows import Rows, validation_split
from shiftlens.planning._worth import ENOUGH_TO_EVALUATE, rows_to_evaluate
from shiftlens.planning.plan import Plan

_Z_90 = 1.645
_WORTH_MEASURING = 0.005
_NAMED = 12
_ENOUGH_TO_COMPARE = 10  # held-back rows of a group
_NO_BETTER = " Tuning did not win there, so try the weights of a plan before you rely on them."


def rank_by_ceiling(models: Mapping[str, Forecaster], size: float) -> pd.DataFrame:
    """Each learner's forecast adjusted accuracy on `size` balanced samples, the best first."""
    columns = {f"adjusted_accuracy{end}": f"ceiling{end}" for end in ("", "_low", "_high")}
    rows = {
        name: model.forecast([round(size / len(model.groups))] * len(model.groups)).iloc[0]
        for name, model in models.items()
    }
    ranking = pd.DataFrame(rows).T[list(columns)].rename(columns=columns).rename_axis("encoder")
    return ranking.sort_values("ceiling", ascending=False)


def evaluation_advice(plan: Plan, evaluation_counts: ArrayLike) -> str:
    """Whether an evaluation set of this size could show what the plan's samples add to the free remedy."""
    plan = plan.on_new_data
    counts = plan.groups.numbers("evaluation_counts", evaluation_counts)
    before, after = (
        np.asarray(row[plan.groups.columns("acc")], np.float64) for row in (plan.free, plan.forecast)
    )
    gain = max(plan.paid_gain, 0)
    measured = (counts > 0) & ~np.isnan(before)
    # Agresti and Coull's two more right and two more wrong answers keep the noise real at 0% and 100%.
    rates = (np.array([before, after]) * counts + 2) / (counts + 4)
    spread = np.sqrt(rates * (1 - rates)).max(axis=0)
    noise = _Z_90 * spread / np.sqrt(counts + 4)
    may_be_worst = measured & (
        (before - noise <= before[measured].min()) | (after - noise <= after[measured].min())
    )
    compared = (
        f"the evaluation noise of the worst group is ±{100 * noise[may_be_worst].max():.1f} points (90%), "
        f"and the new samples are forecast to add {100 * gain:.1f}"
    )
    too_noisy = may_be_worst & (noise > gain)
    if not too_noisy.any():
        return f"The evaluation set is large enough: {compared}."
    if gain < _WORTH_MEASURING:
        return f"This budget would not pay, and no evaluation set of a usual size could show it: {compared}."
    lacking = np.where(too_noisy, np.ceil((_Z_90 * spread / gain) ** 2 - 4 - counts), 0)
    if lacking.sum() > plan.have.sum():
        return f"Showing this gain would take more evaluation rows than you have data: {compared}."
    needs = _each(lacking, plan.groups)
    return f"The evaluation rows could not confirm the gain: {compared}. To see that gain, add about {needs}."


def small_groups(rows: Rows) -> str | None:
    """The groups with too few evaluation rows, and how many more rows to label."""
    groups, counts = rows.data.groups, rows.data.group_counts(rows.evaluated)
    small = counts < ENOUGH_TO_EVALUATE
    small[list(rows.data.unscored_groups)] = False
    if not small.any():
        return None
    held_out = rows.evaluated_on == "fold"
    lacking, where = (
        rows_to_evaluate(counts, rows.have, held_out),
        "" if held_out else " for the validation split",
    )
    names = _listed([f"{groups.names[g]} ({counts[g]})" for g in np.flatnonzero(small)])
    unseen = " A group with none is left out of the worst-group accuracy." * (not counts[small].all())
    label = f"label {_each(lacking * small, groups)}{where}, and " * bool((lacking[small] > 0).any())
    return (
        f"These groups have under {ENOUGH_TO_EVALUATE} evaluation rows, so their accuracy is rough: {names}."
        f"{unseen} To measure them, {label}pilot into a new folder."
    )


def unused_validation(rows: Rows) -> str | None:
    if not (unused := len(np.setdiff1d(validation_split(rows.data), rows.evaluated))):
        return None
    if rows.evaluated_on == "fold":
        return "The validation split is not used; evaluate_on=validation would use it."
    return (
        f"{unused:,} new validation rows are not used, so that rounds compare. A new folder would use them."
    )


def measured_remedy(ledger: Ledger) -> str | None:
    """What the tuned weights really gained, on rows that had no part in choosing them if there are any."""
    latest = [record for record in ledger.current if record["settings"]["round"] == ledger.study.round]
    kinds = {r["settings"].get("weights_chosen_on", r["settings"]["purpose"]): r for r in latest}
    if {"as is", "balanced", "half"} <= kinds.keys():
        plain, balanced, tuned = (held_back_accuracy(kinds[kind]) for kind in ("as is", "balanced", "half"))
        sized = tuned.count >= _ENOUGH_TO_COMPARE
        if sized.any():
            before, rival, after = (scores.accuracy[sized].min() for scores in (plain, balanced, tuned))
            left_out = f" Groups with under {_ENOUGH_TO_COMPARE} rows there are left out." * (not sized.all())
            return (
                "Weights alone, tuned on half of the evaluation rows and measured on the other half, took "
                f"worst-group accuracy from {before:.1%} to {after:.1%}; balanced weights gave {rival:.1%}. "
                f"The smallest group had {tuned.count[sized].min():,} rows there.{left_out}"
            ) + _NO_BETTER * bool(after < max(before, rival))
    if {"as is", "all"} <= kinds.keys():
        plain, tuned = (kinds[kind]["results"]["worst_group_accuracy"] for kind in ("as is", "all"))
        return (
            f"Weights alone took worst-group accuracy from {plain:.1%} to {tuned:.1%}. The same rows "
            "chose those weights, so that gain is flattered; confirm it on a test set."
        )
    return None


def _each(numbers: Floats | Ints, groups: Groups) -> str:
    return _listed([f"{numbers[g]:,.0f} more of {groups.names[g]}" for g in np.flatnonzero(numbers > 0)])


def _listed(items: list[str]) -> str:
    return ", ".join(items[:_NAMED]) + f" and {len(items) - _NAMED:,} other groups" * (len(items) > _NAMED)
