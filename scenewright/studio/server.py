"""Serve the studio on the loopback interface, to the holder of its token only.

Other accounts can reach a loopback port, and so can any web page in the user's browser. The token
is in no cookie, since a browser sends a host's cookies to all of its ports.
"""

import os
import re
import secrets
import socket

import uvicorn
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from scenewright.api import Workspace
from scenewright.core.errors import InputError
from scenewright.studio.application import StudioApplication

LOOPBACK_ADDRESS = "127.0.0.1"
LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # An SSH tunnel may change the port.


class StudioServer:
    """An ASGI application that is bound to `port`, or to a free port if that is 0."""

    def __init__(self, workspace: Workspace, port: int = 0, annotator: str = "studio") -> None:
        self._app = StudioApplication(workspace, annotator).create_asgi_app()
        try:
            self._socket = socket.create_server((LOOPBACK_ADDRESS, port))
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise InputError(f"Can't listen on port {port}: {cause}. Omit --port.") from error
        # Without this, Nagle's algorithm and delayed ACKs add 40 ms to each response.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._token, self._launch_token = secrets.token_urlsafe(), ""
        self.origin = f"http://{LOOPBACK_ADDRESS}:{self._socket.getsockname()[1]}"
        self.url = f"{self.origin}/?token={self._token}"
        config = uvicorn.Config(
            self, lifespan="off", ws="none", log_config=None, access_log=False, proxy_headers=False
        )
        self._server = uvicorn.Server(config)

    def create_launch_url(self) -> str:
        """A URL that redirects to `url` once. Other accounts can read a browser's command line."""
        self._launch_token = secrets.token_urlsafe()
        return f"{self.origin}/?token={self._launch_token}"

    def serve_requests(self) -> None:
        """Block until `stop` is called or the process is interrupted."""
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._check_access(HTTPConnection(scope)) or self._app
        await app(scope, receive, send)

    def _check_access(self, request: HTTPConnection) -> Response | None:
        """Return the response to a request that must not reach the application."""
        host = request.headers.get("host", "")
        if not LOOPBACK_HOST.fullmatch(host):
            return PlainTextResponse("The Host header must be 127.0.0.1 or localhost.", 403)
        if request.headers.get("origin") not in (None, f"http://{host}"):
            return PlainTextResponse("Requests from another origin are refused.", 403)
        token = request.query_params.get("token", "").encode()
        if secrets.compare_digest(token, self._token.encode()):
            return None
        if self._launch_token and secrets.compare_digest(token, self._launch_token.encode()):
            self._launch_token = ""
            return RedirectResponse(f"/?token={self._token}", 303)
        return PlainTextResponse("Open the URL that `scenewright studio` printed.", 403)
