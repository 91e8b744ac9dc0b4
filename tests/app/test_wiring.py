"""What needs no browser."""

import asyncio
import math
import socket

import pandas as pd
import panel as pn
import pytest
from bokeh.models import Plot

import shiftlens as sl
from shiftlens.app.experiments import Experiment
from shiftlens.app.explorer import Explorer
from shiftlens.app.planner import Planner
from shiftlens.app.question import Question
from shiftlens.app.scenario import Scenario
from shiftlens.app.sources import Sources
from shiftlens.app.surroundings import Surroundings
from shiftlens.app.widgets import Download, Slider
from shiftlens.cli import main
from shiftlens.forecasting.recorded import pilot_runs
from shiftlens.table import ACCURACIES, COUNTS


def widget(component, name):
    return next(each for each in pn.panel(component).select(pn.widgets.Widget) if each.label == name)


def test_a_link_starts_from_its_preset_and_skips_only_what_is_wrong():
    scenario = Scenario()
    query = {
        "preset": "Class imbalance",
        "m1": "3",
        "beta": "1",
        "m2": "-1",
        "n": "1e3",
        "d": "",
        "other": "x",
    }
    problems = scenario.read_query(query)
    assert scenario.values("m1", "beta", "alpha_pos", "n") == {
        "m1": 3,
        "beta": 0.9,
        "alpha_pos": 0.5,
        "n": 1000,
    }
    assert [problem.split(": ")[1].split()[0] for problem in problems] == ["β", "m₂", "d"]


def test_a_typed_value_keeps_its_digits_even_beyond_the_sliders_travel():
    scenario = Scenario()
    slider = Slider(scenario, "beta")
    slider.entered = {"turn": 1, "text": "1.2e-5"}
    assert (scenario.beta, slider.shown["text"]) == (0.000012, "0.000012")
    slider.entered = {"turn": 2, "text": "0"}
    assert slider.shown["problem"].startswith("β must be from 0.000001 to 0.999999; got 0.")


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("n", "1.400", 1400),
        ("n", "2,000", 2000),
        ("m1", "0,5", 0.5),
        ("beta", "7%", 0.07),
        ("alpha_pos", "1.000", 1),
        ("m1", "1,125", 1.125),
    ],
)
def test_a_box_and_a_link_read_numbers_as_a_table_does(name, text, value):
    typed, linked = Scenario(), Scenario()
    typed.enter(name, text)
    assert linked.read_query({name: text}) == []
    assert getattr(typed, name) == getattr(linked, name) == value


def test_a_number_with_both_readings_in_range_is_refused():
    with pytest.raises(sl.InputError, match="ambiguous"):
        Scenario().enter("m2", "1.000")


def test_the_curves_follow_the_settings_and_the_metric():
    scenario = Scenario()
    surroundings = Surroundings(scenario)
    plots = list(pn.panel(surroundings).get_root().select({"type": Plot}))
    scenario.param.update(m1=0.5, metric="worst_group_accuracy")
    surroundings.redraw_curves()
    assert [plot.yaxis.axis_label for plot in plots] == ["Worst-group accuracy (WGA)"] * 3
    plot = next(plot for plot in plots if plot.xaxis.axis_label.startswith("m₂"))
    dot = plot.renderers[-1]
    [shown] = dot.data_source.data[getattr(dot.glyph.y, "field", dot.glyph.y)]
    assert shown == pytest.approx(scenario.outcome().worst_group_accuracy)
    assert plot.y_range.start < shown < plot.y_range.end

    scenario.start_from("Balanced")  # where m₂ makes no difference
    surroundings.redraw_curves()
    assert (plot.y_range.start, plot.y_range.end) == pytest.approx((0.95, 0.96), abs=1e-3)


def test_the_export_follows_the_theory_on_show():
    async def exports():
        explorer = Explorer(Scenario(theory="sample", n=200))
        limited = explorer.numbers().iloc[0]
        explorer.scenario.theory = "attribute"
        return limited, explorer.numbers().iloc[0]

    limited, two = asyncio.run(exports())
    assert limited.n == 200
    assert limited.worst_group_accuracy < 0.55  # 59.8% with unlimited data
    assert two.filter(like="share_").sum() == pytest.approx(1)
    assert len(two.filter(like="acc_")) == 8


def test_a_failed_solve_takes_the_results_and_their_download_away(monkeypatch):
    def fail(_):
        raise sl.SolverError("m = [1.0]")

    explorer = Explorer(Scenario())
    page = pn.panel(explorer)
    [download] = page.select(Download)
    with monkeypatch.context() as patched:
        patched.setattr(Scenario, "outcome", fail)
        explorer.follow()
    assert not download.visible
    assert any("could not be solved" in text.object for text in page.select(pn.pane.HTML))
    explorer.follow()
    assert download.visible


