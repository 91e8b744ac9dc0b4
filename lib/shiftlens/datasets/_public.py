"""The public datasets, in the layouts of their authors, WILDS and SubpopBench."""

import json
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftlens.datasets.base import TEST, TRAIN, UNKNOWN, UNUSED, VALIDATION, Dataset, Texts, notice
from shiftlens.datasets.columns import cells_for, refuse_leak, split_codes
from shiftlens.datasets.folders import locate
from shiftlens.datasets.image_folders import find_images
from shiftlens.datasets.images import ImageFiles
from shiftlens.datasets.own_files import read_own_table
from shiftlens.datasets.registry import register_dataset
from shiftlens.datasets.settings import DataSettings
from shiftlens.datasets.splits import hold_out
from shiftlens.errors import InputError
from shiftlens.table.numbers import as_text, refuse_cells, whole_numbers

# The same columns as SubpopBench, group_DRO and the feature-learning paper's code name them.
_SYNONYMS = {"filename": ("img_filename",), "a": ("spurious", "place")}


def read_metadata(path: Path, columns: Sequence[str], **options: Any) -> pd.DataFrame:
    """A CSV file that has these columns, under the first of their names that it uses."""
    try:
        table = pd.read_csv(path, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} ({str(error).strip()}); get a fresh copy.") from None
    for column in columns:
        found = [name for name in (column, *_SYNONYMS.get(column, ())) if name in table]
        if not found:
            raise InputError(f"{path} has no column {column!r}; it needs {', '.join(columns)}.")
        table[column] = table[found[0]]
    return table


def read_image_list(path: Path) -> pd.DataFrame:
    """The file name, label, attribute and split of every image."""
    return read_metadata(path, ["filename", "y", "a", "split"], keep_default_na=False)


def coded(values: pd.Series, names: Sequence[str], path: Path) -> pd.Series:
    """Each value's position in `names`."""
    codes = values.map({name: code for code, name in enumerate(names)})
    if codes.isna().any():
        raise InputError(
            f"{path} has the unknown {values.name} {values[codes.isna()].iloc[0]!r}; get a fresh copy."
        )
    return codes


BIRDS, BACKGROUNDS = ("landbird", "waterbird"), ("land", "water")
_WATERBIRDS_ARCHIVE = "waterbird_complete95_forest2water2"
_WATERBIRDS_SOURCE = (
    f"Unpack https://nlp.stanford.edu/data/dro/{_WATERBIRDS_ARCHIVE}.tar.gz there, to get "
    f"{_WATERBIRDS_ARCHIVE}/metadata.csv beside a folder for each species. "
    "The WILDS and SubpopBench layouts work too."
)


@register_dataset("waterbirds", fixed_columns=True)
def waterbirds(settings: DataSettings) -> Dataset:
    path = locate(settings, ["waterbird*/metadata.csv", "metadata_waterbirds.csv"], _WATERBIRDS_SOURCE)
    table = read_image_list(path)
    root = path.parent if path.name == "metadata.csv" else path.with_name(_WATERBIRDS_ARCHIVE)
    images = ImageFiles(root, table.filename.tolist())
    return Dataset("waterbirds", images, table.y, table.a, table.split, BIRDS, BACKGROUNDS)


_ATTRIBUTE_FILES = ["list_attr_celeba.txt", "list_attr_celeba.csv"]
_SEXES = ("female", "male")
_CELEBA_SOURCE = (
    "Get it from http://mmlab.ie.cuhk.edu.hk/projects/CelebA.html: list_attr_celeba.txt, "
    "list_eval_partition.txt and img_align_celeba/, side by side or under Anno/, Eval/ and Img/. "
    "The Kaggle, WILDS and SubpopBench layouts work too."
)


