"""`compare` on workspaces. test_sharing.py tries it on git revisions."""

import base64
import io
import json
import re
import shutil
from contextlib import chdir
from hashlib import md5

import pytest
from click.testing import CliRunner
from PIL import Image
from workspaces import run_expecting_error, run_scenewright

from scenewright.core.config import read_yaml
from scenewright.core.errors import InputError
from scenewright.evaluation.metrics import get_metric
from scenewright.evaluation.scores import read_scores
from scenewright.flows import params
from scenewright.flows.cli.main import cli
from scenewright.report.plain_text import render_headline_scores


def write_fake_results(trained, root, kid, scores=(), **changes):
    """The results of a run with other params, another KID from text, and other such `scores`."""
    shutil.copytree(trained / "data/drawn/prompts", root / "data/drawn/prompts")
    for name in ("dvc.yaml", "params.yaml"):
        shutil.copy(trained / name, root)
    params.update(root, changes)
    metrics = json.loads((trained / "data/metrics.json").read_text())
    metrics["predicted"]["kid"] |= {"value": kid, "low": kid - 0.002, "high": kid + 0.002}
    metrics["predicted"].update(scores)
    (root / "data/metrics.json").write_text(json.dumps(metrics))
    report = {
        "deps": [
            {"path": "data/metrics.json", "md5": md5(json.dumps(metrics).encode()).hexdigest()}
        ],
        "params": {"params.yaml": read_yaml(root / "params.yaml")},
    }
    (root / "dvc.lock").write_text(json.dumps({"stages": {"report": report}}))
    return root


def run_compare(directory, *arguments):
    with chdir(directory):
        command = ["compare", *map(str, arguments), "--json"]
        comparison = json.loads(CliRunner().invoke(cli, command, catch_exceptions=False).stdout)
    return comparison["params"], {
        (row["group"], row["metric"]): row for row in comparison["scores"]
    }


def test_it_shows_the_params_that_gave_the_results_and_the_same_prompts(trained, tmp_path):
    other = write_fake_results(trained, tmp_path / "<b>other", 99.0, **{"layout.steps": 5})
    params.update(other, {"masks.steps": 77})  # Edited, and not yet run.
    differing, rows = run_compare(tmp_path, trained, other)
    assert differing == {"layout.steps": [4, 5]}
    assert rows["predicted", "kid"]["verdict"] == "B is higher"
    assert rows["real", "kid"]["verdict"] == ""
    page = (tmp_path / "comparison.html").read_text()
    assert page.count("<img") == 2 * 8
    assert "<b>other" not in page
    assert str(tmp_path.parent) not in page
    embedded = map(base64.b64decode, re.findall(r'base64,([^"]+)', page))
    generated = (trained / "data/drawn/prompts/pictures").glob("*.png")
    assert {Image.open(io.BytesIO(png)).tobytes() for png in embedded} == {
        Image.open(path).tobytes() for path in generated
    }


def test_several_seeds_give_their_mean_and_spread(trained, tmp_path):
    for seed, kid in enumerate((0.010, 0.020, 0.030)):
        write_fake_results(trained, tmp_path / "base" / str(seed), kid, seed=seed)
    for seed, kid in enumerate((0.030, 0.030)):
        write_fake_results(trained, tmp_path / f"new{seed}", kid, seed=seed)
    differing, rows = run_compare(tmp_path, "base", "new0,new1")
    row = rows["predicted", "kid"]
    assert differing == {"seed": [[0, 1, 2], [0, 1]]}
    assert (row["a"]["score"]["value"], row["a"]["spread"]) == pytest.approx((0.02, 0.01))
    assert row["a"]["score"]["high"] == pytest.approx(0.02 + 4.303 * 0.01 / 3**0.5, abs=1e-5)
    assert row["b"]["score"]["low"] == pytest.approx(0.028)
    assert row["verdict"] == ""
    assert (
        "20.0 ± 10.0" in run_scenewright(tmp_path, "compare", "base", "new0", cwd=tmp_path).stdout
    )


