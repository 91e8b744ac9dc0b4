"""Public datasets: tiny copies in every layout, and the real metadata where it is at hand."""

import gzip
import lzma
import shutil
import tarfile

import dataset_layouts as layouts
import numpy as np
import pandas as pd
import pytest
from dataset_layouts import CELLS
from PIL import Image

from shiftlens.datasets import TEST, TRAIN, UNKNOWN, VALIDATION, DataSettings, load, training_rows
from shiftlens.datasets.base import DataWarning, worst_auc
from shiftlens.datasets.waterbirds_zeta import paste_bird
from shiftlens.errors import InputError

WATERBIRDS = [[3498, 184, 56, 1057], [467, 466, 133, 133], [2255, 2255, 642, 642]]
CELEBA = [[71629, 66874, 22880, 1387], [8535, 8276, 2874, 182], [9767, 7535, 2480, 180]]
METASHIFT = [[784, 507, 196, 789], [127, 75, 33, 114], [273, 191, 65, 345]]


def counts(data):
    return [data.group_counts(data.rows(split)).tolist() for split in (TRAIN, VALIDATION, TEST)]


def cells(data):
    return np.stack([data.y, data.a, data.split], axis=1).tolist()


def unpack(source, folder, name=None):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / (name or source.stem)).write_bytes(
        {".gz": gzip, ".xz": lzma}[source.suffix].decompress(source.read_bytes())
    )


@pytest.mark.parametrize(
    ("name", "layout"),
    [("waterbirds", layout) for layout in ("official", "wilds", "subpopbench")]
    + [("celeba", layout) for layout in ("official", "flat", "kaggle", "wilds", "subpopbench")]
    + [("metashift", "subpopbench")],
)
def test_every_layout_pairs_each_image_with_its_labels(name, layout, tmp_path):
    getattr(layouts, name)(tmp_path, layout)
    for path in (tmp_path, next(tmp_path.iterdir())):
        data = load(DataSettings(dataset=name, data_path=path))
        assert cells(data) == CELLS.to_numpy().tolist()
        assert layouts.numbers_of(data) == CELLS.index.tolist()


@pytest.mark.parametrize("layout", ["official", "kaggle", "subpopbench"])
def test_celeba_takes_the_images_that_a_folder_holds_and_counts_them(layout, tmp_path):
    layouts.celeba(tmp_path, layout)
    for name in ("000001.jpg", "000007.jpg"):  # the folder is found without its first image too
        next(tmp_path.rglob(name)).unlink()
    kept = CELLS.drop([0, 6])
    with pytest.warns(DataWarning, match=f"Found {len(kept)} of CelebA's {len(CELLS)} images"):
        data = load(DataSettings(dataset="celeba", data_path=tmp_path))
    assert cells(data) == kept.to_numpy().tolist()
    assert layouts.numbers_of(data) == kept.index.tolist()


def test_celeba_zeta_takes_the_images_that_a_folder_holds(tmp_path):
    layouts.celeba(tmp_path)
    next(tmp_path.rglob("000001.jpg")).unlink()
    with pytest.warns(DataWarning, match=f"Found {len(CELLS) - 1} of"):
        data = load(DataSettings(dataset="celeba_zeta", data_path=tmp_path, test_per_group=1))
    assert layouts.numbers_of(data) == CELLS.index[1:].tolist()
    assert data.y.tolist() == (1 - CELLS.y[1:]).tolist()


def test_a_column_that_would_be_ignored_is_refused(settings_for):
    with pytest.raises(InputError, match="Leave label_column out"):
        load(settings_for("celeba", label_column="Smiling"))


def test_metashift_without_a_listing_has_the_published_counts(tmp_path):
    root = tmp_path / "MetaShift-Cat-Dog-indoor-outdoor"
    folders = [
        "train/dog/dog(outdoor)",
        "test/dog/dog(indoor)",
        "test/cat/cat(outdoor)",
        "train/cat/cat(indoor)",
    ]
    for folder, size in zip(folders, np.sum(METASHIFT, axis=0), strict=True):
        (root / folder).mkdir(parents=True)
        for i in range(size):
            (root / folder / f"{i}.jpg").touch()
    assert counts(load(DataSettings(dataset="metashift", data_path=root))) == METASHIFT


