import os
import subprocess
import sys

import pytest
from sklearn.linear_model import LogisticRegression

from shiftlens.pilot.identity import identity_of
from shiftlens.pilot.learners import load_learner

SOURCE = """
import functools, threading
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

SETTINGS = {"rate": 0.1, "names": {"a", "b", "c"}}
TABLE = np.arange(101)
LOCK, log = threading.Lock(), []
budget = 500

@functools.cache
def helper(x):
    return x + 102

class Net:
    depth = 103
    def forward(self):
        return helper(104)

def make(width):
    def learner(train, evaluation, seed, epochs=105):
        from beside import scale  # a comment
        log.append(seed)
        with LOCK:
            return [Net().forward() * SETTINGS["rate"] * width * scale() for _ in TABLE]
    return learner

function = make(106)
pipeline = make_pipeline(FunctionTransformer(lambda x: helper(x) * 107), LogisticRegression(C=108))
"""


@pytest.fixture
def identity(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def of(name, old="", new=""):
        sys.modules.pop("beside", None)
        (tmp_path / "beside.py").write_text("def scale():\n    return 109\n".replace(old, new))
        (tmp_path / "mine.py").write_text(SOURCE.replace(old, new))
        return identity_of(load_learner(f"{tmp_path / 'mine.py'}:{name}"))

    yield of
    sys.modules.pop("beside", None)


@pytest.mark.parametrize("old", ["0.1", "101", "102", "103", "104", "105", "106", "109"])
def test_an_edit_to_anything_that_a_function_reaches_changes_it(identity, old):
    assert identity("function", old, "7") != identity("function")


@pytest.mark.parametrize("old", ["102", "107", "108"])
def test_an_edit_inside_a_pipeline_changes_it(identity, old):
    assert identity("pipeline", old, "7") != identity("pipeline")


@pytest.mark.parametrize(
    ("old", "new"),
    [("a comment", "another\n\n"), ("500", "600"), ("Lock(), []", "Lock(), [1]"), ("108", "7")],
)
def test_comments_logs_and_other_code_do_not(identity, old, new):
    assert identity("function", old, new) == identity("function")


def test_equal_estimators_are_one_learner():
    assert identity_of(LogisticRegression(C=2)) == identity_of(LogisticRegression(C=2))


@pytest.mark.slow
def test_another_process_agrees(identity, tmp_path):
    here = identity("function"), identity("pipeline")
    script = (
        "from shiftlens.pilot.identity import identity_of\n"
        "from shiftlens.pilot.learners import load_learner\n"
        "for name in ('function', 'pipeline'): print(identity_of(load_learner(f'mine.py:{name}')))"
    )
    variables = os.environ | {"PYTHONHASHSEED": "123"}
    there = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=variables, text=True)
    assert tuple(there.split()) == here
