"""Whether collected rows are like the old ones of their groups.

A fix makes up for much of what wrong labels do to a model, so its accuracy alone would hide them.
"""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from shiftlens.fixing.search import logits_of
from shiftlens.groups import Floats, Ints
from shiftlens.learners import Failure, Learner, Task, Workers
from shiftlens.pilot.rows import Rows

_FALSE_ALARMS = 0.01  # for all groups together, and again for the most extreme one
_TELLING = 0.07  # of AUC below a half; among very many rows, harmless drift would otherwise be enough
_MOST_COMPARED = 1000  # new rows of a group


def doubt_about(learner: Learner, rows: Rows, old_keys: Ints, workers: Workers) -> str:
    """Trains on the old rows once more, and says if that model finds the new labels much less likely."""
    data = rows.data
    before = rows.within(old_keys, len(rows.untagged))
    is_random = ~data.train_only
    is_collected = is_random & ~np.isin(np.arange(len(data.y)), before.trainable)
    new = np.concatenate([members[is_collected[members]][:_MOST_COMPARED] for members in rows.candidates])
    train = [members[:count] for members, count in zip(before.candidates, rows.whole, strict=True)]
    # A validation split may be cleaner than any training rows, so it is no yardstick for them.
    every_third = np.concatenate([members[1::3] for members in train])
    old = rows.evaluated if rows.evaluated_on == "fold" else every_third
    old = old[is_random[old]]
    trained = np.setdiff1d(np.concatenate([*train, before.untagged]), old)
    asked = np.union1d(old, new)
    if not len(new) or not len(trained):
        return ""
    scores = learner.outcome(Task(trained, np.ones(len(trained)), 0, asked), workers)
    if isinstance(scores, Failure) or scores.values is None:
        return ""

    logits = logits_of(scores.values, scores.are_probabilities)
    is_label = data.y[asked, None] == range(len(data.class_names))
    lead = np.nan_to_num(logits[is_label] - np.where(is_label, -np.inf, logits).max(axis=1))
    group = data.group[asked]
    is_new = np.isin(asked, new)
    if (worst := _most_unlike(lead, group, is_new)) is None:
        return ""
    on_new, on_old = (np.mean(lead[(group == worst) & part] > 0) for part in (is_new, ~is_new))
    return (
        f"A model that saw neither finds their labels less likely. In {data.groups.names[worst]} it is right "
        f"about {on_new:.0%} of the new rows, and {on_old:.0%} of the old."
    )


def _most_unlike(lead: Floats, group: Ints, is_new: np.ndarray) -> int | None:
    """By Mann and Whitney's test in each group, and van Elteren's over all. None if new rows do not trail."""
    compared = np.intersect1d(group[is_new], group[~is_new])
    if not len(compared):
        return None
    lag, precision = np.empty((2, len(compared)))
    for place, in_group in enumerate(group == number for number in compared):
        new, old = np.sum(is_new & in_group), np.sum(~is_new & in_group)
        auc = (rankdata(lead[in_group])[is_new[in_group]].mean() - (new + 1) / 2) / old
        lag[place] = 0.5 - auc
        precision[place] = 12 * new * old / (new + old + 1)
    errors = lag * np.sqrt(precision)
    pooled = np.average(lag, weights=precision)
    together = pooled > max(_TELLING, -ndtri(_FALSE_ALARMS) / np.sqrt(precision.sum()))
    alone = (lag > _TELLING) & (errors > -ndtri(_FALSE_ALARMS / len(compared)))
    return int(compared[errors.argmax()]) if together or alone.any() else None
