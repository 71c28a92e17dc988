import json
import re
import shutil
from itertools import count

import pytest
from click.testing import CliRunner
from workspaces import CHECKOUT, hash_artefacts

from scenewright.core.config import flatten_mapping, read_yaml
from scenewright.core.errors import InputError
from scenewright.core.migration import migrate_params
from scenewright.flows import composition, params, upgrade
from scenewright.flows.cli.main import cli
from scenewright.flows.renaming import rename_param_keys
from scenewright.flows.repository import DvcRepository
from scenewright.flows.run import run_for_dvc
from scenewright.flows.yaml_text import join_children, split_blocks, split_children

OWN_STAGE = """
  # For the paper.
  count_words:
    cmd: |
      wc -w data/prompts/* > words.txt
      # Still the command.
    outs: [words.txt]  # tiny
"""
PARAMS_STAGE = """  print_params:
    cmd: echo ${boxes.batch} ${boxes.betas[0]} ${lab.noise}
    params: [boxes.batch, {other.yaml: [boxes.batch]}]
"""
BACKUPS = ".scenewright/before-upgrade"


@pytest.fixture
def later_template(tmp_path, monkeypatch):
    """An editable copy of the template, which the upgrade uses."""
    directory = tmp_path / "template"
    for name in (*composition.COPIED_FILES, "params.yaml", "dvc.yaml"):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(CHECKOUT / name, directory / name)
    monkeypatch.setattr(composition, "get_template_directory", lambda: directory)
    return directory


def select_stages(template_directory, names):
    """The text of a template's dvc.yaml with only the stages in `names`."""
    text = (template_directory / "dvc.yaml").read_text()
    header, blocks = split_children(split_blocks(text)["stages"])
    return join_children(header, {name: block for name, block in blocks.items() if name in names})


def list_expected_stages(root):
    """The stages that the workspace has before its upgrade, and those that the upgrade adds."""
    added = ("evaluate_photos", "match_captions", "evaluate_objects", "synthesize_variations")
    return {*read_yaml(root / "dvc.yaml")["stages"], *added}


def edit_file(path, *changes):
    text = path.read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    path.write_text(text)


def hash_files(root):
    """A digest of every file, including the backups."""
    internal_files = (".scenewright/lock", ".scenewright/.gitignore")
    return {
        name: digest
        for name, digest in hash_artefacts(root, ".").items()
        if name not in internal_files
    }


def write_placeholder_lock(root):
    """Write a dvc.lock in which each output's hash is its path."""
    records = {
        name: {"cmd": stage.commands[0], "outs": [{"path": o, "md5": o} for o in stage.outs]}
        for name, stage in DvcRepository(root).stages.items()
    }
    (root / "dvc.lock").write_text(json.dumps({"schema": "2.0", "stages": records}))
    return records


def test_an_untouched_pipeline_becomes_the_template(root, capsys):
    stages = list_expected_stages(root)
    assert upgrade.upgrade_workspace(root)
    assert (root / "dvc.yaml").read_text() == select_stages(CHECKOUT, stages)
    actual, expected = ((path / "data/.gitignore").read_text() for path in (root, CHECKOUT))
    assert sorted(actual.splitlines()) == sorted(expected.splitlines())
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not upgrade.upgrade_workspace(root)


def test_new_styles_are_disabled_and_keep_their_comments(released, later_template):
    edit_file(
        later_template / "params.yaml",
        ("branches:\n", "branches:\n  edit: [edit]  # edits\n"),
        ("styles: {story: builtin:demo}", "# Books.\nstyles:  # by name\n  story: demo"),
    )
    upgrade.upgrade_workspace(released)
    text = (released / "params.yaml").read_text()
    assert "\n  edit: []  # edits\n" in text
    assert "\n\n# Books.\nstyles: {}  # by name\n\nvalidation:" in text


