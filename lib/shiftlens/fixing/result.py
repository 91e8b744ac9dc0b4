"""`fix`, and what it returns."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens.datasets import Dataset, ImageFiles
from shiftlens.errors import InputError
from shiftlens.fixing import wording
from shiftlens.fixing.assessment import Assessment
from shiftlens.fixing.classifier import FixedClassifier
from shiftlens.fixing.evaluation import Evaluation, Evaluator
from shiftlens.fixing.figures import RATES, interval, rates, rates_of_groups, worst_group_interval
from shiftlens.fixing.remedies import Candidate, compromise, unbeaten
from shiftlens.fixing.score_columns import Named
from shiftlens.learners import Options
from shiftlens.storage import write_text
from shiftlens.views.pages import templates_beside

_ARRAYS_VERSION = 1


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
    """The best model that your learner gives with no new data: as it is, with weights, offsets, or both.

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
    options = Options.of(learner, label, attribute, **settings)
    fixed = Fix(model, options, *model.fit_source(data, options, scores, threshold))
    if not fixed.met:
        warnings.warn(wording.shortfall(fixed.chosen), stacklevel=2)
    return fixed


class Fix:
    """A fixed model, and what to expect of it on new rows. It shows itself in a notebook, or in `print`.

    Accuracies are fractions.
    model: a fitted scikit-learn classifier, which can be pickled. Its `estimator_` is your trained learner.
    remedy: "as is", "weights", "offsets" or "weights and offsets". `remedies` has the figures of each.
    met: whether the bounds are kept.
    table: each group's `rows`, its accuracy `before` and `after`, the 90% interval `low` to `high` for new
        rows, and the `weight` that its rows were trained with.
    predictions: each measured row's `label`, and its held-out class `before` and `after`.
    offsets: for a model of your own, trained with those weights. None if the learner gives no scores.
    tags: what a few tags showed, if they were all that there was, and otherwise None.
    notes: how the figures were measured, and what limits them.
    """

    def __init__(
        self, model: FixedClassifier, options: Options, data: Dataset, assessment: Assessment, learner: object
    ) -> None:
        self.chosen, self._kinds = chosen, kinds = assessment.choose(model.goal_)
        self.as_is = kinds[0]
        self.groups = data.groups
        self.columns = data.columns
        self._both = {"before": self.as_is, "after": chosen}
        self.model, self.offsets, self.remedy, self.tags = model, model.offsets_, chosen.name, model.tags_
        self.takes_images = isinstance(data.inputs, ImageFiles)
        self.met = bool(chosen.slack >= 0)
        self.remedies = pd.DataFrame({kind.name: kind.figures for kind in kinds}).T.rename_axis("remedy")
        low, high = interval(chosen.measured, assessment.refitted)
        self.table = pd.DataFrame(
            data.groups.pairs, pd.Index(data.groups.names, name="group"), ["label", "attribute"]
        ).assign(
            rows=chosen.held.counts,
            before=self.as_is.measured.accuracy,
            after=chosen.measured.accuracy,
            low=low,
            high=high,
            weight=assessment.weights(chosen),
        )
        labels = model.classes_[np.argsort(assessment.order)]
        classes = {"label": chosen.held.y} | {when: remedy.predicted for when, remedy in self._both.items()}
        self.predictions = pd.DataFrame(
            {name: labels[codes] for name, codes in classes.items()}, data.index_of(assessment.rows)
        )
        self.notes = list(wording.notes(self, data, assessment, learner))
        self._refitted = assessment.refitted
        self._evaluator = Evaluator.of(data, options, assessment)

    def predict(self, rows: Any) -> Any:
        """The class of each new row. It needs no label, and no attribute unless the model reads it.

        Images may be paths or PIL images, or a folder, whose classes come in a Series by file.
        """
        return self.model.predict(rows)

    def evaluate(self, rows: Any) -> Evaluation:
        """How the model does on labelled new rows, beside what was expected. They come as the data did."""
        return self._evaluator.measure(rows, self.model, self.chosen, self.table)

    def to_html(self, path: str | Path | None = None) -> str:
        """One page to hand over, which opens offline. Any `path` gets it."""
        page = self._rendered("page.html")
        if path is not None:
            write_text(Path(path).expanduser(), page)
        return page

    def arrays(self) -> dict[str, Any]:
        """The default linear probe and its offsets, to serve without shiftlens. `numpy.savez` stores them.

        For an encoder's `features`, the class is the one of `classes` with the largest of
        log(softmax(features @ weights + bias) + 1e-6) + softmax(features @ guess + guess_bias) @ offsets.
        """
        offsets = self.offsets
        if not hasattr(self.model, "head_") or offsets is None or offsets.by == "attribute":
            raise InputError(
                "Only the default learner on images, texts or an .npz file is plain arrays, and not with "
                "offsets by attribute. Serve another model yourself, with `offsets`."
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
        auc = self.overall_rates.loc["auc"]
        return pd.DataFrame(
            {when: remedy.figures | {"auc": auc[when]} for when, remedy in self._both.items()}
        )

    @cached_property
    def worst_group_interval(self) -> tuple[float, float]:
        """The 90% interval of the fixed model's worst group on new rows; NaN where `summary` has NaN."""
        return worst_group_interval(self.chosen.measured, self._refitted, self.chosen.figures["wga"])

    @cached_property
    def overall_rates(self) -> pd.DataFrame:
        """Recall, false-positive rate, precision, the share selected and AUC, `before` and `after`."""
        everyone = [np.full(len(self.chosen.held.y), True)]
        return pd.DataFrame(
            {when: self._rates(remedy, everyone)[0] for when, remedy in self._both.items()}, RATES
        )

    @cached_property
    def rates(self) -> pd.DataFrame:
        """The same by attribute value, under `before` and `after`."""
        names = pd.Index(self.groups.attributes, name="attribute")
        parts = [self.chosen.held.a == value for value in range(len(names))]
        held, tables = self.chosen.held, {}
        for when, remedy in self._both.items():
            if held.spread is None or held.hides_groups:
                tables[when] = pd.DataFrame(self._rates(remedy, parts), names, RATES)
            else:  # no row's value is sure, so only the groups' estimates can be used
                tables[when] = pd.DataFrame(
                    rates_of_groups(remedy.measured, held.counts, len(names)), names, RATES
                )
        return pd.concat(tables, axis=1)

    @property
    def gaps(self) -> pd.DataFrame:
        """The largest gap between two attribute values in each of the `rates`, `before` and `after`."""
        return pd.DataFrame({when: self.rates[when].max() - self.rates[when].min() for when in self._both})

    @cached_property
    def curve(self) -> pd.DataFrame:
        """The trade-off of the metric against overall accuracy, or false positives: its unbeaten points."""
        remedies = unbeaten(self.chosen, self._kinds)
        return pd.DataFrame([{"remedy": remedy.name} | remedy.figures for remedy in remedies])

    @cached_property
    def compromise(self) -> dict[str, float] | None:
        """The `min_overall` that keeps most of the gain for the least loss, and the figures that it gives.

        None if there is a bound already, or too little to save.
        """
        found = compromise(self.chosen, self._kinds)
        return {"min_overall": found.goal.min_overall or 0} | found.figures if found else None

    def record(self) -> dict[str, Any]:
        """What `shiftlens fix --json` prints, as plain values."""
        return {
            "remedy": self.remedy,
            "goal": {name: value for name, value in asdict(self.chosen.goal).items() if name != "fix"},
            "met": self.met,
            **{name: getattr(self, name).to_dict() for name in ("summary", "gaps", "overall_rates")},
            **{name: getattr(self, name).reset_index().to_dict("records") for name in ("remedies", "table")},
            "rates": {when: self.rates[when].to_dict("index") for when in self._both},
            "curve": self.curve.to_dict("records"),
            "compromise": self.compromise,
            "offsets": self.offsets and self.offsets.record(),
            "worst_group_interval": self.worst_group_interval,
            "tags": self.tags and asdict(self.tags),
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        return wording.text(self)

    def _repr_html_(self) -> str:
        return self._rendered("page_body.html")

    def _rendered(self, template: str) -> str:
        return templates_beside(__file__).get_template(template).render(fixed=self, wording=wording)

    def _rates(self, remedy: Candidate, parts: list[NDArray]) -> list[NDArray]:
        logits = remedy.path.shifted(remedy.position)
        number = len(self.groups.classes)
        classes = [1] if number == 2 else list(range(number))
        each = (
            rates(remedy.predicted[p], None if logits is None else logits[p], remedy.held.y[p], classes)
            for p in parts
        )
        return [by_class.mean(axis=1).filled(np.nan) for by_class in each]
