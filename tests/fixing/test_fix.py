import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import shiftlens as sl
from shiftlens import bundled
from shiftlens.cli import main
from shiftlens.datasets.base import DataWarning

SKEWED, FEATURES = [900, 50, 20, 230], ["core", "shortcut"]
CEILING = norm.cdf(2**0.5)


def gaussian(counts, seed=0):
    """The paper's groups, with m₁ = 2 and m₂ = 4."""
    y, a = np.divmod(np.repeat(range(4), counts), 2)
    x = np.random.default_rng(seed).normal(size=(len(y), 2)) + np.c_[2**0.5 * (2 * y - 1), 2 * (2 * a - 1)]
    table = pd.DataFrame(x, columns=FEATURES)
    return table.assign(bird=np.array(["duck", "swan"])[y], place=np.array(["land", "water"])[a])


NEW = gaussian([5000] * 4, seed=99)


def with_scores(rows):
    """Of a model that leans on the place."""
    return rows.assign(p=expit(2.8 * rows["core"] + 1.4 * rows["shortcut"] - 1))


def fix(rows, **options):
    usual = {"label": "bird", "attribute": "place", "progress": False, "workers": 1}
    return sl.fix(
        rows, **usual | ({} if "scores" in options else {"learner": LogisticRegression()}) | options
    )


def by_group(predictions, rows=NEW):
    return (predictions == rows["bird"]).groupby([rows["bird"], rows["place"]]).mean().to_numpy()


def said(fixed):
    return " ".join(str(fixed).split())


def test_it_approaches_what_m1_allows_with_balanced_data():
    fixes = [fix(gaussian(times * np.array(SKEWED))) for times in (1, 20)]
    small, large = (CEILING - by_group(fixed.predict(NEW[FEATURES])).min() for fixed in fixes)
    assert small < 0.05
    assert abs(large) < 0.012
    theory = sl.predict(sl.Mix.from_counts(SKEWED), m1=2, m2=4).group_accuracy
    assert fixes[1].table["before"].to_numpy() == pytest.approx(theory, abs=0.06)


def test_promises_and_intervals_hold_on_new_rows():
    errors, inside, new = [], [], with_scores(NEW)
    for seed in range(30):
        fixed = fix(with_scores(gaussian([220, 25, 10, 65], seed)), scores="p", feature_columns=FEATURES)
        true = by_group(fixed.predict(new))
        errors.append(fixed.summary.loc["wga", "after"] - true.min())
        inside += list((fixed.table["low"] <= true) & (true <= fixed.table["high"]))
    assert abs(np.mean(errors)) < 0.02
    assert np.mean(np.abs(errors)) < 0.04
    assert 0.85 <= np.mean(inside) <= 0.97


def test_five_rows_give_a_wide_interval_and_none_give_no_figure():
    fixed = fix(gaussian([400, 0, 5, 200]))
    assert fixed.table["rows"].tolist() == [400, 0, 5, 200]
    assert (fixed.table["high"] - fixed.table["low"]).iloc[2] > 0.4
    assert np.isnan(fixed.table["after"].iloc[1])
    assert "for lack of rows: duck / water" in said(fixed)


def test_it_says_when_nothing_helps():
    fixes = [fix(gaussian([300, 310, 290, 300], seed)) for seed in range(4)]
    assert [fixed.remedy for fixed in fixes] == ["as is"] * 4
    assert said(fixes[0]).startswith("Keep the model as it is.")
    assert not np.any(fixes[0].offsets.table)


def test_it_says_when_a_goal_cannot_be_met():
    with pytest.warns(UserWarning, match="cannot be met"):
        fixed = fix(gaussian(SKEWED), min_overall=0.995)
    assert (fixed.met, fixed.remedy) == (False, "as is")
    assert said(fixed).startswith("The goal cannot be met.")


