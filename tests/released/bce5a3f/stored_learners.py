"""The learners of the stored fixes and pilots. A pickle names this module, so no other test may share it."""

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

FEATURES = ["height", "width", "shade"]

model = LogisticRegression()
calls_left = None  # a number makes `chances` stop as Ctrl-C does, after that many calls


def chances(train, evaluation, seed):
    """Probabilities, by the distance to each class's weighted mean."""
    global calls_left
    if calls_left is not None and (calls_left := calls_left - 1) < 0:
        raise KeyboardInterrupt
    scores = {}
    for name, own in train.groupby("outcome"):
        mean = np.average(own[FEATURES], axis=0, weights=own["weight"])
        scores[name] = -((evaluation[FEATURES].to_numpy() - mean) ** 2).sum(axis=1) / 2
    return pd.DataFrame(softmax(np.column_stack(list(scores.values())), axis=1), columns=list(scores))


def classes(train, evaluation, seed):
    """No scores, so only weights can fix it."""
    return chances(train, evaluation, seed).idxmax(axis=1).to_numpy()
