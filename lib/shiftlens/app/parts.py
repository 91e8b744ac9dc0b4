"""Boxes and text that carry the app's stylesheet. Bokeh gives every component its own shadow root."""

from html import escape
from pathlib import Path
from typing import Any

import panel as pn
import param
from panel.custom import Children, JSComponent

STYLESHEET = Path(__file__).with_name("style.css").read_text(encoding="utf-8")


def styled(*classes: str) -> dict[str, Any]:
    """Arguments that hand a component's size and look over to style.css."""
    return {"stylesheets": [STYLESHEET], "css_classes": ["part", *classes], "margin": 0}


def box(classes: str, *children: Any, **options: Any) -> pn.Column:
    return pn.Column(*children, **styled(*classes.split()), **options)


class _Text(pn.pane.HTML):
    """Updates its text alone. Panel redoes every property, which is a large part of a slider move."""

    priority = False  # so that Panel never picks it for someone else's string

    def _update(self, ref: str, model: Any) -> None:
        model.text = escape(self.object)


def html(markup: str = "", classes: str = "") -> pn.pane.HTML:
    """`markup` is not sanitized: escape whatever came from a visitor."""
    return _Text(markup, disable_math=True, **styled("text", *classes.split()))


def alerts(*messages: str) -> str:
    return "".join(f'<p class="alert" role="alert">{escape(message)}</p>' for message in messages)


def ignored(problem: str) -> str:
    return f"Part of the link was ignored: {problem}"


def tile(key: str, title: str, value: str, note: str) -> str:
    return f"""<div class="tile {key}">
        <h2>{title}</h2><output id="{key}">{value}</output><p class="note">{note}</p>
    </div>"""


class Toggles(JSComponent):
    """Buttons that tell a screen reader which is chosen. Bokeh cannot draw a class with a private name."""

    objects = Children()
    chosen = param.String(doc="A plain button's label. Recolouring it would take the keyboard's focus away.")

    _esm = "scripts/toggles.js"


def choice(parameter: Any) -> Toggles:
    buttons = pn.widgets.RadioButtonGroup.from_param(parameter, **styled("choice"))
    return Toggles(objects=[buttons], **styled("toggles"))


def chart(figure: Any = None) -> pn.pane.HoloViews:
    return pn.pane.HoloViews(figure, sizing_mode="stretch_width", margin=0, linked_axes=False)
