"""The frame around the pages: title, navigation and the link."""

from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import panel as pn

from shiftlens.app.explorer import Explorer
from shiftlens.app.parts import alerts, box, html
from shiftlens.app.scenario import Scenario

_TEMPLATE = Path(__file__).with_name("page.html").read_text(encoding="utf-8")


class App(pn.viewable.Viewer):
    """The whole app, for one visitor. Keywords set the sliders: `App(preset="CelebA", m2=10)`."""

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        pn.extension("plotly", inline=True)
        self.scenario = Scenario(**settings)
        self._notices = html()
        served = pn.state.curdoc and pn.state.curdoc.session_context
        self._location = pn.state.location if served else None
        if self._location is not None:
            query = {
                name: values[-1].decode(errors="replace") for name, values in pn.state.session_args.items()
            }
            self._notices.object = alerts(*self.scenario.read_query(query))
        self.explorer = Explorer(self.scenario)
        self.explorer.param.watch(self._write_link, "settled")

    def __panel__(self) -> pn.Column:
        title = html("<h1>shiftlens <span>What skewed training data costs each group</span></h1>")
        return box("stack app", box("wrap header", title), self._notices, self.explorer)

    def _write_link(self, *_: Any) -> None:
        if self._location is not None:
            self._notices.object = ""
            self._location.search = "?" + urlencode(self.scenario.to_query())


def page() -> pn.Template:
    return pn.Template(_TEMPLATE, items={"app": App()})
