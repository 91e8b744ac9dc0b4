"""The page that hands a plan over. The plans here are made up, so that every number is known."""

from dataclasses import replace
from datetime import date
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from benchmarks.browsing import CHROMIUM, chromium

import shiftlens as sl
from shiftlens.forecasting.recorded import pilot_runs
from shiftlens.groups import Groups
from shiftlens.planning import page
from shiftlens.planning.plan import Question

PETS = Groups(("cat", "dog"), ("indoors", "outdoors"))
METRICS = ["adjusted_accuracy", "worst_group_accuracy", "overall_accuracy"]


def made_up_plan(groups=PETS, **changes):
    """The accuracies now run from 90% down to 30%. The fix adds 4 points to each, and the plan 6."""
    size = len(groups)

    def forecast(gain):
        accuracy = np.linspace(0.9, 0.3, size) + gain
        row = pd.Series([*accuracy, accuracy.mean(), accuracy.min(), 0.8], groups.columns("acc") + METRICS)
        return pd.concat([row, (row - 0.05).add_suffix("_low"), (row + 0.03).add_suffix("_high")])

    add, cost = 10 * np.arange(size), np.full(size, 2.5)
    spends = np.array([0, 1, 2]) * (add @ cost)
    curve = pd.DataFrame(map(forecast, [0.04, 0.06, 0.07])).assign(spend=spends)
    plan = sl.Plan(
        question=Question(spends[1], None, "wga"),
        status="collect",
        groups=groups,
        have=np.full(size, 100),
        add=add,
        labels={},
        discard=0 * add,
        cost=cost,
        spend=spends[1],
        before=forecast(0),
        free=forecast(0.04),
        forecast=forecast(0.06),
        remedy="offsets",
        floors={},
        paid_gain=0.02,
        paid_gain_interval=(0.01, 0.1),
        paid_gain_chance=0.9,
        nearest={},
        stops_paying=spends[2],
        evaluate=0 * add,
        limits={},
        used_up=[],
        mix=np.full(size, 1 / size),
        weights=np.ones(size),
        curve=curve,
        rivals=curve.assign(strategy=["nothing", "plan", "equal"], keeps_floor=True),
        warnings=[],
    )
    return replace(plan, **changes)


