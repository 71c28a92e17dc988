"""File locks that work between user accounts and are released when their process exits.

filelock opens a lock file for writing, which fails if another account created it with mode 0644.
"""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scenewright.core.errors import InputError

SHARED_MODE = 0o666


@contextmanager
def lock_file(path: Path, blocking: bool = True, shared: bool = False) -> Iterator[None]:
    """Hold an exclusive or `shared` lock. Unless `blocking`, a conflict raises BlockingIOError."""
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    with os.fdopen(_open_lock_file(path), "rb") as file:
        try:
            fcntl.flock(file, mode | (0 if blocking else fcntl.LOCK_NB))
        except OSError as error:
            if error.errno == errno.EBADF:  # NFS needs a writable descriptor for LOCK_EX.
                raise _create_permission_error(path) from error
            raise
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # A forked child may share the descriptor.


def is_file_locked(path: Path) -> bool:
    """Whether `path` is locked exclusively. Needs only read access, and creates nothing."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (FileNotFoundError, NotADirectoryError):
        pass
    return False


def _open_lock_file(path: Path) -> int:
    # In a sticky directory, fs.protected_regular denies O_CREAT on another account's file.
    with suppress(FileExistsError):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, SHARED_MODE)
        with suppress(PermissionError):  # File systems without POSIX modes deny chmod.
            os.fchmod(descriptor, SHARED_MODE)
        return descriptor
    for access_mode in (os.O_RDWR, os.O_RDONLY):
        with suppress(PermissionError):
            return os.open(path, access_mode | os.O_NOFOLLOW)
    raise _create_permission_error(path)


def _create_permission_error(path: Path) -> InputError:
    return InputError(f"No permission to lock {path}. Ask its owner to run `chmod a+rw` on it.")
