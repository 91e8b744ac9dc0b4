import gzip

import pandas as pd
import pytest

import shiftlens as sl
from shiftlens.cli import main
from shiftlens.pilot.importers import import_run
from shiftlens.table import ACCURACIES, COUNTS, TEST_COUNTS

PREDICTIONS = pd.DataFrame(
    {
        "Label": ["cat", "cat", "cat", "dog", "dog", "dog", "dog"],
        "place": ["in", "in", "out", "in", "out", "out", "out"],
        "pred": ["cat", "dog", "Cat", "cat", "dog", "dog", "cat"],
    }
)


def test_predictions_are_added_once_for_each_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    PREDICTIONS.to_excel("predictions.xlsx", index=False)
    for counts in ("90,10,5,95", "90,10,5,95", "50,50,50,50"):
        assert main(["import", "predictions.xlsx", "--counts", counts, "--out", "runs.csv"]) == 0
    runs = sl.read_runs("runs.csv")
    assert runs[COUNTS].to_numpy().tolist() == [[90, 10, 5, 95], [50] * 4]
    assert runs.loc[0, ACCURACIES + TEST_COUNTS].tolist() == pytest.approx([0.5, 1, 0, 2 / 3, 2, 1, 1, 3])
    assert "group 10 (y=dog, a=in)" in capsys.readouterr().out


def test_a_table_that_is_not_ours_is_left_as_it_is(tmp_path):
    PREDICTIONS.to_csv(tmp_path / "predictions.csv")
    (mine := tmp_path / "mine.csv").write_text("a,b\n1,2\n")
    assert main(["import", str(tmp_path / "predictions.csv"), "--counts", "1,1,1,1", "--out", str(mine)]) == 2
    assert mine.read_text() == "a,b\n1,2\n"


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (PREDICTIONS.assign(pred=0.7), "not scores"),
        (PREDICTIONS.drop(columns="pred"), "column prediction"),
        (PREDICTIONS.assign(split=range(7)), "one split"),
        (PREDICTIONS.assign(place=["in", "out", ""] + ["in"] * 4), "Row 2, column place"),
    ],
)
def test_unusable_predictions_are_named(samples, cause):
    with pytest.raises(sl.InputError, match=cause):
        import_run(samples, [1, 1, 1, 1])


def test_a_real_group_dro_log(real_data, tmp_path):
    log = tmp_path / "test.csv"
    log.write_bytes(
        gzip.decompress((real_data / "group_dro_logs" / "waterbirds_erm_test.csv.gz").read_bytes())
    )
    last, first = (import_run(log, [3498, 184, 56, 1057], epoch) for epoch in (None, 0))
    assert last.loc[0, ACCURACIES].tolist() == pytest.approx([0.9965, 0.7783, 0.6324, 0.9517], abs=5e-5)
    assert last.loc[0, TEST_COUNTS].tolist() == [2255, 2255, 642, 642]
    assert first.loc[0, "acc_10"] == pytest.approx(0.2118, abs=5e-5)
    with pytest.raises(sl.InputError, match="from 0 to 299"):
        import_run(log, [3498, 184, 56, 1057], 300)
