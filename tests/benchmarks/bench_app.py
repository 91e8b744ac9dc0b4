"""What a slider move costs the server, how soon the simplex follows m, and whether the camera stays."""

import asyncio
import time
from functools import partial

import holoviews as hv
import numpy as np
import panel as pn
from bokeh.document import Document
from bokeh.protocol import Protocol
from browsing import CHROMIUM, Visitor, brightest, chromium, served

from shiftlens.app.explorer import Explorer
from shiftlens.app.fixer import Fixer
from shiftlens.app.planner import Planner
from shiftlens.app.scenario import Scenario
from shiftlens.app.widgets import Slider
from shiftlens.views.boundary import boundary

MOVES = {"beta": np.linspace(0.02, 0.98, 50), "m2": np.geomspace(0.02, 900, 50)}

# From the key press to the frame after the new colours arrive, on the browser's own clock.
RECOLOURING = """([plot, entry]) => {
    window.recoloured = new Promise(resolve => entry.addEventListener("change", () => {
        const [start, before] = [performance.now(), plot._fullData[0].intensity]
        const look = () => requestAnimationFrame(
            plot._fullData[0].intensity === before ? look : () => resolve(performance.now() - start))
        look()
    }, {once: true}))
}"""


def milliseconds(component, changes):
    """The CPU time of each change, including the message that tells the browser."""
    document, events, times = Document(), [], []
    document.add_root(pn.panel(component).get_root(document))
    document.on_change(events.append)
    for change in changes:
        start = time.process_time()
        change()
        Protocol().create("PATCH-DOC", events).content_json  # noqa: B018
        times.append(1000 * (time.process_time() - start))
        events.clear()
    return np.array(times[1:])


def describe(times):
    return f"median {np.median(times):.1f} ms, 95th percentile {np.percentile(times, 95):.1f} ms"


async def slider_moves():
    """Inside an event loop that gets no turn, which is a drag without a pause."""

    def moves(slider_of):
        return [
            partial(setattr, slider_of(name), "entered", {"turn": turn, "text": f"{value:.3g}"})
            for name in MOVES
            for turn, value in enumerate(MOVES[name])
        ]

    plain = Scenario()

    def draw(**_):
        return boundary(plain.mix.shares, m1=plain.m1, m2=plain.m2, rule=plain.outcome().rule)

    baseline = milliseconds(
        hv.DynamicMap(draw, streams=[plain.param.beta, plain.param.m2]), moves(partial(Slider, plain))[::5]
    )
    print(f"Baseline, the boundary alone as a DynamicMap: {describe(baseline)}")
    for theory in Scenario.param.theory.objects:
        explorer = pn.panel(Explorer(Scenario(theory=theory)))
        sliders = {slider.css_classes[-1]: slider for slider in explorer.select(Slider)}
        times = milliseconds(explorer, moves(sliders.get))
        ratio = np.median(baseline) / np.median(times)
        print(f"A slider move, theory={theory}: {describe(times)}, {ratio:.0f} times faster (target: 10 ms)")
    fixer = Fixer(None, {"offsets_by": "attribute"})
    await fixer.answer()
    times = milliseconds(fixer, [partial(fixer.wish.enter, "balance", str(stop)) for stop in range(1, 101)])
    print(f"A move along the fix's trade-off, with 16,282 rows: {describe(times)}")


async def planning():
    """How long a slider move would wait, on the wall clock, while 28 groups are planned."""

    async def waits(busy):
        times = []
        while not busy.done():
            start = time.perf_counter()
            await asyncio.sleep(0.01)
            times.append(1000 * (time.perf_counter() - start - 0.01))
        return f"{describe(times)}, longest {max(times):.0f} ms"

    print(f"Baseline, the wait with nothing to do: {await waits(asyncio.create_task(asyncio.sleep(2)))}")
    planner = Planner(None, {"runs": "pacs_weighted"})
    document = Document()
    document.add_root(pn.panel(planner).get_root(document))
    for step, budget in (("the first fit and plan", "500"), ("another plan", "900")):
        start = time.process_time()
        planner.question.read_link({"budget": budget})
        wait = await waits(asyncio.create_task(planner.answer()))
        print(f"The wait during {step}, which took {time.process_time() - start:.1f} s of CPU: {wait}")


def recolouring():
    with served() as (_, address, _), chromium() as browser:
        visitor = Visitor(browser, address)
        camera, times = visitor.rotate(), []
        for m1 in np.geomspace(0.3, 6, 8).round(2):
            visitor.page.wait_for_timeout(1500)
            visitor.page.evaluate(RECOLOURING, [visitor.simplex, visitor.entry("m1").element_handle()])
            visitor.type("m1", str(m1))
            times.append(visitor.page.evaluate("recoloured"))
            visitor.wait_for_colours(brightest(m1, 0.7138))
        moved = max(abs(visitor.camera()[axis] - camera[axis]) for axis in "xyz")
    print(f"From a typed m₁ to the recoloured simplex: {describe(times)} (target: 500 ms)")
    print(f"The camera moved by {moved:.3f}, at a distance of {np.linalg.norm(list(camera.values())):.1f}")


if __name__ == "__main__":
    asyncio.run(slider_moves())
    asyncio.run(planning())
    if CHROMIUM:
        recolouring()
    else:
        print("Skipped the simplex: it needs chromium on the PATH.")
