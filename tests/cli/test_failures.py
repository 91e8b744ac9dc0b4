from types import SimpleNamespace

import pandas as pd

from shiftlens.cli.sweep import conclude


def test_runs_that_fail_alike_are_counted_together(tmp_path, capsys):
    failed = {run: f"ValueError: mine (see {run}/error.txt)" for run in "abc"}
    result = SimpleNamespace(runs=pd.DataFrame(), failed=failed, finished=0, skipped=0)
    assert conclude(result, tmp_path) == 1
    assert capsys.readouterr().err.startswith("3 failed: ValueError: mine (see a/error.txt)\n")
