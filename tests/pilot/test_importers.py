import gzip
import shutil
from pathlib import Path

import pandas as pd
import pytest

import shiftlens as sl
from shiftlens import table
from shiftlens.cli import main
from shiftlens.pilot.importers import import_run
from shiftlens.table import ACCURACIES, COUNTS, TEST_COUNTS

HERE = Path(__file__).parent
PREDICTIONS = pd.DataFrame(
    {
        "Label": ["cat", "cat", "cat", "dog", "dog", "dog", "dog"],
        "place": ["in", "in", "out", "in", "out", "out", "out"],
        "pred": ["cat", "dog", "Cat", "cat", "dog", "dog", "cat"],
    }
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PREDICTIONS.to_csv("p.csv", index=False)


def imported(flags, source="p.csv"):
    return main(["import", str(source), "--out", "runs.csv", *flags.split()])


def test_predictions_are_added_once_for_each_run(capsys):
    PREDICTIONS.to_excel("predictions.xlsx", index=False)
    for counts in ("90,10,5,95", "90,10,5,95", "50,50,50,50"):
        assert main(["import", "predictions.xlsx", "--counts", counts, "--out", "runs.csv"]) == 0
    runs = sl.read_runs("runs.csv")
    assert runs[COUNTS].to_numpy().tolist() == [[90, 10, 5, 95], [50] * 4]
    assert runs.loc[0, ACCURACIES + TEST_COUNTS].tolist() == pytest.approx([0.5, 1, 0, 2 / 3, 2, 1, 1, 3])
    assert "group 10 (y=dog, a=in)" in capsys.readouterr().out


def test_a_table_that_holds_no_runs_is_left_as_it_is(tmp_path):
    PREDICTIONS.to_csv(tmp_path / "predictions.csv")
    (mine := tmp_path / "mine.csv").write_text("a,b\n1,2\n")
    assert main(["import", str(tmp_path / "predictions.csv"), "--counts", "1,1,1,1", "--out", str(mine)]) == 2
    assert mine.read_text() == "a,b\n1,2\n"


@pytest.mark.parametrize(
    ("name", "flags", "y", "a", "prediction"),
    [
        ("predictions_group_index", "--group aux_labels", "labels", "aux_labels", "predictions"),
        ("predictions_true_false", "--attribute background", "y", "background", "prediction"),
        ("predictions_true_false", "--attribute none", "y", "y", "prediction"),
        ("predictions_eleven_classes", "", "y", "a", "prediction"),
        ("plus_minus_classes", "", "y", "a", "prediction"),
    ],
)
def test_accuracies_are_those_of_a_plain_groupby(name, flags, y, a, prediction):
    samples = pd.read_csv(HERE / f"{name}.csv")
    truth = (samples[y] == samples[prediction]).groupby([samples[y], samples[a]]).mean()
    counts = list(range(1, len(truth) + 1))
    assert imported(f"{flags} --counts {','.join(map(str, counts))}", HERE / f"{name}.csv") == 0
    runs = sl.read_runs("runs.csv")
    assert table.accuracies_of(runs)[0] == pytest.approx(truth.to_numpy())
    assert table.counts_of(runs)[0].tolist() == counts


@pytest.mark.parametrize(
    "classes", [("v1.0", "v2.0"), ("0.5", "1.5"), ("-1", "1"), ("A+", "A-"), ("<=5", ">5")]
)
def test_classes_that_look_like_numbers_or_formulas(classes):
    samples = PREDICTIONS.replace(dict(zip(["cat", "dog", "Cat"], [*classes, classes[0]], strict=True)))
    assert import_run(samples, [1] * 4).loc[0, ACCURACIES].tolist() == pytest.approx([0.5, 1, 0, 2 / 3])


def test_several_attributes_counts_by_name_and_weights():
    samples = PREDICTIONS.assign(sex=list("ffmfmmm"))
    counts = {"dog/out/m": 4, "cat/in/f": 1, "cat/out/m": 2, "dog/in/f": 3}
    run = import_run(samples, counts, attribute="place,sex", weights={"dog": 2})
    assert table.groups_of(run).attributes == ("in / f", "out / m")
    assert (*table.counts_of(run)[0], *table.weights_of(run)[0]) == (1, 2, 3, 4, 1, 1, 2, 2)


def test_a_table_in_another_order_is_joined_by_name_and_never_by_place(capsys):
    groups = sl.Groups(("dog", "cat"), ("in", "out"))
    first = dict.fromkeys(COUNTS, 5) | dict.fromkeys(ACCURACIES, 0.5) | table.name_columns(groups)
    sl.write_runs(pd.DataFrame([first]), "runs.csv")
    assert imported("--counts 1,2,3,4") == 2
    assert "by name" in capsys.readouterr().err
    assert imported("--counts cat/in=1,cat/out=2,dog/in=3,dog/out=4") == 0
    added = sl.read_runs("runs.csv").loc[1, COUNTS + ACCURACIES]
    assert added.tolist() == pytest.approx([3, 4, 1, 2, 0, 2 / 3, 0.5, 1])


def test_a_run_joins_the_tables_experiment_unless_set_otherwise():
    shutil.copy(HERE.parent / "released" / "3917336" / "pilot" / "runs.csv", "runs.csv")
    assert imported("--counts 9,9,9,9") == 0
    table.require_one_setting(sl.read_runs("runs.csv"))
    assert imported("--counts 9,9,9,9 --set method=jtt") == 0
    runs = sl.read_runs("runs.csv")
    assert runs["method"].tolist() == ["linear_probe"] * 7 + ["jtt"]
    assert runs["settings_id"].isna().tolist() == [False] * 7 + [True]


def test_a_file_whose_attribute_was_not_found_does_not_pass_for_its_first_value(capsys):
    assert imported("--group aux_labels --counts 1,2,3,4", HERE / "predictions_group_index.csv") == 0
    assert imported("--counts 1,2,3,4", HERE / "predictions_true_false.csv") == 2
    assert "--attribute" in capsys.readouterr().err


def test_a_users_cells_stay_as_typed():
    shutil.copy(HERE.parent / "table" / "two_releases.csv", "runs.csv")
    before = pd.read_csv("runs.csv", dtype=str)
    assert imported("--counts 9,9,9,9 --set release=1.10") == 0
    pd.testing.assert_frame_equal(pd.read_csv("runs.csv", dtype=str)[before.columns][:-1], before)
    assert len(table.select(sl.read_runs("runs.csv"), {"release": "1.10"})) == 11


def test_a_long_table_gets_a_row_for_each_group():
    rows = [f"7;{y};{a};10;0,5;0,10\n" for y in ("dog", "cat") for a in ("out", "in")]
    Path("runs.csv").write_text("run;label;attribute;n;accuracy;lr\n" + "".join(rows))
    assert imported("--counts 1,2,3,4") == 0
    assert Path("runs.csv").read_text().splitlines()[5] == "8;cat;in;1;0,5;0,1;2"
    table.require_one_setting(sl.read_runs("runs.csv"))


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


@pytest.mark.slow
def test_an_imported_run_outlives_a_rerun_of_its_pilot_and_is_planned_with():
    data = HERE.parent / "released" / "3917336" / "embeddings.npz"
    pilot = ["pilot", str(data), "--out", ".", "--runs", "8", "--largest", "120"]
    assert main(pilot) == 0
    assert imported("--group aux_labels --counts 31,21,22,32", HERE / "predictions_group_index.csv") == 0
    assert main(pilot) == 0
    assert [31, 21, 22, 32] in table.counts_of(sl.read_runs(".")).tolist()
    assert main(["plan", ".", "--budget", "100"]) == 0
