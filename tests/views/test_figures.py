import holoviews as hv
import numpy as np
import pytest
from scipy.special import ndtr

import shiftlens as sl
from shiftlens.groups import ATTRIBUTE_SIGN, LABEL_SIGN
from shiftlens.theory.against_balanced import with_sample, with_second_attribute, with_unlimited_data
from shiftlens.views.boundary import boundary, move_boundary
from shiftlens.views.curves import against_separability
from shiftlens.views.rotatable import rotatable_simplex
from shiftlens.views.simplex import SCALES, simplex

MIX = sl.Mix.from_counts([3498, 184, 56, 1057])
SCALE = SCALES["adjusted_accuracy"]


def test_the_line_drawn_is_the_one_that_gives_the_accuracies():
    outcome = with_unlimited_data(MIX, m1=2, m2=5)
    line = boundary(MIX.shares, m1=2, m2=5, rule=outcome.rule).Curve.I.array()
    start, along = line[0], line[-1] - line[0]
    towards_class_1 = np.array([along[1], -along[0]]) / np.linalg.norm(along)
    centres = np.stack([LABEL_SIGN * 2**0.5, ATTRIBUTE_SIGN * 5**0.5], axis=-1)
    assert ndtr(LABEL_SIGN * ((centres - start) @ towards_class_1)) == pytest.approx(outcome.group_accuracy)


def test_a_moved_boundary_equals_one_drawn_afresh():
    new = {"m1": 0.3, "m2": 40, "rule": (0.5, 3, -1)}
    moved = hv.render(boundary(np.full(4, 0.25), m1=1, m2=1, rule=(1, 0, 0)))
    move_boundary(moved, np.array([0.5, 0, 0.1, 0.4]), **new)
    fresh = hv.render(boundary(np.array([0.5, 0, 0.1, 0.4]), **new))
    assert (moved.x_range.end, moved.y_range.end) == (fresh.x_range.end, fresh.y_range.end)
    for ours, theirs in zip(moved.renderers, fresh.renderers, strict=True):
        for column, values in theirs.data_source.data.items():
            drawn = np.array(ours.data_source.data[column])
            assert drawn.ndim == np.ndim(values)
            assert set(drawn.ravel()) == set(np.ravel(values))  # an outline may run either way round


def test_a_huge_sample_does_what_unlimited_data_does_when_the_attribute_is_independent():
    mix = sl.Mix.typical("class_imbalance", 0.9)
    sample, unlimited = with_sample(mix, m1=2, m2=4, n=1e7, d=10, l2=1), with_unlimited_data(mix, m1=2, m2=4)
    assert sample.group_accuracy == pytest.approx(unlimited.group_accuracy, abs=1e-3)
    assert sample.balanced_accuracy == pytest.approx(ndtr(2**0.5), abs=1e-3)


def test_a_balanced_second_attribute_changes_nothing():
    one = with_unlimited_data(MIX, m1=2, m2=4)
    two = with_second_attribute(MIX, m1=2, m2=4, alpha_pos_2=0.5, alpha_neg_2=0.5, m3=9)
    assert two.group_accuracy == pytest.approx(np.repeat(one.group_accuracy, 2), abs=1e-5)
    assert two.rule == pytest.approx(one.rule, abs=1e-4)


@pytest.mark.parametrize(
    ("cut", "beta", "top"), [(False, 0.35, 0.9), (True, 0.35, 0.3), (True, 0.3, 0.3), (True, 0.01, 0.1)]
)
def test_each_point_of_the_rotatable_simplex_has_its_own_mixs_colour(cut, beta, top):
    grid = sl.landscape(m1=2, m2=5, steps=10)
    here = sl.Mix(alpha_pos=0.9, alpha_neg=0.7, beta=beta)
    figure = rotatable_simplex(grid.mix, grid.adjusted_accuracy, scale=SCALE, here=here, cut=cut)
    solid, dot = figure["data"][0], figure["layout"]["scene"]["annotations"][-1]
    mixes = sl.Mix(**dict(zip(("alpha_pos", "alpha_neg", "beta"), solid["customdata"].T, strict=True)))
    assert solid["intensity"] == pytest.approx(sl.predict(mixes, m1=2, m2=5).adjusted_accuracy, abs=1e-5)
    assert solid["z"] == pytest.approx(2 * mixes.beta - 1, abs=1e-6)
    assert mixes.beta.max() == pytest.approx(top)
    assert dot["z"] == pytest.approx(2 * beta - 1)


def test_the_still_simplex_draws_the_nearer_of_two_points_that_overlap():
    """The edge 00–11 passes in front of the edge 01–10."""
    zeta = np.linspace(0.01, 0.99, 400)
    front, back = (sl.Mix(alpha_pos=alpha, alpha_neg=alpha, beta=zeta) for alpha in (1, 0))
    mix = sl.Mix.from_counts(np.vstack([front.shares, back.shares]))
    dots = simplex(mix, np.repeat([1.0, 0.0], 400), scale=SCALE).Points.I.array()
    first, second = dots[dots[:, 2] == 1, :2], dots[dots[:, 2] == 0, :2]
    i, j = np.unravel_index(
        np.linalg.norm(first[:, None] - second, axis=-1).argmin(), (len(first), len(second))
    )
    assert np.flatnonzero(dots[:, 2] == 1)[i] > np.flatnonzero(dots[:, 2] == 0)[j]


def test_the_dot_on_a_separability_curve_is_the_given_setting():
    dot = against_separability(MIX, "m2", m1=2, m2=3.3, metric="worst_group_accuracy").Scatter.I.array()
    assert dot.tolist() == [[3.3, pytest.approx(sl.predict(MIX, m1=2, m2=3.3).worst_group_accuracy)]]