@register_dataset("celeba", fixed_columns=True)
def celeba(settings: DataSettings) -> Dataset:
    path = locate(
        settings, [*_ATTRIBUTE_FILES, "metadata_celeba.csv", "celeba*/metadata.csv"], _CELEBA_SOURCE
    )
    if path.name in _ATTRIBUTE_FILES:
        faces = _read_attributes(path)
        split = _read_partition(_home(path)).reindex(faces.index)
        table = pd.DataFrame(
            {"filename": faces.index, "y": faces.Blond_Hair, "a": faces.Male, "split": split}
        )
    else:
        table = read_image_list(path)
    root, found = _found_images(_home(path), table.filename.tolist())
    table = table.iloc[found]
    images = ImageFiles(root, table.filename.tolist())  # not cropped: a second crop would cut off the hair
    return Dataset("celeba", images, table.y, table.a, table.split, ("not blond", "blond"), _SEXES)


@register_dataset("celeba_zeta", fixed_columns=True)
def celeba_zeta(settings: DataSettings) -> Dataset:
    """Faces with either black or blond hair. 200 of each group are the test split, and the rest the pool."""
    path = locate(settings, _ATTRIBUTE_FILES, _CELEBA_SOURCE)
    faces = _read_attributes(path)
    root, found = _found_images(_home(path), faces.index.tolist())
    faces = faces.iloc[found].query("Black_Hair != Blond_Hair")
    images = ImageFiles(root, faces.index.tolist())
    split = np.full(len(faces), TRAIN)
    pooled = Dataset("celeba_zeta", images, faces.Black_Hair, faces.Male, split, ("blond", "black"), _SEXES)
    return pooled if settings.test_per_group else hold_out(pooled, test=200)


def _home(path: Path) -> Path:
    return path.parents[1] if path.parent.name == "Anno" else path.parent


def _read_attributes(path: Path) -> pd.DataFrame:
    """Booleans, indexed by file name."""
    wanted = ["Black_Hair", "Blond_Hair", "Male"]
    # The text form has no header for its first column, which makes pandas take it as the index.
    form = {"sep": r"\s+", "skiprows": 1} if path.suffix == ".txt" else {"index_col": 0}
    values = read_metadata(path, wanted, **form)[wanted]
    if not values.isin([-1, 1]).all(axis=None):
        raise InputError(f"{path} has attribute values other than -1 and 1; get a fresh copy.")
    return values == 1


def _read_partition(home: Path) -> pd.Series:
    for path in (
        folder / f"list_eval_partition.{kind}" for folder in (home, home / "Eval") for kind in ("txt", "csv")
    ):
        if path.exists():
            form = {"sep": r"\s+", "names": ["image_id", "partition"]} if path.suffix == ".txt" else {}
            return read_metadata(path, ["partition"], index_col=0, **form).partition
    raise InputError(f"Found no list_eval_partition.txt or .csv in {home}.\n{_CELEBA_SOURCE}")


def _found_images(home: Path, names: Sequence[str]) -> tuple[Path, list[int]]:
    """The images' folder, and the positions of the names that it holds. Many copies hold only some."""
    inside = "img_align_celeba", "Img/img_align_celeba", "img_align_celeba/img_align_celeba", "."
    for root in filter(Path.is_dir, (home / name for name in inside)):
        if found := [row for row, name in enumerate(names) if (root / name).is_file()]:
            if len(found) < len(names):
                notice(f"Found {len(found):,} of CelebA's {len(names):,} images in {root}; using only those.")
            return root, found
    return home / inside[0], list(range(len(names)))  # the lists alone give counts; training names the files


_METASHIFT_ARCHIVE = "MetaShift-Cat-Dog-indoor-outdoor"
# Label and attribute by folder. The archive's "train" and "test" are not the splits.
_FOLDERS = {
    "train/cat/cat(indoor)": (1, 1),
    "train/dog/dog(outdoor)": (0, 0),
    "test/cat/cat(outdoor)": (1, 0),
    "test/dog/dog(indoor)": (0, 1),
}
_METASHIFT_SOURCE = (
    "Unpack https://www.dropbox.com/s/a7k65rlj4ownyr2/metashift.tar.gz?dl=1 there, to get "
    f"{_METASHIFT_ARCHIVE}/train/cat/cat(indoor)/ and the like. "
    "SubpopBench's metadata_metashift.csv may lie beside it."
)


