import json
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

from shiftlens.errors import InputError
from shiftlens.runs import notebook, run_sweep
from shiftlens.runs.kernel import kernel_manager

TEXT = notebook.read_notebook(None)
RELEASED = Path(__file__).parents[1] / "released" / "3917336" / "train.ipynb"
CELL = next(cell.source for cell in nbformat.reads(TEXT, 4).cells if cell.cell_type == "code")


def after_running(*cells):
    variables = {"In": ["", *cells]}
    for cell in cells:
        exec(cell, variables)
    return variables


def test_a_deleted_line_no_longer_counts_and_a_corrected_one_no_longer_fails():
    history = [CELL + "\nbatch_size = 8\nepoch = 1", "table = 5", CELL]
    assert "batch_size" not in notebook.parameters_shown(after_running(*history))
    assert notebook.parameters_shown(after_running(*history, "batch_size = 4"))["batch_size"] == 4


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("learning_rate = 0.1", "lr"),
        ("num_epochs = 3", "epochs"),
        ("seeds = [0, 1]", "seed"),
        ("sede = 3", "seed"),
        ("batchsize = 8", "batch_size"),
        ("output = 'mine'", "out"),
        ("out_dir = 'mine'", "out"),
        ("devise = 'cpu'", "device"),
        ("model = 'resnet18'", "encoder"),
    ],
)
def test_a_slip_or_another_librarys_word_is_refused_in_the_cell_and_from_papermill(line, meant):
    for cells in ([f"{CELL}\n{line}"], [CELL, f"# Parameters\n{line}\n"]):
        with pytest.raises(InputError, match=f"did you mean {meant}\\?"):
            notebook.parameters_shown(after_running(*cells))


def test_a_variable_of_ones_own_is_named(capsys):
    notebook.parameters_shown(after_running(CELL + "\ntemperature_of_mine = 2"))
    assert "temperature_of_mine is not a setting" in capsys.readouterr().out


def test_only_code_that_a_sweep_runs_is_in_a_notebooks_identity():
    """After a change to train.ipynb that leaves its training as it was, add its digest to UNEDITED."""
    assert {notebook.code_digest(text) for text in (TEXT, RELEASED.read_text("utf-8"))} <= notebook.UNEDITED
    for same in (TEXT.replace("epochs = 2", "epochs = 9"), TEXT.replace("## Data", "## Mine")):
        assert notebook.identity_of(same, None) is None
    edits = [
        ("seed = 0", "seed = 0; _mine = 1"),
        ("seed = 0", "seed = 0; _mine = 2"),
        ("draws[0]", "draws[-1]"),
    ]
    assert len({notebook.identity_of(TEXT.replace(*edit), None) for edit in edits} - {None}) == 3


def test_a_folder_that_an_edited_notebook_began_without_such_ids_keeps_its_own(tmp_path):
    edited = TEXT.replace("draws[0]", "draws[-1]")
    record = {
        "version": 1,
        "notebook_code": notebook.code_digest(edited),
        "runs": [{"settings": {"run_id": "r"}}],
    }
    (tmp_path / "runs" / "r").mkdir(parents=True)
    (tmp_path / "runs" / "r" / "record.json").write_text(json.dumps(record))
    assert notebook.identity_of(edited, tmp_path) is None


@pytest.mark.slow
def test_an_edited_notebook_is_a_new_run_and_a_sweep_keeps_other_rows(probe, tmp_path):
    (tmp_path / "runs.csv").write_text("note,acc_00\nmine,0.50\n")
    (edited := tmp_path / "mine.ipynb").write_text(
        TEXT.replace("step.record(draws,", "results[0].metrics['mine'] = 7; step.record(draws,"), "utf-8"
    )
    results = [run_sweep([probe], tmp_path, notebook=path, progress=False) for path in (None, edited, edited)]
    assert [result.finished for result in results] == [1, 1, 0]
    rows = pd.read_csv(tmp_path / "runs.csv", dtype=str, keep_default_na=False)
    assert rows.loc[0, ["note", "acc_00"]].tolist() == ["mine", "0.50"]
    assert sorted(rows["mine"]) == ["", "", "7"]
    assert rows["settings_id"].is_unique


@pytest.mark.slow
def test_by_hand_a_run_uses_and_prints_what_the_cell_shows(probe, tmp_path):
    book = nbformat.reads(TEXT, 4)
    book.cells[1].source += "".join(
        f"\n{name} = {value!r}" for name, value in (probe | {"out": "~/x"}).items()
    )
    book.cells.insert(1, nbformat.v4.new_code_cell(CELL + "\nC = 5\nepoch = 1"))  # as the cell was before
    manager = kernel_manager({"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)})
    NotebookClient(book, kernel_name="python3", kernel_manager_class=manager).execute()
    printed = "".join(out.get("text", "") for cell in book.cells for out in cell.get("outputs", ()))
    assert "method='linear_probe'" in printed
    assert f"Recorded in {tmp_path / 'x' / 'runs'}" in printed
    assert pd.read_csv(tmp_path / "x" / "runs.csv")["C"].tolist() == [0.01]
