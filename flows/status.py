"""Determine which stages are stale, with a human-readable reason for each."""

import json
from collections.abc import Iterator, Mapping
from functools import cache
from graphlib import TopologicalSorter
from hashlib import md5
from pathlib import PurePosixPath
from typing import Any

from scenewright.core.config import flatten_mapping

from . import versions
from .dag import Stage
from .repository import DvcRepository, StageRecord
from .yaml_text import get_value

MAX_LISTED_FILES = 3


class StalenessChecker:
    """Compares stages with their records. It reads each file once and writes nothing."""

    def __init__(
        self, repository: DvcRepository, fingerprints: Mapping[str, str] | None = None
    ) -> None:
        """`fingerprints` overrides the files that the versions stage has yet to write."""
        self.repository, self.fingerprints = repository, fingerprints or {}
        self._compute_hash = cache(repository.compute_hash)
        self._read_params = cache(repository.read_params)

    def list_reasons(self, name: str) -> list[str]:
        """The reasons why stage `name` is stale. Empty if it is up to date."""
        if self.repository.stages[name].frozen:
            return []
        record = self.repository.get_record(name)
        if not record.exists:
            return ["it has never run"]
        reasons = self.list_changes(name)
        if record.command_changed:
            reasons.append("its command changed")
        if record.always_changed and name != versions.STAGE_NAME:
            reasons.append("it always runs")
        for path, recorded in record.outs.items():
            if (current_hash := self._compute_hash(path)) != recorded or current_hash is None:
                reasons.append(
                    f"its output {path} {'was altered' if current_hash else 'is missing'}"
                )
        if not reasons and not self.repository.has_cached_outputs(name):
            reasons.append("its outputs are missing from DVC's cache")
        return reasons

    def list_changes(self, name: str) -> list[str]:
        """The params and inputs of the stage that differ from those in its record."""
        record = self.repository.get_record(name)
        return (
            [*self._describe_param_changes(record), *self._describe_input_changes(record)]
            if record.exists
            else []
        )

    def _describe_param_changes(self, record: StageRecord) -> Iterator[str]:
        for file, (keys, recorded) in record.params.items():
            values = self._read_params(file)
            before = flatten_mapping(recorded)
            after = flatten_mapping(
                {key: get_value(values, key) for key in keys} if keys else values
            )
            for key in before | after:
                if before.get(key) != after.get(key) or (key in before) != (key in after):
                    old, new = _format_value(before.get(key)), _format_value(after.get(key))
                    yield f"{key}: {old} -> {new}"

    def _describe_input_changes(self, record: StageRecord) -> Iterator[str]:
        for path, recorded in record.deps.items():
            if text := self.fingerprints.get(path):
                if md5(text.encode(), usedforsecurity=False).hexdigest() != recorded:
                    yield self._describe_fingerprint_change(path, text, recorded)
            elif (current_hash := self._compute_hash(path)) != recorded or current_hash is None:
                yield f"{path} {'changed' if current_hash else 'is missing'}"

    def _describe_fingerprint_change(self, path: str, text: str, recorded: str | None) -> str:
        subject = "the data" if versions.is_data(path) else "its code"
        if path == versions.CORRECTIONS_FILE:
            subject = "the corrections"
        if recorded is None or not self.repository.get_cache_path(recorded).exists():
            return f"{subject} changed"
        before, after = (
            json.loads(self.repository.get_cache_path(recorded).read_text()),
            json.loads(text),
        )
        files = [name for name in before | after if before.get(name) != after.get(name)]
        if files and all(name.startswith(versions.WEIGHTS_PREFIX) for name in files):
            return f"{', '.join(files)} changed"
        suffix = (
            f" and {len(files) - MAX_LISTED_FILES} more" if len(files) > MAX_LISTED_FILES else ""
        )
        return f"{subject} changed: {', '.join(files[:MAX_LISTED_FILES])}{suffix}"


def _format_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def find_stale_stages(
    repository: DvcRepository, stages: Mapping[str, Stage]
) -> dict[str, list[str]]:
    """The stale `stages`, with reasons. A run skips those whose inputs turn out unchanged."""
    fingerprints = versions.compute_fingerprints(repository.root, repository.stages.values())
    orphaned_outputs = repository.find_orphaned_outputs()
    checker, reasons_by_stage = StalenessChecker(repository, fingerprints), dict[str, list[str]]()
    for name in TopologicalSorter(
        {n: stage.upstream for n, stage in stages.items()}
    ).static_order():
        stage, reasons = stages[name], checker.list_reasons(name)
        if name == versions.STAGE_NAME:
            if not reasons and (
                orphaned_outputs or versions.find_outdated_files(repository.root, fingerprints)
            ):
                reasons = ["code, data or branches changed"]
        elif not stage.frozen:
            if any(
                PurePosixPath(out).is_relative_to(d) for out in orphaned_outputs for d in stage.deps
            ):
                reasons.append("a branch that it reads was switched off")
            stale_upstream = [
                parent
                for parent in stage.upstream
                if parent in reasons_by_stage and parent != versions.STAGE_NAME
            ]
            if stale_upstream and not reasons:
                reasons = [f"it follows {', '.join(stale_upstream)}"]
        if reasons:
            reasons_by_stage[name] = reasons
    return {name: reasons_by_stage[name] for name in stages if name in reasons_by_stage}


def describe_frozen_stages(repository: DvcRepository) -> list[str]:
    """A sentence for each frozen stage whose outputs don't reflect the current params or inputs."""
    frozen = [stage for stage in repository.stages.values() if stage.frozen]
    if not frozen:
        return []
    checker = StalenessChecker(repository, versions.compute_fingerprints(repository.root, frozen))
    return [
        f"{stage.name} is frozen, so its outputs don't reflect this: {'; '.join(changes)}."
        for stage in frozen
        if (changes := checker.list_changes(stage.name))
    ]
