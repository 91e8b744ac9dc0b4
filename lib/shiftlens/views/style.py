"""The colours, names and frame that every figure shares. Theory is a line; measurements are points."""

from html import escape
from typing import Any

import holoviews as hv
import holoviews.plotting.bokeh  # registers the options that the figures set
from bokeh.embed import components
from bokeh.models import NumeralTickFormatter

from shiftlens.groups import GROUPS, SHIFTS

INK = "#1f2933"
MUTED = "#5f6b7a"
RULE = "#e1e5ea"
ACCENT = "#1f5fa8"
FONT = "Helvetica, Arial, sans-serif"

# The hue is the class; the darker shade is where class and attribute agree.
GROUP_COLOURS = dict(zip(GROUPS, ("#1f5fa8", "#6fb1e4", "#f0a63c", "#c4501b"), strict=True))

# For series that are not groups. Readers with any common colour blindness can tell them apart.
PALETTE = ("#117733", "#882255", "#332288", "#44aa99", "#cc6677", "#999933", "#88ccee", "#aa4499", "#777777")
SHIFT_COLOURS = dict(zip(SHIFTS, PALETTE, strict=False))
SHIFT_LABELS = dict(
    zip(SHIFTS, ("Class imbalance", "Spurious correlation", "Under-representation"), strict=True)
)
METRIC_LABELS = {
    "adjusted_accuracy": "Adjusted accuracy (AA)",
    "worst_group_accuracy": "Worst-group accuracy (WGA)",
}

# The script waits, because a page loads Bokeh only after its own text.
_WRAPPING_ROW = """<div style="display: flex; flex-wrap: wrap; gap: 8px">{parts}</div>
<script>(function draw() {{ if (!window.Bokeh?.embed) return setTimeout(draw, 50); {script} }})()</script>"""


def show_in_notebook() -> None:
    """Call once at the top of a notebook. Its figures then draw offline, also when rendered to HTML.

    Each figure shrinks to fit a narrow page, and those of a layout wrap like words, each on its own axes.
    """
    hv.extension("bokeh", inline=True, logo=False)
    for kind in (hv.Element, hv.Overlay, hv.Layout):
        hv.Store.set_display_hook("html+js", kind, _displayed)


def _displayed(shown: Any) -> tuple[dict[str, str], dict]:
    """Drawn by Bokeh alone. HoloViews would wrap it in Panel, which fetches stylesheets from the internet."""
    if shown.traverse(specs=[hv.HoloMap]):  # its widgets do need Panel
        return hv.ipython.pprint_display(shown)
    is_layout = isinstance(shown, hv.Layout)
    figures = [hv.render(part) for part in (shown if is_layout else [shown])]
    widths = [figure.width or 1000 for figure in figures]
    for figure in figures:
        figure.update(width=None, sizing_mode="stretch_width")
    script, places = components(figures, wrap_script=False)
    title = shown.opts.get("plot").kwargs.get("title", "") if is_layout else ""
    parts = [f'<b style="flex-basis: 100%">{escape(title)}</b>'] * bool(title) + [
        f'<div class="figure" style="flex: 0 1 {width}px; min-width: 0">{place}</div>'
        for width, place in zip(widths, places, strict=True)
    ]
    return {"text/html": _WRAPPING_ROW.format(parts="".join(parts), script=script)}, {}


def percent() -> NumeralTickFormatter:
    """For `xformatter` and `yformatter`. Bokeh lets a formatter belong to one page, so each is new."""
    return NumeralTickFormatter(format="0.[0]%")


def legend_above(columns: int) -> dict[str, Any]:
    """Options for `framed`. Beside a figure, curves would run into the wrong key, and a phone has no room."""
    return {"legend_position": "top", "legend_cols": columns, "legend_opts": {"spacing": 8, "margin": 8}}


def framed(figure: Any, **options: Any) -> Any:
    """An element or overlay in the house style, 440 by 320 unless `options` has a size or `responsive`."""
    size = {"height": 320} if options.get("responsive") else {"width": 440, "height": 320}
    house = {"show_grid": True, "toolbar": None, "fontsize": {"title": "13px"}, "hooks": [_quieten]}
    return figure.opts(**{**house, **size, **options})


def _quieten(plot: Any, _element: Any) -> None:
    figure = plot.state
    if figure.outline_line_color is None:  # hooks run again on every live update
        return
    figure.outline_line_color = None
    figure.output_backend = "canvas"  # WebGL leaves specks on flat lines, and a page gets few contexts
    figure.toolbar.active_drag = figure.toolbar.active_scroll = None  # leave swipes and the wheel to the page
    figure.title.update(text_font=FONT, text_color=INK)
    figure.grid.grid_line_color = RULE if plot.show_grid else None
    for axis in figure.axis:
        axis.update(
            axis_line_color=RULE,
            major_tick_line_color=RULE,
            minor_tick_line_color=None,
            major_label_text_color=MUTED,
            major_label_text_font=FONT,
            axis_label_text_color=MUTED,
            axis_label_text_font=FONT,
            axis_label_text_font_size="12px",
            axis_label_text_font_style="normal",
        )
    for legend in figure.legend:
        legend.update(
            border_line_color=None, label_text_font=FONT, label_text_font_size="11px", label_text_color=INK
        )
