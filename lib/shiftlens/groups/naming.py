"""The order and names of groups, and numbers given by those names."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from shiftlens.errors import InputError
from shiftlens.groups.arrays import Floats, Ints, broadcast, checked

JOIN = " / "  # between the parts of a group's name
GROUPS = ("00", "01", "10", "11")
MAX_GROUPS = 1000  # in a fix, a pilot or a forecast
FEW_ROWS = 30  # a group with fewer is too small to measure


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
        for title, claims_on_group in zip(self.names, claims, strict=True):
            best = max((precision for precision, _ in claims_on_group), default=None)
            keys = [key for precision, key in claims_on_group if precision == best]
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
