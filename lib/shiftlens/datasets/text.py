"""CivilComments and MultiNLI, from their raw text."""

import json
import string
from pathlib import Path

import pandas as pd

from shiftlens.datasets.base import Dataset, Texts
from shiftlens.datasets.folders import locate
from shiftlens.datasets.metadata import coded, read_metadata
from shiftlens.datasets.registry import register_dataset
from shiftlens.datasets.settings import DataSettings
from shiftlens.errors import InputError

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
    toxic, mentioned = table.toxicity >= 0.5, table[_IDENTITIES] >= 0.5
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
