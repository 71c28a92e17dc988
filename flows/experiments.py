"""Store DVC experiments in git and find them, without changing a branch, the index or a file.

An experiment is a child of its baseline commit, under `refs/exps/BASELINE/NAME`. DVC's own API
writes one only from a checkout of the whole repository, and only if that has a commit.
"""

import re
from collections.abc import Iterable
from pathlib import Path

import pygit2
from dvc.repo.experiments.refs import EXPS_NAMESPACE, ExpRefInfo
from pygit2.enums import FileMode

ANONYMOUS = "Scenewright", "scenewright@localhost"
REGULAR_MODES = FileMode.BLOB, FileMode.BLOB_EXECUTABLE


class ExperimentStore:
    """The experiments of the git repository that contains the workspace `root`."""

    def __init__(self, root: Path) -> None:
        self._git = pygit2.Repository(str(root))
        self._prefix = root.resolve().relative_to(Path(self._git.workdir).resolve())

    def list_tracked_files(self) -> set[str]:
        """The workspace's regular files in git's index, relative to the workspace."""
        paths = (Path(entry.path) for entry in self._git.index if entry.mode in REGULAR_MODES)
        return {
            path.relative_to(self._prefix).as_posix()
            for path in paths
            if path.is_relative_to(self._prefix)
        }

    def is_ignored(self, name: str) -> bool:
        return self._git.path_is_ignored((self._prefix / name).as_posix())

    def get_baseline(self) -> str:
        """The id of HEAD or, before the first commit, of an empty commit that is on no branch."""
        if not self._git.head_is_unborn:
            return str(self._git.head.target)
        author, tree = pygit2.Signature(*ANONYMOUS, 0, 0), self._git.TreeBuilder().write()
        return str(self._git.create_commit(None, author, author, "Empty baseline", tree, []))

    def save(
        self, name: str, message: str, baseline: str, directory: Path, files: Iterable[str]
    ) -> None:
        """Commit `baseline`, with the workspace's `files` as they are in `directory`."""
        index, parent = pygit2.Index(), self._git[baseline].peel(pygit2.Commit)
        index.read_tree(parent.tree)
        for file in files:
            source, path = directory / file, (self._prefix / file).as_posix()
            if source.is_file():
                mode = FileMode.BLOB_EXECUTABLE if source.stat().st_mode & 0o100 else FileMode.BLOB
                index.add(
                    pygit2.IndexEntry(path, self._git.create_blob_fromdisk(str(source)), mode)
                )
            elif path in index:
                index.remove(path)
        tree, reference = index.write_tree(self._git), str(ExpRefInfo(baseline, name))
        existing = self._git.references.get(reference)
        if existing is None or existing.peel(pygit2.Commit).tree_id != tree:
            author = self._get_author()
            commit = self._git.create_commit(None, author, author, message, tree, [parent.id])
            self._git.references.create(reference, commit, force=True)

    def find_sweep(self, name: str) -> dict[str, str]:
        """The commit of each experiment, in order, of the sweep `name` or with that `name`."""
        pattern = re.compile(rf"{EXPS_NAMESPACE}/\w\w/\w+/((sweep-[0-9a-f]+)-(\d+))")
        matches = (pattern.fullmatch(reference) for reference in self._git.references)
        selected = [match for match in matches if match and name in (match[1], match[2])]
        return {
            match[1]: str(self._git.references[match[0]].target)
            for match in sorted(selected, key=lambda match: int(match[3]))
        }

    def _get_author(self) -> pygit2.Signature:
        try:
            return self._git.default_signature
        except (KeyError, pygit2.GitError):  # git has no user.name or user.email.
            return pygit2.Signature(*ANONYMOUS)