@register_dataset("metashift", fixed_columns=True)
def metashift(settings: DataSettings) -> Dataset:
    """Cats and dogs, indoors and outdoors, split as in SubpopBench."""
    root = Path(settings.data_path or "").expanduser()
    if root.name != _METASHIFT_ARCHIVE:
        root = locate(settings, [_METASHIFT_ARCHIVE, "metadata_metashift.csv"], _METASHIFT_SOURCE).with_name(
            _METASHIFT_ARCHIVE
        )
    listing = root.with_name("metadata_metashift.csv")
    table = read_image_list(listing) if listing.exists() else _list_and_split(root)
    # SubpopBench's names start with the data folder of the machine that wrote them.
    names = [name.replace("\\", "/").rpartition(f"{_METASHIFT_ARCHIVE}/")[2] for name in table.filename]
    images = ImageFiles(root, names, fit="crop")
    return Dataset("metashift", images, table.y, table.a, table.split, ("dog", "cat"), ("outdoor", "indoor"))


def _list_and_split(root: Path) -> pd.DataFrame:
    rows = []
    for folder, (y, a) in _FOLDERS.items():
        names = sorted(path.name for path in (root / folder).glob("[!.]*.jpg"))
        if not names:
            raise InputError(f"Found no images in {root / folder}.\n{_METASHIFT_SOURCE}")
        rows += [(f"{folder}/{name}", y, a) for name in names]
    split = np.full(len(rows), TRAIN)
    random = np.random.RandomState(42)  # SubpopBench's draw, which gives the published group counts
    for code, share in ((TEST, 0.25), (VALIDATION, 0.1)):
        split[random.choice(np.flatnonzero(split == TRAIN), int(share * len(rows)), replace=False)] = code
    return pd.DataFrame(rows, columns=["filename", "y", "a"]).assign(split=split)


_REGIONS = ("Asia", "Europe", "Africa", "Americas", "Oceania", "Other")
_CATEGORIES = """
    airport airport_hangar airport_terminal amusement_park aquaculture archaeological_site barn
    border_checkpoint burial_site car_dealership construction_site crop_field dam debris_or_rubble
    educational_institution electric_substation factory_or_powerplant fire_station flooded_road fountain
    gas_station golf_course ground_transportation_station helipad hospital impoverished_settlement interchange
    lake_or_pond lighthouse military_facility multi-unit_residential nuclear_powerplant office_building
    oil_or_gas_facility park parking_lot_or_garage place_of_worship police_station port prison race_track
    railway_bridge recreational_facility road_bridge runway shipyard shopping_mall single-unit_residential
    smokestack solar_farm space_facility stadium storage_tank surface_mine swimming_pool toll_booth tower
    tunnel_opening waste_disposal water_treatment_facility wind_farm zoo
"""
_FMOW_SOURCE = (
    "Unpack https://worksheets.codalab.org/rest/bundles/0xaec91eb7c9d548ebb15e1b5e60f966ab/contents/blob/ "
    "(54 GB) there, as fmow_v1.1/ with rgb_metadata.csv, country_code_mapping.csv and images/."
)