def test_more_than_two_runs_are_grouped_by_params_and_code(trained, tmp_path):
    names = []
    for name, seed, steps in ("a0", 0, 4), ("b0", 0, 5), ("a1", 1, 4), ("b1", 1, 5), ("c", 2, 4):
        changes = {"seed": seed, "layout.steps": steps}
        names.append(write_fake_results(trained, tmp_path / "runs" / name, 0.01, **changes))
    lock = json.loads((names[-1] / "dvc.lock").read_text())
    lock["stages"]["versions"] = {"outs": [{"path": "data/versions", "md5": "other code"}]}
    (names[-1] / "dvc.lock").write_text(json.dumps(lock))
    assert run_compare(tmp_path, *names)[0] == {
        "seed": [[0, 1], [0, 1], 2],
        "layout.steps": [4, 5, 4],
    }
    assert run_compare(tmp_path, "runs")[0] == {"seed": [[0, 1, 2], [0, 1]], "layout.steps": [4, 5]}
    assert run_compare(tmp_path, "runs/a0", "runs/a1")[0] == {"seed": [0, 1]}


def test_headline_scores_are_those_of_the_images_and_layouts(trained):
    scores, text = read_scores(trained / "data/metrics.json"), render_headline_scores(trained)
    (line,) = (line for line in text.splitlines() if "predicted layouts" in line)
    assert f"{1000 * scores['predicted']['kid'].value:.1f}" in line
    assert f"{scores['predicted']['cider'].value:.3f}" in line
    assert f"{scores['boxes']['counting_accuracy'].value:.3f}" in text


@pytest.mark.parametrize(("samples", "verdict"), [(16, "B is higher"), (400, "judged differently")])
def test_more_samples_do_not_pass_for_a_better_inception_score(trained, tmp_path, samples, verdict):
    for name, value, count in ("a", 3, 16), ("b", 8, samples):
        score = {"value": value, "samples": count, "low": value - 1, "high": value + 1}
        write_fake_results(trained, tmp_path / name, 0.01, {"is": score, "kid": score})
    _, rows = run_compare(tmp_path, "a", "b")
    assert rows["predicted", "is"]["verdict"] == verdict
    assert rows["predicted", "kid"]["verdict"] == "B is higher"


def test_only_the_default_page_is_replaced_without_force(trained, tmp_path, monkeypatch):
    def invoke_compare(*options):
        arguments = ["compare", str(trained), str(trained), *options]
        assert CliRunner().invoke(cli, arguments, catch_exceptions=False).exit_code == 0

    monkeypatch.chdir(tmp_path)
    invoke_compare("--out", "x.csv")
    assert (tmp_path / "x.csv").read_text("utf-8-sig").startswith('"side","name","group"')
    with pytest.raises(InputError, match="pass --force"):
        invoke_compare("--out", "x.csv")
    invoke_compare("--out", "x.csv", "--force")
    invoke_compare()
    invoke_compare()
    with (tmp_path / "comparison.html").open("a") as page:
        page.write("<p>My conclusion</p>")
    with pytest.raises(InputError, match="was modified"):
        invoke_compare()


def test_every_metric_but_kid_and_box_nll_has_a_range_that_contains_its_value(trained):
    for scores in read_scores(trained / "data/metrics.json").values():
        for metric, score in scores.items():
            properties = get_metric(metric)
            assert properties.minimum <= score.value <= properties.maximum, metric
            is_unbounded = properties.maximum == -properties.minimum == float("inf")
            assert is_unbounded == metric.endswith(("kid", "box_nll")), metric


def test_user_errors_are_named_and_no_file_is_lost(trained, tmp_path):
    def refused(*arguments):
        return run_expecting_error(tmp_path, "compare", *arguments, cwd=tmp_path)

    write_fake_results(trained, tmp_path / "a", 0.01)
    write_fake_results(trained, tmp_path / "b", 0.01, **{"seed": 1, "boxes.lr": 0.1})
    assert "differ in boxes.lr" in refused("a,b", "a")
    assert "have one seed" in refused("a,a", "b")
    assert "c is no workspace" in refused("a", "c")
    assert "params.yaml. End --out in .html, .csv" in refused("a", "b", "--out", "a/params.yaml")
    (tmp_path / "b/data/metrics.json").write_text('{"format": 1}')
    assert "stopped short" in refused("a", "b")
    (tmp_path / "b/dvc.lock").unlink()
    assert "b has no results" in refused("a", "b")
