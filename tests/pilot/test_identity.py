"""A learner is known by what it does."""

import functools
import os
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import shiftlens as sl

FEATURES = ["signal", "cue", "noise"]


def tree(train, evaluation, seed, depth=1):
    model = DecisionTreeClassifier(max_depth=depth, random_state=0)
    return model.fit(train[FEATURES], train["answer"], train["weight"]).predict(evaluation[FEATURES])


def noisy(model):
    """Ignores its seed, as training on a GPU does. `calls` stands in for chance."""

    def learner(train, evaluation, seed):
        fitted = model.set_params(random_state=next(calls))
        return fitted.fit(train[FEATURES], train["answer"], train["weight"]).predict_proba(
            evaluation[FEATURES]
        )

    return learner


calls = iter(range(10**6))


@pytest.mark.parametrize("place", ["environment", "file", "module", "partial"])
def test_an_edit_is_seen_wherever_it_is(people, pilot, tmp_path, monkeypatch, place):
    def learner(train, evaluation, seed):
        read = {
            "environment": lambda: os.environ["DEPTH"],
            "file": (tmp_path / "depth.txt").read_text,
            "module": lambda: sys.modules["my_config"].depth,
        }
        return tree(train, evaluation, seed, int(read[place]()))

    def with_depth(depth):
        monkeypatch.setenv("DEPTH", str(depth))
        (tmp_path / "depth.txt").write_text(str(depth))
        monkeypatch.setitem(sys.modules, "my_config", type("Config", (), {"depth": depth}))
        return pilot(people(), functools.partial(tree, depth=depth) if place == "partial" else learner)

    first, edited, back = map(with_depth, (2, 3, 2))
    assert (edited.sweep.finished, "it has changed" in edited.notes[0]) == (4, True)
    assert (back.sweep.finished, "exactly" in back.notes[0]) == (0, True)
    assert back.runs["run_id"].tolist() == first.runs["run_id"].tolist()


@pytest.mark.parametrize("edit", [{"C": 0.9}, {"class_weight": "balanced"}])
def test_a_slight_edit_is_seen(people, pilot, edit):
    pilot(people(), LogisticRegression())
    assert pilot(people(), LogisticRegression(**edit)).sweep.finished == 4


def test_an_edit_that_only_the_largest_runs_feel_is_seen(people, pilot):
    pilot(people(), functools.partial(tree, depth=None))
    assert pilot(people(), lambda train, *rest: tree(train[:600], *rest, depth=None)).sweep.finished == 4


def test_a_column_that_is_not_read_hides_no_edit(people, pilot):
    options = {"feature_columns": FEATURES}
    pilot(people(), functools.partial(tree, depth=8), **options)
    assert (
        pilot(people().assign(batch="May"), functools.partial(tree, depth=9), **options).sweep.finished == 4
    )


def test_without_any_run_to_repeat_the_earlier_id_is_offered(people, pilot):
    first = pilot(people(), tree)
    fewer = people().drop(people().index.difference(first.scores().index)[::2])
    assert f"set learner_id to {first.runs['learner_id'][0]}" in pilot(fewer, tree).notes[0]


def test_an_unchanged_learner_is_trained_once_on_the_largest_run(people, pilot):
    sizes = []

    def renamed(train, evaluation, seed):
        sizes.append(len(train))
        return tree(train, evaluation, seed)

    first, again = pilot(people(), tree, runs=12, fix=False), pilot(people(), renamed, runs=12)
    assert (again.sweep.finished, len(sizes)) == (0, 1)
    assert sizes[0] == first.runs["n"].max()


def test_an_edit_of_how_weights_are_used_is_assessed_again(people, pilot):
    def learner(train, evaluation, seed):
        model = LogisticRegression().fit(train[FEATURES], train["answer"], train["weight"] ** power)
        return model.predict_proba(evaluation[FEATURES])

    found = []
    for power in (0, 1):  # noqa: B007
        own = pilot(people(), learner, offsets_by="class").plan(0).free["worst_group_accuracy"]
        fixed = sl.fix(people(), label="answer", attribute="region", learner=learner, offsets_by="class")
        assert own == fixed.summary.loc["wga", "after"]
        found.append(own)
    assert found[1] > found[0] + 0.1


def test_another_order_of_rows_keeps_the_runs_and_another_form_asks(people, pilot):
    def with_word(frame, words):
        return frame.assign(word=np.resize(words, len(frame)))

    frame, forest = with_word(people(), ["b", "c"]), RandomForestClassifier(10)
    first, grown = pilot(frame, forest), pd.concat([frame, with_word(people(seed=1), ["a"])])
    assert pilot(frame.sample(frac=1, random_state=0), forest).sweep.finished == 0
    name = first.runs["learner_id"][0]
    for other in (frame.iloc[:, ::-1], grown):
        with pytest.raises(sl.InputError, match=f"not quite as they were. Has it changed.*{name}"):
            pilot(other, forest)
    assert set(first.runs["run_id"]) < set(pilot(grown, forest, learner_id=name).runs["run_id"])


def test_a_learner_that_never_repeats_needs_a_name(people, pilot):
    learner = noisy(RandomForestClassifier(10))
    name = pilot(people(), learner).runs["learner_id"][0]
    with pytest.raises(sl.InputError, match=f"does not repeat itself either.*{name}"):
        pilot(people(), learner)
    assert pilot(people(), learner, learner_id=name).sweep.finished == 0


def test_a_saved_plan_is_not_lost_with_the_rows_of_its_runs(people, pilot):
    first = pilot(people(), tree)
    first.plan(100, save=True)
    fewer = people().drop(people().index.difference(first.scores().index)[::2])
    grown = pd.concat([fewer, people(seed=1)])
    with pytest.raises(sl.InputError, match="saved plan's learner"):
        pilot(grown, tree)
    assert pilot(grown, tree, learner_id=first.runs["learner_id"][0]).check


def test_learner_id_overrules_the_comparison(people, pilot):
    first = pilot(people(), LogisticRegression())
    own = first.runs["learner_id"][0]
    assert own in pilot(people(), LogisticRegression(C=1e-3)).notes[0]
    kept = pilot(people(), LogisticRegression(C=1e-3), learner_id=own)
    assert (kept.sweep.finished, kept.runs["run_id"].tolist()) == (0, first.runs["run_id"].tolist())
    assert [pilot(people(), LogisticRegression(), learner_id="v2").sweep.finished for _ in range(2)] == [4, 0]


def test_runs_of_two_folders_mix_only_if_the_learner_is_the_same(people, tmp_path):
    options = {"label": "answer", "attribute": "region", "runs": 4}
    one, same, other = (
        sl.run_pilot(people(), tmp_path / str(number), learner=LogisticRegression(C=c), **options).runs
        for number, c in enumerate((1, 1, 0.001))
    )
    assert one["run_id"].equals(same["run_id"])
    with pytest.raises(sl.InputError, match="settings_id"):
        sl.calibrate(pd.concat([one, other]))