@register_dataset("fmow", fixed_columns=True)
def fmow(settings: DataSettings) -> Dataset:
    """As WILDS distributes it: 62 kinds of land use, grouped by region and split by year."""
    path = locate(settings, ["rgb_metadata.csv"], _FMOW_SOURCE)
    table = read_metadata(path, ["split", "category", "timestamp", "country_code"], dtype=str)
    countries = read_metadata(path.with_name("country_code_mapping.csv"), ["alpha-3", "region"])
    year = table.timestamp.str[:4].astype(float)
    periods = {
        TRAIN: (table.split == "train") & (year < 2013),
        VALIDATION: (table.split == "val") & year.between(2013, 2015),
        TEST: (table.split == "test") & (year >= 2016),
    }
    table["split"] = np.select(list(periods.values()), list(periods), UNUSED)
    table = table[table.split != UNUSED]  # the index keeps the row numbers, which name the images
    region = table.country_code.map(dict(zip(countries["alpha-3"], countries.region, strict=True)))
    categories = tuple(_CATEGORIES.split())
    return Dataset(
        "fmow",
        ImageFiles(path.with_name("images"), [f"rgb_img_{row}.png" for row in table.index]),
        coded(table.category, categories, path),
        coded(region.where(region.isin(_REGIONS), "Other"), _REGIONS, path),
        table.split,
        categories,
        _REGIONS,
        grouping="attribute",
        unscored_groups=(_REGIONS.index("Other"),),
    )


_CXR_SOURCE = (
    "Unpack the images and Data_Entry_2017_v2020.csv from https://nihcc.app.box.com/v/ChestXray-NIHCC into "
    "cxr/. The drain labels are not public: add your own metadata.csv with the columns img_filename, split "
    "and spurious (1 for a drain)."
)


@register_dataset("cxr")
def cxr(settings: DataSettings) -> Dataset:
    """CXR-14: pneumothorax, with chest drains as the attribute. The user gives drain labels and a split."""
    path = locate(settings, ["*cxr*/metadata.csv"], _CXR_SOURCE)
    table = read_own_table(path, settings)
    files = find_images(cells_for("file_column", table, settings), path.parent)
    names = files.map(lambda file: Path(file).name)
    split = split_codes(cells_for("split_column", table, settings))
    patients = names.str.partition("_")[0].rename(f"{files.name} (its patient number)")
    refuse_leak(patients, split)

    if "y" in table:
        y = _flags(as_text(table["y"]))
        refuse_cells(table["y"], y.isna(), "is not a label; write 1 for pneumothorax and 0 otherwise")
    else:
        y = _pneumothorax(names, locate(settings, ["Data_Entry_2017*.csv"], _CXR_SOURCE))
    if "group" in table:
        drain = whole_numbers(table["group"]) % 2
    else:
        drain = _flags(cells_for("attribute_column", table, settings))
    # Drains are labelled only on sick patients outside training, so group 01 is empty.
    a = np.where(split == TRAIN, UNKNOWN, np.where(y == 0, 0, drain.fillna(UNKNOWN)))
    return Dataset(
        "cxr",
        ImageFiles(path.parent, files.tolist()),
        y.to_numpy(),
        a,
        split,
        ("no pneumothorax", "pneumothorax"),
        ("no drain", "drain"),
        metric="auc",
        unit=patients.factorize()[0],
    )


def _flags(cells: pd.Series) -> pd.Series:
    """0, 1, or NaN where a cell is empty or -1."""
    values = whole_numbers(cells.replace("-1", ""))
    refuse_cells(cells, values > 1, "is neither 0 nor 1")
    return values


def _pneumothorax(names: pd.Series, path: Path) -> pd.Series:
    entries = read_metadata(path, ["Finding Labels"], usecols=[0, 1], index_col=0)
    findings = names.map(entries["Finding Labels"])
    refuse_cells(names, findings.isna(), f"is not listed in {path.name}")
    return findings.str.contains("Pneumothorax")


