"""Read the runs that the arguments of `compare` name, and group them into sides."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from scenewright.core.config import read_yaml
from scenewright.core.errors import InputError
from scenewright.report.comparison import Side, find_setting_differences
from scenewright.report.results import (
    METRICS_PATH,
    PLUGINS_DIRECTORY,
    PROMPTS_DIRECTORY,
    PROVENANCE_PATH,
    RunResults,
    read_run_results,
)

from . import workspace
from .yaml_text import get_value

RESULT_PATHS = ("dvc.lock", METRICS_PATH, PROMPTS_DIRECTORY, PLUGINS_DIRECTORY, PROVENANCE_PATH)


class _Run(NamedTuple):
    root: Path
    results: RunResults


def read_sides(arguments: Sequence[str], workspace_directory: Path, scratch: Path) -> list[Side]:
    """Read the sides that `arguments` name. Revisions are copied into `scratch`.

    A comma-separated list is one side, and a directory or a sweep has one side per setting. Among
    more than two arguments, single runs are pooled if they are replicates.
    """
    groups: list[list[_Run]] = []
    names, single_run_groups = dict[int, str](), list[list[_Run]]()
    for argument in arguments:
        parts = _split_argument(argument)
        runs = [run for part in parts for run in _read_runs(part, workspace_directory, scratch)]
        if len(runs) == 1 and len(arguments) > 2:
            groups += _add_to_groups(single_run_groups, runs, _is_replicate)
            continue
        new_groups = [runs] if len(parts) > 1 else _add_to_groups([], runs, _has_same_settings)
        if len(new_groups) == 1:
            names[len(groups)] = argument
        groups += new_groups
    sides = [Side.from_runs([run.results for run in group]) for group in groups]
    return [side._replace(name=names.get(index, side.name)) for index, side in enumerate(sides)]


def _add_to_groups(
    groups: list[list[_Run]], runs: Iterable[_Run], matches: Callable[[_Run, _Run], bool]
) -> list[list[_Run]]:
    """Add each run to the first group whose members it all `matches`. Returns the new groups."""
    initial_count = len(groups)
    for run in runs:
        group = next((g for g in groups if all(matches(run, member) for member in g)), None)
        if group is None:
            groups.append([run])
        else:
            group.append(run)
    return groups[initial_count:]


def _has_same_settings(first: _Run, second: _Run) -> bool:
    return not find_setting_differences(first.results, second.results)


def _is_replicate(first: _Run, second: _Run) -> bool:
    """Whether the runs have different seeds, and the same other params, code and data."""
    if first.results.params["seed"] == second.results.params["seed"]:
        return False
    locks = (read_yaml(run.root / "dvc.lock") for run in (first, second))
    fingerprints = (repr(get_value(lock, "stages.versions.outs")) for lock in locks)
    return _has_same_settings(first, second) and len(set(fingerprints)) == 1


def _split_argument(argument: str) -> list[str]:
    names = [argument] if Path(argument).is_dir() else [n.strip() for n in argument.split(",")]
    if not all(names):
        raise InputError(f"'{argument}' has an empty name. Separate the runs by single commas.")
    return names


def _read_runs(name: str, workspace_directory: Path, scratch: Path) -> list[_Run]:
    roots = {str(root): root for root in _list_workspaces(Path(name))}
    roots = roots or _copy_revisions(name, workspace_directory, scratch)
    return [_Run(root, read_run_results(root, run_name)) for run_name, root in roots.items()]


def _list_workspaces(directory: Path) -> list[Path]:
    """`directory` if it is a workspace, and otherwise the workspaces directly in it."""
    if workspace.is_workspace(directory):
        return [directory]
    return sorted(filter(workspace.is_workspace, directory.iterdir())) if directory.is_dir() else []


def _copy_revisions(name: str, workspace_directory: Path, scratch: Path) -> dict[str, Path]:
    """Copy the results of the revision `name`, or of each experiment of the sweep `name`."""
    from .experiments import ExperimentStore
    from .repository import copy_revision

    try:
        root = workspace.find_workspace(workspace_directory)
    except InputError as error:
        raise InputError(f"{name} is no workspace. For a git revision, add -C DIR.") from error
    sweep = ExperimentStore(root).find_sweep(name) if workspace.has_git(root) else {}
    destinations = {}
    for run_name, revision in (sweep or {name: name}).items():
        destinations[run_name] = Path(mkdtemp(dir=scratch))
        copy_revision(root, revision, RESULT_PATHS, destinations[run_name])
    return destinations
