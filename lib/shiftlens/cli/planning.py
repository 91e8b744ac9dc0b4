"""`plan`."""

import argparse
import re
import sys
from dataclasses import replace
from typing import Any

import shiftlens as sl
from shiftlens.cli import options
from shiftlens.cli.forecast import (
    BY_GROUP,
    add_mix_argument,
    answers,
    by_group,
    percent,
    with_interval,
)
from shiftlens.errors import InputError

_TABLE_FILE = re.compile(r"\.(csv|tsv|xlsx?|parquet|jsonl?)(\.\w+)?$", re.IGNORECASE)


def register(commands: argparse._SubParsersAction) -> None:
    about = "which data to collect next, and what that adds to the fix"
    plan = commands.add_parser("plan", help=about, description=f"{about}. COUNTS and COSTS are {BY_GROUP}.")
    options.add_runs_arguments(plan)
    goal = plan.add_mutually_exclusive_group(required=True)
    goal.add_argument("--budget", type=options.number, help="the most to spend, in the units of the costs")
    goal.add_argument("--target", type=options.proportion, help="the accuracy to reach, as in 0.85 or 85%%")
    plan.add_argument(
        "--confidence", type=options.proportion, help="the chance that one run meets the target, as in 0.9"
    )
    plan.add_argument("--metric", help="wga (the worst group), aa or overall (default: a pilot's, or wga)")
    plan.add_argument(
        "--min-overall", type=options.proportion, metavar="ACCURACY", help="a floor on overall accuracy"
    )
    add_mix_argument(plan, "those in hand")
    plan.add_argument(
        "--have", type=options.amounts_by_group, metavar="COUNTS", help="in hand (default: a pilot's data)"
    )
    plan.add_argument("--cost", type=options.numbers_by_group, metavar="COSTS", help="default: 1 a sample")
    plan.add_argument(
        "--available", type=options.amounts_by_group, metavar="COUNTS", help="inf for unlimited, the default"
    )
    plan.add_argument(
        "--offers", metavar="FILE", help="a sheet with label and attribute, and any of have, cost, available"
    )
    plan.add_argument(
        "--pool",
        type=_pool,
        action="append",
        default=[],
        metavar="NAME:COST[:RATES[:SIZE]]",
        help="items to label, as in web:0.1:0.73,0.04,0.01,0.22; without rates, the mix in hand",
    )
    plan.add_argument("--report", type=options.path, metavar="FILE", help="write the plan as one HTML page")
    plan.add_argument("--save", action="store_true", help="keep the plan with its pilot, to be checked later")
    plan.set_defaults(run=_plan)


def _pool(text: str) -> "sl.Pool":
    name, cost, rates, size, *extra = [*text.split(":"), "", "", ""]
    if not cost or any(extra):
        raise argparse.ArgumentTypeError(
            f"needs NAME:COST, and perhaps :RATES:SIZE, as in web:0.1:0.73,0.04,0.01,0.22; got {text!r}"
        )
    shares = options.numbers_by_group(rates) if rates else None
    return sl.Pool(name, options.number(cost), shares, options.count(size) if size else None)


def _counted(pool: "sl.Pool") -> "sl.Pool":
    """A pool that is named after a table has no more items than that has rows."""
    from shiftlens.table import read_table

    if not _TABLE_FILE.search(pool.name):
        return pool
    rows = len(read_table(pool.name))
    if pool.rates is None:
        assumed = "Its groups are taken to be mixed like those in hand; if they are not, give its RATES."
        print(f"{pool.name} has {rows:,} rows. {assumed}", file=sys.stderr)
    return replace(pool, size=rows if pool.size is None else min(rows, pool.size))


def _plan(arguments: argparse.Namespace) -> None:
    from shiftlens.pilot.plans import plan_from
    from shiftlens.pilot.state import save_plan

    if arguments.by and (arguments.save or arguments.report):
        raise InputError("--save and --report take one plan; select its runs with --where, not --by.")
    if arguments.report and arguments.report.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"--report writes a web page, so its name must end in .html; got {arguments.report}."
        )

    pools = list(map(_counted, arguments.pool))

    def ask(model: "sl.Forecaster") -> tuple["sl.Plan", list[str]]:
        goal = {n: getattr(arguments, n) for n in ("budget", "target", "metric", "min_overall", "confidence")}
        plan = plan_from(arguments.runs, model, **_by_group(arguments, model.groups), **goal, pools=pools)
        return plan, plan.warnings

    found = answers(arguments, ask)
    if arguments.report:
        arguments.report.parent.mkdir(parents=True, exist_ok=True)
        found[0][2].to_html(arguments.report)
        print(f"The report is {arguments.report}", file=sys.stderr)
    if arguments.save:
        runs = options.selected_runs(arguments).reindex(columns=["run_id"])["run_id"].dropna().tolist()
        print(f"The plan is saved in {save_plan(found[0][2], arguments.runs, runs)}", file=sys.stderr)
    if arguments.json:
        records = [values | plan.record() | report for values, _, plan, report in found]
        options.print_json(records if arguments.by else records[0])
    else:
        print("\n\n".join(f"{options.heading(v)}{_text(plan)}\n\n{model}" for v, model, plan, _ in found))


def _by_group(arguments: argparse.Namespace, groups: "sl.Groups") -> dict[str, Any]:
    from shiftlens.forecasting.measurements import MAX_COUNT
    from shiftlens.pilot.plans import counts_in_hand
    from shiftlens.planning.sheet import read_offers

    sheet = read_offers(arguments.offers, groups) if arguments.offers else {}
    given = {}
    for name, default in {"have": None, "cost": 1, "available": MAX_COUNT, "mix": None}.items():
        if name in sheet and getattr(arguments, name) is not None:
            raise InputError(f"--{name} and the column {name} of --offers are both given; keep one.")
        source = f"the column {name} of --offers" if name in sheet else f"--{name}"
        given[name] = by_group(source, sheet.get(name, getattr(arguments, name)), groups, default)
    if given["have"] is None and (in_hand := counts_in_hand(arguments.runs)) is not None:
        given["have"] = in_hand
    if given["have"] is None:
        raise InputError(f"Give the counts in hand with --have, for {', '.join(groups.names):.300}.")
    return given


def _text(plan: "sl.Plan") -> str:
    from shiftlens.planning.offers import money
    from shiftlens.planning.wording import metric_in_words

    table = plan.table.rename_axis(None)
    compared = plan.compared
    groups = table[["have", "add"]].assign(now=table["now"].map(percent))
    if plan.remedy:
        groups["with the fix"] = table["free"].map(percent)
    groups["after (90% interval)"] = with_interval(table, "after")
    strategies = compared[[]].assign(
        spend=compared["spend"].map(money),
        **{f"{metric_in_words(plan.metric)} (90% interval)": with_interval(compared, plan.metric)},
        overall=compared["overall_accuracy"].map(percent),
    )
    if not compared["keeps_floor"].all():
        strategies[""] = compared["keeps_floor"].map({True: "", False: "below the floor"})
    parts = [plan.failed_check, "\n".join(plan.sentences()), strategies.to_string(), groups.to_string()]
    return "\n\n".join(filter(None, parts))
