"""The notebooks on a reader's own data and runs. Their cells run in this process, which spares a kernel."""

import nbformat
import numpy as np
import pandas as pd
import pytest

import shiftlens as sl
from shiftlens import bundled, table

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning")]

OURS = {"data": "people.csv", "label": "answer", "attribute": "region", "settings": {"runs": 8, "workers": 1}}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_all(name, **parameters):
    variables = {}
    for cell in nbformat.read(bundled.NOTEBOOKS / f"{name}.ipynb", 4).cells:
        tags = cell.metadata.get("tags", [])
        if cell.cell_type == "code" and "recorded" not in tags:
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
