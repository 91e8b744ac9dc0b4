"""The app in a live JupyterLab."""

import json
import os
import subprocess
import sys

import nbformat
import numpy as np
import pytest
from benchmarks.browsing import CHROMIUM, PATIENCE, Visitor, brightest, chromium, free_port, paused
from playwright.sync_api import expect

import shiftlens as sl
from shiftlens.app.scenario import Scenario

pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH")]
expect.set_options(timeout=PATIENCE)

APP = """import os, pathlib
from shiftlens.app import App
pathlib.Path("kernel.pid").write_text(str(os.getpid()))
app, seen = App(), []
app.scenario.param.watch(lambda event: seen.append(event.new), "beta")
app"""
BUSY = """import time
while not pathlib.Path("done").exists():
    time.sleep(0.1)"""
SEEN = 'print("The kernel saw", seen)'
PLANNER = """from shiftlens.forecasting.recorded import pilot_runs
App(pilot_runs("mnist"), have=[300, 40, 20, 200])"""


@pytest.fixture
def lab(tmp_path):
    """The address of a notebook whose cells are `APP`, `BUSY`, `SEEN` and `PLANNER`."""
    cells = [nbformat.v4.new_code_cell(code) for code in (APP, BUSY, SEEN, PLANNER)]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), tmp_path / "app.ipynb")
    port = free_port()
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", f"--port={port}"]
    command += ["--ip=127.0.0.1", "--IdentityProvider.token=test", "--LabApp.expose_app_in_browser=True"]
    command += ["--LabApp.news_url=", "--LabApp.extension_manager=readonly"]
    private = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | private, stderr=subprocess.PIPE) as server:
        try:
            assert any(b"is running at" in line for line in server.stderr)
            yield f"http://127.0.0.1:{port}/doc/tree/app.ipynb?token=test"
        finally:
            server.terminate()


def run_cells(page, *numbers):
    """Queue them, as Run All does."""
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
    )
    page.evaluate(
        """numbers => numbers.forEach(number => {
            jupyterapp.shell.currentWidget.content.activeCellIndex = number
            jupyterapp.commands.execute("notebook:run-cell")
        })""",
        numbers,
    )


def test_a_busy_kernel_neither_loses_a_drag_nor_runs_it_backwards_and_the_planner_answers(lab, tmp_path):
    with chromium() as browser:
        visitor = Visitor(browser, "about:blank", height=2400)
        page, frames = visitor.page, []
        page.on("websocket", lambda socket: socket.on("framesent", lambda frame: frames.append(str(frame))))
        page.goto(lab)
        run_cells(page, 0, 1)
        visitor.grab("m1")(1)
        page.mouse.up()
        visitor.press("WGA")
        expect(page.locator(".working")).to_be_in_viewport()
        expect(page.locator(".summary")).to_have_css("opacity", "0.25")
        page.wait_for_timeout(6000)  # Panel sends what it has held back after 5 s
        (tmp_path / "done").touch()
        expect(page.locator("#aa")).to_have_text("100.0%")
        expect(page.locator("#colouring")).to_contain_text("Worst-group")
        expect(page.locator(".summary")).to_have_css("opacity", "1")
        visitor.press("AA")

        visitor.press("Balanced")
        visitor.wait_for_colours(brightest(2.874, 4.323))

        with paused(int((tmp_path / "kernel.pid").read_text())):
            frames.clear()
            visitor.press("Class imbalance")  # whose β of 0.9 comes back only after the drag
            move = visitor.grab("beta")
            for fraction in np.linspace(0.5, 0.1, 40):
                if sum('"entered"' in frame for frame in frames) < 2:  # unanswered, Panel sends one in 5 s
                    move(fraction)
                    page.wait_for_timeout(300)
            move(0)
            page.mouse.up()

        expected = sl.predict(sl.Mix(alpha_pos=0.5, alpha_neg=0.5, beta=0.01), m1=2.874, m2=4.323)
        expect(page.locator("#wga")).to_have_text(f"{expected.worst_group_accuracy:.1%}")
        run_cells(page, 2)
        seen = json.loads(page.get_by_text("The kernel saw [").inner_text().removeprefix("The kernel saw"))
        assert seen == [0.5, 0.9, *sorted(set(seen[2:-1]), reverse=True), 0.01]
        expect(visitor.entry("beta")).to_have_value("0.01")
        assert not any('"shown"' in frame for frame in frames), "the browser echoed Python"

        run_cells(page, 3)
        expect(page.locator("#command")).to_contain_text("--have 300,40,20,200")
        box = page.get_by_label("You have").first
        box.clear()
        box.press_sequentially("125\n")  # all of which are JupyterLab's shortcuts too
        expect(page.locator("#command")).to_contain_text("--have 125,40,20,200")
        page.get_by_role("button", name="Fix weak groups").last.click()
        expect(page.locator("#fixed_wga")).to_be_visible()


def test_a_saved_app_catches_up_with_its_kernel_or_says_that_it_cannot(lab):
    def command(name):
        page.evaluate("async name => void await jupyterapp.commands.execute(name)", name)

    def expect_accuracy(beta):
        expect(visitor.entry("m1")).to_have_value("10.8")
        visitor.type("beta", str(beta))
        accuracy = Scenario(m1=10.8, beta=beta).outcome().worst_group_accuracy
        expect(page.locator("#wga")).to_have_text(f"{accuracy:.1%}")
        visitor.wait_for_colours(brightest(10.8, 0.7138))

    with chromium() as browser:
        visitor = Visitor(browser, lab.replace("/doc/", "/lab/"), height=2400)
        page = visitor.page
        run_cells(page, 0)
        visitor.type("m1", "10.8")
        expect_accuracy(beta=0.01)
        command("docmanager:save")

        page.reload()
        expect_accuracy(beta=0.5)

        command("docmanager:save")
        command("application:close")
        expect(page.locator("#wga")).to_have_count(0)
        page.evaluate("void jupyterapp.commands.execute('docmanager:open', {path: 'app.ipynb'})")
        expect_accuracy(beta=0.99)

        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session.kernel.restart()")
        visitor.type("beta", "0.3")
        expect(page.get_by_role("status").filter(has_text="run this cell again")).to_be_visible()
        expect(page.locator(".summary")).to_have_css("opacity", "0.25")
