"""The order and names of groups, training mixes, and accuracy by group.

A group is a pair (label y, attribute a). With A attribute values its index is y·A + a, so binary data has
the four groups 00, 01, 10, 11, in that order.
"""

# ruff: noqa: F401
from shiftlens.groups.arrays import Floats, Ints, balanced_weights, broadcast, checked, with_mean_one
from shiftlens.groups.mix import ATTRIBUTE_SIGN, LABEL_SIGN, SHIFTS, Mix
from shiftlens.groups.naming import BINARY, FEW_ROWS, GROUPS, JOIN, MAX_GROUPS, Groups
from shiftlens.groups.scores import GroupAccuracy, PredictedByGroup, accuracy_by_group
