import gzip
import io
import re
from pathlib import Path

import pandas as pd
import pytest

import shiftlens as sl
from shiftlens import table

HERE = Path(__file__).parent
HEADER = "n_00,n_01,n_10,n_11,acc_00,acc_01,acc_10,acc_11"
CLEAN = f"{HEADER}\n3498,184,56,1057,0.995,0.711,0.466,0.91\n1000,20,30,40,1,0.8,0.7,0.6\n"
EXPECTED = pd.read_csv(io.StringIO(CLEAN))
SEMICOLONS = HEADER.replace(",", ";")

SAVED_AS = {
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "spaces": CLEAN.replace(",", " , "),
    "other headers": CLEAN.replace("n_00", " N 00").replace("acc_01", "ACC_0_1 "),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,,,,,,\n\n"),
    "title": "Pilot, résumé; 2 runs\nExported,today,,,,,,\n\n" + CLEAN,
    "two files joined": CLEAN.replace("\n1000", f"\n{HEADER}\n1000"),
    "English thousands": CLEAN.replace("3498", '"3,498"').replace("1000", '"1,000"'),
    "German thousands": f"{SEMICOLONS}\n3.498;184;56;1.057;0,995;0,711;0,466;0,91\n"
    "1.000;20;30;40;1;0,8;0,7;0,6",
    "French": f"{SEMICOLONS}\n3\u202f498;184;56;1 057;99,5\xa0%;71,1 %;46,6 %;91 %\n"
    "1'000;20;30;40;100 %;80 %;70 %;60 %",
    "percent": f"{HEADER}\n3498,184,56,1057,99.5,71.1,46.6,91\n1000,20,30,40,100,80,70,60",
    "some percent signs": CLEAN.replace("0.91", "91%"),
    "counts with decimals": CLEAN.replace(",56,", ",56.000,").replace("3498", "3498.0"),
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_text_as_people_save_it(text):
    pd.testing.assert_frame_equal(sl.read_runs(text.encode()), EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_accents_survive(encoding):
    runs = sl.read_runs(EXPECTED.assign(note="déjà").to_csv(index=False).encode(encoding))
    assert runs["note"].tolist() == ["déjà"] * 2


def test_excel_with_a_title_and_a_sheet_of_notes(tmp_path):
    with pd.ExcelWriter(tmp_path / "runs.xlsx") as book:
        pd.DataFrame({"about": ["our pilot"]}).to_excel(book, sheet_name="notes")
        pd.DataFrame({"Pilot": []}).to_excel(book, sheet_name="runs", index=False)
        EXPECTED.to_excel(book, sheet_name="runs", startrow=2, startcol=1, index=False)
    pd.testing.assert_frame_equal(sl.read_runs(tmp_path / "runs.xlsx"), EXPECTED)


@pytest.mark.parametrize("name", ["runs.csv", "runs.parquet"])
def test_what_is_written_reads_back(tmp_path, name):
    runs = EXPECTED.assign(
        note=["=1+1", "'-a"], run_id=["007", "12e45"], frozen=[True, False], lr=[3e-4, -1.0]
    )
    sl.write_runs(runs, tmp_path / name)
    pd.testing.assert_frame_equal(sl.read_runs(tmp_path / name), runs)


def test_exported_text_cannot_run_as_a_formula():
    exported = table.export_csv(pd.DataFrame({"=name": ["@cmd", "plain"], "gain": [-1.5, 2]}))
    assert exported == "'=name,gain\n'@cmd,-1.5\nplain,2.0\n"


def with_columns(**columns):
    return EXPECTED.assign(**columns).to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.91", "91"), "Row 2, column acc_11: '91' is ambiguous"),
        (SAVED_AS["percent"].replace(",60", ",0.6"), "Row 3, column acc_11: '0.6' is ambiguous"),
        (CLEAN.replace("0.8", "high"), "Row 3, column acc_01: 'high' is not a number"),
        (CLEAN.replace("0.8", "-0.8"), "Row 3, column acc_01: .* outside"),
        (CLEAN.replace("3498", "3.498"), "Row 2, column n_00: '3.498' is not a whole number"),
        (CLEAN.replace("3498", "3,498"), "row 2: more cells"),
        (CLEAN.replace(",20,", ",,"), "Row 3, column n_01: the cell is empty"),
        (CLEAN.replace("n_10", "n_1x"), "column n_10 is missing"),
        (CLEAN.replace("acc_10", "other"), "column acc_10 is missing"),
        (with_columns(N_0_0=1), "both mean n_00"),
        (with_columns(alpha_pos=0.5, alpha_neg=0.95, beta=0.23), "Row 2: .* contradict .*alpha_pos"),
        (with_columns(shift="class_imbalance", zeta=0.9), "Row 2: .* contradict"),
        (with_columns(n=[4795, 7]), "Row 3, column n: .* contradicts"),
        (with_columns(adjusted_accuracy=0.9), "Row 2, column adjusted_accuracy: .* contradicts"),
        (with_columns(format_version=2), "Upgrade shiftlens"),
        ("shift,zeta,adjusted_accuracy\nspurious,0.9,0.9", "Row 2, column shift"),
        ("shift,zeta,n,adjusted_accuracy\nclass_imbalance,90,20.000,91", "thousands or decimals"),
        ("", "is empty"),
        (HEADER, "no rows"),
        ("PK\x03\x04broken", "not a readable Excel"),
        ("PAR1broken", "not a readable Parquet"),
    ],
)
def test_what_cannot_be_read_safely_is_named(text, message):
    with pytest.raises(sl.InputError, match=message):
        sl.read_runs(text.encode())


