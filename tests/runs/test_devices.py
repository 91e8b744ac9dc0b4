import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from shiftlens.errors import InputError
from shiftlens.runs import records, run_sweep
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


def test_a_gpu_that_was_asked_for_and_not_used_is_not_recorded(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=SimpleNamespace(is_initialized=bool)))
    assert records.environment("cuda:3")["device"] == "cpu"


def test_an_absent_device_is_refused_before_any_run(tmp_path):
    with pytest.raises(InputError, match="'cuda:99' is not available"):
        run_sweep([{"encoder": "small_cnn", "n": 100}], tmp_path, device="cuda:99")
