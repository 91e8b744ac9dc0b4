import numpy as np
import pandas as pd
import pytest

import shiftlens as sl
from shiftlens import table
from shiftlens.cli import main

PEOPLE = sl.Groups(("<=50K", ">50K"), ("Black / Female", "Black / Male", "White / Female"))
LONG = """run,label,attribute,n,Accuracy (%),n_test,weight,note
a,dog,out,40,90,10,1,x
a,cat,out,20,70,10,2,x
a,cat,in,10,60,10,4,x
b,cat,in,11,61,10,1,y
b,dog,out,41,91,10,1,y
b,cat,out,21,71,10,1,y
"""


def runs_of(groups, **columns):
    cells = {"n": 10, "acc": 0.8, "n_test": 50}
    row = {column: value for prefix, value in cells.items() for column in groups.columns(prefix)}
    return pd.DataFrame([row | columns])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"Black": 3, ">50K/Black": 8}, [3, 3, 1, 8, 8, 1]),
        ({"female": 2, (">50K", "White", "Female"): 5}, [2, 1, 2, 2, 1, 5]),
        ({"01": 4, "1_2": 6}, [1, 4, 1, 1, 1, 6]),
        (pd.Series(range(6)), range(6)),
    ],
)
def test_numbers_by_name(given, expected):
    assert PEOPLE.numbers("cost", given, default=1).tolist() == list(expected)


@pytest.mark.parametrize(
    ("groups", "given", "message"),
    [
        (PEOPLE, {"Blak": 3}, "'Blak' names no group"),
        (PEOPLE, {"Black": 3, ">50K": 2}, "both cover >50K / Black / Female"),
        (sl.Groups(("no", "yes"), ("no", "yes")), {"yes": 3}, "two meanings"),
        (PEOPLE, [1, 2], "6 numbers"),
    ],
)
def test_doubtful_names_are_refused(groups, given, message):
    with pytest.raises(sl.InputError, match=message):
        groups.numbers("cost", given, default=1)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    "groups",
    [PEOPLE, sl.Groups(("=a", 'é,"b"')), sl.Groups((), ("Asia", "Europe")), sl.Groups.numbered(12, 2)],
)
def test_names_are_stored(groups, suffix, tmp_path):
    sl.write_runs(runs_of(groups, **table.name_columns(groups)), tmp_path / f"runs.{suffix}")
    runs = sl.read_runs(tmp_path / f"runs.{suffix}")
    assert table.groups_of(runs) == groups
    assert table.counts_of(runs).tolist() == [[10] * len(groups)]


def test_groups_that_go_by_name_are_compared(tmp_path, capsys):
    regions = sl.Groups((), ("Asia", "Europe"))
    rows = [
        runs_of(regions, method=method, seed=seed, acc_asia=worst, worst_group_accuracy=worst)
        for method, worst in (("erm", 0.4), ("rwg", 0.55))
        for seed in (0, 1)
    ]
    sl.write_runs(pd.concat(rows), tmp_path / "runs.csv")
    assert main(["compare", str(tmp_path / "runs.csv")]) == 0
    assert "+15.0" in capsys.readouterr().out


def test_one_table_holds_datasets_in_both_spellings():
    runs = sl.read_runs(pd.concat([runs_of(sl.Groups.numbered(k, 2), dataset=k) for k in (2, 11)]))
    assert [table.counts_of(own).shape for _, own in table.split_by(runs, ["dataset"])] == [(1, 4), (1, 22)]
    with pytest.raises(sl.InputError, match="different groups"):
        table.counts_of(runs)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"n": 61}, "column n: .* contradicts"),
        ({"adjusted_accuracy": 0.7}, "adjusted_accuracy: .* contradicts"),
        ({"worst_group_accuracy": 0.9}, "worst_group_accuracy: .* contradicts"),
        ({"n_test_12": 0}, "cannot be measured"),
        ({"n_02": np.nan}, "n_02: the cell is empty"),
        ({"weight_00": 2}, "weight_01: .* above 0"),
    ],
)
def test_six_groups_are_checked_like_four(columns, message):
    with pytest.raises(sl.InputError, match=message):
        sl.read_runs(runs_of(PEOPLE, **columns))


def test_the_long_form():
    runs = sl.read_runs(LONG.encode())
    assert table.groups_of(runs) == sl.Groups(("cat", "dog"), ("in", "out"))
    assert table.counts_of(runs).tolist() == [[10, 20, 0, 40], [11, 21, 0, 41]]
    assert table.accuracies_of(runs)[0] == pytest.approx([0.6, 0.7, np.nan, 0.9], nan_ok=True)
    assert table.weights_of(runs)[0].tolist() == [4, 2, 1, 1]
    assert table.mix_of(runs).shares[0] == pytest.approx([1 / 3, 1 / 3, 0, 1 / 3])
    assert runs["note"].tolist() == ["x", "y"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LONG.replace("b,cat,out", "b,cat,in"), "Row 7, column run: 'b' has this group twice"),
        (LONG.removesuffix("b,cat,out,21,71,10,1,y\n"), "Run b .row 5. has no row for cat / out"),
        (LONG.replace(",41,", ",many,"), "Row 6, column n"),
    ],
)
def test_a_faulty_long_form(text, message):
    with pytest.raises(sl.InputError, match=message):
        sl.read_runs(text.encode())


def test_sixteen_attribute_values_are_estimated():
    groups, m = sl.Groups.numbered(2, 16), [2, 3, 1, 1, 2]
    shares = sl.many_shares(alpha_pos=[0.9, 0.8, 0.8, 0.7], alpha_neg=[0.9, 0.8, 0.8, 0.7], beta=0.5)
    cells = np.r_[(shares * 1e7).round(), sl.predict_many(shares, m=m).group_accuracy]
    runs = pd.DataFrame([cells], columns=groups.columns("n") + groups.columns("acc"))
    assert sl.estimate_many(runs).m == pytest.approx(m, rel=0.02)


def imported(folder, classes, counts):
    samples = pd.DataFrame({"y": np.repeat(classes, 2), "a": [0, 1] * len(classes)})
    samples.assign(prediction=classes[-1]).to_csv(folder / "predictions.csv", index=False)
    flags = ["--counts", ",".join(map(str, counts)), "--out", str(folder / "runs.csv")]
    return main(["import", str(folder / "predictions.csv"), *flags])


def test_eleven_classes_are_imported(tmp_path):
    assert imported(tmp_path, range(11), range(22)) == 0
    runs = sl.read_runs(tmp_path / "runs.csv")
    assert table.counts_of(runs).tolist() == [list(range(22))]
    assert table.accuracies_of(runs).tolist() == [[0] * 20 + [1, 1]]


def test_a_second_import_cannot_swap_the_classes(tmp_path, capsys):
    assert imported(tmp_path, ["cat", "dog"], [1, 2, 3, 4]) == 0
    assert imported(tmp_path, ["dog", "kitten"], [5, 6, 7, 8]) == 2
    assert "kitten" in capsys.readouterr().err
    assert len(sl.read_runs(tmp_path / "runs.csv")) == 1
