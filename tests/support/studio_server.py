"""Serve a studio from a thread of this process."""

from contextlib import contextmanager
from threading import Thread

from scenewright.studio.server import StudioServer


@contextmanager
def serve_studio(workspace):
    server = StudioServer(workspace, annotator="Ada")
    thread = Thread(target=server.serve_requests)
    thread.start()
    try:
        yield server
    finally:
        server.stop()
        thread.join()
