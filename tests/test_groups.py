import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shiftlens as sl
from shiftlens.groups import SHIFTS, Groups, accuracy_by_group

WATERBIRDS = {"00": 3498, "01": 184, "10": 56, "11": 1057}
BACKWARDS = dict(reversed(WATERBIRDS.items()))


@pytest.mark.parametrize("counts", [list(WATERBIRDS.values()), BACKWARDS, pd.Series(BACKWARDS)])
def test_counts_in_any_form(counts):
    mix = sl.Mix.from_counts(counts)
    assert (mix.alpha_pos, mix.alpha_neg, mix.beta) == pytest.approx((1057 / 1113, 3498 / 3682, 1113 / 4795))


@given(st.lists(st.integers(0, 10**6), min_size=4, max_size=4).filter(lambda n: sum(n[:2]) and sum(n[2:])))
def test_counts_survive_the_round_trip(counts):
    assert sl.Mix.from_counts(counts).counts(sum(counts)).tolist() == counts


def test_whole_counts_add_up_and_stay_near_their_shares():
    mix = sl.Mix.grid(9)
    assert (mix.counts(101).sum(axis=-1) == 101).all()
    assert np.abs(mix.counts(101) - 101 * mix.shares).max() < 1


@pytest.mark.parametrize(("shift", "majority"), [*zip(SHIFTS, ([2, 3], [0, 3], [1, 3]), strict=True)])
def test_a_typical_shift_is_that_shift_alone(shift, majority):
    mix = sl.Mix.typical(shift, zeta=0.9)
    assert mix.shares[majority] == pytest.approx([0.45, 0.45])
    assert mix.shifts == {name: 0.8 if name == shift else 0 for name in SHIFTS}


def test_the_papers_test_for_correlation_can_fire_without_dependence():
    mix = sl.Mix(alpha_pos=0.9, alpha_neg=0.1, beta=0.9)
    assert mix.shifts["spurious_correlation"] == pytest.approx(0.64)
    assert mix.dependence == pytest.approx(0)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: sl.Mix(alpha_pos=1.2, alpha_neg=0.5, beta=0.5), "alpha_pos must be from 0 to 1; got 1.2"),
        (lambda: sl.Mix(alpha_pos=0.5, alpha_neg=[0.5, np.nan], beta=0.5), "alpha_neg .* got nan"),
        (lambda: sl.Mix(alpha_pos=0.5, alpha_neg=0.5, beta=1), "class is empty"),
        (lambda: sl.Mix.from_counts([5, 5, 0, 0]), "Class 1 is empty"),
        (lambda: sl.Mix.from_counts([5, 5, 5]), "four numbers"),
        (lambda: sl.Mix.from_counts({"00": 1}), "no number for group 01"),
        (lambda: sl.Mix.typical("spurious", 0.9), "spurious_correlation"),
    ],
)
def test_bad_mixes_name_their_cause(build, cause):
    with pytest.raises(sl.InputError, match=cause):
        build()


def test_an_empty_group_is_nan_and_left_out():
    scores = accuracy_by_group([1, 0, 1, 1, 1, 0], [0, 0, 1, 3, 3, -1])
    np.testing.assert_array_equal(scores.accuracy, [0.5, 1, np.nan, 1])
    assert (scores.worst, scores.adjusted, scores.count.tolist()) == (0.5, pytest.approx(5 / 6), [2, 1, 0, 2])
    assert scores.weighted([1, 0, 0, 3]) == 0.875
    assert np.isnan(scores.weighted([1, 1, 1, 1]))


def test_names_get_a_separator_once_a_label_can_reach_ten():
    assert (Groups.numbered(10, 2).codes[-1], Groups.numbered(13, 4).codes[-1]) == ("91", "12_3")
