"""Tables with text, blanks, identifiers and several attributes, as files and as DataFrames."""

import json
import lzma
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from shiftlens.datasets import (
    TEST,
    TRAIN,
    UNKNOWN,
    DataWarning,
    embeddings,
    own_files,
    read_data,
)
from shiftlens.errors import InputError

CASES = Path(__file__).with_name("cases")
ROWS = 400


def people(rows=ROWS, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "height": random.normal(170, 10, rows).round(1),
            "age": random.integers(18, 90, rows),
            "job": random.choice(["cook", "judge", "pilot"], rows),
            "race": random.choice(["Black", "White"], rows),
            "sex": random.choice(["Female", "Male"], rows),
            "label": np.sort(random.choice(["high", "low"], rows)),
        }
    )


def values_of(data):
    return data.inputs.values[np.arange(len(data.y))]


def from_text(tmp_path, text, **settings):
    (tmp_path / "table.csv").write_text(text, encoding="utf-8")
    return read_data(tmp_path / "table.csv", **settings)


def test_the_table_has_natural_types_and_the_inputs_are_encoded(tmp_path):
    data = from_text(
        tmp_path,
        'y,size,kind,member,price,emb\n0,1,red,True,"1,525.1","[1, 2]"\n1,?,,false,7,[3. 4.]\n'
        '1,4,blue,TRUE,0.5,"[5, 6]"\n',
    )
    assert [dtype.kind for dtype in data.table.dtypes] == list("ifObfO")
    assert data.table["kind"].isna().tolist() == [False, True, False]
    # size and its blank, member, price, emb; then kind: blank, blue, red
    expected = [
        [1, 0, 1, 1525.1, 1, 2, 0, 0, 1],
        [2.5, 1, 0, 7, 3, 4, 1, 0, 0],
        [4, 0, 1, 0.5, 5, 6, 0, 1, 0],
    ]
    np.testing.assert_allclose(values_of(data), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        ("1.525,1|0,5", [1525.1, 0.5]),
        ("1 525,1|2", [1525.1, 2]),
        ("45%|7.5%", [45, 7.5]),
        ("$1,200.50|$3", [1200.5, 3]),
        ("−1|+2", [-1, 2]),
        ("(1,200.5)|3-", [-1200.5, -3]),
    ],
)
def test_numbers_as_people_write_them(cells, numbers, tmp_path):
    data = from_text(tmp_path, "y;x\n0;{}\n1;{}\n".format(*cells.split("|")))
    assert data.table["x"].tolist() == numbers


def test_another_column_says_which_mark_is_the_decimal_one(tmp_path):
    assert values_of(from_text(tmp_path, "y;x;z\n0;1.250;0,5\n1;900;2\n")).tolist() == [[1250, 0.5], [900, 2]]


def test_two_spellings_of_a_feature_share_a_column():
    frame = pd.DataFrame({"y": [0, 1, 1], "job": ["cook", "Cook.", "judge"]})
    assert values_of(read_data(frame)).tolist() == [[1, 0], [1, 0], [0, 1]]


def test_arrays_past_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(embeddings, "MAX_BYTES", 50_000)
    for features in (np.eye(200, dtype=np.float32), np.eye(100, dtype=np.float16)):
        np.savez_compressed(tmp_path / "e.npz", features=features, y=np.arange(len(features)) % 2)
        with pytest.raises(InputError, match="limit"):
            read_data(tmp_path / "e.npz")


def test_labels_that_look_like_numbers_stay_apart_in_the_table(tmp_path):
    data = from_text(tmp_path, "y,a,x\n1.1,007,1\n1.10,008,2\n")
    assert data.table.to_numpy().tolist() == [["1.1", "007", 1], ["1.10", "008", 2]]


def test_a_table_of_numbers_keeps_the_fingerprint_of_the_first_release():
    assert (
        read_data(
            CASES / "two_spellings.csv", "attribute", "split", feature_columns="height,width"
        ).fingerprint
        == "f5147e72d28573da827d"
    )


def test_rare_categories_share_a_column():
    frame = pd.DataFrame({"town": [f"t{i}" for i in range(150) for _ in range(5 if i < 100 else 2)]})
    values = values_of(read_data(frame.assign(y=frame.index % 2)))
    assert values.sum(axis=0).tolist() == [5] * 100 + [100]


