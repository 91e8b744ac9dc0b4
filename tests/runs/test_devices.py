import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from shiftlens.runs import records
from shiftlens.runs.workers import claimed_gpu


def test_workers_on_one_machine_spread_over_its_gpus(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with ExitStack() as running:
        taken = [running.enter_context(claimed_gpu(["4", "7"]))["CUDA_VISIBLE_DEVICES"] for _ in range(3)]
        assert taken == ["4", "7", "4"]
    with claimed_gpu(["4", "7"]) as variables:
        assert variables == {"CUDA_VISIBLE_DEVICES": "4"}


@pytest.mark.parametrize(("device", "name"), [("auto", "first"), (None, "first"), ("cuda:1", "second")])
def test_the_record_names_the_gpu(monkeypatch, device, name):
    names = {None: "first", "cuda:1": "second"}  # like torch, it knows no device called auto
    cuda = SimpleNamespace(is_initialized=lambda: True, get_device_name=names.__getitem__)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    assert records.environment(device)["device"] == name
