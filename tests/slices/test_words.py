"""Slices of the words in a text, and the examples that a notebook shows."""

import numpy as np
import pandas as pd
import pytest

import shiftlens as sl


def reviews(planted, seed=0, size=6000):
    """With a model's scores, which are mostly wrong for positive texts that hold the `planted` word."""
    random = np.random.default_rng(seed)
    words = [f"w{number}" for number in range(300)] + ["nevertheless", "Never", "don't", "don", "<été>"] * 3
    texts = pd.Series([" ".join(own) + "." for own in random.choice(words, (size, 8))])
    y, holds = random.integers(2, size=size), texts.map(lambda text: planted in text[:-1].split())
    is_right = random.random(size) > np.where(holds & (y == 1), 0.6, 0.1)
    return pd.DataFrame(
        {"review": texts, "label": y, "chance": np.where(is_right, y, 1 - y) * 0.8 + 0.1}
    ), holds


@pytest.mark.parametrize(("planted", "word"), [("Never", "never"), ("don", "don"), ("<été>", "été")])
def test_a_planted_word_is_found_and_its_query_and_rule_select_its_rows(planted, word):
    rows, holds = reviews(planted)
    slices = sl.find_slices(rows, scores="chance")
    assert slices[["label", "slice"]].to_numpy().tolist() == [[1, f"review contains '{word}'"]]
    assert rows.query(slices["query"][0]).index.equals(rows.index[holds])
    assert ((sl.slice_attribute(slices, rows) != "other") == holds).all()
    for example in slices.attrs["examples"][0]:
        row = rows.loc[example["row"]]
        assert (holds[row.name], row["label"], row["chance"] < 0.5) == (True, 1, True)
        assert (
            row["review"].replace("<", "&lt;").replace(">", "&gt;").replace("'", "&#39;")
            in slices._repr_html_()
        )
    assert len(slices.attrs["examples"][0]) == 3


def test_choosing_the_words_makes_no_false_slices():
    assert sum(len(sl.find_slices(reviews("", seed, 3000)[0], scores="chance")) for seed in range(15)) <= 1