def test_a_floor_picks_a_point_between_the_ends_of_the_curve():
    rows = gaussian(5 * np.array(SKEWED))
    fixed = fix(rows, min_overall=0.955)
    true, curve = by_group(fixed.predict(NEW)), fixed.curve
    assert np.average(true, weights=SKEWED) > 0.95
    assert curve["wga"].iloc[0] + 0.1 < true.min() < curve["wga"].iloc[-1] - 0.03
    assert curve["wga"].is_monotonic_increasing
    assert curve["overall"].is_monotonic_decreasing


def test_recall_under_a_cap_is_for_the_class_that_is_named():
    rows, goal = gaussian([300, 300, 3000, 3000]), {"metric": "recall", "max_false_positive_rate": 0.02}
    with pytest.raises(sl.InputError, match="positive_label"):
        fix(rows, **goal)
    fixed = fix(rows, positive_label="duck", **goal)
    true = by_group(fixed.predict(NEW))
    assert 1 - true[2:].mean() == pytest.approx(0.019, abs=0.005)
    assert true[:2].min() == pytest.approx(norm.cdf(2 * 2**0.5 + norm.ppf(0.02)), abs=0.05)
    assert fixed.model.classes_.tolist() == ["duck", "swan"]


def test_rates_before_are_those_of_the_given_scores():
    rows = with_scores(gaussian(SKEWED))
    fixed, swans = fix(rows, scores="p"), rows[rows["bird"] == "swan"]
    recall = (swans["p"] > 0.5).groupby(swans["place"]).mean()
    assert fixed.rates["before", "recall"].tolist() == pytest.approx(recall.tolist())
    assert fixed.gaps.loc["recall", "before"] == pytest.approx(np.ptp(recall))
    assert fixed.summary.loc["overall", "before"] == np.mean((rows["p"] > 0.5) == (rows["bird"] == "swan"))
    assert fixed.offsets.by == "class"
    assert "by class alone" in said(fixed)


@pytest.mark.parametrize("by", ["guess", "class", "attribute"])
def test_saved_offsets_give_the_models_predictions(by, tmp_path):
    def dressed(rows):
        colour = np.where(rows["place"] == "land", "green", None)
        return with_scores(rows).assign(colour=colour, core=rows["core"].mask(rows.index % 9 == 0))

    features, new = [*FEATURES, "colour"], dressed(NEW)
    fixed = fix(dressed(gaussian([400] * 4)), scores="p", offsets_by=by, feature_columns=features)
    fixed.offsets.save(tmp_path / "offsets.json")
    offsets = sl.Offsets.load(tmp_path / "offsets.json")
    rows = {"guess": new[features], "class": None, "attribute": new[["place"]]}[by]
    assert offsets.by == by
    assert (offsets.apply(new["p"], rows) == fixed.predict(new)).all()
    assert by_group(fixed.predict(new)).min() > (0.62 if by == "class" else 0.85)


def test_the_documented_formula_applies_offsets_without_shiftlens():
    fixed, new = fix(with_scores(gaussian(SKEWED)), scores="p", feature_columns=FEATURES), with_scores(NEW)
    record = json.loads(json.dumps(fixed.offsets.record()))
    guess = np.array(record["guess"])
    odds = np.exp(new[FEATURES].to_numpy() @ guess[:-1] + guess[-1])
    sums = (
        np.log(np.c_[1 - new["p"], new["p"]] + 1e-6)
        + odds / odds.sum(axis=1, keepdims=True) @ record["table"]
    )
    assert np.mean(np.array(record["classes"])[sums.argmax(axis=1)] == fixed.predict(new)) > 0.9999


def test_offsets_survive_a_store_that_sorts_their_keys():
    rows = with_scores(gaussian(SKEWED))
    fixed = fix(rows, scores="p", feature_columns=FEATURES[::-1])
    stored = json.loads(json.dumps(fixed.offsets.record(), sort_keys=True))
    assert (sl.Offsets(**stored).apply(rows["p"], rows) == fixed.predict(rows)).all()


