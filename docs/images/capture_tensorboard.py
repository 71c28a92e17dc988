"""Take a screenshot of TensorBoard while a workspace's image generator trains.

python docs/images/capture_tensorboard.py WORKSPACE docs/images/tensorboard.png
"""

import json
import shutil
import sys
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright
from tensorboard.program import TensorBoard

RUN_DIRECTORY = ".scenewright/runs/train_layout@layout"
SCALAR_TAGS = ("loss/pixel", "loss/discriminator", "kid/held_out", "samples_per_second")
IMAGE_TAGS = ("samples/generated", "samples/real")
RENDER_MILLISECONDS = 8000


def main(workspace: Path, output_path: Path) -> None:
    (run,) = (workspace / RUN_DIRECTORY).iterdir()
    tensorboard = TensorBoard()
    tensorboard.configure(logdir=str(run.parent), host="127.0.0.1", port=0, load_fast="false")
    cards = [{"plugin": "scalars", "tag": tag} for tag in SCALAR_TAGS] + [
        {"plugin": "images", "tag": tag, "runId": f"defaultExperimentId/{run.name}", "sample": 0}
        for tag in IMAGE_TAGS
    ]
    url = f"{tensorboard.launch()}?{urlencode({'pinnedCards': json.dumps(cards)})}#timeseries"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 1700, "height": 1050})
        page.goto(url)
        page.wait_for_selector("image-card img")
        page.wait_for_timeout(RENDER_MILLISECONDS)
        page.screenshot(path=output_path)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
