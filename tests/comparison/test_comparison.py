import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from shiftlens.cli import main
from shiftlens.comparison.methods import compare_methods
from shiftlens.errors import InputError
from shiftlens.table import ACCURACIES, TEST_COUNTS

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


def scored(random, sizes, shared):
    """Two equally good methods on one small test set. Each errs on the same samples with every seed."""
    truth, rows = np.array([0.95, 0.7, 0.6, 0.9]), []
    common = [random.random(size) for size in sizes]
    for method in ("erm", "reg"):
        luck = [np.where(random.random(len(u)) < shared, u, random.random(len(u))) for u in common]
        for seed in range(3):
            own = [np.mean(u < p + random.normal(0, 0.01)) for u, p in zip(luck, truth, strict=True)]
            cells = dict(zip(ACCURACIES + TEST_COUNTS, [*own, *sizes], strict=True))
            rows.append({"method": method, "seed": seed, AA: np.mean(own), WGA: min(own), **cells})
    return pd.DataFrame(rows)


@pytest.mark.slow
def test_only_the_total_interval_covers_the_true_gain_on_small_test_groups():
    random = np.random.default_rng(0)
    found = pd.DataFrame(
        compare_methods(scored(random, [200, 14, 18, 200], 0.3)).table.iloc[1] for _ in range(40)
    )
    for metric in (AA, WGA):
        seeds, total = (
            (found[f"{metric}_{kind}_low"] * found[f"{metric}_{kind}_high"] <= 0).mean()
            for kind in ("gain", "gain_total")
        )
        assert seeds < 0.75 < 0.9 <= total


def test_groups_are_shown_with_their_sizes():
    runs = scored(np.random.default_rng(0), [2000, 14, 18, 200], 0)
    comparison, mean = compare_methods(runs), runs[runs.method == "reg"].acc_01.mean()
    assert comparison.by_group().loc[1, ["Test samples", "Reg"]].tolist() == ["14", f"{100 * mean:.1f}"]
    assert re.search("group 00 +2,000 ", comparison.to_text())


def test_names_stay_text_in_latex(runs):
    comparison = compare_methods(runs.replace({"method": {"reg": "[a]<b>|*c*"}}))
    assert r"{}[a]\textless{}b\textgreater{}\textbar{}*c* & " in comparison.to_latex()


def test_accuracies_by_group_are_enough():
    accuracies = pd.DataFrame([[0.9, 0.5, 0.6, 0.8], [0.8, 0.7, 0.8, 0.9]] * 2, columns=ACCURACIES)
    compared = compare_methods(accuracies.assign(method=["erm", "dro"] * 2, seed=[0, 0, 1, 1])).table
    assert compared[AA].tolist() == pytest.approx([0.7, 0.8])
    assert compared[f"{WGA}_gain"].iloc[1] == pytest.approx(0.2)
