import pytest

from shiftlens.learners import Workers


@pytest.mark.parametrize(
    ("seconds", "left", "is_worth"),
    [([0.25] * 17, 6, False), ([0.25] * 17, 20, True), ([0.25], 20, False), ([2.0], 9, True)],
)
def test_processes_start_only_if_the_work_that_is_left_pays_for_them(seconds, left, is_worth):
    workers = Workers(None, None)
    workers._size, workers._seconds = 2, seconds
    assert workers._is_worth_processes(left) == is_worth