def test_offsets_refuse_what_they_were_not_made_for(tmp_path):
    rows = with_scores(gaussian(SKEWED))
    offsets = fix(rows, scores="p", feature_columns=FEATURES).offsets
    with pytest.raises(sl.InputError, match="for probabilities"):
        offsets.apply(rows[FEATURES].to_numpy(), rows)
    with pytest.raises(sl.InputError, match="rows that were scored"):
        offsets.apply(rows["p"])
    for change, message in (({"version": 3}, "Upgrade"), ({"table": [[1.0]]}, "holds no offsets")):
        (tmp_path / "offsets.json").write_text(json.dumps(offsets.record() | change))
        with pytest.raises(sl.InputError, match=message):
            sl.Offsets.load(tmp_path / "offsets.json")


def test_offsets_by_attribute_read_bands_and_several_columns():
    def aged(rows):
        return with_scores(rows).assign(
            age=np.where(rows["place"] == "land", 20, 60) + rows.index % 7, side=rows.index % 2
        )

    options = {"attribute": ["age", "side"], "bands": {"age": [40]}, "offsets_by": "attribute"}
    fixed, new = fix(aged(gaussian([400] * 4)), scores="p", **options), aged(NEW)
    assert by_group(fixed.predict(new.assign(age=new["age"] + 9.5))).min() > 0.85
    with pytest.warns(DataWarning, match="1 rows have no known age and side"):
        fixed.predict(new[:1].assign(side=7))


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ("q", "q does not look like the score of swan"),
        (["p", "q"], "p does not look like the score of duck"),
        (["p", "q", "core"], "a column for each class"),
        ("percent", "Set threshold, or give probabilities"),
        ("gaps", "is no score"),
    ],
)
def test_scores_that_cannot_be_read_are_refused(scores, message):
    rows = with_scores(gaussian(SKEWED)).eval("q = 1 - p\npercent = 100 * p")
    with pytest.raises(sl.InputError, match=message):
        fix(rows.assign(gaps=rows["p"].mask(rows.index == 3)), scores=scores)


def test_score_columns_are_matched_to_classes_by_name():
    rows = with_scores(gaussian(SKEWED)).eval("p_swan = p\np_duck = 1 - p")
    tables = [fix(rows, scores=own).table for own in ("p", ["p_swan", "p_duck"], "p_duck", {"swan": "p"})]
    assert all(table["before"].equals(tables[0]["before"]) for table in tables)


def recording(calls, with_scores=True):
    def learner(train, evaluation, seed):
        calls.append((train, evaluation))
        model = LogisticRegression().fit(train[FEATURES], train["bird"], train["weight"])
        return (model.predict_proba if with_scores else model.predict)(evaluation[FEATURES])

    return learner


