"""Records of finished runs, and the runs table that is gathered from them.

A folder of output holds `runs/<step>/record.json`. A step is one network, named by its run id, or many linear
probes fitted together. The record is written last and by rename, so its presence means that a step finished.
"""

import json
import os
import platform
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock
from pydantic_core import to_json
from threadpoolctl import threadpool_info

from shiftlens import table
from shiftlens.datasets import Dataset
from shiftlens.datasets.base import digest
from shiftlens.errors import InputError
from shiftlens.groups import Ints, Mix
from shiftlens.runs.settings import RunSettings
from shiftlens.storage import replacing, require_version

RECORD_VERSION = 1
RECORD, ERROR = "record.json", "error.txt"
PROBES_IN_A_STEP = 256

Record = dict[str, Any]


def step_folder(out: Path, run_ids: Sequence[str]) -> Path:
    return out / "runs" / (run_ids[0] if len(run_ids) == 1 else f"probes_{digest(list(run_ids))[:16]}")


def training_columns(data: Dataset, run: RunSettings, rows: Ints) -> Record:
    """`n_*` counts distinct samples and `drawn_*` includes repeats. The shares are those that were drawn."""
    drawn, distinct = data.group_counts(rows), data.group_counts(np.flatnonzero(np.bincount(rows)))
    columns: Record = {} if run.shift is None else {"shift": run.shift, "zeta": run.zeta}
    if data.groups.is_binary and drawn.sum() == len(rows):
        mix = run.mix() or Mix.from_counts(drawn)
        columns |= {name: float(getattr(mix, name)) for name in ("alpha_pos", "alpha_neg", "beta")}
    columns["n"] = len(rows)
    for prefix, counts in (("n", distinct), ("drawn", drawn)):
        columns |= dict(zip(data.groups.columns(prefix), counts.tolist(), strict=True))
    return columns | table.name_columns(data.groups)


def environment(device: str | None) -> Record:
    """The versions and hardware of this process, without importing anything new."""
    torch = sys.modules.get("torch")
    device = None if device == "auto" else device
    other = device if torch and device and not device.startswith("cuda") else None
    on_gpu = torch is not None and not other and torch.cuda.is_initialized()
    packages = {"shiftlens": "shiftlens", "numpy": "numpy", "scipy": "scipy", "sklearn": "scikit-learn"}
    packages |= {name: name for name in ("torch", "torchvision", "timm", "transformers")}
    return {
        "device": torch.cuda.get_device_name(device) if torch and on_gpu else other or "cpu",
        "visible_gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "threads": max((pool["num_threads"] for pool in threadpool_info()), default=1),
        "machine": f"{platform.system()} {platform.machine()}",
        "interpreter": sys.executable,
        "versions": {"python": platform.python_version()}
        | {name: version(name) for module, name in packages.items() if module in sys.modules},
    }


def write_record(folder: Path, runs: list[Record], context: Record) -> None:
    """Each of `runs` has its `settings`, `results`, `curves` and `warnings`."""
    record = {"version": RECORD_VERSION, **context, "runs": runs}
    with replacing(folder / RECORD) as partial:
        # JSON has no NaN, so the accuracy of an empty group is null.
        partial.write_bytes(to_json(record, inf_nan_mode="null", fallback=methodcaller("tolist")))


def read_step(folder: Path) -> list[Record]:
    """A finished step's runs, each with the step's versions, device and notebook."""
    path = folder / RECORD
    try:
        stored = json.loads(path.read_bytes())
        require_version(path, stored["version"], RECORD_VERSION)
        runs = stored.pop("runs")
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        raise InputError(f"{path} is damaged; delete its folder, and the sweep will run it again.") from None
    return [stored | run for run in runs]


def id_of(record: Record) -> str:
    return record["settings"]["run_id"]


def read_records(out: str | Path) -> Iterator[Record]:
    """Every finished run in a folder of output, once, in a fixed order."""
    seen = set()
    for path in sorted(Path(out).expanduser().glob(f"runs/*/{RECORD}")):
        for record in read_step(path.parent):
            if (run_id := id_of(record)) not in seen:
                seen.add(run_id)
                yield record


def table_of(records: Iterable[Record]) -> pd.DataFrame:
    """A row for each record: its settings, then its results."""
    settings, results, notes = [], [], []
    for record in records:
        settings.append(record["settings"])
        results.append(record["results"])
        notes.append((" ".join(record["warnings"]), record["device"], record["versions"]["shiftlens"]))
    remarks = pd.DataFrame(notes, columns=["warnings", "device", "shiftlens_version"])
    return pd.concat([pd.DataFrame(settings), pd.DataFrame(results), remarks], axis="columns")


def write_table(out: str | Path, first: Sequence[str] = ()) -> pd.DataFrame:
    """Gather all the records in `out` into runs.csv and curves.csv, with the runs in `first` at the top.

    Returns the records' rows. Rows and columns that others have added to runs.csv stay there.
    """
    out = Path(out).expanduser()
    rank = {run_id: position for position, run_id in enumerate(first)}
    with FileLock(Path(out, "runs", ".locks", "table")):
        records = sorted(read_records(out), key=lambda record: rank.get(id_of(record), len(rank)))
        if curves := [{"run_id": id_of(record)} | epoch for record in records for epoch in record["curves"]]:
            table.write_runs(pd.DataFrame(curves), Path(out, "curves.csv"))
        runs = table_of(records)
        if len(runs):
            try:
                table.add_runs(runs, Path(out, "runs.csv"))
            except InputError as error:
                raise error.after("The runs are recorded. To list them, mend or move runs.csv: ") from None
    return runs
