"""The Panel app: layout and wiring only. `App()` shows in a notebook, and `page()` is what a server sends."""

from shiftlens.app.shell import App, page

__all__ = ["App", "page"]
