"""Does `predict_many` find the global optimum? Each random setting is also descended from random starts.

Half of the settings have attributes that are independent given the label, and half have any shares.
"""

import time

import numpy as np
from scipy.special import expit
from tqdm import trange

import shiftlens as sl
from shiftlens.theory import many_solver
from shiftlens.theory.many import group_signs

SETTINGS = {3: 1000, 4: 600, 5: 400, 7: 60, 10: 6}  # by N
STARTS = 100


def random_setting(random, n, independent):
    pos, neg = expit(random.uniform(-6, 6, (2, n - 1)))
    shares = sl.many_shares(alpha_pos=pos, alpha_neg=neg, beta=expit(random.uniform(-4, 4)))
    m = np.exp(random.uniform(np.log([0.05] + [0.1] * (n - 1)), np.log([10] + [300] * (n - 1))))
    return shares if independent else random.dirichlet([0.3] * 2**n), m


def least_error(random, shares, m):
    signs, least = group_signs(len(m)), np.inf
    x = np.column_stack([signs[:, 1:] * signs[:, :1] * np.sqrt(m[1:]), signs[:, 0]])
    for _ in range(STARTS):
        t = (
            random.choice([-1, 1], len(m) - 1)
            * 10 ** random.uniform(-2, 0, len(m) - 1)
            * np.sqrt(m[1:] / m[0])
        )
        bias = random.normal() * np.sqrt(1 + t @ t) * (1 + np.sqrt(m.max()) * random.random())
        least = min(least, many_solver._descend(np.append(t, bias), x, shares, np.sqrt(m[0])))
    return np.exp(least)


def main():
    sl.predict_many([1, 2, 3, 4], m=[1, 1])  # compiles
    for n, count in SETTINGS.items():
        random, excess, seconds = np.random.default_rng([n, 1]), [], 0.0
        for index in trange(count, leave=False, disable=None):
            shares, m = random_setting(random, n, independent=index % 2)
            started = time.process_time()
            ours = sl.predict_many(shares, m=m).train_error
            seconds += time.process_time() - started
            excess.append(ours / least_error(random, shares, m) - 1)
        missed = np.flatnonzero(np.array(excess) > 1e-6)
        print(
            f"N = {n}: {len(missed)} of {count} beaten, by at most {max(*excess, 0):.2%} of "
            f"the training error; {1000 * seconds / count:.1f} ms a solve",
            flush=True,
        )


if __name__ == "__main__":
    main()
