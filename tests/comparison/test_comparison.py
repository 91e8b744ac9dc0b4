import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from shiftlens.cli import main
from shiftlens.comparison.methods import compare_methods
from shiftlens.errors import InputError

AA, WGA = "adjusted_accuracy", "worst_group_accuracy"


@pytest.fixture
def runs():
    """Two candidates a method. The one that is better on validation is the worse on test."""
    random = np.random.default_rng(0)
    seed_effect = random.normal(0, 0.03, size=4)
    rows = [
        {
            "method": method,
            "lr": lr,
            "seed": seed,
            "group_labels": labels,
            AA: test + gain + seed_effect[seed] + random.normal(0, 0.002),
            WGA: 0.5 + gain,
            "val_worst_group_accuracy": validation,
        }
        for method, gain, labels in (("reg", 0.01, "training"), ("erm", 0, "none"))
        for lr, validation, test in ((0.1, 0.6, 0.7), (0.2, 0.5, 0.8))
        for seed in range(4)
    ]
    return pd.DataFrame(rows).assign(n_00=90, n_01=10, n_10=10, n_11=90).sample(frac=1, random_state=0)


def test_chooses_on_validation_and_matches_a_paired_t_test(runs):
    erm, reg = compare_methods(runs).table.to_dict("records")
    chosen = runs[runs.lr == 0.1].pivot(index="seed", columns="method", values=AA)
    assert (erm[AA], erm[f"{AA}_sd"]) == pytest.approx((chosen.erm.mean(), np.std(chosen.erm, ddof=1)))
    interval = stats.ttest_rel(chosen.reg, chosen.erm).confidence_interval(0.95)
    assert (reg[f"{AA}_gain_low"], reg[f"{AA}_gain_high"]) == pytest.approx(tuple(interval))
    assert interval.low > 0  # pairing reveals a gain that is smaller than the SD over seeds


def test_a_search_counts_as_a_use_of_group_labels(runs):
    searched, fixed = (compare_methods(rows).table.group_labels for rows in (runs, runs[runs.lr == 0.1]))
    assert searched.tolist() == ["validation (search)", "training and validation (search)"]
    assert fixed.tolist() == ["none", "training"]


def test_the_probe_is_listed_apart_and_needs_no_equal_search(runs):
    probe = runs[(runs.method == "erm") & (runs.lr == 0.1)].assign(method="linear_probe")
    lines = compare_methods(pd.concat([probe, runs])).to_latex().splitlines()
    assert lines[-4] == r"\midrule"
    assert lines[-3].startswith("Linear probe &")


def test_one_seed_has_no_interval(runs):
    reg = compare_methods(runs[runs.seed == 0]).formatted().iloc[1]
    assert (reg["WGA"], reg["WGA − ERM (95%)"]) == ("51.0", "+1.0")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda runs: runs[(runs.method == "reg") | (runs.lr == 0.1)], "unequal numbers of settings"),
        (lambda runs: runs.drop(index=3), "reg lacks seed 3"),
        (lambda runs: pd.concat([runs, runs.head(1)]), "twice"),
        (lambda runs: runs.drop(columns="val_worst_group_accuracy"), "choosing needs val_worst"),
        (lambda runs: runs.assign(encoder=runs.method), "several values of encoder"),
        (lambda runs: runs[runs.method == "reg"], "No run has method erm"),
        (lambda runs: runs.drop(columns="seed"), "column seed"),
    ],
)
def test_refuses_an_unfair_comparison(runs, spoil, message):
    with pytest.raises(InputError, match=message):
        compare_methods(spoil(runs))


def test_never_selects_on_test(runs):
    with pytest.raises(InputError, match="chosen on validation"):
        compare_methods(runs, select_on=WGA)


def test_command_exports_text_that_stays_text(runs, tmp_path, capsys):
    runs.replace({"method": {"reg": "=my_R&D 5%"}}).to_csv(tmp_path / "runs.csv", index=False)

    def output(*options):
        assert main(["compare", str(tmp_path / "runs.csv"), *options]) == 0
        return capsys.readouterr().out

    assert r"=my\_R\&D 5\% & " in output("--format", "latex")
    assert pd.read_csv(io.StringIO(output("--format", "csv"))).method.tolist() == ["erm", "'=my_R&D 5%"]
    assert [row["lr"] for row in json.loads(output("--json", "--by", "lr"))].count(0.2) == 2
    assert "chosen by val_worst_group_accuracy" in output()
