"""A real server and a real Chromium, for the app's tests and benchmarks."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

import shiftlens as sl

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE = 120_000  # ms. Without a GPU, and beside other work, the 3D view is slow to start
_HANDLE = 18  # px
_FLAGS = ["--enable-unsafe-swiftshader", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def served(*arguments, prelude=""):
    """`shiftlens app` where torch cannot be imported. Yields its process, its address and its error log.

    Its process first runs the code `prelude`.
    """
    port = free_port()
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        Path(folder, "torch.py").write_text("raise ModuleNotFoundError('no torch here', name='torch')")
        if prelude:
            Path(folder, "sitecustomize.py").write_text(prelude)
        with subprocess.Popen(
            [Path(sys.executable).with_name("shiftlens"), "app", "--port", str(port), *arguments],
            env={**os.environ, "PYTHONPATH": os.pathsep.join([folder, str(Path(sl.__file__).parents[1])])},
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as process:
            try:
                assert f":{port}/" in process.stdout.readline(), Path(log.name).read_text()
                yield process, f"http://127.0.0.1:{port}/", Path(log.name)
            finally:
                process.terminate()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)


@contextmanager
def paused(pid):
    """A server or a kernel that is too busy to answer."""
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def brightest(m1, m2):
    """The highest AA on the outside of the simplex."""
    accuracy = sl.landscape(m1=m1, m2=m2).adjusted_accuracy[::2, ::2, ::2]
    accuracy[1:-1, 1:-1, 1:-1] = 0
    return accuracy.max()


class Visitor:
    """One browser session. `faults` collects script errors, failed requests and requests to other hosts."""

    def __init__(self, browser, address, query="", width=1366, height=768):
        self.page = browser.new_page(viewport={"width": width, "height": height}, has_touch=width < 600)
        self.page.set_default_timeout(PATIENCE)
        self.faults = []

        def check(request):
            if not request.url.startswith((address, "data:", "blob:")):
                self.faults.append(f"outside request: {request.url}")

        self.page.on("request", check)
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("response", lambda reply: reply.status >= 400 and self.faults.append(reply.url))
        self.page.goto(address + query)

    def entry(self, setting):
        return self.page.locator(f".control.{setting} input[type=text]")

    def handle(self, setting):
        return self.page.locator(f".control.{setting} input[type=range]")

    def type(self, setting, text):
        self.entry(setting).fill(text)
        self.entry(setting).press("Enter")

    def enter(self, label, text):
        """Type in one of the planner's boxes."""
        self.page.get_by_label(label).fill(text)
        self.page.get_by_label(label).press("Enter")

    def press(self, button):
        self.page.get_by_role("button", name=button, exact=True).click()

    def grab(self, setting):
        """Take hold of a slider. Returns a function that moves it to a fraction of its travel."""
        handle = self.handle(setting)
        handle.scroll_into_view_if_needed()
        track = handle.bounding_box()
        start, length = track["x"] + _HANDLE / 2, track["width"] - _HANDLE

        def move(fraction):
            self.page.mouse.move(start + fraction * length, track["y"] + track["height"] / 2)

        move(handle.evaluate("range => range.value / range.max"))
        self.page.mouse.down()
        return move

    @property
    def simplex(self):
        self.page.wait_for_selector(".simplex canvas")
        return self.page.locator(".simplex .js-plotly-plot").element_handle()

    def wait_for_colours(self, highest):
        """Until the simplex holds colours whose largest value is `highest`."""
        self.page.wait_for_function(
            """([plot, highest]) =>
                Math.abs(plot._fullData[0].intensity.reduce((a, b) => Math.max(a, b)) - highest) < 1e-5""",
            arg=[self.simplex, highest],
            polling=20,
        )

    def camera(self):
        return self.simplex.evaluate("plot => plot._fullLayout.scene._scene.getCamera().eye")

    def swipe(self, places):
        """One finger lands on the first (x, y), and lifts at the last."""
        screen = self.page.context.new_cdp_session(self.page)
        for step, (x, y) in enumerate(places):
            kind = "touchMove" if step else "touchStart"
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def rotate(self, touch=False):
        """Turn the simplex, letting go outside it. Returns where that left the camera."""
        self.simplex.scroll_into_view_if_needed()
        # Plotly scripts the camera for half a second after each redraw, and ignores a drag meanwhile.
        self.page.wait_for_function(
            "plot => plot._fullLayout.scene._scene.camera.view.lastT() < performance.now()", arg=self.simplex
        )
        place, before = self.simplex.bounding_box(), self.camera()
        y = place["y"] + place["height"] / 2
        first, *others = (place["x"] + across * place["width"] for across in (0.3, 0.2, 0.1, -0.1))
        if touch:
            self.swipe([(x, y) for x in (first, *others)])
        else:
            self.page.mouse.move(first, y)
            self.page.mouse.down()
            for x in others:
                self.page.mouse.move(x, y)
            self.page.mouse.up()
        self.page.wait_for_function(
            """([plot, before]) => {
                const {x, y} = plot._fullLayout.scene._scene.getCamera().eye
                return Math.hypot(x - before.x, y - before.y) > 0.05
            }""",
            arg=[self.simplex, before],
        )
        return self.camera()

    def download(self, label, press=lambda button: button.click()):
        """The path of the file that this button gives."""
        with self.page.expect_download() as download:
            press(self.page.get_by_role("button", name=label, exact=True))
        return download.value.path()