class Read(HTMLParser):
    """The tags of some HTML, and the text of its table rows."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.rows, self._inside = set(), [], None
        self.feed(html)
        self.rows = [[" ".join(cell.split()) for cell in row] for row in self.rows]

    def handle_starttag(self, tag, _):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")
            self._inside = tag

    def handle_endtag(self, tag):
        if tag == self._inside:
            self._inside = None

    def handle_data(self, text):
        if self._inside:
            self.rows[-1][-1] += text


def test_the_tables_hold_the_plans_numbers():
    rows = Read(page.page_of(made_up_plan())).rows
    assert ["dog / outdoors", "100", "30", "2.50", "75"] in rows
    assert ["In all", "", "60", "", "150"] in rows
    assert ["Worst-group accuracy", "30.0% 25% to 33%", "34.0% 29% to 37%", "36.0% 31% to 39%"] in rows
    worst_first = Read(page.part("by_group", made_up_plan())).rows[1]
    assert worst_first[:4] == ["dog / outdoors", "30.0% 25% to 33%", "34.0%", "36.0% 31% to 39%"]


def test_a_heat_map_has_each_group_in_its_place_whichever_way_it_is_turned():
    tall = Read(page.part("heat_maps", made_up_plan(Groups(("a", "b", "c"), ("x", "y"))))).rows
    assert tall[:4] == [["", "x", "y"], ["a", "90", "78"], ["b", "66", "54"], ["c", "42", "30"]]
    wide = Read(page.part("heat_maps", made_up_plan(Groups(("a", "b"), ("x", "y", "z"))))).rows
    assert wide[4:] == [["", "a", "b"], ["x", "96", "60"], ["y", "84", "48"], ["z", "72", "36"]]


def test_the_plans_dot_stands_where_the_axes_say():
    chart = ElementTree.fromstring(page.part("spend_chart", made_up_plan())).find(".//svg")
    for axis, anchor, expected in (("x", "middle", 150), ("y", "end", 36)):
        labels = chart.findall(f"text[@text-anchor='{anchor}']")
        places, values = np.array([[t.get(axis).rstrip("%"), t.text.rstrip("%")] for t in labels], float).T
        dot = float(chart.findall("circle")[-1].get(f"c{axis}").rstrip("%"))
        assert np.polyval(np.polyfit(places, values, 1), dot) == pytest.approx(expected, rel=1e-3)


def test_the_first_page_cuts_a_long_warning_between_sentences_and_the_appendix_has_it_whole():
    warning = "It gains 1.5 points. " + "More words " * 50 + "end."
    for field in ({"warnings": [warning]}, {"failed_check": warning}):
        first, appendix = page.page_of(made_up_plan(**field)).split("Appendix</h1>")
        assert ">It gains 1.5 points.</" in first
        assert warning in appendix


def test_names_stay_text():
    names = ("<script>alert(1)</script>", "'); raise SystemExit #\"\\{{ 7 * 7 }}\n&amp;</pre>")
    plan = made_up_plan(
        Groups(names, ("<img src=x>", "é")),
        labels={"<iframe>": 5},
        warnings=["<object>"],
        failed_check="<embed>",
    )
    read = Read(page.page_of(plan))
    assert not read.tags & {"script", "img", "iframe", "object", "embed"}
    assert [names[0], "90", "70"] in read.rows


@pytest.mark.slow
def test_a_real_plan_is_written_in_its_own_words(tmp_path):
    plan = sl.calibrate(pilot_runs("waterbirds")).plan([1400, 74, 22, 423], target=0.7, cost=[1, 2, 8, 1])
    html = plan.to_html(tmp_path / "plan.html")
    assert (tmp_path / "plan.html").read_text("utf-8") == html
    assert f"{plan.forecast['worst_group_accuracy']:.1%}" in html
    assert "Back-test" in html
    assert "nan" not in html


def test_the_page_names_the_data_the_learner_and_the_question():
    about = {"data": "<b>.csv", "learner": "Forest"}
    asked = {"limits": {"dog / outdoors": 40}, "floors": {"overall_accuracy": 0.75}}
    first = " ".join(page.page_of(made_up_plan(about=about, **asked)).split("Appendix</h1>")[0].split())
    for words in (
        "&lt;b&gt;.csv, 400 rows",
        "Forest",
        str(date.today()),
        "at most 150",
        "at 75.0%",
        "most 40 of dog",
    ):
        assert words in first


@pytest.mark.slow
@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH")
def test_the_decision_fits_the_first_printed_page():
    doubts = ["A long warning. " * 60] * 5
    plan = made_up_plan(Groups.numbered(7, 4), warnings=doubts, floors={"overall_accuracy": 0.9})
    with chromium() as browser:
        paper = browser.new_page(
            viewport={"width": 672, "height": 935}
        )  # inside the margins of A4 and Letter
        paper.emulate_media(media="print")
        paper.set_content(page.page_of(plan))
        assert paper.evaluate("document.querySelector('.first').getBoundingClientRect().bottom") < 935


@pytest.mark.slow
@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH")
def test_it_fits_a_phone_with_few_groups_or_many_and_fetches_nothing():
    with chromium() as browser:
        phone, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
        phone.on("request", requests.append)
        for shape in [(2, 2), (7, 4), (20, 10)]:
            names = ([f"a_rather_long_name_without_spaces_{i}" for i in range(n)] for n in shape)
            phone.set_content(page.page_of(made_up_plan(Groups(*names))))
            assert phone.evaluate("document.documentElement.scrollWidth") <= 360
        assert requests == []
