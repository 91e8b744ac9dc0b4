"""The frame around the pages: title, navigation and the link."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import panel as pn
import param
from numpy.typing import ArrayLike
from panel.io.resources import get_dist_path

from shiftlens import table
from shiftlens.app.experiments import Experiment, given_runs
from shiftlens.app.explorer import Explorer
from shiftlens.app.parts import STYLESHEET, alerts, box, choice, html, ignored
from shiftlens.app.planner import LINKED, Planner
from shiftlens.app.scenario import Scenario
from shiftlens.app.sources import MAX_UPLOAD_MB
from shiftlens.app.widgets import Browser, WhenDrawn

_TEMPLATE = Path(__file__).with_name("page.html").read_text(encoding="utf-8")


class App(pn.viewable.Viewer):
    """The whole app, for one visitor.

    With `runs`, a runs table, its path or a pilot's folder, it opens on the planner. `have` then fills in the
    samples in hand, as a list or by name, and `notes` are sentences to show with every plan.
    Other keywords set the sliders, as in `App(preset="CelebA", m2=10)`.
    """

    shown = param.Selector(
        objects={"Explore a mix": "explore", "Fix weak groups": "fix", "Plan what to collect": "plan"}
    )

    def __init__(
        self,
        runs: table.Source | Experiment | None = None,
        *,
        have: ArrayLike | None = None,
        notes: Sequence[str] = (),
        **settings: Any,
    ) -> None:
        super().__init__(shown="explore" if runs is None else "plan")
        self.scenario = Scenario(**settings)
        self._given = runs if runs is None or isinstance(runs, Experiment) else given_runs(runs, have, notes)
        self._answering: dict[str, Any] = {}  # the pages whose answers take time
        self._link: dict[str, Any] = {}  # at first, that by which the visitor came
        self._notices = html()
        self._body = box("stack")
        self._pages: dict[str, pn.viewable.Viewable] = {}
        served = bool(pn.state.curdoc and pn.state.curdoc.session_context)
        self._browser = Browser(served=served, margin=0, stylesheets=[STYLESHEET])
        if served:
            pn.extension("plotly")
            self._read_link()
        else:
            pn.extension("plotly", inline=True)
        self._turn()
        self.param.watch(self._write_link, "shown")
        self.param.watch(self._turn, "shown")
        self.param.watch(self._catch_up, "shown")

    def __panel__(self) -> pn.Column:
        title = html("<h1>shiftlens <span>What skewed training data costs each group</span></h1>")
        header = box("wrap header", title, choice(self.param.shown))
        content = box("stack", header, self._notices, self._body)
        return box("app", self._browser, WhenDrawn(self._catch_up, content), content)

    def _turn(self, *_: Any) -> None:
        """A page is built when first asked for, and then only hidden, so that it keeps its state."""
        for name, built in self._pages.items():
            built.visible = name == self.shown
        if self.shown not in self._pages:
            build = {"explore": self._explorer, "fix": self._fixer, "plan": self._planner}[self.shown]
            self._pages[self.shown] = pn.panel(build())
            self._body.append(self._pages[self.shown])

    def _explorer(self) -> Explorer:
        explorer = Explorer(self.scenario)
        explorer.param.watch(self._write_link, "settled")
        self._browser.behind = explorer.param.behind
        return explorer

    def _fixer(self) -> pn.viewable.Viewer:
        # It takes a second to import, which the other pages are spared.
        from shiftlens.app.fixer import Fixer

        fixer = self._answering["fix"] = Fixer(self._given, self._link)
        fixer.wish.param.watch(self._write_link, fixer.wish.names)
        self._notices.object += alerts(*fixer.link_problems)
        return fixer

    def _planner(self) -> Planner:
        planner = self._answering["plan"] = Planner(self._given, self._link)
        planner.param.watch(self._write_link, "edited")
        self._notices.object += alerts(*planner.link_problems)
        return planner

    async def _catch_up(self, *_: Any) -> None:
        if self.shown in self._answering:
            await self._answering[self.shown].answer()

    def _read_link(self) -> None:
        arguments = pn.state.session_args.items()
        self._link = {name: values[-1].decode(errors="replace") for name, values in arguments}
        problems = self.scenario.read_query(self._link)
        pages = self.param.shown.objects
        if (asked := self._link.get("page", self.shown)) in pages:
            self.shown = asked
        else:
            problems.append(ignored(f"page must be one of {', '.join(pages)}; got {asked!r:.60}."))
        self._notices.object = alerts(*problems)

    def _write_link(self, *_: Any) -> None:
        """It holds every page's settings. Those of a page that was never opened stay as they came."""
        link = dict(self._link)
        if "explore" in self._pages:
            link |= self.scenario.values(*self.scenario.names)
        if fixer := self._answering.get("fix"):
            link |= fixer.wish.values(*fixer.wish.names)
        if planner := self._answering.get("plan"):
            link = {name: value for name, value in link.items() if name not in LINKED} | planner.link()
        self._notices.object = ""
        self._browser.query = urlencode(link | {"page": self.shown}, safe=";")


def page(
    runs: table.Source | Experiment | None = None, *, have: ArrayLike | None = None, notes: Sequence[str] = ()
) -> pn.Template:
    """`App` as a web page of its own."""
    if pn.state.curdoc:
        # Panel sets this only when it sends the HTML, and without it takes its stylesheets from the internet.
        # That happens to a browser so slow to connect that its session is made anew.
        pn.state.curdoc.template_variables["dist_url"] = get_dist_path()
    # A template takes the repr of what it is given, which for the whole app is a sixth of a session's set-up.
    frame = pn.Column(margin=0, sizing_mode="stretch_width")
    template = pn.Template(_TEMPLATE, items={"app": frame})
    frame.append(App(runs, have=have, notes=notes))
    template.add_variable("max_upload_mb", MAX_UPLOAD_MB)
    return template
