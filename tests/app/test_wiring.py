"""What needs no browser."""

import asyncio
import socket

import pandas as pd
import panel as pn
import pytest
from bokeh.models import Plot

import shiftlens as sl
from shiftlens.app.explorer import Explorer
from shiftlens.app.planner import Planner
from shiftlens.app.scenario import Scenario
from shiftlens.app.sources import Sources
from shiftlens.app.surroundings import Surroundings
from shiftlens.app.widgets import Slider
from shiftlens.cli import main
from shiftlens.forecasting.recorded import pilot_runs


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
    [("n", "1.400", 1400), ("n", "2,000", 2000), ("m1", "0,5", 0.5), ("beta", "7%", 0.07)],
)
def test_a_slider_reads_numbers_as_a_table_does(name, text, value):
    scenario = Scenario()
    scenario.enter(name, text)
    assert getattr(scenario, name) == value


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


def test_typed_runs_of_several_experiments_are_offered_one_at_a_time():
    runs = pilot_runs("mnist")[:4].filter(regex="^(n|acc)_[01]{2}$")
    sources = Sources({})
    sources.kind = "typed"
    assert sources.chosen is None
    pasted = pd.concat([runs.assign(method="erm"), runs[:3].assign(method="rwg")]).to_csv(
        index=False, sep="\t"
    )
    widget(sources, "Your runs as text").value = pasted
    widget(sources, "Use these runs").clicks += 1
    assert len(sources.chosen[1]) == 4
    widget(sources, "Experiment").value = "method = rwg"
    assert len(sources.chosen[1]) == 3


@pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning")
def test_the_planner_drops_its_plan_when_the_question_is_bad():
    runs = pilot_runs("mnist")[:4]

    async def advice(planner):
        await planner.answer()
        while planner._results.loading:
            await asyncio.sleep(0.05)
        return planner._advice.object

    async def visit():
        planner = Planner({"Your runs": runs})
        planner.question.goal = "target"
        widget(planner.question, "Target accuracy in %").value = "99.9%"
        first = await advice(planner)
        widget(planner.question, "Cost of one, group 01").value = "1,5"
        return first, await advice(planner), planner._download.visible

    first, second, downloadable = asyncio.run(visit())
    assert "The target of 99.9% cannot be reached" in first
    assert sl.calibrate(runs).warnings[0][:30] in first
    assert "“Cost of one, group 01” must be numeric" in second
    assert not downloadable


def test_the_command_names_a_missing_table_and_a_port_in_use(capsys, tmp_path):
    assert main(["app", str(tmp_path / "runs.csv")]) == 2
    assert "runs.csv is not a file" in capsys.readouterr().err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["app", "--port", str(taken.getsockname()[1])]) == 2
    assert "Choose another --port" in capsys.readouterr().err
