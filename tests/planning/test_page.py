"""The page that hands a plan over. The plans here are made up, so that every number is known."""

from dataclasses import replace
from datetime import date
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from benchmarks.browsing import CHROMIUM, chromium
from sklearn.dummy import DummyClassifier

import shiftlens as sl
from shiftlens.forecasting.recorded import pilot_runs
from shiftlens.groups import Groups
from shiftlens.planning import page

PETS = Groups(("cat", "dog"), ("indoors", "outdoors"))
METRICS = ["adjusted_accuracy", "worst_group_accuracy", "overall_accuracy"]


def made_up_plan(groups=PETS, **changes):
    """The accuracies now run from 90% down to 30%. Weights add 4 points to each, and the plan 6."""
    size = len(groups)

    def forecast(gain):
        accuracy = np.linspace(0.9, 0.3, size) + gain
        row = pd.Series([*accuracy, accuracy.mean(), accuracy.min(), 0.8], groups.columns("acc") + METRICS)
        return pd.concat([row, (row - 0.05).add_suffix("_low"), (row + 0.03).add_suffix("_high")])

    add, cost, weights = 10 * np.arange(size), np.full(size, 2.5), np.linspace(0.5, 2, size)
    spends = np.array([0, 1, 2]) * (add @ cost)
    curve = pd.DataFrame(map(forecast, [0.04, 0.06, 0.07])).assign(spend=spends)
    plan = sl.Plan(
        add, {}, spends[1], METRICS[1], 0.06, (0.01, 0.1), spends[2], spends[1], None, None, None, 0.4, [],
        before=forecast(0), free=forecast(0.04), forecast=forecast(0.06), curve=curve,
        rivals=curve.assign(strategy=["reweighting", "plan", "equal"]),
        rival_curves=pd.DataFrame({"strategy": "equal", "spend": spends, METRICS[1]: [0.3, 0.31, 0.32]}),
        groups=groups, have=np.full(size, 100), cost=cost, discard=0 * add,
        weights=weights[::-1], free_weights=weights, knows_weights=True,
    )  # fmt: skip
    return replace(plan, **changes)


class Read(HTMLParser):
    """The tags of some HTML, the text of its table rows, and its code."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.rows, self.code, self._inside = set(), [], "", None
        self.feed(html)
        self.rows = [[" ".join(cell.split()) for cell in row] for row in self.rows]

    def handle_starttag(self, tag, _):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")
        if tag in ("td", "th", "pre"):
            self._inside = tag

    def handle_endtag(self, tag):
        if tag == self._inside:
            self._inside = None

    def handle_data(self, text):
        if self._inside == "pre":
            self.code += text
        elif self._inside:
            self.rows[-1][-1] += text


def run_code(plan, train, stage=0, **names):
    """As a reader would: copied from the page, with their own columns' names put in."""
    lines = Read(page.page_of(plan)).code.splitlines()
    edits = {"columns": list(train), "stage": stage}
    code = [f"{name} = {edits[name]!r}" if (name := line.split(" ")[0]) in edits else line for line in lines]
    names |= {"train": train}
    exec("\n".join(code), names)
    return names


def test_the_tables_hold_the_plans_numbers():
    rows = Read(page.page_of(made_up_plan())).rows
    assert ["dog / outdoors", "100", "30", "2.50", "75"] in rows
    assert ["In all", "", "60", "", "150"] in rows
    assert ["Worst-group accuracy", "30.0% 25% to 33%", "34.0% 29% to 37%", "36.0% 31% to 39%"] in rows
    worst_first = Read(page.by_group(made_up_plan())).rows[1]
    assert worst_first[:4] == ["dog / outdoors", "30.0% 25% to 33%", "34.0%", "36.0% 31% to 39%"]


def test_a_heat_map_has_each_group_in_its_place_whichever_way_it_is_turned():
    tall = Read(page.heat_maps(made_up_plan(Groups(("a", "b", "c"), ("x", "y"))))).rows
    assert tall[:4] == [["", "x", "y"], ["a", "90", "78"], ["b", "66", "54"], ["c", "42", "30"]]
    wide = Read(page.heat_maps(made_up_plan(Groups(("a", "b"), ("x", "y", "z"))))).rows
    assert wide[4:] == [["", "a", "b"], ["x", "96", "60"], ["y", "84", "48"], ["z", "72", "36"]]


