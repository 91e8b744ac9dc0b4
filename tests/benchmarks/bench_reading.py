"""`read_data` beside pandas on a census-like table. With --limits, each reader at its limit under a 4 GB cap.

Times are CPU seconds. Every file is read by a process of its own, whose peak memory is reported.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from shiftlens.datasets import embeddings, image_folders, own_files, read_data
from shiftlens.table import files

RANDOM = np.random.default_rng(0)


def census(rows):
    numbers = {f"number {i}": RANDOM.integers(10 ** (i + 1), size=rows) for i in range(6)}
    words = {f"word {i}": RANDOM.choice([f"category {k}" for k in range(10)], rows) for i in range(7)}
    return pd.DataFrame(numbers | words | {name: RANDOM.choice(["no", "yes"], rows) for name in "ya"})


def labelled(values):
    return pd.DataFrame(values).add_prefix("x").assign(y=np.arange(len(values)) % 2)


def repeat_lines(path, text, size, has_header=True):
    header, body = text.split("\n", 1) if has_header else ("", text)
    with path.open("w") as file:
        file.write(f"{header}\n")
        file.writelines([body] * ((size - len(header) - 1) // len(body)))


def folder_of_files(path):
    for name in ("cat", "dog"):
        (path / name).mkdir(parents=True)
        for number in range(image_folders.MAX_FILES // 2):
            (path / name / f"{number}.jpg").touch()


def arrays(path):
    rows = embeddings.MAX_BYTES // (4 * 514) - 1
    np.savez(path, features=np.ones((rows, 512), np.float32), y=np.arange(rows) % 2)


def pairs(path):
    table = pd.DataFrame({"premise": "word " * 22, "hypothesis": "word " * 11, "label": ["no", "yes"] * 500})
    lines = table.assign(parse="(word) " * 100).to_json(orient="records", lines=True)
    repeat_lines(path, lines, own_files.MAX_JSON_BYTES, has_header=False)


def csv_of(table):
    return lambda path: repeat_lines(path, table.to_csv(index=False), files.MAX_BYTES)


AT_LIMITS = {
    "census.csv": csv_of(census(1000)),
    "decimals.csv": csv_of(labelled(RANDOM.normal(size=(100, 512)).round(4))),
    "flags.parquet": lambda path: labelled(RANDOM.integers(2, size=(files.MAX_CELLS // 100, 99))).to_parquet(
        path
    ),
    "vectors.parquet": lambda path: pd.DataFrame(
        {"x": list(RANDOM.random((90_000, 512), np.float32)), "y": [0, 1] * 45_000}
    ).to_parquet(path),
    "pairs.jsonl": pairs,
    "arrays.npz": arrays,
    "folders": folder_of_files,
}


def read_under_cap(path):
    resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))
    started = time.process_time()
    rows = len(read_data(path).y)
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    seconds, gigabytes = time.process_time() - started, int(peak.split()[1]) * 1024 / 1e9
    print(f"{path.name}: {rows:,} rows, {seconds:.1f} s, {gigabytes:.2f} GB")


def beside_pandas(folder):
    for rows in (100_000, 1_000_000):
        census(rows).to_csv(path := folder / f"{rows}.csv", index=False)
        subprocess.run([sys.executable, __file__, "--read", path], check=True)
    path, seconds = folder / "100000.csv", []
    for read, source in ((pd.read_csv, path), (read_data, path), (read_data, census(100_000))):
        started = time.process_time()
        read(source)
        seconds.append(time.process_time() - started)
    print(
        "100,000 rows: read_csv {:.2f} s; read_data {:.2f} s, or {:.2f} s from a DataFrame".format(*seconds)
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--read"]:
        read_under_cap(Path(sys.argv[2]))
    elif sys.argv[1:2] == ["--limits"]:
        for name in sys.argv[2:] or AT_LIMITS:
            with tempfile.TemporaryDirectory() as folder:
                AT_LIMITS[name](Path(folder, name))
                subprocess.run([sys.executable, __file__, "--read", Path(folder, name)], check=False)
    else:
        with tempfile.TemporaryDirectory() as folder:
            beside_pandas(Path(folder))
