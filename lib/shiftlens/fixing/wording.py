"""What a fix says: its decision and price, its tables, and the notes on how it was measured."""

from collections.abc import Iterator
from textwrap import fill, shorten
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from shiftlens.datasets import Dataset
from shiftlens.fixing.assessment import Assessment
from shiftlens.fixing.remedies import Candidate
from shiftlens.fixing.score_columns import ScoreColumns
from shiftlens.fixing.search import HANDFUL
from shiftlens.groups import FEW_ROWS, accuracy_by_group

Fix: TypeAlias = Any  # result.py imports this module

WIDTH = 110  # of printed text
LISTED = 40  # rows of a table that are shown
_WORDS = {
    "wga": "worst group",
    "aa": "mean of groups",
    "recall": "least recall",
    "overall": "overall accuracy",
    "auc": "AUC",
    "selected": "share selected",
}


def word(fixed: Fix, name: str) -> str:
    """For a metric. With no attribute, the groups are the classes."""
    words = _WORDS.get(name, name.replace("_", " "))
    if fixed.groups.shape[1] > 1 or fixed.tags:
        return words
    return words.replace("groups", "classes").replace("group", "class")


def text(fixed: Fix) -> str:
    groups = fixed.table.drop(columns=["label", "attribute"]).query("rows > 0")
    groups = groups.assign(weight=groups["weight"].map("{:.3g}".format))
    if "weights" not in fixed.remedy:
        groups = groups.drop(columns="weight")
    more = ""
    if len(groups) > LISTED:
        more = f"\nThese are the lowest {LISTED} of {len(groups):,}."
        groups = groups.nsmallest(LISTED, "after")
    words = {name: word(fixed, name) for name in (*fixed.summary.index, *fixed.remedies)}
    title, rates = price_table(fixed)
    return "\n\n".join(
        [
            "\n".join(fill(line, WIDTH) for line in decision(fixed)),
            "Expected on new rows\n" + shown(fixed.summary.rename(index=words)),
            "Each remedy\n" + shown(fixed.remedies.rename(columns=words)),
            "Accuracy as measured, with a 90% interval for new rows\n" + shown(groups) + more,
            f"{title}\n{shown(rates)}",
            "\n".join(fill(note, WIDTH, break_long_words=False) for note in fixed.notes),
        ]
    )


def shown(table: pd.DataFrame) -> str:
    return table.rename_axis(None).to_string(float_format="{:.1%}".format, na_rep="-")


def price_table(fixed: Fix) -> tuple[str, pd.DataFrame]:
    """A title, and the rates before and after: of all rows, and of each attribute value if they are few."""
    classes, table = fixed.groups.classes, fixed.overall_rates.unstack().to_frame("all rows").T
    if 1 < len(fixed.rates) <= LISTED:
        table = pd.concat([table, fixed.rates])
    if len(fixed.rates) > 1:
        table = pd.concat([table, fixed.gaps.unstack().to_frame("largest gap").T])
    names = ["recall", "false_positive_rate", "precision", "selected"][: 4 if len(classes) == 2 else 3]
    columns = {
        (name if name == "recall" else word(fixed, name), when): table[when, name]
        for name in names
        for when in ("before", "after")
    }
    whose = f"of finding {classes[1]}" if len(classes) == 2 else "as means over the classes"
    return f"Rates {whose}", pd.DataFrame(columns)


def decision(fixed: Fix) -> Iterator[str]:
    chosen, metric = fixed.chosen, fixed.chosen.goal.metric
    yield from filter(None, [str(fixed.tags or ""), _cannot_tell(fixed), _no_better_than_a_constant(chosen)])
    if not fixed.met:
        yield shortfall(chosen)
    before, after = fixed.as_is.figures, chosen.figures
    is_told = not np.isnan([before[metric], after[metric]]).any()
    if chosen.held.hides_groups:
        yield (
            "The model is left as it is. Cannot tell how its worst group does, which may be far below the "
            "classes' figures here."
        )
    elif fixed.remedy == "as is" and not is_told:
        yield "No remedy shows a gain on the other groups, so the model is left as it is for now."
    elif fixed.remedy == "as is":
        tried = "Nothing" if chosen.slack == np.inf or not fixed.met else "Nothing within the bounds"
        did = f"raised the {word(fixed, metric)}" if fixed.met else "came closer"
        yield f"Keep the model as it is. {tried} {did} by more than noise."
    else:
        cost = "false_positive_rate" if metric == "recall" else "overall"
        moves = {name: f"from {before[name]:.1%} to {after[name]:.1%}" for name in (metric, cost)}
        if is_told:
            yield (
                f"Use {fixed.remedy}. On new rows, expect the {word(fixed, metric)} to go {moves[metric]}, "
                f"and the {word(fixed, cost)} {moves[cost]}."
            )
        else:
            yield (
                f"Use {fixed.remedy}, which did best on the rows that there are. "
                f"Expect the {word(fixed, cost)} to go {moves[cost]}."
            )
    if is_told and fixed.tags and metric == "wga":
        low, high = fixed.worst_group_interval
        yield f"With the doubt of the tags, the worst group's 90% interval is {low:.0%} to {high:.0%}."
    if fixed.remedy != "as is":
        yield from filter(None, [_price(fixed), _compromise(fixed), _basis(fixed)])


