"""`app`."""

import argparse


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("app", help="serve the sliders, the fix and the planner in a browser")
    parser.add_argument(
        "runs", nargs="?", metavar="RUNS", help="a runs table or a pilot's folder, to plan from and to fix"
    )
    parser.add_argument("--port", type=int, default=5006, help="default: %(default)s")
    parser.add_argument(
        "--address",
        default="127.0.0.1",
        help="default: %(default)s, this machine only. The app has no log-in",
    )
    parser.add_argument(
        "--origin",
        action="append",
        default=[],
        metavar="HOST[:PORT]",
        help="another name by which browsers reach the app, as through a proxy or a tunnel",
    )
    parser.set_defaults(run=_serve)


def _serve(arguments: argparse.Namespace) -> None:
    from shiftlens.app.server import serve

    serve(arguments.runs, address=arguments.address, port=arguments.port, origins=arguments.origin)
