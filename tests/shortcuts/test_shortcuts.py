"""Finding a shortcut and mending it from a few tags, against simulated groups whose truth is known."""

import json
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from manual import ROOT, blocks
from PIL import Image
from scipy.stats import norm
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import shiftlens as sl
from shiftlens import bundled, datasets
from shiftlens.cli import main

TIED, UNTIED = (0.475, 0.025, 0.025, 0.475), (0.25,) * 4
FEATURES = [f"x{number}" for number in range(12)]
PIXELS = {"encoders": "pixels", "image_size": 12, "progress": False}


def gaussian(size=3000, shares=TIED, m1=2.0, m2=6.0, seed=0):
    random = np.random.default_rng(seed)
    y, a = np.divmod(random.choice(4, size, p=shares), 2)
    x = random.normal(size=(size, len(FEATURES)))
    x[:, :2] += np.c_[2 * y - 1, 2 * a - 1] * np.sqrt([m1, m2])
    x = x @ np.linalg.qr(np.random.default_rng(0).normal(size=(len(FEATURES),) * 2))[0]
    table = pd.DataFrame(x, np.arange(size) * 3 + 7, FEATURES)
    return table.assign(bird=np.array(["land bird", "water bird"])[y], scene=np.array(["dry", "wet"])[a])


def found_in(rows, **more):
    return sl.find_shortcut(rows.drop(columns="scene"), label="bird", **more)


def with_tags(rows, index):
    return rows.assign(scene=rows["scene"].where(rows.index.isin(index)))


def fix(rows, **more):
    return sl.fix(rows, label="bird", attribute="scene", progress=False, workers=1, **more)


def worst_group(model, **world):
    test = gaussian(20_000, UNTIED, seed=99, **world)
    return (model.predict(test[FEATURES]) == test["bird"]).groupby([test["bird"], test["scene"]]).mean().min()


@pytest.fixture(scope="module")
def rows():
    return gaussian()


@pytest.fixture(scope="module")
def tagged(rows):
    return with_tags(rows, found_in(rows).rows_to_tag(60).index)


@pytest.fixture(scope="module")
def fixed(tagged):
    return fix(tagged)


def test_the_rows_to_tag_are_the_datas_own_and_rich_in_unusual_ones(rows):
    found = found_in(rows)
    asked = found.rows_to_tag(60)
    pd.testing.assert_frame_equal(asked, rows.drop(columns="scene").loc[asked.index])
    assert asked["bird"].value_counts().tolist() == [30, 30]
    assert asked.index.is_unique
    is_unusual = (rows["bird"] == "water bird") != (rows["scene"] == "wet")
    assert is_unusual[asked.index].mean() > 5 * is_unusual.mean()
    assert found.suspicion[is_unusual].mean() > 0.6 > 0.05 > found.suspicion[~is_unusual].mean()
    assert found_in(rows[::-1]).rows_to_tag(20).index.equals(asked.index[:20])
    assert (found.tags, "only suspected" in repr(found)) == (None, True)


def test_sixty_tags_come_close_to_the_best_linear_rule(fixed):
    truth, (low, high) = worst_group(fixed), fixed.worst_group_interval
    assert truth > norm.cdf(2**0.5) - 0.05
    assert low < truth < high
    assert fixed.summary.loc["wga", "after"] == pytest.approx(truth, abs=0.05)
    assert fixed.tags.confirmed
    assert fixed.tags.shares["water bird"]["wet"] == pytest.approx(0.95, abs=0.02)
    assert str(fixed).startswith("The 60 tags confirm a shortcut through scene")


def test_the_order_of_the_rows_changes_nothing(tagged, fixed):
    pd.testing.assert_frame_equal(fix(tagged[::-1]).summary, fixed.summary, atol=2e-3)


