import json
import shutil
import subprocess
import sys

import nbformat
import numpy as np
import pandas as pd
import papermill
import pytest
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import shiftlens as sl
from shiftlens import bundled, datasets, table
from shiftlens.cli import main
from shiftlens.errors import InputError, SolverError
from shiftlens.runs import RunSettings, execution, read_records, run_sweep
from shiftlens.runs.schedule import make_schedule, pack
from shiftlens.runs.settings import setting_names
from shiftlens.runs.sweep import list_runs
from shiftlens.training.metrics import Result

NOTEBOOK = bundled.NOTEBOOKS / "train.ipynb"


def ids(settings):
    (run,) = make_schedule([settings]).runs
    return run.run_id, run.settings_id


@pytest.fixture(scope="module")
def swept(tmp_path_factory, probe):
    runs = [
        probe | {"counts": np.array([150, 20, 10, 90]), "seed": 3},
        probe | {"counts": (150, 20, 10, 90), "seed": 3, "balance": "groups", "l2": 0.1},
        probe | {"shift": "spurious_correlation", "zeta": 0.9, "n": 1000, "repeats": True},
    ]
    out = tmp_path_factory.mktemp("swept") / "résumé {0} x"
    return runs, out, run_sweep(runs, out, workers=1, progress=False)


def test_recorded_accuracy_is_that_of_scikit_learn_on_the_same_rows(swept):
    runs, out, result = swept
    assert (result.finished, result.skipped, result.failed) == (3, 0, {})
    settings = RunSettings(**runs[0])
    data = datasets.load(settings)
    rows, test = datasets.training_rows(data, settings, 3), data.rows(datasets.TEST)
    x = StandardScaler().fit(data.inputs.values[data.rows(datasets.TRAIN)]).transform(data.inputs.values)
    equalised = 1 / (4 * np.array([150, 20, 10, 90]))[data.group[rows]]
    recorded = table.accuracies_of(sl.read_runs(out / "runs.csv"))
    for accuracy, (c, weights) in zip(recorded, [(0.01, None), (10, equalised)], strict=False):
        model = LogisticRegression(C=c, tol=1e-9).fit(x[rows], data.y[rows], sample_weight=weights)
        correct = pd.Series(model.predict(x[test]) == data.y[test])
        assert accuracy == pytest.approx(correct.groupby(data.group[test]).mean())


def test_distinct_and_drawn_counts_are_kept_apart(swept):
    row = swept[2].runs.iloc[2]
    assert row[table.COUNTS].tolist() == [200, 50, 50, 200]
    assert row.filter(like="drawn_").tolist() == [450, 50, 50, 450]


def test_the_notebook_is_kept_and_the_table_names_no_path(swept, embeddings):
    _, out, _ = swept
    (notebook,) = (out / "notebooks").iterdir()
    assert {record["notebook"] for record in read_records(out)} == {notebook.name}
    assert str(embeddings.parent) not in (out / "runs.csv").read_text()


def test_moved_data_is_not_trained_again(swept, embeddings, tmp_path):
    runs, out, first = swept
    moved = shutil.copy(embeddings, tmp_path / "moved.npz")
    again = run_sweep([run | {"data_path": moved} for run in runs[:0:-1]], out, progress=False)
    assert (again.finished, again.skipped) == (0, 2)
    assert again.runs.run_id.tolist() == first.runs.run_id.tolist()[:0:-1]
    assert len(sl.read_runs(out / "runs.csv")) == 3


def test_identity_follows_the_science(probe, embeddings, tmp_path):
    run, settings = ids(probe)
    assert ids(probe | {"C": "1e-2", "epochs": 7, "seed": 0}) == (
        run,
        settings,
    )  # a default, and an unused one
    for same_experiment in ({"seed": 1}, {"counts": [9, 9, 9, 9]}):
        other = ids(probe | same_experiment)
        assert (other[0] == run, other[1] == settings) == (False, True)
    changed = dict(np.load(embeddings))
    changed["features"][0, 0] += 1
    np.savez(tmp_path / "changed.npz", **changed)
    for new_experiment in ({"C": 1}, {"evaluate_on": "validation"}, {"data_path": tmp_path / "changed.npz"}):
        assert not set(ids(probe | new_experiment)) & {run, settings}
    first, second = (ids(probe | {"evaluate_on": "fold", "fold": fold}) for fold in (0, 1))
    assert (first[0] == second[0], first[1] == second[1]) == (False, True)


def test_probes_are_batched_alike_whatever_the_workers_and_after_an_interruption(probe):
    runs = make_schedule([probe | {"counts": [5 + i % 37, 5 + i % 41, 9, 9]} for i in range(900)]).runs

    def steps(runs, workers):
        return [[run.run_id for run in step] for steps in pack(runs, workers) for step in steps]

    whole = steps(runs, 1)
    assert list(map(len, whole)) == [256, 256, 256, 132]
    assert steps([run for run in runs if run.run_id not in whole[1]], 3) == whole[:1] + whole[2:]


