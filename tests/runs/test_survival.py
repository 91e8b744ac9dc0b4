"""Sweeps in real processes, which get killed."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
import yaml

from shiftlens.runs import read_records

PLUGIN = Path(__file__).with_name("troublesome.py")
BIN = Path(sys.executable).parent
NAMES = ("first", "second", "third")
STEPS_AN_EPOCH = 4


@pytest.fixture
def start():
    """Starts a program, and kills whatever is left of it at the end of the test."""
    with ExitStack() as stack:

        def start(*command, **variables):
            program, *arguments = map(str, command)
            process = subprocess.Popen([BIN / program, *arguments], env=os.environ | variables)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        yield start


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory, network):
    settings = network | {"method": "watched", "epochs": 4, "batch_size": 800 // STEPS_AN_EPOCH}
    runs = [{"name": name, "seed": seed} for seed, name in enumerate(NAMES)]
    path = tmp_path_factory.mktemp("sweep") / "sweep.yml"
    path.write_text(yaml.safe_dump({"plugins": [str(PLUGIN)], "settings": settings, "runs": runs}))
    return path


def numbers(out):
    """Everything recorded but the time."""
    table = pd.read_csv(out / "runs.csv").drop(columns="seconds").to_csv()
    curves = [pd.DataFrame(record["curves"]).drop(columns="seconds").to_csv() for record in read_records(out)]
    return table, curves


def steps_taken(folder):
    return [len((folder / f"{name}.steps").read_text().split()) for name in NAMES]


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory, sweep):
    folder = tmp_path_factory.mktemp("uninterrupted")
    command = [BIN / "shiftlens", "sweep", sweep, "--out", folder, "--workers", "1"]
    subprocess.run(command, env=os.environ | {"WATCHED_FOLDER": str(folder)}, check=True)
    assert steps_taken(folder) == [16, 16, 16]
    return numbers(folder)


def test_after_kill_9_a_rerun_keeps_finished_runs_resumes_and_ends_with_the_same_numbers(
    tmp_path, sweep, start, uninterrupted
):
    command = "shiftlens", "sweep", sweep, "--out", tmp_path, "--workers", 1
    (tmp_path / "second.stall").touch()
    process = start(*command, WATCHED_FOLDER=str(tmp_path))
    until((tmp_path / "stalled").exists)
    process.kill()  # the stalled kernel has to notice by itself, or its lock would block the rerun
    assert len(list(read_records(tmp_path))) == 1

    assert start(*command, WATCHED_FOLDER=str(tmp_path)).wait(240) == 0
    assert steps_taken(tmp_path) == [16, 16 + 2, 16]  # only the two steps into its third epoch were lost
    assert numbers(tmp_path) == uninterrupted
    assert len(list((tmp_path / "notebooks").iterdir())) == 2


def test_two_sweeps_on_one_folder_train_each_run_once(tmp_path, sweep, start, uninterrupted):
    command = "shiftlens", "sweep", sweep, "--out", tmp_path, "--workers", 1
    both = [start(*command, WATCHED_FOLDER=str(tmp_path)) for _ in range(2)]
    assert [process.wait(240) for process in both] == [0, 0]
    assert steps_taken(tmp_path) == [16, 16, 16]
    assert numbers(tmp_path) == uninterrupted


def test_dask_finishes_the_run_of_a_killed_worker(tmp_path, sweep, start, uninterrupted):
    pytest.importorskip("distributed")
    address_file, local = tmp_path / "scheduler.json", ("--host", "127.0.0.1", "--no-dashboard")
    local += ("--dashboard-address", "127.0.0.1:0", "--scheduler-file", address_file)
    start("dask", "scheduler", "--port", 0, *local)
    until(lambda: address_file.exists() and address_file.read_text().endswith("}"))
    worker = "dask", "worker", "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path, *local
    workers = {process.pid for process in (start(*worker, WATCHED_FOLDER=str(tmp_path)) for _ in range(2))}

    (tmp_path / "second.stall").touch()
    address = yaml.safe_load(address_file.read_text())["address"]
    process = start("shiftlens", "sweep", sweep, "--out", tmp_path, "--scheduler", address, "--workers", 2)
    until((tmp_path / "stalled").exists)
    _, busy_worker = map(int, (tmp_path / "stalled").read_text().split())
    assert busy_worker in workers
    os.kill(busy_worker, signal.SIGKILL)

    assert process.wait(240) == 0
    assert steps_taken(tmp_path) == [16, 16 + 2, 16]
    assert numbers(tmp_path) == uninterrupted


def test_failures_stop_no_other_run_and_set_the_exit_status(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN.read_text())
    (tmp_path / "sweep.yml").write_text(
        "plugins: [mine.py]\n"
        "settings: {dataset: two_blobs, encoder: features}\n"
        "grid: {method: [raises, crashes, erm]}\n"
    )
    command = [BIN / "shiftlens", "sweep", tmp_path / "sweep.yml", "--out", tmp_path, "--workers", "1"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=240)
    assert done.returncode == 1
    assert "1 finished, 0 skipped, 2 failed" in done.stdout
    assert "ZeroDivisionError: on purpose" in done.stderr
    assert "The kernel died" in done.stderr
    (row,) = pd.read_csv(tmp_path / "runs.csv").itertuples()
    assert (row.dataset, row.method) == ("two_blobs", "erm")
    assert row.adjusted_accuracy > 0.95


def test_each_gpu_gets_a_kernel_of_its_own(tmp_path, network, start):
    """No GPU is needed to see which one each kernel was given."""
    sweep = {"settings": network | {"epochs": 1}, "grid": {"method": ["erm", "linear_probe"]}}
    (tmp_path / "sweep.yml").write_text(yaml.safe_dump(sweep))
    process = start(
        "shiftlens", "sweep", tmp_path / "sweep.yml", "--out", tmp_path, CUDA_VISIBLE_DEVICES="61,62"
    )
    assert process.wait(240) == 0
    assert sorted(record["visible_gpus"] for record in read_records(tmp_path)) == ["61", "62"]