def _price(fixed: Fix) -> str | None:
    if len(fixed.groups.classes) > 2:
        return None
    precision, selected = (fixed.overall_rates.loc[name] for name in ("precision", "selected"))
    by_value = fixed.rates["after", "precision"].dropna()
    if precision.isna().any():
        return None
    lowest = f" ({by_value.min():.0%} for {by_value.idxmin()})" if len(by_value) > 1 else ""
    return (
        f"The share of rows called {fixed.groups.classes[1]} goes from {selected['before']:.0%} to "
        f"{selected['after']:.0%}. Precision goes from {precision['before']:.0%} to "
        f"{precision['after']:.0%}{lowest}."
    )


def _compromise(fixed: Fix) -> str | None:
    if (point := fixed.compromise) is None:
        return None
    metric = fixed.chosen.goal.metric
    return (
        f"To keep most of the gain for less, set min_overall to {point['min_overall']:g}: the "
        f"{word(fixed, metric)} gets {point[metric]:.1%}, and the overall accuracy {point['overall']:.1%}."
    )


def _basis(fixed: Fix) -> str | None:
    chosen, held, columns = fixed.chosen, fixed.chosen.held, fixed.columns
    if fixed.offsets is None or chosen.position is None:
        return None
    named = " and ".join(columns.attributes)
    if fixed.offsets.by == "attribute":
        return f"The offsets go by the true {named}, which new rows must have."
    if fixed.offsets.by == "class":
        return "The offsets go by class alone, so they are the same for every row."
    right = np.mean((chosen.path.shares.argmax(axis=1) == held.a)[held.a >= 0])
    # Spread tags taught the guess, so they cannot also judge it.
    quality = "" if fixed.tags else f", which is right for {right:.0%} of rows"
    needs = "only the features" if set(columns.attributes) & set(columns.features) else "no attribute"
    return f"The offsets go by a guess of {named} from the features{quality}. New rows need {needs}."


def _no_better_than_a_constant(chosen: Candidate) -> str | None:
    y = chosen.held.y
    sizes = np.bincount(y)
    usual = np.bincount(y, chosen.path.stands_for) / chosen.path.stands_for.sum()
    commonest = f"always giving {chosen.held.groups.classes[usual.argmax()]}"
    recall = accuracy_by_group(chosen.predicted == y, y, len(sizes))
    present = sizes >= np.clip(np.sort(sizes)[-2:].min(), 1, HANDFUL)  # at least two classes
    noise = np.sqrt(np.sum(0.25 / sizes[present])) / present.sum()
    shares = f"{chosen.overall:.1%} overall, against {usual.max():.1%}"
    if chosen.overall > usual.max() + np.sqrt(0.25 / len(y)):
        return None
    if recall.accuracy[present].mean() < 1 / present.sum() + 2 * noise:
        return f"This model does no better than {commonest}: {shares}. Its features may say too little."
    if chosen.overall <= usual.max():
        return (
            f"In overall accuracy, the result does no better than {commonest}: {shares}. It "
            "does find the other classes."
        )
    return None


