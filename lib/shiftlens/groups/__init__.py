"""The order and names of groups, training mixes, and accuracy by group.

A group is a pair (label y, attribute a). With A attribute values its index is y·A + a, so binary data has
the four groups 00, 01, 10, 11, in that order.
"""

from shiftlens.groups._scores import GroupAccuracy, PredictedByGroup, accuracy_by_group
from shiftlens.groups.arrays import Floats, Ints, broadcast, checked
from shiftlens.groups.mix import ATTRIBUTE_SIGN, LABEL_SIGN, SHIFTS, Mix
from shiftlens.groups.naming import BINARY, GROUPS, JOIN, Groups

__all__ = [
    "ATTRIBUTE_SIGN",
    "BINARY",
    "GROUPS",
    "JOIN",
    "LABEL_SIGN",
    "SHIFTS",
    "Floats",
    "GroupAccuracy",
    "Groups",
    "Ints",
    "Mix",
    "PredictedByGroup",
    "accuracy_by_group",
    "broadcast",
    "checked",
]