def test_the_theory_finds_the_simulated_world_and_opens_the_sliders(fixed):
    from shiftlens.app import App
    from shiftlens.app.scenario import Scenario

    theory = fixed.tags.theory
    truth = {"alpha_pos": 0.95, "alpha_neg": 0.95, "beta": 0.5, "m1": 2, "m2": 6}
    assert theory.settings == pytest.approx(truth, rel=0.15)
    assert theory.group_accuracy == pytest.approx(fixed.table["before"].to_numpy(), abs=0.1)
    assert App(**theory.settings).scenario.outcome
    linked = Scenario()
    assert not linked.read_query(dict(pair.split("=") for pair in theory.link.split("?")[1].split("&")))
    assert linked.values(*truth) == theory.settings
    assert theory.link in str(fixed)


def test_a_faint_attribute_widens_the_intervals():
    faint = gaussian(m2=1.5)
    few, every = fix(with_tags(faint, found_in(faint).rows_to_tag(60).index)), fix(faint)
    widths = [(own.table["high"] - own.table["low"]).iloc[1:3].mean() for own in (few, every)]
    assert few.tags.spread
    assert widths[0] > 1.5 * widths[1]


def test_held_out_tags_do_not_flatter_and_nothing_is_done_to_a_model_without_a_shortcut():
    confirmed = 0
    for seed in range(8):
        rows = gaussian(1500, UNTIED, m2=0, seed=seed)
        fixed = fix(with_tags(rows, found_in(rows).rows_to_tag(60).index))
        confirmed += fixed.tags.confirmed
        assert worst_group(fixed, m2=0) > norm.cdf(2**0.5) - 0.03
        if not fixed.tags.spread:
            assert np.isnan(fixed.summary.loc["wga"]).all()
            assert "More tags are unlikely" in str(fixed.tags)
    assert confirmed <= 1


def test_a_clear_attribute_that_does_not_go_with_the_class_is_no_shortcut():
    rows = gaussian(shares=UNTIED)
    fixed = fix(with_tags(rows, found_in(rows).rows_to_tag(60).index))
    assert (fixed.tags.spread, fixed.tags.confirmed, fixed.remedy) == (True, False, "as is")
    assert fixed.summary.loc["wga", "after"] == pytest.approx(worst_group(fixed), abs=0.03)


@pytest.mark.parametrize("renamed", [{}, {"dry": "wet"}])
def test_tags_with_nothing_unusual_confirm_nothing(rows, renamed):
    usual = rows[(rows["bird"] == "water bird") == (rows["scene"] == "wet")]
    fixed = fix(with_tags(rows.replace(renamed), usual.index[:60]))
    assert (fixed.tags.confirmed, fixed.remedy) == (False, "as is")
    assert np.isnan(fixed.summary.loc["wga", "after"])
    assert "More tags may help" in str(fixed.tags)
    assert fixed.evaluate(gaussian(20_000, UNTIED, seed=99)).summary["measured"]["wga"] == worst_group(fixed)


def test_tags_that_were_collected_by_group_do_not_make_rare_groups_seem_common(rows):
    fixed = fix(with_tags(rows, rows.groupby(["bird", "scene"]).head(40).index))
    assert fixed.table["rows"].tolist() == pytest.approx(
        rows.value_counts(["bird", "scene"]).sort_index(), abs=25
    )


def test_many_random_tags_give_the_figures_of_all(rows):
    some, every = fix(with_tags(rows, rows.index[:1200])), fix(rows)
    assert some.table["before"].tolist() == pytest.approx(every.table["before"].tolist(), abs=0.04)


def test_spreading_can_be_refused_and_asked_for(rows):
    assert fix(with_tags(rows, rows.index[:1200]), infer_attributes=False).table["rows"].sum() == 1200
    with pytest.warns(datasets.DataWarning):
        assert fix(with_tags(rows, rows.index[:2000]), infer_attributes=True).table["rows"].sum() == 3000


