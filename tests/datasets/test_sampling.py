"""Settings, splits and resampling."""

from dataclasses import replace

import numpy as np
import pytest

from shiftlens.datasets import (
    TEST,
    TRAIN,
    UNUSED,
    VALIDATION,
    Dataset,
    DataSettings,
    Features,
    load,
    training_rows,
)
from shiftlens.datasets.splits import arrange_splits, default_split, hold_out
from shiftlens.errors import InputError

GROUP = np.repeat(np.arange(4), [1000, 100, 50, 400])
DATA = Dataset(
    "toy",
    Features(np.zeros((1550, 1))),
    GROUP // 2,
    GROUP % 2,
    default_split(GROUP // 2, GROUP % 2),
    ("n", "p"),
    ("u", "v"),
)


def drawn(**settings):
    return training_rows(DATA, DataSettings(**settings), 0)


def test_the_default_split_divides_every_group():
    assert DATA.group_counts(DATA.rows(TRAIN)).tolist() == [600, 60, 30, 240]
    assert DATA.group_counts(DATA.rows(TEST)).tolist() == [200, 20, 10, 80]


@pytest.mark.parametrize(
    ("settings", "counts"),
    [
        ({}, [600, 60, 30, 240]),
        ({"n": 93}, [60, 6, 3, 24]),
        ({"shift": "spurious_correlation", "zeta": 0.9, "n": 200}, [90, 10, 10, 90]),
        ({"shift": "under_representation", "zeta": 0.75}, [20, 60, 20, 60]),
        ({"alpha_pos": 1, "alpha_neg": 0.8, "beta": 0.25, "n": 100}, [60, 15, 0, 25]),
    ],
)
def test_every_form_of_mix(settings, counts):
    rows = drawn(**settings)
    assert DATA.group_counts(rows).tolist() == counts
    assert len(set(rows)) == len(rows)


def test_repeats_use_the_whole_group_evenly():
    rows = drawn(counts=[10, 10, 100, 10], repeats=True)
    assert DATA.group_counts(np.unique(rows)).tolist() == [10, 10, 30, 10]
    assert set(np.unique(rows[DATA.group[rows] == 2], return_counts=True)[1]) == {3, 4}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"counts": [1, 1, 31, 1]}, "In toy, p / u has 30 training samples, not 31"),
        ({"counts": [1, 1, 1]}, "needs 4 numbers"),
        ({"counts": [5, 5, 0, 0]}, "fewer than two classes"),
        ({"counts": [1, 1, 1, 1], "n": 5}, "add up to 4"),
        ({"counts": [1, 1, 1, 1], "zeta": 0.5}, "one way"),
        ({"zeta": 0.5}, "also needs shift"),
        ({"shift": "drift", "zeta": 0.5}, "Unknown shift"),
        ({"n": 931}, "has 930 training samples"),
        ({"n": 1}, "fewer than two classes"),
        ({"n": 10**9, "repeats": True}, "at most"),
        ({"evaluate_on": "fold", "fold": 5}, "below folds"),
    ],
)
def test_mistakes_name_their_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        drawn(**settings)


@pytest.mark.parametrize(
    ("name", "message"), [("waterbird", "choose from"), ("no_such:loader", "Cannot import")]
)
def test_an_unknown_dataset(name, message):
    with pytest.raises(ValueError, match=message):
        load(DataSettings(dataset=name))


def test_holding_out_pools_the_splits():
    data = hold_out(DATA, test=30, validation=5)
    counts = [data.group_counts(data.rows(split)).tolist() for split in (TRAIN, VALIDATION, TEST)]
    assert counts == [[965, 65, 15, 365], [5] * 4, [30] * 4]
    assert data.rows(TEST).tolist() == hold_out(DATA, test=30).rows(TEST).tolist()
    with pytest.raises(InputError, match="In toy, p / u has 50"):
        hold_out(DATA, test=50)


def test_validation_and_folds_leave_the_test_split_alone():
    on_validation = arrange_splits(DATA, DataSettings(evaluate_on="validation"))
    assert on_validation.rows(TEST).tolist() == DATA.rows(VALIDATION).tolist()
    folds = [arrange_splits(DATA, DataSettings(evaluate_on="fold", fold=i, folds=3)) for i in range(3)]
    assert sorted(np.concatenate([data.rows(TEST) for data in folds])) == DATA.rows(TRAIN).tolist()
    assert folds[1].group_counts(folds[1].rows(TEST)).tolist() == [200, 20, 10, 80]
    for data in (on_validation, *folds):
        assert (data.split[DATA.rows(TEST)] == UNUSED).all()


@pytest.mark.parametrize(
    "resplit",
    [lambda data: hold_out(data, 8, 4), lambda data: arrange_splits(data, DataSettings(evaluate_on="fold"))],
)
def test_a_unit_stays_in_one_split(resplit):
    unit = np.random.default_rng(0).integers(600, size=len(GROUP))
    data = replace(DATA, unit=unit, split=default_split(DATA.y, DATA.a, unit))
    data = resplit(data)
    units = [set(unit[data.rows(split)]) for split in (TRAIN, VALIDATION, TEST)]
    assert all(units)
    assert sum(map(len, units)) == len(set.union(*units))


def test_a_dataset_checks_its_codes():
    with pytest.raises(InputError, match="y must be a whole number from 0 to 1; got 2"):
        replace(DATA, y=DATA.y + 1)
    with pytest.raises(InputError, match="has 1550 inputs"):
        replace(DATA, a=DATA.a[1:])
