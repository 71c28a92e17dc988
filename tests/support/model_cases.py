"""Each of the twelve trained models with its real dataset class, over `SyntheticData`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scenewright.models.box_generator.dataset import BoxDataset, ConcatBoxDataset
from scenewright.models.box_generator.model import BoxGenerator, BoxModelConfig
from scenewright.models.box_generator.train import BoxTrainingModule
from scenewright.models.cookgan.matcher import (
    RecipeDataset,
    RecipeMatcher,
    RecipeMatcherModelConfig,
    RecipeMatcherTrainingModule,
)
from scenewright.models.cookgan.model import CookGenerator, CookModelConfig
from scenewright.models.cookgan.train import CookTrainingModule
from scenewright.models.layout_to_image.model import LayoutModelConfig, LayoutToImageGenerator
from scenewright.models.layout_to_image.train import LayoutDataset, LayoutTrainingModule
from scenewright.models.mask_generator.model import MaskGenerator, MaskModelConfig
from scenewright.models.mask_generator.train import MaskDataset, MaskTrainingModule
from scenewright.models.mirrorgan.damsm import (
    Damsm,
    DamsmDataset,
    DamsmModelConfig,
    DamsmTrainingModule,
)
from scenewright.models.mirrorgan.model import MirrorGenerator, MirrorModelConfig
from scenewright.models.mirrorgan.train import MirrorDataset, MirrorTrainingModule
from scenewright.models.semstyle.config import PLAIN_STYLE
from scenewright.models.semstyle.model import (
    LanguageGenerator,
    LanguageModelConfig,
    TermGenerator,
    TermModelConfig,
)
from scenewright.models.semstyle.sentences import Word
from scenewright.models.semstyle.train import (
    CrossEntropyModule,
    SentenceDataset,
    TermDataset,
    compute_sentence_loss,
    compute_term_loss,
    find_frequent_terms,
)
from scenewright.models.semstyle.vocabulary import build_vocabulary
from scenewright.models.tmgan.dataset import EditorDataset
from scenewright.models.tmgan.model import Editor, EditorModelConfig, load_backbone
from scenewright.models.tmgan.train import EditorTrainingModule
from scenewright.models.updown.model import Captioner, CaptionerModelConfig
from scenewright.models.updown.train import CaptionDataset, CaptionTrainingModule
from scenewright.structures.text import Term
from scenewright.text.tokenization import SPECIAL_TOKENS
from scenewright.training.config import TrainingConfig
from scenewright.training.module import TrainingModule, VariableShapeDataset


class ModelCase(NamedTuple):
    """What a training stage passes to `fit`."""

    config: TrainingConfig
    dataset: VariableShapeDataset
    build_module: Callable[[], TrainingModule]

    def sample_batch(self, seed, batch_size=None):
        rng = np.random.default_rng(seed)
        indices = rng.permutation(len(self.dataset))[: batch_size or self.config.batch_size]
        return self.dataset[indices]


def build_boxes_case(data):
    config, text_dim, image_size = data.params.boxes, data.sizes.text_dim, data.params.dataset.size
    model_config = BoxModelConfig(config, data.categories, "", text_dim, image_size)
    dataset = BoxDataset(data.split, data.load_caption_embeddings(), config.max_objects)
    return ModelCase(
        config, ConcatBoxDataset([dataset]), lambda: BoxTrainingModule(BoxGenerator(model_config))
    )


def build_masks_case(data):
    config = data.params.masks
    model_config = MaskModelConfig(config, data.categories, data.params.dataset.mask_size)
    dataset = MaskDataset(data.split, config.max_objects)
    return ModelCase(config, dataset, lambda: MaskTrainingModule(MaskGenerator(model_config)))


def build_layout_case(data):
    config, text_dim, image_size = data.params.layout, data.sizes.text_dim, data.params.dataset.size
    model_config = LayoutModelConfig(config, data.categories, "", text_dim, image_size)
    dataset = LayoutDataset(data.split, data.load_caption_embeddings(config.word_attention), config)
    return ModelCase(
        config, dataset, lambda: LayoutTrainingModule(LayoutToImageGenerator(model_config))
    )


def _build_updown_case(data, name, config, backbone):
    split, regions = data.split, data.load_regions(name, backbone)
    model_config = CaptionerModelConfig(
        config,
        (*SPECIAL_TOKENS, *data.words),
        backbone,
        *regions[0].shape,
        data.params.dataset.size,
    )
    dataset = CaptionDataset(split, regions, model_config, split.find_captions_with_images())
    return ModelCase(config, dataset, lambda: CaptionTrainingModule(Captioner(model_config)))


def build_captioner_case(data):
    return _build_updown_case(data, "captioner", data.params.captioner, data.params.regions)


def build_teacher_case(data):
    teacher = data.params.teacher
    return _build_updown_case(data, "teacher", teacher.captioner, teacher.regions)


def build_matcher_case(data):
    config, backbone = data.params.matcher, data.params.teacher.regions
    regions = data.load_regions("teacher", backbone)
    model_config = DamsmModelConfig(config, backbone, regions[0].shape[1], "", data.sizes.text_dim)
    dataset = DamsmDataset(data.split, data.load_caption_embeddings(load_words=True), regions)
    return ModelCase(config, dataset, lambda: DamsmTrainingModule(Damsm(model_config)))


def build_mirror_case(data):
    params, teachers = data.params, (build_teacher_case(data), build_matcher_case(data))
    model_config = MirrorModelConfig(
        params.mirror, "", data.sizes.text_dim, params.matcher.width, params.dataset.size
    )

    def build_module():
        captioner, damsm = (teacher.build_module().model for teacher in teachers)
        return MirrorTrainingModule(MirrorGenerator(model_config), captioner, damsm)

    embeddings = data.load_caption_embeddings(load_words=True)
    dataset = MirrorDataset(data.split, embeddings, teachers[0].dataset.model_config)
    return ModelCase(params.mirror, dataset, build_module)


def build_recipe_matcher_case(data):
    config = data.params.recipe_matcher
    regions = data.load_regions("recipe_matcher", config.regions)
    model_config = RecipeMatcherModelConfig(config, regions[0].shape[1], "", data.sizes.text_dim)
    dataset = RecipeDataset(data.split, data.recipe_embeddings, regions)
    return ModelCase(
        config, dataset, lambda: RecipeMatcherTrainingModule(RecipeMatcher(model_config))
    )


def build_cook_case(data):
    params, matcher = data.params, build_recipe_matcher_case(data)
    model_config = CookModelConfig(
        params.cook, "", data.sizes.text_dim, matcher.config.width, params.dataset.size
    )
    return ModelCase(
        params.cook,
        RecipeDataset(data.split, data.recipe_embeddings, data.split.images),
        lambda: CookTrainingModule(CookGenerator(model_config), matcher.build_module().model),
    )


def build_editor_case(data):
    config, sizes = data.params.editor, (data.sizes.text_dim, data.params.dataset.size)

    def build_module():
        channels = tuple(backbone.channels) if (backbone := load_backbone(config)) else ()
        return EditorTrainingModule(Editor(EditorModelConfig(config, "", *sizes, channels)))

    needs_masks = bool(config.mask_coverage_weight or config.repaint_weight)
    dataset = EditorDataset(data.split, data.load_caption_embeddings(load_words=True), needs_masks)
    return ModelCase(config, dataset, build_module)


def _annotate_caption(caption):
    """Every third word is a noun, and so a term."""
    return [
        (Word(word, "JJ", word), None)
        if index % 3
        else (Word(word, "NN", word), Term(word, "noun"))
        for index, word in enumerate(caption.split())
    ]


def build_terms_case(data):
    params, split = data.params, data.split
    regions = data.load_regions("captioner", params.regions)
    sentences = map(_annotate_caption, split.captions)
    caption_terms = [[term for _, term in sentence if term] for sentence in sentences]
    terms, feature_dim = find_frequent_terms(caption_terms, min_count=1), 2 * regions[0].shape[1]
    model_config = TermModelConfig(
        params.terms, terms, params.regions, feature_dim, params.dataset.size
    )
    return ModelCase(
        params.terms,
        TermDataset(split, regions, caption_terms, model_config, split.find_captions_with_images()),
        lambda: CrossEntropyModule(TermGenerator(model_config), compute_term_loss),
    )


def build_stylist_case(data):
    corpora = {PLAIN_STYLE: list(map(_annotate_caption, data.split.captions))}
    model_config = LanguageModelConfig(data.params.stylist, build_vocabulary(corpora, min_count=1))
    return ModelCase(
        data.params.stylist,
        SentenceDataset(corpora, model_config.vocabulary),
        lambda: CrossEntropyModule(LanguageGenerator(model_config), compute_sentence_loss),
    )


CASE_BUILDERS = {
    "boxes": build_boxes_case,
    "masks": build_masks_case,
    "layout": build_layout_case,
    "captioner": build_captioner_case,
    "terms": build_terms_case,
    "stylist": build_stylist_case,
    "teacher": build_teacher_case,
    "matcher": build_matcher_case,
    "mirror": build_mirror_case,
    "editor": build_editor_case,
    "recipe_matcher": build_recipe_matcher_case,
    "cook": build_cook_case,
}
IMAGE_GENERATORS = ("layout", "mirror", "cook", "editor")