NEGATION_NAMES = ("no negation", "negation")
_NEGATIONS = {"nobody", "no", "never", "nothing"}
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_RELATIONS = ("contradiction", "entailment", "neutral")
_IDENTITIES = ["male", "female", "LGBTQ", "christian", "muslim", "other_religions", "black", "white"]
_CIVILCOMMENTS_SOURCE = (
    "Unpack https://worksheets.codalab.org/rest/bundles/0x8cd3de0634154aeaad2ee6eb96723c6e/contents/blob/ "
    "there, to get civilcomments_v1.0/all_data_with_identities.csv."
)
_MULTINLI_SOURCE = (
    "Put there multinli_1.0_train.jsonl and its two dev files (https://cims.nyu.edu/~sbowman/multinli/) and "
    "metadata_random.csv (https://github.com/kohpangwei/group_DRO, dataset_metadata/multinli). "
    "The cached_* feature files are pickles, and are never read."
)


@register_dataset("civilcomments", fixed_columns=True)
def civilcomments(settings: DataSettings) -> Dataset:
    """Four groups in every split: toxic or not, by whether any of eight identities is mentioned.

    WILDS's 16 groups, toxic or not by each identity, overlap. They are scored beside those four.
    """
    path = locate(settings, ["all_data_with_identities.csv"], _CIVILCOMMENTS_SOURCE)
    columns = ["comment_text", "split", "toxicity", *_IDENTITIES]
    blank = {column: [""] for column in ("toxicity", *_IDENTITIES)}  # a comment may well read "NA"
    options = {"dtype": {"comment_text": str}, "keep_default_na": False, "na_values": blank}
    table = read_metadata(path, columns, usecols=columns.__contains__, **options)
    toxic = table.toxicity >= 0.5
    mentioned = table[_IDENTITIES] >= 0.5
    return Dataset(
        "civilcomments",
        Texts(table.comment_text.tolist()),
        toxic,
        mentioned.any(axis=1),
        coded(table.split, ("train", "val", "test"), path),
        ("not toxic", "toxic"),
        ("no identity", "identity"),
        overlapping={
            f"{identity}_{name}": (mentioned[identity] & members).to_numpy()
            for identity in _IDENTITIES
            for name, members in (("not_toxic", ~toxic), ("toxic", toxic))
        },
    )


@register_dataset("multinli", fixed_columns=True)
def multinli(settings: DataSettings) -> Dataset:
    path = locate(settings, ["metadata_random.csv", "metadata_multinli.csv"], _MULTINLI_SOURCE)
    columns = ["gold_label", "sentence2_has_negation"] if path.name == "metadata_random.csv" else ["y", "a"]
    table = read_metadata(path, [*columns, "split"])
    y, a = (table[column] for column in columns)
    folder = locate(settings, ["multinli_1.0_train.jsonl"], _MULTINLI_SOURCE).parent
    parts = ("train", "dev_matched", "dev_mismatched")
    pairs = pd.concat(_labelled_pairs(folder / f"multinli_1.0_{part}.jsonl") for part in parts)
    if coded(pairs.gold_label, _RELATIONS, folder).tolist() != y.tolist():
        raise InputError(
            f"The {len(pairs):,} labelled pairs in {folder} do not line up with the {len(y):,} rows of "
            f"{path.name}. Use version 1.0, unchanged.\n{_MULTINLI_SOURCE}"
        )
    texts = Texts(pairs.sentence1.tolist(), pairs.sentence2.tolist())
    return Dataset("multinli", texts, y, a, table.split, _RELATIONS, NEGATION_NAMES)


def _labelled_pairs(path: Path) -> pd.DataFrame:
    fields = ["sentence1", "sentence2", "gold_label"]
    try:
        with path.open(encoding="utf-8") as lines:
            pairs = pd.DataFrame(
                ([pair[f] for f in fields] for pair in map(json.loads, lines)), columns=fields
            )
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"Cannot read {path} ({error!r}).\n{_MULTINLI_SOURCE}") from None
    return pairs[pairs.gold_label != "-"]


def has_negation(text: str) -> bool:
    """MultiNLI's attribute, as Sagawa et al. define it. "Not" does not count."""
    return not _NEGATIONS.isdisjoint(text.translate(_NO_PUNCTUATION).lower().split(" "))
