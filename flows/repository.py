"""The adapter for DVC. It contains every call into DVC, since some use private APIs."""

import json
import logging
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from dvc.config import Config
from dvc.dependency import ParamsDependency
from dvc.dvcfile import load_file
from dvc.exceptions import DvcException
from dvc.lock import LockError
from dvc.repo import Repo
from dvc.repo.graph import build_graph
from dvc.scm import RevError
from dvc.stage.cache import RunCacheNotFoundError
from dvc.stage.serialize import to_lockfile
from dvc.utils import strictyaml
from dvc.utils.serialize import _yaml as dvc_yaml
from dvc.utils.serialize import dumps_yaml, load_path
from dvc_data.hashfile.build import build
from dvc_data.hashfile.tree import Tree
from scmrepo.exceptions import SCMError
from scmrepo.git import Git

from scenewright.core.errors import InputError
from scenewright.storage.files import write_atomically
from scenewright.storage.provenance import LIBRARY_LOCK, compute_input_key, record_libraries

from . import versions
from .dag import ResourceRequest, Stage, StageRequest, get_file_signature
from .ownership import protect_outputs, record_written_files
from .workspace import has_git
from .yaml_text import get_value

LOCK_HEADER = "schema: '2.0'\nstages:\n"

# One for all repositories: they share the process's working directory, and may share a cache.
_mutex = threading.RLock()


@dataclass(frozen=True)
class StageRecord:
    """A stage's entry in dvc.lock: its params by file, and the hash of each dep and out."""

    exists: bool
    command_changed: bool
    always_changed: bool
    params: dict[str, tuple[list[str], dict[str, Any]]]
    deps: dict[str, str | None]
    outs: dict[str, str | None]


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except LockError as error:
        raise InputError("Another DVC process holds the lock `.dvc/tmp/lock`.") from error
    except (DvcException, msgspec.ValidationError) as error:
        raise InputError(f"DVC: {' '.join(str(error).split())}") from error


def _parse_yaml_for_dvc(text: str, path: str, typ: str = "safe") -> Any:
    """DVC parses params.yaml several times per stage, so the result is cached by content."""
    return deepcopy(_parse_cached_yaml(text, path, typ))


_parse_cached_yaml = lru_cache(maxsize=16)(dvc_yaml.parse_yaml)
dvc_yaml.parse_yaml = strictyaml.parse_yaml = _parse_yaml_for_dvc


def _disable_analytics_and_logging() -> None:
    os.environ["DVC_NO_ANALYTICS"] = "1"
    logging.getLogger("dvc").setLevel(logging.ERROR)


def _read_library_lock(directory: Path) -> dict[str, list[str]]:
    path = directory / LIBRARY_LOCK
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def is_inside_workspace(path: str) -> bool:
    return not Path(path).is_absolute() and ".." not in Path(path).parts


def copy_revision(root: Path, revision: str, paths: Iterable[str], destination: Path) -> None:
    """Copy those `paths` that exist at `revision` from git or DVC's cache to `destination`."""
    _disable_analytics_and_logging()
    with _translate_errors(), Repo(str(root)) as repo:
        try:
            with repo.switch(revision):
                for path in paths:
                    (destination / path).parent.mkdir(parents=True, exist_ok=True)
                    if repo.dvcfs.exists(f"/{path}"):
                        repo.dvcfs.get(f"/{path}", str(destination / path), recursive=True)
        except (RevError, SCMError) as error:
            raise InputError(f"{revision} is no workspace, and no revision of {root}.") from error
        except FileNotFoundError as error:
            raise InputError(
                f"DVC's cache lacks {revision}'s results. `dvc fetch --all-commits` downloads them."
            ) from error


