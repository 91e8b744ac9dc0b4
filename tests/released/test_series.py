"""The first release took any Series of four numbers as a list in group order."""

import numpy as np
import pandas as pd
import pytest

import shiftlens as sl
from shiftlens.groups import BINARY
from shiftlens.planning.offers import Offers

BIRDS = pd.MultiIndex.from_product([["landbird", "waterbird"], ["land", "water"]])


@pytest.mark.parametrize("index", [BINARY.columns("n"), BINARY.columns("add"), BIRDS, list("abcd")])
def test_a_series_of_four_is_in_group_order(index):
    series = pd.Series([1, 2, 3, 4], index)
    assert sl.Mix.from_counts(series).shares == pytest.approx([0.1, 0.2, 0.3, 0.4])
    offers = Offers.of(BINARY, np.ones(4), series, series, ())
    assert offers.cost.tolist() == offers.limit.tolist() == [1, 2, 3, 4]


def test_a_row_of_a_table_is_read_by_its_columns():
    groups = sl.Groups(("cat", "dog", "fox"))
    assert groups.numbers("have", pd.Series({"n_20": 3, "n_00": 1, "n_10": 2})).tolist() == [1, 2, 3]
