"""The app as a visitor meets it. A page is costly without a GPU, so these tests share one."""

import json
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pandas as pd
import panel.models.plotly  # noqa: F401  (so that a pulled session can be read)
import pytest
from benchmarks.browsing import CHROMIUM, PATIENCE, Visitor, brightest, chromium, served
from bokeh.client import pull_session
from bokeh.models import ImportedStyleSheet
from playwright.sync_api import expect

import shiftlens as sl
import shiftlens.app
from shiftlens.cli import main
from shiftlens.forecasting.recorded import SETTINGS, pilot_runs
from shiftlens.pilot import folder
from shiftlens.separability.agreement import recorded_grid
from shiftlens.table import groups_of, name_columns, write_runs

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::shiftlens.ForecastWarning"),
    pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH"),
]
expect.set_options(timeout=PATIENCE)

HAVE, NAMES = [300, 40, 20, 200], groups_of(pilot_runs("mnist")).names
PASTE = """(box, text) => {
    const clipboardData = new DataTransfer()
    clipboardData.setData("text/plain", text)
    box.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true}))
}"""
PRESSES = {
    "enter": lambda button: button.press("Enter"),
    "space": lambda button: button.press("Space"),
    "edge": lambda button: button.click(position={"x": 2, "y": 2}),
}


@pytest.fixture(scope="module")
def site():
    with served() as (_, address, log), chromium() as browser:
        yield browser, address, log


@pytest.fixture(scope="module")
def regular(site):
    return Visitor(*site[:2])


@pytest.fixture
def visitor(site, regular):
    """The shared page, at the preset with m₁ = 2.874 and m₂ = 4.323."""
    regular.press("Explore a mix")
    regular.press("Spurious correlation")
    expect(regular.page.locator("#aa")).to_have_text("92.5%")
    yield regular
    assert regular.faults == []
    assert site[2].read_text() == ""


def test_the_first_screen_follows_a_slider_that_is_still_held(visitor):
    page = visitor.page
    page.evaluate("scrollTo(0, 0)")
    expect(page.get_by_text("This theory assumes unlimited data")).to_be_in_viewport(ratio=1)
    expect(page.locator("#published")).to_be_in_viewport(ratio=1)
    before = page.locator(".boundary").screenshot()

    visitor.grab("beta")(1)
    expected = sl.predict(sl.Mix(alpha_pos=0.9, alpha_neg=0.9, beta=0.99), m1=2.874, m2=4.323)
    expect(page.locator("#aa")).to_have_text(f"{expected.adjusted_accuracy:.1%}")
    expect(page.locator("#wga")).to_have_text(f"{expected.worst_group_accuracy:.1%}")
    for group, accuracy in zip(sl.GROUPS, expected.group_accuracy, strict=True):
        expect(page.locator(f"#acc_{group}")).to_have_text(f"{accuracy:.1%}")
    expect(page.locator(".tile.aa")).to_contain_text(
        f"{95.5 - 100 * expected.adjusted_accuracy:.1f} points below"
    )
    expect(page.locator("#class_imbalance")).to_contain_text("99.0% are class 1")
    expect(visitor.entry("beta")).to_have_value("0.99")
    assert page.locator(".boundary").screenshot() != before
    page.mouse.up()


def test_typing_dragging_and_presets_recolour_the_simplex_and_leave_the_camera(visitor):
    visitor.wait_for_colours(brightest(2.874, 4.323))
    turned = visitor.rotate()

    visitor.type("m1", "0.5")
    visitor.wait_for_colours(brightest(0.5, 4.323))
    visitor.grab("m1")(1)
    visitor.page.mouse.up()
    visitor.wait_for_colours(brightest(50, 4.323))
    visitor.press("Waterbirds")
    visitor.wait_for_colours(brightest(1.49, 0.7138))
    expect(visitor.page.locator("#published")).to_contain_text("published AA 82.2%, WGA 59.8%")
    assert visitor.camera() == pytest.approx(turned, abs=0.02)


@pytest.mark.parametrize("touch", [False, True])
def test_the_camera_outlasts_a_change_of_metric(visitor, touch):
    visitor.wait_for_colours(brightest(2.874, 4.323))
    turned = visitor.rotate(touch)
    for metric, lowest in (("WGA", 0), ("AA", 0.5)):
        visitor.press(metric)
        visitor.page.wait_for_function(
            "([plot, lowest]) => plot._fullData[0].cmin === lowest", arg=[visitor.simplex, lowest]
        )
    assert visitor.camera() == pytest.approx(turned, abs=0.02)


def test_a_handle_has_a_name_and_speaks_its_value(visitor):
    visitor.type("m2", "100")
    handle = visitor.page.get_by_role("slider", name="m₂ How clear the attribute is")
    expect(handle).to_have_attribute("aria-valuetext", "100")
    handle.press("End")
    expect(handle).to_have_attribute("aria-valuetext", "1000")
    expect(visitor.page.locator("#colouring")).to_contain_text("m₂ = 1000.")


