"""The studio in Chromium, with real pointer and key events."""

import json

import numpy as np
import pytest
from PIL import Image

from scenewright.annotation.conflict_resolution import WorkspaceCorrections
from scenewright.structures.rle import decode_mask

PROMPT = "a cat to the left of a dog"


class StudioDriver:
    def __init__(self, page):
        self.page = page

    def wait_for_frame(self):
        self.page.wait_for_selector("#frame[aria-busy=false]")
        return self.page.get_attribute("#result", "src")

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        return self.wait_for_frame()

    def drag_pointer(self, start, end, release=True):
        """`start` and `end` are fractions of the canvas."""
        board = self.page.locator("#board").bounding_box()
        origin = np.array([board["x"], board["y"]])
        self.page.mouse.move(*(origin + np.multiply(start, board["width"])).tolist())
        self.page.mouse.down()
        self.page.mouse.move(*(origin + np.multiply(end, board["width"])).tolist(), steps=2)
        if release:
            self.page.mouse.up()
        return self.wait_for_frame()

    def download_file(self, command):
        with self.page.expect_download() as event:
            self.page.click(f"[data-command={command}]")
        return event.value.path()

    def download_objects(self):
        return json.loads(self.download_file("downloadCoco").read_text())["annotations"]

    def download_pixels(self):
        return np.asarray(Image.open(self.download_file("downloadImage")))


@pytest.fixture
def studio(server, page):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto(server.url)
    driver = StudioDriver(page)
    driver.wait_for_frame()
    yield driver
    assert errors == []


def get_mask(annotation):
    return decode_mask(annotation["segmentation"]["counts"], 32, 32)


def test_the_image_follows_edits_and_other_objects_keep_their_masks(study, studio):
    (expected,) = study.generate(PROMPT)
    np.testing.assert_array_equal(studio.download_pixels(), expected.picture)
    sampled_objects = studio.download_objects()
    for annotation, instance in zip(sampled_objects, expected.layout.things, strict=True):
        np.testing.assert_array_equal(get_mask(annotation), instance.mask)

    studio.press_keys("n")
    studio.drag_pointer((0.125, 0.125), (0.375, 0.375))
    studio.page.keyboard.type("boat")
    added_image = studio.press_keys("Enter")
    *_, added = studio.download_objects()
    assert added["bbox"] == [4, 4, 8, 8]

    dragged_image = studio.drag_pointer((0.25, 0.25), (0.75, 0.25), release=False)
    assert dragged_image != added_image
    studio.page.mouse.up()
    assert studio.wait_for_frame() == dragged_image
    *other_objects, moved = studio.download_objects()
    assert other_objects == sampled_objects
    np.testing.assert_array_equal(get_mask(moved), np.roll(get_mask(added), 16, 1))

    studio.drag_pointer((0.875, 0.375), (0.875, 0.625))  # The bottom right handle.
    *other_objects, resized = studio.download_objects()
    assert (other_objects, resized["bbox"]) == (sampled_objects, [20, 4, 8, 16])
    assert studio.page.locator(".box.maskless").count() == 0

    studio.press_keys("b", *"]" * 10)
    studio.drag_pointer((0.75, 0.5), (0.75, 0.9))
    studio.press_keys("l", *"car", "Enter")
    *_, painted = studio.download_objects()
    assert painted["category_id"] == study.categories.index("car") + 1
    assert get_mask(painted)[16:28, 24].all()
    studio.press_keys("Delete")
    assert studio.download_objects() == sampled_objects
    assert studio.press_keys(*["Control+z"] * 5) == added_image


def test_sentences_seeds_and_synthesizers(study, studio):
    page, sentence = studio.page, "two cats and a guitar <b>"
    page.fill("#prompt", sentence)
    studio.press_keys("Enter")
    page.locator("#notes", has_text="guitar").wait_for()
    assert sentence in page.inner_text("#rows")
    first_image = studio.wait_for_frame()
    (expected,) = study.generate(sentence)
    page.wait_for_selector("#description[aria-busy=false]")
    assert page.inner_text("#description") == f"“{study.describe(expected)[0]}”"
    assert page.is_disabled("[data-command=save]")

    with page.expect_response("**/api/frame*"):
        page.fill("#layout-seed", "7")
        page.keyboard.press("Enter")
    studio.press_keys("i")
    layouts = [sample.layout for sample in study.generate(sentence, seed=7, until="masks")]
    np.testing.assert_array_equal(
        studio.download_pixels(), next(study.draw(layouts, seed=1)).picture
    )
    assert studio.press_keys("Control+z", "Control+z") == first_image

    page.select_option("#synthesizer", "flat")
    studio.wait_for_frame()
    assert (studio.download_pixels() == (0, 128, 128)).all()


def test_a_saved_edit_is_a_correction_that_the_prompt_reopens_with(study, studio):
    studio.press_keys("d")
    studio.press_keys("o", "Delete", "o", "Shift+ArrowUp")
    (edited,) = studio.download_objects()
    studio.press_keys("Control+s")
    studio.page.locator("#toast", has_text="Saved").wait_for()
    corrections = WorkspaceCorrections(study.root)
    (layout,) = corrections.resolve_layouts()
    assert layout.caption == "two boats"
    assert np.multiply(layout.things[0].box, 32) == pytest.approx(edited["bbox"], abs=1e-3)
    assert corrections.compute_status().resolutions[0].origin.annotator == "Ada"
    studio.page.reload()
    studio.press_keys("d")
    assert studio.download_objects() == [edited]
    assert studio.page.is_disabled("[data-command=save]")
