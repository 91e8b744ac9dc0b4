import numpy as np
import pytest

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


def test_typical_shifts_follow_the_check_on_table_1():
    preset = presets()["Class imbalance"]
    assert (preset.settings["m1"], preset.settings["m2"]) == pytest.approx((2.87, 4.3), abs=0.05)
    assert preset.published == {"adjusted_accuracy": 0.907}
    assert preset.theory["adjusted_accuracy"] == pytest.approx(0.921, abs=0.001)
