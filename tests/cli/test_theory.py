import json
import subprocess
import sys

import pytest

from shiftlens.cli import main

RUNS = """method,shift,zeta,adjusted_accuracy
erm,spurious_correlation,0.5,0.955
erm,spurious_correlation,0.9,0.925
nc,class_imbalance,0.5,0.957
nc,class_imbalance,0.7,0.953
"""


@pytest.fixture(autouse=True)
def runs_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs.csv").write_text(RUNS)


def output(capsys, command):
    assert main(command.split()) == 0
    return capsys.readouterr().out


def test_predict(capsys):
    command = "predict --counts 3498,184,56,1057 --m1 2.87 --m2 4.4"
    result = json.loads(output(capsys, f"{command} --json"))
    assert result["adjusted_accuracy"] == pytest.approx(0.890, abs=1e-3)
    assert result["worst_group_accuracy"] == result["group_accuracy"][2]
    assert "89.0%" in output(capsys, command)


def test_estimate_one_method_or_each(capsys):
    assert (
        json.loads(output(capsys, "estimate runs.csv --where method=erm --json"))["m2_status"] == "identified"
    )
    _, nc = json.loads(output(capsys, "estimate runs.csv --by method --json"))
    assert (nc["method"], nc["m2"], nc["m2_interval"]) == ("nc", None, [0, None])
    assert "m2 cannot be identified" in output(capsys, "estimate runs.csv --by method")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("predict --alpha-pos 1.5 --alpha-neg 0.5 --beta 0.5 --m1 1 --m2 1", "alpha_pos"),
        ("predict --counts 1,1,1,nan --m1 1 --m2 1", "counts"),
        ("predict --counts 1,1,1,1 --m1 -1 --m2 1", "m1"),
        ("predict --counts 1,1,1,1 --beta 0.5 --m1 1 --m2 1", "exactly one way"),
        ("estimate runs.csv", "method"),
        ("estimate runs.csv --where method", "COLUMN=VALUE"),
        ("estimate absent.csv", "absent.csv"),
    ],
)
def test_a_mistake_exits_2_with_its_cause(capsys, command, cause):
    assert main(command.split()) == 2
    printed = capsys.readouterr()
    assert cause in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)


def test_the_command_line_starts_without_the_slow_imports():
    check = "import sys, shiftlens.cli; print([*{'torch', 'panel', 'pandas', 'numba'} & set(sys.modules)])"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "[]\n"
