"""Links to the app of release 95fed6b open to the same settings."""

import json
import re
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import panel.models.plotly  # noqa: F401  (so that a pulled session can be read)
import pytest
from benchmarks.browsing import CHROMIUM, PATIENCE, Visitor, chromium, served
from bokeh.client import pull_session
from bokeh.models import RadioButtonGroup, Select, TextInput
from bokeh.util.token import get_session_id
from playwright.sync_api import expect

import shiftlens.app  # noqa: F401  (likewise)
from shiftlens import bundled

pytestmark = pytest.mark.slow

LINKS = json.loads((Path(__file__).with_name("95fed6b") / "links.json").read_bytes())
GIVEN = bundled.DATA / "results" / "waterbirds_shifts.csv"


def opened(address, link):
    """What the page's controls hold, and its alerts, as the server sends them to a browser."""
    with build_opener(ProxyHandler({})).open(address.removesuffix("/") + link) as reply:
        token = re.search(r'"token":\s*"([^"]+)"', reply.read().decode())[1]
    state = {"pressed": [], "sliders": {}, "boxes": {}, "sheet": [], "alerts": []}
    with pull_session(get_session_id(token), url=address) as session:
        for model in session.document.models:
            shown = getattr(getattr(model, "data", None), "shown", {})
            if isinstance(model, RadioButtonGroup):
                state["pressed"].append(model.labels[model.active])
            elif isinstance(model, Select | TextInput) and model.visible:
                state["boxes"][model.title] = model.value
            elif "text" in shown:
                state["sliders"][model.css_classes[-1]] = float(shown["text"])
            elif "cells" in shown:
                state["sheet"] = shown["cells"]
            elif isinstance(text := getattr(model, "text", None), str):
                state["alerts"] += re.findall(r"role=&quot;alert&quot;&gt;(.*?)&lt;", text)
    return state


@pytest.fixture(scope="module", params=LINKS)
def app(request):
    with served(*[str(GIVEN)] * (request.param == "with runs")) as (_, address, _):
        yield address, LINKS[request.param]


def test_links_open_to_the_same_settings(app):
    address, links = app
    for link, released in links.items():
        now = opened(address, link)
        assert set(released["pressed"]) <= set(now["pressed"]), link
        assert released["boxes"].items() <= now["boxes"].items(), link
        sliders = {name: now["sliders"].get(name) for name in released["sliders"]}
        assert sliders == pytest.approx(released["sliders"], rel=2e-3), link  # a preset's are fitted
        assert now["sheet"] == released["sheet"], link
        assert len(now["alerts"]) == len(released["alerts"]), link


@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH")
def test_links_set_the_simplex():
    """Its buttons are added only once a browser has loaded the page."""
    links = {
        "?metric=adjusted_accuracy&colour=theory&inside=whole": ["AA", "Theory", "Whole"],
        "?metric=worst_group_accuracy&colour=measured&inside=cut": ["WGA", "Measured on MNIST", "Cut open"],
        "?colour=error": ["AA", "Error", "Whole"],
    }
    with served() as (_, address, _), chromium() as browser:
        for link, pressed in links.items():
            page = Visitor(browser, address, link).page
            for label in pressed:
                button = page.get_by_role("button", name=label, exact=True)
                expect(button).to_have_class(re.compile("bk-active"), timeout=PATIENCE)
            page.close()