def test_a_test_split_is_neither_offered_nor_spread_over(rows):
    split = rows.assign(split=np.where(np.arange(len(rows)) % 3, "train", "test"))
    asked = found_in(split).rows_to_tag(60)
    assert set(asked["split"]) == {"train"}
    assert fix(with_tags(split, asked.index)).tags.untagged == 2000 - 60


def saved_as(kind, rows, folder):
    if kind == "npz":
        np.savez(folder / "rows.npz", features=rows[FEATURES].to_numpy(), y=rows["bird"].to_numpy(str))
        return folder / "rows.npz", {}
    rows.drop(columns="scene").to_csv(folder / "rows.csv", index=False)
    return rows.drop(columns="scene") if kind == "frame" else folder / "rows.csv", {"label": "bird"}


def fill(path, scenes):
    read, write = (pd.read_excel, "to_excel") if path.suffix == ".xlsx" else (pd.read_csv, "to_csv")
    sheet = read(path)
    sheet.isetitem(-1, scenes[sheet["row"]].to_numpy())
    getattr(sheet.sample(frac=1, random_state=0), write)(path, index=False)


@pytest.mark.parametrize(("kind", "suffix"), [("frame", ".csv"), ("csv", ".xlsx"), ("npz", ".csv")])
def test_a_sheet_gives_what_a_column_of_tags_does_and_a_second_round_builds_on_it(
    rows, tmp_path, kind, suffix
):
    data, named = saved_as(kind, rows, tmp_path)
    scenes = rows["scene"] if kind == "frame" else rows["scene"].reset_index(drop=True)
    first, second = tmp_path / f"first{suffix}", tmp_path / f"second{suffix}"
    asked = sl.find_shortcut(data, **named).rows_to_tag(40, first).index
    fill(first, scenes)
    by_sheet = sl.fix(data, tag_sheet=first, progress=False, **named)
    by_column = fix(rows.assign(scene=scenes.where(scenes.index.isin(asked)).to_numpy()))
    assert by_sheet.table["rows"].tolist() == pytest.approx(by_column.table["rows"].tolist(), abs=3)

    again = sl.find_shortcut(data, tag_sheet=first, **named)
    assert again.tags.confirmed
    assert again.rows_to_tag(30, second).index.intersection(asked).empty
    fill(second, scenes)
    assert sl.fix(data, tag_sheet=second, progress=False, **named).tags.tagged == 70
    with pytest.raises(sl.InputError, match="exists"):
        again.rows_to_tag(30, first)


def test_a_sheet_of_other_data_or_with_no_tags_is_refused(rows, tmp_path):
    found_in(rows).rows_to_tag(60, sheet := tmp_path / "tags.csv")
    with pytest.raises(sl.InputError, match="holds no tags yet"):
        sl.fix(rows.drop(columns="scene"), label="bird", tag_sheet=sheet)
    fill(sheet, rows["scene"])
    with pytest.raises(sl.InputError, match="60 of the sheet's 60 tags are for rows that the data lacks"):
        sl.fix(gaussian(seed=1).drop(columns="scene"), label="bird", tag_sheet=sheet)


def test_a_folders_sheet_is_refused_for_a_table(rows, tmp_path):
    (sheet := tmp_path / "tags.csv").write_text("file,scene\ngull/1.jpg,water\n")
    with pytest.raises(sl.InputError, match="names files is for a folder of images"):
        sl.fix(rows.drop(columns="scene"), label="bird", tag_sheet=sheet)


def test_a_table_of_some_of_a_folders_images_says_how_many_it_leaves_out(tmp_path):
    folder = datasets.tinted_digits(tmp_path / "digits", each=10)
    paths = sorted(folder.glob("*/*.png"))
    table = pd.DataFrame({"path": map(str, paths), "label": [path.parent.name for path in paths]})
    with pytest.warns(datasets.DataWarning, match="6 images under .*digits are not in the table"):
        datasets.read_data(table[3:17])
    with warnings.catch_warnings(action="error", category=datasets.DataWarning):
        assert len(datasets.read_data(table).y) == 20


