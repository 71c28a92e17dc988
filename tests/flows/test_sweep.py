"""`scenewright sweep`. benchmarks/sweeps.py compares a whole one with `dvc exp run`."""

import json
import re
import shlex
import signal
from collections import Counter

import pytest
from click.testing import CliRunner
from running import run_in_background, wait_until
from workspaces import CHECKOUT, hash_artefacts, run_command, run_scenewright

from scenewright.core.config import read_yaml
from scenewright.core.errors import InputError
from scenewright.flows import params, scaffold
from scenewright.flows.cli.main import cli
from scenewright.flows.cli.sweep import sweep_grid
from scenewright.flows.experiments import ExperimentStore
from scenewright.flows.grid import expand_grid
from scenewright.flows.repository import DvcRepository
from scenewright.flows.status import find_stale_stages
from scenewright.flows.sweep import render_variant_params
from scenewright.flows.variants import create_variant, list_committed_files

ABLATIONS = re.findall(
    r"(?m)^\| (.+?) \| `(.+?)` \| .* \| `scenewright sweep (.+)` \|$",
    (CHECKOUT / "docs/sweeps.md").read_text("utf-8"),
)
# `shared` reads no swept param. `evaluate` waits for the file $RELEASE, and fails at level 3.
PIPELINE = """
stages:
  versions:
    cmd: scenewright stage versions
    always_changed: true
    outs: [data/versions: {persist: true}]
    meta: %s
  shared:
    cmd: echo shared | tee -a "$CALLS" > data/shared.txt
    deps: [data/prompts]
    outs: [data/shared.txt]
  evaluate:
    cmd:
      - until test -e "$RELEASE"; do sleep 0.05; done
      - test ${custom.level} != 3 && echo ${custom.level} >> "$CALLS"
      - sed s/VALUE/${custom.level}/ template.json > data/metrics.json
    deps: [data/shared.txt, template.json]
    metrics: [data/metrics.json]
  report:
    cmd: touch data/report.html
    deps: [data/metrics.json]
    params: [seed, custom]
    outs: [data/report.html]
"""


@pytest.fixture(autouse=True)
def _restore_current_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def new_workspace(tmp_path_factory):
    scaffold.create(root := tmp_path_factory.mktemp("new"), "tiny", None, {})
    return root


def commit_all(directory):
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.org"
    run_command("git", "add", "-A", cwd=directory)
    run_command("git", *identity, "commit", "-m", "Baseline", cwd=directory)


def test_grid_is_the_product_of_yaml_values():
    assert expand_grid(["a.lr=1e-3, 0.003", "b=[1,2],[]", "c='x, y'"]) == [
        {"a.lr": lr, "b": b, "c": "x, y"} for lr in (0.001, 0.003) for b in ([1, 2], [])
    ]
    assert expand_grid(["a={b: 1, c: R&D_5%},{b: 2}"]) == [{"a.b": 1, "a.c": "R&D_5%"}, {"a.b": 2}]


@pytest.mark.parametrize(
    ("assignments", "cause"),
    [
        (["seed"], "has no values"),
        (["seed=0,,1"], "aren't valid YAML"),
        (["seed=0,0"], "repeats a value"),
        (["seed=0,1", "seed=2"], "seed is set twice"),
        (["layout={lr: 1}", "layout.lr=2"], "layout.lr is set twice"),
        ([f"custom.{name}=0,1" for name in range(40)], "at most 128"),
        (["layout.lrr=1,2"], "Did you mean 'layout.lr'"),
        (["layout.steps=1,many"], "layout.steps can't be 'many'"),
        (["mirror.lr=0.1,0.2"], "No enabled stage reads mirror.lr"),
        (["layout={steps: 4},{batch_size: 4}"], "give the same params"),
    ],
)
def test_a_wrong_grid_is_refused_before_any_stage_runs(new_workspace, assignments, cause):
    arguments = ["-C", str(new_workspace), "sweep", *(f"--set={item}" for item in assignments)]
    with pytest.raises(InputError, match=cause):
        CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert not (new_workspace / ".dvc/tmp/exps").exists()


def test_every_paper_has_a_documented_ablation():
    expected = {"Hong et al.", "MirrorGAN++", "CookGAN", "TMGAN", "SemStyle"}
    assert {paper for paper, *_ in ABLATIONS} == expected


@pytest.mark.parametrize(("paper", "preset", "arguments"), ABLATIONS)
def test_a_documented_ablation_is_valid_for_its_preset(tmp_path, paper, preset, arguments):
    scaffold.create(tmp_path, preset, None, {})
    assignments = sweep_grid.make_context("sweep", shlex.split(arguments)).params["assignments"]
    assert len(set(render_variant_params(tmp_path, expand_grid(assignments)))) > 1


