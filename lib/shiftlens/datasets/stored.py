"""A dataset in one file, for runs in other processes: a part of one, or one that came as a DataFrame."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from shiftlens.datasets.base import Dataset, Features, Texts
from shiftlens.datasets.embeddings import read_arrays
from shiftlens.datasets.images import ImageFiles
from shiftlens.datasets.own_files import given_path
from shiftlens.datasets.registry import register_dataset
from shiftlens.datasets.settings import DataSettings
from shiftlens.errors import InputError
from shiftlens.storage import replacing

FORMAT_VERSION = 1


def store(dataset: Dataset, path: str | Path) -> dict[str, str]:
    """Write the inputs, labels and splits to the .npz file `path`, and return the settings that load them.

    Image files stay where they are. Images that are composed, as MNIST-concat's are, cannot be stored.
    """
    arrays: dict[str, Any] = {"y": dataset.y, "a": dataset.a, "split": dataset.split}
    if dataset.unit is not None:
        arrays["unit"] = dataset.unit
    arrays |= {f"seed_{seed}": rows for seed, rows in (dataset.training_sets or {}).items()}
    names = ("class_names", "attribute_names", "grouping", "unscored_groups", "metric", "split_given")
    about: dict[str, Any] = {"fields": {name: getattr(dataset, name) for name in names}}
    match dataset.inputs:
        case Features(values):
            arrays["features"] = values[np.arange(len(dataset.y))]
        case Texts(first, second):
            about["texts"] = [list(texts) for texts in (first, second) if texts]
        case ImageFiles(root, files, fit) as images:
            about["images"] = [str(root.absolute()), list(files), fit, images.whites]
        case _:
            raise InputError(f"The images of {dataset.name} are no files; load that dataset by its name.")
    path = Path(path).expanduser().absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, about=np.bytes_(json.dumps(about)), version=FORMAT_VERSION, **arrays)
    return {"dataset": "stored", "data_path": str(path)}


@register_dataset("stored")
def stored(settings: DataSettings) -> Dataset:
    arrays = read_arrays(given_path(settings))
    if "about" not in arrays:
        raise InputError(
            f"{settings.data_path} was not written by datasets.store; set dataset to embeddings."
        )
    about = json.loads(arrays["about"].item())
    inputs: Features | Texts | ImageFiles
    if "images" in about:
        inputs = ImageFiles(Path(about["images"][0]), *about["images"][1:])
    else:
        inputs = Texts(*about["texts"]) if "texts" in about else Features(arrays["features"])
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in about["fields"].items()
    }
    sets = {
        int(name.removeprefix("seed_")): rows for name, rows in arrays.items() if name.startswith("seed_")
    }
    fields |= {"unit": arrays.get("unit"), "training_sets": sets or None}
    return Dataset("stored", inputs, arrays["y"], arrays["a"], arrays["split"], **fields)
