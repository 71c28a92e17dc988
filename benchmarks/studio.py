"""Time the studio's response to a drag, beside `generate`, which gives an image without the studio.

    PYTHONPATH=tests/support python benchmarks/studio.py [MODELS] [--screenshot FILE]

A pointer event's latency ends when the browser has painted an image that was requested after it.
"""

import argparse
import math
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from browser import OFFLINE_FLAGS, start_playwright
from playwright.sync_api import Page

POINTER_INTERVAL_SECONDS = 1 / 60
DRAG_RADIUS = 40
# Runs in the page, so that Playwright's own round trips are not counted.
TIMING_SCRIPT = """() => {
  window.latencies = [];
  let pendingTimes = [];
  let requestedTimes = [];
  const recordEvent = ({ buttons, timeStamp }) => buttons && pendingTimes.push(timeStamp);
  addEventListener("pointermove", recordEvent, true);
  const sendRequest = window.fetch;
  window.fetch = (url, options) => {
    if (url.startsWith("/api/frame")) requestedTimes.push(...pendingTimes.splice(0));
    return sendRequest(url, options);
  };
  const image = document.getElementById("result");
  const setSource = Object.getOwnPropertyDescriptor(HTMLImageElement.prototype, "src").set;
  Object.defineProperty(image, "src", {
    async set(source) {
      const times = requestedTimes.splice(0);
      setSource.call(image, source);
      await image.decode().catch(() => {});
      await new Promise(requestAnimationFrame);
      await new Promise((resolve) => setTimeout(resolve));
      latencies.push(...times.map((time) => performance.now() - time));
    },
  });
  window.discardPendingEvents = () => (pendingTimes = []);
}"""


@contextmanager
def start_studio(command: list[str]) -> Iterator[str]:
    """Yield the URL of a studio in another process."""
    arguments = [*command, "studio", "--no-browser"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def wait_until_idle(page: Page) -> None:
    page.wait_for_selector("#frame[aria-busy=false]")
    page.wait_for_selector("#description[aria-busy=false]")


def measure_drag(page: Page, selector: str, event_count: int) -> list[float]:
    """Drag the element `selector` in circles, and return each pointer event's latency in ms."""
    box = page.locator(selector).bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    for index in range(1, event_count + 1):
        start, angle = time.monotonic(), index / 5
        page.mouse.move(x + DRAG_RADIUS * (math.cos(angle) - 1), y - DRAG_RADIUS * math.sin(angle))
        time.sleep(max(0, start + POINTER_INTERVAL_SECONDS - time.monotonic()))
    page.mouse.up()
    wait_until_idle(page)
    page.evaluate("discardPendingEvents()")  # They left the box where it was.
    page.keyboard.press("Control+z")
    wait_until_idle(page)
    return page.evaluate("latencies.splice(0)")


def measure_generate(command: list[str], prompt: str) -> float:
    with TemporaryDirectory() as directory:
        start = time.monotonic()
        subprocess.run(
            [*command, "generate", prompt, "--out", directory], check=True, capture_output=True
        )
        return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="?", default="bundled", help="What -C takes.")
    parser.add_argument("--prompt", default="two giraffes next to a bus")
    parser.add_argument("--events", type=int, default=300, help="Pointer events for each drag.")
    parser.add_argument("--screenshot", type=Path, help="Save the page before the drags.")
    arguments = parser.parse_args()
    command = [sys.executable, "-m", "scenewright", "-C", arguments.models]
    with (
        start_studio(command) as url,
        start_playwright() as (browser_type, executable),
        browser_type.launch(executable_path=executable, args=OFFLINE_FLAGS) as browser,
    ):
        print(f"Chromium {browser.version}")
        page = browser.new_page(viewport={"width": 1280, "height": 760})
        page.set_default_timeout(300_000)  # The first use may download networks.
        page.goto(url)
        page.fill("#prompt", arguments.prompt)
        page.keyboard.press("Enter")
        page.wait_for_selector("#prompt:not(:focus)")
        wait_until_idle(page)
        page.keyboard.press("o")
        if arguments.screenshot:
            page.screenshot(path=arguments.screenshot)
        page.evaluate(TIMING_SCRIPT)
        for name, selector in ("move", ".box.selected"), ("resize", ".handle[data-edges=se]"):
            latencies = measure_drag(page, selector, arguments.events)
            median, p95, slowest = np.percentile(latencies, [50, 95, 100])
            print(
                f"{name}: median {median:.0f} ms, 95th percentile {p95:.0f} ms, "
                f"slowest {slowest:.0f} ms, of {len(latencies)} pointer events"
            )
    print(f"generate, one prompt: {measure_generate(command, arguments.prompt):.1f} s")


if __name__ == "__main__":
    main()
