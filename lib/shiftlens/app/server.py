"""The server behind `shiftlens app`."""

import logging
from collections.abc import Sequence
from typing import Any

import panel as pn
from tornado.websocket import WebSocketClosedError

from shiftlens.app.experiments import given_runs
from shiftlens.app.shell import page
from shiftlens.errors import InputError
from shiftlens.groups import checked

SESSION_GRACE = 60  # seconds that a page may take to connect, and that a closed one is kept


def serve(
    runs_path: str | None, *, address: str, port: int, origins: Sequence[str] = (), **pilot: Any
) -> None:
    """Serve until interrupted. Every visitor gets a page of their own. `pilot` is `have` and `notes`."""
    checked("--port", port, 1, 65535)
    runs = None if runs_path is None else given_runs(runs_path, **pilot)
    logging.getLogger("asyncio").addFilter(_is_a_fault)
    own_names = [f"{host}:{port}" for host in ("localhost", "127.0.0.1", address)]
    try:
        server = pn.serve(
            lambda: page(runs),
            title="shiftlens",
            address=address,
            port=port,
            websocket_origin=[*own_names, *origins],
            unused_session_lifetime_milliseconds=1000 * SESSION_GRACE,
            start=False,
            show=False,
            verbose=False,
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on {address}:{port} ({error.strerror}). Choose another --port or --address."
        ) from None
    except ValueError as error:
        raise InputError(f"--origin and --address take a host name or an IPv4 address: {error}") from None
    page()  # compile and fit now, so that the first visitor does not wait
    server.start()
    print(f"shiftlens is at http://{address}:{port}/  (Ctrl+C stops it)", flush=True)
    server.io_loop.start()


def _is_a_fault(record: logging.LogRecord) -> bool:
    """Panel does not await its messages, so a visitor who leaves mid-answer would log a traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], WebSocketClosedError))
