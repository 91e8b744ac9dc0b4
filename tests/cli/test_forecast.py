import json
from pathlib import Path

import pandas as pd
import pytest
from simulated_runs import pilot

from shiftlens import table
from shiftlens.cli import main


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    path = tmp_path_factory.mktemp("forecast") / "runs.csv"
    good = pilot([100, 400] * 3)
    poor = good.assign(**0.5 + 0.6 * (good[table.ACCURACIES] - 0.5))
    pd.concat([good.assign(encoder="good"), poor.assign(encoder="poor")]).to_csv(path, index=False)
    return str(path)


def test_forecast_by_encoder_at_a_table_of_counts(runs, tmp_path, capsys):
    at = tmp_path / "at.csv"
    at.write_text("N_00;N_01;N_10;N_11\r\n500;500;500;500\r\n900;50;50;900\r\n")
    assert main(["forecast", runs, "--at", str(at), "--by", "encoder", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert [(row["encoder"], row["n_01"]) for row in rows] == [
        ("good", 500),
        ("good", 50),
        ("poor", 500),
        ("poor", 50),
    ]
    assert rows[0]["adjusted_accuracy_low"] > rows[2]["adjusted_accuracy"]
    assert rows[0]["worst_group_accuracy"] > rows[1]["worst_group_accuracy"]
    assert rows[0]["backtest"]["tested_runs"] == 3


def test_forecast_prints_its_backtest_and_warns_on_standard_error(runs, capsys):
    assert main(["forecast", runs, "--where", "encoder=good", "--counts", "9000,500,500,9000"]) == 0
    out, err = capsys.readouterr()
    assert "Back-test" in out
    assert err.count("times the largest run") == 1


def test_plan_as_json(runs, capsys):
    question = (
        "--have 600,40,15,200 --budget 300 --cost 1,1,5,1 --available inf,inf,20,inf --metric aa --json"
    )
    assert main(["plan", runs, "--where", "encoder=good", *question.split()]) == 0
    plan = json.loads(capsys.readouterr().out)
    assert 18 <= plan["add"][2] <= 20
    assert plan["spend"] == sum(plan["add"]) + 4 * plan["add"][2] <= 300
    assert plan["adjusted_accuracy"] == pytest.approx(plan["before"]["adjusted_accuracy"] + plan["paid_gain"])


def test_plan_from_a_pool_in_words(runs, capsys):
    question = "--have 600,40,15,200 --target 70% --pool web:0.1:0.2,0.3,0.3,0.2"
    assert main(["plan", runs, "--where", "encoder=good", *question.split()]) == 0
    out = capsys.readouterr().out
    assert "items from web" in out
    assert "chance of meeting the target" in out


def test_mixed_settings_name_the_column(runs, capsys):
    assert main(["forecast", runs, "--counts", "5,5,5,5"]) == 2
    assert "--by encoder" in capsys.readouterr().err


def test_each_dataset_of_a_long_table_has_its_own_groups(capsys):
    file = Path(__file__).parents[1] / "app" / "two_datasets.csv"
    assert main(["forecast", str(file), "--where", "dataset=pets", "--counts", "9,9,9,9", "--json"]) == 0
    [row] = json.loads(capsys.readouterr().out)
    assert [name for name in row if name.startswith("n_")] == ["n_00", "n_01", "n_10", "n_11"]
