"""A pilot: small runs on a user's own data, chosen to calibrate the forecaster."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftlens import datasets
from shiftlens.datasets import MIX_FIELDS, TEST, TRAIN, UNUSED, VALIDATION, Dataset, Features, Texts
from shiftlens.datasets.embeddings import FORMAT_VERSION
from shiftlens.datasets.registry import LOADERS, load_as_given
from shiftlens.errors import InputError
from shiftlens.groups import GROUPS
from shiftlens.pilot.mixes import SMALLEST, informative_counts
from shiftlens.runs.settings import RunSettings, parse_settings
from shiftlens.runs.sweep import SweepResult, run_sweep
from shiftlens.storage import replacing
from shiftlens.training.features import fixed_features

RUNS = 36
LARGEST = 4000
_ENOUGH_TO_EVALUATE = 30


@dataclass(frozen=True, eq=False)
class Pilot:
    sweep: SweepResult
    groups: pd.DataFrame  # by group: label, attribute, and samples in training, evaluation and test
    evaluated_on: str  # "validation" or "fold"

    @property
    def runs(self) -> pd.DataFrame:
        return self.sweep.runs


def run_pilot(
    data: str | Path,
    out: str | Path,
    *,
    encoders: Sequence[str] = (),
    runs: int = RUNS,
    largest: int = LARGEST,
    workers: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Pilot:
    """Train `runs` small mixes on each encoder, to `out/runs.csv`.

    `data` is an .npz, a table of features, texts or image files, its folder, or a dataset's name. `settings`
    are any of a run's, such as `label_column`. The learner is a linear probe unless they give a `method`.
    """
    if not 4 <= runs <= 1000 or largest < SMALLEST:
        raise InputError(f"A pilot needs 4 to 1,000 runs, the largest of at least {SMALLEST} samples.")
    if chosen := {*MIX_FIELDS, "fold", "encoder"} & set(settings):
        raise InputError(f"A pilot sets {min(chosen)} for each run; leave it out of the settings.")
    if settings.get("evaluate_on") == "test":
        raise InputError("A pilot leaves the test split alone; evaluate_on may be validation or fold.")
    shared = {"method": "linear_probe"} | _source(data, settings) | settings
    whole, evaluate_on = _whole_dataset(parse_settings(shared))
    _require_binary(whole)
    shared["evaluate_on"] = evaluate_on = settings.get("evaluate_on", evaluate_on)
    folds = parse_settings(shared).folds if evaluate_on == "fold" else 1
    groups = _group_table(whole, evaluate_on)
    spare = groups["training"].to_numpy()
    if evaluate_on == "fold":
        loaded = (datasets.load(parse_settings(shared | {"fold": fold})) for fold in range(folds))
        spare = np.min([fold.group_counts(fold.rows(TRAIN)) for fold in loaded], axis=0)
    if shared["method"] == "linear_probe" and isinstance(whole.inputs, Features) and "l2" not in shared:
        # The probe's default C suits about 500 features. This keeps its prior as wide for any number.
        shared.setdefault("C", min(1.0, float(f"{5 / whole.inputs.values.shape[1]:.1g}")))

    seed = parse_settings(shared).seed
    design = [
        {"counts": counts, "seed": (seed * 1000 + index) % 2**32, "fold": index % folds}
        for index, counts in enumerate(informative_counts(spare, runs, largest, seed))
    ]
    encoders = list(dict.fromkeys(encoders)) or [_usual_encoder(whole)]
    listed = [shared | {"encoder": encoder} | run for encoder in encoders for run in design]
    sweep = run_sweep(listed, out, workers=workers, progress=progress)
    for run in map(parse_settings, listed[:: len(design)]):
        if run.fixed_features and run.encoder != "pixels":
            _save_for_diagnosis(whole, run, Path(out).expanduser(), named=len(encoders) > 1)
    return Pilot(sweep, groups, evaluate_on)


def _source(data: str | Path, settings: dict[str, Any]) -> dict[str, Any]:
    if str(data) in LOADERS and not Path(data).exists():
        return {"dataset": str(data)}
    path = {"data_path": str(Path(data).expanduser().absolute())}
    return path | {
        "dataset": settings.get("dataset") or datasets.own_dataset_name(parse_settings(path | settings))
    }


def _whole_dataset(settings: RunSettings) -> tuple[Dataset, str]:
    """With its own splits, and where to evaluate: on validation, unless that has too few of some group."""
    whole = load_as_given(settings)
    training, validation = (int(whole.group_counts(whole.rows(split)).min()) for split in (TRAIN, VALIDATION))
    return whole, "validation" if validation >= min(_ENOUGH_TO_EVALUATE, max(training, 1)) else "fold"


def _require_binary(data: Dataset) -> None:
    if len(data.class_names) != 2:
        raise InputError(
            f"Forecasts need two classes, and these are {', '.join(data.class_names):.200}. "
            "Name one to set against the rest, with --positive-label."
        )
    if not data.groups.is_binary:
        raise InputError(
            f"Forecasts need two attribute values, and these are {', '.join(data.attribute_names):.200}. "
            "Merge them into two in the table."
        )


def _group_table(data: Dataset, evaluate_on: str) -> pd.DataFrame:
    splits = {"training": TRAIN, "evaluation": TRAIN if evaluate_on == "fold" else VALIDATION, "test": TEST}
    names = {"label": np.repeat(data.class_names, 2), "attribute": np.tile(data.attribute_names, 2)}
    counts = {name: data.group_counts(data.rows(split)) for name, split in splits.items()}
    groups = pd.DataFrame(names | counts, index=pd.Index(GROUPS, name="group"))
    for group, row in groups[groups["evaluation"] == 0].iterrows():
        raise InputError(
            f"Group {group} ({row['label']}, {row['attribute']}) has no sample to evaluate on outside "
            f"the test split. Label some evaluation data for it first: {_ENOUGH_TO_EVALUATE} or more."
        )
    return groups


def _usual_encoder(data: Dataset) -> str:
    if isinstance(data.inputs, Features):
        return "features"
    if isinstance(data.inputs, Texts):
        return "sentence-transformers/all-MiniLM-L6-v2"
    return "pixels" if data.inputs.native_shape else "resnet18"


def _save_for_diagnosis(data: Dataset, run: RunSettings, out: Path, named: bool) -> None:
    rows = np.flatnonzero(data.split != UNUSED)
    name = f"features_{re.sub(r'[^0-9A-Za-z.]+', '_', run.encoder)}.npz" if named else "features.npz"
    if not (run.data_path and (out / name).resolve() == Path(run.data_path).resolve()):
        with replacing(out / name) as partial, partial.open("wb") as file:
            np.savez(
                file,
                features=fixed_features(data, run)[rows],
                y=np.array(data.class_names)[data.y[rows]],
                a=np.array([*data.attribute_names, ""])[data.a[rows]],  # unknown, -1, is left blank
                split=data.split[rows],
                version=FORMAT_VERSION,
            )
