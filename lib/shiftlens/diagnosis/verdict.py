"""Does a model fail on a group because of its features, or only because of its last layer?"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftlens.datasets.base import TEST, TRAIN, UNKNOWN, VALIDATION
from shiftlens.datasets.embeddings import dataset_of, matrix, read_arrays
from shiftlens.datasets.settings import DataSettings
from shiftlens.diagnosis.auc import scored_by_auc, worst_aucs
from shiftlens.diagnosis.dfr import Head, retrain_last_layer
from shiftlens.diagnosis.inputs import features_file, groups_of, own_logits, plain_probe, three_splits
from shiftlens.diagnosis.mahalanobis import Estimate, embedding_separability
from shiftlens.errors import InputError
from shiftlens.groups import GroupAccuracy, Ints, accuracy_by_group

GOOD_ENOUGH = 0.95  # a worst-group accuracy that leaves nothing to diagnose
FEW = 20  # samples of a group
_RESAMPLES = 2000


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """What `diagnose` found. Each `Estimate` has a `value` and its standard `error`.

    Accuracies are shares from 0 to 1 on the test split, and their errors are over test samples only. `base`
    is the model's own last layer, `dfr` the retrained one, and `dfr_s` one retrained to tell the attribute.
    """

    base_wga: Estimate
    dfr_wga: Estimate
    dfr_s_wga: Estimate
    gain: Estimate  # dfr_wga − base_wga, on the same samples
    m1: Estimate | None  # the separability of the label
    m2: Estimate | None  # of the attribute
    limit: str  # last_layer, features, both, neither or unclear
    verdict: str
    groups: dict[str, GroupAccuracy]  # under base, dfr and dfr_s
    group_names: list[str]
    class_names: tuple[Any, ...]  # as `y` has them, in the order of the head's rows
    head: Head
    notes: list[str]
    base_worst_auc: Estimate | None = None  # for data like CXR-14, where only positives have an attribute
    dfr_worst_auc: Estimate | None = None


def diagnose(source: str | Path | Mapping[str, ArrayLike], seed: int = 0) -> Diagnosis:
    """Retrain a model's last layer on balanced validation data, and say how much of its failure that mends.

    Args:
        source: A finished run's folder, an .npz file, or the arrays that such a file holds: `features`
            (samples by dimensions), `y` and `a`, and optionally `split` (0 for training, 1 for validation,
            2 for test) and the model's own `logits` (a column for each class).
        seed: Decides the balanced subsets and the bootstrap.

    Returns:
        The worst-group accuracy before and after, a `verdict` in words, and the retrained `head`.
    """
    if isinstance(source, Mapping):
        arrays = {name: np.asarray(values) for name, values in source.items()}
    else:
        arrays = read_arrays(features_file(source))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        data = dataset_of(arrays, DataSettings(dataset="embeddings"))
        group, names = groups_of(arrays, data)
        features = matrix("features", arrays["features"])
        y = data.y
        a = data.a
        split = three_splits(data, group, given=data.split_given, needs_training="logits" not in arrays)
        fitted, scored = (split == VALIDATION) & (group != UNKNOWN), (split == TEST) & (group != UNKNOWN)
        if len(np.unique(a[fitted])) < 2 or not scored.any():
            raise InputError("Too few held-out samples have an attribute label, or all have the same one.")
        heads = [retrain_last_layer(features[fitted], t[fitted], group[fitted], seed=seed) for t in (y, a)]
        if "logits" in arrays:
            logits, base = own_logits(arrays, data)
        else:
            probe = plain_probe(features[split == TRAIN], y[split == TRAIN])
            logits = probe.predict_proba(features)
            base = probe.predict(features)
        aucs = worst_aucs(features, logits, y, group, split, seed) if scored_by_auc(y, group) else {}
        _warn_of_small_groups(names, group, {"validation": fitted, "test": scored})

    correct = {
        "base": base[scored] == y[scored],
        "dfr": heads[0].predict(features[scored]) == y[scored],
        "dfr_s": heads[1].predict(features[scored]) == a[scored],
    }
    groups = {name: accuracy_by_group(hits, group[scored], len(names)) for name, hits in correct.items()}
    draws = _resampled_worst(correct, group[scored], seed)
    wga = {name: Estimate(groups[name].worst, float(draws[name].std())) for name in correct}
    gain = Estimate(wga["dfr"].value - wga["base"].value, float(np.std(draws["dfr"] - draws["base"])))
    # A network has seen its training rows, so their features flatter it.
    m1, m2 = embedding_separability(*(values[fitted | scored] for values in (features, y, a)))
    fewest = int(np.bincount(group[fitted], minlength=len(names))[groups["dfr"].count > 0].min())
    limit, verdict = _verdict(wga["base"], wga["dfr"], gain, 1 / len(data.class_names), fewest)
    return Diagnosis(
        base_wga=wga["base"],
        dfr_wga=wga["dfr"],
        dfr_s_wga=wga["dfr_s"],
        gain=gain,
        m1=m1,
        m2=m2,
        limit=limit,
        verdict=verdict,
        groups=groups,
        group_names=names,
        class_names=tuple(arrays["y"].ravel()[np.unique(y, return_index=True)[1]].tolist()),
        head=heads[0],
        notes=list(dict.fromkeys(str(note.message) for note in caught if note.category is UserWarning)),
        base_worst_auc=aucs.get("base"),
        dfr_worst_auc=aucs.get("dfr"),
    )


def _resampled_worst(correct: dict[str, NDArray], group: Ints, seed: int) -> dict[str, NDArray]:
    """Paired bootstrap draws of each classifier's worst-group accuracy, resampling within groups."""
    random = np.random.default_rng(seed)
    columns = len(correct)
    outcome = 2 ** np.arange(columns) @ np.stack([*correct.values()])
    patterns = (np.arange(2**columns)[:, None] >> np.arange(columns)) & 1
    accuracies = []
    for value in np.unique(group):
        seen = np.bincount(outcome[group == value], minlength=len(patterns))
        # One imagined sample, spread over all outcomes, keeps a small faultless group from looking certain.
        shares = (seen + 1 / len(patterns)) / (seen.sum() + 1)
        accuracies.append(random.multinomial(seen.sum(), shares, _RESAMPLES) @ patterns / seen.sum())
    return dict(zip(correct, np.min(accuracies, axis=0).T, strict=True))


