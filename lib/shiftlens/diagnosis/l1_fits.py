"""Many L1 logistic regressions on subsets of the same features, on all cores."""

import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from joblib import cpu_count
from joblib.externals import loky
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from shiftlens.groups import Floats, Ints

_WORTH_PROCESSES = 3_000_000  # feature values over all fits; for less, starting workers does not pay
# Threads would share liblinear's one random generator, and so differ from run to run. Forked workers start
# at once and call nothing but liblinear; where forking is unsafe, loky starts fresh interpreters.
_Executor = (
    partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("fork"))
    if sys.platform == "linux"
    else loky.ProcessPoolExecutor
)
_held_by_worker: list[Callable[[Ints, float, int], Floats]] = []
# scikit-learn 1.8 replaced `penalty` with `l1_ratio`.
_L1 = {"penalty": "l1"} if LogisticRegression().get_params().get("penalty") == "l2" else {"l1_ratio": 1}


def fit_many(
    features: Floats, target: Ints, jobs: list[tuple[Ints, float]], random: np.random.Generator
) -> list[Floats]:
    classes = target.max() + 1
    seed = int(random.integers(2**31))
    work = sum(len(rows) for rows, _ in jobs) * features.shape[1] * (classes - 1)
    workers = min(len(jobs), cpu_count()) if work > _WORTH_PROCESSES else 1
    fit = partial(_fit, features, target)
    seeded = [(rows, c, seed) for rows, c in jobs]
    progress = partial(tqdm, desc="DFR", total=len(jobs), delay=5, leave=False)
    if workers == 1 or multiprocessing.current_process().daemon:  # a daemon may not have children
        return [fit(*job) for job in progress(seeded)]
    # A forked worker inherits the features. Sending them with each job costs as much as the fit.
    with _Executor(workers, initializer=_hold, initargs=(fit,)) as pool:
        return list(progress(pool.map(_fit_held, seeded)))


def _hold(fit: Callable[[Ints, float, int], Floats]) -> None:
    _held_by_worker.append(fit)


def _fit_held(job: tuple[Ints, float, int]) -> Floats:
    return _held_by_worker[0](*job)


def _fit(features: Floats, target: Ints, rows: Ints, c: float, seed: int) -> Floats:
    """Weights and, last, the intercept of each class against the rest; NaN for a class not in `rows`."""
    fit = np.full((target.max() + 1, features.shape[1] + 1), np.nan)
    features, target = features[rows], target[rows]
    present = np.unique(target)
    if len(present) < 2:
        return fit
    if len(fit) == 2:
        fit[0] = 0
        present = present[1:]
    for label in present:
        model = LogisticRegression(C=c, solver="liblinear", random_state=seed, **_L1).fit(
            features, target == label
        )
        fit[label] = np.append(model.coef_, model.intercept_)
    return fit
