"""The command `sweep`."""

import json
import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .evaluation import echo_comparison, score_option
from .experiment import json_option, run_experiment
from .options import force_option

if TYPE_CHECKING:
    from scenewright.report.comparison import Comparison

    from ..sweep import Sweep

EXECUTION_OPTIONS = ("workers", "devices", "cluster", "compile_steps", "logger_names")


@click.command("sweep", params=[p for p in run_experiment.params if p.name in EXECUTION_OPTIONS])
@click.option(
    "--set",
    "assignments",
    multiple=True,
    required=True,
    metavar="KEY=A,B",
    help="One axis of the grid: a param and its values.",
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the table as .html, .csv, .md or .tex.",
)
@score_option
@force_option
@json_option
@click.pass_obj
def sweep_grid(
    directory: Path,
    /,
    assignments: tuple[str, ...],
    out: Path | None,
    score_patterns: tuple[str, ...],
    force: bool,
    compile_steps: bool | None,
    logger_names: str | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Run every combination of the values as a DVC experiment, and print their scores.

    The workspace's own params and results don't change. Repeat the command to resume it.
    """
    from scenewright.report.comparison import convert_to_builtins
    from scenewright.report.comparison_files import check_comparison_suffix, write_comparison
    from scenewright.storage.outputs import open_output_file

    from .. import workspace
    from ..environment import export_training_flags
    from ..grid import expand_grid
    from ..inputs import resolve_changes
    from ..sweep import run_sweep

    export_training_flags(compile_steps, logger_names)
    root = workspace.find_workspace(directory)
    grid = [resolve_changes(changes, root) for changes in expand_grid(assignments)]
    with ExitStack() as stack:
        if out:
            check_comparison_suffix(out)
            staging_path = stack.enter_context(open_output_file(out, force=force))
        sweep = stack.enter_context(run_sweep(root, grid, **options))
        status = _echo_failures(sweep)
        comparison = _compare_variants(sweep, score_patterns)
        if as_json:
            experiments = {
                variant.name: {"changes": variant.changes, "stages": variant.result.outcomes}
                for variant in sweep.variants
            }
            table = convert_to_builtins(comparison) if comparison else {}
            record = {"sweep": sweep.name, "experiments": experiments, **table}
            click.echo(json.dumps(record, indent=2, default=str))
        if comparison is None:
            raise click.exceptions.Exit(status)  # An exception keeps an earlier file at --out.
        if out:
            write_comparison(staging_path, comparison)
    if not as_json:
        echo_comparison(comparison)
        command = f"scenewright -C {shlex.quote(str(directory))} compare {sweep.name} --out FILE"
        click.echo(f"\nWrote {out}" if out else f"\nTo write this table: {command}")
    return status


def _echo_failures(sweep: "Sweep") -> int:
    """Print each distinct failure once, and return the exit status."""
    from ..workspace import get_log_path

    failures = [
        (variant, name, failure, get_log_path(variant.root, name))
        for variant in sweep.variants
        for name, failure in variant.result.failures.items()
    ]
    for name, failure in dict.fromkeys((name, failure) for _, name, failure, _ in failures):
        matches = [(v.name, log) for v, n, f, log in failures if (n, f) == (name, failure)]
        suffix = next((f" Log: {log}" for _, log in matches if log.exists()), "")
        experiments = ", ".join(experiment for experiment, _ in matches)
        click.echo(f"Error: {name} in {experiments}: {failure.cause}{suffix}", err=True)
    if not failures:
        return 0
    return 2 if all(failure.is_user_error for _, _, failure, _ in failures) else 1


def _compare_variants(sweep: "Sweep", score_patterns: tuple[str, ...]) -> "Comparison | None":
    """Compare the variants that succeeded, if any did."""
    from scenewright.report.comparison import Side, compare_sides
    from scenewright.report.results import RunResults, read_run_results

    from ..sweep import format_changes

    groups: dict[str, list[RunResults]] = {}
    for variant in sweep.variants:
        if not variant.result.failures:
            key = format_changes({k: v for k, v in variant.changes.items() if k != "seed"})
            groups.setdefault(key, []).append(read_run_results(variant.root, variant.name))
    sides = [Side.from_runs(runs) for runs in groups.values()]
    return compare_sides(sides, score_patterns) if sides else None
