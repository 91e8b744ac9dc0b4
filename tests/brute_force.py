"""The best linear rule by direct search over its angle and threshold, without the paper's equations."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr, logsumexp

Y = np.array([-1, -1, 1, 1])
A = np.array([-1, 1, -1, 1])


def log_error(angle, threshold, shares, m1, m2):
    angle, threshold = np.asarray(angle)[..., None], np.asarray(threshold)[..., None]
    margin = np.sqrt(m1) * np.cos(angle) + Y * A * np.sqrt(m2) * np.sin(angle) + Y * threshold
    return logsumexp(log_ndtr(-margin), b=shares, axis=-1)


def least_error(shares, m1, m2):
    """Polish the lowest grid point of each of several bands of angles."""
    tau = np.concatenate([-np.geomspace(1, 1e-5, 40), np.geomspace(1e-5, 1, 40)])
    angles = np.arctan(tau * np.sqrt(m2 / m1))
    thresholds = np.linspace(-1, 1, 161) * (np.sqrt(m1 + m2) + 4)
    grid = log_error(angles[:, None], thresholds, shares, m1, m2)
    best = np.inf
    for band in np.array_split(np.arange(len(angles)), 8):
        row, column = np.unravel_index(grid[band].argmin(), grid[band].shape)
        start = [angles[band[row]], thresholds[column]]
        best = min(best, minimize(lambda x: log_error(*x, shares, m1, m2), start, method="BFGS").fun)
    return np.exp(best)