def test_new_params_come_with_their_comments_and_new_branches_are_off(released):
    user_lines = ["seed: 7  # lucky", "  # As in the thesis.", "  lr: 1e-3", "  captions: []"]
    edit_file(
        released / "params.yaml",
        ("seed: 0", f"custom:\n  name: 'no'\n\n{user_lines[0]}"),
        ("  lr: 0.003", f"{user_lines[1]}\n{user_lines[2]}"),
        ("  captions: [judge]  # the captioner that describes and scores pictures", user_lines[3]),
    )
    text, before = (released / "params.yaml").read_text(), read_yaml(released / "params.yaml")
    upgrade.upgrade_workspace(released)
    params.load(released)

    after = read_yaml(released / "params.yaml")
    assert flatten_mapping(after).items() >= flatten_mapping(migrate_params(before)).items()
    enabled = {name for name, values in after["branches"].items() if values}
    assert (enabled, after.get("styles", {})) == ({"boxes", "layout"}, {})
    lines = (released / "params.yaml").read_text().splitlines()
    remaining = iter(lines)
    assert all(line in remaining for line in rename_param_keys(text).splitlines())
    template_lines = (CHECKOUT / "params.yaml").read_text().splitlines()
    assert next(line for line in template_lines if line.startswith("  boxes: 0  # ")) in lines
    assert (released / BACKUPS / "params.yaml.1").read_text() == text


@pytest.mark.parametrize(
    "serialize",
    [
        lambda path: b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"),
        lambda path: b"---\n" + path.read_bytes().replace(b"  ", b"    ").rstrip(),
        lambda path: json.dumps(read_yaml(path)).encode(),
    ],
    ids=["windows", "indented", "braces"],
)
def test_files_are_upgraded_however_they_were_saved(released, tmp_path, serialize):
    plain = shutil.copytree(released, tmp_path / "plain")
    for name in ("params.yaml", "dvc.yaml"):
        (released / name).write_bytes(serialize(released / name))
    for root in (plain, released):
        upgrade.upgrade_workspace(root)
    for name in ("params.yaml", "dvc.yaml"):
        assert read_yaml(released / name) == read_yaml(plain / name)


def test_pipeline_edits_are_preserved_or_reported(root, capsys):
    stages = list_expected_stages(root)
    command = re.search(
        r"( +)cmd: scenewright stage train_boxes.*\n", (root / "dvc.yaml").read_text()
    )
    edit_file(
        root / "dvc.yaml",
        ("stages:\n", "# Ada's study.\nvars:\n  - lab: north\n\nstages:\n"),
        (command[0], f"{command[0]}{command[1]}frozen: true  # Took a week.\n"),
        ("{gpu: true, cores: 1, memory: 2}", "{cores: 1, memory: 40}"),
        ("    outs: [data/dataset]\n", f"    outs: [data/dataset]\n{OWN_STAGE}"),
        ("data/scores]", "data/scores, notes.txt]"),
        ("correction_scores.json]\n", "correction_scores.json]\n\n# Mine.\nmetrics: [m.json]\n"),
    )
    upgrade.upgrade_workspace(root)

    text, actual = (root / "dvc.yaml").read_text(), read_yaml(root / "dvc.yaml")
    for fragment in (
        OWN_STAGE,
        "# Ada's study.\nvars",
        "# Took a week.\n  train_boxes:",
        "# Mine.\nm",
    ):
        assert fragment in text
    assert list(actual["stages"])[1:3] == ["dataset", "count_words"]
    del actual["stages"]["count_words"]
    expected = read_yaml(CHECKOUT / "dvc.yaml") | {
        "vars": [{"lab": "north"}],
        "metrics": ["m.json"],
    }
    expected["stages"] = {name: body for name, body in expected["stages"].items() if name in stages}
    expected["stages"]["train_boxes"]["do"]["frozen"] = True
    expected["stages"]["train_layout"]["do"]["meta"] = {"cores": 1, "memory": 40}
    assert actual == expected
    assert "Your changes to evaluate.deps in" in capsys.readouterr().err


def test_each_record_follows_the_stage_that_now_writes_its_outputs(released):
    before = write_placeholder_lock(released)
    upgrade.upgrade_workspace(released)
    repository, after = DvcRepository(released), read_yaml(released / "dvc.lock")["stages"]
    assert len(after) == len(before)
    assert after.keys() - before.keys() >= {"train_boxes@boxes", "evaluate_photos"}
    for name, record in after.items():
        assert not repository.get_record(name).command_changed
        assert {out["path"] for out in record["outs"]} <= set(repository.stages[name].outs)


