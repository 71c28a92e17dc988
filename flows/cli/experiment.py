"""Commands that create, run and monitor an experiment."""

import json
import shlex
from pathlib import Path
from typing import Any

import click

from .help import PresetListingCommand, StageListingCommand

MAX_PRINTED_REASONS = 5

set_option = click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Change params.yaml."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")
devices_option = click.option(
    "--devices",
    type=click.IntRange(1),
    default=1,
    envvar="SCENEWRIGHT_DEVICES",
    help="GPUs, or else CPU processes, for each training stage.",
)


@click.command("init", cls=PresetListingCommand)
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--preset", metavar="NAME", help="[default: one that fits --data, or scenes-demo]")
@click.option(
    "--data", type=click.Path(path_type=Path), help="The dataset's directory or annotation file."
)
@set_option
def init_workspace(
    directory: Path, preset: str | None, data: Path | None, assignments: tuple[str, ...]
) -> None:
    """Create a workspace."""
    from .. import params, scaffold
    from ..inputs import resolve_changes

    changes = resolve_changes(params.parse_assignments(assignments), directory)
    preset, description, notes = scaffold.create(directory, preset, data, changes)
    for line in (*description, *(f"Note: {note}" for note in notes)):
        click.echo(line)
    command = f"scenewright -C {shlex.quote(str(directory))} run"
    click.echo(f"Made {directory} from {preset}. Next: {command}")


@click.command("run", cls=StageListingCommand)
@click.argument("stages", metavar="[STAGE]...", nargs=-1)
@set_option
@click.option("--force", is_flag=True, help="Run the named stages, or all, even if up to date.")
@click.option(
    "--keep-models/--retrain",
    default=None,
    help="Keep, or train again, the models that only changes to Scenewright's code have outdated.",
)
@click.option(
    "--workers",
    type=click.IntRange(1),
    envvar="SCENEWRIGHT_WORKERS",
    help="The maximum number of concurrent stages.",
)
@devices_option
@click.option(
    "--compile/--no-compile",
    "compile_steps",
    default=None,
    help="Train through torch.compile, with CUDA graphs on a GPU.  [default: no-compile]",
)
@click.option(
    "--logger",
    "logger_names",
    metavar="NAMES",
    help="Of tensorboard, wandb, mlflow and none, separated by commas.  [default: tensorboard]",
)
@click.option(
    "--cluster", metavar="ADDRESS", envvar="SCENEWRIGHT_CLUSTER", help="Send stages to Ray."
)
@json_option
@click.pass_obj
def run_experiment(
    directory: Path,
    /,
    stages: tuple[str, ...],
    assignments: tuple[str, ...],
    force: bool,
    keep_models: bool | None,
    compile_steps: bool | None,
    logger_names: str | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Bring the experiment, or the named stages, up to date."""
    from .. import params, workspace
    from ..environment import export_training_flags
    from ..inputs import resolve_changes
    from ..run import run_pipeline

    export_training_flags(compile_steps, logger_names)
    root = workspace.find_workspace(directory)
    changes = resolve_changes(params.parse_assignments(assignments), root)
    result = run_pipeline(root, stages, changes, force, keep_models, **options)
    for name, failure in result.failures.items():
        log_file = workspace.get_log_path(root, name)
        suffix = f" Log: {log_file}" if log_file.exists() else ""
        click.echo(f"Error: {name}: {failure.cause}{suffix}", err=True)
    if as_json:
        click.echo(json.dumps(result.outcomes, indent=2))
    elif not result.failures:
        if set(result.outcomes.values()) == {"unchanged"}:
            click.echo("Everything is up to date.")
        if "report" in result.outcomes:
            from scenewright.report.plain_text import render_headline_scores

            click.echo(render_headline_scores(root))
            click.echo(f"Report: {root / 'data' / 'report.html'}")
    if not result.failures:
        return 0
    return 2 if all(failure.is_user_error for failure in result.failures.values()) else 1


@click.command("status")
@json_option
@click.pass_obj
def print_status(directory: Path, as_json: bool) -> None:
    """List the stages that would run, and why."""
    from .. import params, workspace
    from ..composition import find_missing_parts
    from ..repository import DvcRepository
    from ..status import describe_frozen_stages, find_stale_stages
    from ..upgrade import needs_upgrade

    root = workspace.find_workspace(directory)
    if needs_upgrade(root):
        reason = "the workspace has an earlier format, which the next run upgrades"
        stale_stages = {"versions": [reason]}
    else:
        params.load(root)
        repository = DvcRepository(root)
        stale_stages = find_stale_stages(repository, repository.stages)
        missing = find_missing_parts(root)
        if missing.sections:
            reason = f"the next run adds {', '.join(missing.sections)} to params.yaml"
            stale_stages.setdefault("versions", []).append(reason)
        stale_stages |= {name: ["the next run adds it to dvc.yaml"] for name in missing.stages}
        for sentence in describe_frozen_stages(repository):
            click.echo(f"Note: {sentence}", err=as_json)
    if as_json:
        click.echo(json.dumps(stale_stages, indent=2))
    elif not stale_stages:
        click.echo("Everything is up to date.")
    else:
        width = max(map(len, stale_stages))
        for name, reasons in stale_stages.items():
            if (omitted_count := len(reasons) - MAX_PRINTED_REASONS) > 1:
                reasons[MAX_PRINTED_REASONS:] = [f"{omitted_count} more, listed by --json"]
            click.echo(f"{name:{width}}  {'; '.join(reasons)}")


@click.command("ui")
@click.option("--port", type=click.IntRange(0, 65535), default=4200, show_default=True)
@click.option("--browser/--no-browser", default=True, help="Open the page.")
def open_dashboard(port: int, browser: bool) -> None:
    """Open Prefect's dashboard of past and present runs."""
    import threading
    import webbrowser
    from contextlib import suppress

    from .. import server

    with server.ensure_server(port, dashboard=True) as address:
        from ..history import close_abandoned_runs

        close_abandoned_runs()
        click.echo(f"Dashboard: {address}")
        if builtin_port := server.get_builtin_port():
            click.echo(f"Password file: {server.get_password_path(builtin_port)}")
        if browser:
            webbrowser.open(f"{address}/runs")
        if server.is_embedded():
            click.echo("Ctrl-C closes it.")
            with suppress(KeyboardInterrupt):
                threading.Event().wait()


@click.command("serve")
@click.option("--name", help="The deployment's name.  [default: the workspace's]")
@click.pass_obj
def serve_flow(directory: Path, name: str | None) -> None:
    """Serve the flow as a deployment of the server at PREFECT_API_URL."""
    import os

    from scenewright.core.errors import InputError

    from .. import server, workspace

    root = workspace.find_workspace(directory)
    if not os.environ.get("PREFECT_API_URL"):
        raise InputError("Set PREFECT_API_URL first, for example to that of `scenewright ui`.")
    with server.ensure_server(), server.terminate_with_builtin_server():
        from prefect.types.entrypoint import EntrypointType

        from ..flow import run_stages

        run_stages.serve(
            name or root.name,
            parameters={"workspace": str(root)},
            limit=1,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )


@click.command("stage", hidden=True)
@click.argument("name")
@devices_option
@click.pass_obj
def run_stage(directory: Path, name: str, devices: int) -> None:
    """Run one stage, as dvc.yaml does."""
    from .. import workspace
    from ..run import run_for_dvc

    run_for_dvc(workspace.find_workspace(directory), name, devices)


COMMANDS = (init_workspace, run_experiment, print_status, open_dashboard, serve_flow, run_stage)
