"""The entry point of the `scenewright` command."""

import atexit
import gc
import os
import signal
import sys
from pathlib import Path

import click

from scenewright.core.errors import USER_ERROR_STATUS, InputError

from ..environment import set_environment_defaults
from . import annotate, edit, evaluation, experiment, external, models, sweep
from .help import OverviewGroup

INTERRUPTED_STATUS = 130


@click.group(
    cls=OverviewGroup,
    commands=[
        *experiment.COMMANDS,
        sweep.sweep_grid,
        *models.COMMANDS,
        edit.edit,
        *evaluation.COMMANDS,
        external.external,
        annotate.annotate,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "-C",
    "directory",
    type=click.Path(path_type=Path),
    default=".",
    metavar="DIR",
    help="The workspace or, to use models, an export, a Hugging Face repository or `bundled`. "
    "Other paths stay relative to the working directory.",
)
@click.version_option(package_name="scenewright")
@click.pass_context
def cli(context: click.Context, directory: Path) -> None:
    """Text to boxes, masks, an image and a caption, as one reproducible pipeline."""
    context.obj = directory


def main() -> None:
    set_environment_defaults()
    gc.set_threshold(100_000)  # Importing torch creates a million long-lived objects.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = _run_cli()
    if "prefect" in sys.modules:
        # Prefect's threads keep running, and finalization aborts if one is in an extension module.
        atexit._run_exitfuncs()
        os._exit(status)
    gc.freeze()  # Skips a full garbage collection at interpreter exit.
    sys.exit(status)


def _run_cli() -> int:
    """Return the exit status. A user error prints one line, without a traceback, and gives 2."""
    try:
        return cli(prog_name="scenewright", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return 0
    except click.ClickException as error:
        message, status = error.format_message(), USER_ERROR_STATUS
    except InputError as error:
        message, status = str(error), USER_ERROR_STATUS
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        status = USER_ERROR_STATUS
    except click.Abort:
        message, status = "Interrupted. The next run resumes from here.", INTERRUPTED_STATUS
    click.echo(f"Error: {' '.join(message.splitlines())}", err=True)
    return status
