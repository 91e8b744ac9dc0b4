"""The connection to a Dask scheduler."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from shiftlens.errors import InputError


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yields a Dask client. The scheduler reassigns the runs of a worker that it loses."""
    from distributed import Client

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {address}; start one with `dask scheduler`, or check the address."
        ) from None
    with client:
        if not client.nthreads():
            print(f"The scheduler at {address} has no workers yet; waiting for them.", file=sys.stderr)
        yield client
