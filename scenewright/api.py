"""The Python API: the trained models of a workspace or an export, ready to use."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import wraps
from itertools import tee
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast, get_args

from msgspec.structs import replace
from PIL import Image

from scenewright.core.batching import iterate_batches
from scenewright.core.errors import InputError, create_unknown_name_error
from scenewright.experiment import Experiment
from scenewright.model_loader import ModelLoader
from scenewright.models.box_generator.config import SamplingConfig
from scenewright.models.semstyle.config import PLAIN_STYLE, StylingConfig
from scenewright.models.stackgan.config import TruncationConfig
from scenewright.models.tmgan.config import EditsConfig
from scenewright.models.tmgan.requests import validate_edit_text
from scenewright.models.updown.config import BeamSearchConfig
from scenewright.storage.export import CONTACT_SHEET_FILE, LAYOUTS_FILE, save_samples
from scenewright.storage.image_inputs import (
    ImageInput,
    ImageInputs,
    iterate_rgb_images,
    to_pil_image,
)
from scenewright.storage.images import resize_to_square
from scenewright.storage.outputs import open_output_directory
from scenewright.storage.prompts import Prompt, create_empty_layouts
from scenewright.structures.layout import Layout, Sample
from scenewright.structures.text import Recipe

if TYPE_CHECKING:
    import torch

    from scenewright.models.stackgan.sample import SamplingOptions

Until = Literal["boxes", "masks", "images"]
Prompts = str | Iterable[str | Prompt]
RecipeSource = Recipe | str | PathLike[str]
Recipes = RecipeSource | Iterable[RecipeSource]
Method = TypeVar("Method", bound=Callable[..., Any])
SYNTHESIZERS = ("layout", "mirror", "cook")


def _create_prompt_layouts(prompts: Prompts, image_size: int) -> Iterator[Layout]:
    """A collection is validated at once. An iterator is consumed only as layouts are requested."""
    listed_prompts = [prompts] if isinstance(prompts, str) else prompts

    def create_layouts() -> Iterator[Layout]:
        items = (
            Prompt(item, f"Prompt {number}") if isinstance(item, str) else item
            for number, item in enumerate(listed_prompts, 1)
        )
        return create_empty_layouts(items, image_size)

    if isinstance(listed_prompts, Collection):
        deque(create_layouts(), maxlen=0)
    return create_layouts()


def _repeat_layouts(layouts: Iterable[Layout], samples: int) -> Iterator[Layout]:
    """Each layout `samples` times, with a distinct id, and so a distinct seed, per repeat."""
    if samples < 1:
        raise InputError("samples must be at least 1.")
    return (
        replace(layout, id=f"{layout.id}#{repeat}") if repeat > 1 else layout
        for layout in layouts
        for repeat in range(1, samples + 1)
    )


def list_output_file_names(layouts: Iterable[Layout] = (), samples: int = 1) -> Iterator[str]:
    """The files that saving `samples` images of each layout writes, without loading a model."""
    yield from (LAYOUTS_FILE, CONTACT_SHEET_FILE)
    yield from (layout.file_name for layout in _repeat_layouts(layouts, samples))


def _run_on_device(method: Method) -> Method:
    """Run a Workspace's `method`, and each step of an iterator that it returns, on its device."""

    def iterate_items(models: ModelLoader, items: Iterator[Any]) -> Iterator[Any]:
        while True:
            with models.use_device():
                if (item := next(items, None)) is None:
                    return
            yield item

    @wraps(method)
    def call_method(self: Workspace, *arguments: Any, **options: Any) -> Any:
        with self._models.use_device():
            result = method(self, *arguments, **options)
        return iterate_items(self._models, result) if isinstance(result, Iterator) else result

    return cast(Method, call_method)


