"""Peak memory and CPU time of each reader of tables at its size limit, beside pandas' own reader.

Each reader runs in a process of its own, whose data may not pass 4 GB. Linux only.
Usage: python tests/benchmarks/bench_readers.py [CASE ...]
"""

import resource
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd

from shiftlens.pilot.importers import MAX_CELLS as MAX_PREDICTION_CELLS
from shiftlens.table.files import MAX_BYTES, MAX_CELLS

CAP = 4 * 10**9
RUNS = "n_00,n_01,n_10,n_11,acc_00,acc_01,acc_10,acc_11"
IMPORT = "from shiftlens.pilot.importers import import_run; import_run(path, [1] * 4)"
READ_RUNS = "from shiftlens import read_runs; read_runs(path)"
READ_DATA = "from shiftlens import datasets; datasets.read_data(path).inputs.values"
random = np.random.default_rng(0)


def text(path, header, block, cells=MAX_CELLS):
    """`block` of rows, repeated up to whichever limit comes first."""
    rows = pd.DataFrame(block).to_csv(index=False, header=False).encode()
    with path.open("wb") as file:
        file.write(header.encode() + b"\n")
        for _ in range(min(MAX_BYTES // len(rows), cells // np.size(block)) - 1):
            file.write(rows)


def predictions(path):
    text(path, "y,a,prediction", random.integers(2, size=(10_000, 3)), MAX_PREDICTION_CELLS)


def predictions_parquet(path):
    codes = random.integers(2, size=(MAX_CELLS // 3, 3))
    pd.DataFrame(codes, columns=["y", "a", "prediction"]).to_parquet(path)


def predictions_workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["y", "a", "prediction"])
    book.save(seed := path.with_suffix(".seed"))
    cells = (
        "".join(f'<c t="n" s="0"><v>{v}</v></c>' for v in row) for row in random.integers(2, size=(99, 3))
    )
    rows = "".join(f"<row>{row}</row>" for row in cells).encode()
    body = rows * (min(MAX_BYTES // len(rows), 2**20 // 99) - 1)  # a sheet has 2²⁰ rows
    with zipfile.ZipFile(seed) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</sheetData>", body + b"</sheetData>"))


def runs(path):
    block = pd.DataFrame(random.integers(1, 999, (1000, 4))).join(
        pd.DataFrame(random.random((1000, 4)).round(2)), rsuffix="a"
    )
    text(path, RUNS, block)


def features(path):
    block = pd.DataFrame(random.normal(size=(400, 512)).round(4))
    block.insert(0, "a", np.arange(400) % 2)
    block.insert(0, "y", np.arange(400) // 200)
    text(path, "y,a," + ",".join(f"x{i}" for i in range(512)), block)


CASES = {
    "predictions.csv": (predictions, IMPORT, "read_csv"),
    "predictions.parquet": (predictions_parquet, IMPORT, "read_parquet"),
    "predictions.xlsx": (predictions_workbook, IMPORT, "read_excel"),
    "runs.csv": (runs, READ_RUNS, "read_csv"),
    "features.csv": (features, READ_DATA, "read_csv"),
}


def measured(code, path):
    """Peak resident GB and CPU seconds, or the last line of the error."""
    script = (
        f"import resource, time; path = {str(path)!r}; {code}\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0], time.process_time())"
    )
    done = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
    )
    if done.returncode:
        return f"failed: {done.stderr.strip().splitlines()[-1:]}"
    kilobytes, seconds = map(float, done.stdout.split()[-2:])
    return f"{kilobytes / 1e6:.2f} GB, {seconds:.0f} s"


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        write, ours, theirs = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, name))
            plain = measured(f"import pandas; pandas.{theirs}(path)", path)
            print(
                f"{name}, {path.stat().st_size / 1e6:.0f} MB: {measured(ours, path)}; pandas {plain}",
                flush=True,
            )
