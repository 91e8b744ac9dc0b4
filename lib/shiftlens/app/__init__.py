"""The Panel app: layout and wiring only. `App()` shows in a notebook, and `page()` is what a server sends."""

# ruff: noqa: F401
from shiftlens.app.shell import App, page
