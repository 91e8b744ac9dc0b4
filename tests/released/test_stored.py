"""What release 3917336 stored opens, resumes and is diagnosed."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from safetensors import safe_open

import shiftlens as sl
from shiftlens.cli import main
from shiftlens.runs import read_records

ACCURACIES = ["acc_00", "acc_01", "acc_10", "acc_11"]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("3917336"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def by_id(folder):
    return sl.read_runs(folder).set_index("run_id").sort_index()


def erm_folder():
    return Path("sweep/runs", by_id("sweep").query("method == 'erm'").index[0])


def test_a_finished_sweep_has_nothing_to_do_and_loses_nothing(capsys):
    before = by_id("sweep")
    assert main(["sweep", "sweep.yml", "--out", "sweep"]) == 0
    assert "0 finished, 4 skipped" in capsys.readouterr().out
    pd.testing.assert_frame_equal(by_id("sweep")[before.columns], before)


def test_an_interrupted_run_continues_from_its_checkpoint():
    before, folder = by_id("sweep"), erm_folder()
    (folder / "record.json").unlink()
    shutil.copy("after_one_epoch.safetensors", folder / "checkpoint.safetensors")
    assert main(["sweep", "sweep.yml", "--out", "sweep"]) == 0
    pd.testing.assert_frame_equal(by_id("sweep")[ACCURACIES], before[ACCURACIES])
    (record,) = (record for record in read_records("sweep") if record["settings"]["method"] == "erm")
    with safe_open("after_one_epoch.safetensors", "np") as checkpoint:
        assert record["curves"][0] == json.loads(checkpoint.metadata()["curves"])[0]


def test_a_pilot_resumes_with_the_same_runs():
    before, (record,) = by_id("pilot"), Path("pilot").glob("runs/*/record.json")
    written = record.read_bytes()
    assert main(["pilot", "embeddings.npz", "--out", "pilot", "--runs", "6", "--largest", "120"]) == 0
    pd.testing.assert_frame_equal(by_id("pilot")[ACCURACIES], before[ACCURACIES])
    assert list(Path("pilot").glob("runs/*/record.json")) == [record]
    assert record.read_bytes() == written


def test_a_pilot_keeps_its_runs_when_it_is_asked_for_more():
    before = by_id("pilot")
    pilot = sl.run_pilot("embeddings.npz", "pilot", runs=10, largest=120)
    assert (pilot.sweep.skipped, pilot.sweep.finished) == (6, 4)
    pd.testing.assert_frame_equal(by_id("pilot").loc[before.index, before.columns], before, check_dtype=False)
    assert pilot.plan(50).have.tolist() == pilot.groups["training"].tolist()
    assert sl.run_pilot("embeddings.npz", "pilot", runs=10, largest=120).sweep.finished == 0


def test_a_run_and_a_pilot_are_diagnosed(capsys):
    assert main(["diagnose", str(erm_folder()), "--json"]) == 0
    recorded = by_id("sweep").loc[erm_folder().name, "worst_group_accuracy"]
    assert json.loads(capsys.readouterr().out)["base_wga"] == pytest.approx(recorded)
    assert main(["diagnose", "pilot", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["test_counts"] == [30] * 4
