"""`forecast` and `plan`."""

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

_FOUR = "N00,N01,N10,N11"


def register(commands: argparse._SubParsersAction) -> None:
    forecast = commands.add_parser("forecast", help="accuracy at counts not yet trained on")
    options.add_runs_arguments(forecast)
    asked = forecast.add_mutually_exclusive_group(required=True)
    asked.add_argument("--at", metavar="COUNTS", help="a table with the columns n_00, n_01, n_10, n_11")
    asked.add_argument(
        "--counts", type=options.four_numbers, action="append", metavar=_FOUR, help="may be repeated"
    )
    forecast.add_argument(
        "--test-counts",
        type=options.four_numbers,
        metavar=_FOUR,
        help="give intervals for a fresh test set of this size (default: the test set of the runs)",
    )
    forecast.add_argument("--reweighted", action="store_true", help="weigh all groups equally in the loss")
    forecast.set_defaults(run=_forecast)

    plan = commands.add_parser("plan", help="which data to collect next")
    options.add_runs_arguments(plan)
    plan.add_argument(
        "--have", type=options.four_numbers, required=True, metavar=_FOUR, help="counts in hand"
    )
    goal = plan.add_mutually_exclusive_group(required=True)
    goal.add_argument("--budget", type=float, help="the most to spend, in the units of the costs")
    goal.add_argument("--target", type=_accuracy, help="the accuracy to reach, as in 0.85 or 85%%")
    plan.add_argument(
        "--metric", default="wga", help="wga (worst-group accuracy, the default) or aa (adjusted)"
    )
    plan.add_argument(
        "--cost", type=options.four_numbers, metavar="C00,C01,C10,C11", help="default: 1 a sample"
    )
    plan.add_argument(
        "--available", type=options.four_numbers, metavar=_FOUR, help="inf for unlimited, the default"
    )
    plan.add_argument(
        "--pool",
        type=_pool,
        action="append",
        default=[],
        metavar="NAME:COST:RATES[:SIZE]",
        help="items to label, as in web:0.1:0.73,0.04,0.01,0.22; may be repeated",
    )
    plan.set_defaults(run=_plan)


def _accuracy(text: str) -> float:
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"needs an accuracy, as in 0.85 or 85%; got {text!r}") from None
    return number / 100 if text.endswith("%") or 1 < number <= 100 else number


def _pool(text: str) -> "sl.Pool":
    try:
        name, cost, rates, *rest = text.split(":")
        (size,) = rest or ["inf"]
        return sl.Pool(name, float(cost), options.four_numbers(rates), float(size))
    except (ValueError, argparse.ArgumentTypeError):
        raise argparse.ArgumentTypeError(
            f"needs NAME:COST:RATES or NAME:COST:RATES:SIZE, as in web:0.1:0.73,0.04,0.01,0.22; got {text!r}"
        ) from None


def _answers(
    arguments: argparse.Namespace, ask: Callable[["sl.Forecaster"], tuple[Any, list[str]]]
) -> list[tuple[dict[str, object], "sl.Forecaster", Any, dict[str, Any]]]:
    """For each fit: its --by values, the model, the answer, and the calibration's report for JSON."""
    answers = []
    with warnings.catch_warnings(action="ignore", category=sl.ForecastWarning):
        for values, model in options.fits_of(arguments, sl.calibrate):
            answer, doubts = ask(model)
            report = {
                "backtest": model.backtest and asdict(model.backtest),
                "warnings": model.warnings + doubts,
            }
            for warning in model.warnings + doubts:
                print(f"Warning: {options.heading(values).replace(chr(10), ' ')}{warning}", file=sys.stderr)
            answers.append((values, model, answer, report))
    return answers


def _forecast(arguments: argparse.Namespace) -> None:
    from shiftlens import table

    counts = arguments.counts or table.read_counts(arguments.at)

    def ask(model: "sl.Forecaster") -> tuple["pd.DataFrame", list[str]]:
        rows = model.forecast(counts, test_counts=arguments.test_counts, reweighted=arguments.reweighted)
        return rows, model.warnings_for(counts)

    answers = _answers(arguments, ask)
    if arguments.json:
        options.print_json(
            [values | row | report for values, _, rows, report in answers for row in rows.to_dict("records")]
        )
        return
    blocks = []
    for values, model, rows, _ in answers:
        shown = (
            rows[table.COUNTS].join(rows[table.ACCURACIES].map("{:.1%}".format)).assign(**_summaries(rows))
        )
        blocks.append(f"{options.heading(values)}{shown.to_string(index=False)}\n\n{model}")
    print("\n\n".join(blocks))


def _plan(arguments: argparse.Namespace) -> None:
    def ask(model: "sl.Forecaster") -> tuple["sl.Plan", list[str]]:
        given = {
            name: getattr(arguments, name)
            for name in ("have", "budget", "target", "metric", "cost", "available")
        }
        plan = model.plan(**given, pools=arguments.pool)
        return plan, plan.warnings

    answers = _answers(arguments, ask)
    if arguments.json:
        records = [values | plan.record() | report for values, _, plan, report in answers]
        options.print_json(records if arguments.by else records[0])
        return
    print(
        "\n\n".join(
            options.heading(values) + _plan_text(plan) + str(model) for values, model, plan, _ in answers
        )
    )


def _plan_text(plan: "sl.Plan") -> str:
    from shiftlens.planning.plan import ADDED, money

    def shown(rows: "pd.DataFrame") -> str:
        spend = rows["spend"].map(money, na_action="ignore").fillna("")
        return (
            rows.filter(["strategy", "spend", *ADDED])
            .assign(spend=spend, **_summaries(rows))
            .to_string(index=False)
        )

    curve = plan.curve.iloc[:: max(1, len(plan.curve) // 4)]
    return f"{plan}\n\n{shown(plan.rivals)}\n\nThe best use of other budgets:\n{shown(curve)}\n\n"


def _summaries(rows: "pd.DataFrame") -> dict[str, list[str]]:
    return {
        f"{short} (90% interval)": [
            f"{value:.1%} ({100 * low:.1f} to {100 * high:.1f})"
            for value, low, high in rows[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        ]
        for short, name in (("AA", "adjusted_accuracy"), ("WGA", "worst_group_accuracy"))
    }
