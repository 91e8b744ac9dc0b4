import subprocess
import sys

import openpyxl
import pandas as pd
import pytest

import shiftlens as sl
from shiftlens import table

HEADERS = [*table.COUNTS, *table.ACCURACIES]
RUN = pd.DataFrame([[1400, 20, 30, 40, 0.995, 0.005, 1.0, 0.625]], columns=HEADERS)
OWN = {
    "plain": ",".join(HEADERS) + ',release\n1,2,3,4,0.50,.5,0.5,0.5,"1.10"',
    "German": "Übersicht\r\n\r\nN 00;N 01;N 10;N 11;Acc 00;Acc 01;Acc 10;Acc 11;Notiz\r\n"
    "3.498;2;3;4;50,0;50;50;50;=A1\r\n",
    "percent signs": "\t".join(HEADERS) + "\n1\t2\t3\t4\t50%\t50%\t50%\t50%\n\n",
    "long": "Run,Label,Attribute,N,Accuracy (%)\nfirst,0,0,1,50\nfirst,0,1,2,50\nfirst,1,0,3,50\n"
    "first,1,1,4,50\n",
}


def assert_ends_with_the_run(path):
    runs = sl.read_runs(path)
    assert runs[HEADERS].iloc[-1].tolist() == RUN.iloc[0].tolist()
    assert runs[table.ACCURACIES].iloc[:-1].to_numpy().tolist() == [[0.5] * 4]
    return runs


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", OWN.values(), ids=OWN)
def test_a_users_text_stays_byte_for_byte(tmp_path, text, encoding):
    (path := tmp_path / "mine.csv").write_bytes(text.encode(encoding))
    table.add_runs(RUN, path, check=True)
    assert path.read_bytes().startswith(text.encode(encoding))
    assert_ends_with_the_run(path)


def test_a_new_column_and_the_tables_own_style(tmp_path):
    (path := tmp_path / "mine.csv").write_bytes(OWN["German"].encode("cp1252"))
    table.add_runs(RUN.assign(note="=α; β"), path)
    assert path.read_text("utf-8-sig").splitlines()[-2:] == [
        "3.498;2;3;4;50,0;50;50;50;=A1;",
        '1400;20;30;40;99,5;0,5%;100;62,5;;"\'=α; β"',
    ]


def test_a_workbook_keeps_its_formulas_formats_and_sheets(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Pilot"], [*HEADERS, "total"], [1, 2, 3, 4, 0.5, 0.5, 0.5, 0.5, "=SUM(A3:D3)"]):
        book.active.append(row)
    book.active["E3"].number_format = book.active["E9"].number_format = "0.0%"
    book.create_sheet("notes")["A1"] = "keep"
    book.save(path := tmp_path / "mine.xlsx")
    table.add_runs(RUN.assign(note="=1+1"), path, check=True)
    assert assert_ends_with_the_run(path)["note"].iloc[-1] == "=1+1"
    book = openpyxl.load_workbook(path)
    assert (book.active["I3"].value, book["notes"]["A1"].value) == ("=SUM(A3:D3)", "keep")
    assert (book.active["E4"].number_format, book.active["J4"].data_type) == ("0.0%", "s")


def test_parquet_keeps_its_values_and_types(tmp_path):
    mine = RUN.assign(**dict.fromkeys(table.ACCURACIES, 0.5), release="1.10", big=2**60 + 1, lr=1.0)
    mine.to_parquet(path := tmp_path / "mine.parquet")
    table.add_runs(RUN, path, check=True)
    assert_ends_with_the_run(path)
    assert pd.read_parquet(path, dtype_backend="pyarrow")[:1].to_dict("records") == mine.to_dict("records")


def test_known_runs_are_updated_or_removed_and_notes_on_them_stay(tmp_path):
    (path := tmp_path / "runs.csv").write_text("run_id,x,note\nr1,1,mine\n,2.50,theirs\nr2,3,\nr3,4,\n")
    table.add_runs(pd.DataFrame({"run_id": ["r2", "r1", "r4"], "x": [5, 6, 7]}), path, remove=["r3"])
    assert path.read_text() == "run_id,x,note\nr2,5,\n,2.50,theirs\nr1,6,mine\nr4,7,\n"


@pytest.mark.slow
def test_writers_at_once_lose_nothing(tmp_path):
    code = (
        "import sys, pandas as pd; from shiftlens import table\n"
        "for i in range(15): table.add_runs(pd.DataFrame({'who': [sys.argv[1]], 'i': [i]}), 'runs.csv')"
    )
    writers = [subprocess.Popen([sys.executable, "-c", code, who], cwd=tmp_path) for who in "abc"]
    assert [writer.wait() for writer in writers] == [0] * 3
    assert len(pd.read_csv(tmp_path / "runs.csv").drop_duplicates()) == 45
