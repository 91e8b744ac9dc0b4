import numpy as np
import pytest
from scipy.special import logit, ndtr, ndtri

import shiftlens as sl
from shiftlens.separability.published_mixes import BENCHMARKS, presets


def test_waterbirds_reproduces_its_published_figures():
    preset = presets()["Waterbirds"]
    assert preset.published == {"adjusted_accuracy": 0.822, "worst_group_accuracy": 0.598}
    assert preset.miss < 0.001
    assert (preset.classes, preset.attributes) == (("landbird", "waterbird"), ("land", "water"))


@pytest.mark.parametrize("name", BENCHMARKS)
def test_no_separabilities_come_much_closer_to_a_benchmark(name):
    preset = presets()[name]
    mix = sl.Mix(**{rate: preset.settings[rate] for rate in ("alpha_pos", "alpha_neg", "beta")})
    scan = sl.predict(mix, m1=np.geomspace(0.5, 5, 300)[:, None], m2=np.geomspace(0.01, 1000, 40))
    misses = [abs(getattr(scan, metric) - value) for metric, value in preset.published.items()]
    # The fit trusts AA more than WGA, which is the noisier, so it need not minimise the larger miss.
    assert preset.miss < 2.5 * np.maximum(*misses).min() + 0.001


def test_typical_shifts_are_fitted_to_two_mixes_and_predict_the_others():
    balanced, spurious, imbalanced = map(
        presets().get, ["Balanced", "Spurious correlation", "Class imbalance"]
    )
    assert max(balanced.miss, spurious.miss) < 0.001
    # Balanced data gives Φ(√m₁), and unequal classes only move the threshold.
    root_m1 = ndtri(balanced.published["adjusted_accuracy"])
    moved = logit(0.9) / (2 * root_m1)
    expected = (ndtr(root_m1 + moved) + ndtr(root_m1 - moved)) / 2
    assert imbalanced.theory["adjusted_accuracy"] == pytest.approx(expected, abs=0.001)
