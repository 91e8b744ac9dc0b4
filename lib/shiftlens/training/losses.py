"""The built-in methods' losses. Each takes a batch and the method's options."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shiftlens.datasets.base import Dataset
from shiftlens.groups import Ints
from shiftlens.training.classifier import Classifier
from shiftlens.training.devices import on_device
from shiftlens.training.requirements import anchor_rows

Options = dict[str, Any]
Penalised = tuple[Tensor | None, bool]

_MMD_RATES = (0.001, 0.01, 0.1, 1, 10, 100, 1000)
_FAIR_BANDWIDTHS = (0.1, 0.2, 0.3, 0.4, 0.5)
_TEST_THRESHOLD = NormalDist().inv_cdf(0.95)


@dataclass(frozen=True)
class Batch:
    """What a loss sees. Labels stay on the CPU, where it is cheap to ask which groups are present."""

    features: Tensor  # (n, d)
    logits: Tensor  # (n, classes)
    targets: Tensor  # y on the device, or class probabilities under MixUp
    y: Ints
    a: Ints
    group: Ints
    class_counts: Ints  # this and the next two are of the whole training set
    group_counts: Ints
    joint_counts: Ints  # (classes, attribute values)
    progress: float  # the share of all steps already taken
    state: dict[str, Tensor]  # the method's own, kept between steps and in checkpoints

    @property
    def losses(self) -> Tensor:
        """Each sample's cross-entropy."""
        return functional.cross_entropy(self.logits, self.targets, reduction="none")

    def tensor(self, values: Any) -> Tensor:
        return on_device(torch.as_tensor(values, dtype=self.logits.dtype), self.logits.device)

    def take(self, values: Tensor, positions: Ints) -> Tensor:
        """`values[positions]`, without the wait that a NumPy index causes on a GPU."""
        return values[on_device(positions, values.device)]

    def means(self, values: Tensor, labels: Ints, size: int) -> Tensor:
        """The mean of `values` for each label below `size`; 0 for a label that the batch lacks."""
        members = labels == np.arange(size)[:, None]
        return self.tensor(members / members.sum(axis=1, keepdims=True).clip(min=1)) @ values

    def by_attribute(self, values: Tensor) -> list[Tensor]:
        return [self.take(values, np.flatnonzero(self.a == a)) for a in np.unique(self.a)]

    def joint_means(self, values: Tensor) -> tuple[Tensor, np.ndarray]:
        """Means indexed [y, a], and which of those the batch holds."""
        shape = self.joint_counts.shape
        cell = self.y * self.joint_counts.shape[1] + self.a
        present = np.bincount(cell, minlength=self.joint_counts.size).reshape(shape) > 0
        return self.means(values, cell, self.joint_counts.size).unflatten(0, shape), present


def erm(batch: Batch, options: Options) -> Tensor:
    return batch.losses.mean()


def logit_adjustment(batch: Batch, options: Options) -> Tensor:
    offsets = np.log((batch.class_counts / batch.class_counts.sum()) ** options["tau"] + 1e-12)
    return functional.cross_entropy(batch.logits + batch.tensor(offsets), batch.targets)


def irm(batch: Batch, options: Options) -> Penalised:
    logits = batch.logits
    # The derivative of each sample's loss by a factor on its logits, at 1.
    slopes = (logits.softmax(dim=1) * logits).sum(dim=1) - logits.gather(1, batch.targets[:, None])[:, 0]
    risks = torch.stack([losses.mean() for losses in batch.by_attribute(batch.losses)])
    products = [part[::2].mean() * part[1::2].mean() for part in batch.by_attribute(slopes) if len(part) > 1]
    weight = options["penalty_weight"] if batch.progress >= options["switch"] else 1.0
    return risks.mean() + weight * sum(products) / len(risks), bool(products)


def coral(batch: Batch, options: Options) -> Penalised:
    def covariance(features: Tensor) -> Tensor:  # Tensor.cov would wait for a GPU at every step
        centred = features - features.mean(dim=0)
        return centred.T @ centred / (len(features) - 1)

    def distance(first: Tensor, second: Tensor) -> Tensor:
        means = first.mean(dim=0) - second.mean(dim=0)
        return means.square().mean() + (covariance(first) - covariance(second)).square().mean()

    return _aligned(batch, options, distance, least=2)


def mmd(batch: Batch, options: Options) -> Penalised:
    def similarity(first: Tensor, second: Tensor) -> Tensor:
        squared = _squared_distances(first, second)
        if first is second:  # rounding leaves a diagonal that the narrow kernels would magnify
            squared = squared * (1 - torch.eye(len(first), device=first.device))
        return torch.exp(-squared[..., None] * batch.tensor(_MMD_RATES)).sum(dim=-1).mean()

    def distance(first: Tensor, second: Tensor) -> Tensor:
        return similarity(first, first) + similarity(second, second) - 2 * similarity(first, second)

    return _aligned(batch, options, distance, least=1)