class DvcRepository:
    """A workspace's stages and their records. Its methods are thread-safe."""

    def __init__(self, root: Path) -> None:
        _disable_analytics_and_logging()
        if not has_git(root):  # As in a source archive. DVC's own commands need it too.
            Git.init(str(root))
        self.root = root
        self._serialized_entries: dict[str, str] = {}
        with self._activate():
            self._repo = Repo(str(root))
            self._file = load_file(self._repo, str(root / "dvc.yaml"))
            pipeline = list(self._file.stages.values())
            self._dvc_stages = {stage.name: stage for stage in pipeline}
            self._definitions: dict[str, Any] = self._file.contents["stages"]
            self._lock_entries: dict[str, Any] = self._file.lockfile_contents.get("stages", {})
            graph = build_graph(pipeline)
            self.stages = {stage.name: self._convert_stage(stage, graph) for stage in pipeline}
        self._entries_by_path = {
            self._get_relative_path(entry): entry
            for stage in pipeline
            for entry in (*stage.deps, *stage.outs)
        }

    @contextmanager
    def _activate(self) -> Iterator[None]:
        with _mutex, _translate_errors():
            os.chdir(self.root)  # DVC resolves some paths against the working directory.
            yield

    def close_databases(self) -> None:
        """Close the calling thread's SQLite connections, which DVC reopens on demand."""
        with self._activate():
            self._repo.state.close()

    def share_cache(self, root: Path) -> None:
        """Make the temporary workspace `root` use this cache, through links where possible."""
        with self._activate(), Config(str(root / ".dvc")).edit("local") as config:
            config["core"]["no_scm"] = True
            config["cache"]["dir"] = self._repo.cache.local_cache_dir
            config["cache"]["type"] = "reflink,hardlink,copy"

    def list_outputs(self) -> set[str]:
        """The outputs of every stage, and those in the workspace of disabled stages."""
        entries = self._lock_entries.values()
        recorded = {out["path"] for entry in entries for out in entry.get("outs", ())}
        return set(filter(is_inside_workspace, recorded)) | {
            out for stage in self.stages.values() for out in stage.outs
        }

    def find_orphaned_outputs(self) -> list[str]:
        """The outputs of disabled branches that are still on disk."""
        active_outputs = {out for stage in self.stages.values() for out in stage.outs}
        return [
            out["path"]
            for name, entry in self._lock_entries.items()
            if name not in self.stages
            and "@" in name
            and name.partition("@")[0] in self._definitions
            for out in entry.get("outs", ())
            if out["path"] not in active_outputs
            and (path := (self.root / out["path"]).resolve()).exists()
            and path.is_relative_to(self.root / "data")
            and self._repo.cache.local.exists(out.get("md5", "none"))
        ]

    def get_record(self, name: str) -> StageRecord:
        stage = self._dvc_stages[name]
        params = [dep for dep in stage.deps if isinstance(dep, ParamsDependency)]
        return StageRecord(
            exists=name in self._lock_entries,
            command_changed=stage.changed_stage(),
            always_changed=stage.always_changed or stage.is_callback,
            params={
                self._get_relative_path(p): (p.params, p.hash_info.value or {}) for p in params
            },
            deps={
                self._get_relative_path(d): d.hash_info.value for d in stage.deps if d not in params
            },
            outs={self._get_relative_path(out): out.hash_info.value for out in stage.outs},
        )

    def compute_hash(self, path: str) -> str | None:
        """The current hash of the dep or out at `path`, or None if it is missing."""
        with self._activate():
            entry = self._entries_by_path[path]
            return str(entry.get_hash().value) if entry.exists else None

    def compare_files(self, output: str) -> tuple[dict[str, str], dict[str, str]]:
        """The actual and the recorded MD5 of each file in `output`, by relative path.

        The two are equal for any version in DVC's cache, as after a `git checkout`.
        """
        with self._activate():
            cache, path = self._repo.cache.local, str((self.root / output).resolve())
            *_, content = build(cache, path, self._repo.fs, "md5", dry_run=True)
            outs = (out for entry in self._lock_entries.values() for out in entry.get("outs", ()))
            md5 = next((out.get("md5") for out in outs if out["path"] == output), None)
        if not isinstance(content, Tree):
            is_cached = self.get_cache_path(content.oid).exists()
            recorded = content.oid if is_cached else md5
            return {".": content.oid}, {".": recorded} if recorded else {}
        actual = {"/".join(key): hash_info.value for key, _, hash_info in content}
        if content.oid == md5 or self.get_cache_path(content.oid).exists():
            return actual, actual
        if not (md5 and md5.endswith(".dir") and self.get_cache_path(md5).exists()):
            return actual, {}
        return actual, {
            f["relpath"]: f["md5"] for f in json.loads(self.get_cache_path(md5).read_bytes())
        }

    def read_params(self, file: str) -> dict[str, Any]:
        with _translate_errors():
            path = self.root / file
            return dict(load_path(str(path), self._repo.fs)) if path.exists() else {}

    def read_declared_params(self, name: str) -> dict[str, Any]:
        """The current values of the params that stage `name` declares, by file."""
        declared = {}
        for file, (keys, _) in self.get_record(name).params.items():
            values = self.read_params(file)
            declared[file] = {key: get_value(values, key) for key in keys} if keys else values
        return declared

    def get_cache_path(self, md5: str) -> Path:
        """The path of the object `md5` in DVC's cache, whether or not it exists."""
        return Path(self._repo.cache.local.oid_to_path(md5))

    def has_cached_outputs(self, name: str) -> bool:
        with self._activate():
            return not any(o.use_cache and o.changed_cache() for o in self._dvc_stages[name].outs)

    @contextmanager
    def hold_lock(self) -> Iterator[None]:
        """Hold DVC's repository lock, which excludes concurrent DVC commands."""
        with _translate_errors():
            self._repo.lock.lock()
        try:
            # DVC rewrites this list of locked paths in place, so a kill can truncate it.
            Path(self._repo.tmp_dir, "rwlock").unlink(missing_ok=True)
            yield
        finally:
            self._repo.lock.unlock()

    def prepare_stage(self, name: str, from_cache: bool) -> tuple[StageRequest, bool]:
        """The request for stage `name`, and whether its outputs were restored from the cache.

        A built-in stage's previous outputs stay usable until their replacement is complete.
        """
        stage = self._dvc_stages[name]
        with self._activate():
            input_signatures = self._get_input_signatures(name)
            protect_outputs(self, [name])
            is_restorable = from_cache and self._is_in_run_cache(stage)
            if is_restorable or not self.stages[name].is_builtin:
                stage.remove_outs()
            if is_restorable:
                self._repo.stage_cache.restore(stage)
                for out in self.stages[name].outs:
                    record_written_files(self.root, out, self.root / out)
            return self.create_request(name, input_signatures), is_restorable

    def _is_in_run_cache(self, stage: Any) -> bool:
        if not stage.deps_cached():  # A dry run would look up the recorded inputs instead.
            stage.save_deps()
            for out in stage.outs:
                out.clear()
        try:
            self._repo.stage_cache.restore(stage, dry=True)
        except RunCacheNotFoundError:
            return False
        return True

    def checkout_outputs(self, name: str) -> None:
        """Restore the recorded outputs, which `dvc repro` removes before it runs a stage."""
        with self._activate():
            for out in self._dvc_stages[name].outs:
                if out.hash_info and not out.exists and not out.changed_cache():
                    out.checkout()

    def create_request(
        self, name: str, input_signatures: dict[str, object] | None = None
    ) -> StageRequest:
        """Snapshot the inputs that `commit_stage` will record, even if the files change later."""
        with self._activate():
            input_signatures = input_signatures or self._get_input_signatures(name)
            self._dvc_stages[name].save_deps()
            record = self.get_record(name)
        params = record.params.get("params.yaml", ([], {}))[1]
        key = compute_input_key(record.deps, params)
        return StageRequest(
            self.stages[name], self.root, params, input_signatures, key, record.deps
        )

    def _get_input_signatures(self, name: str) -> dict[str, object]:
        deps = self.stages[name].deps
        if missing := [dep for dep in deps if not self._entries_by_path[dep].exists]:
            raise InputError(
                f"Its input {missing[0]} is missing. Restore it from git, or create it."
            )
        return {dep: get_file_signature(self.root / dep) for dep in deps}

    def commit_stage(self, name: str) -> None:
        stage = self._dvc_stages[name]
        with self._activate(), self._repo.scm_context(quiet=True):
            stage.save_outs()
            stage.cmd_changed = False
            stage.commit()
            self._repo.stage_cache.save(stage)
            self._lock_entries |= to_lockfile(stage)
            self._serialized_entries.pop(name, None)
            self._write_lock()

    def record_libraries(self, request: StageRequest, directory: Path | None = None) -> None:
        """Write to the library lock in `directory`, by default the workspace's."""
        with self._activate():
            record_libraries(directory or self.root, request.key)

    def import_libraries(self, request: StageRequest, directory: Path) -> None:
        """Copy what the library lock in `directory` records for `request`, if anything."""
        for libraries, keys in _read_library_lock(directory).items():
            if request.key in keys:
                self.attribute_libraries(request, libraries)

    def attribute_libraries(self, request: StageRequest, libraries: str) -> None:
        """Attribute the outputs for `request` to `libraries` instead of the installed ones."""
        with self._activate():
            recorded = _read_library_lock(self.root)
            recorded.setdefault(libraries, [])
            keys = {
                entry: sorted({*old, request.key} if entry == libraries else {*old} - {request.key})
                for entry, old in recorded.items()
            }
            write_atomically(self.root / LIBRARY_LOCK, json.dumps(keys, indent=1) + "\n")

    def write_versions(self) -> None:
        versions.write_fingerprints(self.root, self.stages.values(), self.find_orphaned_outputs())

    def _write_lock(self) -> None:
        """Write dvc.lock in DVC's format, but atomically and without parsing it per stage."""
        for name in self._lock_entries.keys() - self._serialized_entries.keys():
            text = dumps_yaml({"stages": {name: self._lock_entries[name]}})
            self._serialized_entries[name] = text.removeprefix("stages:\n")
        ordered = dict.fromkeys([*self.stages, *self._lock_entries])
        entries = "".join(self._serialized_entries.get(name, "") for name in ordered)
        write_atomically(self.root / "dvc.lock", LOCK_HEADER + entries)

    def _get_relative_path(self, entry: Any) -> str:
        local = entry.fs.protocol == "local"
        return Path(os.path.relpath(entry.fs_path, self.root)).as_posix() if local else str(entry)

    def _convert_stage(self, stage: Any, graph: Any) -> Stage:
        group, _, key = stage.name.partition("@")
        axes = self._definitions[group].get("matrix", {})
        return Stage(
            # DVC joins the values with hyphens. Only a built-in stage's last value has any.
            variables=dict(zip(axes, key.split("-", len(axes) - 1), strict=False)),
            name=stage.name,
            commands=tuple(stage.cmd) if isinstance(stage.cmd, list) else (stage.cmd,),
            directory=stage.wdir,
            deps=tuple(
                self._get_relative_path(d)
                for d in stage.deps
                if not isinstance(d, ParamsDependency)
            ),
            outs=tuple(map(self._get_relative_path, stage.outs)),
            metrics=tuple(self._get_relative_path(out) for out in stage.outs if out.metric),
            upstream=tuple(sorted(parent.name for parent in graph.successors(stage))),
            resources=msgspec.convert(stage.meta or {}, ResourceRequest),
            frozen=stage.frozen,
            param_keys=tuple(
                key for d in stage.deps if isinstance(d, ParamsDependency) for key in d.params
            ),
            persistent_outs=tuple(
                self._get_relative_path(out) for out in stage.outs if out.persist
            ),
        )
