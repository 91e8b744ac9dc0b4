"""The notebooks on a reader's own data and runs. Their cells run in this process, which spares a kernel."""

import re

import nbformat
import numpy as np
import pandas as pd
import pytest

import shiftlens as sl
from shiftlens import bundled, datasets, table
from shiftlens.pilot.state import SavedPlan

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning")]

OURS = {"data": "people.csv", "label": "answer", "attribute": "region", "settings": {"runs": 8, "workers": 1}}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_all(name, times=1, **parameters):
    variables = {}
    for cell in nbformat.read(bundled.NOTEBOOKS / f"{name}.ipynb", 4).cells:
        tags = cell.metadata.get("tags", [])
        if cell.cell_type == "code" and "recorded" not in tags:
            for _ in range(times):
                exec(cell.source, variables)
            variables |= parameters if "parameters" in tags else {}
    return variables


def people(counts=(900, 100, 100, 900), seed=0):
    y, a = np.divmod(np.repeat(range(4), counts), 2)
    signal, cue = np.random.default_rng(seed).normal([2 * y, 3 * a])
    names = {"answer": np.array(["no", "yes"])[y], "region": np.array(["north", "south"])[a]}
    return pd.DataFrame({"signal": signal, "cue": cue} | names)


def test_the_example_leaves_room_for_ones_own_data_and_a_check_outlasts_a_second_run(capsys):
    run_all("your_data", slices=False, fix=False, settings={"runs": 4, "largest": 200, "workers": 1})
    people().to_csv("people.csv", index=False)
    first = run_all("your_data", **OURS)
    assert len(first["weak"]) and first["fixed"].table["after"].min() > first["fixed"].table["before"].min()
    assert "scored_after" in first["pilot"].runs

    pd.concat([people(), people((0, 150, 150, 0), seed=1)]).to_csv("people.csv", index=False)
    grown = OURS | {"slices": False}
    verdict = str(run_all("your_data", **grown)["pilot"].check)
    capsys.readouterr()
    again = run_all("your_data", **grown)
    assert again["check"]["summary"] == verdict
    assert "no saved plan" not in capsys.readouterr().out


def test_a_folder_of_photos_goes_from_the_gallery_to_a_plan_for_its_groups(tmp_path):
    settings = {"encoders": "pixels", "image_size": 12, "runs": 4, "workers": 1}
    ours = {"data": str(datasets.tinted_digits("digits")), "settings": settings}
    first = run_all("your_data", **ours)
    assert (first["found"].tags, first["plan"].groups.shape) == (None, (2, 1))
    assert (tmp_path / "out" / "pilot" / "shortcut.html").exists()
    tagged = run_all("your_data", **ours, tags=str(bundled.DATA / "mnist" / "tags.csv"))
    assert (tagged["found"].tags.confirmed, tagged["plan"].groups.attributes) == (True, ("blue", "sand"))
    assert tagged["plan"].free["worst_group_accuracy"] == tagged["fixed"].summary.loc["wga", "after"] > 0.75


def test_a_second_run_says_what_becomes_of_the_sheet_and_the_saved_plan(capsys):
    rows = people()
    rows.loc[:4, "region"] = None
    rows.to_csv("people.csv", index=False)
    people((30,) * 4, seed=1)[["signal", "cue"]].to_csv("pool.csv", index=False)

    def run(**question):
        """What it prints, and the rows that it asks for of each sheet."""
        found = run_all("your_data", **OURS, slices=False, pool="pool.csv", **question)
        printed = capsys.readouterr()
        assert printed.err.count("5 rows have no region") == 1
        return found, printed.out, list(map(int, re.findall(r"Label the first (\d+) rows", printed.out)))

    first, printed, asked = run(budget=40)
    assert asked == [40]
    assert "replaces the saved" not in printed
    assert run(budget=200)[2] == [40, 80]  # which is all of the pool
    assert run(budget=50)[2] == [40, 10]
    assert sorted(len(pd.read_excel(sheet)) for sheet in first["out"].glob("*.xlsx")) == [40, 80]

    saved = SavedPlan.of(first["out"]).summary
    _, printed, asked = run(budget=None, target=0.5)  # which is met
    assert asked == []
    assert f"It replaces the saved one, which was: {saved}" in printed


def test_notebook_9_tells_a_pilots_fix_from_its_model_and_repeats_its_notes(capsys):
    ours = {"label": "answer", "attribute": "region", "runs": 6, "workers": 1, "progress": False}
    pilot = sl.run_pilot(people((900, 60, 60, 900)), "pilot", **ours)
    found = run_all("09_planning", runs_path="pilot", budget=100)
    plan, shown = pilot.plan(100), found["forecast"]["WGA"]
    assert plan.before.worst_group_accuracy < plan.free.worst_group_accuracy
    assert shown["today"] == pytest.approx(plan.before.worst_group_accuracy)
    assert shown["today, with the fix"] == pytest.approx(plan.free.worst_group_accuracy)
    assert pilot.notes[0] in capsys.readouterr().out

    sl.write_runs(pilot.runs.drop(columns="assessment"), "plain.csv")
    assert run_all("09_planning", times=2, runs_path="plain.csv", budget=100)["plan"].have.sum() > 1000


def test_notebook_9_plans_from_all_of_a_pilots_data_and_10_draws_every_rival():
    sl.run_pilot(people(), "pilot", label="answer", attribute="region", runs=16, workers=1, progress=False)
    assert run_all("09_planning", runs_path="pilot", budget=100)["plan"].have.tolist() == [900, 100, 100, 900]
    found = run_all("10_forecast_validation", runs_path="pilot")
    figure = found["forecast_against_measured"](found["worst"].assign(mine=0.5), [*found["rivals"], "mine"])
    assert {layer.label for layer in figure} >= {"Regression", "Power law", "Rolf", "mine"}


def test_notebook_10_says_why_runs_of_one_size_cannot_test_a_forecast():
    counts = [[400, 100, 100, 400], [250] * 4]
    runs = pd.DataFrame(counts, columns=table.COUNTS).assign(**dict.fromkeys(table.ACCURACIES, 0.8))
    sl.write_runs(runs, "runs.csv")
    with pytest.raises(sl.InputError, match="These 2 runs have 1,000 to 1,000 samples"):
        run_all("10_forecast_validation", runs_path="runs.csv")