def test_fmow_is_split_by_year_and_grouped_by_region(settings_for):
    data = load(settings_for("fmow"))
    assert layouts.numbers_of(data) == list(range(3, 53))
    assert cells(data) == [*(CELLS.to_numpy() * [61, 2, 1]).tolist(), [12, 5, 1], [12, 5, 2]]
    assert (len(data.class_names), data.group_names[2]) == (62, "africa")
    assert data.group.tolist() == data.a.tolist()
    assert data.scored_group[-3:].tolist() == [2, UNKNOWN, UNKNOWN]


def test_cxr_has_no_attribute_in_training_and_an_empty_group(settings_for):
    data = load(settings_for("cxr"))
    assert (data.y.tolist(), data.metric) == (CELLS.y.tolist(), "auc")
    assert counts(data) == [[0, 0, 0, 0], [6, 0, 3, 3], [6, 0, 3, 3]]
    assert layouts.numbers_of(data) == CELLS.index.tolist()
    assert len(training_rows(data, settings_for("cxr"), 0)) == 24
    with pytest.raises(InputError, match="no attribute labels"):
        training_rows(data, settings_for("cxr", counts=[1, 0, 1, 1]), 0)


def test_cxr_refuses_a_patient_in_two_splits(tmp_path):
    layouts.write(tmp_path / "metadata.csv", "img_filename,y,split,spurious\n07_0.png,0,0,\n07_1.png,1,2,1\n")
    with pytest.raises(InputError, match=r"patient.*'07' is in more than one split"):
        load(DataSettings(dataset="cxr", data_path=tmp_path))


def test_worst_auc_counts_the_pairs_in_order():
    score, y, group = np.array([0, 2, 1, 3, 4, 5]), np.array([0, 0, 1, 1, 1, 1]), np.array([0, 0, 2, 2, 3, 3])
    assert worst_auc(score, y, group) == 3 / 4


def test_civilcomments_keeps_text_as_text(settings_for):
    data = load(settings_for("civilcomments"))
    assert cells(data) == CELLS.to_numpy().tolist()
    assert data.inputs.first[:4] == ["NA", 'Two\nlines, "quoted"', "", "3"]


def test_multinli_lines_raw_text_up_with_its_metadata(settings_for, tmp_path):
    data = load(settings_for("multinli"))
    assert cells(data) == CELLS.to_numpy().tolist()
    assert data.inputs.second == [f"h{i}" for i in CELLS.index]
    layouts.multinli(tmp_path)
    folder = tmp_path / "multinli/multinli_1.0"
    shutil.copy(folder / "multinli_1.0_dev_matched.jsonl", folder / "multinli_1.0_dev_mismatched.jsonl")
    with pytest.raises(InputError, match="do not line up"):
        load(DataSettings(dataset="multinli", data_path=tmp_path))


def test_waterbirds_zeta_shares_no_bird_or_background_between_splits(settings_for):
    data = load(settings_for("waterbirds_zeta"))
    parts, files = data.inputs.parts, data.inputs.files
    used = [{files[part] for part in parts[data.rows(split)].ravel()} for split in (TRAIN, VALIDATION, TEST)]
    assert sum(map(len, used)) == len(set.union(*used))
    assert ["Tern" in files[bird].parent.name for bird in parts[:, 0]] == (data.y == 1).tolist()
    assert [files[place].parent.name in ("ocean", "natural") for place in parts[:, 2]] == (
        data.a == 1
    ).tolist()
    assert len(set(counts(data)[TEST])) == 1
    rows = training_rows(data, settings_for("waterbirds_zeta", counts=[9, 3, 2, 4]), 3)
    assert len(set(parts[rows, 0])) == 18


