"""The settings on which the choice of rows is tried.

Beside what `many_settings` names, SHIFTLENS_DATA must hold MultiNLI's dev_matched.jsonl, NLTK's corpora `qc`
and `pros_cons`, and Fashion-MNIST's training files with `fashion-` put before their names.
"""

import gzip

import many_settings as sources
import numpy as np
import pandas as pd
import real_settings
from real_settings import LOGISTIC, Setting
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import scale
from sklearn.svm import SVC, LinearSVC

from shiftlens.datasets import Dataset, Texts
from shiftlens.datasets._public import has_negation
from shiftlens.training import Recipe
from shiftlens.training.features import fixed_features


def _lines(pattern):
    return pd.Series(sources.found(pattern).read_text("latin-1").splitlines())


def _by_negation(texts):
    return np.where(texts.map(has_negation), "negation", "none")


def hypotheses_by_negation():
    pairs = pd.read_json(sources.found("dev_matched.jsonl*"), lines=True)
    words = CountVectorizer(max_features=300, binary=True).fit_transform(pairs["hypothesis"]).toarray()
    return words, pairs["label"], _by_negation(pairs["hypothesis"])


def clothes_by_shade():
    def read(name, header):
        packed = sources.found(f"fashion-{name}").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    pixels = read("train-images*.gz", 16).reshape(-1, 784)[:30_000] / np.float32(255)
    shade = pixels.sum(axis=1) / np.count_nonzero(pixels, axis=1)
    x = PCA(50, random_state=0).fit(pixels[:10_000]).transform(pixels)
    return x, read("train-labels*.gz", 8)[:30_000], np.where(shade > np.median(shade), "strong", "faint")


def places_by_bird():
    x, bird, place = real_settings.waterbirds()
    return PCA(64, random_state=0).fit_transform(x), place, bird


def styles_by_subject():
    x, subject, style = map(np.array, sources.pacs())
    is_animal = np.isin(subject, ["dog", "elephant", "giraffe", "horse"])
    return PCA(64, random_state=0).fit_transform(x), style, np.where(is_animal, "animal", "other")


def questions_by_first_word():
    """TREC's kinds of question, by MiniLM."""
    rows = _lines("qc/train.txt").str.extract(r"(?P<kind>\w+):\w+ (?P<text>.*)").drop_duplicates("text")
    rows = rows[rows["kind"] != "ABBR"]
    zeros = np.zeros(len(rows), dtype=int)
    data = Dataset("questions", Texts(rows["text"].tolist()), zeros, zeros, zeros, ("0", "1"), ("0",))
    x = fixed_features(data, Recipe(encoder="sentence-transformers/all-MiniLM-L6-v2", frozen=True))
    return scale(x), rows["kind"], np.where(rows["text"].str.startswith("What"), "what", "other")


def reviews_by_negation():
    lines = pd.concat([_lines(f"pros_cons/Integrated{side}.txt") for side in ("Pros", "Cons")])
    rows = lines.str.extract(r"<(?P<side>Pros|Cons)>(?P<text>.+)</").dropna().drop_duplicates("text")
    words = TfidfVectorizer(min_df=5).fit_transform(rows["text"])
    x = TruncatedSVD(100, random_state=0).fit_transform(words)
    return x, rows["side"], _by_negation(rows["text"])


# These were in view while the rule and the replay were made.
DEVELOPMENT = {
    name: real_settings.SETTINGS[name]
    for name in (
        *("waterbirds_logistic", "pacs_logistic", "families_logistic", "animals_kernel"),
        *("stroke_kernel", "stroke_forest", "adult_logistic", "adult_boosting", "occupation_trees"),
    )
} | {
    "stroke_logistic": Setting(sources.digits_by_stroke, LOGISTIC, 1000),
    "hypotheses_logistic": Setting(hypotheses_by_negation, LOGISTIC, 1500, "natural"),
}
# Nothing was scored on these until both were frozen.
HELD_OUT = {
    "clothes_kernel": Setting(clothes_by_shade, SVC(), 1000),
    "places_network": Setting(places_by_bird, sources.NETWORK, 600),
    "styles_logistic": Setting(styles_by_subject, sources.PROBE, 800),
    "questions_logistic": Setting(questions_by_first_word, sources.PROBE, 600),
    "reviews_linear": Setting(reviews_by_negation, LinearSVC(), 1000),
    "hours_logistic": Setting(real_settings.hours_by_age, LOGISTIC, 1500, "natural"),
}
SETTINGS = DEVELOPMENT | HELD_OUT
KINDS = (
    dict.fromkeys(SETTINGS, "images")
    | dict.fromkeys(["adult_logistic", "adult_boosting", "occupation_trees", "hours_logistic"], "table")
    | dict.fromkeys(["hypotheses_logistic", "questions_logistic", "reviews_linear"], "text")
)
