import pandas as pd
import pytest

from shiftlens.errors import InputError
from shiftlens.study import methods

AA = "adjusted_accuracy"
RUNS = pd.DataFrame({"method": ["nc", "nc", "erm", "erm"], "zeta": 0.9, "lr": 1, AA: [0.9, 0.92, 0.7, 0.7]})


def test_ours_stand_beside_the_published_figures_for_the_same_architecture():
    ours = methods.over_seeds(RUNS, ["zeta"])
    table = methods.beside_published(ours, methods.published_for("waterbirds", "resnet50.a1_in1k"), [AA])
    cells = table["Adjusted accuracy"]
    assert cells.loc["ERM"].to_dict() == {"ours": "70.0 ± 0.0", "published": "82.2 ± 0.3"}
    assert cells.loc["NC"].to_dict() == {"ours": "91.0 ± 1.4", "published": "91.0 ± 0.0"}
    assert cells.loc["IRM", "ours"] == ""


def test_a_cell_never_averages_different_settings():
    with pytest.raises(InputError, match="lr"):
        methods.over_seeds(RUNS.assign(lr=[1, 2, 1, 1]), ["zeta"])
