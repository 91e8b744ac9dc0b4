"""The checks that every registered dataset passes."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from shiftlens.datasets import (
    TEST,
    TRAIN,
    VALIDATION,
    Dataset,
    DataSettings,
    Features,
    Texts,
    load,
    training_rows,
)
from shiftlens.datasets.registry import LOADERS
from shiftlens.errors import InputError

OURS = {name for name, loader in LOADERS.items() if loader.__module__.startswith("shiftlens")}
NAMES = sorted(OURS)
NOT_BUNDLED = [name for name in NAMES if not name.startswith("mnist")]


@pytest.mark.parametrize("name", NAMES)
def test_shapes_splits_and_repeatability(name, settings_for):
    data, again = load(settings_for(name)), load(settings_for(name))
    rows = data.rows(TEST)[:3]
    if isinstance(data.inputs, Features):
        batch = data.inputs.values[rows]
        assert (batch.dtype, batch.shape) == (np.float32, (3, data.inputs.values.shape[1]))
    elif isinstance(data.inputs, Texts):
        assert all(isinstance(text, str) for text in data.inputs.first)
    else:
        batch = data.inputs.pixels(8)[rows]
        assert (batch.dtype, batch.shape) == (np.uint8, (3, 8, 8, 3))
    assert len(data.rows(TRAIN)) + len(data.rows(VALIDATION)) + len(data.rows(TEST)) == len(data.inputs)
    assert len(set(data.y[data.rows(TRAIN)])) > 1
    assert data.fingerprint == again.fingerprint


@pytest.mark.parametrize("name", [name for name in NAMES if name != "cxr"])
def test_resampling_gives_the_counts_from_the_training_split_alone(name, settings_for):
    data = load(settings_for(name))
    available = data.group_counts(data.rows(TRAIN))
    counts = np.minimum(available, 2 + np.arange(len(available)) % 3)
    settings = settings_for(name, counts=counts.tolist())
    rows = training_rows(data, settings, 0)
    assert data.group_counts(np.unique(rows)).tolist() == counts.tolist()
    assert len(rows) == counts.sum()
    assert (data.split[rows] == TRAIN).all()
    assert rows.tolist() == training_rows(load(settings), settings, 0).tolist()
    assert set(rows) != set(training_rows(data, settings, 1))
    assert set(rows) < set(
        training_rows(data, settings_for(name, counts=(counts + (counts > 0)).tolist()), 0)
    )


@pytest.mark.parametrize("name", NOT_BUNDLED)
def test_a_missing_dataset_says_what_to_do(name, tmp_path, monkeypatch):
    monkeypatch.delenv("SHIFTLENS_DATA", raising=False)
    own = name.endswith(("_table", "_folder")) or name == "embeddings"
    for path in (None, tmp_path, tmp_path / "nowhere"):
        with pytest.raises(InputError, match="path" if own else "http"):
            load(DataSettings(dataset=name, data_path=path))


def test_moving_the_data_keeps_its_fingerprint(settings_for, data_folder, tmp_path, monkeypatch):
    before = [load(settings_for(name)).fingerprint for name in NOT_BUNDLED]
    moved = shutil.copytree(data_folder, tmp_path / "moved", copy_function=shutil.copy)
    monkeypatch.setenv("SHIFTLENS_DATA", str(moved))
    for name, fingerprint in zip(NOT_BUNDLED, before, strict=True):
        path = settings_for(name).data_path
        settings = settings_for(name, data_path=path and path.replace(str(data_folder), str(moved)))
        assert load(settings).fingerprint == fingerprint


def test_a_dataset_from_another_module_loads_without_torch(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\nfrom shiftlens.datasets import Dataset, Features\n"
        "def toy(settings):\n"
        "    return Dataset('toy', Features(np.eye(3)), [0, 1, 1], [0, 0, 1], [0, 0, 2], 'ab', 'cd')"
    )
    code = (
        "import sys; from shiftlens.datasets import *\n"
        "print(load(DataSettings(dataset='mine:toy')).group, 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output.strip() == "[0 2 3] False"


def test_a_dataset_from_outside_must_have_the_right_types(monkeypatch):
    codes = np.arange(4) % 2
    monkeypatch.setitem(LOADERS, "arrays", lambda settings: (np.eye(4), codes, codes))
    with pytest.raises(InputError, match="arrays must return a Dataset"):
        load(DataSettings(dataset="arrays"))
    with pytest.raises(InputError, match="in Features"):
        Dataset("bare", np.eye(4), codes, codes, codes, ("p", "q"), ("r", "s"))
