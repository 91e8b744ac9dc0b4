"""The pilot's own time beside gradient boosting's, and its memory at ten times the rows.

python tests/benchmarks/bench_pilot.py

Each size runs in a fresh process with one worker. Times are CPU seconds, from the call to its return.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import shiftlens as sl
from shiftlens import bundled
from shiftlens.learners import _base


def census(rows):
    """Adult, drawn with replacement and jittered so that no two rows are alike."""
    people = pd.read_csv(bundled.DATA / "adult" / "adult.csv.xz").sample(rows, replace=True, random_state=0)
    return people.assign(age=people["age"] + np.random.default_rng(0).random(rows))


def measure(rows, runs):
    spent, fit = [], _base._scored

    def timed(*arguments):
        started = time.process_time()
        predictions = fit(*arguments)
        spent.append(time.process_time() - started)
        return predictions

    _base._scored, run_pilot = timed, sl.run_pilot
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    people, options = census(rows), {"runs": runs, "largest": rows, "workers": 1, "progress": False}
    with tempfile.TemporaryDirectory() as out:
        started, learner = time.process_time(), HistGradientBoostingClassifier()
        run_pilot(people, out, label="income", attribute=["race", "sex"], learner=learner, **options)
        total = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "boosting": sum(spent),
        "own": total - sum(spent),
        "peak": peak / 1024,
        "added": (peak - before) / 1024,
    }


def in_a_fresh_process(rows, runs):
    return json.loads(subprocess.check_output([sys.executable, __file__, str(rows), str(runs)]))


if len(sys.argv) > 1:
    print(json.dumps(measure(*map(int, sys.argv[1:]))))
else:
    timed = in_a_fresh_process(100_000, 12)
    print(
        f"100,000 rows: boosting {timed['boosting']:.1f} s, the pilot's own work {timed['own']:.1f} s, "
        f"ratio {timed['own'] / timed['boosting']:.2f} (target: under 0.2)"
    )
    small, large = (in_a_fresh_process(rows, 5) for rows in (100_000, 1_000_000))
    for name, meaning in (("peak", "Peak memory"), ("added", "Memory beyond the imports")):
        print(
            f"{meaning}: {small[name]:.0f} MB at 100,000 rows, {large[name]:.0f} MB at 1,000,000, "
            f"ratio {large[name] / small[name]:.1f} (target: at most 10)"
        )
