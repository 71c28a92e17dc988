"""The built-in Prefect server, which is used when PREFECT_API_URL is unset.

It runs in a thread of the flow's own process, so it can't be orphaned and shares its imports.
Prefect reads its settings on import, which is why it is imported only inside `ensure_server`.
"""

import fcntl
import gc
import os
import re
import secrets
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import mkstemp

from platformdirs import user_data_path

from scenewright.core.errors import InputError
from scenewright.storage.locks import is_file_locked, lock_file

from .environment import get_no_proxy_variables

TELEMETRY_AND_LOGGING_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
}
EMBEDDED_SETTINGS = {
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    "PREFECT_SERVER_DATABASE_TIMEOUT": "120",
    "PREFECT_LOGGING_SERVER_LEVEL": "CRITICAL",
}
# The user's own Prefect settings may name their server's database or Redis. Environment variables
# under these names take precedence over the aliases, `.env`, TOML files and profiles.
ISOLATION_SETTINGS = {
    "PREFECT_SERVER_API_BASE_PATH": "/api",
    "PREFECT_SERVER_DATABASE_PASSWORD": "",
    "PREFECT_SERVER_DOCKET_URL": "memory://",
    "PREFECT_SERVER_EVENTS_MESSAGING_BROKER": "prefect.server.utilities.messaging.memory",
    "PREFECT_SERVER_EVENTS_MESSAGING_CACHE": "prefect.server.utilities.messaging.memory",
    "PREFECT_SERVER_EVENTS_CAUSAL_ORDERING": "prefect.server.events.ordering.memory",
    "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.memory",
}
EMBEDDED_VARIABLE = "SCENEWRIGHT_EMBEDDED_SERVER"
BUILTIN_PORT_VARIABLE = "SCENEWRIGHT_BUILTIN_SERVER_PORT"
POLL_SECONDS = 0.1


def get_server_directory() -> Path:
    """One directory per host and account: SQLite's write-ahead log doesn't work across hosts."""
    home = Path(os.environ.get("SCENEWRIGHT_HOME") or user_data_path("scenewright"))
    return home.absolute() / f"prefect-{socket.gethostname()}-{os.getuid()}"


def create_server_directory() -> Path:
    """Create the directory with mode 0700. The first host inherits version 0.1's database."""
    directory = get_server_directory()
    legacy_directory = directory.with_name("prefect")
    with suppress(FileNotFoundError):  # There is none, or a concurrent process has renamed it.
        if legacy_directory.stat().st_uid == os.getuid():
            legacy_directory.chmod(0o700)
            if not directory.exists():
                legacy_directory.rename(directory)
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory.chmod(0o700)
    except PermissionError as error:
        raise InputError(
            f"No permission to make {directory} private. Set SCENEWRIGHT_HOME to a directory "
            "that you own."
        ) from error
    return directory


def get_password_path(port: int) -> Path:
    return get_server_directory() / f"password-{port}"


