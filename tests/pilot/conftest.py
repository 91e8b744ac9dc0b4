import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def people():
    """Makes a table whose best accuracy in every group is Φ(1). `counts` run no/north, no/south, yes/…"""

    def make(counts=(600, 90, 90, 300), seed=0):
        random, regions = np.random.default_rng(seed), len(counts) // 2
        y, a = np.divmod(random.permutation(np.repeat(range(len(counts)), counts)), regions)
        return pd.DataFrame(
            {
                "signal": random.normal(2 * y - 1),
                "cue": random.normal(2 * a - 1),
                "noise": random.normal(size=len(y)),
                "answer": np.array(["no", "yes"])[y],
                "region": np.array(["north", "south", "west"])[a],
            }
        )

    return make


@pytest.fixture
def pilot(tmp_path):
    """Pilots such a table, with few runs unless told otherwise."""
    import shiftlens as sl

    def run(frame, learner=None, **options):
        usual = {"label": "answer", "attribute": "region", "runs": 4, "progress": False}
        return sl.run_pilot(frame, tmp_path / "pilot", learner=learner, **usual | options)

    return run
