"""`shortcut`."""

import argparse
from dataclasses import asdict

import shiftlens as sl
from shiftlens.cli import learning
from shiftlens.cli.options import path, print_json
from shiftlens.cli.outputs import Outputs
from shiftlens.errors import InputError

_PAGE = "shortcut.html"


def register(commands: argparse._SubParsersAction) -> None:
    about = "see what your images or texts may be classed by instead, and tag a few for fix"
    shortcut = commands.add_parser(
        "shortcut", help=about, description=f"{about}. A test split is left alone."
    )
    add = shortcut.add_argument
    add("data", metavar="DATA", help="an image folder, a table of images or texts, or an .npz")
    add("--out", metavar="DIR", type=path, default=path("."), help=f"for {_PAGE} (default: here)")
    add("--tags", metavar="N", type=int, default=60, help="rows to ask for (default: 60)")
    add("--sheet", metavar="FILE", type=path, help="a new .csv or .xlsx file, to tag without a browser")
    learning.add_arguments(shortcut, learner=False)
    shortcut.set_defaults(run=_shortcut)


def _shortcut(arguments: argparse.Namespace) -> None:
    from shiftlens.labelling.sheets import require_new_sheet

    if arguments.tags < 1:
        raise InputError(f"--tags must be at least 1; got {arguments.tags}.")
    if arguments.sheet:
        require_new_sheet(arguments.sheet)
    outputs = Outputs(arguments.out, [_PAGE])
    with learning.reporting(arguments):
        found = sl.find_shortcut(arguments.data, **learning.settings_of(arguments))
        print(found, end="\n\n")
        outputs.write({_PAGE: found.to_html(n=arguments.tags).encode()})
        if arguments.sheet:
            found.rows_to_tag(arguments.tags, arguments.sheet)
            print(f"Wrote {arguments.sheet}, whose last column is to be filled in")
        print("Open the page to see the examples and tag them. Then give the sheet to fix, with --tag-sheet.")
    if arguments.json:
        rows = found.rows_to_tag(arguments.tags).index.tolist()
        print_json({"rows_to_tag": rows, "tags": found.tags and asdict(found.tags)})