def test_a_kill_after_each_write_still_ends_in_the_same_files(released, tmp_path, monkeypatch):
    record = "  train_boxes:\n    cmd: scenewright stage train_boxes\n"
    (released / "dvc.lock").write_text(f"schema: '2.0'\nstages:\n{record}")
    reference, write = shutil.copytree(released, tmp_path / "reference"), upgrade.write_atomically
    upgrade.upgrade_workspace(reference)
    for name in ("dvc.yaml", "params.yaml", "dvc.lock"):
        assert (reference / BACKUPS / f"{name}.1").read_bytes() == (released / name).read_bytes()

    def write_and_interrupt(path, content):
        """Interrupts each attempt after its first change."""
        if not path.exists() or path.read_bytes() != content:
            write(path, content)
            raise KeyboardInterrupt

    monkeypatch.setattr(upgrade, "write_atomically", write_and_interrupt)
    for interruption_count in count():
        try:
            upgrade.upgrade_workspace(released)
            break
        except KeyboardInterrupt:
            assert interruption_count < 20
    assert interruption_count >= 8
    assert hash_files(released) == hash_files(reference)


def test_status_reports_a_pending_upgrade_and_writes_nothing(root):
    before = hash_artefacts(root, ".")
    result = CliRunner().invoke(cli, ["-C", root, "status", "--json"], catch_exceptions=False)
    assert "upgrades" in json.loads(result.stdout)["versions"][0]
    assert hash_artefacts(root, ".") == before
    upgrade.upgrade_workspace(root)
    assert not upgrade.needs_upgrade(root)


def test_the_upgrade_leaves_standard_output_to_the_commands_json(released, capsys):
    upgrade.upgrade_workspace(released)
    captured = capsys.readouterr()
    assert not captured.out
    assert "Upgraded" in captured.err


def test_dvc_is_stopped_once(root):
    with pytest.raises(InputError, match="was upgraded"):
        run_for_dvc(root, "versions", 1)
    run_for_dvc(root, "versions", 1)
    assert (root / "data/versions/train_boxes.json").exists()


def test_a_param_that_is_deleted_after_the_upgrade_stays_an_error(released):
    upgrade.upgrade_workspace(released)
    edit_file(released / "params.yaml", ("\n  boxes: 0", "\n  #"))
    with pytest.raises(InputError, match=r"captioner: .* missing .*boxes"):
        run_for_dvc(released, "versions", 1)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("dvc.yaml", ("true\n", "true\n    meta: {workspace_format: 99}\n"), "Upgrade Scenewright"),
        ("dvc.yaml", ("  report:", "  train_cook:\n    cmd: ls\n  report:"), "named train_cook"),
        ("dvc.yaml", ("[data/text]", "&a [data/text]\n  mine:\n    deps: *a"), "an anchor"),
        ("params.yaml", ("seed: 0", "seed: [0"), "Can't read"),
    ],
    ids=["later release", "taken name", "anchor", "broken params"],
)
def test_a_refusal_changes_nothing(released, file, change, message):
    edit_file(released / file, change)
    before = hash_files(released)
    with pytest.raises(InputError, match=message):
        upgrade.upgrade_workspace(released)
    assert hash_files(released) == before


def test_another_dvc_project_is_left_alone(released):
    (released / "dvc.yaml").write_text("stages:\n  train:\n    cmd: python train.py\n")
    before = hash_files(released)
    assert not upgrade.upgrade_workspace(released)
    assert hash_files(released) == before


@pytest.mark.parametrize("name", ["scenes", "objects", "dishes"])
def test_format_2_keeps_its_params_records_and_outputs(extract_workspace, name):
    root = extract_workspace(name)
    released_pipeline = upgrade.RELEASED_DIRECTORIES[2] / "pipeline.yaml"
    assert (root / "dvc.yaml").read_text() == released_pipeline.read_text()
    params_before, data_before = read_yaml(root / "params.yaml"), hash_artefacts(root)
    records = read_yaml(root / "dvc.lock")["stages"]
    upgrade.upgrade_workspace(root)

    params.load(root)
    params_after = read_yaml(root / "params.yaml")
    assert (
        flatten_mapping(params_after).items()
        >= flatten_mapping(migrate_params(params_before)).items()
    )
    assert params_after["styles"] == params_before["styles"]
    del data_before["data/.gitignore"]
    assert hash_artefacts(root).items() >= data_before.items()
    repository = DvcRepository(root)
    for stage_name, record in records.items():
        assert not repository.get_record(stage_name).command_changed
        recorded_hashes = {output["path"]: output["md5"] for output in record["outs"]}
        assert repository.get_record(stage_name).outs.items() >= recorded_hashes.items()


