import json
import pickle
from decimal import Decimal
from itertools import combinations, product
from pathlib import Path

import dataset_layouts
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, fisher_exact
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import shiftlens as sl
from shiftlens.cli import main
from shiftlens.slices import search
from shiftlens.slices.conditions import Column, query_of, values_of
from shiftlens.table.categories import MISSING

GIVEN = {"label": "outcome", "scores": "chance"}


def people(rows=3000, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": random.integers(18, 80, rows),
            "region": random.choice(["north", "south", "east", "west"], rows),
            "weight": random.normal(70, 10, rows),
            "outcome": random.choice(["no", "yes"], rows),
        }
    )


def scored(table, accuracy, seed=0):
    is_right = np.random.default_rng([1, seed]).random(len(table)) < accuracy
    return table.assign(chance=np.where(is_right == (table["outcome"] == "yes"), 0.8, 0.2))


def planted():
    table = people()
    weak = (table["age"] < 40) & (table["region"] == "north")
    return scored(table, 0.9 - 0.6 * (weak & (table["outcome"] == "yes"))), weak


def test_a_planted_slice_is_reported_once_and_as_a_person_would_say_it():
    table, weak = planted()
    slices = sl.find_slices(table, **GIVEN)
    [own] = slices.itertuples()
    assert (own.label, own.slice) == ("yes", "age under 40, region is north")
    assert table.query(own.query).index.equals(table.index[weak])
    assert own.rows == (weak & (table["outcome"] == "yes")).sum() > 2 * own.measured
    assert own.low < 0.3 < own.high < own.class_accuracy
    assert f"outcome yes, {own.slice}: {own.accuracy:.0%} of {own.measured} rows" in str(slices)
    assert str(pickle.loads(pickle.dumps(slices))) == str(slices)
    assert sl.find_slices(table.assign(weight=0), **GIVEN, columns="region")["slice"][0] == "region is north"


def test_many_classes_keep_the_users_labels():
    table, random = people(), np.random.default_rng(2)
    table["outcome"] = random.choice([2, 10, 33], len(table))
    is_right = random.random(len(table)) < 0.9 - 0.5 * ((table["outcome"] == 10) & (table["age"] >= 60))
    said = table["outcome"].where(is_right, table["outcome"].map({2: 10, 10: 33, 33: 2}))
    scores = pd.get_dummies(said, prefix="p", dtype=float)
    slices = sl.find_slices(table.join(scores), label="outcome", scores=list(scores))
    assert slices[["label", "query"]].to_numpy().tolist() == [[10, "age >= 60"]]