def test_a_preset_replaces_a_refused_number_that_it_would_not_have_changed(visitor):
    visitor.type("m1", "99")
    expect(visitor.page.get_by_role("alert")).to_contain_text("The results are still for 2.874.")
    visitor.press("Spurious correlation")
    expect(visitor.entry("m1")).to_have_value("2.874")
    expect(visitor.page.get_by_role("alert")).to_have_count(0)


def test_one_drag_is_one_step_of_the_history(visitor):
    page = visitor.page
    visitor.type("beta", "0.45")
    expect(page).to_have_url(re.compile(r"beta=0\.45&"))
    move = visitor.grab("beta")
    for fraction, beta in ((0, "0.01"), (0.5, "0.5"), (1, "0.99")):
        move(fraction)
        expect(page).to_have_url(re.compile(f"beta={beta}&"))
    page.mouse.up()
    assert "beta=0.45&" in page.evaluate("navigation.entries().at(-2).url")


def test_the_recorded_grid_colours_the_simplex(visitor):
    measured = recorded_grid().on_grid("adjusted_accuracy", 50)[::2, ::2, :25:2]
    measured[1:-1, 1:-1, 1:-1] = 0
    visitor.press("Cut open")
    visitor.press("Measured on MNIST")
    visitor.wait_for_colours(measured.max())
    visitor.press("Theory")
    visitor.press("Whole")


@pytest.mark.parametrize("press", PRESSES.values(), ids=PRESSES)
def test_a_bad_number_is_explained_and_the_export_holds_the_good_ones(visitor, press):
    visitor.type("alpha_pos", "1.5")
    expect(visitor.page.get_by_role("alert")).to_contain_text("must be from 0 to 1; got 1.5.")
    visitor.type("alpha_pos", "0.123")
    expect(visitor.page.get_by_role("alert")).to_have_count(0)
    row = pd.read_csv(visitor.download("Download these numbers", press)).iloc[0]
    expected = sl.predict(sl.Mix(alpha_pos=0.123, alpha_neg=0.9, beta=0.5), m1=2.874, m2=4.323)
    assert (row.alpha_pos, row.m2) == (0.123, 4.323)
    assert [row[f"acc_{group}"] for group in sl.GROUPS] == pytest.approx(expected.group_accuracy)


def test_a_link_carries_the_settings_to_a_phone_and_visitors_stay_apart(site, visitor):
    visitor.type("m1", "1.25")
    expect(visitor.page).to_have_url(re.compile(r"m1=1\.25&"))
    accuracy = visitor.page.locator("#aa").inner_text()

    query = "?" + visitor.page.url.split("?")[1] + "&n=nan&metric=<img src=x>"
    other = Visitor(*site[:2], query, width=390)
    expect(other.page.locator("#aa")).to_have_text(accuracy)
    other.wait_for_colours(brightest(1.25, 4.323))
    expect(other.page.get_by_role("alert")).to_contain_text(["got 'nan'", "got '<img src=x>'"])
    assert other.page.evaluate("document.documentElement.scrollWidth") <= 390

    other.press("Waterbirds")
    expect(other.page.locator("#aa")).to_have_text("82.2%")
    other.page.close()
    assert other.faults == []
    visitor.type("m2", "0")
    expect(visitor.page).to_have_url(re.compile(r"m1=1\.25&m2=0\.0&"))


def test_a_session_made_without_its_html_needs_no_internet_either(site):
    def stylesheets():
        with pull_session(url=site[1], arguments={"page": "plan"}) as session:
            return [model.url for model in session.document.models if isinstance(model, ImportedStyleSheet)]

    with ThreadPoolExecutor() as thread:  # Playwright holds this thread's event loop
        sheets = thread.submit(stylesheets).result()
    assert sheets
    assert [url for url in sheets if "//" in url] == []


@pytest.fixture
def planner(visitor):
    """The shared page, on the MNIST example with a budget of 500."""
    visitor.press("Plan what to collect")
    visitor.press("Choose")
    visitor.page.get_by_label("Runs", exact=True).select_option(label=SETTINGS["mnist"].title)
    visitor.enter("Budget", "500")
    for group, count in zip(NAMES, HAVE, strict=True):
        visitor.enter(f"You have, {group}", str(count))
        visitor.enter(f"Cost of one, {group}", "1")
    visitor.press("Spend a budget")
    expect_plan(visitor, mnist().plan(HAVE, budget=500))
    return visitor


@cache
def mnist():
    return sl.calibrate(pilot_runs("mnist"))


def expect_plan(visitor, plan):
    expect(visitor.page.locator("#recommendation")).to_have_text(str(plan))
    expect(visitor.page.get_by_role("status")).to_have_count(0)


def upload(visitor, name, content):
    file = {"name": name, "mimeType": "text/csv", "buffer": content}
    visitor.page.locator(".upload input").set_input_files(file)