RUNS = pilot_runs("mnist")[:4][[*COUNTS, *ACCURACIES]]


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), ("\t", "."), ("\t", ","), (";", ",")])
def test_rows_can_be_pasted_under_the_header_that_the_box_starts_with(sep, decimal, header):
    sources = Sources()
    sources.kind = "typed"
    assert sources.chosen is None
    widget(sources, "Your runs as text").value += RUNS.to_csv(
        index=False, header=header, sep=sep, decimal=decimal
    )
    pd.testing.assert_frame_equal(sources.chosen.runs, RUNS)


def test_experiments_are_offered_one_at_a_time_under_short_names():
    parts = [
        RUNS.assign(experiment="first", method="erm", settings_id="a" * 16),
        RUNS[:3].assign(experiment="second", method="rwg", lr=0.1, settings_id="b" * 16),
        RUNS[:2].assign(experiment="second", method="rwg", settings_id="c" * 16),
    ]
    sources = Sources(Experiment("Your runs", pd.concat(parts, ignore_index=True)))
    menu = widget(sources, "Experiment")
    assert menu.options == [
        "1. first, no lr, 4 runs",
        "2. second, lr 0.1, 3 runs",
        "3. second, no lr, 2 runs",
    ]
    assert sources.read_link({"runs": "given", "experiment": "2"}) == []
    assert len(sources.chosen.runs) == 3
    assert sources.link() == {"runs": "given", "experiment": "2"}
    assert "from 1 to 3; got 'zzz'" in sources.read_link({"runs": "given", "experiment": "zzz"})[0]


@pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning")
@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"cost": "1;0;1;1"}, "“Cost of one” for group 01 must be above 0"),
        ({"have": "5;5;;5"}, "“You have” for group 10 is empty"),
        ({"have": "5;5;5;1e30"}, "“You have”"),
        ({"goal": "target", "confidence": "20"}, "“Chance of reaching it”"),
        ({"budget": "1e30"}, "“Budget"),
        ({"mix": "40%;40;10%;10%"}, "“Share in use” needs a % sign in every cell, or in none"),
    ],
)
def test_a_mistake_is_named_in_the_forms_words(query, message):
    async def visit():
        planner = Planner(Experiment("Your runs", RUNS), query)
        return await planner.answer(), pn.panel(planner).select(pn.pane.HTML)

    plan, texts = asyncio.run(visit())
    assert plan is None
    assert any(message in text.object for text in texts if 'role="alert"' in text.object)


def laid_out(query, groups, have, source="runs.csv"):
    question = Question()
    question.read_link(query)
    question.lay_out(groups, have, source)
    return question


def test_typed_numbers_go_by_name_and_the_others_are_the_new_runs_own():
    pets, have = sl.Groups(("cat", "dog"), ("in", "out")), [5, 6, 7, 8]
    question = laid_out({"have": "5;6;70;8", "cost": "1;2;3;4"}, pets, have)
    link = question.link()
    question.lay_out(sl.Groups(("dog", "fox"), ("in", "out")), [1, 2, 3, 4], "others.csv")
    assert (question.arguments()["have"], question.arguments()["cost"]) == ([70, 2, 3, 4], [3, 4, 1, 1])

    assert laid_out(link, pets, have).arguments()["cost"] == [1, 2, 3, 4]
    assert laid_out(link, sl.Groups(("a", "b"), ("c", "d")), have).arguments()["cost"] == [1] * 4


def test_groups_without_names_keep_typed_numbers_only_for_the_same_file():
    question = laid_out({"cost": "1;2;3;4"}, sl.Groups.numbered(), [5] * 4)
    for source, cost in (("others.csv", [1] * 4), ("runs.csv", [1, 2, 3, 4])):
        question.lay_out(sl.Groups.numbered(), [5] * 4, source)
        assert question.arguments()["cost"] == cost


def test_a_box_takes_the_word_that_it_shows_when_empty():
    query = {"available": "any;30;Any;", "mix": "auto;;;", "min_overall": "optional"}
    found = laid_out(query, sl.Groups.numbered(), [5] * 4).arguments()
    assert found["available"] == [math.inf, 30, math.inf, math.inf]
    assert not found.keys() & {"mix", "min_overall"}


def test_the_command_names_a_missing_table_and_a_port_in_use(capsys, tmp_path):
    assert main(["app", str(tmp_path / "runs.csv")]) == 2
    assert "runs.csv is not a file" in capsys.readouterr().err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["app", "--port", str(taken.getsockname()[1])]) == 2
    assert "Choose another --port" in capsys.readouterr().err