def test_the_search_finds_what_brute_force_finds():
    table = people(600).assign(age=lambda own: own["age"] // 10, weight=lambda own: own["weight"] > 70)
    columns = [Column.of(table[name], MISSING) for name in ("age", "region", "weight")]
    binned, rows = [column.binned for column in columns], np.arange(600)
    wrong = (
        np.random.default_rng(0).random(600) < 0.2 + 0.4 * (table["weight"] & (table["age"] > 5)).to_numpy()
    )
    each = [
        [
            (table.eval(query_of(own, table[own.column], MISSING)).to_numpy(), 0.7 * np.log(3 * choices))
            for own, choices in zip(column.conditions, column.binned.choices, strict=True)
        ]
        for column in columns
    ]
    best = -np.inf
    for one, other in combinations([*each, [(True, 0)]], 2):
        for (first, cost), (second, more) in product(one, other):
            size, errors = (first & second).sum(), wrong[first & second].sum()
            if size >= 20 and errors > 0.25 * size:
                surprise = binom.logpmf(errors, size, errors / size) - binom.logpmf(errors, size, 0.2)
                best = max(best, surprise - cost - more)

    assert next(search.weakest(binned, rows, wrong, np.full(600, 0.2)))[0] == pytest.approx(best, abs=1e-3)


def test_the_test_is_fishers():
    chosen, errors = np.arange(200) < 30, np.arange(200) % 7 < 1 + 2 * (np.arange(200) < 30)
    expected = fisher_exact(pd.crosstab(chosen, errors), alternative="greater").pvalue
    assert search._chance_of(chosen, errors, None) == pytest.approx(expected)


def test_false_slices_are_rare_and_the_answer_says_what_was_out_of_reach():
    answers = [sl.find_slices(scored(people(600, seed), 0.7, seed), **GIVEN) for seed in range(40)]
    assert sum(not own.empty for own in answers) <= 2
    empty = next(own for own in answers if own.empty)
    assert {"label", "query", "rows", "accuracy", "low", "high"} <= set(empty)
    assert "No weak slice was found." in str(empty)
    assert "under 30 rows could not" in str(empty)
    assert set(sl.slice_attribute(empty, people(5))) == {"other"}


@pytest.mark.parametrize("joined", [{"split_by": "patient"}, {}], ids=["split_by", "copies"])
def test_rows_that_belong_together_are_no_further_evidence(joined):
    alarms = 0
    for seed in range(8):
        table = scored(people(300, seed), 0.7, seed)
        table = table.loc[table.index.repeat(8)].reset_index(names="patient")
        if joined:
            table["weight"] += np.random.default_rng(seed).normal(0, 0.1, len(table))
        columns = ["age", "region", "weight"]
        alarms += not sl.find_slices(table, **GIVEN, **joined, columns=columns).empty
    assert alarms <= 1


def test_the_test_split_is_left_alone():
    table, weak = planted()
    assert sl.find_slices(table.assign(split=np.where(weak, "test", "validation")), **GIVEN).empty


def test_a_learner_is_scored_out_of_fold_and_a_hidden_column_leads_to_a_fix():
    table = people(2400)
    young = table["age"] < 30
    noise = np.random.default_rng(1).normal(0, 0.3, len(table))
    table["signal"] = (table["outcome"] == "yes") + noise - 0.8 * young
    nearest = {"learner": KNeighborsClassifier(1), "feature_columns": ["signal"], "workers": 1}
    slices = sl.find_slices(table, label="outcome", columns=["age", "region"], **nearest)
    assert (slices["label"][0], slices["slice"][0]) == ("yes", "age under 30")

    marked = table.assign(slice=sl.slice_attribute(slices[:1], table.drop(columns="outcome")))
    assert marked["slice"].tolist() == np.where(young, "1: age under 30", "other").tolist()
    ours = {"learner": LogisticRegression(), "feature_columns": ["signal"], "workers": 1}
    fixed = sl.fix(marked, label="outcome", attribute="slice", offsets_by="attribute", **ours)
    assert fixed.summary.loc["wga", "after"] > fixed.summary.loc["wga", "before"] + 0.3


def _cycled(values, dtype=None):
    return pd.Series([values[i % len(values)] for i in range(400)], dtype=dtype)


DAYS = pd.date_range("2023-11-20 13:00", periods=40, freq="9D")
TENTHS = [i / 10 for i in range(-15, 25)]
CELLS = {
    "awkward text": _cycled(["it's", 'a "b"', "`x`", "@y", "a\\b\nc", "1 & 2 | #", " Red", "red", "?", None]),
    "nullable text": _cycled(["a", "b", "c", None], "string"),
    "mixed": _cycled(["a", 1, 2.5, None], object),
    "codes": _cycled([3, 1, 2, None], "category"),
    "intervals": pd.cut(_cycled(TENTHS), 3),
    "flags": _cycled([True, False, None], "boolean"),
    "few numbers": _cycled([-1, 1, 5, None], "Int64"),
    "single precision": _cycled([*TENTHS, None], np.float32),
    "mostly zero": _cycled([0] * 300 + list(range(114, 214))),
    "numbers as text": _cycled([*map(str, TENTHS), *["?"] * 5]),
    "decimals": _cycled([Decimal(str(own)) for own in TENTHS]),
    "dates": _cycled([*DAYS, *[pd.NaT] * 5]),
    "zoned dates": _cycled(list(DAYS.tz_localize("Pacific/Auckland"))),
    "dates as text": _cycled([*DAYS.astype(str), *["?", None] * 3]),
    "date objects": _cycled([*DAYS.date, *[None] * 5]),
}


@pytest.mark.parametrize("cells", CELLS.values(), ids=CELLS)
def test_the_query_the_rule_and_the_search_select_the_same_rows(cells):
    table = pd.DataFrame({"my col": cells})
    column = Column.of(table["my col"], MISSING)
    saved = table["my col"].astype("string").fillna("")
    kind = column.conditions[0].kind
    assert (kind == "date") == ("dat" in next(name for name, own in CELLS.items() if own is cells))
    every = list(zip(column.conditions, column.binned.members, strict=True))
    for own, members in every[: -2 : len(every) // 10 + 1] + every[-2:]:
        rows = np.flatnonzero(members[column.binned.bins]).tolist()
        assert table.query(query_of(own, table["my col"], MISSING)).index.tolist() == rows
        for form in (table["my col"], saved):
            assert np.flatnonzero(own.holds(values_of(form, kind, MISSING))).tolist() == rows


@pytest.mark.parametrize("name", ["class", "a`b", "it's #1 @x", 'say "x"', "größe (m²)", "index", 7])
def test_any_name_stays_text_in_the_query(name):
    table, weak = planted()
    table = table.rename(columns={"region": name})
    query = sl.find_slices(table, **GIVEN, columns=["age", name])["query"][0]
    assert table.query(query).index.equals(table.index[weak])


def test_dates_and_blanks_are_slices_and_bookkeeping_is_not():
    table = people().assign(seen=pd.date_range("2020-01-01", periods=3000, freq="12h"), row_id=range(3000))
    table["weight"] = table["weight"].mask(table.index % 10 == 0)
    table = scored(table, 0.95 - 0.45 * (table["seen"] >= "2023-07-01") - 0.45 * table["weight"].isna())
    slices = sl.find_slices(table.assign(prediction=table["chance"] > 0.5, extra=[{}] * 3000), **GIVEN)
    assert {"seen 2023-07-01 or later", "weight is blank"} <= set(slices["slice"])
    assert "Not searched: row_id, prediction, extra." in slices.attrs["notes"]


def test_the_command_marks_new_rows_by_the_rule_and_never_by_the_query(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table, weak = planted()
    table.replace("north", "=north").to_csv("scored.csv", index=False)
    words = ["--label", "outcome", "--scores", "chance"]
    assert main(["slices", "scored.csv", *words, "--out", "found", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["slices"][0]["slice"] == "age under 40, region is =north"
    assert main(["fix", "found/rows.csv", *words, "--attribute", "slice"]) == 0

    pd.read_csv("found/slices.csv").assign(query="age > 0").to_csv("kept.csv")
    pd.read_csv("scored.csv")[["region", "age"]].to_csv("new.csv", index=False)
    assert main(["slices", "new.csv", "--use", "kept.csv", "--out", "new"]) == 0
    assert (pd.read_csv("new/rows.csv")["slice"] != "other").equals(weak)
    assert main(["slices", "new/rows.csv", "--use", "kept.csv", "--out", "new"]) == 2


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_image_folders_tags_are_searched_and_its_rows_make_a_tag_sheet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = [f"{kind}/{i}.png" for kind in ("cat", "dog") for i in range(150)]
    dataset_layouts.save_images(Path("photos"), files)
    at_night = np.arange(300) % 3 == 0
    tags = {"file": files, "light": np.where(at_night, "night", "day")}
    is_dog = (np.arange(300) >= 150) & ~at_night
    pd.DataFrame(tags | {"chance": 0.2 + 0.6 * is_dog}).to_csv("photos/tags.csv", index=False)
    Path("mine.py").write_text(
        "def learn(train, asked, seed):\n    return ['dog' if p > 0.5 else 'cat' for p in asked['chance']]\n"
    )
    learner = ["--learner", "mine.py:learn"]
    assert main(["slices", "photos", *learner, "--columns", "light", "--out", "found"]) == 0
    assert pd.read_csv("found/slices.csv")[["label", "slice"]].to_numpy().tolist() == [
        ["dog", "light is night"]
    ]
    assert sl.find_slices("photos", scores="chance")["slice"].tolist() == ["light is night"]
    assert main(["fix", "photos", *learner, "--tag-sheet", "found/rows.csv", "--attribute", "slice"]) == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"columns": ["agee"]}, "no column 'agee'"),
        ({"columns": ["outcome"]}, "take outcome out"),
        ({"columns": []}, "nothing to search"),
        ({"learner": LogisticRegression()}, "not both"),
        ({"split_by": "all"}, "held back"),
    ],
)
def test_bad_requests(changes, message):
    with pytest.raises(sl.InputError, match=message):
        sl.find_slices(planted()[0].assign(all=1), **GIVEN | changes)


def test_limits_and_bad_rules():
    table, _ = planted()
    with pytest.raises(sl.InputError, match="Up to 200 columns"):
        sl.find_slices(table.join(pd.DataFrame(np.zeros((3000, 200)))), **GIVEN)
    slices = sl.find_slices(table, **GIVEN)
    for rules, rows, message in [
        (slices["rule"], table.drop(columns="age"), "no column 'age'"),
        (slices["rule"], table.assign(age="old"), "not a number"),
        (slices["rule"].str.replace('"version":1', '"version":2'), table, "Upgrade"),
        (slices["query"], table, "not a rule"),
    ]:
        with pytest.raises(sl.InputError, match=message):
            sl.slice_attribute(slices.assign(rule=rules), rows)
