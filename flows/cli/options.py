"""Options that several commands share, and the models that they select."""

from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

import scenewright

if TYPE_CHECKING:
    from scenewright.api import Workspace

force_option = click.option(
    "--force",
    is_flag=True,
    help="Replace Scenewright's earlier output at --out. Other and modified files are kept.",
)
trust_option = click.option(
    "--trust-remote-code", is_flag=True, help="Allow the plugins of an export, which run its code."
)


def load_models(trust_remote_code: bool = False) -> "Workspace":
    """The models that -C names. Without -C, the current workspace's, or else the bundled ones."""
    context = click.get_current_context().find_root()
    is_default = context.get_parameter_source("directory") is ParameterSource.DEFAULT
    location = None if is_default else context.obj
    return scenewright.load(location, trust_remote_code=trust_remote_code)