def _aligned(batch: Batch, options: Options, distance: Callable[..., Tensor], least: int) -> Penalised:
    """The mean loss, plus the mean distance between the features of two attribute values."""
    parts = [part for part in batch.by_attribute(batch.features) if len(part) >= least]
    distances = [distance(*pair) for pair in combinations(parts, 2)]
    penalty = sum(distances) / max(len(distances), 1)
    return batch.losses.mean() + options["penalty_weight"] * penalty, bool(distances)


def _squared_distances(first: Tensor, second: Tensor) -> Tensor:
    norms = first.square().sum(dim=1)[:, None] + second.square().sum(dim=1)
    return (norms - 2 * first @ second.T).clamp(min=0)


def mmd_b_fair(batch: Batch, options: Options) -> Penalised:
    features = functional.normalize(batch.features, dim=1)  # on raw features these kernels underflow

    def powers(within: np.ndarray, labels: Ints, population: Any) -> list[Tensor]:
        """The power at each bandwidth, of the test between labels 0 and 1. Empty if either has under two."""
        sides = [np.flatnonzero(within & (labels == value)) for value in (0, 1)]
        n = min(map(len, sides))
        if n < 2:
            return []
        blocks = math.isqrt(max(population // n, 1) * n)
        return [
            _test_power(batch.take(features, np.concatenate([side[:n] for side in sides])), blocks, batch)
        ]

    everything = np.ones(len(batch.y), dtype=bool)
    counts = batch.joint_counts
    if options["conditional"]:
        target = powers(everything, batch.y, batch.class_counts.max())
        sensitive = [power for y in (0, 1) for power in powers(batch.y == y, batch.a, counts[y].max())]
    else:
        target = powers(everything, batch.y, batch.class_counts[0])
        sensitive = powers(everything, batch.a, counts[:, 0].sum())
    loss = batch.losses.mean()
    if target:
        loss = loss - options["target_weight"] * target[0].max()
    if sensitive:
        loss = loss + options["penalty_weight"] * torch.stack(sensitive).sum(dim=0).max()
    return loss, bool(sensitive)


def _test_power(both: Tensor, blocks: int, batch: Batch) -> Tensor:
    """Of the block MMD test between the first and the second half of `both`."""
    n = len(both) // 2
    kernel = torch.exp(-_squared_distances(both, both) / batch.tensor(_FAIR_BANDWIDTHS)[:, None, None] ** 2)
    h = kernel[:, :n, :n] + kernel[:, n:, n:] - kernel[:, :n, n:] - kernel[:, n:, :n]
    statistic = (h.sum(dim=(1, 2)) - h.diagonal(dim1=1, dim2=2).sum(dim=1)) / (n * (n - 1))
    variance = 4 * h.mean(dim=2).var(dim=1, correction=0)
    return torch.special.ndtr(
        math.sqrt(blocks) * statistic / variance.clamp(min=1e-6).sqrt() - _TEST_THRESHOLD
    )


def group_dro(batch: Batch, options: Options) -> Tensor:
    counts = batch.group_counts
    risks = batch.means(batch.losses, batch.group, len(counts))
    log_q = batch.state.get("log_q", batch.tensor(np.where(counts > 0, 0, -np.inf)))
    adjusted = risks.detach() + batch.tensor(options["C"] / np.sqrt(counts.clip(min=1)))
    batch.state["log_q"] = (log_q + options["eta"] * adjusted).log_softmax(dim=0)
    return batch.state["log_q"].exp() @ risks


def reg(batch: Batch, options: Options) -> Penalised:
    means, present = batch.joint_means(batch.features)
    if not present.all():
        return batch.losses.mean(), False
    attribute, label = (means[:, 1] - means[:, 0]).sum(dim=0), (means[1] - means[0]).sum(dim=0)
    return batch.losses.mean() + options["penalty_weight"] * attribute.norm() / (label.norm() + 1e-12), True


def nc(batch: Batch, options: Options) -> Penalised:
    means, present = batch.joint_means(batch.features)
    if options["incomplete_batches"] == "skip" and not present[batch.joint_counts > 0].all():
        return None, False
    spreads = []
    for y, held in enumerate(present):
        gaps = [(means[y, a] - means[y, b]).square().mean() for a, b in combinations(np.flatnonzero(held), 2)]
        if gaps:
            spreads.append(sum(gaps) / len(gaps))
    return batch.joint_means(batch.losses)[0].sum() + options["penalty_weight"] * sum(spreads), bool(spreads)


def set_head_to_anchors(model: Classifier, dataset: Dataset, rows: Ints, options: Options) -> None:
    """NC's head is never trained: each row is the direction of one group's mean feature."""
    means = [model.encode(anchor).mean(axis=0) for anchor in anchor_rows(dataset, rows, options["anchors"])]
    model.head.requires_grad_(False)
    model.head.weight.copy_(functional.normalize(torch.from_numpy(np.stack(means)), dim=1))
    model.head.bias.zero_()
