"""`forecast`, and what it shares with `plan`."""

import argparse
import sys
import warnings
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import shiftlens as sl
from shiftlens.cli import options

if TYPE_CHECKING:
    import pandas as pd

BY_GROUP = "a number for each group in order, or by name, as in cat/indoors=5,dog=3 (3 for each group of dog)"
_MOST_SIDE_BY_SIDE = 6  # groups


def register(commands: argparse._SubParsersAction) -> None:
    forecast = commands.add_parser("forecast", help="accuracy at counts not yet trained on")
    options.add_runs_arguments(forecast)
    asked = forecast.add_mutually_exclusive_group(required=True)
    asked.add_argument("--at", metavar="FILE", help="a table with n_00, n_01, …, and perhaps weight_00, …")
    asked.add_argument(
        "--counts", type=options.amounts_by_group, action="append", help=f"{BY_GROUP}; may be repeated"
    )
    weighting = forecast.add_mutually_exclusive_group()
    weighting.add_argument("--weights", type=options.numbers_by_group, help="of one sample of each group")
    weighting.add_argument("--reweighted", action="store_true", help="weigh all groups equally in the loss")
    forecast.add_argument(
        "--test-counts",
        type=options.amounts_by_group,
        metavar="COUNTS",
        help="give intervals for a fresh test set of this size (default: the test set of the runs)",
    )
    add_mix_argument(forecast, "those trained on")
    forecast.set_defaults(run=_forecast)


def add_mix_argument(parser: argparse.ArgumentParser, default: str) -> None:
    about = f"the groups' counts or shares that overall accuracy is under (default: {default})"
    parser.add_argument("--mix", type=options.numbers_by_group, metavar="COUNTS", help=about)


def by_group(flag: str, values: Any, groups: "sl.Groups", default: float | None = None) -> Any:
    """A flag's numbers in group order, so that a mistake in them names the flag."""
    import numpy as np

    from shiftlens.forecasting.measurements import MAX_COUNT
    from shiftlens.planning.offers import one_a_group

    if values is None:
        return None
    most = MAX_COUNT if default == MAX_COUNT else np.inf  # only availability may be unlimited
    if isinstance(values, dict):
        return one_a_group(flag, {key: min(n, most) for key, n in values.items()}, groups, default)
    amounts = np.minimum(values, most)
    return one_a_group(flag, amounts.item() if amounts.size == 1 and default else amounts, groups)


def answers(
    arguments: argparse.Namespace, ask: Callable[["sl.Forecaster"], tuple[Any, list[str]]]
) -> list[tuple[dict[str, object], "sl.Forecaster", Any, dict[str, Any]]]:
    """For each fit: its --by values, the model, the answer, and the calibration's report for JSON."""
    found = []
    with warnings.catch_warnings(action="ignore", category=sl.ForecastWarning):
        for values, model in options.fits_of(arguments, sl.calibrate):
            answer, doubts = ask(model)
            doubts = list(dict.fromkeys(model.warnings + doubts))
            for warning in doubts:
                print(f"Warning: {options.heading(values).replace(chr(10), ' ')}{warning}", file=sys.stderr)
            report = {"backtest": model.backtest and asdict(model.backtest), "warnings": doubts}
            found.append((values, model, answer, report | {"groups": model.groups.names}))
    return found


def _forecast(arguments: argparse.Namespace) -> None:
    from shiftlens import table

    def ask(model: "sl.Forecaster") -> tuple["pd.DataFrame", list[str]]:
        groups = model.groups
        if arguments.at:
            counts: Any = table.read_counts(arguments.at, groups=groups)
        else:
            counts = [by_group("--counts", given, groups) for given in arguments.counts]
        with warnings.catch_warnings(record=True, action="always", category=sl.ForecastWarning) as caught:
            rows = model.forecast(
                counts,
                weights=by_group("--weights", arguments.weights, groups, 1),
                test_counts=by_group("--test-counts", arguments.test_counts, groups),
                reweighted=arguments.reweighted,
                mix=by_group("--mix", arguments.mix, groups),
            )
        return rows, [str(note.message) for note in caught if note.category is sl.ForecastWarning]

    found = answers(arguments, ask)
    if arguments.json:
        options.print_json(
            [values | row | report for values, _, rows, report in found for row in rows.to_dict("records")]
        )
    else:
        print("\n\n".join(f"{options.heading(v)}{_text(rows, m.groups)}\n\n{m}" for v, m, rows, _ in found))


def _text(rows: "pd.DataFrame", groups: "sl.Groups") -> str:
    import pandas as pd

    counts, accuracies = groups.columns("n"), groups.columns("acc")
    if len(groups) <= _MOST_SIDE_BY_SIDE and groups == sl.Groups.numbered(*groups.shape):
        shown = rows[counts].join(rows[accuracies].map(percent)).assign(**summaries(rows))
        return shown.to_string(index=False)
    blocks = []
    for index in rows.index:
        row = rows.loc[[index]]
        cells = [with_interval(row, column)[0] for column in accuracies]
        shown = pd.DataFrame(
            {"samples": row[counts].iloc[0].array, "accuracy (90% interval)": cells}, groups.names
        )
        totals = ", ".join(f"{name.split()[0]} {cell}" for name, (cell,) in summaries(row).items())
        blocks.append(f"{shown.to_string()}\n{totals}")
    return "\n\n".join(blocks)


def percent(accuracy: float) -> str:
    return f"{accuracy:.1%}".replace("nan%", "")


def with_interval(rows: "pd.DataFrame", name: str) -> list[str]:
    return [
        f"{value:.1%} ({100 * low:.1f} to {100 * high:.1f})" if percent(value) else "not measured"
        for value, low, high in rows[[name, f"{name}_low", f"{name}_high"]].to_numpy(dtype=float)
    ]


def summaries(rows: "pd.DataFrame") -> dict[str, list[str]]:
    return {
        "AA (90% interval)": with_interval(rows, "adjusted_accuracy"),
        "WGA (90% interval)": with_interval(rows, "worst_group_accuracy"),
        "overall": list(map(percent, rows["overall_accuracy"])),
    }
