"""A table of text as LaTeX or Markdown, in which users' names stay text."""

import re

import pandas as pd

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "−": "$-$",
} | {character: "\\" + character for character in "&%$#_{}"}


def latex(cells: pd.DataFrame, alignment: str, last_apart: bool = False) -> str:
    """A `tabular` for the booktabs package."""
    lines = [" & ".join(map(_latex_cell, row)) + r" \\" for row in [cells.columns, *cells.to_numpy()]]
    lines[-1:-1] = [r"\midrule"] * last_apart
    start = rf"\begin{{tabular}}{{{alignment}}}"
    return "\n".join(
        [start, r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule", r"\end{tabular}", ""]
    )


def _latex_cell(text: str) -> str:
    text = "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
    text = re.sub(r"(?<!\w)-(?=\d)", "$-$", text)
    return "{}" * text.startswith(("[", "*")) + text  # or the command before it would take it as an option


def markdown(cells: pd.DataFrame, alignment: str) -> str:
    header, *rows = (list(map(markdown_text, row)) for row in [cells.columns, *cells.to_numpy()])
    rule = ["---:" if side == "r" else "---" for side in alignment]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_<>|&$~]|\](?=[(\[])", r"\\\g<0>", " ".join(text.split()))
