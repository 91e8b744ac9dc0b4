"""Counts, prices and availability in sheets with a row a group."""

import pandas as pd
import pytest
from simulated_groups import ANIMALS, HAVE, pilot

import shiftlens as sl
from shiftlens.cli import build_parser
from shiftlens.cli.forecast import by_group
from shiftlens.errors import InputError
from shiftlens.forecasting.selection import has_count_columns
from shiftlens.planning.sheet import read_offers

PEOPLE = sl.Groups(("low", "high"), ("Black / Female", "Black / Male", "White / Female", "White / Male"))
PETS = sl.Groups(("cat", "dog"), ("in", "out"))


def costs(tmp_path, text):
    (tmp_path / "offers.csv").write_text(text)
    return PEOPLE.numbers("cost", read_offers(tmp_path / "offers.csv", PEOPLE)["cost"], 1).tolist()


@pytest.mark.parametrize("titles", ["sex,income,race,cost", "Sex,label,Race,Cost"])
def test_offers_may_name_groups_under_the_users_own_titles(tmp_path, titles):
    assert costs(tmp_path, f"{titles}\nFemale,high,Black,8\n,,Black,3\n") == [3, 3, 1, 1, 8, 3, 1, 1]


def test_a_column_of_offers_that_is_not_used_is_named(tmp_path):
    with pytest.warns(UserWarning, match="column price of offers.csv is not used"):
        assert costs(tmp_path, "label,price,cost\nhigh,9,2\n") == [1, 1, 1, 1, 2, 2, 2, 2]


@pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning")
def test_a_forecast_refuses_a_row_a_group():
    model = sl.calibrate(pilot(), backtest=False)
    rows = pd.DataFrame(ANIMALS.pairs, columns=["label", "attribute"]).assign(n=HAVE)
    with pytest.raises(InputError, match="column n_00 is missing"):
        model.forecast(rows)


def test_a_name_is_not_taken_for_a_column_of_counts():
    synsets = sl.Groups(("n01440764", "n01443537"))
    assert not has_count_columns(synsets.names, synsets)
    assert has_count_columns(synsets.columns("n"), synsets)


def test_counts_by_name_are_not_unlimited():
    with pytest.raises(InputError, match="--have must be a finite number"):
        by_group("--have", {"cat": float("inf"), "dog": 5}, PETS)


@pytest.mark.parametrize(("text", "counts"), [("100.5,20", [100.5, 20]), ("1.400,20", [1400, 20])])
def test_counts_to_ask_about_need_not_be_whole(text, counts):
    assert build_parser().parse_args(["forecast", "runs.csv", "--counts", text]).counts == [counts]
    assert build_parser().parse_args(["plan", "runs.csv", "--budget", "1", "--have", text]).have == counts