def test_a_dataframe_is_kept_as_it_is_with_any_types_and_index():
    frame = people().astype({"job": "category", "age": "Int64"}).set_axis([7] * ROWS)
    frame = frame.assign(day=pd.Timestamp("1970-01-03", tz="UTC"), flag=[True, None] * (ROWS // 2))
    data = read_data(frame, attribute="sex")
    pd.testing.assert_frame_equal(data.table, frame)
    assert data.columns.features == ("height", "age", "job", "race", "day", "flag")
    assert values_of(data)[1, 1:5].tolist() == [frame["age"].iloc[1], 2, 1, 1]
    assert not data.split_given


def test_several_attributes_or_none():
    frame = people()
    frame.loc[:4, "sex"] = None
    with pytest.warns(DataWarning, match="5 rows have no sex"):
        data = read_data(frame, "label", ["race", "sex"])
    assert data.attribute_names == ("Black / Female", "Black / Male", "White / Female", "White / Male")
    assert (data.a[:5] == UNKNOWN).all()
    assert [data.attribute_names[a] for a in data.a[5:]] == (frame.race + " / " + frame.sex)[5:].tolist()
    assert data.columns.features == ("height", "age", "job")
    for none in (None, [], "none"):
        assert read_data(frame, attribute=none).groups.names == ["high", "low"]
    assert "attribute" in read_data(frame.assign(attribute=1), attribute=[]).columns.features


SHUFFLED = np.random.default_rng(1).permutation(ROWS)
IDENTIFIERS = {
    "PatientID": SHUFFLED // 4,
    "serial": SHUFFLED,
    "accession": np.sort(np.random.default_rng(2).choice(10**8, ROWS, replace=False)),
    "code": [f"P-{number}" for number in SHUFFLED],
    "visitor": np.arange(ROWS) // 3,
    "subject": SHUFFLED[np.arange(ROWS) // 3],
}


@pytest.mark.parametrize("name", IDENTIFIERS)
def test_identifiers_are_named_but_only_a_name_drops_one(name):
    frame = people().assign(**{name: IDENTIFIERS[name]}).iloc[SHUFFLED]
    with pytest.warns(DataWarning, match=name):
        data = read_data(frame)
    assert [*data.columns.left_out, *data.columns.doubtful] == [name]
    assert (name in data.columns.features) is (name != "PatientID")
    assert (
        read_data(frame, ignore_columns=name).fingerprint == read_data(frame.drop(columns=name)).fingerprint
    )
    assert read_data(frame, feature_columns=[name]).columns.features == (name,)


def test_measurements_are_not_taken_for_identifiers():
    random, frame = np.random.default_rng(3), people()
    high = frame["label"] == "high"
    frame = frame.assign(
        salary=random.normal(10**6 + 4 * 10**5 * high, 10**5).astype(int),
        cents=random.integers(0, 2000, ROWS),
        years=random.integers(18, 50, ROWS) + 32 * high,
        store_id=random.integers(0, 8, ROWS),
    )
    assert not read_data(frame).columns.left_out | read_data(frame).columns.doubtful
    by_class = people(5000).assign(gain=random.integers(1, 500, 5000) * (random.random(5000) < 0.05))
    assert not read_data(by_class).columns.doubtful


def test_the_patient_number_is_no_feature():
    with pytest.warns(DataWarning, match="patient_id"):
        assert read_data(CASES / "id_column.csv").columns.features == ("height", "width")


def test_two_spellings_of_a_class_are_refused():
    with pytest.raises(InputError, match=r"'high\.' is also written 'high'"):
        read_data(CASES / "two_spellings.csv", positive_label="high")
    for one, other in [(">50K", "> 50K"), ("not spam", "Not_Spam"), ("cat", "'cat'"), ("<=50K", "<=50K.")]:
        with pytest.raises(InputError, match="is also written"):
            read_data(pd.DataFrame({"y": [one, other, "z"], "x": 1.5}))
    apart = ["1-2", "12", "A", "A+", "A-", "C++", "v1.1", "v1.10"]
    assert list(read_data(pd.DataFrame({"y": apart, "x": 1.5})).class_names) == apart


def test_a_class_that_is_never_trained_on_is_pointed_out():
    frame = pd.DataFrame({"y": ["no", "yes", "no", "Y"], "x": 1.5, "split": [0, 0, 1, 1]})
    with pytest.warns(DataWarning, match="No training row has y 'Y'"):
        read_data(frame)


def test_the_region_na_can_be_kept():
    with pytest.warns(DataWarning, match="240 rows .* 'NA' .* missing_values"):
        assert read_data(CASES / "region_na.csv").attribute_names == ("EU",)
    data = read_data(CASES / "region_na.csv", missing_values="")
    assert data.attribute_names == ("EU", "NA")
    assert (data.table["attribute"] == "NA").sum() == 240


def test_a_number_may_stand_for_missing(tmp_path):
    frame = pd.DataFrame({"y": [0, 1, 1], "x": [-999.0, 2, 4]})
    frame.to_csv(tmp_path / "t.csv", index=False)
    for source in (frame, tmp_path / "t.csv"):
        assert values_of(read_data(source, missing_values="-999")).tolist() == [[3, 1], [2, 0], [4, 0]]


def test_ordinary_files_that_were_refused():
    assert values_of(read_data(CASES / "mixed_columns.csv")).shape == (480, 2 + 1 + 1 + 3)
    for settings in ({"feature_columns": "height,width"}, {"ignore_columns": "note"}):
        assert read_data(CASES / "repeated_column.csv", **settings).columns.features == ("height", "width")
    lists = pd.read_parquet(CASES / "list_column.parquet")["emb"]
    np.testing.assert_allclose(
        values_of(read_data(CASES / "list_column.parquet")), np.stack(lists), rtol=1e-6
    )
    assert read_data(CASES / "byte_labels.npz").class_names == ("b", "café")
    assert read_data(CASES / "unused_object_array.npz").groups.shape == (2, 2)


@pytest.mark.parametrize("cells", [[[1, 2], [3]], [["a"], ["b"]], [[1], {"b": 2}]])
def test_lists_that_are_no_vectors_are_refused_by_name(cells):
    with pytest.raises(InputError, match=r"column tags .* ignore_columns"):
        read_data(pd.DataFrame({"y": [0, 1], "tags": cells}))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"label": people()["height"]}, "no categories"),
        ({"label": [["high"]] * ROWS}, "lists or records"),
        ({"image": [{"bytes": b"", "path": None}] * ROWS}, "lists or records"),
        ({"blob": b"\xff"}, "blob holds raw bytes"),
    ],
)
def test_columns_that_cannot_serve_are_named(columns, message):
    with pytest.raises(InputError, match=message):
        read_data(people().assign(**columns))


