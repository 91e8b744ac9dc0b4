"""`compare`."""

import argparse

from shiftlens.cli import options


def register(commands: argparse._SubParsersAction) -> None:
    compare = commands.add_parser("compare", help="training methods side by side, over paired seeds")
    options.add_runs_arguments(compare)
    compare.add_argument("--format", choices=["text", "csv", "latex"], default="text")
    compare.add_argument(
        "--metric",
        action="append",
        metavar="COLUMN",
        help="what to compare (default: AA, WGA, test accuracy)",
    )
    compare.add_argument(
        "--select-on",
        default="val_worst_group_accuracy",
        metavar="COLUMN",
        help="what chooses among a method's settings (default: %(default)s)",
    )
    compare.add_argument("--baseline", default="erm", metavar="METHOD", help="(default: %(default)s)")
    compare.set_defaults(run=_compare)


def _compare(arguments: argparse.Namespace) -> None:
    import pandas as pd

    from shiftlens import table
    from shiftlens.comparison.methods import compare_methods

    choices = {"metrics": arguments.metric, "select_on": arguments.select_on, "baseline": arguments.baseline}
    comparisons = options.fits_of(arguments, lambda runs: compare_methods(runs, **choices))
    numbers = pd.DataFrame(
        [values | row for values, comparison in comparisons for row in comparison.table.to_dict("records")]
    )
    if arguments.json:
        options.print_json(numbers.to_dict("records"))
    elif arguments.format == "csv":
        print(table.export_csv(numbers), end="")
    elif arguments.format == "latex":
        for values, comparison in comparisons:
            title = " ".join(options.heading(values).split())
            print((f"% {title}\n" if values else "") + comparison.to_latex())
    else:
        print(
            "\n\n".join(options.heading(values) + comparison.to_text() for values, comparison in comparisons)
        )
