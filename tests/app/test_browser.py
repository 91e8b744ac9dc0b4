"""The app as a visitor meets it. A page is costly without a GPU, so these tests share one."""

import json
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import pandas as pd
import panel.models.plotly  # noqa: F401  (so that a pulled session can be read)
import pytest
from benchmarks.browsing import CHROMIUM, PATIENCE, Visitor, brightest, chromium, paused, served
from bokeh.client import pull_session
from bokeh.models import ImportedStyleSheet
from playwright.sync_api import expect
from sklearn.naive_bayes import GaussianNB

import shiftlens as sl
import shiftlens.app
from shiftlens import bundled
from shiftlens.app.scenario import FURTHER_SETTINGS, Scenario
from shiftlens.app.tradeoff import TradeOff, assessed_in
from shiftlens.cli import main
from shiftlens.forecasting.recorded import SETTINGS, pilot_runs
from shiftlens.separability.agreement import recorded_grid
from shiftlens.table import COUNTS, groups_of, name_columns
from shiftlens.views.simplex import EYE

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
# As now and then in Panel, the server's answers stay unsent until a later question pushes them out.
STALL = """() => {
    const { send } = WebSocket.prototype
    let receive, lastSent
    const held = []
    WebSocket.prototype.send = function (message) {
        if (!receive) [receive, this.onmessage] = [this.onmessage, (event) => held.push(event)]
        else if (performance.now() - lastSent > 500) {
            [WebSocket.prototype.send, this.onmessage] = [send, receive]
            held.forEach(receive)
        }
        lastSent = performance.now()
        send.call(this, message)
    }
}"""
SLOW_GRID = """import os, time
from shiftlens.separability import agreement

def read_runs(path, read=agreement.read_runs):
    while not os.path.exists({ready!r}):
        time.sleep(0.1)
    return read(path)

agreement.read_runs = read_runs"""
HERE = Path(__file__).parent
PRESSES = {
    "enter": lambda button: button.press("Enter"),
    "space": lambda button: button.press("Space"),
    "edge": lambda button: button.click(position={"x": 2, "y": 2}),
}


@pytest.fixture(scope="module")
def site():
    with served() as (server, address, log), chromium() as browser:
        yield browser, address, log, server.pid


@pytest.fixture(scope="module")
def spare():
    """The visitor of the last test, unless that failed and may have left its page in any state."""
    return []


@pytest.fixture
def visitor(site, spare, request):
    """The shared page, at the preset with m₁ = 2.874 and m₂ = 4.323."""
    failures = request.session.testsfailed
    logged = site[2].read_text() if failures else ""
    regular = spare.pop() if spare else Visitor(*site[:2])
    request.addfinalizer(lambda: spare or regular.page.close())
    regular.press("Explore a mix")
    regular.press("Spurious correlation")
    expect(regular.page.locator("#aa")).to_have_text("92.5%")
    yield regular
    assert regular.faults == []
    assert site[2].read_text() == logged
    if request.session.testsfailed == failures:
        spare.append(regular)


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

    visitor.press("Reset the view")
    visitor.page.wait_for_function(
        "([plot, x]) => Math.abs(plot._fullLayout.scene._scene.getCamera().eye.x - x) < 0.01",
        arg=[visitor.simplex, EYE[0]],
    )
    assert list(visitor.camera().values()) == pytest.approx(EYE, abs=0.02)


def test_every_stop_of_every_slider_is_a_new_value_that_the_box_accepts(visitor):
    walk = """range => Array.from({length: +range.max + 1}, (_, stop) => {
        range.value = stop
        range.dispatchEvent(new Event("input"))
        return range.ariaValueText
    })"""
    for theory, label in (("attribute", "2nd attribute"), ("sample", "Sample size")):
        visitor.press(label)
        for name in ("beta", "alpha_pos", "alpha_neg", "m1", "m2", *FURTHER_SETTINGS[theory]):
            texts, scenario = visitor.handle(name).evaluate(walk), Scenario(theory=theory)
            assert len(set(texts)) == len(texts) > 90
            for text in texts:
                scenario.enter(name, text)
                assert 0 <= scenario.outcome().worst_group_accuracy <= 1

    visitor.press("Spurious correlation")
    visitor.type("n", "1000")
    visitor.type("d", "100")
    expect(visitor.page).to_have_url(re.compile("n=1000&d=100&"))
    visitor.handle("d").press("ArrowLeft")
    expect(visitor.entry("d")).to_have_value("96")
    expected = Scenario(preset="Spurious correlation", theory="sample", d=96).outcome()
    expect(visitor.page).to_have_url(re.compile("d=96&"))
    expect(visitor.page.locator("#wga")).to_have_text(f"{expected.worst_group_accuracy:.1%}")
    expect(visitor.page.get_by_role("alert")).to_have_count(0)
    visitor.press("Unlimited data")


