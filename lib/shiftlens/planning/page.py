"""A plan as one HTML page that opens offline and prints well, and that page's parts for other pages.

The words and the drawings are in page.html and page_parts.html.
All their figures are for new data. A part needs the `STYLE` of views/pages.py.
"""

import re
from datetime import date
from typing import Any, TypeAlias

from shiftlens.planning.offers import money
from shiftlens.views.pages import templates_beside

Plan: TypeAlias = Any  # plan.py imports the page, so the page cannot import its class


def page_of(plan: Plan) -> str:
    """The whole page, with no script and nothing to fetch."""
    return _TEMPLATES.get_template("page.html").render(plan=plan, today=date.today())


def part(name: str, plan: Plan) -> str:
    """One of the macros in page_parts.html, such as "stages", "purchases" or "spend_chart"."""
    macro = getattr(_TEMPLATES.get_template("page_parts.html").module, name)
    return f'<div class="plan">{macro(plan)}</div>'


def _opening(text: str, most: int) -> str:
    """As many whole sentences as fit in `most` characters, and at least one."""
    ends = [found.end() for found in re.finditer(r"\.(?= [A-Z0-9])|$", text)]
    return text[: max((end for end in ends if end <= most), default=ends[0])]


_TEMPLATES = templates_beside(__file__)
_TEMPLATES.filters |= {"money": money, "opening": _opening}
