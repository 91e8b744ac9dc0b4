"""Our own learners: the probe on images, and networks."""

import numpy as np
import pytest
from PIL import Image
from sklearn.linear_model import LogisticRegression

import shiftlens as sl
from shiftlens import table
from shiftlens.datasets import images
from shiftlens.training import METHODS

PLUGIN = """
from shiftlens.training import register_method

@register_method("scaled")
def scaled(batch, options):
    return 2 * batch.losses.mean()
"""


@pytest.mark.parametrize("learner", [None, LogisticRegression()])
def test_only_the_images_that_are_used_are_read(tmp_path, monkeypatch, learner):
    random = np.random.default_rng(0)
    for number, (place, animal) in enumerate(np.ndindex(2, 2)):
        folder = tmp_path / "photos" / ("field", "house")[place] / ("cat", "dog")[animal]
        folder.mkdir(parents=True)
        for index in range(90):
            pixels = random.integers(100, size=(8, 8, 3)) + 120 * animal + (learner is None)
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}_{index}.png")
    read, render = set(), images.ImageFiles._render
    monkeypatch.setattr(
        images.ImageFiles,
        "_render",
        lambda self, row, side: read.add(self.names[row]) or render(self, row, side),
    )
    options = {"encoders": ["pixels"], "image_size": 8, "runs": 4, "largest": 24}
    pilot = sl.run_pilot(tmp_path / "photos", tmp_path / "out", learner=learner, **options)
    assert pilot.runs["worst_group_accuracy"].iloc[-1] == 1
    assert len(read) == pilot.groups["evaluation"].sum() + table.counts_of(pilot.runs).max(axis=0).sum() < 180


@pytest.mark.slow
def test_a_plug_in_method_trains_a_network_on_composed_images(tmp_path):
    (tmp_path / "scaled_loss.py").write_text(PLUGIN)
    settings = {"plugins": [str(tmp_path / "scaled_loss.py")], "method": "scaled", "epochs": 8, "workers": 1}
    try:
        pilot = sl.run_pilot(
            "mnist_concat", tmp_path / "out", encoders=["pixels"], runs=4, largest=400, **settings
        )
    finally:
        METHODS.pop("scaled")
    assert (pilot.sweep.finished, set(pilot.runs["weighting"])) == (4, {"resampling"})
    assert pilot.runs["adjusted_accuracy"].iloc[-1] > 0.8