def test_a_variant_starts_from_the_results_and_writes_nothing_to_the_workspace(workspace):
    for name in ("images/a.jpg", "data/models/mine.pt", "data/prompts/new.txt"):
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text("a cat")
    before, repository = hash_artefacts(workspace), DvcRepository(workspace)
    files = list_committed_files(repository, ExperimentStore(workspace))
    assert "data/prompts/new.txt" in files
    assert not files & {"images/a.jpg", "data/models/mine.pt"}

    text = params.render_changes(workspace / "params.yaml", {"masks.steps": 5})
    variant = create_variant(repository, workspace / ".dvc/tmp/exps/variant", files, text)
    stale_stages = find_stale_stages(variant, variant.stages)
    assert [name for name in stale_stages if name.startswith("train_")] == ["train_masks@layout"]
    for name in ("images/a.jpg", "data/models/mine.pt"):
        assert (variant.root / name).resolve() == workspace / name
    for name in (*variant.list_outputs(), *files):
        assert (variant.root / name).resolve().is_relative_to(variant.root)
    assert hash_artefacts(workspace) == before


def test_an_output_outside_the_workspace_is_refused(tmp_path):
    scaffold.create(root := tmp_path / "study", "tiny", None, {})
    with (root / "dvc.yaml").open("a") as pipeline:
        pipeline.write(f"  mine: {{cmd: 'true', outs: [{tmp_path}/table.txt: {{cache: false}}]}}\n")
    with pytest.raises(InputError, match=r"table\.txt is outside the workspace"):
        create_variant(DvcRepository(root), root / ".dvc/tmp/exps/variant", (), "")


def test_an_experiment_in_a_larger_repository_changes_only_its_own_files(tmp_path):
    for name in ("lab/notes.txt", "lab/study/params.yaml", "lab/study/old.txt", "new/params.yaml"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    run_command("git", "init", "lab")
    commit_all("lab")
    store = ExperimentStore(tmp_path / "lab/study")
    for name in ("sweep-ab-10", "sweep-ab-2", "sweep-abc-1"):
        store.save(
            name, "Trial", store.get_baseline(), tmp_path / "new", store.list_tracked_files()
        )
    commits = store.find_sweep("sweep-ab")
    assert list(commits) == ["sweep-ab-2", "sweep-ab-10"]
    difference = run_command(
        "git", "diff", "--name-status", "HEAD", commits["sweep-ab-2"], cwd="lab"
    )
    assert difference.stdout.split() == ["D", "study/old.txt", "M", "study/params.yaml"]
    assert run_command("git", "status", "--short", cwd="lab").stdout == ""


def test_a_sweep_shares_stages_resumes_and_survives_a_failed_variant(tmp_path):
    branches = {f"branches.{name}": [] for name in ("boxes", "layout", "captions", "styles")}
    scaffold.create(
        workspace := tmp_path / "my study", "tiny", None, branches | {"custom.level": 0}
    )
    meta = read_yaml(workspace / "dvc.yaml")["stages"]["versions"]["meta"]
    (workspace / "dvc.yaml").write_text(PIPELINE % json.dumps(meta))
    template = '{"format": 1, "real": {"cider": {"value": VALUE, "samples": 8}}}'
    (workspace / "template.json").write_text(template)
    commit_all(workspace)
    before = hash_artefacts(workspace)
    environment = {"CALLS": str(tmp_path / "calls"), "RELEASE": str(tmp_path / "release")}
    arguments = "sweep", "--set=custom.level=1,2,3", "--json", "--out", tmp_path / "table.md"
    with run_in_background(workspace, "scenewright", *arguments, **environment) as process:
        wait_until(
            lambda: (
                list(workspace.glob(".dvc/tmp/exps/*/*/.scenewright/logs/evaluate.log"))
                or process.poll() is not None
            )
        )
        process.send_signal(signal.SIGINT)
        assert "Interrupted" in process.communicate()[1]

    (tmp_path / "release").touch()
    result = run_scenewright(workspace, *arguments, status=1, **environment)
    sweep = json.loads(result.stdout)
    first, second, third = sweep["experiments"]
    assert Counter((tmp_path / "calls").read_text().split()) == {"shared": 1, "1": 1, "2": 1}
    assert sweep["experiments"][first]["stages"]["shared"] == "restored"
    assert re.search(f"Error: evaluate in {third}: .* Log: ", result.stderr)
    assert sweep["params"] == {"custom.level": [1, 2]}
    assert "| B | 2 | **2.000** |" in (tmp_path / "table.md").read_text()
    assert hash_artefacts(workspace) == before
    assert run_command("git", "status", "--short", cwd=workspace).stdout == ""

    command = ["-C", str(workspace), "compare", sweep["sweep"], "--json"]
    compared = json.loads(CliRunner().invoke(cli, command, catch_exceptions=False).stdout)
    assert compared.items() <= sweep.items()
    run_command("dvc", "exp", "apply", second, cwd=workspace)
    assert (workspace / "data/metrics.json").read_text() == template.replace("VALUE", "2")
    repository = DvcRepository(workspace)
    assert find_stale_stages(repository, repository.stages) == {}
