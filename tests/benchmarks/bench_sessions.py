"""Many visitors at once, each dragging a slider: errors, shared state, latency and the server's memory.

An argument sets their number. Browsers and server share this machine, so the latency includes the drawing.
"""

import sys
import time

import numpy as np
import psutil
from browsing import CHROMIUM, Visitor, chromium, served

import shiftlens as sl
from shiftlens.app.server import SESSION_GRACE

# From the last pointer movement to the read-out that it leads to, on the browser's own clock.
LATENCY = """([summary, expected]) => {
    let moved
    addEventListener("mousemove", () => moved = performance.now(), true)
    window.latency = new Promise(resolve => new MutationObserver(() => {
        const shown = summary.shadowRoot.getElementById("wga").textContent
        if (shown === expected) resolve(performance.now() - moved)
    }).observe(summary.shadowRoot, {childList: true, subtree: true}))
}"""


def worst_group(beta):
    mix = sl.Mix(alpha_pos=0.5, alpha_neg=0.5, beta=beta)
    return f"{sl.predict(mix, m1=1, m2=1).worst_group_accuracy:.1%}"


def arrive(browser, address):
    visitor = Visitor(browser, address, "?alpha_pos=0.5&alpha_neg=0.5&beta=0.5&m1=1&m2=1")
    visitor.simplex  # noqa: B018
    return visitor


def drag_together(visitors, betas):
    """Every visitor holds the β slider and drags it to a value of their own. Returns their latencies."""
    moves = []
    for visitor, beta in zip(visitors, betas, strict=True):
        visitor.page.evaluate(LATENCY, [visitor.page.locator(".summary").element_handle(), worst_group(beta)])
        moves.append(visitor.grab("beta"))
    for progress in (0.5, 1):
        for move, beta in zip(moves, betas, strict=True):
            move((0.5 + progress * (beta - 0.5) - 0.01) / 0.98)
    for visitor in visitors:
        visitor.page.mouse.up()
    for visitor, beta in zip(visitors, betas, strict=True):
        visitor.page.locator("#wga", has_text=worst_group(beta)).wait_for()
    return [visitor.page.evaluate("latency") for visitor in visitors]


def main(count):
    betas = (0.56 + 0.02 * np.arange(count)).round(2)
    with served() as (process, address, log), chromium() as browser:

        def megabytes():
            return psutil.Process(process.pid).memory_info().rss / 1e6

        visitors = [arrive(browser, address)]
        time.sleep(5)  # until its figures are drawn
        [alone] = drag_together(visitors, [0.3])
        before = megabytes()
        visitors[0].type("beta", "0.5")
        visitors += [arrive(browser, address) for _ in range(count - 1)]
        time.sleep(5)
        latencies, peak = drag_together(visitors, betas), megabytes()
        own = [float(visitor.entry("beta").input_value()) for visitor in visitors] == betas.tolist()
        errors = [fault for visitor in visitors for fault in visitor.faults]
        for visitor in visitors:
            visitor.page.close()
        time.sleep(SESSION_GRACE + 40)
        after = megabytes()
        errors += log.read_text().splitlines()

    print(f"{count} visitors: {len(errors)} errors {errors[:5]}; each kept their own settings: {own}")
    median, most = np.median(latencies), max(latencies)
    print(f"Latency: {alone:.0f} ms alone; together, median {median:.0f} ms and at most {most:.0f} ms")
    print(f"Server memory: {before:.0f} MB with one, {peak:.0f} MB with all, {after:.0f} MB after they left")
    return bool(errors or not own)


if __name__ == "__main__":
    if CHROMIUM:
        sys.exit(main(min(20, int(sys.argv[1])) if sys.argv[1:] else 20))
    print("Skipped: this needs chromium on the PATH.")
