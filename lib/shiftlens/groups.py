"""The order and names of groups, training mixes, and accuracy by group.

A group is a pair (label y, attribute a). With A attribute values its index is y·A + a, so binary data has
the four groups 00, 01, 10, 11, in that order.
"""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations, product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftlens.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

JOIN = " / "  # between the parts of a group's name
GROUPS = ("00", "01", "10", "11")
LABEL_SIGN = np.array([-1.0, -1.0, 1.0, 1.0])
ATTRIBUTE_SIGN = np.array([-1.0, 1.0, -1.0, 1.0])
SHIFTS = ("class_imbalance", "spurious_correlation", "under_representation")


@dataclass(frozen=True)
class Groups:
    """The names and order of groups. Arrays by group have them on the last axis, in this order.

    `classes` and `attributes` are the names of the label's and the attribute's values. Several attribute
    columns make one value each, as in "Black / Female". With no `classes`, the groups are the attribute's
    values alone, as FMoW's regions are.

    >>> groups = Groups(("cat", "dog"), ("indoors", "outdoors"))
    >>> groups.names[1], groups.columns("acc")[1]
    ('cat / outdoors', 'acc_01')
    >>> groups.numbers("cost", {"dog": 2, "dog/outdoors": 5}, default=1).tolist()
    [1.0, 1.0, 2.0, 5.0]
    """

    classes: tuple[str, ...]
    attributes: tuple[str, ...] = ("0",)

    def __post_init__(self) -> None:
        for field in ("classes", "attributes"):
            names = tuple(map(str, getattr(self, field)))
            if len(set(names)) < len(names):
                raise InputError(f"Two {field} have the same name: {', '.join(names):.200}.")
            object.__setattr__(self, field, names)

    @classmethod
    def numbered(cls, n_classes: int = 2, n_attributes: int = 2) -> Self:
        """For data that names neither its classes nor its attribute values."""
        return cls(tuple(map(str, range(n_classes))), tuple(map(str, range(n_attributes))))

    @property
    def shape(self) -> tuple[int, int]:
        """What the last axis of an array by group can be reshaped to: (classes, attribute values)."""
        return len(self.classes) or 1, len(self.attributes)

    def __len__(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def is_binary(self) -> bool:
        """Whether these are the theory's four groups."""
        return self.shape == (2, 2)

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        """Each group's class and attribute value."""
        return list(product(self.classes or ("",), self.attributes))

    @cached_property
    def codes(self) -> list[str]:
        """Column suffixes: "01", or "12_3" where a label or attribute can reach 10."""
        if not self.classes:
            return [name.lower() for name in self.attributes]
        separator = "_" if max(self.shape) > 10 else ""
        return [f"{y}{separator}{a}" for y, a in np.ndindex(self.shape)]

    @cached_property
    def names(self) -> list[str]:
        """What to print for each group."""
        if self != self.numbered(*self.shape):
            return [JOIN.join(parts) for parts in self._parts]
        if self.shape[1] == 1:
            return [f"class {name}" for name in self.classes]
        return [f"group {code}" for code in self.codes]

    def columns(self, prefix: str) -> list[str]:
        """A table's columns for one quantity, such as "n", "acc", "n_test" or "weight"."""
        return [f"{prefix}_{code}" for code in self.codes]

    def index(self, y: ArrayLike, a: ArrayLike) -> Ints:
        """The group of each pair of class and attribute numbers; −1 where the attribute is −1, unknown."""
        y, a = np.asarray(y, dtype=np.int64), np.asarray(a, dtype=np.int64)
        return np.where(a < 0, -1, y * len(self.attributes) + a) if self.classes else a

    def numbers(self, name: str, values: Any, default: float | None = None) -> Floats:
        """Non-negative numbers of shape (..., groups), for the argument that messages call `name`.

        `values` are in group order, or a mapping whose keys name a class, an attribute value or both
        ("dog/outdoors"). The more specific key wins, and groups that no key names get `default`.
        """
        if isinstance(values, Mapping) or (
            hasattr(values, "keys") and not self._in_order(list(values.keys()))
        ):
            return self._by_name(name, dict(values), default)
        array = checked(name, values, 0)
        if array.shape[-1:] != (len(self),):
            wanted = "four" if len(self) == 4 else len(self)
            got = array.size if array.ndim < 2 else f"shape {array.shape}"
            raise InputError(f"{name} needs {wanted} numbers, for {', '.join(self.names):.300}; got {got}.")
        return array

    def _in_order(self, keys: list[Any]) -> bool:
        """Whether a Series is a plain list: its index counts rows, or for four groups names none of them."""
        unnamed = self.is_binary and len(keys) == 4 and not any(_folded(_text(k)) in self._keys for k in keys)
        return unnamed or keys == list(range(len(self)))

    def _by_name(self, name: str, values: dict[Any, Any], default: float | None) -> Floats:
        claims: list[list[tuple[int, Any]]] = [[] for _ in range(len(self))]
        for key in values:
            members, precision = self._named_by(name, key)
            for group in members:
                claims[group].append((precision, key))
        chosen = {}
        for title, own in zip(self.names, claims, strict=True):
            keys = [key for precision, key in own if precision == max(claim[0] for claim in own)]
            if not keys and default is None:
                raise InputError(f"{name} has no number for {title}; give one for every group.")
            if any(not np.array_equal(values[key], values[keys[0]]) for key in keys):
                raise InputError(f"In {name}, {keys[0]} and {keys[1]} both cover {title}; give it its own.")
            chosen[title] = checked(name, values[keys[0]] if keys else default or 0, 0)
        return np.stack(broadcast(**chosen), axis=-1)

    def _named_by(self, name: str, key: Any) -> tuple[list[int], int]:
        """The groups that a key covers, and how many of a group's parts it names."""
        text = _text(key)
        meanings = self._keys.get(_folded(text))
        if not meanings:
            known = dict.fromkeys(part for parts in self._parts for part in parts)
            raise InputError(
                f"In {name}, {text!r:.60} names no group; the names are {', '.join(known):.300}."
            )
        if len(meanings) > 1:
            example = self.names[next(iter(meanings.values()))[0]]
            raise InputError(
                f"In {name}, {text!r:.60} has two meanings; name a whole group, as in {example!r}."
            )
        ((positions, members),) = meanings.items()
        return members, len(positions)

    @cached_property
    def _parts(self) -> list[list[str]]:
        shown = len(self.attributes) > 1 or not self.classes
        return [[y] * bool(self.classes) + a.split(JOIN) * shown for y, a in self.pairs]

    @cached_property
    def _keys(self) -> dict[str, dict[tuple[int, ...], list[int]]]:
        """For every way to name groups: the positions of the parts that it uses, and the groups."""
        keys: dict[str, dict[tuple[int, ...], list[int]]] = {}
        for group, parts in enumerate(self._parts):
            every = tuple(range(len(parts)))
            for positions in (some for size in every for some in combinations(every, size + 1)):
                key = _folded("/".join(parts[i] for i in positions))
                keys.setdefault(key, {}).setdefault(positions, []).append(group)
        for group, (y, a) in enumerate(np.ndindex(self.shape)):
            columns = (f"{prefix}_{self.codes[group]}" for prefix in ("n", "n_test", "weight"))
            for spelling in (self.names[group], self.codes[group], f"{y}_{a}", *columns):
                keys.setdefault(_folded(spelling), {tuple(range(len(self._parts[group]))): [group]})
        return keys


def _text(key: Any) -> str:
    return "/".join(map(str, key)) if isinstance(key, tuple) else str(key)


def _folded(name: str) -> str:
    return "/".join(part.strip() for part in unicodedata.normalize("NFC", name).casefold().split("/"))


BINARY = Groups.numbered(2, 2)


def checked(name: str, values: ArrayLike, low: float, high: float = np.inf) -> Floats:
    """`values` as a float array, or an error that names the first one outside `low` to `high`."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numeric; got {values!r:.60}.") from None
    outside = ~((array >= low) & (array <= high) & np.isfinite(array))
    if outside.any():
        allowed = f"a finite number of at least {low:g}" if high == np.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be {allowed}; got {array[outside][0]:.10g}.")
    return array


def broadcast(**arrays: Floats) -> tuple[Floats, ...]:
    try:
        return np.broadcast_arrays(*arrays.values())
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"These shapes do not broadcast together: {shapes}.") from None


@dataclass(frozen=True, init=False, eq=False)
class Mix:
    """The shares of the four groups in training data, for two classes and two attribute values.

    Each argument is a probability, or an array of them, and the three broadcast together.

    alpha_pos: P(a=1 | y=1), the share of class 1 that has attribute 1.
    alpha_neg: P(a=0 | y=0), the share of class 0 that has attribute 0.
    beta: P(y=1), the share of class 1. It must lie strictly between 0 and 1.

    >>> Mix(alpha_pos=0.9, alpha_neg=0.9, beta=0.5).shares.round(2).tolist()
    [0.45, 0.05, 0.05, 0.45]
    """

    alpha_pos: Floats
    alpha_neg: Floats
    beta: Floats

    def __init__(self, *, alpha_pos: ArrayLike, alpha_neg: ArrayLike, beta: ArrayLike) -> None:
        given = {"alpha_pos": alpha_pos, "alpha_neg": alpha_neg, "beta": beta}
        arrays = {name: checked(name, value, 0, 1).copy() for name, value in given.items()}
        if ((arrays["beta"] == 0) | (arrays["beta"] == 1)).any():
            raise InputError(
                "One class is empty (beta is 0 or 1); a classifier needs samples of both classes."
            )
        for name, array in zip(arrays, broadcast(**arrays), strict=True):
            object.__setattr__(self, name, array[()])

    @classmethod
    def from_counts(cls, counts: ArrayLike | Mapping[str, Any]) -> Self:
        """The mix of these `counts` or shares: of 00, 01, 10 and 11 on the last axis, or by those keys."""
        n00, n01, n10, n11 = np.moveaxis(BINARY.numbers("counts", counts), -1, 0)
        negative, positive = n00 + n01, n10 + n11
        for y, size in enumerate((negative, positive)):
            if (size == 0).any():
                raise InputError(
                    f"Class {y} is empty (groups {y}0 and {y}1 are both 0); both classes need samples."
                )
        return cls(alpha_pos=n11 / positive, alpha_neg=n00 / negative, beta=positive / (negative + positive))

    @classmethod
    def typical(cls, shift: str, zeta: ArrayLike) -> Self:
        """One kind of shift alone.

        `shift` is "class_imbalance", "spurious_correlation" or "under_representation". `zeta` is the share
        that its two majority groups hold between them, so 0.5 is balanced.
        """
        zeta = checked("zeta", zeta, 0, 1)
        match shift:
            case "class_imbalance":
                return cls(alpha_pos=0.5, alpha_neg=0.5, beta=zeta)
            case "spurious_correlation":
                return cls(alpha_pos=zeta, alpha_neg=zeta, beta=0.5)
            case "under_representation":
                return cls(alpha_pos=zeta, alpha_neg=1 - zeta, beta=0.5)
        raise InputError(f"Unknown shift {shift!r}; choose from {', '.join(SHIFTS)}.")

    @classmethod
    def grid(cls, steps: int) -> Self:
        """Every (alpha_pos, alpha_neg, beta) in i/steps for 0 < i < steps, on three axes in that order."""
        axis = np.arange(1, steps) / steps
        return cls(alpha_pos=axis[:, None, None], alpha_neg=axis[:, None], beta=axis)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the three broadcast arrays; () for a single mix."""
        return self.beta.shape

    def __getitem__(self, index: Any) -> Self:
        return type(self)(
            alpha_pos=self.alpha_pos[index], alpha_neg=self.alpha_neg[index], beta=self.beta[index]
        )

    @property
    def shares(self) -> Floats:
        """The share of each of the groups 00, 01, 10 and 11, on a last axis that sums to 1."""
        pos, neg, beta = self.alpha_pos, self.alpha_neg, self.beta
        return np.stack([(1 - beta) * neg, (1 - beta) * (1 - neg), beta * (1 - pos), beta * pos], axis=-1)

    def counts(self, n: int) -> Ints:
        """Whole counts that sum to `n`, each within one of its exact share (largest remainders)."""
        exact = (self.shares * n).round(6)
        counts = np.floor(exact)
        rank = np.argsort(np.argsort(counts - exact, axis=-1, kind="stable"), axis=-1)
        return (counts + (rank < n - counts.sum(axis=-1, keepdims=True))).astype(np.int64)

    @property
    def dependence(self) -> Floats:
        """P(a=1 | y=1) − P(a=1 | y=0). Zero when the attribute says nothing about the label."""
        return self.alpha_pos + self.alpha_neg - 1

    @property
    def shifts(self) -> dict[str, Floats]:
        """The paper's tests, P(y=1), P(a=y) and P(a=1), each rescaled to run from −1 to 1 with 0 for absent.

        P(a=y) also leaves ½ when a is independent of y and both are skewed, so read it beside `dependence`.
        """
        shares = self.shares
        signs = (LABEL_SIGN, LABEL_SIGN * ATTRIBUTE_SIGN, ATTRIBUTE_SIGN)
        return {shift: (shares @ sign).round(12) + 0.0 for shift, sign in zip(SHIFTS, signs, strict=True)}


class PredictedByGroup:
    """The two summaries of any theory's accuracies. Folding over the groups beats reducing a short axis."""

    group_accuracy: Floats  # the groups are on the last axis

    @property
    def adjusted_accuracy(self) -> Floats:
        return reduce(np.add, np.moveaxis(self.group_accuracy, -1, 0)) / self.group_accuracy.shape[-1]

    @property
    def worst_group_accuracy(self) -> Floats:
        return reduce(np.minimum, np.moveaxis(self.group_accuracy, -1, 0))


@dataclass(frozen=True, eq=False)
class GroupAccuracy:
    """Accuracy and sample count of every group. An empty group has NaN and is left out of the summaries."""

    accuracy: Floats
    count: Ints

    @property
    def adjusted(self) -> float:
        return float(np.nanmean(self.accuracy))

    @property
    def worst(self) -> float:
        return float(np.nanmin(self.accuracy))

    def weighted(self, weights: ArrayLike) -> float:
        """The accuracy on a mixture with these group weights; NaN if it needs a group with no samples."""
        weights = np.asarray(weights, dtype=np.float64)
        return float(np.average(self.accuracy[weights > 0], weights=weights[weights > 0]))


def accuracy_by_group(correct: ArrayLike, group: ArrayLike, n_groups: int = 4) -> GroupAccuracy:
    """`correct` says for each sample whether it was classified right. A negative `group` is not counted."""
    correct, group = np.asarray(correct, dtype=np.float64), np.asarray(group, dtype=np.int64)
    if correct.shape != group.shape:
        raise InputError(f"Got {correct.size} predictions for {group.size} samples.")
    counted = group >= 0
    count = np.bincount(group[counted], minlength=n_groups)
    hits = np.bincount(group[counted], weights=correct[counted], minlength=n_groups)
    return GroupAccuracy(np.where(count > 0, hits / np.maximum(count, 1), np.nan), count)