def test_a_damaged_encoding_is_refused():
    with pytest.raises(sl.InputError, match="not readable text"):
        sl.read_runs(CLEAN.encode() + b"\x81\x00")


def test_past_the_size_limit():
    with pytest.raises(sl.InputError, match="limit"):
        sl.read_runs(CLEAN.encode(), max_bytes=50)


def test_rounded_rates_agree_with_their_counts():
    runs = sl.read_runs(EXPECTED[:1].assign(alpha_pos=0.95, alpha_neg=0.95, beta=0.23))
    assert table.mix_of(runs).beta == pytest.approx(1113 / 4795)


def test_repeats_set_the_mix_but_not_the_counts():
    drawn = {f"drawn_{group}": 3498 for group in sl.GROUPS}
    runs = sl.read_runs(EXPECTED[:1].assign(shift="class_imbalance", zeta=0.5, **drawn))
    assert table.mix_of(runs).shares.tolist() == [[0.25] * 4]
    assert table.counts_of(runs).tolist() == [[3498, 184, 56, 1057]]


def test_more_classes_are_read_but_the_theory_says_it_is_binary():
    runs = sl.read_runs(EXPECTED.assign(n_12_3=5, acc_12_3=0.5))
    with pytest.raises(sl.InputError, match="binary"):
        table.mix_of(runs)


def test_mixed_settings_are_refused_until_selected():
    runs = sl.read_runs(EXPECTED.assign(Method=["erm", "irm"], lr=0.001, seed=[0, 1]))
    with pytest.raises(sl.InputError, match=r"table\.select"):
        table.require_one_setting(runs)
    assert table.select(runs, {"METHOD": "IRM", "lr": "1e-3"})["n_00"].tolist() == [1000]
    assert [values for values, _ in table.split_by(runs, ["seed"])] == [{"seed": 0}, {"seed": 1}]
    with pytest.raises(sl.InputError, match="holds erm, irm"):
        table.select(runs, {"method": "mmd"})


def test_releases_that_differ_by_a_zero_are_two():
    runs = sl.read_runs(HERE / "two_releases.csv")
    assert [len(table.select(runs, {"release": name})) for name in ("1.10", "1.1")] == [10, len(runs) - 10]
    assert sl.read_runs(with_columns(lr=["0.10", "0.1"]).encode())["lr"].tolist() == [0.1, 0.1]


def test_which_columns_are_settings():
    runs = sl.read_runs(HERE / "loss_column.csv")
    table.require_one_setting(runs.assign(experiment=[f"try {i}" for i in runs.index]))
    for column in ("loss", "experiment"):
        with pytest.raises(sl.InputError, match=f"several values of {column}") as refusal:
            table.require_one_setting(runs.assign(**{column: ["a" if i % 2 else "b" for i in runs.index]}))
        assert ("--where" in str(refusal.value), "--where" in refusal.value.command) == (False, True)


def test_a_far_cell_in_a_workbook_costs_nothing():
    assert len(table.read_table(HERE / "far_cell.xlsx")) < 100


def test_an_error_cell_is_refused_in_a_workbook_as_in_text(tmp_path):
    EXPECTED.assign(n_test_00=[5, "#DIV/0!"]).to_excel(tmp_path / "runs.xlsx", index=False)
    with pytest.raises(sl.InputError, match="Row 3, column n_test_00: '#DIV/0!' is not a number"):
        sl.read_runs(tmp_path / "runs.xlsx")


def test_only_a_column_that_we_use_must_not_repeat():
    text = CLEAN.replace("\n", ",note,note\n", 1).replace("0.91", "0.91,a,b")
    assert sl.read_runs(text.encode()).iloc[0, -2:].tolist() == ["a", "b"]
    with pytest.raises(sl.InputError, match="both mean lr"):
        sl.read_runs(text.replace("note", "lr").encode())


def test_a_packed_file_without_a_header(tmp_path):
    (tmp_path / "t.gz").write_bytes(gzip.compress(b"|a title\n39, State-gov\n50, Private\n\n"))
    read = table.read_table(tmp_path / "t.gz", header=["age", "work"])
    assert read.to_dict("index") == {
        2: {"age": "39", "work": "State-gov"},
        3: {"age": "50", "work": "Private"},
    }


def test_a_missing_file_says_where_it_was_looked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(sl.InputError, match=re.escape(str(tmp_path))):
        sl.read_runs("out/runs.csv")


def test_a_folder_without_runs_says_what_it_lacks(tmp_path):
    with pytest.raises(ValueError, match=r"has no runs\.csv yet"):
        sl.read_runs(tmp_path)


def test_a_long_table_with_other_titles_is_told_the_long_form():
    with pytest.raises(ValueError, match="give run, label, attribute, n and accuracy"):
        sl.read_runs(b"run,class,attribute,n,acc\na,cat,in,5,0.9\n")
