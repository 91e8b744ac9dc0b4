import subprocess
import sys

import numpy as np
import pytest

from shiftlens.cli import main
from shiftlens.errors import InputError
from shiftlens.runs import read_sweep
from shiftlens.runs.settings import parse_settings
from shiftlens.runs.sweep import adjust, list_runs
from shiftlens.runs.sweep_file import bundled_sweeps


@pytest.fixture
def sweep_file(tmp_path):
    def write(text):
        (tmp_path / "sweep.yml").write_text(text, encoding="utf-8")
        return tmp_path / "sweep.yml"

    return write


@pytest.mark.parametrize("name", bundled_sweeps())
def test_every_bundled_sweep_parses(name):
    sweep = read_sweep(name)
    runs = sweep.all_runs()
    assert sweep.description
    assert all(parse_settings(run) for run in runs[:: len(runs) // 3000 + 1])


def test_the_study_and_the_whole_grid_share_their_settings_and_calibration_mixes():
    quick, grid = (read_sweep(name).all_runs() for name in ("quick", "mnist_grid"))
    assert (len(quick), len(grid)) == (7**3 + 1, 49**3)
    on_grid = {tuple(run.items()) for run in grid}
    assert all(tuple(run.items()) in on_grid for run in quick)
    for zeta in (0.5, 0.98):
        assert quick[0] | {"alpha_pos": zeta, "alpha_neg": zeta, "beta": 0.5} in quick


def test_runs_cross_the_grid_and_parts_inherit_settings(sweep_file):
    text = """
    settings: {epochs: 1, lr: 1e-3}
    parts:
      - {runs: [{method: erm}, {method: reg, epochs: 2}], grid: {n: {start: 10, stop: 30, count: 2}}}
      - {settings: {epochs: 3}}
    """
    runs = map(parse_settings, read_sweep(sweep_file(text)).all_runs())
    assert [(run.method, run.epochs, run.n, run.lr) for run in runs] == [
        ("erm", 1, 10, 0.001),
        ("erm", 1, 30, 0.001),
        ("reg", 2, 10, 0.001),
        ("reg", 2, 30, 0.001),
        ("erm", 3, None, 0.001),
    ]


def test_random_counts_are_seeded_and_within_their_limits(sweep_file):
    path = sweep_file(
        "random_counts: {count: 50, total: [100, 400], available: [900, 40, 40, 900], minimum: 5}"
    )
    runs = read_sweep(path).all_runs()
    counts = np.array([run["counts"] for run in runs])
    assert runs == read_sweep(path).all_runs()
    assert len({run["seed"] for run in runs}) == 50
    assert ((counts >= 5) & (counts <= [900, 40, 40, 900])).all()
    assert 100 <= counts.sum(axis=1).min() < 130 < 330 < counts.sum(axis=1).max() <= 400


def test_search_gives_each_method_as_many_distinct_candidates_for_every_seed(sweep_file):
    path = sweep_file("{settings: {weight_decay: 0.5}, grid: {method: [erm, irm], seed: [0, 1]}, search: 4}")
    runs = [parse_settings(run) for run in read_sweep(path).all_runs()]
    for method in ("erm", "irm"):
        first, second = (
            [(run.lr, *run.options.values()) for run in runs if (run.method, run.seed) == (method, seed)]
            for seed in (0, 1)
        )
        assert first == second
        assert len(set(first)) == 4
    assert {run.weight_decay for run in runs} == {0.5}


def test_values_are_read_as_typed(sweep_file):
    text = """
    settings: {frozen: yes, lr: 1e-3, n: 1_000, label_column: 2024-01-01, feature_columns: [no, 01, 1:30]}
    grid: {seed: [008, 009, 010, 011], positive_label: [yes, 1.10, True, +1]}
    """
    runs = list(map(parse_settings, read_sweep(sweep_file(text)).all_runs()))
    assert [run.seed for run in runs[::4]] == [8, 9, 10, 11]
    assert [run.positive_label for run in runs[:4]] == ["yes", "1.10", "True", "1"]
    assert (runs[0].frozen, runs[0].lr, runs[0].n) == (True, 0.001, 1000)
    assert (runs[0].label_column, runs[0].feature_columns) == ("2024-01-01", ("no", "01", "1:30"))


def test_flags_are_read_as_a_sweep_file_is():
    runs = [{"frozen": "yes", "positive_label": label} for label in ("1.1", "1.10")]
    assert adjust(runs, ["frozen=true", "positive_label=1.10"], ["seed=010"]) == [runs[1] | {"seed": 10}]


def test_a_seed_that_random_counts_overrides_is_pointed_out(sweep_file):
    with pytest.warns(UserWarning, match="seed has no effect"):
        read_sweep(sweep_file("{settings: {seed: 7}, random_counts: {count: 2, total: [50, 60]}}")).all_runs()


def test_paths_are_relative_to_the_file(sweep_file, tmp_path):
    (run,), _ = list_runs(sweep_file("settings: {data_path: my données, weights: random, encoder: a/b}"))
    assert run == {"data_path": str(tmp_path / "my données"), "weights": "random", "encoder": "a/b"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("setings: {epochs: 1}", "did you mean settings?"),
        ("settings: {epoch: 1}", "did you mean epochs?"),
        ("epochs: 1", "epochs belongs under settings or grid"),
        ("random_counts: {runs: 2, total: [50, 60]}", "runs does not belong under random_counts"),
        ("grid: {seed: 3}", "grid.seed must be a list"),
        ("grid: {lr: {start: 1, stop: 2, cuont: 3}}", "did you mean count?"),
        ("grid: {seed: [0]}\ngrid: {lr: [1]}", "line 2 is not valid YAML: grid is given twice"),
        ("{runs: [{seed: 1}], grid: {seed: [2]}}", "both grid and runs"),
        ("settings: {alpha_pos: 1.5, alpha_neg: 0.5, beta: 0.5}", "alpha_pos: Input should be less than"),
        ("settings: {lr: .nan}", "lr: Input should be a finite number"),
        ("settings: {seed: 2024-13-45}", "seed: Input should be a valid integer"),
        ("settings: {epochs: 1:30}", "epochs: Input should be a valid integer"),
        ("settings: {method: emr}", "did you mean erm?"),
        ("grid: {counts: [[5, 5, 5, 5], [5, 5, 5, 99999]]}", "Run 2 (counts=[5, 5, 5, 99999]): "),
        ("{settings: {lr: 1}, search: 4}", "erm has only 3"),
        ("grid: {seed: &a {start: 0, stop: 1, count: 1000000000}, n: *a, lr: *a}", "the limit is 250,000"),
        ("{version: 2, future: 1}", "format version 2"),
        ("plugins: [missing.py]", "missing.py does not exist"),
        ("settings: [", "not valid YAML"),
        ("", "must hold YAML keys"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(sweep_file, tmp_path, capsys, text, message):
    assert main(["sweep", str(sweep_file(text)), "--out", str(tmp_path / "out")]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert len(error.splitlines()) <= 2
    assert not (tmp_path / "out").exists()


def test_an_unknown_name_lists_the_bundled_sweeps():
    with pytest.raises(InputError, match="mnist_grid"):
        read_sweep("nothing")


def test_dry_run_lists_a_selection_without_the_data(capsys, monkeypatch):
    monkeypatch.delenv("SHIFTLENS_DATA", raising=False)
    selection = "--where dataset=waterbirds --where encoder=resnet50.tv_in1k --where seed=0 --set epochs=1"
    assert main(["sweep", "separability_benchmarks", "--dry-run", *selection.split()]) == 0
    output, error = capsys.readouterr()
    first, *runs, last = output.splitlines()
    assert "epochs=1" in first
    assert runs[1].endswith("method=irm")
    assert last == "0 of 8 finished."
    assert "SHIFTLENS_DATA" in error


def test_checking_a_sweep_loads_no_torch():
    check = "import sys, shiftlens.cli as c; assert not c.main('sweep mnist_shifts --dry-run'.split())"
    subprocess.run([sys.executable, "-c", f"{check}; assert 'torch' not in sys.modules"], check=True)
