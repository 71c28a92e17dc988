"""The implementation of `scenewright sweep`: run a grid of variants as DVC experiments."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from ruamel.yaml import YAML

from scenewright.core.errors import InputError
from scenewright.storage.paths import TEMPORARY_EXPERIMENTS

from . import params, versions
from .composition import complete_params, find_used_sections
from .dag import Stage
from .experiments import ExperimentStore
from .grid import Changes
from .repository import DvcRepository
from .run import RunResult, start_servers, validate_workspace
from .status import describe_frozen_stages, find_stale_stages
from .upgrade import needs_upgrade
from .variants import create_variant, list_committed_files, list_source_paths
from .workspace import get_state_directory, lock_workspace, remove_path

# Below this directory, a relative `dataset.path` starts from the original workspace.
VARIANTS_DIRECTORY = Path(TEMPORARY_EXPERIMENTS.strip("/"), "scenewright-sweep")
DIGEST_CACHE = "digests.json"


@dataclass(frozen=True)
class Variant:
    """One point of the grid: its experiment's `name`, and its temporary workspace `root`."""

    name: str
    changes: Changes
    root: Path
    result: RunResult


@dataclass(frozen=True)
class Sweep:
    name: str
    variants: list[Variant]


@contextmanager
def run_sweep(root: Path, grid: Sequence[Changes], **options: Any) -> Iterator[Sweep]:
    """Run a variant of workspace `root` for each item of `grid`, and save those that succeed.

    The variants' workspaces are removed when the block ends, unless one has the log of a failure.
    """
    if needs_upgrade(root):
        raise InputError("The workspace has an earlier format. `scenewright run` upgrades it.")
    with lock_workspace(root):
        params_texts = render_variant_params(root, grid)
        workspace, store = DvcRepository(root), ExperimentStore(root)
        baseline, files = store.get_baseline(), list_committed_files(workspace, store)
        with workspace.hold_lock():  # Excludes `dvc gc`, until the experiments refer to the cache.
            # An interrupted sweep's progress is in DVC's run cache and in the shared checkpoints.
            remove_path(root / VARIANTS_DIRECTORY)
            roots = [root / VARIANTS_DIRECTORY / str(index + 1) for index in range(len(grid))]
            digest, stage_count, stale_stages = _create_variants(
                workspace, files, roots, params_texts
            )
            name = f"sweep-{sha256(f'{baseline}{digest}'.encode()).hexdigest()[:7]}"
            for number, changes in enumerate(grid, 1):
                print(f"[{number}] {name}-{number}  {format_changes(changes)}", file=sys.stderr)
            with start_servers(options.get("cluster"), stale_stages):
                from .flow import call_flow, run_variants

                parameters = {"workspace": str(root), "variants": list(map(str, roots))}
                runners = call_flow(run_variants, name, stage_count, **parameters, **options)
            os.chdir(root)
            variants = [
                Variant(f"{name}-{index + 1}", changes, roots[index], RunResult.from_runner(runner))
                for index, (changes, runner) in enumerate(zip(grid, runners, strict=True))
            ]
            succeeded = [variant for variant in variants if not variant.result.failures]
            for variant in succeeded:
                message = f"Sweep {format_changes(variant.changes)}"
                store.save(variant.name, message, baseline, variant.root, files)
        yield Sweep(name, variants)
        if len(succeeded) == len(variants):
            remove_path(root / VARIANTS_DIRECTORY)


def format_changes(changes: Changes) -> str:
    return " ".join(
        f"{key}={json.dumps(value, default=str, ensure_ascii=False)}"
        for key, value in changes.items()
    )


def render_variant_params(root: Path, grid: Sequence[Changes]) -> list[str]:
    """The validated params.yaml of each variant."""
    texts = [params.render_changes(root / "params.yaml", changes) for changes in grid]
    values = [
        msgspec.to_builtins(params.validate(complete_params(root, YAML(typ="safe").load(text))))
        for text in texts
    ]
    used_sections = {"custom", *(name for item in values for name in find_used_sections(item))}
    for key in (key for changes in grid for key in changes):
        if key.partition(".")[0] not in used_sections:
            raise InputError(
                f"No enabled stage reads {key}, so it would change no result. Enable its branch "
                "under `branches`, in params.yaml or with another --set."
            )
    for index, item in enumerate(values):
        if (first_index := values.index(item)) != index:
            first, second = format_changes(grid[first_index]), format_changes(grid[index])
            raise InputError(f"{first} and {second} give the same params. Remove one of them.")
    return texts


def _create_variants(
    workspace: DvcRepository, files: set[str], roots: Sequence[Path], params_texts: Sequence[str]
) -> tuple[str, int, list[Stage]]:
    """Return a digest of the variants' inputs, their total stage count, and the stale stages."""
    digest, stage_count, notes = sha256(), 0, dict[str, None]()
    stale_stages: list[Stage] = []
    for previous_root, root, text in zip(
        [workspace.root, *roots], roots, params_texts, strict=False
    ):
        variant = create_variant(workspace, root, files, text)
        if (cache := get_state_directory(previous_root) / DIGEST_CACHE).exists():
            shutil.copy(cache, get_state_directory(root))  # So that a dataset is hashed only once.
        validate_workspace(root)
        inputs = [
            text,
            (root / "dvc.yaml").read_text("utf-8"),
            versions.compute_fingerprints(root, variant.stages.values()),
            [variant.compute_hash(path) for path in list_source_paths(variant)],
            [variant.get_record(n).outs for n, stage in variant.stages.items() if stage.frozen],
        ]
        digest.update(json.dumps(inputs).encode())
        stage_count += len(variant.stages)
        stale_stages += (variant.stages[n] for n in find_stale_stages(variant, variant.stages))
        notes |= dict.fromkeys(describe_frozen_stages(variant))
        variant.close_databases()
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)
    return digest.hexdigest(), stage_count, stale_stages
