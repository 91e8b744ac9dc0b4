"""The solver beside the usual approach: a Python loop of scipy.optimize.root on Theorem 1's equations."""

import math
import os
import subprocess
import sys
import tempfile
import time
import timeit

import numpy as np
from scipy.optimize import root

import shiftlens as sl

FRESH_PROCESS = """
import resource, numpy as np, shiftlens as sl
pos, neg, beta = np.random.default_rng(0).uniform(0.001, 0.999, (3, 100_000))
sl.predict(sl.Mix(alpha_pos=pos, alpha_neg=neg, beta=beta), m1=2, m2=2).adjusted_accuracy
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def equations(unknowns, pos, neg, beta, m1, m2):
    tau, b = unknowns.tolist()
    twice_variance = 2 * (m1 + tau * tau * m2)
    g11 = pos * beta * math.exp(-((m1 + tau * m2 + b) ** 2) / twice_variance)
    g00 = neg * (1 - beta) * math.exp(-((m1 + tau * m2 - b) ** 2) / twice_variance)
    g10 = (1 - pos) * beta * math.exp(-((m1 - tau * m2 + b) ** 2) / twice_variance)
    g01 = (1 - neg) * (1 - beta) * math.exp(-((m1 - tau * m2 - b) ** 2) / twice_variance)
    return tau - (g11 + g00 - g10 - g01) / (g11 + g00 + g10 + g01 + 1e-300), g11 + g10 - g00 - g01


def loop_of_roots(mix, m1, m2):
    adjusted = []
    for rates in zip(*(r.ravel().tolist() for r in (mix.alpha_pos, mix.alpha_neg, mix.beta)), strict=True):
        tau, b = root(equations, [0.0, 0.0], args=(*rates, m1, m2)).x.tolist()
        scale = math.sqrt(2 * (m1 + tau * tau * m2))
        margins = [m1 + y * a * tau * m2 + y * b for y in (-1, 1) for a in (-1, 1)]
        adjusted.append(sum(1 + math.erf(margin / scale) for margin in margins) / 8)
    return np.reshape(adjusted, mix.shape)


def seconds(function, repeat=9):
    return float(np.median(timeit.repeat(function, number=1, repeat=repeat)))


def compare(name, target, mix, m1, m2, ours):
    start = time.perf_counter()
    usual = loop_of_roots(mix, m1, m2)
    baseline = time.perf_counter() - start
    wrong = np.mean(np.abs(ours().adjusted_accuracy - usual) > 1e-3)
    fast = seconds(lambda: ours().adjusted_accuracy)
    print(
        f"{name}: {1000 * fast:.0f} ms against {baseline:.1f} s, {baseline / fast:.0f} times faster "
        f"(target {target}); the loop's AA is off by over 0.001 at {wrong:.1%} of the mixes"
    )


def random_mixes(count):
    pos, neg, beta = np.random.default_rng(0).uniform(0.001, 0.999, (3, count))
    return sl.Mix(alpha_pos=pos, alpha_neg=neg, beta=beta)


def main():
    # Before this process grows, because a child inherits its peak memory.
    with tempfile.TemporaryDirectory() as cache:
        for start in ("first start, compiling", "later starts"):
            begun = time.perf_counter()
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            megabytes = float(subprocess.check_output([sys.executable, "-c", FRESH_PROCESS], env=environment))
            print(f"{start}: {time.perf_counter() - begun:.1f} s and {megabytes:.0f} MB for 100,000 mixes")

    grid, mixes, more = sl.Mix.grid(50), random_mixes(100_000), random_mixes(1_000_000)
    compare("landscape at (2, 2)", 300, grid, 2, 2, lambda: sl.landscape(m1=2, m2=2))
    compare("landscape at (0.5, 8)", 150, grid, 0.5, 8, lambda: sl.landscape(m1=0.5, m2=8))
    compare("predict, 100,000 mixes at (2, 2)", 50, mixes, 2, 2, lambda: sl.predict(mixes, m1=2, m2=2))
    growth = seconds(lambda: sl.predict(more, m1=2, m2=2), 3) / seconds(lambda: sl.predict(mixes, m1=2, m2=2))
    print(f"ten times the mixes take {growth:.1f} times as long")


if __name__ == "__main__":
    main()
