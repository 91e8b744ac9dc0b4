"""A small table, for the tests of what ordinary calls get by default."""

import numpy as np
import pandas as pd

QUIET = {"progress": False, "workers": 1}
OURS = {"label": "ill", "attribute": "sex", **QUIET}


def patients(size, seed=0):
    """The best accuracy that both classes can have is 77%."""
    random = np.random.default_rng(seed)
    ill = random.random(size) < 0.3
    rows = pd.DataFrame({"x": random.normal(1.5 * ill), "z": random.normal(size=size)})
    return rows.assign(sex=random.choice(["F", "M"], size), ill=ill.astype(int))


def worst(fixed, new):
    return (fixed.predict(new) == new["ill"]).groupby([new["ill"], new["sex"]]).mean().min()
