import gzip

import numpy as np
import pytest

from shiftlens.datasets import TEST, TRAIN, VALIDATION, DataSettings, load, training_rows
from shiftlens.datasets.mnist import DIGITS_FILE
from shiftlens.errors import InputError


@pytest.fixture(scope="module", params=["mnist_concat", "mnist_concat3"])
def data(request):
    return load(DataSettings(dataset=request.param))


def test_splits_share_no_digit_image(data):
    stacks = data.inputs
    used = [
        {stacks.digits[i].tobytes() for i in np.unique(stacks.parts[data.rows(s)])}
        for s in (TRAIN, VALIDATION, TEST)
    ]
    assert sum(map(len, used)) == len(set.union(*used))
    assert len(used[TEST]) == 3000
    assert len(set(data.group_counts(data.rows(TEST)))) == 1
    assert len(np.unique(stacks.parts, axis=0)) == len(stacks)


def test_the_digits_spell_the_group_from_the_top(data):
    with np.load(DIGITS_FILE) as stored:
        value = {
            image.tobytes(): bit for name, bit in (("threes", "0"), ("fives", "1")) for image in stored[name]
        }
    rows = np.arange(0, len(data.y), 97)
    stacks = data.inputs.pixels(None)[rows].reshape(len(rows), -1, 28, 28)
    assert [int("".join(value[d.tobytes()] for d in stack), 2) for stack in stacks] == data.group[
        rows
    ].tolist()


def test_small_draws_repeat_no_digit_image(data):
    counts = {4: [2000, 200, 50, 1500], 8: [360] * 8}[len(data.group_names)]
    for seed in range(3):
        parts = data.inputs.parts[training_rows(data, DataSettings(counts=counts), seed)]
        assert len(np.unique(parts)) == parts.size


@pytest.mark.parametrize(
    "mix",
    [
        {"alpha_pos": 0.98, "alpha_neg": 0.02, "beta": 0.98, "n": 10000},
        {"shift": "class_imbalance", "zeta": 0.999, "n": 20000},
    ],
)
def test_the_papers_extreme_mixes_need_no_repeats(mix):
    settings = DataSettings(**mix)
    assert len(set(training_rows(load(settings), settings, 0))) == mix["n"]


@pytest.mark.parametrize("resplit", [{"test_per_group": 10}, {"evaluate_on": "fold"}])
def test_new_splits_would_leak_digits_and_are_refused(resplit):
    with pytest.raises(InputError, match="would leak"):
        load(DataSettings(**resplit))


def test_the_bundled_digits_are_mnists(real_data):
    images, labels = (
        gzip.decompress((real_data / f"mnist/t10k-{kind}-ubyte.gz").read_bytes())
        for kind in ("images-idx3", "labels-idx1")
    )
    fives = b"".join(images[16 + 784 * i : 800 + 784 * i] for i, label in enumerate(labels[8:]) if label == 5)
    with np.load(DIGITS_FILE) as stored:
        assert stored["fives"][5421:].tobytes() == fives