def _warn_of_small_groups(names: list[str], group: Ints, splits: Mapping[str, NDArray]) -> None:
    present = np.unique(group[group != UNKNOWN])
    for split, rows in splits.items():
        counts = np.bincount(group[rows], minlength=len(names))
        if counts[smallest := present[counts[present].argmin()]] < FEW:
            size = counts[smallest]
            warnings.warn(
                f"Group ({names[smallest]}) has only {size} {split} samples; label more.", stacklevel=2
            )


def _verdict(base: Estimate, dfr: Estimate, gain: Estimate, chance: float, fewest: int) -> tuple[str, str]:
    """Weigh what a new last layer wins, beyond what guessing would, against the error that it leaves."""
    won = dfr.value - max(base.value, chance)
    left = 1 - dfr.value
    change = f"retraining it takes worst-group accuracy from {base.value:.1%} to {dfr.value:.1%}"
    both = f"{base.value:.1%}, and {dfr.value:.1%} with a retrained last layer"
    if base.value - base.error >= GOOD_ENOUGH:
        return "neither", f"Neither is much of a limit: worst-group accuracy is already {base.value:.1%}."
    helps = gain.value > 2 * gain.error and won > 2 * dfr.error
    if helps and won > left:
        return "last_layer", f"The last layer is the limit: {change}."
    if fewest < FEW or (not helps and won + 2 * gain.error > left):
        return "unclear", f"There are too few samples to tell whether the last layer is the limit: {change}."
    if helps and won > left / 2:
        return "both", (
            f"Both are limits: for the last layer, {change}. That is {100 * won:.0f} points above "
            f"both the model and guessing, and the features leave {100 * left:.0f}."
        )
    if max(base.value, dfr.value) >= GOOD_ENOUGH:
        return "neither", f"Neither is much of a limit: worst-group accuracy is {both}."
    return "features", (
        f"The features are the limit: even with a retrained last layer, worst-group accuracy is "
        f"{dfr.value:.1%} (it was {base.value:.1%}, and guessing gives {chance:.0%})."
    )
