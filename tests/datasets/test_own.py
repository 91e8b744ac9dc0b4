"""A user's own tables and arrays."""

import json
import unicodedata

import dataset_layouts as layouts
import numpy as np
import pandas as pd
import pytest

from shiftlens.datasets import UNKNOWN, DataSettings, load, own_dataset_name
from shiftlens.errors import InputError


def own(path, **settings):
    return load(
        DataSettings(
            dataset=own_dataset_name(DataSettings(data_path=path, **settings)), data_path=path, **settings
        )
    )


def from_text(tmp_path, text, **settings):
    layouts.write(tmp_path / "table.csv", text)
    return own(tmp_path / "table.csv", **settings)


@pytest.mark.parametrize("name", ["image_table", "feature_table", "text_table", "embeddings"])
def test_the_kind_of_data_is_recognised(name, settings_for):
    data = own(settings_for(name).data_path)
    assert data.name == name
    assert np.stack([data.y, data.a, data.split], axis=1).tolist() == layouts.CELLS.to_numpy().tolist()


def test_a_spreadsheet_of_text_labels_in_a_path_with_accents(tmp_path):
    folder, names = tmp_path / "mes données", [f"été {i}" for i in range(30)]
    layouts.save_images(folder / "photos", [unicodedata.normalize("NFD", f"{name}.JPG") for name in names])
    table = {
        "Fichier": [*names[:-1], "photos\\été 29.jpg"],
        "Espèce ": ["loup", "chien ", "renard"] * 10,
        "Fond": ["neige", "herbe"] * 15,
    }
    pd.DataFrame(table).to_excel(folder / "étiquettes.xlsx", index=False, startrow=2)
    (folder / "~$étiquettes.xlsx").touch()
    data = own(folder, file_column="fichier", label_column="espèce", attribute_column="Fond")
    assert (data.class_names, data.attribute_names) == (("chien", "loup", "renard"), ("herbe", "neige"))
    assert (data.y.tolist(), data.a.tolist()) == ([1, 0, 2] * 10, [1, 0] * 15)
    assert layouts.numbers_of(data) == list(range(30))
    assert [data.group_counts(data.rows(split)).tolist() for split in range(3)] == [[3] * 6, [1] * 6, [1] * 6]


def test_numbers_sort_as_numbers_and_an_empty_attribute_is_unknown(tmp_path):
    with pytest.warns(UserWarning, match="2 rows have no a"):
        data = from_text(
            tmp_path, "id;y;a;split;x\n1;10;-1;0;0,5\n2;9,0;1;Train;1,250\n3;9;;TEST;2\n4;10;NA;dev;-1e2\n"
        )
    assert (data.class_names, data.y.tolist()) == (("9", "10"), [1, 0, 0, 1])
    assert (data.a.tolist(), data.split.tolist()) == ([0, 1, UNKNOWN, UNKNOWN], [0, 0, 2, 1])
    assert data.inputs.values.tolist() == [[0.5], [1.25], [2], [-100]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind,a,x\ncat,0,1\n", "Set label_column to one of the table's columns: kind, a, x"),
        ("y,label,a,x\n0,0,0,1\n", "Any of y, label"),
        ("y,a,x\ncat,0,1\ncat,1,1\n", "at least 2 classes"),
        ("y,a,x\ncat,0,1\ndog,0,1\nNA,0,1\n", "Row 4, column y: 'NA' stands for a missing label"),
        ("y,a,x\ncat,0,1\ncat,0,1\nCat,0,1\n", "Row 4, column y: 'Cat' is also written 'cat'"),
        ("y,a,x\n" + "".join(f"0,0,{x}\n" for x in range(10)) + "1,0,tall\n", "Row 12, column x: 'tall'"),
        ("y,a,x\n0,0,1\n1,0,#DIV/0!\n", "Row 3, column x: '#DIV/0!' is an error"),
        ("y,a,x\n0,0,1\n1,0,inf\n", "Row 3, column x: 'inf'"),
        ("y,a,x,x\n0,0,1,2\n1,0,3,4\n", "the column 'x' twice"),
        ('y,a,x\n0,0,"1,200"\n1,0,900\n', "Row 2, column x: '1,200' is ambiguous"),
        ("y,a,x,split\n0,0,1,train\n1,0,1,holdout\n", "Row 3, column split: 'holdout'"),
        ("y,a,x,split\n0,0,1,train\n1,0,1,val\n", "no test samples"),
        ("y,a,file,split\n0,0,p.png,train\n1,0,./p.png,test\n", "more than one split"),
    ],
)
def test_a_bad_table_names_row_column_and_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        from_text(tmp_path, text)


def test_a_value_that_appears_once_is_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="Only row 22 has a 'sonw'"):
        data = from_text(tmp_path, "y,a,x\n" + "+,snow,1\n-,grass,2\n" * 10 + "+,sonw,3\n")
    assert data.class_names == ("+", "-")


def test_an_image_name_that_fits_two_files_is_refused(tmp_path):
    layouts.save_images(tmp_path, ["cats/1.png", "dogs/1.png"])
    with pytest.raises(InputError, match="matches several files"):
        from_text(tmp_path, "file,y,a\n1.png,0,0\ndogs/1.png,1,1\n")


def test_pairs_with_negation_split_by_premise_and_one_class_against_the_rest(tmp_path):
    hypotheses = {
        "contradiction": "No, never!",
        "entailment": "It is not a note.",
        "neutral": "Nobody's here",
    }
    pairs = [
        {"premise": f"p{i}", "hypothesis": h, "label": label}
        for i in range(10)
        for label, h in hypotheses.items()
    ]
    (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    data = own(tmp_path, attribute_column="negation", split_by="premise", positive_label="contradiction")
    assert data.class_names == ("not contradiction", "contradiction")
    assert data.y.tolist() == data.a.tolist() == [1, 0, 0] * 10
    assert data.inputs.second[:3] == list(hypotheses.values())
    assert np.ptp(data.split.reshape(10, 3), axis=1).max() == 0
    assert np.bincount(data.split).tolist() == [18, 6, 6]


GOOD = {"features": np.eye(20, dtype=np.float16), "y": ["dog", "cat"] * 10, "a": [-1, -1, 1, 1] * 5}


def test_arrays_may_hold_strings_and_signs(tmp_path):
    np.savez(tmp_path / "e.npz", **GOOD)
    assert own(tmp_path / "e.npz").group.tolist() == [2, 0, 3, 1] * 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": None}, "label_column"),
        ({"y": np.array(GOOD["y"], dtype=object)}, "Object arrays cannot be loaded"),
        ({"y": [0, 1]}, "each of the 20 rows"),
        ({"features": np.zeros(20)}, r"shape \(samples, columns\)"),
        ({"features": np.diag([1.0] * 19 + [np.nan])}, "first in row 19"),
        ({"version": 2}, "newer"),
    ],
)
def test_bad_arrays_name_the_cause(change, message, tmp_path):
    np.savez(
        tmp_path / "e.npz", **{name: values for name, values in (GOOD | change).items() if values is not None}
    )
    with pytest.raises(InputError, match=message):
        own(tmp_path / "e.npz")