def test_one_probe_that_fails_leaves_its_batch_recorded(probe, tmp_path):
    runs = [RunSettings(**probe, seed=seed) for seed in range(5)]

    def train_all():
        for step in execution.Steps(runs, datasets.load(runs[0]), tmp_path, resume=True):
            with step:
                if runs[3] in step.runs:
                    raise SolverError("no convergence")
                step.record([np.arange(8)] * len(step.runs), [Result({}, [], [])] * len(step.runs))

    with pytest.raises(SolverError):
        train_all()
    assert [record["settings"]["seed"] for record in read_records(tmp_path)] == [0, 1, 2, 4]


@pytest.mark.parametrize(("text", "message"), [('{"version": 2}', "format version 2"), ('{"ver', "damaged")])
def test_a_newer_or_damaged_record_is_refused(tmp_path, text, message):
    (tmp_path / "runs" / "r0").mkdir(parents=True)
    (tmp_path / "runs" / "r0" / "record.json").write_text(text)
    with pytest.raises(InputError, match=message):
        list(read_records(tmp_path))


def test_the_notebook_has_one_parameters_cell_of_literals():
    (cell,) = [
        cell for cell in nbformat.read(NOTEBOOK, 4).cells if "parameters" in cell.metadata.get("tags", ())
    ]
    values = {}
    exec(cell.source, {"__builtins__": {}}, values)
    assert json.loads(json.dumps(values)) == values
    of_the_execution = {"variations", "plugins", "out", "device", "resume", "write_table", "provenance"}
    assert set(values) - setting_names() == of_the_execution


def test_plain_papermill_gives_the_numbers_of_a_sweep(swept, probe, tmp_path):
    parameters = probe | {"counts": [150, 20, 10, 90], "seed": 3, "balance": "groups", "l2": 0.1}
    papermill.execute_notebook(NOTEBOOK, None, parameters | {"out": str(tmp_path)}, progress_bar=False)
    (row,) = sl.read_runs(tmp_path / "runs.csv").to_dict("records")
    columns = ["run_id", *table.ACCURACIES]
    assert [row[column] for column in columns] == swept[2].runs.loc[1, columns].tolist()


def test_study_ends_with_its_findings_and_a_report(tmp_path, capsys):
    assert main(["study", "--out", str(tmp_path)]) == 0
    output = capsys.readouterr().out
    runs = sl.read_runs(tmp_path / "runs.csv")
    assert len(runs) == 7**3 + 1
    assert output.splitlines()[-1] == f"Report: {tmp_path / 'report.html'}"
    assert "of 342 other mixes" in output
    assert "344 runs on 344 mixes" in (tmp_path / "report.html").read_text("utf-8")

    # The recorded grid holds the same mixes, trained in other company and on another day.
    grid = pd.read_parquet(bundled.DATA / "results" / "mnist_grid.parquet")
    both = runs.merge(grid, on=["alpha_pos", "alpha_neg", "beta"], suffixes=("", "_recorded"))
    assert len(both) == len(runs)
    assert both.adjusted_accuracy.tolist() == pytest.approx(
        both.adjusted_accuracy_recorded.tolist(), abs=5e-4
    )


def test_a_broken_image_is_named_before_any_kernel_starts(tmp_path):
    names = [f"{i}.png" for i in range(40)]
    for shade, name in enumerate(names):
        Image.new("RGB", (8, 8), (shade, 0, 0)).save(tmp_path / name)
    (tmp_path / "17.png").write_text("not an image")
    labels = pd.DataFrame({"file": names, "y": np.arange(40) % 2, "a": np.arange(40) // 20})
    labels.to_csv(tmp_path / "labels.csv", index=False)
    run = {"dataset": "image_table", "data_path": tmp_path / "labels.csv", "encoder": "small_cnn"}
    with pytest.raises(InputError, match=r"17\.png"):
        run_sweep([run], tmp_path / "out")
    assert not list((tmp_path / "out" / "notebooks").iterdir())


def test_validated_settings_and_plain_ones_are_the_same_run(network):
    given = network | {"method": "irm", "penalty_weight": 3, "counts": [9, 9, 9, 9]}
    (dumped,), _ = list_runs([RunSettings(**given)])
    assert ids(dumped) == ids(given)


@pytest.mark.slow
def test_a_warning_about_the_data_is_printed_once_by_all_folds_and_kernels(tmp_path):
    samples = pd.DataFrame({"y": np.arange(200) % 2, "a": np.arange(200) // 100, "x": np.arange(200) % 7 / 3})
    samples.assign(a=samples.a.astype(str).mask(samples.index < 9, "NA")).to_csv(
        tmp_path / "t.csv", index=False
    )
    settings = "dataset: feature_table, data_path: t.csv, encoder: features, method: linear_probe"
    (tmp_path / "s.yml").write_text(f"settings: {{{settings}, evaluate_on: fold}}\ngrid: {{fold: [0, 1]}}")
    code = "from shiftlens.runs import run_sweep; assert not run_sweep('s.yml', 'out', workers=1).failed"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stderr.count("'NA'") == 1
