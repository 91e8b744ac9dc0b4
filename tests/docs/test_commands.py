"""The commands in the docs run, on stand-ins that are small enough for a test."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import dataset_layouts
import numpy as np
import pandas as pd
import pytest
import yaml
from benchmarks.browsing import served
from manual import PAGES, ROOT, blocks

import shiftlens as sl
from shiftlens import bundled, datasets
from shiftlens.cli import build_parser, main

EXAMPLES = {f"{page.stem}_{i}": code for page in PAGES for i, code in enumerate(blocks(page, "bash", "sh"))}
LONG_SWEEPS = ("quick", "mnist_shifts", "separability_benchmarks")
SMALL_PILOT = shlex.split("--runs 4 --largest 24 --image-size 16 --set weights=random --workers 1")
# The job runs here, in a session of its own, whose number serves as the job's.
SBATCH = '#!/bin/sh\ncp "$1" job.sh\nsetsid bash job.sh >/dev/null 2>&1 &\necho "Submitted batch job $!"\n'
SCANCEL = '#!/bin/bash\nkill -- "-$1" || true\n'


@pytest.fixture(autouse=True)
def readers_folder(tmp_path, monkeypatch):
    """A checkout's data and notebooks, and the files that the examples take a reader to have."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}:{Path(sys.executable).parent}", prepend=":")
    Path("data").symlink_to(bundled.DATA)
    Path("notebooks").symlink_to(bundled.NOTEBOOKS)
    Path("my_sweep.yml").write_text(blocks(ROOT / "docs" / "sweeps.md", "yaml")[0])
    sl.write_runs(sl.read_runs(bundled.DATA / "results" / "forecast_waterbirds.csv").head(20), "runs.csv")

    y, a, split = np.random.default_rng(0).integers([2, 2, 3], size=(900, 3)).T
    features = np.random.default_rng(1).normal(size=(900, 4)) + 2 * np.column_stack([y, a, y, a])
    for name in ("embeddings.npz", "out/my_sweep/runs/RUN_ID/features.npz"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        np.savez(name, features=features, y=y, a=a, split=split)
    pd.DataFrame({"y": y, "a": a, "prediction": (features[:, 0] > 1) * 1}).to_csv("predictions.csv")
    people = pd.DataFrame(features).add_prefix("x").assign(outcome=y, region=np.array(["north", "south"])[a])
    people.to_csv("people.csv", index=False)
    people.drop(columns=["outcome", "region"]).to_csv("new.csv", index=False)
    pd.DataFrame(features + 0.5).add_prefix("x").to_csv("unlabelled.csv", index=False)
    Path("mine.py").write_text(
        "from sklearn.linear_model import LogisticRegression\nmodel = LogisticRegression()\n"
    )
    log = {"avg_acc": 0.9, "processed_data_count": 50}
    columns = {f"{name}_group:{g}": [value] for g in range(4) for name, value in log.items()}
    dataset_layouts.write(Path("logs/test.csv"), pd.DataFrame({"epoch": [99]} | columns))

    photos = pd.concat([dataset_layouts.CELLS] * 2, ignore_index=True)
    photos = photos.rename(columns={"y": "species", "a": "background"}).assign(file=photos.index.astype(str))
    dataset_layouts.save_images(Path("my photos"), photos["file"] + ".png")
    photos.to_excel("my photos/labels.xlsx", index=False)
    dataset_layouts.waterbirds(Path("birds"))


def shorten(sweep):
    """A file in the current folder comes before the bundled sweep of its name."""
    probe = {"dataset": "waterbirds", "data_path": "birds", "encoder": "pixels", "method": "linear_probe"}
    Path(sweep).write_text(yaml.safe_dump({"settings": probe}))


def run_shiftlens(words):
    if words[0] == "app":
        with served(*words[1:]) as (_, address, log):
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert "<title>shiftlens</title>" in direct.open(address).read().decode()
            assert log.read_text() == ""
        return
    if words[0] == "sweep" and words[1] in LONG_SWEEPS:
        assert main([*words, "--dry-run"]) == 0
        shorten(words[1])
    if "photos" in words:
        datasets.tinted_digits("photos")
        shutil.copy(bundled.DATA / "mnist" / "tags.csv", ".")
        words += ["--encoder", "pixels", "--image-size", "12"]
    assert main(words + SMALL_PILOT * (words[0] == "pilot")) == 0
    if words[0] in ("sweep", "pilot") and "--out" in words and "--design-only" not in words:
        assert len(sl.read_runs(Path(words[words.index("--out") + 1], "runs.csv")))


def check_make(target):
    """The targets build an environment first. What they then run has tests of its own."""
    recipe = subprocess.check_output(["make", "-sn", "--old-file=env", "-C", ROOT, target], text=True)
    assert recipe
    for program, *words in map(shlex.split, re.sub(r"(?m)^\w+=\w+ ", "", recipe).splitlines()):
        assert Path(sys.executable).with_name(Path(program).name).is_file()
        if Path(program).name == "shiftlens":
            build_parser().parse_args(words)


def check_pip(words):
    offline = ["--dry-run", "--no-index", "--no-build-isolation"]
    done = subprocess.run([sys.executable, "-m", "pip", *words, *offline], cwd=ROOT, capture_output=True)
    assert done.returncode == 0
    assert b"does not provide the extra" not in done.stderr


def stop(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
def test_commands(example):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        example = example.replace("8786", str(probe.getsockname()[1])).replace(":8787", ":0")
    with ExitStack() as stack:
        for line in example.splitlines():
            program, *words = shlex.split(line.partition(" > ")[0], comments=True)
            if program == "shiftlens":
                run_shiftlens(words)
            elif program == "make":
                check_make(*words)
            elif program == "pip":
                check_pip(words)
            elif words[-1] == "&":
                stack.callback(stop, subprocess.Popen([program, *words[:-1]], start_new_session=True))
            else:
                subprocess.run([program, *words], check=True)


def test_the_slurm_script_against_a_stand_in_queue():
    pytest.importorskip("dask_jobqueue")
    for name, script in (("sbatch", SBATCH), ("scancel", SCANCEL)):
        Path(name).write_text(script)
        Path(name).chmod(0o755)
    shorten("separability_benchmarks")
    local = "{'host': '127.0.0.1', 'dashboard_address': '127.0.0.1:0'}"
    variables = os.environ | {"DASK_JOBQUEUE__SLURM__SCHEDULER_OPTIONS": local}
    [script] = blocks(ROOT / "docs" / "sweeps.md", "py")
    assert subprocess.check_output([sys.executable, "-c", script], env=variables, timeout=300) == b"{}\n"
    assert "#SBATCH --gres=gpu:1" in Path("job.sh").read_text()
    assert len(sl.read_runs("out/benchmarks/runs.csv")) == 1


def test_a_method_and_a_dataset_from_the_docs_are_swept_until_their_file_changes():
    for name, page, marker in (("my_method", "methods", "@register"), ("my_data", "data", "@datasets")):
        [code] = [code for code in blocks(ROOT / "docs" / f"{page}.md", "python") if marker in code]
        Path(f"{name}.py").write_text(code)
    Path("mine.yml").write_text(*blocks(ROOT / "docs" / "sweeps.md", "yml"))
    sweep = ["shiftlens", "sweep", "mine.yml", "--out", "out", "--workers", "1"]
    subprocess.run(sweep, check=True)
    runs = sl.read_runs("out")
    assert runs.method.tolist() == ["erm", "erm", "risk_variance", "risk_variance"]
    assert runs.adjusted_accuracy.tolist() == pytest.approx([0.69] * 4, abs=0.05)  # Φ(½)

    with Path("my_method.py").open("a") as file:
        file.write("A_CONSTANT_THAT_THE_LOSS_MIGHT_READ = 2\n")
    assert subprocess.check_output([*sweep, "--dry-run"], text=True).endswith("2 of 4 finished.\n")