def test_records_of_styles_keep_their_names(extract_workspace):
    root = extract_workspace("scenes")
    edit_file(
        root / "params.yaml", ("story: builtin:demo", "sci: builtin:demo, sci-fi: builtin:demo")
    )
    records = write_placeholder_lock(root)
    upgrade.upgrade_workspace(root)
    assert {"read_style@stylist-sci", "read_style@stylist-sci-fi"} <= records.keys()
    assert read_yaml(root / "dvc.lock")["stages"] == records


def test_a_later_template_adds_its_params_dependencies_and_stages(root, later_template):
    edit_file(
        later_template / "params.yaml",
        ("branches:\n", "branches:\n  video: [video]\n"),
        ("\nmasks:\n", "\nvideo:\n  frames: 8\n\nmasks:\n  warmup: 5  # steps\n"),
    )
    edit_file(
        later_template / "dvc.yaml",
        ("data/versions/evaluate.json", "data/versions/evaluate.json, data/prompts"),
        ("\n  report:", "\n  train_video:\n    cmd: scenewright stage train_video\n\n  report:"),
    )
    masks_before = migrate_params(read_yaml(root / "params.yaml"))["masks"]
    upgrade.upgrade_workspace(root)

    after = read_yaml(root / "params.yaml")
    assert (after["branches"]["video"], after["video"]) == ([], {"frames": 8})
    assert after["masks"].items() >= masks_before.items()
    assert "\nmasks:\n  warmup: 5  # steps\n" in (root / "params.yaml").read_text()
    stages = read_yaml(root / "dvc.yaml")["stages"]
    assert "train_video" in stages
    assert (root / "dvc.yaml").read_text() == select_stages(later_template, stages)


def test_an_upgrade_adds_no_stage_or_section_of_a_disabled_branch(released):
    upgrade.upgrade_workspace(released)
    assert not {"train_mirror", "train_stylist"} & read_yaml(released / "dvc.yaml")["stages"].keys()
    assert not {"mirror", "stylist"} & read_yaml(released / "params.yaml").keys()
    assert not composition.find_missing_parts(released).describe()


def test_renamed_params_keep_their_values_and_comments(root):
    edit_file(
        root / "params.yaml",
        ("seed: 0", "seed: 0\ncustom: {batch: 3}"),
        ("  hinge: true  # else the logistic loss", "  'hinge': false  # My ablation."),
    )
    before = read_yaml(root / "params.yaml")
    upgrade.upgrade_workspace(root)
    assert "  'gan_loss': logistic  # My ablation.\n" in (root / "params.yaml").read_text()
    config = params.load(root)
    assert (config.layout.gan_loss, config.custom) == ("hinge", {"batch": 3})
    assert config.boxes.batch_size == before["boxes"]["batch"]


def test_the_users_own_stages_and_their_records_follow_the_renamed_params(released):
    (released / "other.yaml").write_text("boxes: {batch: 1}\nlab: {noise: 2}\n")
    (released / "lab.yaml").write_text("lab: {noise: 2}\n")
    edit_file(released / "dvc.yaml", ("stages:\n", f"vars: [lab.yaml]\nstages:\n{PARAMS_STAGE}"))
    command = "echo 128 0.9 2"
    recorded = {"params.yaml": {"boxes.batch": 128}, "other.yaml": {"boxes.batch": 1}}
    lock = {"schema": "2.0", "stages": {"print_params": {"cmd": command, "params": recorded}}}
    (released / "dvc.lock").write_text(json.dumps(lock))
    upgrade.upgrade_workspace(released)

    record = DvcRepository(released).get_record("print_params")
    assert not record.command_changed
    assert record.params == {
        "params.yaml": (["boxes.batch_size"], {"boxes.batch_size": 128}),
        "other.yaml": (["boxes.batch"], {"boxes.batch": 1}),
    }


def test_format_2_records_match_the_renamed_params(extract_workspace):
    root = extract_workspace("objects")
    upgrade.upgrade_workspace(root)
    values = read_yaml(root / "params.yaml")
    recorded = DvcRepository(root).get_record("train_mirror@mirror").params["params.yaml"][1]
    assert recorded["mirror"] | {"init_from": None} == values["mirror"]
    assert "batch_size" in recorded["mirror"]
