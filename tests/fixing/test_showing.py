"""What a fix shows of its price, and what it measures on new rows."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score

import shiftlens as sl
from shiftlens.cli import main

FEATURES = ["x0", "x1"]


def sample(size=4000, shares=(0.62, 0.2, 0.03, 0.15), seed=0):
    random = np.random.default_rng(seed)
    y, a = np.divmod(random.choice(4, size, p=shares), 2)
    x = random.normal(size=(size, 2)) + np.c_[y, a] * [1.8, 3]
    table = pd.DataFrame(x, [f"r{number}" for number in range(size)], FEATURES)
    return table.assign(outcome=np.array(["no", "yes"])[y], region=np.array(["<b>north", "south"])[a])


def fix(rows, **more):
    return sl.fix(rows, label="outcome", attribute="region", learner=LogisticRegression(), workers=1, **more)


@pytest.fixture(scope="module")
def fixed():
    return fix(sample())


def test_the_held_out_predictions_give_the_table_and_the_price(fixed):
    rows, predictions = sample(), fixed.predictions
    assert predictions["label"].equals(rows["outcome"].rename("label"))
    for when in ("before", "after"):
        right = (predictions[when] == rows["outcome"]).groupby([rows["outcome"], rows["region"]]).mean()
        assert fixed.table[when].tolist() == pytest.approx(right.tolist())
        precision = precision_score(rows["outcome"], predictions[when], pos_label="yes")
        assert fixed.overall_rates.loc["precision", when] == pytest.approx(precision)
        selected = (predictions[when] == "yes").groupby(rows["region"]).mean()
        assert fixed.rates[when, "selected"].tolist() == pytest.approx(selected.tolist())
        assert f"{precision:.0%}" in " ".join(str(fixed).split("\n\n")[0].split()).split("Precision")[1]


def test_one_argument_takes_the_compromise(fixed):
    point, (before, after) = fixed.compromise, fixed.summary.T.to_dict("records")
    taken = fix(sample(), min_overall=point["min_overall"])
    assert taken.summary["after"][["wga", "overall"]].tolist() == [point["wga"], point["overall"]]
    kept, lost = ((point[name] - before[name]) / (after[name] - before[name]) for name in ("wga", "overall"))
    assert kept > max(0.6, lost + 0.15)
    assert taken.compromise is None
    assert f"set min_overall to {point['min_overall']:g}" in " ".join(str(fixed).split())


def test_a_goal_of_recall_counts_every_groups_rows(fixed):
    for_recall = fix(sample(), metric="recall", max_false_positive_rate=0.2)
    assert for_recall.table["rows"].equals(fixed.table["rows"])
    assert for_recall.summary["after"]["recall"] > for_recall.summary["before"]["recall"]


def test_the_inner_model_is_public(fixed):
    inner, rows = fixed.model.estimator_, sample(seed=1)
    assert isinstance(inner, LogisticRegression)
    assert (fixed.offsets.apply(inner.predict_proba(rows[FEATURES]), rows) == fixed.predict(rows)).all()


def test_the_page_holds_the_figures_as_text(fixed, tmp_path):
    page = fixed.to_html(tmp_path / "fix.html")
    assert (tmp_path / "fix.html").read_text("utf-8") == page
    assert ("<b>north" in page, "&lt;b&gt;north" in page, "<script" in page) == (False, True, False)
    for figure in (*fixed.table["after"], *fixed.rates["after", "precision"]):
        assert f"{figure:.1%}" in fixed._repr_html_()


def test_new_rows_from_the_same_source_rarely_raise_an_alarm(fixed):
    each = [fixed.evaluate(sample(1000, seed=seed)) for seed in range(1, 21)]
    assert sum(own.mix_moved for own in each) + sum(own.table["differs"].any() for own in each) <= 3
    rows = sample(1000, seed=1)
    right = fixed.predict(rows) == rows["outcome"]
    by_group = right.groupby([rows["outcome"], rows["region"]]).mean()
    assert each[0].summary["measured"].tolist() == pytest.approx(
        [by_group.min(), by_group.mean(), right.mean()]
    )
    assert each[0].summary["expected"].equals(fixed.summary["after"][:3].rename("expected"))


def test_a_moved_mix_and_a_changed_group_are_told_apart(fixed):
    moved = fixed.evaluate(sample(shares=(0.25,) * 4, seed=1))
    assert (moved.mix_moved, moved.table["differs"].any()) == (True, False)
    assert "The mix has moved: no / <b>north" in str(moved)
    rows = sample(seed=1)
    changed = fixed.evaluate(
        rows.assign(x0=rows["x0"] - ((rows["outcome"] == "yes") & (rows["region"] == "south")))
    )
    assert (changed.mix_moved, changed.table["differs"].tolist()) == (False, [False, False, False, True])


def test_rows_without_the_attribute_give_no_worst_group(fixed):
    evaluation = fixed.evaluate(sample(seed=1).drop(columns="region"))
    assert (evaluation.table.index.tolist(), np.isnan(evaluation.summary["measured"]["wga"])) == (
        ["no", "yes"],
        True,
    )


def test_rows_that_cannot_be_measured_are_refused(fixed, tmp_path):
    pd.concat([sample(seed=1), sample()[:1000]]).to_csv(tmp_path / "new.csv", index=False)
    with pytest.raises(sl.InputError, match="1,000 of these 5,000 rows are in the data"):
        fixed.evaluate(tmp_path / "new.csv")
    with pytest.raises(sl.InputError, match="lack the column outcome"):
        fixed.evaluate(sample(seed=1)[FEATURES])
    with pytest.raises(sl.InputError, match="'maybe'"):
        fixed.evaluate(sample(seed=1).replace({"outcome": {"no": "maybe"}}))


def test_points_in_a_column_of_whole_numbers_are_not_taken_for_decimals(tmp_path):
    old, new = (own.assign(x0=(1000 * own["x0"]).astype(int)) for own in (sample(), sample(seed=1)))
    old.to_csv(tmp_path / "old.csv", index=False)
    new.assign(x0=new["x0"].map("{:,}".format).str.replace(",", ".")).to_csv(
        tmp_path / "new.csv", index=False
    )
    with pytest.raises(sl.InputError, match="may be thousands"):
        fix(tmp_path / "old.csv").evaluate(tmp_path / "new.csv")


def test_the_command_measures_a_file_as_people_save_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sample().to_csv("old.csv", index=False)
    new = sample(seed=1)
    new.rename(columns=str.title).to_csv("new.csv", index=False, sep=";", decimal=",")
    words = [
        "fix",
        "old.csv",
        "--label",
        "outcome",
        "--attribute",
        "region",
        "--evaluate",
        "new.csv",
        "--out",
        "o",
    ]
    assert main([*words, "--json"]) == 0
    measured = json.loads(capsys.readouterr().out)["evaluation"]["summary"]["measured"]
    expected = sl.fix("old.csv", label="outcome", attribute="region").evaluate(new).summary["measured"]
    assert measured == pytest.approx(expected.to_dict())
    assert "The trade-off" in (tmp_path / "o" / "fix.html").read_text("utf-8")
