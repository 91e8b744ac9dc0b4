"""Choosing rows, and sheets that come back."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import shiftlens as sl
from shiftlens import datasets
from shiftlens.cli import main
from shiftlens.labelling.margins import smallest_first

pytestmark = pytest.mark.filterwarnings("ignore::shiftlens.datasets.base.DataWarning")

PICK, KEY = "shiftlens_pick", "shiftlens_key"
X = [f"x{i}" for i in range(12)]
COLUMNS = {"label": "outcome", "attribute": "region"}
OURS = COLUMNS | {"learner": LogisticRegression(), "progress": False}


def people(size, seed, noise=0.3, width=12):
    random = np.random.default_rng(seed)
    x = random.normal(size=(size, width)).round(4)
    y = x[:, :12].sum(axis=1) + noise * random.normal(size=size) > 0
    table = pd.DataFrame(x).add_prefix("x").assign(id=[f"00{seed}{i}" for i in range(size)])
    table = table.assign(region=random.choice(["north", "south"], size), outcome=np.where(y, "yes", "no"))
    return table.set_axis(10_000 * seed + random.permutation(size))


DATA, TRUTH = people(300, 1), people(1500, 2)
POOL = TRUTH.drop(columns="outcome")


def margins(data, pool):
    return pd.Series(
        np.abs(LogisticRegression().fit(data[X], data["outcome"]).decision_function(pool[X])), pool.index
    )


def filled(path, rows=None):
    sheet = pd.read_csv(path, dtype=str) if path.suffix == ".csv" else pd.read_excel(path, dtype=str)
    return sheet.assign(outcome=sheet["id"].map(TRUTH.set_index("id")["outcome"])[:rows])


def test_the_pools_own_rows_come_in_the_order_of_their_margins():
    batch = sl.choose_rows(DATA, POOL, budget=40, **OURS)
    assert list(batch.index) == list(margins(DATA, POOL).nsmallest(40).index)
    pd.testing.assert_frame_equal(batch, POOL.loc[batch.index].assign(**{PICK: "chosen"}))


def test_a_large_pool_is_walked_in_order_even_through_ties():
    values = np.random.default_rng(0).integers(40, size=20_000).astype(float)
    order = np.concatenate(list(smallest_first(values, np.random.default_rng(0))))
    assert sorted(order) == list(range(20_000)) and (np.diff(values[order]) >= 0).all()
    assert (np.diff(order[:100]) < 0).any()


def function(train, evaluation, seed, classes_only=False):
    assert PICK not in train and evaluation["outcome"].isna().all()
    model = LogisticRegression().fit(train[X], train["outcome"])
    return model.predict(evaluation[X]) if classes_only else model.predict_proba(evaluation[X])


def test_a_learner_without_scores_is_refused():
    with pytest.raises(sl.InputError, match="gives only classes"):
        sl.choose_rows(DATA, TRUTH, budget=30, **OURS | {"learner": lambda *given: function(*given, True)})


@pytest.mark.parametrize("learner", [None, function])
def test_every_kind_of_learner_finds_the_boundary(learner):
    batch = sl.choose_rows(DATA.assign(**{PICK: ""}), TRUTH, budget=30, **OURS | {"learner": learner})
    assert margins(DATA, POOL).rank(pct=True)[batch.index].mean() < 0.1


@pytest.mark.slow
def test_a_network_of_ours_finds_the_boundary():
    pytest.importorskip("torch")
    batch = sl.choose_rows(DATA, POOL, budget=30, method="erm", epochs=30, lr=0.05, progress=False, **COLUMNS)
    assert margins(DATA, POOL).rank(pct=True)[batch.index].mean() < 0.25


@pytest.mark.parametrize("columns", [[*X, "id", "region", "outcome"], ["id", "region", "outcome"]])
def test_score_columns_stand_for_a_learner_and_may_change_between_sheets(columns, tmp_path):
    chance = pd.Series(np.random.default_rng(0).random(len(POOL)), POOL.index)
    pool, ours = POOL.assign(p=chance), COLUMNS | {"scores": "p", "budget": 20}
    first = sl.choose_rows(DATA[columns], pool, out=tmp_path / "a.csv", **ours)
    assert list(first.index) == list((chance - 0.5).abs().nsmallest(20).index)
    assert "p" not in filled(tmp_path / "a.csv")
    second = sl.choose_rows(DATA[columns], pool.assign(p=chance - 0.5), sheets=tmp_path / "a.csv", **ours)
    assert list(second.index) == list((chance - 0.5).abs().nsmallest(40).index[20:])


def test_blank_labels_are_the_pool_in_a_frame_and_in_a_file(tmp_path):
    both = pd.concat([DATA, POOL]).sample(frac=1, random_state=0)
    both.to_csv(tmp_path / "all.csv", index=False)
    expected = POOL.loc[margins(DATA, POOL).nsmallest(20).index, "id"].tolist()
    for data in (both, tmp_path / "all.csv"):
        assert sl.choose_rows(data, budget=20, **OURS)["id"].tolist() == expected


def test_a_pools_file_may_have_capitals_in_its_header_and_a_fault_is_placed_by_its_row(tmp_path):
    pool, path = POOL.rename(columns=str.upper).astype(str), tmp_path / "pool.csv"
    pool.to_csv(path, index=False)
    expected = POOL.loc[margins(DATA, POOL).nsmallest(5).index, "id"].tolist()
    assert sl.choose_rows(DATA, path, budget=5, **OURS)["ID"].tolist() == expected
    pool.iloc[7, 3] = "about 1"
    pool.to_csv(path, index=False)
    with pytest.raises(sl.InputError, match="Row 9, column x3: 'about 1'"):
        sl.choose_rows(DATA, path, budget=5, **OURS)


def test_copies_and_near_duplicates_do_not_fill_a_batch():
    hardest = POOL.loc[margins(DATA, POOL).nsmallest(3).index]
    echoes = pd.concat([hardest] * 300)
    echoes[X] += np.random.default_rng(0).normal(0, 0.02, (900, 12))
    copies = DATA.drop(columns="outcome").round(3)
    pool = pd.concat([POOL.assign(kind=""), echoes.assign(kind="echo"), copies.assign(kind="copy")])
    batch = sl.choose_rows(DATA, pool, budget=100, random_share=0, **OURS)
    assert len(batch) == 100 and batch.index.is_unique and "copy" not in set(batch["kind"])
    with pytest.warns(UserWarning, match="only 5 rows"):
        sl.choose_rows(DATA, pd.concat([copies, POOL[:5], POOL[:5]]), budget=50, **OURS)
    with pytest.raises(sl.InputError, match="is a copy"):
        sl.choose_rows(DATA, copies, budget=50, **OURS)


def test_coarse_rows_that_are_equal_by_chance_are_offered_once_each():
    data, truth = (
        table.assign(x0=table["x0"] > 0, x1=table["x1"] > 0)[["x0", "x1", "region", "outcome"]]
        for table in (DATA, TRUTH)
    )
    pool = truth.drop(columns="outcome")[:60]
    first = sl.choose_rows(data, pool, budget=30, **OURS)
    second = sl.choose_rows(
        pd.concat([data, first.assign(outcome=truth["outcome"])]), pool, budget=30, **OURS
    )
    assert {*first.index, *second.index} == set(pool.index)


def test_small_groups_bring_random_rows_spread_through_the_batch():
    batch = sl.choose_rows(DATA[:80], POOL, budget=500, **OURS)
    is_random = (batch[PICK] == "random").to_numpy()
    assert is_random.sum() == 100 and is_random[:250].sum() == 50
    assert margins(DATA[:80], POOL).rank(pct=True)[batch.index[is_random]].mean() == pytest.approx(
        0.5, abs=0.08
    )


@pytest.mark.parametrize("split", [False, True])
def test_fix_and_pilot_train_on_chosen_rows_and_never_score_them(split, tmp_path):
    data = DATA.assign(split=np.resize(["train", "validation"], len(DATA))) if split else DATA
    batch = sl.choose_rows(data, POOL, budget=100, random_share=0.3, **OURS)
    grown = pd.concat([data, batch.assign(outcome=TRUTH["outcome"])])
    chosen, drawn = (set(batch.index[batch[PICK] == pick]) for pick in ("chosen", "random"))
    trained, scored = set(), set()

    def spy(train, evaluation, seed):
        trained.update(train.index), scored.update(evaluation.index)
        return LogisticRegression().fit(train[X], train["outcome"]).predict_proba(evaluation[X])

    fixed = sl.fix(grown, **OURS | {"learner": spy})
    assert chosen <= trained and not chosen & scored and drawn <= scored
    assert fixed.table["rows"].sum() == (150 if split else 300) + 30
    trained.clear(), scored.clear()
    pilot = sl.run_pilot(grown, tmp_path, runs=4, fix=split, **OURS | {"learner": spy})
    assert chosen <= trained and not chosen & scored and drawn & scored
    assert list(pilot.features) == X


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"evaluate_on": "validation"},
        {"evaluate_on": "fold"},
        {"test_per_group": 9, "validation_per_group": 9},
    ],
)
def test_a_sweep_trains_on_chosen_rows_and_never_holds_them_out(settings, tmp_path):
    is_chosen = np.arange(len(DATA)) % 3 == 0
    DATA.assign(**{PICK: np.where(is_chosen, "chosen", "")}).to_csv(path := tmp_path / "all.csv", index=False)
    columns = {"label_column": "outcome", "attribute_column": "region", "data_path": str(path)}
    data = datasets.load(datasets.DataSettings(dataset="feature_table", **columns, **settings))
    assert not np.isin(data.split[is_chosen], (datasets.VALIDATION, datasets.TEST)).any()
    assert (data.split[is_chosen] == datasets.TRAIN).all() and len(data.rows(datasets.TEST)) >= 20


def test_chosen_rows_make_no_slice():
    data, truth = people(900, 1, noise=1), people(9000, 2, noise=1)
    batch = sl.choose_rows(data, truth.drop(columns="outcome"), budget=600, **OURS)
    grown = pd.concat([data, batch.assign(outcome=truth["outcome"], region="east")])
    ours = {"label": "outcome", "learner": LogisticRegression(), "ignore_columns": "region"}
    assert sl.find_slices(grown, columns="region", **ours).empty
    assert "east" in sl.find_slices(grown.drop(columns=PICK), columns="region", **ours)["slice"].iloc[0]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_sheet_comes_back_half_done_sorted_and_altered_by_excel(suffix, tmp_path):
    pool, path = POOL.assign(note="=1+1 é"), tmp_path / f"first{suffix}"
    first = sl.choose_rows(DATA, pool, budget=30, out=path, **OURS)
    sheet = filled(path, 20)
    assert sheet["id"].tolist() == first["id"].tolist()
    assert set(sheet) == {"index", *pool, "outcome", PICK, KEY}
    assert sheet[X].astype(float).to_numpy().tolist() == first[X].to_numpy().tolist()
    if suffix == ".xlsx":
        assert "f" not in {cell.data_type for row in openpyxl.load_workbook(path).active for cell in row}
    else:
        assert set(sheet["note"]) == {"'=1+1 é"}
    with pytest.raises(sl.InputError, match="may have filled it in"):
        sl.choose_rows(DATA, pool, budget=30, out=path, **OURS)

    sheet = sheet.assign(
        id=sheet["id"].astype(int), x0="1E+05", outcome=sheet["outcome"].str.upper(), remark="ok"
    )
    sheet.sort_values("id").to_csv(back := tmp_path / "back.csv", sep=";", index=False, encoding="cp1252")
    moved = pool.sample(frac=1, random_state=0).assign(later=1)
    grown = sl.add_labels(DATA, moved, sheets=[back, path], **COLUMNS)
    expected = pd.concat([DATA, TRUTH.loc[first.index[:20]]])
    pd.testing.assert_frame_equal(grown[list(DATA)].sort_index(), expected.sort_index())
    assert len(sl.add_labels(grown, moved, sheets=back, **COLUMNS)) == 320
    second = sl.choose_rows(DATA, moved, sheets=back, budget=30, **OURS)
    assert list(second.index) == list(margins(expected, POOL).drop(first.index).nsmallest(30).index)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda sheet: sheet.assign(outcome="yse"), "Row 2, column outcome: 'yse' is none of no, yes"),
        (lambda sheet: sheet.drop(columns=KEY), "no column 'shiftlens_key'"),
        (lambda sheet: sheet.assign(**{KEY: ""}), "is no key of ours"),
        (lambda sheet: sheet.assign(**{KEY: sheet[KEY].str.replace("v1", "v2")}), "Upgrade"),
        (lambda sheet: sheet.assign(**{KEY: sheet[KEY].str[:-3] + "000"}), "no row of the pool"),
        (
            lambda sheet: pd.concat([sheet.assign(outcome=own) for own in ("yes", "no")]),
            "is labelled yes and no",
        ),
    ],
)
def test_a_faulty_sheet_is_refused_with_its_cause(spoil, message, tmp_path):
    sl.choose_rows(DATA, POOL, budget=5, out=(path := tmp_path / "sheet.csv"), **OURS)
    spoil(filled(path)).to_csv(path, index=False)
    with pytest.raises(sl.InputError, match=message):
        sl.add_labels(DATA, POOL, sheets=path, **COLUMNS)


def test_the_labeller_may_add_the_attribute_and_see_the_guess(tmp_path):
    pool, path = POOL.drop(columns="region"), tmp_path / "sheet.csv"
    batch = sl.choose_rows(DATA, pool, budget=4, out=path, show_guess=True, **OURS)
    guessed = LogisticRegression().fit(DATA[X], DATA["outcome"]).predict(batch[X])
    assert filled(path)["shiftlens_guess"].tolist() == list(guessed)
    filled(path).assign(region=["North", "", "south", "?"]).to_csv(path, index=False)
    grown = sl.add_labels(DATA, pool, sheets=path, **COLUMNS)
    assert grown.loc[batch.index, "region"].fillna("").tolist() == ["north", "", "south", ""]


def test_embeddings(tmp_path):
    np.savez(data := tmp_path / "data.npz", features=DATA[X], y=DATA["outcome"] == "yes", a=DATA["x0"] > 0)
    np.savez(pool := tmp_path / "pool.npz", features=POOL[X], id=POOL["id"].to_numpy(str))
    ours, path = {"learner": LogisticRegression(), "budget": 10, "random_share": 0}, tmp_path / "sheet.csv"
    first = sl.choose_rows(data, pool, out=path, **ours)
    assert first["id"].tolist() == POOL.loc[margins(DATA, POOL).nsmallest(10).index, "id"].tolist()
    assert list(sl.choose_rows(data, POOL[X].to_numpy(), **ours).index) == list(first.index)
    sheet = filled(path)
    assert "x0" not in sheet and sheet["row"].astype(int).tolist() == list(first.index)
    sheet.assign(label=sheet["outcome"] == "yes").to_csv(path, index=False)
    assert not set(first.index) & set(sl.choose_rows(data, pool, sheets=path, **ours).index)
    assert sl.add_labels(data, pool, sheets=path)[X][300:].to_numpy() == pytest.approx(
        POOL[X].to_numpy()[sorted(first.index)]
    )


def test_texts():
    words, random = [f"word{i}" for i in range(200)], np.random.default_rng(0)
    moods = np.resize(["good", "bad"], 200)
    texts = [f"{mood} {' '.join(random.choice(words, 6))}" for mood in [*moods, *moods, *["good bad"] * 5]]
    data, pool = pd.DataFrame({"text": texts[:200], "label": moods}), pd.DataFrame({"text": texts})
    learner = make_pipeline(CountVectorizer(), LogisticRegression())
    assert sorted(sl.choose_rows(data, pool, learner=learner, budget=5).index) == list(range(400, 405))
    assert sl.choose_rows(data, pool, learner=learner, budget=205).index.min() == 200


def test_a_folder_of_images(tmp_path):
    def save(name, level, seed):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(seed).integers(-40, 40, (16, 16, 3))
        Image.fromarray((level + noise).astype(np.uint8)).save(tmp_path / name)

    def brightness(train, evaluation, seed):
        light = np.array([np.asarray(Image.open(path)).mean() for path in evaluation["path"]]) / 255
        return np.c_[1 - light, light]

    for seed in range(24):
        shade, place = ("dark", "light")[seed % 2], ("in", "out")[seed // 12]
        save(f"data/{place}/{shade}/{seed}.png", (60, 200)[seed % 2], seed)
    for name, level, seed in (
        ("in/copy", 60, 0),
        ("in/grey", 128, 50),
        ("out/dim", 100, 51),
        ("out/bright", 210, 52),
    ):
        save(f"pool/{name}.png", level, seed)
    given, path = (tmp_path / "data", tmp_path / "pool"), tmp_path / "sheet.csv"
    ours = {"learner": brightness, "budget": 2, "random_share": 0}
    assert sl.choose_rows(*given, out=path, **ours)["file"].tolist() == ["in/grey.png", "out/dim.png"]
    pd.read_csv(path).assign(label=["light", ""]).to_csv(path, index=False)
    assert sl.choose_rows(*given, sheets=path, **ours)["file"].tolist() == ["out/bright.png"]
    grown = sl.add_labels(*given, sheets=path)
    assert grown.iloc[-1][["file", "label", "attribute"]].tolist() == [
        str(given[1] / "in/grey.png"),
        "light",
        "in",
    ]
    assert sl.fix(grown, learner=brightness).table["rows"].sum() == 24


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"budget": 0}, "at least 1"),
        ({"budget": 2.5}, "must be whole"),
        ({"random_share": 20}, "a share"),
        ({"pool": None}, "Give a pool"),
        ({"pool": POOL[:0]}, "no rows"),
        ({"pool": POOL.drop(columns="x3")}, "lack the column x3"),
        ({"scores": "x0"}, "not both"),
        ({"out": "sheet.txt"}, "csv or .xlsx"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(sl.InputError, match=message):
        sl.choose_rows(DATA, **OURS | {"pool": POOL, "budget": 5} | changes)


def test_the_command_runs_two_rounds_and_hands_the_labels_to_fix(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)
    POOL.to_csv("pool.csv", index=False)
    columns = ["--label", "outcome", "--attribute", "region"]
    command = ["choose", "data.csv", "pool.csv", *columns, "--budget", "20", "--json"]
    assert main([*command, "--out", "1.xlsx"]) == 0
    first = json.loads(capsys.readouterr().out)
    assert (first["chosen"], first["random"]) == (20, 0)
    filled(tmp_path / "1.xlsx", 15).to_excel("1.xlsx", index=False)
    assert main([*command, "--out", "2.csv", "--sheets", "1.xlsx", "--labelled", "all.csv"]) == 0
    assert json.loads(capsys.readouterr().out).items() >= {"added": 15, "blank": 5}.items()
    assert not set(filled(tmp_path / "1.xlsx")["id"]) & set(filled(tmp_path / "2.csv")["id"])
    assert main(["fix", "all.csv", *columns]) == 0
    assert "15 other rows were chosen" in capsys.readouterr().out
    # The same pool, read by pandas.
    assert len(sl.add_labels("data.csv", pd.read_csv("pool.csv"), sheets="1.xlsx", **COLUMNS)) == 315
    assert main([*command, "--out", "3.csv", "--sheets", "1.xlsx", "--labelled", "all.csv"]) == 2
