"""New rows are read as the training rows were."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from patients import OURS, QUIET, patients
from PIL import Image
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import shiftlens as sl
from shiftlens.cli import main
from shiftlens.datasets import DataWarning, read_data


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predictions():
    return pd.read_csv("fixed/predictions.csv", dtype=str)


@pytest.mark.parametrize("columns", [["pay", "rate"], ["pay"]])
def test_new_rows_keep_the_files_decimal_mark(columns):
    pay = np.random.default_rng(0).integers(1000, 9000, 900)
    rows = pd.DataFrame(
        {"pay": [f"{v:,}".replace(",", ".") for v in pay], "rate": [f"0,{v}" for v in pay % 89 + 10]}
    )
    rows["ok"] = np.where(pay > 5000, "yes", "no")
    rows.to_csv("de.csv", sep=";", index=False)
    rows[[*columns, "ok"]].to_csv("new.csv", sep=";", index=False)
    flags = f"--label ok --feature-columns {','.join(columns)} --predict new.csv --out fixed"
    assert main(["fix", "de.csv", *flags.split()]) == 0
    assert (predictions()["prediction"] == rows["ok"]).mean() > 0.9
    assert predictions()["pay"].equals(rows["pay"])


def one_hot():
    return make_pipeline(
        make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["ward"])), LogisticRegression()
    )


@pytest.mark.parametrize("learner", [None, HistGradientBoostingClassifier(max_iter=15), one_hot()])
@pytest.mark.parametrize(
    ("known", "new", "kind"),
    [
        ((10, 20), ("10", "20"), "category"),
        (("North", "South"), ("NORTH", " south"), "str"),
        (("10", "x"), (10.0, "X"), "category"),
    ],
)
def test_a_category_in_another_form_is_the_same(learner, known, new, kind):
    rows = patients(300)
    rows["ward"] = pd.Series(np.array(known)[rows["ill"]]).astype(kind)
    fixed = sl.fix(rows, learner=learner, **OURS)
    assert (fixed.predict(rows.assign(ward=np.array(new, object)[rows["ill"]])) == rows["ill"]).all()


@pytest.mark.parametrize("learner", [None, HistGradientBoostingClassifier(max_iter=15), one_hot()])
def test_unseen_values_are_counted_and_a_column_of_nothing_else_is_refused(learner):
    rows = patients(300).assign(ward=np.resize(["north", "south"], 300))
    fixed = sl.fix(rows, learner=learner, **OURS)
    with pytest.warns(DataWarning, match="100 rows have a value of ward that no training row had"):
        fixed.predict(rows.assign(ward=np.resize(["north", "south", "west"], 300)))
    with pytest.raises(sl.InputError, match="No value of ward"):
        fixed.predict(rows.assign(ward="N"))


def test_a_function_gets_its_columns_in_the_training_order():
    def by_position(train, seed):
        model = LogisticRegression().fit(train.iloc[:, :2].to_numpy(), train["ill"])
        return lambda rows: model.predict_proba(rows.iloc[:, :2].to_numpy())

    fixed, new = sl.fix(patients(400), learner=by_position, **OURS), patients(200, 1)
    shuffled = new[["sex", "z", "x"]].rename(columns=str.upper).assign(extra=0)
    assert (fixed.predict(shuffled) == fixed.predict(new)).all()


def test_arrow_dates_and_decimals():
    rows = patients(400)
    days = pd.Series(pd.Timestamp("2024") + pd.to_timedelta(np.arange(400) % 30, "D"))
    plain = rows.assign(day=days, fee=rows["z"].round(2))
    arrow = plain.astype({"day": pd.ArrowDtype(pa.date32()), "fee": pd.ArrowDtype(pa.decimal128(8, 2))})
    expected = sl.fix(plain, **OURS).predict(plain)
    assert np.mean(sl.fix(arrow, **OURS).predict(arrow) == expected) > 0.95
    assert (sl.fix(plain, **OURS).predict(arrow) == expected).all()


@pytest.mark.parametrize("form", [pd.Series, list, np.array])
def test_texts_reach_their_pipeline(form):
    y = np.arange(200) % 2
    texts = form([f"{('dull', 'fine')[own]} film number{n}" for n, own in enumerate(y)])
    model = sl.FixedClassifier(make_pipeline(TfidfVectorizer(), LogisticRegression())).fit(texts, y)
    assert (model.predict(texts) == y).all()


@pytest.mark.parametrize("width", [40, 50_000])
def test_sparse_features_reach_a_learner_that_takes_them(width):
    random = np.random.default_rng(0)
    y = (random.random(4000) < 0.3).astype(int)
    a = np.where(random.random(4000) < 0.9, y, 1 - y)
    dense = random.poisson(
        0.1 + np.c_[0.4 * np.outer(y, np.ones(5)), 2 * np.outer(a, np.ones(5)), np.zeros((4000, 30))]
    )
    x = sparse.hstack([sparse.csr_array((4000, width - 40)), sparse.csr_array(dense.astype(float))], "csr")
    model = sl.FixedClassifier(LogisticRegression()).fit(x[:3000], y[:3000], attribute=a[:3000])
    plain = LogisticRegression().fit(x[:3000], y[:3000])
    right = [
        (own.predict(x[3000:]) == y[3000:])[a[3000:] != y[3000:]].mean()
        for own in (plain, pickle.loads(pickle.dumps(model)))
    ]
    assert right[1] > right[0] + 0.2


def test_a_sparse_pool_gives_the_rows_of_a_dense_one():
    rows = patients(300)
    np.savez("data.npz", features=rows[["x", "z"]], y=rows["ill"])
    pool = patients(200, 1)[["x", "z"]].to_numpy()
    chosen = [sl.choose_rows("data.npz", own, budget=5).index for own in (pool, sparse.csr_array(pool))]
    assert chosen[0].equals(chosen[1])


def test_the_classifier_follows_scikit_learns_conventions():
    rows = patients(300)
    first_two = make_pipeline(FunctionTransformer(lambda x: x[:, :2]), LogisticRegression())
    model = sl.FixedClassifier(first_two, random_state=np.random.RandomState(0))
    x = rows[["x", "z", "z"]].to_numpy()
    assert model.fit(x, rows["ill"]).score(x, rows["ill"]) > 0.7
    named = rows[["x", "z"]].rename(columns={"x": "split"})
    assert sl.FixedClassifier(LogisticRegression()).fit(named, rows["ill"]).score(named, rows["ill"]) > 0.7


def test_the_command_predicts_past_other_headers_and_totals():
    rows = patients(300).round(3).assign(name=[f"n{number}" for number in range(300)])
    rows.to_csv("people.csv", index=False)
    new = pd.concat([rows[["name", "x", "z"]], pd.DataFrame([{"name": "Total", "x": 1, "z": 2}])])
    new.rename(columns=str.title).to_excel("new.xlsx", index=False)
    with pytest.warns(DataWarning, match="holds totals"):
        assert (
            main(
                [
                    "fix",
                    "people.csv",
                    "--label",
                    "ill",
                    "--attribute",
                    "sex",
                    "--predict",
                    "new.xlsx",
                    "--out",
                    "fixed",
                ]
            )
            == 0
        )
    assert (predictions()["prediction"].astype(int) == rows["ill"]).mean() > 0.7


def photos(folder, names):
    random = np.random.default_rng(0)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((random.integers(100, size=(8, 8, 3)) + 120 * ("dog" in name)).astype(np.uint8)).save(
            folder / name
        )


def test_the_command_predicts_a_folder_of_photos(tmp_path):
    photos(
        tmp_path / "photos", [f"{animal}/{number}.png" for animal in ("cat", "dog") for number in range(20)]
    )
    photos(tmp_path / "new", ["a cat.png", "a dog.png"])
    assert (
        main(
            [
                "fix",
                "photos",
                "--encoder",
                "pixels",
                "--image-size",
                "8",
                "--predict",
                "new",
                "--out",
                "fixed",
            ]
        )
        == 0
    )
    assert predictions().to_numpy().tolist() == [["a cat.png", "cat"], ["a dog.png", "dog"]]


def test_a_labelling_tools_links_find_their_files(tmp_path):
    photos(tmp_path, ["photos/a cat.png", "photos/a dog.png"])
    links = [f"/data/local-files/?d=shared/photos/a%20{animal}.png" for animal in ("cat", "dog")]
    pd.DataFrame({"image": links, "label": ["cat", "dog"]}).to_csv("export.csv", index=False)
    assert list(read_data("export.csv").inputs.names) == ["photos/a cat.png", "photos/a dog.png"]


def test_blank_labels_are_left_out_and_counted_and_a_design_keeps_the_tables_numbers():
    rows = patients(400).astype({"ill": "Int64"})
    rows.loc[[0, 7, 100], "ill"] = None
    rows.to_csv("people.csv", index=False)
    with pytest.warns(DataWarning, match="3 of 400 rows were skipped"):
        pilot = sl.run_pilot("people.csv", "p", design_only=True, runs=4, **OURS)
    evaluated = rows.iloc[pd.read_csv("p/evaluation.csv")["row"]]
    assert evaluated.groupby(["ill", "sex"]).size().tolist() == pilot.groups["evaluation"].tolist()


def test_a_column_called_row_is_named_as_it_is_left_out():
    with pytest.warns(DataWarning, match="left out of the features: row"):
        sl.fix(patients(200).assign(row=np.arange(200) % 5), **OURS)
    assert "row" in sl.fix(patients(200).assign(row=np.arange(200) % 5), keep_columns="row", **OURS).notes[-1]


def test_no_slices_mark_every_row_as_other():
    patients(400).to_csv("people.csv", index=False)
    empty = sl.find_slices(patients(400).assign(x=lambda own: own["ill"]), label="ill", **QUIET)
    empty.to_csv("slices.csv", index=False)
    assert main(["slices", "people.csv", "--use", "slices.csv", "--out", "marked"]) == 0
    assert set(pd.read_csv("marked/rows.csv")["slice"]) == {"other"}


@pytest.mark.slow
def test_our_network_predicts_a_row_alike_whatever_comes_with_it():
    rows = patients(400).assign(x=lambda own: 1000 + 50 * own["x"])
    fixed = sl.fix(rows, method="erm", epochs=10, lr=0.03, **OURS)
    whole, is_high = fixed.model.decision_function(rows), (rows["x"] > 1050).to_numpy()
    assert np.mean(fixed.predict(rows) == rows["ill"]) > 0.7
    assert fixed.model.decision_function(rows[is_high]) == pytest.approx(whole[is_high], abs=1e-4)


def test_percent_and_shares_are_not_taken_for_each_other():
    shares = patients(300).assign(x=lambda own: own["x"].rank(pct=True).round(2))
    percent = shares.assign(x=shares["x"].map("{:.0%}".format))
    for known, new in ((percent, shares), (shares, percent)):
        known.to_csv("known.csv", index=False)
        fixed = sl.fix("known.csv", **OURS)
        assert np.mean(fixed.predict(known) == known["ill"]) > 0.7
        with pytest.raises(sl.InputError, match="% sign"):
            fixed.predict(new)


def test_times_reach_a_function_in_the_training_rows_zone():
    def by_hour(train, seed):
        return lambda rows: (rows["when"].dt.hour < 8).astype(int)

    when = pd.Series(pd.date_range("2024", periods=240, freq="h", tz="Asia/Tokyo"))
    rows = pd.DataFrame({"when": when, "y": (when.dt.hour < 8).astype(int)})
    fixed = sl.fix(rows, learner=by_hour, keep_columns="when", **QUIET)
    for same in (when.dt.tz_convert("UTC"), when.dt.tz_convert("UTC").astype(str), when.dt.tz_localize(None)):
        assert (fixed.predict(rows.assign(when=same)) == rows["y"]).all()


def test_blanks_that_no_training_row_had_are_counted():
    rows = patients(300).assign(ward=np.resize(["NA", "EU"], 300))
    fixed = sl.fix(rows, learner=one_hot(), **OURS)
    rows.to_csv("new.csv", index=False)
    with pytest.warns(DataWarning, match="150 rows have a blank ward"):
        fixed.predict(pd.read_csv("new.csv"))


def test_stored_offsets_and_added_labels_take_no_shares_for_percent(tmp_path):
    random = np.random.default_rng(0)
    a = random.random(900) < 0.5
    y = (random.random(900) < np.where(a, 0.9, 0.1)).astype(int)
    use = random.integers(10, 40, 900) + 50 * a
    rows = pd.DataFrame({"x": random.normal(2 * y), "use": [f"{n}%" for n in use], "a": a, "y": y})
    rows[:800].to_csv(data := tmp_path / "data.csv", index=False)
    new, columns = rows[800:].drop(columns="y"), {"label": "y", "attribute": "a"}
    shares, logits = new.assign(use=use[800:] / 100), np.zeros(100)

    scored = tmp_path / "scored.csv"
    rows.assign(logit=2 * rows["x"] - 2 + np.where(a, 2.2, -2.2))[:800].to_csv(scored, index=False)
    fixed = sl.fix(scored, scores="logit", feature_columns=["x", "use"], **columns)
    fixed.offsets.save(tmp_path / "offsets.json")
    offsets = sl.Offsets.load(tmp_path / "offsets.json")
    assert offsets.by == "guess"
    assert (offsets.apply(logits, new) == offsets.apply(logits, new.assign(use=use[800:]))).all()
    with pytest.raises(sl.InputError, match="may be a share"):
        offsets.apply(logits, shares)

    pool, sheet = shares.assign(chance=random.random(100)), tmp_path / "sheet.csv"
    sl.choose_rows(data, pool, budget=5, scores="chance", out=sheet, **columns)
    with pytest.raises(sl.InputError, match="may be a share"):
        sl.add_labels(data, pool, sheets=pd.read_csv(sheet).assign(y=1), **columns)