@pytest.mark.parametrize(("side", "area"), [(20, 0.04), (80, 0.15)])
def test_a_pasted_bird_covers_at_most_15_percent(side, area):
    mask = Image.new("L", (100, 100))
    mask.paste(255, (50 - side // 2,) * 2 + (50 + side // 2,) * 2)
    image = paste_bird(
        Image.new("RGB", mask.size, (200, 0, 0)), mask, Image.new("RGB", mask.size, (0, 0, 100)), 30
    )
    assert image[..., 0].mean() / 200 == pytest.approx(area, abs=0.005)
    assert np.allclose(image[..., 0] / 200 + image[..., 2] / 100, 1, atol=0.02)


@pytest.mark.parametrize(
    ("name", "files", "expected"),
    [
        ("waterbirds", ["waterbirds/metadata.csv.gz"], WATERBIRDS),
        ("waterbirds", ["subpopbench/metadata_waterbirds.csv.gz"], WATERBIRDS),
        ("metashift", ["subpopbench/metadata_metashift.csv.gz"], METASHIFT),
        ("celeba", ["celeba/list_attr_celeba.txt.xz", "celeba/list_eval_partition.txt.xz"], CELEBA),
        ("celeba", ["celeba/list_attr_celeba.txt.xz", "celeba/list_eval_partition.csv.xz"], CELEBA),
    ],
)
def test_real_metadata_gives_the_known_counts(name, files, expected, real_data, tmp_path):
    for file in files:
        unpack(real_data / file, tmp_path)
    assert counts(load(DataSettings(dataset=name, data_path=tmp_path))) == expected


def test_real_celeba_zeta_repeats_only_training_faces(real_data, tmp_path):
    unpack(real_data / "celeba/list_attr_celeba.txt.xz", tmp_path)
    settings = DataSettings(dataset="celeba_zeta", data_path=tmp_path, counts=[2500] * 4, repeats=True)
    data = load(settings)
    rows = training_rows(data, settings, 0)
    assert counts(data)[TEST] == [200] * 4
    assert data.group_counts(np.unique(rows)).tolist() == [2500, counts(data)[TRAIN][1], 2500, 2500]
    assert (data.split[rows] == TRAIN).all()


def test_real_cub_lists_give_the_papers_sizes(real_data, tmp_path):
    layouts.waterbirds_zeta(tmp_path)
    for name in ("images.txt.gz", "train_test_split.txt.gz"):
        unpack(real_data / "cub" / name, tmp_path / "CUB_200_2011")
    settings = DataSettings(
        dataset="waterbirds_zeta", data_path=tmp_path, shift="class_imbalance", zeta=0.999, n=20000
    )
    data = load(settings)
    assert len(set(data.inputs.parts[(data.split == TRAIN) & (data.y == 0), 0])) == 9410 / 2
    assert len(set(training_rows(data, settings, 0))) == 20000


def test_real_cxr_findings(real_data, tmp_path):
    unpack(real_data / "cxr/Data_Entry_2017.head2000.csv.gz", tmp_path, "Data_Entry_2017.csv")
    lines = (tmp_path / "Data_Entry_2017.csv").read_text().splitlines()[1:]
    table = pd.DataFrame({"img_filename": [line[:16] for line in lines], "spurious": 1})
    layouts.write(tmp_path / "metadata.csv", table.assign(split=[int(line[:8]) % 3 for line in lines]))
    data = load(DataSettings(dataset="cxr", data_path=tmp_path))
    assert data.y.tolist() == ["Pneumothorax" in line for line in lines]


def test_real_waterbirds_jpegs_decode(real_data, tmp_path):
    with tarfile.open(real_data / "waterbirds/original_sample.tar") as archive:
        archive.extractall(tmp_path, filter="data")
    data = load(DataSettings(dataset="waterbirds", data_path=tmp_path / "sample"))
    assert counts(data) == [[2] * 4] * 3
    assert data.inputs.pixels(32)[np.arange(24)].std(axis=(1, 2, 3)).min() > 10


def test_real_multinli_pairs_split_by_premise(real_data):
    path = real_data / "multinli/dev_matched.jsonl.xz"
    data = load(
        DataSettings(dataset="text_table", data_path=path, attribute_column="negation", split_by="premise")
    )
    assert np.sum(counts(data), axis=0).tolist() == [2709, 504, 3388, 91, 3036, 87]
    assert pd.Series(data.split).groupby(np.array(data.inputs.first)).nunique().max() == 1
