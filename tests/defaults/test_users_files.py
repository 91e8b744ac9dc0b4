"""Users' files stay, their cells are carried unchanged, and their rows do not travel with a model."""

import pickle
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from patients import OURS, patients
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import shiftlens as sl
from shiftlens import table
from shiftlens.cli import main
from shiftlens.fixing import saving

pytestmark = pytest.mark.filterwarnings("ignore::shiftlens.datasets.DataWarning")
COLUMNS = ["--label", "ill", "--attribute", "sex"]
FUNCTION = """
from sklearn.linear_model import LogisticRegression

def model(train, seed):
    fitted = LogisticRegression().fit(train[["x", "z"]], train["ill"], train["weight"])
    return lambda rows: fitted.predict_proba(rows[["x", "z"]])
"""
NETWORK = """
import torch
from skorch import NeuralNetClassifier

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 2)

    def forward(self, x):
        return self.layer(x)

model = NeuralNetClassifier(Net, criterion=torch.nn.CrossEntropyLoss, lr=0.3, train_split=None, verbose=0)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patients(400).round(2).to_csv("people.csv", index=False)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("fix", "model.pkl"),
        ("fix", "predictions.csv"),
        ("slices", "rows.csv"),
        ("pilot", "features.npz"),
        ("pilot", "plan.json"),
    ],
)
def test_the_users_own_files_are_not_replaced(command, name, capsys):
    Path(name).write_text("mine")
    assert main([command, "people.csv", *COLUMNS, "--out", "."]) == 2
    assert name in capsys.readouterr().err
    assert Path(name).read_text() == "mine"


def test_a_folder_holds_one_models_files_and_keeps_what_the_user_edited(monkeypatch):
    command = ["fix", "people.csv", *COLUMNS, "--out", "fixed"]
    assert main([*command, "--predict", "people.csv"]) == 0
    before = {file.name: file.read_bytes() for file in Path("fixed").iterdir()}
    with monkeypatch.context() as patch:
        patch.setattr(saving, "pickled", lambda model: (_ for _ in ()).throw(KeyboardInterrupt))
        assert main([*command, "--metric", "aa"]) == 130
    assert {file.name: file.read_bytes() for file in Path("fixed").iterdir()} == before
    assert main(command) == 0
    assert not Path("fixed/predictions.csv").exists()
    Path("fixed/groups.csv").write_text("my remarks")
    assert main(command) == 2


@pytest.mark.parametrize("learner", [None, HistGradientBoostingClassifier(max_iter=5), "mine.py:model"])
@pytest.mark.parametrize(("column", "people"), [("email", 800), ("contact", 800), ("email", 100)])
def test_private_cells_do_not_travel_with_the_fix(learner, column, people):
    Path("mine.py").write_text(FUNCTION)
    cells = [f"person{number % people}@example.org" for number in range(800)]
    fixed = sl.fix(patients(800).assign(**{column: pd.Categorical(cells)}), learner=learner, **OURS)
    assert b"example.org" not in cloudpickle.dumps(fixed.model)
    assert "example.org" not in str(fixed.offsets.record())


def test_a_function_that_trains_to_predict_is_not_pickled():
    def learner(train, evaluation, seed):
        return LogisticRegression().fit(train[["x"]], train["ill"]).predict_proba(evaluation[["x"]])

    fixed, new = sl.fix(patients(400), learner=learner, **OURS), patients(500, 1)
    assert np.mean(fixed.predict(new) == new["ill"]) > 0.7
    with pytest.raises(sl.InputError, match="training rows"):
        cloudpickle.dumps(fixed.model)


def test_a_function_that_returns_its_model_trains_once():
    calls = []

    def learner(train, seed):
        calls.append(len(train))
        model = LogisticRegression().fit(train[["x"]], train["ill"])
        return lambda rows: model.predict_proba(rows[["x"]])

    fixed, new = sl.fix(patients(400), learner=learner, **OURS), patients(500, 1)
    assert np.mean(fixed.predict(new) == new["ill"]) > 0.7
    assert (len(calls), calls[-1]) == (11, 400)


@pytest.mark.slow
@pytest.mark.parametrize("source", [FUNCTION, NETWORK], ids=["function", "network"])
def test_a_saved_model_loads_without_the_users_file(source):
    Path("mine.py").write_text(source)
    flags = ["--learner", "mine.py:model", "--workers", "1", "--predict", "people.csv", "--out", "fixed"]
    assert main(["fix", "people.csv", *COLUMNS, *flags]) == 0
    script = (
        "import pickle, pandas; rows = pandas.read_csv('predictions.csv')\n"
        "assert (pickle.load(open('model.pkl', 'rb')).predict(rows) == rows['prediction']).all()"
    )
    subprocess.run([sys.executable, "-c", script], cwd="fixed", check=True)


def test_another_python_gets_a_message_only_for_the_users_own_code(monkeypatch):
    Path("mine.py").write_text(FUNCTION)
    with_code, without = (
        saving.pickled(sl.fix("people.csv", learner=own, **OURS).model) for own in ("mine.py:model", None)
    )
    monkeypatch.setattr(saving, "_python", lambda: "3.99")
    assert isinstance(pickle.loads(without), sl.FixedClassifier)
    with pytest.raises(sl.InputError, match="load it with that version"):
        pickle.loads(with_code)


def test_carried_cells_round_trip():
    cells = ["-1.5", "+3", "=1+1", "a\rb", "x" * 200_000, "-", "007"]
    rows = patients(70).round(2).assign(**{"+/- days": cells * 10})
    rows.to_csv("new.csv", index=False, lineterminator="\r\n")
    assert main(["fix", "people.csv", *COLUMNS, "--predict", "new.csv", "--out", "fixed"]) == 0
    assert table.read_table("fixed/predictions.csv")["+/- days"].tolist() == cells * 10
    written = pd.read_csv("fixed/predictions.csv")
    assert written["z"].equals(rows["z"])
    assert written.iloc[:3, -2].tolist() == ["-1.5", "+3", "'=1+1"]


def filled_sheet(known, pool, **settings):
    sl.choose_rows(known, pool, budget=10, out="sheet.csv", **OURS, **settings)
    pd.read_csv("sheet.csv", dtype=str).assign(ill="1").to_csv("sheet.csv", index=False)


def test_adding_labels_merges_no_ids_and_finds_columns_in_another_case():
    rows = patients(400).assign(cust_id=10**17 + np.arange(400))
    known, pool = rows[:300], rows[300:].drop(columns=["ill", "cust_id"]).rename(columns={"sex": "Sex"})
    filled_sheet(known, pool)
    grown = sl.add_labels(known, pool, sheets="sheet.csv", label="ill", attribute="sex")
    assert grown["cust_id"][:300].tolist() == known["cust_id"].tolist()
    assert grown["sex"][300:].tolist() == rows["sex"][grown.index[300:]].tolist()


def test_adding_labels_to_a_file_changes_no_cell():
    rows = patients(400).round(2).astype(str).assign(postcode=np.resize(["01234", "99100"], 400))
    rows = rows.assign(share=np.resize(["45%", "5.50%", "NA"], 400))
    rows[:300].to_csv("known.csv", index=False)
    rows[300:].drop(columns="ill").to_csv("pool.csv", index=False)
    filled_sheet("known.csv", "pool.csv")
    assert set(sl.add_labels("known.csv", "pool.csv", sheets="sheet.csv", label="ill")["postcode"]) == {
        "01234",
        "99100",
    }
    assert (
        main(["choose", "known.csv", "pool.csv", *COLUMNS, "--sheets", "sheet.csv", "--labelled", "all.csv"])
        == 0
    )
    written = pd.read_csv("all.csv", dtype=str, keep_default_na=False)
    assert written[list(rows)][:300].to_numpy().tolist() == rows[:300].to_numpy().tolist()
    assert len(written[300:].drop(columns="ill").merge(rows)) == 10


def test_a_class_that_is_spelt_like_a_blank_is_not_dropped():
    known, pool = patients(300).astype({"ill": str}), patients(100, 1).drop(columns="ill")
    filled_sheet(known, pool)
    known.loc[:39, "ill"] = "NA"
    ours = {"sheets": "sheet.csv", "label": "ill", "attribute": "sex"}
    with pytest.raises(sl.InputError, match="'NA' may be a class"):
        sl.add_labels(known, pool, **ours)
    assert len(sl.add_labels(known, pool, missing_values="", **ours)) == 310


def test_a_label_that_is_corrected_in_an_old_sheet_is_asked_about():
    known, pool = patients(300), patients(100, 1).drop(columns="ill")
    filled_sheet(known, pool)
    grown = sl.add_labels(known, pool, sheets="sheet.csv", label="ill", attribute="sex")
    pd.read_csv("sheet.csv", dtype=str).assign(ill=["0"] + ["1"] * 9).to_csv("sheet.csv", index=False)
    with pytest.raises(sl.InputError, match="not the label that this row has in the data"):
        sl.add_labels(grown, pool, sheets="sheet.csv", label="ill", attribute="sex")


def test_long_ids_beside_blanks_survive_parquet():
    ids = pd.array([None, *(10**17 + np.arange(399))], "Int64")
    rows = patients(400).assign(cust_id=ids)
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pandas(rows).replace_schema_metadata(), "new.parquet")
    assert main(["fix", "people.csv", *COLUMNS, "--predict", "new.parquet", "--out", "fixed"]) == 0
    assert pd.read_csv("fixed/predictions.csv", dtype={"cust_id": "Int64"})["cust_id"].equals(rows["cust_id"])
