"""The commands `score` and `compare`."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

import scenewright

from .experiment import json_option
from .options import force_option

if TYPE_CHECKING:
    from scenewright.report.comparison import Comparison

SCORE_FIELDS = ("value", "low", "high", "judge", "samples")
DEFAULT_COMPARISON_PATH = Path("comparison.html")

score_option = click.option(
    "--score",
    "score_patterns",
    multiple=True,
    metavar="PATTERN",
    help="The scores to show, such as kid or 'predicted.*'.  [default: those that differ]",
)


@click.command("score")
@click.argument("generated_directory", metavar="FAKE_DIR", type=click.Path(path_type=Path))
@click.argument("real_directory", metavar="REAL_DIR", type=click.Path(path_type=Path))
@click.option(
    "--judge",
    metavar="MODEL",
    help="A timm model, fid-inception, or a .pth of its weights.  [default: timm's Inception]",
)
@click.option("--dinov2", is_flag=True, help="Also score in DINOv2's features.")
@click.option(
    "--size",
    type=int,
    metavar="N",
    help="First resize all images to N x N pixels; 0 keeps their sizes.  "
    "[default: the lower resolution of the two directories]",
)
@json_option
def score_directories(
    generated_directory: Path, real_directory: Path, as_json: bool, **options: Any
) -> None:
    """Score a directory of generated images against one of real images: KID, FID and IS."""
    from scenewright.report.naming import format_interval, format_value, get_metric_label
    from scenewright.report.plain_text import align_columns

    scores = scenewright.score(generated_directory, real_directory, **options)
    for note in dict.fromkeys(result.note for result in scores.values() if result.note):
        click.echo(f"Note: {note}", err=True)
    if as_json:
        records = {
            name: {key: getattr(result, key) for key in SCORE_FIELDS}
            for name, result in scores.items()
        }
        click.echo(json.dumps(records, indent=2))
    else:
        rows = [
            [
                get_metric_label(name),
                format_value(result.value, name),
                format_interval(result, name),
                f"n = {result.samples}",
                result.judge,
            ]
            for name, result in scores.items()
        ]
        click.echo(align_columns(rows))


@click.command("compare")
@click.argument("experiments", metavar="EXPERIMENT...", nargs=-1, required=True)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="An .html page with the images, or a .csv, .md or .tex table.  "
    f"[default: {DEFAULT_COMPARISON_PATH}, which replaces the previous comparison]",
)
@score_option
@force_option
@json_option
@click.pass_obj
def compare_experiments(
    directory: Path,
    experiments: tuple[str, ...],
    out: Path | None,
    score_patterns: tuple[str, ...],
    force: bool,
    as_json: bool,
) -> None:
    """Compare the params, scores and images of experiments.

    Each is a workspace, a directory of workspaces, a git revision, a DVC experiment or a sweep.
    Runs that differ only in their seed are averaged, unless they are the only two arguments.
    """
    from scenewright.report.comparison import compare_sides, convert_to_builtins
    from scenewright.report.comparison_files import check_comparison_suffix, write_comparison
    from scenewright.storage.outputs import open_output_file

    from ..comparison import read_sides

    if out is None:
        out, force = DEFAULT_COMPARISON_PATH, True
    check_comparison_suffix(out)
    with open_output_file(out, force=force) as staging_path, TemporaryDirectory() as scratch:
        sides = read_sides(experiments, directory, Path(scratch))
        comparison = compare_sides(sides, score_patterns)
        write_comparison(staging_path, comparison)
    if as_json:
        click.echo(json.dumps(convert_to_builtins(comparison), indent=2, default=str))
    else:
        echo_comparison(comparison)
        click.echo(f"\nWrote {out}")


def echo_comparison(comparison: "Comparison") -> None:
    from scenewright.report.comparison_files import render_text

    click.echo(render_text(comparison, shutil.get_terminal_size((100, 24)).columns))


COMMANDS = (score_directories, compare_experiments)