def _cannot_tell(fixed: Fix) -> str | None:
    thin = fixed.as_is.thin | fixed.chosen.thin
    if not thin.any():
        return None
    rows = fixed.table["rows"][thin]
    lead = f"Cannot tell how the {word(fixed, 'wga')} does"
    if not fixed.chosen.thin.any():
        lead += " before the fix"
    elif not fixed.as_is.thin.any():
        lead += " after the fix"
    if fixed.tags:
        return (
            f"{lead}, as the tags show too little of {shorten(', '.join(rows.index), 300)}. Tag another "
            "round from find_shortcut, or collect such rows."
        )
    lacking = shorten(", ".join(f"{FEW_ROWS - count} more of {name}" for name, count in rows.items()), 400)
    return (
        f"{lead}, as it could be one that has too few rows. To settle that, add about {lacking}. If one of "
        "those is a typo, or cannot occur, merge or remove its value."
    )


def shortfall(chosen: Candidate) -> str:
    found = []
    if (floor := chosen.goal.min_overall) is not None:
        found.append(f"{chosen.overall:.1%} overall, against a floor of {floor:.1%}")
    if (cap := chosen.goal.max_false_positive_rate) is not None:
        found.append(f"{chosen.false_positive_rate:.1%} false positives, against a cap of {cap:.1%}")
    return f"The goal cannot be met. This model has {', and '.join(found)}."


def notes(fixed: Fix, data: Dataset, assessment: Assessment, learner: object) -> Iterator[str]:
    rows = fixed.table["rows"]
    path = fixed.chosen.path
    features = fixed.columns.features
    count = f"{len(path.held.y):,}"
    weighting = getattr(learner, "weighting", None)  # None for columns of scores
    if isinstance(learner, ScoreColumns):
        rows_of = "validation rows" if fixed.columns.split else "rows"
        yield f"Measured on {count} {rows_of}. The figures hold only if your model did not train on them."
        yield shorten(learner.describe(data.class_names), 400)
    elif not assessment.refitted:
        yield f"Trained on the training split, and measured on the validation split's {count} rows."
    else:
        kind = "training rows" if fixed.columns.split else "rows"
        yield f"Each of the {count} {kind} was predicted by a model and offsets that had not seen it."
    if fixed.tags and fixed.tags.spread:
        yield "Each group's rows and accuracies are estimates, from the spread tags."
    if fixed.tags and (theory := fixed.tags.theory):
        gaps = (theory.group_accuracy - fixed.table["before"]).abs()
        yield (
            f"{theory} With unlimited data, it puts the worst group at {theory.group_accuracy.min():.0%} "
            f"before a fix. It is {100 * gaps.mean():.0f} points from your groups on average, and "
            f"{100 * gaps.max():.0f} from {gaps.idxmax()}; a penalised model on few rows leans on a "
            f"shortcut more. To try another mix or encoder, run `shiftlens app` and open {theory.link}"
        )
    if fixed.columns.together:
        yield (
            f"Rows with the same {fixed.columns.together} were held out together, so "
            "figures are for new ones."
        )
    if assessment.copies:
        yield f"Copies of other rows were not counted: {assessment.copies:,}."
    if chosen := data.train_only.sum():
        yield f"{chosen:,} other rows were chosen by a model, so they are not measured."
    if (small := rows[rows.between(1, FEW_ROWS - 1)]).size:
        yield (
            f"Under {FEW_ROWS} rows: {shorten(', '.join(small.index), 300)}. Luck moves what is "
            f"measured there, so the expected {word(fixed, 'wga')} also rests on similar rows. "
            "Merge rare values, or add rows, for a surer fix."
        )
    if (empty := rows[rows == 0]).size:
        yield f"Not measured, for lack of rows: {shorten(', '.join(empty.index), 300)}."
    if (is_tiny := fixed.table.groupby("label")["rows"].sum().between(1, HANDFUL - 1)).any():
        yield (
            f"A class of under {HANDFUL} rows does not steer the fix: "
            f"{shorten(', '.join(is_tiny.index[is_tiny]), 300)}."
        )
    if path.logits is None:
        yield (
            "The learner gives no scores, so only weights were tried. Scores would allow offsets, which "
            "usually gain much more, and give AUC and a curve. Use a learner with predict_proba or "
            "decision_function, or return a score for each class."
        )
    elif fixed.model.offsets_by == "guess" and path.shares.shape[1] < len(fixed.groups.attributes):
        yield (
            "With no features to guess the attribute from, offsets were tried by class alone. They may "
            "gain more if you name feature_columns or an encoder, or set offsets_by to attribute."
        )
    if "weights" in fixed.remedy:
        yield f"The weights reach the learner by {weighting}."
    if weighting and features and data.name != "embeddings":
        yield shorten(f"Features ({len(features):,}): {', '.join(features)}.", 400)
