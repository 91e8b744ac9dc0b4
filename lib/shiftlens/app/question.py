"""The planner's form: the counts in hand, what more would cost, and the goal."""

from typing import Any

import numpy as np
import panel as pn
import param

from shiftlens.app.parts import box, choice, html, styled
from shiftlens.groups import GROUPS, Floats, checked
from shiftlens.views.style import GROUP_LABELS

_COLUMNS = {"have": "You have", "cost": "Cost of one", "available": "Available"}


class Question(pn.viewable.Viewer):
    goal = param.Selector(objects={"Spend a budget": "budget", "Reach a target": "target"})
    metric = param.Selector(objects={"Raise WGA": "worst_group_accuracy", "Raise AA": "adjusted_accuracy"})
    edited = param.Event()

    def __init__(self) -> None:
        super().__init__()
        starts = {"have": {}, "cost": {"value": "1"}, "available": {"placeholder": "any"}}
        self._cells = {
            column: [
                pn.widgets.TextInput(label=f"{title}, group {group}", **starts[column], **styled("cell"))
                for group in GROUPS
            ]
            for column, title in _COLUMNS.items()
        }
        self._amounts = {
            "budget": pn.widgets.TextInput(
                label="Budget, in the units of the costs", value="500", **styled("entry")
            ),
            "target": pn.widgets.TextInput(label="Target accuracy in %", value="80", **styled("entry")),
        }
        self._changed()
        self.param.watch(self._changed, ["goal", "metric"])
        for entry in [*self._amounts.values(), *(cell for cells in self._cells.values() for cell in cells)]:
            entry.param.watch(self._changed, "value")

    def __panel__(self) -> pn.Column:
        cells = [html(f'<span class="note">{title}</span>') for title in ("Group", *_COLUMNS.values())]
        for group, *entries in zip(GROUPS, *self._cells.values(), strict=True):
            cells += [html(f'<b title="{GROUP_LABELS[group]}">{group}</b>'), *entries]
        return box(
            "stack tight",
            box("sheet", *cells),
            html('<p class="note">Group 10 is class 1 with attribute 0, and so on.</p>'),
            html("<h2>3. Your goal</h2>"),
            choice(self.param.metric),
            choice(self.param.goal),
            *self._amounts.values(),
        )

    def suggest(self, counts: Floats) -> None:
        """Fill in the counts, unless the visitor has put in their own."""
        cells = self._cells["have"]
        if all(cell.value == cell.placeholder for cell in cells):
            for cell, count in zip(cells, counts, strict=True):
                cell.value = cell.placeholder = f"{count:.0f}"

    def arguments(self) -> dict[str, Any]:
        """For `Forecaster.plan`."""
        amount = self._amounts[self.goal]
        goal = _number(amount) if self.goal == "budget" else _number(amount, 100) / 100
        return {
            "have": [_number(cell) for cell in self._cells["have"]],
            "cost": [_number(cell) for cell in self._cells["cost"]],
            "available": [_number(cell) if cell.value.strip() else None for cell in self._cells["available"]],
            "metric": self.metric,
            self.goal: goal,
        }

    def _changed(self, *_: Any) -> None:
        for goal, amount in self._amounts.items():
            amount.visible = goal == self.goal
        self.edited = True


def _number(entry: pn.widgets.TextInput, most: float = np.inf) -> float:
    return float(checked(f"“{entry.label}”", entry.value.strip().removesuffix("%"), 0, most))