def test_a_sheet_outlasts_a_dropped_row_and_a_column_of_notes(rows, tmp_path):
    asked = found_in(rows).rows_to_tag(60, sheet := tmp_path / "tags.csv")
    fill(sheet, rows["scene"])
    pd.read_csv(sheet).assign(notes="blurred").to_csv(sheet, index=False)
    with pytest.warns(datasets.DataWarning, match="1 of the sheet's 60 tags"):
        fixed = sl.fix(rows.drop(asked.index[0]).drop(columns="scene"), label="bird", tag_sheet=sheet)
    assert (fixed.tags.tagged, fixed.tags.attribute) == (59, "attribute")


def test_prose_is_never_taken_for_categories(rows):
    texts = rows[["bird", "scene"]].assign(review=[f"a bird, the {number}th seen" for number in rows.index])
    with pytest.raises(sl.InputError, match="Is review the text"):
        found_in(texts)
    with pytest.raises(sl.InputError, match="set text_column to review"):
        fix(
            with_tags(texts, texts.index[:60]), learner=make_pipeline(TfidfVectorizer(), LogisticRegression())
        )


def test_the_rates_agree_with_the_groups_estimates(fixed):
    after, rates = fixed.table["after"].to_numpy(), fixed.rates["after"]
    assert [*(1 - rates["false_positive_rate"]), *rates["recall"]] == pytest.approx(after)


def test_a_sheet_that_is_saved_beside_the_class_folders_is_read_as_tags(tmp_path):
    photos = datasets.tinted_digits(tmp_path, 300)
    sl.find_shortcut(photos, **PIXELS).rows_to_tag(40, sheet := photos / "tags.csv")
    blank = pd.read_csv(sheet)
    blank.assign(attribute=[tint(photos / file) for file in blank["file"]]).to_csv(sheet, index=False)
    assert sl.fix(photos, **PIXELS).tags.untagged == 560


def test_too_little_data_and_a_known_attribute_are_refused(rows):
    with pytest.raises(sl.InputError, match="100 rows or more"):
        found_in(rows[:50])
    with pytest.raises(sl.InputError, match="has its scene already"):
        sl.find_shortcut(rows, label="bird", attribute="scene")


def test_a_pilot_starts_from_the_same_fix_and_resumes(tagged, fixed, tmp_path):
    arguments = {"label": "bird", "attribute": "scene", "runs": 6, "progress": False, "workers": 1}
    pilot = sl.run_pilot(tagged, tmp_path, **arguments)
    plan = pilot.plan(500)
    assert plan.free["worst_group_accuracy"] == pytest.approx(fixed.summary.loc["wga", "after"])
    assert plan.free["acc_01_low"] == pytest.approx(fixed.table["low"].iloc[1])
    assert pilot.groups["have"].tolist() == fixed.table["rows"].tolist()
    assert str(fixed.tags) in pilot.notes
    assert sl.run_pilot(tagged, tmp_path, **arguments).sweep.finished == 0


def test_a_pilot_that_began_on_the_tagged_rows_goes_on_so(rows, tmp_path):
    arguments = {"label": "bird", "attribute": "scene", "runs": 4, "progress": False, "workers": 1}
    some = with_tags(rows, rows.index[:1000])
    sl.run_pilot(some, tmp_path, infer_attributes=False, **arguments)
    again = sl.run_pilot(some, tmp_path, **arguments)
    assert (again.sweep.finished, again.groups["have"].sum()) == (0, 1000)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return datasets.tinted_digits(tmp_path_factory.mktemp("photos"))


def tint(path):
    red, _, blue = Image.open(path).getpixel((0, 0))
    return "blue" if blue > red else "sand"


@pytest.fixture(scope="module")
def mended(photos):
    return sl.fix(photos, tag_sheet=bundled.DATA / "mnist" / "tags.csv", **PIXELS)


