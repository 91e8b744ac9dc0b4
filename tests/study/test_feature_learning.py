import numpy as np
import pandas as pd
import pytest

from shiftlens.study.feature_learning import before_and_after, group_scores, method_cells


def test_group_scores_have_wilson_intervals_and_leave_out_empty_groups():
    run = pd.Series({"n_test_00": 20, "n_test_01": 0, "dfr_acc_00": 0.0, "dfr_acc_01": np.nan})
    scores = group_scores(run, "dfr_")
    assert list(scores.index) == ["00"]
    assert scores.loc["00", ["low", "high"]].tolist() == pytest.approx(
        [0, 1.96**2 / (20 + 1.96**2)], abs=1e-4
    )


def test_method_cells_choose_on_validation_for_each_checkpoint():
    runs = pd.DataFrame(
        {
            "settings_id": ["a", "a", "b", "b"],
            "val_worst_group_accuracy": [0.6, 0.6, 0.5, 0.5],
            "worst_group_accuracy": [0.2, 0.4, 0.9, 0.9],
            "dfr_wga": [0.7, 0.7, 0.9, 0.9],
            "es_val_worst_group_accuracy": [0.7, 0.7, 0.8, 0.8],
            "es_worst_group_accuracy": [0.9, 0.9, 0.5, 0.5],
            "es_dfr_wga": [0.9, 0.9, 0.6, 0.6],
        }
    ).assign(dataset="toy", encoder="pixels", method="group_dro", early_stopping="also", dfr_c=1)
    cells = method_cells(runs).set_index(["early_stopping", "dfr"])
    expected = {(False, False): 0.3, (False, True): 0.7, (True, False): 0.5, (True, True): 0.6}
    assert cells["worst_group_accuracy"].to_dict() == pytest.approx(expected)
    assert cells["worst_group_accuracy_sd"].iloc[0] == pytest.approx(0.02**0.5)
    by_auc = runs.iloc[:1].assign(early_stopping=False, val_worst_auc=0.5, worst_auc=0.65, dfr_worst_auc=0.75)
    assert method_cells(by_auc)["worst_group_accuracy"].tolist() == [0.65, 0.75]


def test_the_table_reads_in_points_and_leaves_a_missing_cell_blank():
    cells = pd.DataFrame(
        [
            ("erm", False, True, 0.9, 0.012),
            ("erm", False, False, 0.5, np.nan),
            ("rwg", True, False, 0.7, 0.1),
        ],
        columns=["method", "early_stopping", "dfr", "worst_group_accuracy", "worst_group_accuracy_sd"],
    )
    assert before_and_after(cells).to_dict("index") == {
        "ERM": {"Own head": "50.0", "After DFR": "90.0 ± 1.2"},
        "RWG, stopped": {"Own head": "70.0 ± 10.0", "After DFR": ""},
    }
