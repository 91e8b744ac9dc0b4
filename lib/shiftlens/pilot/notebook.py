"""The learner that the training notebook trains: a network, a plug-in method, or an edited notebook."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shiftlens import datasets
from shiftlens.datasets import TEST, Dataset, DataSettings
from shiftlens.datasets.base import digest
from shiftlens.datasets.registry import load_as_given
from shiftlens.pilot.design import Run
from shiftlens.pilot.identity import identity_of
from shiftlens.pilot.learners import Learner, Outcomes, resampled
from shiftlens.pilot.rows import Rows
from shiftlens.pilot.scoring import Scores
from shiftlens.pilot.workers import Failure, Workers
from shiftlens.runs.settings import parse_settings
from shiftlens.runs.sweep import read_notebook, run_sweep
from shiftlens.training import METHODS, requirements
from shiftlens.training.methods import Method


class Notebook(Learner):
    """Its runs are a sweep in `out/training`. `source` is the settings that load a dataset by its name."""

    weighting = "resampling"
    largest = 4000
    shows_progress = True

    def __init__(
        self,
        settings: dict[str, Any],
        data: Dataset,
        source: dict[str, Any] | None,
        out: Path,
        options: dict[str, Any],
    ) -> None:
        self.settings, self.source, self.out, self.options = settings, source, out / "training", options
        recipe = parse_settings(settings)
        requirements.check_encoder(recipe, data)
        self.columns, self.needs_attribute = recipe.identity(data), recipe.needs_attribute
        if code := _code_of(options["notebook"], METHODS[recipe.method]):
            self.columns["learner_id"] = f"l{code:.15}"

    def train(self, runs: Sequence[Run], rows: Rows, workers: Workers) -> Outcomes:
        # A sweep knows a run by its seed, so that carries the whole of the run's identity.
        by_seed = {int(run.id[1:], 16) % 2**32: run for run in runs}
        self.out.mkdir(exist_ok=True)
        used, files = rows.used_data(evaluated_as=TEST), (self.out / "rows.npz", self.out / "data.npz")
        arrays: dict[str, Any] = {"a": used.a, "split": used.split}
        arrays |= {
            str(seed): np.searchsorted(rows.used, resampled(*rows.draw(run), seed))
            for seed, run in by_seed.items()
        }
        try:
            source, kept = (
                (self.source, rows.used)
                if self.source
                else (datasets.store(used, files[1]), np.arange(len(used.y)))
            )
            np.savez(files[0], source=json.dumps(source, default=str), kept=kept, **arrays)
            shared = {"dataset": f"{__name__}:{chosen_rows.__name__}", "data_path": files[0]} | self.settings
            listed = [shared | {"seed": seed} for seed in by_seed]
            where: dict[str, Any] = {"workers": workers.count, "scheduler": workers.scheduler}
            sweep = run_sweep(listed, self.out, **where | self.options)
        finally:
            for file in files:
                file.unlink(missing_ok=True)
        for results in sweep.runs.to_dict("records"):
            yield by_seed.pop(results["seed"]), Scores(_measured(results))
        for run, reason in zip(by_seed.values(), sweep.failed.values(), strict=True):
            yield run, Failure(reason)


def chosen_rows(settings: DataSettings) -> Dataset:
    """What the notebook loads: the pilot's rows, with the evaluation rows as the test split."""
    with np.load(str(settings.data_path)) as stored:
        data = load_as_given(DataSettings(**json.loads(stored["source"].item()))).subset(stored["kept"])
        sets = {int(name): stored[name] for name in stored if name.isdigit()}
        return replace(data, a=stored["a"], split=stored["split"], training_sets=sets)


def _measured(row: dict[Any, Any]) -> dict[str, Any]:
    """The columns from the first accuracy to the seconds, which include any that the notebook adds."""
    names = list(row)
    first = next(index for index, name in enumerate(names) if name.startswith("acc_"))
    return {name: row[name] for name in names[first : names.index("seconds") + 1]} | {
        "training_id": row["run_id"]
    }


def _code_of(notebook: str | Path | None, method: Method) -> str:
    """A digest of the user's own code in this learner, if it has any."""
    cells = json.loads(read_notebook(notebook))["cells"] if notebook else []
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    plugged_in = [part for part in (method.loss, method.before_epoch) if callable(part)]
    return digest(code, identity_of(plugged_in)) if code or plugged_in else ""
