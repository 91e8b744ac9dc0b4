"""`predict` and `estimate`."""

import argparse
from functools import partial
from typing import Any

import numpy as np

import shiftlens as sl
from shiftlens.cli import options
from shiftlens.groups import SHIFTS

_MIX_FORMS = (["counts"], ["alpha_pos", "alpha_neg", "beta"], ["shift", "zeta"])


def register(commands: argparse._SubParsersAction) -> None:
    predict = commands.add_parser("predict", help="the theory for one mix, with unlimited data")
    mix = predict.add_argument_group(
        "the training mix", "Give the counts, or the three rates, or a shift and zeta."
    )
    mix.add_argument("--counts", type=options.four_numbers, metavar="N00,N01,N10,N11")
    mix.add_argument("--alpha-pos", type=float, help="P(a=1 | y=1)")
    mix.add_argument("--alpha-neg", type=float, help="P(a=0 | y=0)")
    mix.add_argument("--beta", type=float, help="P(y=1)")
    mix.add_argument("--shift", choices=SHIFTS)
    mix.add_argument("--zeta", type=float, help="the share of the shift's two majority groups")
    predict.add_argument("--m1", type=float, required=True, help="separability of the label")
    predict.add_argument("--m2", type=float, required=True, help="separability of the attribute")
    options.add_json_argument(predict)
    predict.set_defaults(run=_predict)

    estimate = commands.add_parser("estimate", help="separability from measured runs")
    options.add_runs_arguments(estimate)
    estimate.add_argument(
        "--use",
        choices=["auto", "groups", "adjusted"],
        default="auto",
        help="fit the group accuracies or only their mean (default: the groups where a run has them)",
    )
    estimate.add_argument(
        "--noise", type=float, help="standard deviation of an accuracy without test counts, as in 0.005"
    )
    estimate.add_argument("--many", action="store_true", help="the attribute packs several binary ones")
    estimate.set_defaults(run=_estimate)


def _mix(arguments: argparse.Namespace) -> "sl.Mix":
    given = {
        name: value for form in _MIX_FORMS for name in form if (value := getattr(arguments, name)) is not None
    }
    if list(given) not in _MIX_FORMS:
        raise sl.InputError(
            "Give the mix in exactly one way: --counts, or --alpha-pos with --alpha-neg and --beta, "
            "or --shift with --zeta."
        )
    if "counts" in given:
        return sl.Mix.from_counts(**given)
    return sl.Mix.typical(**given) if "shift" in given else sl.Mix(**given)


def _predict(arguments: argparse.Namespace) -> None:
    mix = _mix(arguments)
    p = sl.predict(mix, m1=arguments.m1, m2=arguments.m2)
    if arguments.json:
        results = (
            "tau",
            "b",
            "group_accuracy",
            "adjusted_accuracy",
            "worst_group_accuracy",
            "train_accuracy",
        )
        described = {name: getattr(mix, name) for name in (*_MIX_FORMS[1], "shares", "shifts", "dependence")}
        options.print_json({name: getattr(p, name) for name in results} | {"groups": sl.GROUPS} | described)
        return
    print("group (y,a)   share   accuracy")
    for group, share, accuracy in zip(sl.GROUPS, mix.shares, p.group_accuracy, strict=True):
        print(f"{group:<11} {share:7.1%} {accuracy:10.1%}")
    shifts = [f"{shift.replace('_', ' ')} {size:+.2f}" for shift, size in mix.shifts.items() if size]
    print(f"\nadjusted accuracy     {p.adjusted_accuracy:.1%}")
    print(f"worst-group accuracy  {p.worst_group_accuracy:.1%}")
    print(f"training accuracy     {p.train_accuracy:.1%}")
    print(f"classifier            tau = {p.tau:.4f}, b = {p.b:.4f}")
    print(f"shifts (-1 to 1)      {', '.join(shifts) or 'none'}")
    print(f"dependence of a on y  {round(float(mix.dependence), 12) + 0:+.2f}")
    print("\nThis assumes unlimited data at these shares. For real counts, see `shiftlens forecast`.")


def _estimate(arguments: argparse.Namespace) -> None:
    if arguments.many and (arguments.use == "adjusted" or arguments.noise is not None):
        raise sl.InputError("--many fits group accuracies by their test counts; leave --use and --noise out.")
    one_attribute = partial(sl.estimate_separability, use=arguments.use, noise=arguments.noise)
    fits = options.fits_of(arguments, sl.estimate_many if arguments.many else one_attribute)
    if arguments.json:
        records = [values | _fit_record(fit) for values, fit in fits]
        options.print_json(records if arguments.by else records[0])
    else:
        print("\n\n".join(options.heading(values) + _fit_text(fit) for values, fit in fits))


def _fit_record(fit: "sl.Separability | sl.ManySeparability") -> dict[str, Any]:
    if isinstance(fit, sl.ManySeparability):
        return vars(fit)
    solutions = [{"m1": m1, "m2": m2} for m1, m2 in fit.solutions]
    return vars(fit) | {"solutions": solutions, "residuals": fit.residuals.to_dict("records")}


def _fit_text(fit: "sl.Separability | sl.ManySeparability") -> str:
    if isinstance(fit, sl.ManySeparability):
        values = fit.m
        intervals = fit.intervals
        errors = np.abs(fit.residuals)
    else:
        values, intervals = [fit.m1, fit.m2], [fit.m1_interval, fit.m2_interval]
        errors = np.abs(fit.residuals["residual"].to_numpy())
    lines = []
    for index, (value, (low, high)) in enumerate(zip(values, intervals, strict=True)):
        span = f"{low:.3g} to {high:.3g}" if np.isfinite(high) else f"{low:.3g} or more"
        shown = "unidentified" if value is None else f"{value:<7.4g} 90% interval {span}"
        lines.append(f"m{index + 1} {'(attribute)' if index else '(label)':<13}{shown}")
    mean = 100 * np.nanmean(errors)
    most = 100 * np.nanmax(errors)
    return "\n".join(
        [*lines, f"residuals       {mean:.2f} points on average, {most:.2f} at most", *fit.notes]
    )
