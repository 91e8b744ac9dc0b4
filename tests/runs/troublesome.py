"""A plug-in whose methods stall, fail or crash on request, with a dataset of its own."""

import os
import signal
import time
from pathlib import Path

import numpy as np

from shiftlens.datasets import Dataset, Features, register_dataset
from shiftlens.training import register_method


@register_dataset("two_blobs")
def two_blobs(settings):
    y, a = np.divmod(np.arange(400) % 4, 2)
    features = np.random.default_rng(0).normal(size=(400, 3)) + 4 * y[:, None]
    split = np.repeat([0, 2], 200)
    return Dataset("two_blobs", Features(features.astype(np.float32)), y, a, split, ("p", "q"), ("r", "s"))


@register_method("watched", options={"name": "run"})
def watched(batch, options):
    """Logs each step. Past the middle it stalls once if asked to, after saying which processes it runs in."""
    folder = Path(os.environ["WATCHED_FOLDER"])
    with (folder / f"{options['name']}.steps").open("a") as log:
        print(batch.progress, file=log)
    request = folder / f"{options['name']}.stall"
    if batch.progress > 0.55 and request.exists():
        request.write_text(f"{os.getpid()} {os.getppid()}")
        request.rename(folder / "stalled")
        time.sleep(300)
    return batch.losses.mean()


@register_method("raises")
def raises(batch, options):
    raise ZeroDivisionError("on purpose")


@register_method("crashes")
def crashes(batch, options):
    os.kill(os.getpid(), signal.SIGKILL)
