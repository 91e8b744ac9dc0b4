import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftlens import InputError
from shiftlens.table.numbers import decimals, read_by_group, read_number, read_numbers, whole_numbers

TYPED = {
    "count": {"2,000": 2000, "1.400": 1400, "1 400": 1400, "1,234,567": 1234567, "1e3": 1000, "12.0": 12},
    "number": {"2,000": 2000, "0,5": 0.5, "1,525.1": 1525.1, "1.525,1": 1525.1, "1.125": 1.125, "−2": -2},
    "proportion": {"0.8": 0.8, "80": 0.8, "80 %": 0.8, "0,8": 0.8, "1": 1, "1%": 0.01, "82,125": 0.82125},
}


@pytest.mark.parametrize("kind", TYPED)
def test_typed_values(kind):
    assert {text: read_number(text, "It", kind) for text in TYPED[kind]} == TYPED[kind]


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        ("count", ["1.4", "-3", "", "12,34", "many", "5%", "nan"]),
        ("number", ["1.400", "1,125", "1,2,3", "1.2.3", "#DIV/0!"]),
        ("proportion", ["101", "-0.1", "inf"]),
    ],
)
def test_typed_values_that_are_refused_by_name(kind, texts):
    for text in texts:
        with pytest.raises(InputError, match=r"^Budget"):
            read_number(text, "Budget", kind)


def test_lists_and_names():
    assert read_numbers("1.400, 2,inf", "cost") == [1.4, 2, np.inf]
    assert read_numbers("3,498; 184; 1.057", "have", "count") == [3498, 184, 1057]
    assert read_by_group("<=50K=2,000,0=0,5; dog, small / in=3", "cost") == {
        "<=50K": 2000,
        "0": 0.5,
        "dog, small / in": 3,
    }
    assert read_by_group("00=5,01=6,1_0=7,11=8", "have", "count") == {"00": 5, "01": 6, "1_0": 7, "11": 8}
    with pytest.raises(InputError, match="each name once"):
        read_by_group("dog=1,dog=2", "cost")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 10**9), min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,", "'."]))
def test_columns_agree_with_typed_values_in_every_locale(cents, marks):
    written = [f"{value / 100:,.2f}".translate(str.maketrans(",.", marks)) for value in cents]
    assert decimals(pd.Series(written)).tolist() == [value / 100 for value in cents]
    assert [read_number(text, "It") for text in written] == [value / 100 for value in cents]


def test_neighbours_decide_what_could_be_thousands():
    assert decimals(pd.Series(["1,525", "1,525.1"])).tolist() == [1525, 1525.1]
    assert decimals(pd.Series(["1,525", "0,5"])).tolist() == [1.525, 0.5]
    assert decimals(pd.Series(["1.525", "7"])).tolist() == [1.525, 7]
    assert decimals(pd.Series(["1.525", "7"]), marks=",").tolist() == [1525, 7]
    assert whole_numbers(pd.Series(["1.525", "7"])).tolist() == [1525, 7]
    with pytest.raises(InputError, match="thousands or decimals"):
        decimals(pd.Series(["1,525", "7"]))