def test_a_busy_server_fades_the_results_and_its_late_answer_spares_what_is_being_typed(site, visitor):
    page = visitor.page
    with paused(site[3]):
        visitor.type("m1", "50")
        visitor.entry("m1").fill("1.2")
        expect(page.locator(".working")).to_be_in_viewport()
        expect(page.locator(".summary")).to_have_css("opacity", "0.25")
    expect(page.locator("#aa")).to_have_text("100.0%")
    expect(page.locator(".summary")).to_have_css("opacity", "1")
    expect(visitor.entry("m1")).to_have_value("1.2")
    visitor.entry("m1").press("Enter")


def test_arrow_keys_step_from_a_typed_number_that_a_busy_server_has_yet_to_read(site, visitor):
    with paused(site[3]):
        visitor.type("beta", "0,2")
        for _ in range(3):
            visitor.handle("beta").press("ArrowLeft")
    expect(visitor.entry("beta")).to_have_value("0.17")
    expect(visitor.page).to_have_url(re.compile(r"beta=0\.17&"))


def test_a_preset_keeps_the_keyboards_focus(visitor):
    preset = visitor.page.get_by_role("button", name="CelebA")
    preset.press("Enter")
    expect(preset).to_have_attribute("aria-pressed", "true")
    expect(preset).to_be_focused()


def test_chosen_buttons_say_so(visitor):
    def pressed():
        return visitor.page.get_by_role("button", pressed=True)

    visitor.wait_for_colours(brightest(2.874, 4.323))
    usual = ["Unlimited data", "AA", "Whole", "Theory"]
    expect(pressed()).to_have_text(["Explore a mix", "Spurious correlation", *usual])
    visitor.type("m1", "2")
    expect(pressed()).to_have_text(["Explore a mix", *usual])


def test_a_finger_moves_a_slider_only_sideways_or_by_a_tap(site):
    phone = Visitor(*site[:2], "?beta=0.5", width=390)
    phone.wait_for_colours(brightest(1.49, 0.7138))

    def swipe(across, up):
        phone.page.evaluate("scrollTo(0, 0)")
        track = phone.handle("beta").bounding_box()
        x, y = track["x"] + 0.2 * track["width"], track["y"] + track["height"] / 2
        phone.swipe([(x + across * step, y - up * step) for step in range(8 if across or up else 1)])

    swipe(across=2, up=25)
    phone.page.wait_for_function("scrollY > 50")
    expect(phone.entry("beta")).to_have_value("0.5")
    assert phone.handle("beta").input_value() == "49"
    phone.page.wait_for_timeout(1500)  # until the page stops gliding
    swipe(across=40, up=1)
    expect(phone.page).to_have_url(re.compile(r"beta=0\.99&"))
    swipe(across=0, up=0)
    expect(phone.page).to_have_url(re.compile(r"beta=0\.1[789]&"))
    phone.page.close()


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


def test_a_drag_outlasts_leaving_a_preset_and_the_slow_figures_catching_up(visitor):
    move = visitor.grab("m1")
    for fraction, m1 in ((1, 50), (0, 0.01)):
        move(fraction)
        expect(visitor.page.locator("#colouring")).to_contain_text(f"m₁ = {m1} and")
    visitor.page.mouse.up()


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