class Workspace(Experiment):
    """With the workspace's own seed, results equal those of `scenewright run`."""

    @property
    def categories(self) -> tuple[str, ...]:
        """The box generator's object categories, or none without that model."""
        return self._models.canvas.categories if self._models.has_model("boxes") else ()

    @property
    def synthesizers(self) -> tuple[str, ...]:
        """The values of `synthesizer` that `generate` can use. The first is its default."""
        plugins = self._models.get_plugin_configs("synthesizers")
        names = ("layout", "mirror", *(plugins if self._models.allows_plugins else ()))
        return tuple(filter(self._models.has_model, names))

    @_run_on_device
    def load_network(self, name: str) -> torch.nn.Module:
        """A copy of the trained model `name`, in fp32 and eval mode, that requires gradients."""
        return cast("torch.nn.Module", self._models.load_network(name).requires_grad_())

    def generate(
        self,
        prompts: Prompts,
        *,
        until: Until = "images",
        seed: int | None = None,
        samples: int = 1,
        synthesizer: str | None = None,
        layout_generator: str = "boxes",
        open_vocabulary: bool = False,
    ) -> list[Sample]:
        """`samples` layouts for each prompt, in order, with images unless `until` stops earlier.

        `synthesizer` and `layout_generator` may name plugins. The default synthesizer is `layout`,
        or `mirror` where that is the only one trained. With `open_vocabulary`, objects outside the
        categories get boxes under their own names, which only a plugin can synthesize.
        """
        return list(
            self.stream(
                prompts,
                until=until,
                seed=seed,
                samples=samples,
                synthesizer=synthesizer,
                layout_generator=layout_generator,
                open_vocabulary=open_vocabulary,
            )
        )

    @_run_on_device
    def stream(
        self,
        prompts: Prompts,
        *,
        until: Until = "images",
        seed: int | None = None,
        samples: int = 1,
        synthesizer: str | None = None,
        layout_generator: str = "boxes",
        open_vocabulary: bool = False,
    ) -> Iterator[Sample]:
        """As `generate`, but each sample is generated when it is requested."""
        available = filter(self._models.has_model, SYNTHESIZERS if until == "images" else ())
        synthesizer = synthesizer or next(available, "layout")
        required_models = self._validate_request(until, synthesizer)
        if open_vocabulary and until == "images" and synthesizer in SYNTHESIZERS:
            raise InputError(
                f"The {synthesizer} synthesizer knows only its categories. "
                "With --open-vocabulary, use --until boxes or a plugin synthesizer."
            )
        seed = self._resolve_seed(seed)
        if "boxes" not in required_models:
            if layout_generator != "boxes":
                raise InputError(f"{synthesizer} reads no layouts. Leave the layout generator out.")
            prompt_layouts = _repeat_layouts(
                _create_prompt_layouts(prompts, self._models.read_image_size(synthesizer)), samples
            )
            return self._synthesize(prompt_layouts, synthesizer, seed)
        prompt_layouts = _repeat_layouts(
            _create_prompt_layouts(prompts, self._models.canvas.size), samples
        )
        if layout_generator == "boxes":
            config = self._models.get_section("sampling", SamplingConfig)
            config = replace(config, open_vocabulary=open_vocabulary or config.open_vocabulary)
            boxes = self._models.boxes(prompt_layouts, config, seed)
        else:
            plugin = self._models.load_layout_generator(layout_generator)
            boxes = plugin.generate_layouts(prompt_layouts, seed)
        return self.draw(boxes, until=until, seed=seed, synthesizer=synthesizer)

    @_run_on_device
    def draw(
        self,
        layouts: Iterable[Layout],
        *,
        until: Until = "images",
        seed: int | None = None,
        samples: int = 1,
        synthesizer: str | None = None,
    ) -> Iterator[Sample]:
        """Continue from the boxes of `layouts`. Masks that they already have are kept."""
        if synthesizer in SYNTHESIZERS[1:]:
            raise InputError(f"{synthesizer} reads no layouts. Leave the synthesizer out.")
        required_models = self._validate_request(until, synthesizer := synthesizer or "layout")
        layouts, seed = _repeat_layouts(layouts, samples), self._resolve_seed(seed)
        if "masks" in required_models:
            from scenewright.models.mask_generator.sample import generate_masks

            layouts = generate_masks(self._models.masks, layouts, seed)
        if until != "images":
            return map(Sample, layouts)
        return self._synthesize(layouts, synthesizer, seed)

    @_run_on_device
    def cook(self, recipes: Recipes, *, seed: int | None = None) -> list[Image.Image]:
        """An image for each recipe, or for each one in a file or directory.

        Recipes with one id share their noise, so two versions differ only by their text.
        """
        items = self.read_recipes(recipes)
        self._models.get_directory("cook")
        from scenewright.models.cookgan.sample import generate_images

        return list(
            map(
                Image.fromarray,
                generate_images(self._models.cook, items, self._get_sampling_options(seed)),
            )
        )

    def cook_steps(self, recipe: Recipe, *, seed: int | None = None) -> list[Image.Image]:
        """The dish after each step."""
        from scenewright.data.recipes.ingredients import list_recipe_prefixes

        return self.cook(list_recipe_prefixes(recipe), seed=seed)

    def edit(self, image: ImageInput, text: str) -> Image.Image:
        """`image` or the image in that file, edited to match `text`: upright, at its own size."""
        return next(self.edit_all([(image, text)]))

    @_run_on_device
    def edit_all(self, pairs: Iterable[tuple[ImageInput, str]]) -> Iterator[Image.Image]:
        """As `edit`, for each (image, text). Texts are validated first; edits are lazy."""
        validated_pairs = [
            (image, validate_edit_text(text, f"Edit {number}"))
            for number, (image, text) in enumerate(pairs, 1)
        ]
        self._models.get_directory("editor")
        mask_logit_bias = self._models.get_section("edits", EditsConfig).mask_logit_bias
        source_images = ((to_pil_image(image), text) for image, text in validated_pairs)
        return (
            self._models.editor.edit_image(image, text, mask_logit_bias)
            for image, text in source_images
        )

    def read_recipes(self, recipes: Recipes) -> list[Recipe]:
        """Files or directories of Recipe1M JSON, schema.org JSON-LD, plain text or Markdown."""
        from scenewright.data.recipes.reading import read_recipes
        from scenewright.data.recipes.validation import validate_recipe

        loaded_recipes: list[Recipe] = []
        for item in [recipes] if isinstance(recipes, Recipe | str | PathLike) else recipes:
            loaded_recipes += (
                [validate_recipe(item)] if isinstance(item, Recipe) else read_recipes(Path(item))
            )
        return loaded_recipes

    def read_layouts(self, file: str | PathLike[str]) -> tuple[list[Layout], list[str]]:
        """Any annotation tool's file, ready for `draw`, and notes on what was changed in it."""
        from scenewright.annotation.conversion import read_annotated_layouts

        return read_annotated_layouts(
            Path(file), self.root, self.categories, self._models.canvas.size
        )

    def save(
        self, samples: Iterable[Sample], directory: str | PathLike[str], *, force: bool = False
    ) -> int:
        """Write layouts.json in COCO's format, the images and a contact sheet. Returns the count.

        A non-empty `directory` raises InputError unless `force` is set, which replaces
        Scenewright's earlier output whole and keeps other files.
        """
        with open_output_directory(
            Path(directory), force=force, file_names=list_output_file_names()
        ) as staging_directory:
            return save_samples(samples, self.categories, staging_directory)

    @_run_on_device
    def describe(self, images: ImageInputs, style: str = PLAIN_STYLE) -> list[str]:
        """A caption for each image or image file: plain, or in a style of params.yaml."""
        source_images = iterate_rgb_images(images)
        if style != PLAIN_STYLE:
            if style not in (styles := self._params.get("styles") or {}):
                raise create_unknown_name_error("style", style, [PLAIN_STYLE, *styles])
            captioner, seed = self._models.stylist, self._models.get_section("seed", int)
            config = self._models.get_section("styling", StylingConfig)
            arrays = (resize_to_square(image, captioner.image_size) for image in source_images)
            return [captioner.generate_caption(array, style, config, seed) for array in arrays]
        self._models.get_directory("captioner")
        import numpy as np

        from scenewright.models.updown.sample import generate_captions
        from scenewright.nn.backbones import REGION_BATCH_SIZE, encode_regions

        beams = self._models.get_section("describing", BeamSearchConfig).beams
        image_size = self._models.captioner.model_config.image_size
        captions = []
        for batch in iterate_batches(
            (resize_to_square(image, image_size) for image in source_images), REGION_BATCH_SIZE
        ):
            regions = encode_regions(self._models.backbone, np.stack(batch))
            captions += generate_captions(self._models.captioner, regions, beams)
        return captions

    def _synthesize(self, layouts: Iterable[Layout], name: str, seed: int) -> Iterator[Sample]:
        layouts, inputs = tee(layouts)
        return map(
            Sample, layouts, self._models.load_synthesizer(name).generate_images(inputs, seed)
        )

    def _validate_request(self, until: Until, synthesizer: str) -> list[str]:
        """The trained models that `synthesizer` needs to reach `until`."""
        steps, plugins = get_args(Until), self._models.get_plugin_configs("synthesizers")
        if until not in steps:
            raise create_unknown_name_error("stopping point", until, steps)
        if synthesizer not in (*SYNTHESIZERS, *plugins):
            raise create_unknown_name_error("synthesizer", synthesizer, [*SYNTHESIZERS, *plugins])
        if synthesizer == "cook":
            raise InputError("cook draws recipes, not sentences. Use `scenewright cook RECIPE`.")
        if synthesizer == "mirror" and until != "images":
            raise InputError(f"mirror draws from words alone, so it has no {until} to stop at.")
        models = ["boxes", "masks", synthesizer][: steps.index(until) + 1]
        if synthesizer != "layout" and until == "images":
            # A plugin gets as much of a layout as the workspace generates.
            inputs = filter(self._models.has_model, models[:2]) if synthesizer in plugins else ()
            models = [*inputs, synthesizer]
        for model in models:
            self._models.get_directory(model)
        return models

    def _resolve_seed(self, seed: int | None) -> int:
        return self._models.get_section("seed", int) if seed is None else seed

    def _get_sampling_options(self, seed: int | None) -> SamplingOptions:
        from scenewright.models.stackgan.sample import SamplingOptions

        return SamplingOptions(
            self._resolve_seed(seed),
            self._models.get_section("drawing", TruncationConfig).truncation,
        )