def test_arrow_columns_give_what_numpy_columns_do():
    arrow = people().convert_dtypes(dtype_backend="pyarrow")
    assert read_data(arrow).fingerprint == read_data(people()).fingerprint
    assert read_data(arrow).row_keys.tolist() == read_data(people()).row_keys.tolist()


def test_splits_are_found_under_other_names(tmp_path):
    data = read_data(CASES / "partition.npz")
    assert [data.group_counts(data.rows(split)).tolist() for split in (TRAIN, TEST)] == [[50] * 4] * 2
    arrays = {"features": np.eye(4), "y": [0, 1] * 2}
    words = ["Train", "Train", "test", "test"]
    np.savez(tmp_path / "worded.npz", **arrays, subset=np.array(words, "S"))
    for source in (tmp_path / "worded.npz", pd.DataFrame({"x": 1.5, "y": [0, 1] * 2, "usage": words})):
        assert read_data(source).split.tolist() == [TRAIN, TRAIN, TEST, TEST]
    np.savez(tmp_path / "indexed.npz", **arrays, test_idx=[2, 3])
    with pytest.warns(DataWarning, match="test_idx"):
        read_data(tmp_path / "indexed.npz")


def test_pairs_without_an_agreed_label_are_skipped_and_counted(tmp_path):
    labels = ["neutral", "-", "entailment", "-"]
    pairs = [{"sentence1": "A", "sentence2": "007", "gold_label": y, "date": "2020-01-01"} for y in labels]
    (tmp_path / "pairs.jsonl.xz").write_bytes(lzma.compress("\n".join(map(json.dumps, pairs)).encode()))
    with warnings.catch_warnings(record=True, action="always") as caught:
        data = read_data(tmp_path)
    assert [str(warning.message)[:24] for warning in caught] == ["2 of 4 rows were skipped"]
    assert data.table.iloc[1].tolist() == ["A", "007", "entailment", "2020-01-01"]


def test_json_past_the_limit_is_refused_even_if_packed(tmp_path, monkeypatch):
    monkeypatch.setattr(own_files, "MAX_JSON_BYTES", 1000)
    (tmp_path / "t.jsonl.xz").write_bytes(lzma.compress(b" " * 5000))
    with pytest.raises(InputError, match="limit"):
        read_data(tmp_path / "t.jsonl.xz")


def test_a_table_with_no_header(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "bare.csv").write_text("39, State-gov, low\n50, Private, high\n")
    with pytest.raises(InputError, match="column_names"):
        read_data("~/bare.csv", "income")
    assert read_data("~/bare.csv", "income", column_names="age,job,income").table["age"].tolist() == [39, 50]


def test_adult_as_uci_distributes_it(real_data):
    data = read_data(real_data / "adult", "income", "race,sex")
    assert data.class_names == ("<=50K", ">50K")
    assert (len(data.rows(TRAIN)), len(data.rows(TEST))) == (32561, 16281)  # as adult.names says
    assert len(data.table.dropna()) == 45222
    assert (len(data.attribute_names), len(data.columns.features)) == (10, 12)


def test_rows_keep_their_keys_when_data_grows_or_is_saved_again(tmp_path):
    first = pd.concat([people(), people()[:3]])
    keys = read_data(first, attribute="sex").row_keys
    assert len(set(keys)) == len(first)
    grown = pd.concat([people(50, seed=1).assign(age=np.nan, job="smith"), first])
    order = np.random.default_rng(0).permutation(len(grown))
    grown.iloc[order, ::-1].to_csv(tmp_path / "grown.csv", index=False)
    later = read_data(tmp_path / "grown.csv", attribute="sex").row_keys
    assert np.isin(later, keys).tolist() == (order >= 50).tolist()


def test_keys_stay_the_same_between_releases():
    """Pilots store them."""
    assert read_data(pd.DataFrame({"y": [0, 1], "x": [1.5, None], "t": ["a", "b"]})).row_keys.tolist() == [
        6219819357519394755,
        1453460006595811567,
    ]