def test_the_theorys_solid_is_faded_for_as_long_as_the_recorded_grid_takes(site, tmp_path):
    with served(prelude=SLOW_GRID.format(ready=str(tmp_path / "ready"))) as (_, address, _):
        visitor = Visitor(site[0], address)
        figures, caption = (visitor.page.locator(part) for part in (".slow", "#colouring"))
        visitor.press("Measured on MNIST")
        expect(figures).to_have_css("opacity", "0.25")
        expect(caption).to_contain_text("by the theory")

        visitor.press("Balanced")  # the read-outs do not wait
        expect(visitor.page.locator("#aa")).to_have_text("95.5%")
        expect(visitor.page.locator(".summary")).to_have_css("opacity", "1")
        expect(figures).to_have_css("opacity", "0.25")

        (tmp_path / "ready").touch()
        expect(figures).to_have_css("opacity", "1")
        assert "trained on MNIST" in caption.inner_text()
        visitor.page.close()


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

    query = "?" + visitor.page.url.split("?")[1] + "&n=nan&metric=<img src=x>&page=zzz"
    other = Visitor(*site[:2], query, width=320)
    expect(other.page.locator("#aa")).to_have_text(accuracy)
    other.wait_for_colours(brightest(1.25, 4.323))
    expect(other.page.get_by_role("alert")).to_contain_text(["got 'nan'", "got '<img src=x>'", "got 'zzz'"])
    assert other.page.evaluate("document.documentElement.scrollWidth") <= 320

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
    if plan.spend:
        expect(visitor.page.locator("#paid")).to_have_text(f"{100 * plan.paid_gain:+.1f} points")
    expect(visitor.page.locator(".working")).to_have_count(0)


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


def test_an_answer_that_the_server_leaves_unsent_still_arrives(planner):
    planner.page.evaluate(STALL)
    planner.enter("Budget", "400")
    planner.enter("Budget", "lots")
    expect(planner.page.locator(".advice")).to_contain_text("got 'lots'")
    expect(planner.page.locator(".working")).to_have_count(0)


def test_a_late_answer_spares_a_cell_that_is_being_typed(site, planner):
    cell = planner.page.get_by_label(f"Cost of one, {NAMES[1]}")
    with paused(site[3]):
        planner.enter(f"Cost of one, {NAMES[1]}", "2")
        cell.fill("3")
    expect_plan(planner, mnist().plan(HAVE, budget=500, cost=[1, 2, 1, 1]))
    expect(cell).to_have_value("3")
    expect(cell).to_be_focused()


def test_typed_numbers_stay_with_the_groups_that_they_were_typed_for(planner):
    page, bears = planner.page, HERE / "bears_and_beetles.csv"
    planner.enter(f"Cost of one, {NAMES[0]}", "9")
    planner.press("Upload")
    upload(planner, bears.name, bears.read_bytes())
    own = max(sl.read_runs(bears)[list(COUNTS)].to_numpy(), key=sum)
    expect(page.locator("#command")).to_contain_text(f"--have {','.join(map(str, own))} --budget")

    planner.enter("Cost of one, Käfer / draußen", "7")
    planner.press("Choose")
    expect(page.locator("#command")).to_contain_text("--have 300,40,20,200 --cost 9,1,1,1")
    planner.press("Upload")
    expect(page.locator("#command")).to_contain_text("--cost 1,1,7,1")
    expect(page.get_by_label("Cost of one, Käfer / draußen")).to_have_value("7")


def test_each_dataset_of_a_file_is_offered_with_its_own_groups(planner):
    planner.press("Upload")
    upload(planner, "two.csv", (HERE / "two_datasets.csv").read_bytes())
    rows, menu = pd.read_csv(HERE / "two_datasets.csv"), planner.page.get_by_label("Experiment")
    for index, (dataset, own) in enumerate(rows.groupby("dataset", sort=False)):
        menu.select_option(index=index)
        expect(planner.page.locator(".calibration")).to_contain_text(f"dataset {dataset}")
        names = (own.label + " / " + own.attribute).unique()
        expect(planner.page.locator(".sheet tbody th")).to_have_text(sorted(names))
    planner.press("Choose")
    expect(menu).to_be_hidden()
    planner.press("Upload")
    expect(menu).to_have_value(re.compile("^2"))


