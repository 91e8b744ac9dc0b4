"""The package as users install it: away from the checkout, with only what the wheel carries."""

import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

import shiftlens as sl

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]
# A module set to None cannot be imported, as if the training extra were absent.
WITHOUT_EXTRA = (
    "sys.modules.update(dict.fromkeys(['papermill', 'nbformat', 'nbconvert', 'timm', 'safetensors']))"
)


def test_from_a_wheel(tmp_path):
    site = tmp_path / "site"
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, ROOT], check=True)
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, *tmp_path.glob("*.whl")], check=True)
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}

    def command(*words, first="pass"):
        check = f"import shiftlens; assert shiftlens.__file__.startswith({str(site)!r})"
        script = f"import sys; {first}; {check}; from shiftlens.cli import main; sys.exit(main())"
        return [sys.executable, "-c", script, *map(str, words)]

    def answer(*words):
        return json.loads(
            subprocess.check_output(command(*words, "--json", first=WITHOUT_EXTRA), **elsewhere)
        )

    runs = site / "shiftlens" / "_bundled" / "data" / "results" / "forecast_waterbirds.csv"
    [forecast] = answer("forecast", runs, "--counts", "500,500,500,500")
    assert 0.8 < forecast["adjusted_accuracy_low"] < forecast["adjusted_accuracy_high"] < 0.95
    assert sum(answer("plan", runs, "--have", "3498,184,56,1057", "--budget", 500)["add"]) == 500

    adult = site / "shiftlens" / "_bundled" / "data" / "adult" / "adult.csv.xz"
    small = ("--runs", 5, "--largest", 1000, "--workers", 1, "--out", "pilot")
    piloted = answer("pilot", adult, "--label", "income", "--attribute", "race,sex", *small)
    assert (piloted["finished"], sum(group["have"] for group in piloted["groups"])) == (5, 48_842)

    sweep = ("sweep", "quick", "--where", "beta=0.5", "--set", "n=200", "--workers", 1, "--out", "out")
    refused = subprocess.run(
        command(*sweep, first=WITHOUT_EXTRA), capture_output=True, check=False, **elsewhere
    )
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert re.search(r"pip install .*\[train\]", refused.stderr)
    subprocess.run(command(*sweep), check=True, **elsewhere)
    assert len(sl.read_runs(tmp_path / "out" / "runs.csv")) == 50

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(command("app", "--port", port, first=WITHOUT_EXTRA), **elsewhere) as server:
        try:
            assert "<title>shiftlens</title>" in served_page(server, port)
        finally:
            server.kill()


def served_page(server, port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(240):
        assert server.poll() is None
        with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/", timeout=120) as response:
            return response.read().decode()
        time.sleep(0.5)
    raise TimeoutError("the app did not start")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_from_a_git_url(tmp_path):
    subprocess.run([*PIP, "install", *OFFLINE, "--target", tmp_path, f"git+{ROOT.as_uri()}"], check=True)
    carried = [
        "notebooks/train.ipynb",
        "docs/choosing.md",
        "data/sweeps/quick.yml",
        "data/mnist/threes_and_fives.npz",
        "data/results/mnist_grid.parquet",
    ]
    assert all((tmp_path / "shiftlens" / "_bundled" / name).is_file() for name in carried)
    assert (tmp_path / "bin" / "shiftlens").is_file()
