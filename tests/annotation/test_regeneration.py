"""Corrections in a trained workspace: the next run, the report, `generate` and training data."""

import json
import re

import numpy as np
import pytest
from annotation.client import AnnotateClient, decode_canvas_mask, edit_json
from PIL import Image
from workspaces import get_status, hash_artefacts, run_scenewright, run_workspace

from scenewright import load
from scenewright.core.errors import InputError
from scenewright.data.datasets.coco import read_layout_split
from scenewright.data.datasets.record_reader import RecordReader
from scenewright.storage.layouts import read_layouts

MARKUP = "</script><b>a cat</b>"


def add_box(document, image_id=1, bbox=(300, 40, 150, 120)):
    document["annotations"].append({"image_id": image_id, "category_id": 1, "bbox": bbox})


def read_generated_image(workspace, source, layout):
    return np.asarray(
        Image.open(workspace / f"data/drawn/{source}/pictures/{layout.file_name}"), int
    )


def test_next_run_regenerates_only_the_corrected_samples(workspace):
    client, before = AnnotateClient(workspace), hash_artefacts(workspace)
    export_directory = client.export_samples("coco", "--first", 2)
    assert get_status(workspace) == {}
    edit_json(export_directory / "annotations.json", add_box)
    edit_json(
        export_directory / "annotations.json",
        lambda document: document["images"][0].update(caption=MARKUP),
    )
    client.import_files(export_directory, "--accept-unchanged", "--annotator", MARKUP)
    log_files = hash_artefacts(workspace, "data/corrections")

    rerun_stages = {"generate_masks@layout", "synthesize@layout", "describe@judge-layout"}
    assert run_workspace(workspace).keys() == {
        "read_corrections@boxes",
        "report",
        *(f"{stage}-corrected" for stage in rerun_stages),
    }
    after = hash_artefacts(workspace)
    changed = {name for name in before if after[name] != before[name] and "/corrected/" not in name}
    assert changed == {"data/report.html", "data/correction_scores.json"}
    assert hash_artefacts(workspace, "data/corrections") == log_files

    corrected, accepted = read_layouts(workspace / "data/drawn/corrected/masks.parquet")
    assert corrected.things[:-1] == client.get_corrected_layouts()[corrected.id].things[:-1]
    mask = decode_canvas_mask(corrected.things[-1])
    assert 0 < mask[40:160, 300:450].sum() == mask.sum()
    max_differences = [
        np.abs(
            read_generated_image(workspace, "corrected", layout)
            - read_generated_image(workspace, "prompts", layout)
        ).max()
        for layout in (corrected, accepted)
    ]
    assert max_differences[0] > 2 >= max_differences[1]

    report = (workspace / "data/report.html").read_text("utf-8")
    assert report.count("<b>Before</b>") == report.count("<b>After</b>") == 2
    assert MARKUP not in report
    assert "corrected by &lt;/script&gt;&lt;b&gt;" in report
    scores = json.loads((workspace / "data/correction_scores.json").read_text())
    assert scores["as_corrected"]["words_recalled"]["samples"] == 2

    second_export = json.loads(
        (client.export_samples("coco", "--first", 1) / "annotations.json").read_text()
    )
    assert (
        second_export["annotations"][-1]["segmentation"]["counts"] == corrected.things[-1].mask_rle
    )


def test_generate_reproduces_its_own_layouts_and_adds_a_mask_to_a_new_box(trained, tmp_path):
    models = load(trained)
    samples = models.generate(["a red car", "two cats"])
    models.save(samples, tmp_path / "first")
    file = edit_json(
        tmp_path / "first/layouts.json", lambda document: add_box(document, 2, (4, 4, 12, 12))
    )
    run_scenewright(trained, "generate", "--layouts", file, "--out", tmp_path / "second")
    unedited, edited = (
        np.asarray(Image.open(tmp_path / "second" / sample.layout.file_name), int)
        for sample in samples
    )
    assert np.abs(unedited - np.asarray(samples[0].picture)).max() <= 2
    assert np.abs(edited - np.asarray(samples[1].picture)).max() > 2
    document = json.loads((tmp_path / "second/layouts.json").read_text())
    assert all("segmentation" in annotation for annotation in document["annotations"])


def test_generate_reads_an_external_file_and_replaces_a_misplaced_mask(trained, tmp_path):
    models = load(trained)
    label = models.categories[0]
    box = f'<box label="{label.upper()}" xtl="100" ytl="0" xbr="200" ybr="50" group_id="1"/>'
    mask = f'<mask label="{label}" rle="0, 4" left="0" top="90" width="2" height="2" group_id="1"/>'
    xml = f'<annotations><image name="a.png" width="200" height="100">{box}{mask}</image>'
    (tmp_path / "a.xml").write_text(f"{xml}</annotations>")
    (layout,), notes = models.read_layouts(tmp_path / "a.xml")
    assert [(instance.label, instance.xywh, instance.mask_rle) for instance in layout.things] == [
        (label, (0.5, 0, 0.5, 0.5), None)
    ]
    assert "regenerated" in notes[0]
    assert next(models.draw([layout])).picture.size == (layout.width, layout.height)
    (tmp_path / "a.xml").write_text(f"{xml}</annotations>".replace(label, "unicorn"))
    with pytest.raises(InputError, match=r"a\.xml: sample 'a\.png': Unknown label 'unicorn'"):
        models.read_layouts(tmp_path / "a.xml")


def test_corrections_are_readable_as_training_data(client, tmp_path):
    with pytest.raises(InputError, match="needs corrections of 3"):
        client.run_command("dataset", "--out", tmp_path / "set")
    client.import_files(
        edit_json(client.export_samples("coco") / "annotations.json", add_box), "--accept-unchanged"
    )
    client.run_command("dataset", "--out", tmp_path / "set")
    splits = [read_layout_split(tmp_path / "set", name) for name in ("train", "val")]
    readers = [RecordReader(split, split.categories, 64, 32) for split in splits]
    scenes = {scene.captions[0]: scene.instances for reader in readers for scene in reader}
    assert [(len(reader), reader.problems) for reader in readers] == [(1, []), (2, [])]
    for layout in client.get_corrected_layouts().values():
        for instance, expected in zip(scenes[layout.caption], layout.things, strict=True):
            assert (instance.label, instance.xywh) == (
                expected.label,
                pytest.approx(expected.xywh, abs=1e-4),
            )


def test_annotate_imports_neither_torch_nor_dvc(client, tmp_path):
    export_command = "export", "--tool", "cvat", "--worst", "--out", tmp_path / "out"
    convert_command = "convert", tmp_path / "out", "--out", tmp_path / "coco.json"
    for command in (export_command, ("import", tmp_path / "out"), convert_command):
        output = run_scenewright(
            client.root, "annotate", *command, PYTHONPROFILEIMPORTTIME="1"
        ).stderr
        imported = set(re.findall(r"\| +(\w+)$", output, re.MULTILINE))
        assert "numpy" in imported
        assert not imported & {"torch", "dvc", "prefect"}
