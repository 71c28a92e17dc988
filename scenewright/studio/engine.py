"""Generate what the studio shows, and convert it between the models' canvas and the editor's."""

from functools import lru_cache

from msgspec.structs import replace

from scenewright.annotation.conversion import resize_layout
from scenewright.annotation.editor.page import EditorObject
from scenewright.annotation.formats.editor import to_editor_task
from scenewright.annotation.masks import resize_mask
from scenewright.annotation.tasks import AnnotationTask
from scenewright.api import Until, Workspace
from scenewright.core.errors import InputError, create_unknown_name_error
from scenewright.model_loader import Canvas
from scenewright.storage.model_config import read_model_config
from scenewright.storage.model_sources import MODELS_DIRECTORY
from scenewright.storage.prompts import Prompt, create_empty_layouts
from scenewright.structures.layout import Layout, LayoutObject, Sample
from scenewright.structures.rle import compress_run_lengths
from scenewright.studio.messages import FrameRequest, SceneObject

CACHED_FRAME_COUNT, CACHED_MASK_COUNT = 32, 256


class StudioEngine:
    """`image_size` is the size of the models' canvas, and `canvas_size` that of the editor's."""

    def __init__(self, workspace: Workspace) -> None:
        if "boxes" not in workspace.model_names:
            raise InputError(
                f"The studio needs a box generator, and {workspace.source.name} has none. "
                "`scenewright run` trains it, and `-C bundled` has a pretrained one."
            )
        self.workspace = workspace
        canvas = read_model_config(workspace.root / MODELS_DIRECTORY / "boxes", Canvas)
        self.categories, self.image_size = canvas.categories, canvas.size
        self.canvas_size, _ = AnnotationTask(Layout("", "", canvas.size, canvas.size)).canvas_size
        self.default_seed: int = workspace.params["seed"]
        self._last_layout_step: Until = "masks" if "masks" in workspace.model_names else "boxes"
        # A drag changes one object, and undo and the description repeat an earlier frame.
        self._downscale_mask = lru_cache(CACHED_MASK_COUNT)(self._downscale_mask_uncached)
        self.render_frame = lru_cache(CACHED_FRAME_COUNT)(self._render_frame_uncached)

    def create_prompt(self, caption: str, sample_id: str = "") -> Layout:
        """Validate `caption`, and return its layout without objects."""
        prompt = Prompt(caption, "The sentence", sample_id)
        return next(create_empty_layouts([prompt], self.image_size))

    def sample_layout(self, prompt: Layout, seed: int | None = None) -> Layout:
        """The boxes and masks that `generate` gives `prompt`, labeled with their categories."""
        prompts = [Prompt(prompt.caption, prompt.id, prompt.id)]
        layout = self.workspace.generate(prompts, until=self._last_layout_step, seed=seed)[0].layout
        objects = (
            replace(item, label=item.category, proxy_categories=()) for item in layout.things
        )
        return replace(layout, things=tuple(objects))

    def to_editor_objects(self, layout: Layout) -> list[EditorObject]:
        if layout.width != self.image_size:  # A correction, which has its editor's canvas.
            layout = resize_layout(layout, self.canvas_size)
        return to_editor_task(AnnotationTask(layout)).objects

    def to_layout_object(self, scene_object: SceneObject) -> LayoutObject:
        """Validate `scene_object`, and return it on the models' canvas."""
        if scene_object.label not in self.categories:
            raise create_unknown_name_error("label", scene_object.label, self.categories)
        x, y, width, height = (value / self.canvas_size for value in scene_object.bbox)
        mask_rle = self._downscale_mask(scene_object.mask) if scene_object.mask else None
        return LayoutObject(scene_object.label, (x, y, width, height), mask_rle)

    def _downscale_mask_uncached(self, run_lengths: tuple[int, ...]) -> str | None:
        size, new_size = (self.canvas_size, self.canvas_size), (self.image_size, self.image_size)
        try:
            mask_rle = compress_run_lengths(list(run_lengths), *size)
        except ValueError as error:
            raise InputError(f"The layout is invalid: {error}.") from error
        return mask_rle and resize_mask(mask_rle, size, new_size)

    def _render_frame_uncached(self, request: FrameRequest) -> Sample:
        """The layout with its missing masks, and its image if `request` has a synthesizer."""
        prompt = self.create_prompt(request.caption, request.id)
        layout = replace(prompt, things=tuple(map(self.to_layout_object, request.objects)))
        workspace, synthesizer, seed = self.workspace, request.synthesizer, request.image_seed
        (sample,) = workspace.draw([layout], until=self._last_layout_step, seed=request.layout_seed)
        if synthesizer == "mirror":  # It reads the caption alone.
            prompts = [Prompt(prompt.caption, prompt.id, prompt.id)]
            (mirrored,) = workspace.generate(prompts, seed=seed, synthesizer=synthesizer)
            return Sample(sample.layout, mirrored.picture)
        if synthesizer:
            (sample,) = workspace.draw([sample.layout], seed=seed, synthesizer=synthesizer)
        return sample