@pytest.mark.parametrize("press", [lambda button: button.click(), *PRESSES.values()], ids=["click", *PRESSES])
def test_the_download_is_for_a_budget_that_was_typed_without_enter(planner, press):
    planner.page.get_by_label("Budget").fill("123")
    row = pd.read_csv(planner.download("Download this plan", press)).set_index("strategy").loc["plan"]
    assert row.filter(like="add_").tolist() == mnist().plan(HAVE, budget=123).add.tolist()


def test_the_form_reads_numbers_as_tables_and_the_command_line_do(planner):
    planner.enter(f"You have, {NAMES[0]}", "1.400")
    planner.enter(f"You have, {NAMES[3]}", "2,000")
    planner.enter(f"Cost of one, {NAMES[1]}", "0,5")
    planner.press("Reach a target")
    planner.enter("Target accuracy", "0.8")
    expect_plan(planner, mnist().plan([1400, *HAVE[1:3], 2000], cost=[1, 0.5, 1, 1], target=0.8))
    planner.press("Spend a budget")


def test_a_bad_number_or_file_takes_the_old_answer_away(planner):
    page = planner.page
    expect(page.locator(".fit")).to_be_visible()
    planner.enter("Budget", "lots")
    expect(page.locator(".advice")).to_have_text(
        "“Budget, in the units of the costs” must be a number; got 'lots'."
    )
    expect(page.locator(".plan")).to_have_count(0)
    expect(page.get_by_role("button", name="Download this plan")).to_be_hidden()

    planner.enter("Budget", "500")
    expect(page.locator(".chart")).to_be_visible()
    planner.press("Upload")
    upload(planner, "huge.csv", b"0" * 25_000_000)
    assert "5 MB" in page.locator(".upload input").evaluate("picker => picker.validationMessage")
    upload(planner, "bad.csv", pilot_runs("mnist").assign(acc_10="<b>high</b>").to_csv(index=False).encode())
    expect(page.get_by_role("alert").filter(has_text="<b>high</b>")).to_be_visible()
    expect(page.locator(".plan")).to_have_count(0)
    expect(page.locator(".fit")).to_be_hidden()


def test_an_upload_gets_the_librarys_plan_and_its_text_stays_text(planner):
    groups = sl.Groups(("<b>cat</b>", "=dog"), ("in", "out"))
    runs = pilot_runs("mnist")[:12].assign(**name_columns(groups))
    name = "=1+1 <img src=x>.csv"
    planner.press("Upload")
    upload(planner, name, runs.to_csv(index=False, sep=";", decimal=",").encode("utf-8-sig"))
    planner.page.get_by_label("Cost of one, <b>cat</b> / out").evaluate(PASTE, "4\t30\r\n2,5\t\r\n")
    expected = sl.calibrate(runs).plan(
        HAVE, budget=500, cost=[1, 4, 2.5, 1], available=[None, 30, None, None]
    )
    expect_plan(planner, expected)
    expect(planner.page.locator(".calibration")).to_contain_text(name)
    assert set(pd.read_csv(planner.download("Download this plan")).runs) == {"'" + name}
    assert planner.download("Download the report").read_text("utf-8") == expected.to_html()
    planner.enter("Available, <b>cat</b> / out", "")


def test_a_link_a_reload_and_back_keep_28_groups_on_a_phone(site, capsys, monkeypatch, tmp_path):
    phone = Visitor(*site[:2], "?page=plan&runs=pacs_weighted&budget=300", width=390)
    page = phone.page
    phone.enter("Cost of one, dog / sketch", "7")
    expect(page.locator("#command")).to_contain_text(",7,")
    sentence, command = (page.locator(part).text_content() for part in ("#recommendation", "#command"))
    expect(page.locator(".heat td[style]")).to_have_count(2 * 28)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    monkeypatch.chdir(tmp_path)
    shutil.copy(phone.download("Download these runs"), "pacs_weighted_runs.csv")
    assert main([*shlex.split(command)[1:], "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["summary"] == sentence

    phone.press("Upload")
    expect(page).to_have_url(re.compile("runs=upload"))
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("Upload it again")
    page.go_back()
    expect(page.locator("#recommendation")).to_have_text(sentence)
    expect(page.get_by_label("Cost of one, dog / sketch")).to_have_value("7")
    page.close()
    assert phone.faults == []


def test_the_app_opens_on_a_pilot_and_hides_its_results_once_it_is_stopped(site, tmp_path):
    write_runs(pilot_runs("mnist"), tmp_path / "runs.csv")
    folder.write(tmp_path / folder.STATE, {"have": HAVE, "notes": ["A note of the pilot's."]})
    with served(str(tmp_path)) as (server, address, _):
        visitor = Visitor(site[0], address)
        page = visitor.page
        expect_plan(visitor, mnist().plan(HAVE, budget=500))
        expect(page.get_by_text("A note of the pilot's.")).to_be_visible()
        server.terminate()
        expect(page.get_by_text("The connection to shiftlens is lost")).to_be_in_viewport()
        expect(page.locator("#recommendation")).to_be_hidden()
        expect(page.get_by_label(f"You have, {NAMES[0]}")).to_be_visible()
    page.close()
