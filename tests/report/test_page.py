"""The report in a browser, with every section and with text that is hard to lay out."""

from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st
from workspaces import import_stage

from scenewright.annotation.conflict_resolution import CorrectionStatus, Resolution
from scenewright.annotation.correction_log import Origin
from scenewright.core.config import read_yaml
from scenewright.core.context import StageContext
from scenewright.evaluation.metrics import collect_declarations, get_metric
from scenewright.evaluation.recognition import Recognition, Recognitions
from scenewright.evaluation.scores import Score
from scenewright.report.curves import build_training_charts, compute_ticks
from scenewright.report.page import render_report
from scenewright.report.sections import CorrectionComparison, DishFigure, EditGridRow, Gallery
from scenewright.storage.image_sets import ImageSet, Manifest
from scenewright.storage.panels import Panel
from scenewright.storage.shards import Shards

MARKUP = "<script>document.title = 'ran'</script>" + "unbroken" * 12
# The tag of each element that extends beyond the viewport, or whose content overflows it.
FIND_OVERFLOWS = """() => [...document.querySelectorAll("body *:not(svg *, svg)")]
    .filter(node => node.getBoundingClientRect().right > innerWidth
        || (node.clientWidth && node.scrollWidth > node.clientWidth + 1))
    .map(node => node.outerHTML.slice(0, 80))"""


def build_experiment(root):
    """The run in `root` with 3 samples per gallery, and a stand-in for each section it lacks."""
    params = read_yaml(root / "params.yaml")
    params["report"]["samples"], params["branches"]["editor"] = 3, ["editor"]
    inputs = tuple(read_yaml(root / "dvc.yaml")["stages"]["report"]["deps"])
    context = StageContext("report", root, params, inputs, (), root, root, 1)
    experiment = import_stage("report").read_experiment(context)

    before, after, _ = samples = experiment.samples["predicted"]
    time = datetime(2027, 1, 8, 1, 30, tzinfo=timezone(timedelta(hours=2)))
    resolution = Resolution("a", Origin("a", "corrected", MARKUP, time, "a.json", ""), False, [])
    status = CorrectionStatus([resolution], [], [])
    correction_scores = {"as_corrected": {"words_recalled": Score(0.5, 1)}}
    stage, step, word = (
        Panel(panel_type, label, before.picture)
        for panel_type, label in (
            ("stage", "32 px"),
            ("step", after.layout.caption),
            ("attention", "cat"),
        )
    )
    manifest = Manifest("mirror", "MirrorGAN++", "predicted", "mirror", {"attention": "Attention"})
    dish = Recognition({"egg": True, "rice": False}, [1, 0, 2], [2, 0, 1])
    image_sets = (ImageSet(root / "data/drawn" / source) for source in ("predicted", "real"))
    # Every metric whose key is a plain word, so that each declaration is displayed.
    all_scores = {
        key: Score(0.5, 30000, MARKUP, 0.25, 0.75)
        for key, _ in collect_declarations()
        if key.isidentifier()
    }
    return replace(
        experiment,
        scores=experiment.scores | {"edited": all_scores},
        corrections=CorrectionComparison(status, [(resolution, before, after)], correction_scores),
        galleries={"mirror": [Gallery(manifest, samples, {0: [stage] * 3 + [word] * 9}, 30000)]},
        edits=[EditGridRow(stage, [step] * 6, step, [word] * 5)],
        dish_figure=DishFigure(Recognitions([dish] * 2, 8), *image_sets),
    )


@pytest.fixture(scope="module")
def experiment(trained):
    return build_experiment(trained)


@pytest.fixture(scope="module")
def html(trained, experiment):
    return render_report(experiment, Shards(trained / "data/dataset/train/photos"))


@pytest.mark.parametrize("width", [390, 640, 1280])
def test_everything_is_in_view_and_legible(page, html, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.set_content(html)
    page.locator("details").evaluate_all("nodes => nodes.forEach(node => node.open = true)")
    assert page.evaluate(FIND_OVERFLOWS) == []
    assert page.evaluate("document.documentElement.scrollWidth") == width
    image_widths = page.locator("figure > img").evaluate_all(
        "images => images.map(image => image.naturalWidth && image.width)"
    )
    assert min(image_widths) >= 80
    # A score's label is its column's header, or else precedes it.
    cell = page.locator("td[data-label^='KID × 1000']").first
    label = cell.evaluate("cell => getComputedStyle(cell, '::before').content")
    assert ("KID × 1000" in label) != page.locator("thead").first.is_visible()


def test_every_score_panel_and_chart_is_explained(page, experiment, html):
    page.set_content(html)
    assert page.title() == "Scenewright: scenes-demo"
    legends = page.locator(".legend > div").all_text_contents()
    for key in {key for row in experiment.scores.values() for key in row}:
        metric = get_metric(key)
        direction = f"{metric.direction or 'neither direction'} is better"
        assert metric.meaning, key
        parts = metric.label, direction, metric.meaning.replace("`", "")
        assert any(all(part in legend for part in parts) for legend in legends), key
    assert all(
        page.locator("figure").evaluate_all(
            "figures => figures.map(figure => figure.querySelector('figcaption').innerText.trim())"
        )
    )
    assert page.locator("svg").count() == page.locator("svg .kept").count() > 10
    anchors = page.locator("nav a").evaluate_all("links => links.map(link => link.hash)")
    assert anchors == page.locator("h2").evaluate_all("nodes => nodes.map(node => '#' + node.id)")
    assert anchors[0] == "#corrections"

    text = page.locator("body").inner_text()
    for expected in (
        "2027-01-07 23:30 UTC",
        "The first 3 of 8. scenewright run --set report.samples=8 shows all.",
        "report.samples=200 shows more",
        "Layout-to-image, true boxes and masks",
        "Box generator, unguided",
        ", original",
        " removed",
        "egg ✓",
        "retrieved image 2 ✓",
        MARKUP,
    ):
        assert expected in text


def test_retrieved_images_are_left_out_with_the_dataset(experiment):
    html = render_report(experiment, None)
    assert "Retrieved recipes" in html
    assert "retrieved image" not in html


def test_the_kept_step_has_the_first_lowest_validation_loss_or_is_the_last():
    curves = {"critic_3": [(step, 1 / step) for step in range(1, 41)], "color": [(40, 0.0)]}
    training = build_training_charts("cook", curves)
    assert (training.title, training.kept_step) == ("CookGAN", 40)
    assert [chart.title for chart in training.charts] == ["Discriminator loss, stage 3"]

    curves["validation"] = [(10, float("nan")), (20, 1.0), (30, 1.0), (40, 2.0)]
    chart, _ = build_training_charts("cook", curves).charts
    assert chart.kept_value == 1 / 20
    assert (chart.kept_position, "20") in chart.x_ticks
    assert build_training_charts("plugin", {}) is None


@given(st.lists(st.integers(-(10**9), 10**9), min_size=2, max_size=2), st.integers(0, 5))
def test_ticks_span_the_values_with_distinct_labels(bounds, decimals):
    low, high = sorted(bound / 10**decimals for bound in bounds)
    ticks = compute_ticks(low, high)
    assert ticks[0] <= low <= high <= ticks[-1]
    assert 2 <= len(ticks) == len({f"{tick:.5g}" for tick in ticks}) <= 6
