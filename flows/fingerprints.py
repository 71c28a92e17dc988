"""Digests of the code that a stage imports, and of the user's data directory.

DVC doesn't follow imports, and reruns a stage when a comment changes. So a stage depends on its
fingerprint instead of its source files.
"""

import ast
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import scenewright
from scenewright.evaluation.metrics import is_declaration
from scenewright.storage.files import compute_file_digest, write_atomically

# The directory that holds each package of the code that stages run.
PACKAGE_PARENTS = {
    "stages": Path(__file__).resolve().parents[1],
    "scenewright": Path(scenewright.__file__).resolve().parents[1],
}
PACKAGE_ROOT = Path("scenewright/__init__.py")
ERROR_MODULE = Path("scenewright/core/errors.py")
METRIC_CLASS = "scenewright.evaluation.metrics.Metric"
FILE_NAME = re.compile(r"[\w-]+\.[a-z]+")
# AST fields that don't affect behavior, and that differ between Python versions.
IGNORED_FIELDS = frozenset({"ctx", "kind", "type_comment", "type_ignores"})


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _canonicalize(node: object) -> object:
    """`node` as nested lists that, unlike `ast.dump`, are equal in every Python version."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
        return ["Raise", _canonicalize(node.exc.func)]  # Error messages affect no result.
    if isinstance(node, ast.JoinedStr):  # Some versions pad f-strings with empty parts.
        return ["f", [_canonicalize(part) for part in node.values if _canonicalize(part) != "''"]]
    if isinstance(node, ast.AST):
        fields = {n: _canonicalize(v) for n, v in ast.iter_fields(node) if n not in IGNORED_FIELDS}
        return [type(node).__name__, sorted((n, v) for n, v in fields.items() if v)]
    if isinstance(node, list):
        return [_canonicalize(item) for item in node if not _is_docstring(item)]
    return node


def read_module(path: Path) -> dict[str, Any]:
    """The module's digest, its imports, and its string constants that could be file names."""
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError:  # The stage reports the error when it imports the module.
        return {"digest": _hash_content(path), "imports": [], "names": []}
    imports, names = [], []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            prefix = "." * node.level + (f"{node.module}." if node.module else "")
            imports += [prefix + alias.name for alias in node.names]
        elif isinstance(node, ast.Constant) and FILE_NAME.fullmatch(str(node.value)):
            names.append(str(node.value))
    if METRIC_CLASS in imports:  # Declarations affect only the stages that look them up.
        tree.body = [node for node in tree.body if not is_declaration(node)]
    digest = sha256(json.dumps(_canonicalize(tree)).encode()).hexdigest()[:16]
    return {"digest": digest, "imports": imports, "names": names}


def _hash_content(path: Path) -> str:
    return compute_file_digest(path)[:16]


def _is_importable(path: Path) -> bool:
    return path.suffix == ".py" or (path.is_dir() and path.name.isidentifier())


def walk_files(directory: Path) -> Iterator[str]:
    """Yield every non-hidden file below `directory`, in a platform-independent order."""
    for parent, directories, files in os.walk(directory, followlinks=True):
        directories[:] = sorted(name for name in directories if not name.startswith("."))
        yield from (f"{parent}{os.sep}{name}" for name in sorted(files) if name[0] != ".")


class Fingerprinter:
    """Computes digests, which `save` caches by each file's size, mtime and ctime."""

    def __init__(self, cache_path: Path, parents: Mapping[str, Path] = PACKAGE_PARENTS) -> None:
        self._cache_path, self._parents = cache_path, parents
        self._entries: dict[str, Any] = (
            json.loads(cache_path.read_bytes()) if cache_path.exists() else {}
        )
        self._is_dirty = False
        self._modules: dict[Path, tuple[str, list[Path]]] = {}
        self._find_own_files = cache(self._list_own_files)

    def hash_plugin(self, module: str, root: Path) -> dict[str, str]:
        """Like `hash_module`, for a user's `module` in the workspace `root` or the environment.

        It follows imports within the module's own package, the workspace and Scenewright.
        """
        package = module.partition(".")[0]
        packages = {path.stem: root for path in root.iterdir() if _is_importable(path)}
        if package not in packages and (module_spec := find_spec(package)):
            location = module_spec.submodule_search_locations or [module_spec.origin or ""]
            packages[package] = Path(next(iter(location))).parent
        packages["scenewright"] = self._parents["scenewright"]
        packages[""] = packages.get(package, root)
        return Fingerprinter(self._cache_path, packages).hash_module(module)

    def hash_module(self, module: str) -> dict[str, str]:
        """A digest per file: that of `module`, and the project files it uses transitively."""
        digests: dict[str, str] = {}
        pending = list(self._find_module_files(module))
        while pending:
            path = pending.pop()
            if (name := path.as_posix()) not in digests:
                digests[name], dependencies = self._resolve_dependencies(path)
                pending += dependencies
        return dict(sorted(digests.items()))

    def hash_directory(self, directory: Path) -> dict[str, str]:
        """A digest for each direct child of `directory`."""
        parts: dict[str, Any] = {}
        for path in walk_files(directory):
            name = path[len(str(directory)) + 1 :].replace(os.sep, "/")
            digest = self.hash_file(path)
            parts.setdefault(name.partition("/")[0], sha256()).update(
                ascii((name, digest)).encode()
            )
        return {name: part.hexdigest()[:16] for name, part in sorted(parts.items())}

    def hash_file(self, path: Path | str) -> str:
        try:
            return str(self.read_cached(path, _hash_content))
        except OSError:  # The dataset reader reports such files.
            return "unreadable"

    def save(self) -> None:
        if self._is_dirty:
            write_atomically(self._cache_path, json.dumps(self._entries))

    def read_cached(self, path: Path | str, read: Callable[[Path], Any]) -> Any:
        """Return `read(path)`, cached. The result must be JSON-serializable."""
        status = os.stat(path)  # noqa: PTH116 (a Path per image would double the time)
        signature = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        key = f"{read.__name__}:{path}"
        if self._entries.get(key, [None])[0] != signature:
            self._entries[key], self._is_dirty = [signature, read(Path(path))], True
        return self._entries[key][1]

    def _locate(self, path: Path) -> Path:
        """A file beside a top-level module is in no package, so its parent has the key ''."""
        return (self._parents.get(Path(path.parts[0]).stem) or self._parents[""]) / path

    def _find_module_files(self, module: str) -> Iterator[Path]:
        """The project files that importing `module` executes, relative to the package parent."""
        parts = module.split(".")
        for depth in range(1, len(parts) + 1) if parts[0] in self._parents else ():
            yield from self._find_own_files(*parts[:depth])

    def _list_own_files(self, *parts: str) -> list[Path]:
        """The file of the module or package with the name `parts`, without those of its parents."""
        stem = Path(*parts)
        paths = (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
        return [path for path in paths if self._locate(path).is_file() and path != ERROR_MODULE]

    def _resolve_dependencies(self, path: Path) -> tuple[str, list[Path]]:
        if path.suffix != ".py":
            return self.read_cached(self._locate(path), _hash_content), []
        if path not in self._modules:
            module = self.read_cached(self._locate(path), read_module)
            dependencies = [
                p for n in module["names"] if self._locate(p := path.with_name(n)).is_file()
            ]
            # The root imports the API only inside functions that no stage calls.
            for name in module["imports"] if path != PACKAGE_ROOT else ():
                level = len(name) - len(name.lstrip("."))
                dependencies += self._find_module_files(
                    ".".join([*path.parts[:-level], name[level:]])
                )
            self._modules[path] = module["digest"], dependencies
        return self._modules[path]
