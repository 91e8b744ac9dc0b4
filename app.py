"""For `panel serve app.py`. `shiftlens app` serves the same page, on loopback only."""

from shiftlens.app import page

page().servable(title="shiftlens")