def test_an_upload_gets_the_librarys_plan_and_its_text_stays_text(planner):
    groups = sl.Groups(("<b>cat</b>", "=dog"), ("in", "out"))
    runs = pilot_runs("mnist")[:12].assign(**name_columns(groups))
    name = "=1+1 <img src=x>.csv"
    planner.press("Upload")
    upload(planner, name, runs.to_csv(index=False, sep=";", decimal=",").encode("utf-8-sig"))
    planner.page.get_by_label("Cost of one, <b>cat</b> / out").evaluate(PASTE, "4\t30\r\n2,5\t\r\n")
    largest = max(runs[list(COUNTS)].to_numpy(), key=sum)
    expected = sl.calibrate(runs).plan(
        largest, budget=500, cost=[1, 4, 2.5, 1], available=[None, 30, None, None]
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

    phone.enter("Budget", "lots")
    expect(page.get_by_role("alert").filter(has_text="lots")).to_be_in_viewport(ratio=1)
    phone.enter("Budget", "300")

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


def test_the_fix_page_never_offers_to_make_the_worst_group_worse(visitor):
    tile = visitor.page.locator(".tile.fixed_wga")
    visitor.press("Fix weak groups")
    visitor.press("True attribute")
    expect(visitor.page.get_by_text("New rows must have the attribute")).to_be_visible()
    at_first = tile.inner_text()
    visitor.handle("balance").press("End")
    expect(tile).not_to_have_text(at_first, use_inner_text=True)
    after, before = map(float, re.findall(r"([0-9.]+)%", tile.inner_text()))
    assert after >= before


def test_the_app_plans_and_fixes_a_pilot_and_hides_its_results_once_it_is_stopped(site, tmp_path):
    rows = pd.read_csv(bundled.DATA / "adult" / "adult.csv.xz", nrows=3000)
    rows.loc[:9, "sex"] = None  # for a note
    ours = {"label": "income", "attribute": "sex", "feature_columns": ["age", "education_num"]}
    pilot = sl.run_pilot(rows, tmp_path, learner=GaussianNB(), runs=6, workers=1, **ours)
    with served(str(tmp_path)) as (server, address, log):
        visitor = Visitor(site[0], address)
        page = visitor.page
        expect_plan(visitor, pilot.plan(budget=500))
        expect(page.get_by_text(pilot.notes[0])).to_be_visible()

        visitor.press("Upload")
        expect(page.locator("#recommendation")).to_have_count(0)
        upload(visitor, "runs.csv", (tmp_path / "runs.csv").read_bytes())
        expect_plan(visitor, pilot.plan(budget=500))
        expect(page.get_by_text(pilot.notes[0])).to_be_visible()

        visitor.press("Fix weak groups")
        fixed = sl.fix(rows, learner=GaussianNB(), **ours)
        expect(page.locator("#fixed_wga")).to_have_text(f"{fixed.summary.loc['wga', 'after']:.1%}")
        visitor.press("True attribute")
        trade_off = TradeOff(assessed_in(tmp_path)[0], "attribute")
        expect(page.get_by_text("New rows must have the attribute")).to_be_visible()
        move = visitor.grab("balance")
        for balance in (1, 0.5):  # with the handle still held
            move(balance)
            fix = trade_off.at(balance)
            expect(page.locator("#fixed_wga")).to_have_text(f"{fix.figures['wga']:.1%}")
            for group, accuracy in enumerate(fix.measured.accuracy):
                expect(page.locator(f"#after_{group}")).to_have_text(f"{accuracy:.1%}")
        page.mouse.up()
        offsets = sl.Offsets.load(visitor.download("Download the offsets"))
        assert offsets.record() == trade_off.offsets(0.5).record()
        page.reload()
        expect(page.locator("#fixed_wga")).to_have_text(f"{fix.figures['wga']:.1%}")
        assert (visitor.faults, log.read_text()) == ([], "")

        server.terminate()
        expect(page.get_by_text("The connection to shiftlens is lost")).to_be_in_viewport()
        expect(page.locator("#fixed_wga")).to_be_hidden()
        expect(visitor.entry("balance")).to_be_visible()
    page.close()
