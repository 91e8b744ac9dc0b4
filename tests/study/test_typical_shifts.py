import ast

import nbformat
import numpy as np
import pandas as pd
import pytest

import shiftlens as sl
from shiftlens import bundled, table
from shiftlens.study import typical_shifts
from shiftlens.table import ACCURACIES, TEST_COUNTS

ZETAS = [0.5, 0.7, 0.9, 0.95, 0.99, 0.999]


def curves_by_experiment(runs):
    """By the notebook's own parameters and functions, with nothing drawn."""
    book = nbformat.read(bundled.NOTEBOOKS / "05_typical_shifts.ipynb", 4)
    parameters, *cells = (cell.source for cell in book.cells if cell.cell_type == "code")
    functions = [line for cell in cells for line in ast.parse(cell).body if isinstance(line, ast.FunctionDef)]
    names = vars(typical_shifts) | {"sl": sl, "table": table, "display": id, "shift_panels": lambda *_: None}
    exec(parameters + "\n" + ast.unparse(ast.Module(functions, [])), names)
    return names["draw_curves"](runs, one_run=True)


def exact_runs(shift, zetas=ZETAS):
    accuracy = sl.predict(sl.Mix.typical(shift, zetas), m1=3, m2=1.5).group_accuracy
    counts = dict.fromkeys(TEST_COUNTS, 10**6)
    return pd.DataFrame(accuracy, columns=ACCURACIES).assign(shift=shift, zeta=zetas, **counts)


@pytest.mark.parametrize("shift", ["spurious_correlation", "class_imbalance"])
def test_runs_that_follow_the_theory_are_predicted_and_others_leave_the_fit_alone(shift):
    runs = exact_runs(shift)
    runs.loc[runs.zeta == 0.7, ACCURACIES] -= 0.08
    ((curve,),) = curves_by_experiment(runs).values()
    assert curve.calibration == (0.9, 0.999)
    scores = pd.DataFrame(curve.scores()).groupby("estimate").first()
    assert scores.m1.tolist() == pytest.approx([3, 3], abs=0.01)
    assert scores.bias.tolist() == pytest.approx([0.08 / 4] * 2, abs=5e-4)
    assert np.isnan(scores.m2).all() == (shift == "class_imbalance")


def test_experiments_are_kept_apart_and_the_largest_zeta_stands_in():
    runs = exact_runs("class_imbalance", ZETAS[:-1])
    both = pd.concat([runs.assign(n=100), runs.assign(n=2000)], ignore_index=True)
    found = curves_by_experiment(both)
    assert {name: curve.calibration for name, (curve,) in found.items()} == {
        "n = 100": (0.9, 0.99),
        "n = 2,000": (0.9, 0.99),
    }


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        (exact_runs("class_imbalance").drop(columns="zeta"), "lack the column zeta"),
        (exact_runs("class_imbalance", [0.9, 0.99]), "has 2 values of zeta"),
    ],
)
def test_runs_that_give_no_curve_are_refused(runs, message):
    with pytest.raises(sl.InputError, match=message):
        curves_by_experiment(runs)
