"""What the planning page shows beside its form: the plan, and how far to trust it."""

from html import escape

import panel as pn

from shiftlens.app.experiments import Experiment
from shiftlens.app.parts import alerts, box, chart, html, tile
from shiftlens.planning import page
from shiftlens.planning.plan import Plan
from shiftlens.planning.wording import metric_in_words
from shiftlens.views.forecast import measured_against_fitted
from shiftlens.views.pages import STYLE


class Answer(pn.viewable.Viewer):
    def __init__(self) -> None:
        super().__init__()
        self._fitted: Experiment | None = None
        self._advice = html('<p class="remark">Working out the plan…</p>', "advice")
        self._advice.stylesheets = [*self._advice.stylesheets, STYLE]
        self._calibration = html(classes="calibration")
        self._fit = chart()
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


def advice_of(plan: Plan, command: str, is_download: bool) -> str:
    """The plan as HTML, made of the report's parts. `command` asks the same on the command line."""

    def parts(*names: str) -> str:
        return "".join(page.part(name, plan) for name in names)

    failed = alerts(plan.failed_check) if plan.failed_check else ""
    sentences = " ".join(f"<p>{escape(sentence)}</p>" for sentence in plan.sentences())
    doubts = alerts(*dict.fromkeys(plan.warnings))
    when = "After “Download these runs”" if is_download else "Beside the pilot's folder"
    sections = {
        "": f'{failed}{_paid(plan)}<div id="recommendation">{sentences}</div>{parts("stages")}{doubts}',
        "What to collect": parts("purchases") if plan.spend else "",
        "Each group, before and after": parts("heat_maps") + _folded("With intervals", parts("by_group")),
        "Beside the rules of thumb": parts("spend_chart", "rivals"),
        "The fix": parts("remedy"),
        "On the command line": f'<p class="note">{when}, this gives the same plan.</p>'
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
    gain, low, high = (f"{100 * points:+.1f}" for points in (plan.paid_gain, *plan.paid_gain_interval))
    note = f"of {metric_in_words(plan.metric)} on new data (90% interval {low} to {high})."
    if plan.remedy is None:
        note += " These runs had no fix, which may give part of that."
    return tile("paid", "What the money adds", f"{gain} points", note)


def _folded(title: str, content: str) -> str:
    return f"<details><summary>{title}</summary>{content}</details>"


def _calibration(fitted: Experiment) -> str:
    lines = "".join(f"<p>{escape(line)}</p>" for line in str(fitted.model).splitlines())
    return f'<h2>How well the forecaster fits</h2><p class="note">{escape(fitted.title)}</p>{lines}'
