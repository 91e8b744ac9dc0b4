"""`fix`, and what it returns."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from textwrap import fill, shorten
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens.datasets import Dataset, ImageFiles
from shiftlens.errors import InputError
from shiftlens.fixing.assessment import Assessment, group_weights
from shiftlens.fixing.classifier import FixedClassifier
from shiftlens.fixing.figures import RATES, interval, rates, worst_group_interval
from shiftlens.fixing.remedies import Candidate, unbeaten
from shiftlens.fixing.score_columns import Named, ScoreColumns
from shiftlens.fixing.search import HANDFUL
from shiftlens.groups import FEW_ROWS, accuracy_by_group
from shiftlens.learners import Options

WIDTH = 110  # of printed text
_ARRAYS_VERSION = 1
_LISTED = 40  # rows of a table that are printed
_WORDS = {
    "wga": "worst group",
    "aa": "mean of groups",
    "recall": "least recall",
    "overall": "overall accuracy",
    "auc": "AUC",
}
_RATE_WORDS = {"false_positive_rate": "false positive rate", "auc": "AUC"}


def fix(
    data: str | Path | pd.DataFrame,
    *,
    label: str | None = None,
    attribute: str | Sequence[str] | None = None,
    learner: Any = None,
    scores: Named | None = None,
    threshold: float | None = None,
    metric: str = "wga",
    min_overall: float | None = None,
    max_false_positive_rate: float | None = None,
    offsets_by: str = "guess",
    mix: Any = None,
    infer_attributes: bool | None = None,
    **settings: Any,
) -> "Fix":
    """The best model that your data and learner give for nothing: as it is, with weights, offsets, or both.

    Each remedy is measured on rows that did not fit it, and the best is trained on all rows: 11 fits at most.

    data, label, attribute, learner: as for `run_pilot`.
    scores: in place of a learner, the columns of a trained model's scores for rows that it did not train on:
        one for each class, a mapping from class to column, or for two classes a lone one.
    threshold: from which that model predicts the class of a lone column today, if not 0.5 or a logit of 0.
    metric: what to raise. "wga" is the worst group's accuracy and "aa" the mean of the groups'. "recall" is
        the least recall of `positive_label` over the attribute's values, and needs `max_false_positive_rate`.
    min_overall, max_false_positive_rate: bounds, as shares of all rows and of all negative rows.
    offsets_by: "guess" of the attribute from the features, "class" alone, or the true "attribute".
    mix: the groups' counts or shares in use, which the overall figures are under; by default, the data's.
    infer_attributes: spread the rows' tags over those that have none. By default, if most have none.
    settings: as for `run_pilot`, such as tag_sheet, encoders, workers, split_by, positive_label or seed.
    """
    model = FixedClassifier(
        learner,
        metric=metric,
        min_overall=min_overall,
        max_false_positive_rate=max_false_positive_rate,
        offsets_by=offsets_by,
        mix=mix,
        infer_attributes=infer_attributes,
        positive_label=settings.pop("positive_label", None),
        random_state=settings.setdefault("seed", 0),
    )
    fixed = Fix(
        model, *model.fit_source(data, Options.of(learner, label, attribute, **settings), scores, threshold)
    )
    if not fixed.met:
        warnings.warn(fixed._shortfall(), stacklevel=2)
    return fixed


class Fix:
    """A fixed model, and what to expect of it on new rows. `print` it for a summary.

    Accuracies are fractions.
    model: a fitted scikit-learn classifier, which can be pickled.
    remedy: "as is", "weights", "offsets" or "weights and offsets". `remedies` has the figures of each.
    met: whether the bounds are kept.
    table: each group's `rows`, its accuracy `before` and `after`, the 90% interval `low` to `high` for new
        rows, and the `weight` that its rows were trained with.
    offsets: for a model of your own, trained with those weights. None if the learner gives no scores.
    tags: what a few tags showed, if they were all that there was, and otherwise None.
    """

    def __init__(
        self, model: FixedClassifier, data: Dataset, assessment: Assessment, learner: object
    ) -> None:
        self._chosen, self._kinds = chosen, kinds = assessment.choose(model.goal_)
        self._assessment, self._groups, self._columns = assessment, data.groups, data.columns
        self._weighting = getattr(learner, "weighting", None)  # None for columns of scores
        self._bound = learner.describe(data.class_names) if isinstance(learner, ScoreColumns) else None
        self._train_only = data.train_only.sum()
        self._both = {"before": kinds[0], "after": chosen}
        self.model, self.offsets, self.remedy = model, model.offsets_, chosen.name
        self.takes_images = isinstance(data.inputs, ImageFiles)
        self.tags = model.tags_
        self.met = bool(chosen.slack >= 0)
        self.remedies = pd.DataFrame({own.name: own.figures for own in kinds}).T.rename_axis("remedy")
        low, high = interval(chosen.measured, assessment.refitted)
        self.table = pd.DataFrame(
            data.groups.pairs, pd.Index(data.groups.names, name="group"), ["label", "attribute"]
        ).assign(
            rows=chosen.held.counts,
            before=kinds[0].measured.accuracy,
            after=chosen.measured.accuracy,
            low=low,
            high=high,
            weight=group_weights(assessment.counts, data.groups) if chosen.path.weighted else 1.0,
        )

    def predict(self, rows: Any) -> NDArray:
        """The class of each new row. It needs no label, and no attribute unless the model reads it.

        Images may be paths or PIL images, or a folder, whose classes come in a Series by file.
        """
        return self.model.predict(rows)

    def arrays(self) -> dict[str, Any]:
        """The default linear probe and its offsets, for serving without shiftlens. `numpy.savez` stores them.

        For an encoder's `features`, the class is the one of `classes` with the largest of
        log(softmax(features @ weights + bias) + 1e-6) + softmax(features @ guess + guess_bias) @ offsets.
        """
        offsets = self.offsets
        if not hasattr(self.model, "head_") or offsets is None or offsets.by == "attribute":
            raise InputError(
                "Only the default learner on images, texts or an .npz file, with offsets by guess or class, is "
                "plain arrays. For another, serve your own model with `offsets`."
            )
        guess = np.array(offsets.guess or np.zeros((len(self.model.head_), len(offsets.table))))
        return {
            "version": np.array(_ARRAYS_VERSION),
            "classes": np.array(offsets.classes),
            "weights": self.model.head_[:-1],
            "bias": self.model.head_[-1],
            "guess": guess[:-1],
            "guess_bias": guess[-1],
            "offsets": np.array(offsets.table),
        }

    @cached_property
    def summary(self) -> pd.DataFrame:
        """`before` and `after`, for wga, aa, overall and auc. NaN where the rows cannot support a figure."""
        everyone = np.full(len(self._chosen.held.y), True)
        return pd.DataFrame(
            {
                when: own.figures | {"auc": self._rates(own, [everyone])[0][-1]}
                for when, own in self._both.items()
            }
        )

    @cached_property
    def worst_group_interval(self) -> tuple[float, float]:
        """The 90% interval of the fixed model's worst group on new rows; NaN where `summary` has NaN."""
        draws = self._chosen.draws["wga"]
        low, high = worst_group_interval(self._chosen.measured, self._assessment.refitted, draws.mean())
        return (np.nan, np.nan) if np.isnan(self._chosen.figures["wga"]) else (low, high)

    @cached_property
    def rates(self) -> pd.DataFrame:
        """Recall, false-positive rate, precision and AUC by attribute value, under `before` and `after`."""
        names = pd.Index(self._groups.attributes, name="attribute")
        parts = [self._chosen.held.a == value for value in range(len(names))]
        return pd.concat(
            {when: pd.DataFrame(self._rates(own, parts), names, RATES) for when, own in self._both.items()},
            axis=1,
        )

    @property
    def gaps(self) -> pd.DataFrame:
        """The largest gap between two attribute values in each of the `rates`, `before` and `after`."""
        return pd.DataFrame({when: self.rates[when].max() - self.rates[when].min() for when in self._both})

    @cached_property
    def curve(self) -> pd.DataFrame:
        """The trade-off of the metric against overall accuracy, or false positives: its unbeaten points."""
        remedies = unbeaten(self._chosen, self._kinds)
        return pd.DataFrame([{"remedy": own.name} | own.figures for own in remedies])

    @property
    def notes(self) -> list[str]:
        """How the figures were measured, and what limits them."""
        return list(self._notes())

    def record(self) -> dict[str, Any]:
        """What `shiftlens fix --json` prints, as plain values."""
        return {
            "remedy": self.remedy,
            "goal": {name: value for name, value in asdict(self._chosen.goal).items() if name != "fix"},
            "met": self.met,
            **{name: getattr(self, name).to_dict() for name in ("summary", "gaps")},
            **{name: getattr(self, name).reset_index().to_dict("records") for name in ("remedies", "table")},
            "rates": {when: self.rates[when].to_dict("index") for when in self._both},
            "curve": self.curve.to_dict("records"),
            "offsets": self.offsets and self.offsets.record(),
            "worst_group_interval": self.worst_group_interval,
            "tags": self.tags and asdict(self.tags),
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        has_attribute, classes = len(self._groups.attributes) > 1, self._groups.classes
        groups = self.table.drop(columns=["label", "attribute"]).query("rows > 0")
        groups = groups.assign(weight=groups["weight"].map("{:.3g}".format))
        if "weights" not in self.remedy:
            groups = groups.drop(columns="weight")
        more = ""
        if len(groups) > _LISTED:
            more = f"\nThese are the lowest {_LISTED} of {len(groups):,}."
            groups = groups.nsmallest(_LISTED, "after")
        parts = [
            "\n".join(fill(line, WIDTH) for line in self._decision()),
            "Expected on new rows\n" + _shown(self.summary.rename(index=self._word)),
            "Each remedy\n" + _shown(self.remedies.rename(columns=self._word)),
            "Accuracy as measured, with a 90% interval for new rows\n" + _shown(groups) + more,
        ]
        if has_attribute:
            whose = f"of finding {classes[1]}" if len(classes) == 2 else "as means over the classes"
            table = pd.concat(
                [self.rates["after"], self.gaps.T.iloc[::-1].rename(index="largest gap {}".format)]
            )
            table = table.iloc[-2:] if len(table) > _LISTED else table
            parts.append(f"Rates {whose}, after the fix\n{_shown(table.rename(columns=_RATE_WORDS))}")
        return "\n\n".join(
            [*parts, "\n".join(fill(note, WIDTH, break_long_words=False) for note in self.notes)]
        )

    def _rates(self, own: Candidate, parts: list[NDArray]) -> list[NDArray]:
        logits, number = own.path.shifted(own.position), len(self._groups.classes)
        classes = [1] if number == 2 else list(range(number))
        each = (
            rates(own.predicted[p], None if logits is None else logits[p], own.held.y[p], classes)
            for p in parts
        )
        return [by_class.mean(axis=1).filled(np.nan) for by_class in each]

    def _word(self, name: str) -> str:
        word = _WORDS.get(name, name.replace("_", " "))
        if len(self._groups.attributes) > 1 or self.tags:
            return word
        return word.replace("groups", "classes").replace("group", "class")

    def _decision(self) -> Iterator[str]:
        chosen, named = self._chosen, " and ".join(self._columns.attributes)
        before, after = (own.figures for own in self._both.values())
        metric = chosen.goal.metric
        yield from filter(
            None, [str(self.tags or ""), self._cannot_tell(), self._no_better_than_a_constant()]
        )
        if not self.met:
            yield self._shortfall()
        is_told = not np.isnan([before[metric], after[metric]]).any()
        if chosen.held.hides_groups:
            yield self._by_class_alone()
            return
        if self.remedy == "as is" and not is_told:
            yield "No remedy shows a gain on the other groups, so the model is left as it is for now."
            return
        if self.remedy == "as is":
            tried = "Nothing" if chosen.slack == np.inf or not self.met else "Nothing within the bounds"
            did = f"raised the {self._word(metric)}" if self.met else "came closer"
            yield f"Keep the model as it is. {tried} {did} by more than noise."
            return
        cost = "false_positive_rate" if metric == "recall" else "overall"
        moves = {name: f"from {before[name]:.1%} to {after[name]:.1%}" for name in (metric, cost)}
        if is_told:
            yield (
                f"Use {self.remedy}. On new rows, expect the {self._word(metric)} to go {moves[metric]}, "
                f"and the {self._word(cost)} {moves[cost]}."
            )
            if self.tags and metric == "wga":
                low, high = self.worst_group_interval
                yield f"With the doubt of the tags, the worst group's 90% interval is {low:.0%} to {high:.0%}."
        else:
            yield (
                f"Use {self.remedy}, which did best on the rows that there are. "
                f"Expect the {self._word(cost)} to go {moves[cost]}."
            )
        if self.offsets is None or chosen.position is None:
            return
        if self.offsets.by == "attribute":
            yield f"The offsets go by the true {named}, which new rows must have."
        elif self.offsets.by == "class":
            yield "The offsets go by class alone, so they are the same for every row."
        else:
            held = chosen.held
            tags = held.a if held.spread is None else held.spread.tags
            right = np.mean((chosen.path.shares.argmax(axis=1) == tags)[tags >= 0])
            is_read = set(self._columns.attributes) & set(self._columns.features)
            yield (
                f"The offsets go by a guess of {named} from the features, which is right for {right:.0%} "
                f"of {'tags' if self.tags else 'rows'}. New rows need {'only the features' if is_read else 'no attribute'}."
            )

    def _by_class_alone(self) -> str:
        did = f"Use {self.remedy}, which only evens out the classes."
        if self.remedy == "as is":
            did = "Keep the model as it is."
        return f"{did} Cannot tell how the worst group does: it may be far below the classes' figures here."

    def _no_better_than_a_constant(self) -> str | None:
        chosen, sizes = self._chosen, np.bincount(self._chosen.held.y)
        usual = np.bincount(chosen.held.y, chosen.path.stands_for) / chosen.path.stands_for.sum()
        y, commonest = chosen.held.y, f"always giving {self._groups.classes[usual.argmax()]}"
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
                f"In overall accuracy this model does no better than {commonest}: {shares}. It "
                "does find the other classes."
            )
        return None

    def _cannot_tell(self) -> str | None:
        thin = self._both["before"].thin | self._chosen.thin
        if not thin.any():
            return None
        rows = self.table["rows"][thin]
        lacking = shorten(", ".join(f"{FEW_ROWS - own} more of {name}" for name, own in rows.items()), 400)
        return (
            f"Cannot tell how the {self._word('wga')} does, because too few rows show some that could be it. "
            f"To settle that, add about {lacking}. If such a one is a slip, or never occurs, "
            "merge or remove its value."
        )

    def _shortfall(self) -> str:
        chosen, found = self._chosen, []
        if (floor := chosen.goal.min_overall) is not None:
            found.append(f"{chosen.overall:.1%} overall, against a floor of {floor:.1%}")
        if (cap := chosen.goal.max_false_positive_rate) is not None:
            found.append(f"{chosen.false_positive_rate:.1%} false positives, against a cap of {cap:.1%}")
        return f"The goal cannot be met. This model has {', and '.join(found)}."

    def _notes(self) -> Iterator[str]:
        rows, path, features = self.table["rows"], self._chosen.path, self._columns.features
        count = f"{len(path.held.y):,}"
        if self._bound:
            rows_of = "validation rows" if self._columns.split else "rows"
            yield f"Measured on {count} {rows_of}. The figures hold only if your model did not train on them."
            yield shorten(self._bound, 400)
        elif not self._assessment.refitted:
            yield f"Trained on the training split, and measured on the validation split's {count} rows."
        else:
            kind = "training rows" if self._columns.split else "rows"
            yield f"Each of the {count} {kind} was predicted by a model and offsets that had not seen it."
        if self.tags and self.tags.spread:
            yield "Each group's rows and accuracies are estimates, from the spread tags."
        if self.tags and (theory := self.tags.theory):
            gaps = (theory.group_accuracy - self.table["before"]).abs()
            yield (
                f"{theory} With unlimited data, its worst group would be at {theory.group_accuracy.min():.0%} "
                f"before a fix. It is {100 * gaps.mean():.0f} points from your groups on average, and "
                f"{100 * gaps.max():.0f} from {gaps.idxmax()}. Run `shiftlens app`, and try other mixes at "
                f"{theory.link}"
            )
        if self._columns.together:
            yield (
                f"Rows with the same {self._columns.together} were held out together, so "
                "figures are for new ones."
            )
        if self._assessment.copies:
            yield f"Copies of other rows were not counted: {self._assessment.copies:,}."
        if self._train_only:
            yield f"{self._train_only:,} other rows were chosen by a model, so they are not measured."
        if (small := rows[rows.between(1, FEW_ROWS - 1)]).size:
            yield (
                f"Under {FEW_ROWS} rows: {shorten(', '.join(small.index), 300)}. Luck moves what is "
                f"measured there, so the expected {self._word('wga')} also rests on similar rows. "
                "Merge rare values, or add rows, for a surer fix."
            )
        if (empty := rows[rows == 0]).size:
            yield f"Not measured, for lack of rows: {shorten(', '.join(empty.index), 300)}."
        if (is_tiny := self.table.groupby("label")["rows"].sum().between(1, HANDFUL - 1)).any():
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
        elif self.model.offsets_by == "guess" and path.shares.shape[1] < len(self._groups.attributes):
            yield (
                "With no features to guess the attribute from, offsets were tried by class alone. They may "
                "gain more if you name feature_columns or an encoder, or set offsets_by to attribute."
            )
        if "weights" in self.remedy:
            yield f"The weights reach the learner by {self._weighting}."
        if self._weighting and features:
            yield shorten(f"Features ({len(features):,}): {', '.join(features)}.", 400)


def _shown(table: pd.DataFrame) -> str:
    return table.rename_axis(None).to_string(float_format="{:.1%}".format, na_rep="-")
