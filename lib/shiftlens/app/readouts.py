"""The numbers that follow a slider, as HTML."""

from shiftlens.app.parts import tile
from shiftlens.groups import SHIFTS, Mix
from shiftlens.separability.published_mixes import Preset
from shiftlens.theory.against_balanced import AgainstBalanced
from shiftlens.views.style import GROUP_COLOURS, SHIFT_COLOURS, SHIFT_LABELS

_SHIFT_TESTS = dict(zip(SHIFTS, ("are class 1", "have attribute = class", "have attribute 1"), strict=True))
_METRICS = {"adjusted_accuracy": "AA", "worst_group_accuracy": "WGA"}


def summary(outcome: AgainstBalanced) -> str:
    mean = _loss("The mean over the groups", outcome.adjusted_loss)
    lowest = _loss("The lowest of the groups", outcome.worst_group_loss)
    tiles = [
        tile("aa", "Adjusted accuracy (AA)", f"{outcome.adjusted_accuracy:.1%}", mean),
        tile("wga", "Worst group (WGA)", f"{outcome.worst_group_accuracy:.1%}", lowest),
        tile("balanced", "With balanced data", f"{outcome.balanced_accuracy:.1%}", "For every group"),
    ]
    return f'<div class="tiles">{"".join(tiles)}</div>'


def groups(outcome: AgainstBalanced, example: Preset) -> str:
    rows = ""
    for group, share, accuracy in zip(outcome.groups, outcome.shares, outcome.group_accuracy, strict=True):
        colour = GROUP_COLOURS[group[:2]]
        name = f"{example.classes[int(group[0])]}, {example.attributes[int(group[1])]}"
        if group[2:]:
            name += f", 2nd attribute {group[2]}"
        if group[2:] == "1":
            colour = f"repeating-linear-gradient(135deg, {colour} 0 2px, white 2px 3.5px)"
        rows += f"""<tr>
            <th scope="row"><i class="dot" style="background:{colour}"></i><b>{group}</b> {name}</th>
            <td class="number">{share:.1%}</td>
            <td class="number" id="acc_{group}"><b>{accuracy:.1%}</b></td>{_bar(accuracy, colour)}
        </tr>"""
    return f"""<h2>Accuracy by group</h2><table><tr class="head">
        <th>Class, attribute</th><th class="number">Of data</th><th class="number">Accuracy</th><td></td>
    </tr>{rows}</table>"""


def shifts(mix: Mix) -> str:
    rows = ""
    for shift, strength in mix.shifts.items():
        detail = f"{(1 + strength) / 2:.1%} {_SHIFT_TESTS[shift]}" if strength else "absent"
        rows += f"""<tr id="{shift}" class="{"" if strength else "absent"}">
            <th scope="row">{SHIFT_LABELS[shift]}</th>
            <td class="note">{detail}</td>{_bar(abs(float(strength)), SHIFT_COLOURS[shift])}
        </tr>"""
    dependence = round(float(mix.dependence), 12) + 0.0
    meaning = "0 would be none" if dependence else "the attribute says nothing about the class"
    return f"""<h2>Shifts in this mix</h2><table>{rows}</table>
    <p class="note">Dependence of attribute on class, α₊ + α₋ − 1: {dependence:.3g} ({meaning}).</p>"""


def published(preset: Preset, at_preset: bool) -> str:
    """A preset's published figures beside the theory's at that preset, wherever the sliders are."""
    moved = "" if at_preset else " (you have moved away from it)"
    remarks = f"m₁ and m₂ were fitted to {preset.fitted_to}."
    if preset.m2_at_least is not None:
        remarks += f" Any m₂ above {preset.m2_at_least:.2g} fits about as well."
    if preset.miss > 0.002:
        remarks += f" <b>The theory misses by {100 * preset.miss:.1f} points.</b>"
    return f"""<p id="published" class="remark">{preset.source}: published {_listed(preset.published)}.
    Theory at this preset{moved}, with unlimited data and one attribute: {_listed(preset.theory)}.
    <span class="note">{remarks}</span></p>"""


def _listed(figures: dict[str, float]) -> str:
    return ", ".join(f"{_METRICS[metric]} <b>{value:.1%}</b>" for metric, value in figures.items())


def _loss(gloss: str, loss: float) -> str:
    points = round(100 * loss, 1)
    change = f"<b>{abs(points)} points {'below' if points > 0 else 'above'}</b>" if points else "Level with"
    return f'<span class="gloss">{gloss}. </span>{change} balanced data'


def _bar(fraction: float, colour: str) -> str:
    return f'<td class="bar"><span><i style="width:{fraction:.1%};background:{colour}"></i></span></td>'