def test_the_bundled_tags_are_true_and_mend_unseen_photos(photos, mended, tmp_path):
    sheet = pd.read_csv(bundled.DATA / "mnist" / "tags.csv")
    assert sheet["background"].tolist() == [tint(photos / file) for file in sheet["file"]]
    new = datasets.tinted_digits(tmp_path, 1500, seed=1)
    predicted = mended.predict(new)
    label = predicted.index.str.split("/").str[0]
    worst = (predicted == label).groupby([label, [tint(new / file) for file in predicted.index]]).mean().min()
    assert mended.summary.loc["wga", "before"] < 0.4 < 0.75 < worst


def test_paths_a_folder_and_pil_images_get_the_same_classes(photos, mended):
    model, paths = pickle.loads(pickle.dumps(mended.model)), sorted(photos.glob("*/*"))[::100]
    expected = model.predict(photos)[[path.relative_to(photos).as_posix() for path in paths]].tolist()
    assert len(set(expected)) == 2
    for given in (paths, list(map(str, paths)), list(map(Image.open, paths)), pd.DataFrame({"path": paths})):
        assert model.predict(given).tolist() == expected
    assert model.predict(Image.open(paths[0])).tolist() == model.predict(paths[0]).tolist() == expected[:1]
    with pytest.raises(sl.InputError, match="path or a PIL image"):
        model.predict([np.zeros((4, 4))])


def test_the_commands_go_from_a_folder_to_a_model(photos, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    small = ["--encoder", "pixels", "--image-size", "12"]
    assert main(["shortcut", str(photos), *small, "--sheet", "tags.csv", "--tags", "40"]) == 0
    assert (tmp_path / "shortcut.html").read_text().count("<img") == 24 + 40
    sheet = pd.read_csv("tags.csv")
    sheet.assign(attribute=[tint(photos / file) for file in sheet["file"]]).to_csv("tags.csv", index=False)
    capsys.readouterr()
    assert main(["fix", str(photos), *small, "--tag-sheet", "tags.csv", "--out", "fixed", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["tags"]["confirmed"]
    assert np.load("fixed/arrays.npz")["classes"].tolist() == ["five", "three"]


def test_the_documented_server_needs_only_the_encoder_and_arrays(tmp_path):
    """A tiny DINOv2 with random weights stands in for the real one."""
    pytest.importorskip("transformers")
    from transformers import BitImageProcessor, Dinov2Config, Dinov2Model, set_seed

    set_seed(0)
    encoder = tmp_path / "encoder"
    tiny = Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, initializer_range=0.1)
    Dinov2Model(tiny).save_pretrained(encoder)
    BitImageProcessor(image_mean=[0.485, 0.456, 0.406], image_std=[0.229, 0.224, 0.225]).save_pretrained(
        encoder
    )
    photos = datasets.tinted_digits(tmp_path / "photos", 150)
    files = sorted(photos.glob("*/*"))
    pd.DataFrame({"file": files, "tint": map(tint, files)}).to_csv(tmp_path / "tags.csv", index=False)
    fixed = sl.fix(photos, tag_sheet=tmp_path / "tags.csv", encoders=str(encoder), progress=False)
    assert (fixed.offsets.by, np.abs(fixed.offsets.table).max() > 0.5) == ("guess", True)
    np.savez(tmp_path / "arrays.npz", **fixed.arrays())

    [server] = blocks(ROOT / "docs" / "shortcuts.md", "py")
    program = [
        "import sys; sys.modules['shiftlens'] = None",
        server.replace("facebook/dinov2-small", str(encoder)).replace("fixed/arrays.npz", "arrays.npz"),
        "print(*(classify(Image.open(path)) for path in sys.argv[1:]))",
    ]
    served = subprocess.check_output(
        [sys.executable, "-c", "\n".join(program), *files], cwd=tmp_path, text=True
    )
    assert served.split() == fixed.predict(files).tolist()
    assert len(set(served.split())) == 2
