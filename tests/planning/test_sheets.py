"""Counts, prices and availability in sheets with a row a group."""

import pandas as pd
import pytest
from simulated_groups import ANIMALS, HAVE, pilot

import shiftlens as sl
from shiftlens import table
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


def test_counts_are_matched_by_name():
    text = "Run;Label;Attribute;N;Weight\nb;dog;out;1.400;0,5\nb;cat;in;1;\nb;dog;in;3;\nb;cat;out;2;2\n"
    text += "a;cat;in;5;\na;cat;out;6;\na;dog;in;7;\na;dog;out;8;\n"
    sets = table.read_counts(text.encode(), groups=PETS)
    assert sets[PETS.columns("n")].to_numpy().tolist() == [[1, 2, 3, 1400], [5, 6, 7, 8]]
    assert sets[PETS.columns("weight")].to_numpy().tolist() == [[1, 2, 1, 0.5], [1, 1, 1, 1]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [("cat,in,1\n", "no number for cat / out"), ("cat,in,1\ncat,in,2\n", "twice"), ("owl,in,1\n", "owl")],
)
def test_counts_need_each_group_once(rows, message):
    with pytest.raises(InputError, match=message):
        table.read_counts(f"label,attribute,n\n{rows}".encode(), groups=PETS)


@pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning")
def test_a_forecast_takes_a_row_a_group():
    model = sl.calibrate(pilot(), backtest=False)
    rows = pd.DataFrame(ANIMALS.pairs, columns=["label", "attribute"]).assign(n=HAVE)
    pd.testing.assert_frame_equal(model.forecast(rows[::-1]), model.forecast(HAVE))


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