def test_the_plans_dot_stands_where_the_axes_say():
    chart = ElementTree.fromstring(page.spend_chart(made_up_plan())).find(".//svg")
    for axis, anchor, expected in (("x", "middle", 150), ("y", "end", 36)):
        labels = chart.findall(f"text[@text-anchor='{anchor}']")
        places, values = np.array([[t.get(axis).rstrip("%"), t.text.rstrip("%")] for t in labels], float).T
        dot = float(chart.find("circle").get(f"c{axis}").rstrip("%"))
        assert np.polyval(np.polyfit(places, values, 1), dot) == pytest.approx(expected, rel=1e-3)


def test_the_code_passes_sample_weights_by_several_attribute_columns():
    groups = Groups(("<=50K", ">50K"), ("Black / Female", "Black / Male", "White / Male"))
    train = pd.DataFrame({"y": ["<=50K", ">50K", ">50K"], "race": [" Black", "White", None], "sex": "Male"})
    plan = made_up_plan(groups, weighting="sample_weight")
    for stage, weights in enumerate([[0.8, 2, 1], [1.7, 0.5, 1]]):
        model = DummyClassifier()
        run_code(plan, train, stage, model=model, X=train, y=train["y"])
        assert model.class_prior_[0] == pytest.approx(weights[0] / sum(weights))


@pytest.mark.parametrize(
    ("groups", "train", "weights"),
    [
        (Groups.numbered(2, 2), {"y": [0, 1, 1], "a": [1, 0, np.nan]}, [1, 1.5, 1]),
        (Groups(("False", "True"), ("all",)), {"y": [True, False]}, [2, 0.5]),
        (Groups((), ("Africa", "Asia")), {"region": ["Asia", "Africa"]}, [2, 0.5]),
    ],
)
def test_the_code_adds_a_weight_column(groups, train, weights):
    plan = made_up_plan(groups, weighting="weight column")
    assert run_code(plan, pd.DataFrame(train))["train"]["weight"].tolist() == weights


def test_the_code_resamples_each_group_by_its_weight_and_counts_rows_in_no_group():
    train = pd.DataFrame([*PETS.pairs, ("cat", "?")] * 2000)
    with pytest.warns(UserWarning, match="2,000 rows are in no group"):
        drawn = run_code(made_up_plan(weighting="resampling"), train)["resampled"].value_counts()
    assert drawn[[*PETS.pairs, ("cat", "?")]].tolist() == pytest.approx(
        [1000, 2000, 3000, 4000, 2000], abs=90
    )


def test_with_the_columns_names_and_nothing_to_buy_the_code_runs_as_it_stands():
    groups = Groups(tuple("abcdefghij"), ("x", "y"))
    plan = made_up_plan(groups, weighting="weight column", columns=("it's", "place"), spend=0)
    names = {"train": pd.DataFrame(groups.pairs, columns=["it's", "place"]).assign(other=1)}
    exec(Read(page.remedy(plan)).code, names)
    assert names["train"]["weight"].tolist() == pytest.approx(plan.free_weights, rel=1e-3)


def test_names_stay_text_in_the_page_and_in_the_code():
    names = ("<script>alert(1)</script>", "'); raise SystemExit #\"\\{{ 7 * 7 }}\n&amp;</pre>")
    plan = made_up_plan(
        Groups(names, ("<img src=x>", "é")),
        weighting="weight column",
        labels={"<iframe>": 5},
        warnings=["<object>"],
        calibration_warnings=["<embed>"],
    )
    read = Read(page.page_of(plan))
    assert not read.tags & {"script", "img", "iframe", "object", "embed"}
    assert [names[0], "90", "70"] in read.rows
    assert run_code(plan, pd.DataFrame({"y": names, "a": "é"}))["train"]["weight"].tolist() == [1, 2]


@pytest.mark.slow
def test_a_real_plan_is_written_in_its_own_words(tmp_path):
    plan = sl.calibrate(pilot_runs("waterbirds")).plan([1400, 74, 22, 423], target=0.7, cost=[1, 2, 8, 1])
    html = plan.to_html(tmp_path / "plan.html")
    assert (tmp_path / "plan.html").read_text("utf-8") == html
    assert f"{plan.on_new_data.forecast['worst_group_accuracy']:.1%}" in html
    assert "Back-test" in html
    assert "nan" not in html


def test_the_page_names_the_data_the_learner_and_the_question():
    about = {"data": "<b>.csv", "learner": "Forest", "limits": {"dog / outdoors": 40}}
    first = " ".join(
        page.page_of(made_up_plan(about=about, min_overall=0.75)).split("Appendix</h1>")[0].split()
    )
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
    plan = made_up_plan(Groups.numbered(7, 4), warnings=doubts, min_overall=0.9)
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
