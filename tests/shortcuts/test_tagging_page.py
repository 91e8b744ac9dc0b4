"""A person's way through the page of a suspected shortcut, in Chromium."""

import numpy as np
import pandas as pd
import pytest
from benchmarks.browsing import CHROMIUM, chromium
from PIL import Image

import shiftlens as sl
from shiftlens import datasets

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def opened(browser, path):
    page = browser.new_context(offline=True, viewport={"width": 360, "height": 700}).new_page()
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(error))
    page.on("request", lambda own: own.url.startswith(("file:", "data:", "blob:")) or page.faults.append(own))
    page.goto(path.as_uri())
    return page


def name(page, *values):
    for box, value in zip(page.locator("#values input").all(), values, strict=True):
        box.fill(value)
        box.press("Enter")


def save(page, path):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path)
    return path


def test_tags_by_key_and_click_survive_a_reload_and_mend_the_model(browser, tmp_path):
    photos, pixels = (
        datasets.tinted_digits(tmp_path / "photos", 400),
        {"encoders": "pixels", "image_size": 12},
    )
    sl.find_shortcut(photos, **pixels).to_html(tmp_path / "page.html", 30)
    page = opened(browser, tmp_path / "page.html")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.fill("#name", "tint")
    name(page, "blue", "NA")
    assert "no tag" in page.inner_text("#problem")
    name(page, "blue", '=sand, "warm"')
    truth = {}
    for number in range(30):
        if number == 11:
            page.reload()
        file = page.get_attribute("#examples img:visible", "alt")
        red, _, blue = Image.open(photos / file).getpixel((0, 0))
        value = int(red > blue)
        truth[file] = ["blue", '\'=sand, "warm"'][value]
        if number == 5:
            page.keyboard.press("ArrowRight")
            truth[file] = ""
        elif number % 2:
            page.locator("#choices button").nth(value).click()
        else:  # a slip, and its correction
            for key in (str(2 - value), "ArrowLeft", str(value + 1)):
                page.keyboard.press(key)
    sheet = save(page, tmp_path / "tags.csv")
    assert pd.read_csv(sheet, index_col="file")["tint"].fillna("").to_dict() == truth
    fixed = sl.fix(photos, tag_sheet=sheet, progress=False, **pixels)
    assert (fixed.tags.confirmed, fixed.tags.tagged, fixed.tags.attribute) == (True, 29, "tint")
    assert set(fixed.table["attribute"]) == {"blue", '=sand, "warm"'}

    sl.find_shortcut(photos, tag_sheet=sheet, **pixels).to_html(tmp_path / "page.html", 5)
    page.reload()
    assert page.inner_text("#progress") == "Example 1 of 5; 0 tagged."
    page.keyboard.press("1")
    assert pd.read_csv(save(page, tmp_path / "more.csv"))["tint"].count() == 30
    assert not page.faults


def test_users_text_stays_text(browser, tmp_path):
    hostile = "</script><img src=x onerror=alert(1)> =1+1"
    x = np.random.default_rng(0).normal(size=(200, 3))
    rows = (
        pd.DataFrame(x).add_prefix("x").assign(label=np.where(x[:, 0] > x[:, 1], hostile, "b"), note=hostile)
    )
    columns = {"feature_columns": ["x0", "x1", "x2"]}
    sl.find_shortcut(rows, **columns).to_html(tmp_path / "page.html")
    page = opened(browser, tmp_path / "page.html")
    assert (page.locator("img").count(), hostile in page.inner_text("#examples")) == (0, True)
    name(page, "one", "two")
    page.keyboard.press("2")
    assert sl.find_shortcut(rows, tag_sheet=save(page, tmp_path / "tags.csv"), **columns).tags.tagged == 1
    assert not page.faults
