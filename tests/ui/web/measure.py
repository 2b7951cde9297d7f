"""How responsive the page is with large content. Not a test: `python -m tests.ui.web.measure`."""

import os
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.server import Server
from tests.ui.web.driving import Program, big, launch_chromium

RUNS = 3
WATCH_TASKS = """
    window.longest = 0;
    new PerformanceObserver((list) => {
        for (const task of list.getEntries()) longest = Math.max(longest, task.duration);
    }).observe({ type: "longtask", buffered: true });
"""
# Each step is timed until the frame after it has been drawn.
STEPS = """async ([selector, kind]) => {
    const element = document.querySelector(selector);
    const times = [];
    for (let step = 0; step < 100; step++) {
        const started = performance.now();
        if (kind !== "keys") element.scrollTop += kind;
        else if (document.activeElement.matches("textarea")) document.execCommand("insertText", false, "a");
        else element.dispatchEvent(new KeyboardEvent("keydown", { key: "jx"[step % 2], bubbles: true }));
        await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
        times.push(performance.now() - started);
    }
    return times.sort((a, b) => a - b)[94];
}"""


def measure(browser, server, name, place, shown, scroller, pixels):
    rows = []
    for _ in range(RUNS):
        page = browser.new_page(viewport={"width": 1440, "height": 850})
        page.add_init_script(WATCH_TASKS)
        started = time.perf_counter()
        page.goto(f"{server.http}/#token={server.token}&{place}")
        page.wait_for_function("selector => document.querySelector(selector)", arg=shown)
        opened = (time.perf_counter() - started) * 1000
        steps = [page.evaluate(STEPS, [scroller, kind]) for kind in (pixels, "keys")]
        rows.append([opened, *steps, page.evaluate("longest")])
        page.close()
    print(f"{name:32}", *(f"{statistics.median(column):12.0f}" for column in zip(*rows, strict=True)))


def main(home):
    root = home / "project"
    root.mkdir()
    server = Server(home, roots=[root])
    server.start()
    try:
        with sync_playwright() as playwright, Program(server) as program:
            browser = launch_chromium(playwright)
            print(
                f"{'ms':32}", *(f"{name:>12}" for name in ("open", "scroll p95", "key p95", "longest task"))
            )
            chat = program.chat()
            for every in (20, 1):
                pending = chat.propose_by_command(root / "big.py", big("old"), big("new", every))
                name = f"4 MB, {pending['hunk_count']} hunks"
                measure(browser, server, name, "inbox", ".diff .line", ".diff", 700)
                chat.call("pending.resolve_all", action="reject")
            chat = program.chat(mode="auto")
            while chat.call("chat.watch")["seq"] < 10_000:
                for _ in range(50):
                    chat.tool("write_file", path="a.py", content=f"x = {time.time_ns()}\n")
                    chat.tool("read_file", path="a.py")
            measure(browser, server, "10,000 events", f"chat={chat.id}", ".tool", "[role=log]", -700)
    finally:
        server.stop()
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder).resolve())
