"""Refuse, before any training, a recipe that the data cannot support."""

from collections.abc import Sequence
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from shiftlens.datasets.base import UNKNOWN, VALIDATION, Dataset, Features, Texts
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.training.methods import METHODS
from shiftlens.training.recipe import BUILT_IN, NO_ENCODER, Recipe


def check(recipe: Recipe, dataset: Dataset, rows: Ints) -> None:
    check_encoder(recipe, dataset)
    _check_timm_name(recipe, dataset)
    method = METHODS[recipe.method]
    name = recipe.method
    if len(np.unique(dataset.y[rows])) < 2:
        raise InputError("The training rows hold fewer than two classes; draw a larger or less extreme mix.")
    if recipe.needs_attribute and (unknown := np.sum(dataset.a[rows] == UNKNOWN)):
        free = ", ".join(name for name, other in METHODS.items() if not other.needs_attribute)
        raise InputError(
            f"{name} needs the attribute of every training sample, and {dataset.name} lacks it for "
            f"{unknown:,} of {len(rows):,}. These methods do without: {free}."
        )
    shape = len(dataset.class_names), len(dataset.attribute_names)
    if method.binary and shape != (2, 2):
        raise InputError(
            f"{name} is defined for 2 classes and 2 attribute values, and {dataset.name} has "
            f"{shape[0]} and {shape[1]}. Try group_dro."
        )
    mixes = recipe.identity(dataset).get("augmentation") == "mixup"
    if mixes and method.needs_attribute and method.loss != "erm":
        raise InputError(f"A mixed image has no one group, which {name} needs; choose another augmentation.")
    _check_validation(recipe, dataset)
    if "anchors" in recipe.options:
        anchor_rows(dataset, rows, recipe.options["anchors"])


def check_encoder(recipe: Recipe, dataset: Dataset) -> None:
    if isinstance(dataset.inputs, Features):
        if recipe.encoder not in NO_ENCODER:
            raise InputError(f"{dataset.name} holds features, not images or text; set encoder to features.")
    elif isinstance(dataset.inputs, Texts):
        if recipe.encoder in (*BUILT_IN, Recipe().encoder):
            raise InputError(
                f"{dataset.name} holds text; set encoder to a model like google-bert/bert-base-uncased."
            )
    elif recipe.encoder == "features":
        raise InputError(
            f"{dataset.name} holds images; set encoder to pixels, or to a network such as resnet18."
        )


def _check_timm_name(recipe: Recipe, dataset: Dataset) -> None:
    name = recipe.encoder.removeprefix("timm/")
    sure = {*BUILT_IN, "alexnet", Recipe().encoder}  # these need not wait for torch to load
    if name in sure or "/" in name or Path(name).is_dir() or not find_spec("timm"):
        return
    import timm

    if isinstance(dataset.inputs, Texts):
        if timm.is_model(name):
            raise InputError(f"{dataset.name} holds text, which {name} does not take; choose a text model.")
    elif not timm.is_model(name):
        raise unknown_encoder(name, timm.list_models())
    elif "." in name and name not in (tagged := timm.list_pretrained(name.partition(".")[0] + ".*")):
        raise unknown_encoder(name, tagged)


def unknown_encoder(name: str, known: Sequence[str]) -> InputError:
    close = get_close_matches(name, [*BUILT_IN, *known], n=1)
    return InputError(
        f"Unknown encoder {name!r}{f' (did you mean {close[0]}?)' if close else ''}; give a name from "
        "timm.list_models(), a transformers model as owner/name or a folder, or pixels or small_cnn."
    )


def _check_validation(recipe: Recipe, dataset: Dataset) -> None:
    used = recipe.identity(dataset)
    wanted = [name for name in ("early_stopping", "dfr", "dfr_every") if used.get(name)]
    if wanted and (dataset.scored_group[dataset.rows(VALIDATION)] == UNKNOWN).all():
        raise InputError(
            f"{wanted[0]} needs a validation split with attribute labels, apart from the rows being scored, "
            f"and {dataset.name} has none here. Turn it off, or supply one and evaluate on test."
        )


def anchor_rows(dataset: Dataset, rows: Ints, source: str) -> list[Ints]:
    """For each class, the `source` split's members of its largest training group. Ties go to a = y."""
    pool = dataset.rows(VALIDATION) if source == "validation" else np.unique(rows)
    anchors = []
    for y, name in enumerate(dataset.class_names):
        sizes = np.bincount(dataset.a[rows[dataset.y[rows] == y]], minlength=len(dataset.attribute_names))
        a = np.argmax(2 * sizes + (np.arange(len(sizes)) == y))
        anchors.append(pool[(dataset.y[pool] == y) & (dataset.a[pool] == a)])
        if not len(anchors[-1]):
            fix = "set anchors to training" if source == "validation" else "train on every class"
            raise InputError(
                f"nc sets the head for {name} from {source} samples with attribute "
                f"{dataset.attribute_names[a]}, and there are none; {fix}."
            )
    return anchors
