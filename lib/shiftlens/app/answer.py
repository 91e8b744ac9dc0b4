"""What the planning page shows beside its form: the plan, and how far to trust it."""

from html import escape

import panel as pn

from shiftlens.app.experiments import Experiment
from shiftlens.app.parts import _tile, alerts, box, chart, html
from shiftlens.planning import page
from shiftlens.planning.plan import Plan, metric_in_words
from shiftlens.views.forecast import measured_against_fitted


class Answer(pn.viewable.Viewer):
    def __init__(self) -> None:
        super().__init__()
        self._fitted: Experiment | None = None
        self._advice = html('<p class="remark">Working out the plan…</p>', "advice")
        self._advice.stylesheets = [*self._advice.stylesheets, page.STYLE]
        self._calibration, self._fit = html(classes="calibration"), chart()
        self._fit_card = box("card columns fit", self._calibration, self._fit, visible=False)

    def __panel__(self) -> pn.Column:
        return box("stack", self._advice, self._fit_card)

    def show(self, advice: str, fitted: Experiment | None) -> None:
        """`advice` is HTML, and `fitted` the runs behind it, if they could be fitted."""
        with pn.io.hold():
            self._fit_card.visible = fitted is not None
            if fitted is not None and fitted is not self._fitted:
                self._calibration.object = _calibration(fitted)
                self._fit.object = measured_against_fitted(fitted.model.fitted, height=280, responsive=True)
            self._fitted = fitted
            self._advice.object = advice


def advice_of(plan: Plan, command: str) -> str:
    """The plan as HTML, made of the report's parts. `command` asks the same on the command line."""
    doubts = alerts(*dict.fromkeys([*plan.warnings, *plan.calibration_warnings]))
    sentences = " ".join(f"<p>{escape(sentence)}</p>" for sentence in plan.sentences())
    sections = {
        "": f'{_paid(plan)}<div id="recommendation">{sentences}</div>{page.stages(plan)}{doubts}',
        "What to collect": page.purchases(plan) if plan.spend else "",
        "Each group, before and after": page.heat_maps(plan) + _folded("With intervals", page.by_group(plan)),
        "Beside the rules of thumb": page.spend_chart(plan) + page.rivals(plan),
        "The free remedy": page.remedy(plan),
        "On the command line": '<p class="note">After “Download these runs”, this gives the same plan.</p>'
        f'<pre id="command">{escape(command)}</pre>',
    }
    return "".join(
        f"<section>{title and f'<h2>{title}</h2>'}{content}</section>"
        for title, content in sections.items()
        if content
    )


def _paid(plan: Plan) -> str:
    if not plan.spend:
        return ""
    new = plan.on_new_data
    gain, low, high = (f"{100 * points:+.1f}" for points in (new.paid_gain, *new.paid_gain_interval))
    note = f"of {metric_in_words(plan.metric)} on new data (90% interval {low} to {high})."
    if not (plan.fixed or plan.knows_weights):
        note += " These runs tried no free remedy, which may give part of that."
    return _tile("paid", "What the money adds", f"{gain} points", note)


def _folded(title: str, content: str) -> str:
    return f"<details><summary>{title}</summary>{content}</details>"


def _calibration(fitted: Experiment) -> str:
    lines = "".join(f"<p>{escape(line)}</p>" for line in str(fitted.model).splitlines())
    return f'<h2>How well the forecaster fits</h2><p class="note">{escape(fitted.title)}</p>{lines}'
