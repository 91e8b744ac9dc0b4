"""The learners of the stored pilots."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

model = LogisticRegression()
forest = RandomForestClassifier(n_estimators=10, random_state=0)


def fn(train, evaluation, seed):
    """The class whose weighted mean is nearest."""
    features = ["height", "width", "shade"]
    classes = sorted(set(train["outcome"]))
    distances = []
    for name in classes:
        own = train[train["outcome"] == name]
        mean = np.average(own[features], axis=0, weights=own["weight"])
        distances.append(((evaluation[features].to_numpy() - mean) ** 2).sum(axis=1))
    return np.array(classes)[np.argmin(distances, axis=0)]