@contextmanager
def publish_password(port: int) -> Iterator[str]:
    """Yield a new auth string, stored in a file of mode 0600 that is locked while it is valid.

    Any account can bind `port` after this process has exited, so a password that a browser or a
    client still sends there must be invalid by then.
    """
    path, password = get_password_path(port), f"scenewright:{secrets.token_urlsafe()}"
    descriptor, temporary_path = mkstemp(dir=path.parent)
    with os.fdopen(descriptor, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(password, file=file, flush=True)
        Path(temporary_path).replace(path)
        try:
            yield password
        finally:
            path.unlink(missing_ok=True)


def read_password(port: int) -> str | None:
    """The password of this account's running server on `port`, or None if there is none."""
    path = get_password_path(port)
    with suppress(FileNotFoundError):
        if is_file_locked(path):
            return path.read_text().strip()
    return None


def is_embedded() -> bool:
    return EMBEDDED_VARIABLE in os.environ


def get_builtin_port() -> int | None:
    """The port of the built-in server in use, in this process or in `scenewright ui`."""
    return int(os.environ[BUILTIN_PORT_VARIABLE]) if BUILTIN_PORT_VARIABLE in os.environ else None


def disable_telemetry() -> None:
    for name, value in TELEMETRY_AND_LOGGING_DEFAULTS.items():
        os.environ.setdefault(name, value)


@contextmanager
def ensure_server(port: int = 0, dashboard: bool = False) -> Iterator[str]:
    """Yield the address of the configured server, or start one on `port` (0: any free port)."""
    disable_telemetry()
    os.environ.update(get_no_proxy_variables())
    if api_url := os.environ.get("PREFECT_API_URL"):
        _authenticate_if_builtin(api_url)
        _validate_connection(api_url)
        yield api_url.rstrip("/").removesuffix("/api")
        return
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"Port {port} is in use. Choose another with --port.") from error
    port = listener.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    home = create_server_directory()
    database, migration_marker = home / "prefect.db", home / f"migrated-{version('prefect')}"
    with listener, publish_password(port) as password:
        with lock_file(home / "starting.lock"):
            is_migrated = migration_marker.exists() and database.exists()
            _configure_client(port, password)
            os.environ.update(
                EMBEDDED_SETTINGS | ISOLATION_SETTINGS,
                PREFECT_HOME=str(home),
                PREFECT_SERVER_API_AUTH_STRING=password,
                PREFECT_SERVER_UI_API_URL="/api",
                PREFECT_SERVER_UI_STATIC_DIRECTORY=str(home / "ui"),
                PREFECT_SERVER_DATABASE_CONNECTION_URL=f"sqlite+aiosqlite:///{database}",
                PREFECT_SERVER_DATABASE_MIGRATE_ON_START=str(not is_migrated),
                # By default, any web page open in a browser could call it.
                PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS=address,
                **{EMBEDDED_VARIABLE: "1"},
            )
            with _freeze_new_objects():
                import uvicorn
                from prefect.server.api.server import create_app

                app = create_app(ephemeral=not dashboard)
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, log_level="critical"))
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            while not server.started:  # No timeout: startup is slow under load.
                if not thread.is_alive():
                    raise InputError(f"Prefect didn't start. Check the disk, or move {home} away.")
                time.sleep(0.02)
            database.chmod(0o600)
            migration_marker.touch()
        yield address


@contextmanager
def terminate_with_builtin_server() -> Iterator[None]:
    """Send this process SIGTERM if the built-in server that it uses exits.

    Another account could then bind the port, and a client that still polls it would run that
    account's deployments.
    """
    port, password = get_builtin_port(), os.environ.get("PREFECT_API_AUTH_STRING")
    if port is None:
        yield
        return
    finished, server_exited = threading.Event(), threading.Event()

    def monitor_server() -> None:
        while not finished.wait(POLL_SECONDS):
            if read_password(port) != password:
                server_exited.set()
                os.kill(os.getpid(), signal.SIGTERM)
                return

    threading.Thread(target=monitor_server, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
        if server_exited.is_set():  # Replaces the connection errors of Prefect's shutdown.
            raise InputError(f"`scenewright ui` on port {port} has exited. Start both again.")


@contextmanager
def _freeze_new_objects() -> Iterator[None]:
    """Exempt from garbage collection the block's objects, which live as long as the process."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _configure_client(port: int, password: str) -> None:
    os.environ.update(
        # Never `localhost`: it also resolves to ::1, where another account can bind the same port.
        PREFECT_API_URL=f"http://127.0.0.1:{port}/api",
        PREFECT_API_AUTH_STRING=password,
        **{BUILTIN_PORT_VARIABLE: str(port)},
    )


def _authenticate_if_builtin(api_url: str) -> None:
    """Use the stored password only if `api` names this account's running `scenewright ui`."""
    match = re.fullmatch(r"http://(?:127\.0\.0\.1|localhost):(\d+)/api/?", api_url)
    if match and (password := read_password(int(match[1]))):
        _configure_client(int(match[1]), password)


def _validate_connection(api_url: str) -> None:
    from prefect.client.orchestration import get_client
    from prefect.exceptions import PrefectHTTPStatusError

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise InputError(f"No Prefect server answers at PREFECT_API_URL={api_url} ({error}).")
        try:
            client.read_flow_runs(limit=1)  # The health check passes without credentials.
        except PrefectHTTPStatusError as status_error:
            raise InputError(
                f"The server at PREFECT_API_URL={api_url} returned HTTP "
                f"{status_error.response.status_code}. Check the URL, and set its credentials in "
                "PREFECT_API_AUTH_STRING or PREFECT_API_KEY."
            ) from status_error
