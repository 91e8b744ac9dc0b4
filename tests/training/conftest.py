import numpy as np
import pytest
import torch
from PIL import Image

from shiftlens.datasets import Dataset, Features, ImageFiles, Texts
from shiftlens.training import classifier


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return request.param


def labelled(inputs, counts):
    """A dataset whose three splits have these group counts. `inputs` makes its inputs from y and a."""
    counts = np.array(counts)
    split, group = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), 4)
    y, a = np.divmod(group, 2)
    return Dataset("toy", inputs(y, a), y, a, split, ("no", "yes"), ("off", "on"))


@pytest.fixture(scope="session")
def vectors():
    """The attribute is twice as easy to see as the label, and agrees with it in 90% of training rows."""

    def inputs(y, a):
        values = np.random.default_rng(0).normal(size=(len(y), 6))
        values[:, :2] += np.stack([2 * y, 4 * a], axis=1)
        return Features(values.astype(np.float32))

    return labelled(inputs, [[360, 40, 20, 180], [50] * 4, [400] * 4])


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")

    def inputs(y, a):
        noise = np.random.default_rng(0).integers(100, size=(len(y), 20, 24, 3))
        for row, colour in enumerate(np.stack([y, a, 0 * y], axis=1)):
            Image.fromarray((noise[row] + 150 * colour).astype(np.uint8)).save(root / f"{row}.png")
        return ImageFiles(root, [f"{row}.png" for row in range(len(y))])

    return labelled(inputs, [[6, 2, 2, 6], [2] * 4, [2] * 4])


@pytest.fixture(scope="session")
def sentences():
    def inputs(y, a):
        first = ["the " * (row % 7) + ("bad", "good")[label] for row, label in enumerate(y)]
        return Texts(first, [("film", "no film")[value] for value in a])

    return labelled(inputs, [[12, 4, 4, 12], [3] * 4, [3] * 4])


@pytest.fixture
def encoded(monkeypatch, tmp_path):
    """The number of samples in each call of an encoder. The cache starts empty."""
    monkeypatch.setenv("SHIFTLENS_CACHE", str(tmp_path / "cache"))
    sizes, save = [], classifier.save_frozen_features

    def counted(dataset, *rest):
        sizes.append(len(dataset.y))
        save(dataset, *rest)

    monkeypatch.setattr(classifier, "save_frozen_features", counted)
    return sizes
