"""The studio's page and its JSON endpoints."""

import asyncio
import logging
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from scenewright.annotation.editor.page import render_page
from scenewright.annotation.tasks import encode_png, to_data_uri
from scenewright.api import Workspace
from scenewright.core.errors import InputError
from scenewright.storage.export import build_coco_document
from scenewright.storage.model_sources import BUNDLED_DIRECTORY
from scenewright.studio.corrections import StudioCorrections
from scenewright.studio.engine import StudioEngine
from scenewright.studio.messages import CorrectionRequest, FrameRequest, LayoutRequest

ASSETS_DIRECTORY = Path(__file__).parent
SCRIPT_NAMES = ("scene", "frames", "main")
MAX_REQUEST_BYTES = 8 * 2**20
PAGE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
}
# The sentences that are offered without a workspace's prompts, by the categories that they need.
EXAMPLES = {
    "two giraffes next to a bus": {"giraffe", "bus"},
    "a zebra grazing in a field": {"zebra"},
    "a pizza on a table": {"pizza", "dining table"},
    "a man riding a wave on a surfboard": {"person", "surfboard"},
    "an airplane flying above a boat": {"airplane", "boat"},
    "three elephants walking by a river": {"elephant"},
    "a person skiing down a snowy slope": {"person", "skis"},
    "a train at a station": {"train"},
}

logger = logging.getLogger(__name__)


class StudioApplication:
    """Each handler takes a decoded request and returns the content of its JSON response."""

    def __init__(self, workspace: Workspace, annotator: str) -> None:
        self._workspace, self._engine = workspace, StudioEngine(workspace)
        self._corrections = StudioCorrections(self._engine, annotator)
        # The models aren't thread-safe. The captioner has its own thread, so no frame waits for it.
        self._generation_thread, self._captioning_thread = (ThreadPoolExecutor(1) for _ in range(2))

    def create_asgi_app(self) -> Starlette:
        generation, captioning = self._generation_thread, self._captioning_thread
        routes = [
            Route("/", self.render_page),
            _create_route("/api/layout", LayoutRequest, self.get_layout, generation),
            _create_route("/api/frame", FrameRequest, self.render_frame, generation),
            _create_route("/api/coco", FrameRequest, self.build_coco_document, generation),
            _create_route("/api/correction", CorrectionRequest, self.save_correction, generation),
            _create_route("/api/description", FrameRequest, self.describe_frame, captioning),
        ]
        return Starlette(routes=routes, max_body_size=MAX_REQUEST_BYTES)

    def render_page(self, _request: Request) -> Response:
        workspace, engine = self._workspace, self._engine
        has_prompts = bool(self._corrections.prompts)
        corrected_ids = self._corrections.list_corrected_ids() if has_prompts else set()
        prompts = self._corrections.prompts.values() or map(
            engine.create_prompt, _list_examples(engine.categories)
        )
        is_bundled = workspace.root == BUNDLED_DIRECTORY
        config = {
            "name": "Bundled models" if is_bundled else Path(workspace.source.name).name,
            "categories": engine.categories,
            "canvasSize": engine.canvas_size,
            "imageSize": engine.image_size,
            "seed": str(engine.default_seed),  # A JavaScript number has only 53 bits.
            "synthesizers": workspace.synthesizers,
            "hasCaptioner": "captioner" in workspace.model_names,
            "hasPrompts": has_prompts,
            "prompts": [
                {"id": prompt.id, "caption": prompt.caption, "isSaved": prompt.id in corrected_ids}
                for prompt in prompts
            ],
        }
        page = render_page(
            ASSETS_DIRECTORY / "studio.html",
            [ASSETS_DIRECTORY / f"scripts/{name}.js" for name in SCRIPT_NAMES],
            [ASSETS_DIRECTORY / "studio.css"],
            connect_source="'self'",
            config=config,
        )
        return HTMLResponse(page, headers=PAGE_HEADERS)

    def get_layout(self, request: LayoutRequest) -> object:
        prompt = self._engine.create_prompt(request.caption, request.id)
        if request.seed is None:
            layout, base = self._corrections.open_prompt(prompt)
        else:
            layout, base = self._engine.sample_layout(prompt, request.seed), None
        return {
            "id": prompt.id,
            "caption": prompt.caption,
            "objects": self._engine.to_editor_objects(layout),
            "unmet": layout.unmet,
            "base": base,
        }

    def render_frame(self, request: FrameRequest) -> object:
        sample = self._engine.render_frame(request)
        return {
            "image": sample.picture and to_data_uri(encode_png(sample.picture)),
            "fileName": sample.layout.file_name,
            "masks": [item.mask for item in self._engine.to_editor_objects(sample.layout)],
        }

    def build_coco_document(self, request: FrameRequest) -> object:
        layout = self._engine.render_frame(request).layout
        return build_coco_document([layout], self._engine.categories)

    def save_correction(self, request: CorrectionRequest) -> object:
        return self._corrections.save_correction(request)

    def describe_frame(self, request: FrameRequest) -> object:
        sample = self._generation_thread.submit(self._engine.render_frame, request).result()
        return self._workspace.describe(sample)[0]


def _list_examples(categories: Collection[str]) -> list[str]:
    examples = [text for text, labels in EXAMPLES.items() if labels.issubset(categories)]
    return examples or [f"one {category}" for category in list(categories)[: len(EXAMPLES)]]


def _create_route(
    path: str, request_type: type, handler: Callable[[Any], object], thread: ThreadPoolExecutor
) -> Route:
    """A POST route that runs `handler` on `thread`. A failure's response is {"error": message}."""

    async def handle_request(request: Request) -> Response:
        body = await request.body()
        try:
            message: object = msgspec.json.decode(body, type=request_type, strict=False)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            return JSONResponse({"error": f"The request is invalid: {error}."}, 400)
        try:
            result = await asyncio.wrap_future(thread.submit(handler, message))
        except InputError as error:
            return JSONResponse({"error": str(error)}, 400)
        except Exception as error:  # Such as a plugin's bug, which must not stop the studio.
            logger.exception("%s failed.", path)
            return JSONResponse({"error": f"{type(error).__name__}: {error}"}, 500)
        return Response(msgspec.json.encode(result), media_type="application/json")

    return Route(path, handle_request, methods=["POST"])