def test_a_function_is_fitted_eleven_times_and_never_scores_a_flock_that_it_trained_on():
    calls, rows = [], gaussian(SKEWED)
    fixed = fix(rows.assign(flock=rows.index // 3), learner=recording(calls), split_by="flock")
    assert all(set(train["flock"]).isdisjoint(asked["flock"]) for train, asked in calls)
    predictions = fixed.predict(NEW[FEATURES])
    assert len(calls) == 11

    weights = fixed.table["weight"][rows["bird"] + " / " + rows["place"]]
    own = LogisticRegression().fit(rows[FEATURES], rows["bird"], weights)
    assert np.mean(fixed.offsets.apply(own.predict_proba(NEW[FEATURES]), NEW) == predictions) > 0.999


def test_a_learner_without_scores_gets_weights_and_is_told_why():
    fixed = fix(gaussian(SKEWED), learner=recording([], with_scores=False))
    assert (fixed.remedy, fixed.offsets) == ("weights", None)
    assert list(fixed.remedies.index) == ["as is", "weights"]
    assert "Scores would allow offsets" in said(fixed)
    assert not hasattr(fixed.model, "predict_proba")
    assert by_group(fixed.predict(NEW)).min() > 0.85


def test_a_validation_split_is_measured_on_and_a_test_split_left_alone():
    parts = {"train": gaussian(SKEWED), "validation": gaussian([100] * 4, 1), "test": gaussian([50] * 4, 2)}
    calls, rows = [], pd.concat([rows.assign(split=name) for name, rows in parts.items()], ignore_index=True)
    fixed = fix(rows, learner=recording(calls))
    assert fixed.table["rows"].tolist() == [100] * 4
    assert [(*set(train["split"]), *set(asked["split"])) for train, asked in calls] == [
        ("train", "validation")
    ] * 2


def test_copies_neither_leak_nor_count_twice():
    fixed = fix(pd.concat([gaussian(SKEWED)] * 2), learner=KNeighborsClassifier(1))
    assert fixed.table["rows"].tolist() == SKEWED
    assert fixed.table["before"].min() < 0.8


def test_validation_rows_that_copy_training_rows_are_not_counted():
    train, validation = gaussian([300] * 4), gaussian([50] * 4, seed=1)
    rows = pd.concat([train.assign(split="train"), pd.concat([validation, train]).assign(split="val")])
    assert fix(rows).table["rows"].tolist() == [50] * 4


def test_rows_without_an_attribute_are_trained_on_but_in_no_group():
    rows = gaussian(3 * np.array(SKEWED))
    fixed = fix(rows.assign(place=rows["place"].mask(rows.index % 3 > 0)), infer_attributes=False)
    assert fixed.table["rows"].tolist() == SKEWED
    assert by_group(fixed.predict(NEW)).min() > 0.85


def test_without_an_attribute_it_speaks_of_the_worst_class():
    fixed = fix(gaussian([900, 0, 40, 0]).drop(columns="place"), attribute=None)
    assert "worst class" in said(fixed)
    assert "group" not in said(fixed)
    assert fixed.summary.loc["wga", "after"] > fixed.summary.loc["wga", "before"] + 0.1


def test_many_classes_keep_their_own_labels_in_scikit_learns_order():
    def blobs(counts, seed):
        y = np.repeat([0, 1, 2], counts)
        x = np.random.default_rng(seed).normal(size=(len(y), 3)) + 2 * np.eye(3)[y]
        return pd.DataFrame(x).add_prefix("x").assign(bird=np.array(["10", "9", "a"])[y])

    fixed, new = fix(blobs([600, 60, 25], 0), attribute=None, learner=SVC()), blobs([500] * 3, 1)
    model = pickle.loads(pickle.dumps(fixed.model))
    assert model.classes_.tolist() == ["10", "9", "a"]
    assert (model.classes_[model.predict_proba(new).argmax(axis=1)] == model.predict(new)).all()
    assert (model.predict(new) == new["bird"]).groupby(new["bird"]).mean().min() > 0.72


def test_embeddings_in_a_file_give_a_model_of_arrays_with_their_own_labels(tmp_path):
    rows = gaussian(SKEWED)
    y, a = (rows[name].factorize(sort=True)[0] for name in ("bird", "place"))
    np.savez(tmp_path / "birds.npz", features=rows[FEATURES], y=y, a=a)
    predictions = sl.fix(tmp_path / "birds.npz").predict(NEW[FEATURES].to_numpy())
    assert by_group(np.array(["duck", "swan"])[predictions]).min() > 0.85


def test_the_guess_reads_the_words_of_texts():
    def texts(rows):
        return rows.assign(
            text=[f"size{round(2 * core)} on {place}" for core, place in rows[["core", "place"]].to_numpy()]
        )

    learner = make_pipeline(CountVectorizer(token_pattern=r"\S+"), LogisticRegression())
    fixed = fix(texts(gaussian(SKEWED)).drop(columns=FEATURES), learner=learner)
    assert "right for 100%" in said(fixed)
    assert by_group(fixed.predict(texts(NEW)[["text"]])).min() > 0.8


def test_folds_of_boosting_stop_early_if_the_final_model_will():
    class Watched(HistGradientBoostingClassifier):
        def fit(self, X, y, sample_weight=None):
            stopped.append(super().fit(X, y, sample_weight).do_early_stopping_)
            return self

    stopped = []
    fix(gaussian(9 * np.array(SKEWED)), learner=Watched(max_iter=2))
    assert stopped == [True] * 11


def test_the_model_passes_scikit_learns_checks():
    check_estimator(fix(gaussian(SKEWED)).model)


def test_a_clone_of_the_model_fits_with_an_attribute():
    rows = gaussian(SKEWED)
    fixed = fix(rows)
    model = clone(fixed.model).fit(rows[FEATURES].to_numpy(), rows["bird"], attribute=rows["place"])
    assert by_group(model.predict(NEW[FEATURES].to_numpy())).min() > 0.87
    named = clone(fixed.model).fit(rows.drop(columns="bird"), rows["bird"], attribute="place")
    assert (named.predict(NEW[FEATURES]) == fixed.predict(NEW)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "f1"}, "wga, aa or recall"),
        ({"metric": "recall"}, "go together"),
        ({"min_overall": 85}, "from 0 to 1"),
        ({"offsets_by": "group"}, "guess, class or attribute"),
        ({"scores": "core", "learner": SVC()}, "not both"),
        ({"learner": lambda train, evaluation, seed: 1 / 0}, "ZeroDivisionError"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(sl.InputError, match=message):
        fix(gaussian(SKEWED), **options)


def test_on_adult_it_lifts_the_worst_group_of_rows_that_it_never_saw():
    people = pd.read_csv(bundled.DATA / "adult" / "adult.csv.xz")
    fixed = sl.fix(people[:6000], label="income", attribute=["race", "sex"], progress=False)
    new, groups = people[6000:], ["income", "race", "sex"]
    right = pd.Series(fixed.predict(new.drop(columns=groups)) == new["income"])
    worst = right.groupby([new[name] for name in groups]).mean().min()
    assert worst > 0.68
    assert fixed.summary.loc["wga", "after"] == pytest.approx(worst, abs=0.06)
    assert fixed.summary.loc["overall", "after"] == pytest.approx(right.mean(), abs=0.015)


def test_the_command_predicts_a_file_and_keeps_text_inert(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with_scores(gaussian(SKEWED)).to_csv("birds.csv", index=False)
    new = with_scores(NEW).drop(columns=["bird", "place"])
    new.assign(note="=1+1").to_csv("new.csv", index=False)
    command = ["fix", "birds.csv", "--label", "bird", "--attribute", "place", "--scores", "swan=p"]
    assert (
        main(
            [*command, "--feature-columns", "core,shortcut", "--predict", "new.csv", "--out", "out", "--json"]
        )
        == 0
    )
    record, written = json.loads(capsys.readouterr().out), pd.read_csv("out/predictions.csv")
    assert by_group(written["prediction"]).min() > 0.85
    assert set(written["note"]) == {"'=1+1"}
    assert (sl.Offsets(**record["offsets"]).apply(new["p"], new) == written["prediction"]).all()
    assert (pickle.loads(Path("out/model.pkl").read_bytes()).predict(new) == written["prediction"]).all()
    assert main([*command, "--min-overall", "99.9%"]) == 1
    assert main([*command, "--predict", "new.csv"]) == 2
    assert main([*command, "--predict", "out/predictions.csv", "--out", "out"]) == 2


def test_a_model_that_is_already_even_is_kept_and_one_weak_group_is_still_fixed():
    y, a = np.divmod(np.repeat(range(16), 40), 8)

    def remedy(seed, shift):
        logit = 2 * np.random.default_rng(seed).normal(2 * y - 1) - shift * (a == 0)
        rows = pd.DataFrame({"y": y, "a": a, "logit": logit})
        return sl.fix(rows, label="y", attribute="a", scores="logit", offsets_by="attribute").remedy

    assert sum(remedy(seed, 0) == "offsets" for seed in range(20)) <= 2
    assert sum(remedy(seed, 2.5) == "offsets" for seed in range(10)) >= 9
