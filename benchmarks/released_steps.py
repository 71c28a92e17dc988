"""The half of steps.py that imports commit 331ce36, and so uses that commit's names.

It answers each JSON line on stdin: an object selects a model, and a list is a batch's indices.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from ruamel.yaml import YAML
from step_timing import measure_batch

from flows import params as params_file
from flows.scaffold import PRESETS
from flows.workspace import template
from scenewright.boxes.examples import BoxExamples, JoinedExamples
from scenewright.boxes.model import BoxGenerator, BoxSpec
from scenewright.boxes.training import BoxObjective
from scenewright.captions.model import Captioner, CaptionerSpec
from scenewright.captions.training import CaptionExamples, CaptionObjective
from scenewright.config import flatten, read_yaml
from scenewright.cook.matcher import RecipeMatcher, RecipeMatcherSpec
from scenewright.cook.matcher_training import DishExamples, RecipeMatcherObjective
from scenewright.cook.model import CookGenerator, CookSpec
from scenewright.cook.training import CookExamples, CookObjective
from scenewright.cook.vectors import RecipeVectors
from scenewright.datasets.split import Split
from scenewright.editing.model import Editor, EditorSpec, load_trunk
from scenewright.editing.training import EditorExamples, EditorObjective
from scenewright.hardware import autocast
from scenewright.images.examples import LayoutExamples
from scenewright.images.generator import LayoutGenerator, LayoutSpec
from scenewright.images.training import LayoutObjective
from scenewright.masks.model import MaskGenerator, MaskSpec
from scenewright.masks.training import MaskExamples, MaskObjective
from scenewright.mirror.matcher import Matcher, MatcherSpec
from scenewright.mirror.matcher_training import MatcherExamples, MatcherObjective
from scenewright.mirror.model import MirrorGenerator, MirrorSpec
from scenewright.mirror.training import MirrorExamples, MirrorObjective
from scenewright.storage.shards import Shards
from scenewright.styles.model import LanguageGenerator, StylistSpec
from scenewright.styles.objective import CrossEntropy
from scenewright.styles.sentences import Word
from scenewright.styles.term_model import TermGenerator, TermSpec
from scenewright.styles.term_training import TermExamples, common_terms, term_loss
from scenewright.styles.terms import Term
from scenewright.styles.training import SentenceExamples, sentence_loss
from scenewright.styles.vocabulary import build_vocabulary
from scenewright.text.store import CaptionVectors
from scenewright.training.state import TrainingState


class ReleasedCases:
    """Each `build_NAME` returns a model's training config, dataset and module constructor."""

    def __init__(self, preset, directory, words):
        overrides = flatten(read_yaml(PRESETS / f"{preset}.yaml"))
        overrides |= {} if preset.endswith("demo") else {"dataset.path": "unused"}
        text = params_file.edited(template() / "params.yaml", overrides)
        self.params = params_file.validate(YAML(typ="safe").load(text))
        self.directory, self.vocabulary = Path(directory), ("<end>", "<unknown>", *words)
        self.split = Split(self.directory / "dataset", "train")
        self.categories, self.image_size = self.split.summary.categories, self.split.summary.size

    def load_embeddings(self, load_words=False):
        return CaptionVectors(self.directory / "text", load_words)

    def load_regions(self, name):
        return Shards(self.directory / "regions" / name)

    def annotate_captions(self):
        return [
            [
                (Word(word, "JJ", word), None)
                if index % 3
                else (Word(word, "NN", word), Term(word, "noun"))
                for index, word in enumerate(caption.split())
            ]
            for caption in self.split.captions
        ]

    def build_boxes(self):
        config, embeddings = self.params.boxes, self.load_embeddings()
        spec = BoxSpec(config, self.categories, "", embeddings.width, self.image_size)
        dataset = JoinedExamples([BoxExamples(self.split, embeddings, config.max_objects)])
        return config, dataset, lambda: BoxObjective(BoxGenerator(spec))

    def build_masks(self):
        config = self.params.masks
        spec = MaskSpec(config, self.categories, self.split.summary.mask_size)
        dataset = MaskExamples(self.split, config.max_objects)
        return config, dataset, lambda: MaskObjective(MaskGenerator(spec))

    def build_layout(self):
        config = self.params.layout
        embeddings = self.load_embeddings(config.word_attention)
        spec = LayoutSpec(config, self.categories, "", embeddings.width, self.image_size)
        dataset = LayoutExamples(self.split, embeddings, config)
        return config, dataset, lambda: LayoutObjective(LayoutGenerator(spec))

    def _build_updown(self, name, config, backbone):
        regions = self.load_regions(name)
        spec = CaptionerSpec(config, self.vocabulary, backbone, *regions[0].shape, self.image_size)
        dataset = CaptionExamples(self.split, regions, spec)
        return config, dataset, lambda: CaptionObjective(Captioner(spec))

    def build_captioner(self):
        return self._build_updown("captioner", self.params.captioner, self.params.regions)

    def build_teacher(self):
        teacher = self.params.teacher
        return self._build_updown("teacher", teacher.captioner, teacher.regions)

    def build_terms(self):
        config, regions = self.params.terms, self.load_regions("captioner")
        terms = [[term for _, term in sentence if term] for sentence in self.annotate_captions()]
        sizes = 2 * regions[0].shape[1], self.image_size
        spec = TermSpec(config, common_terms(terms, 1), self.params.regions, *sizes)
        dataset = TermExamples(self.split, regions, terms, spec)
        return config, dataset, lambda: CrossEntropy(TermGenerator(spec), term_loss)

    def build_stylist(self):
        config, corpora = self.params.stylist, {"plain": self.annotate_captions()}
        spec = StylistSpec(config, build_vocabulary(corpora, 1))
        dataset = SentenceExamples(corpora, spec.vocabulary)
        return config, dataset, lambda: CrossEntropy(LanguageGenerator(spec), sentence_loss)

    def build_matcher(self):
        config, backbone = self.params.matcher, self.params.teacher.regions
        embeddings, regions = self.load_embeddings(True), self.load_regions("teacher")
        spec = MatcherSpec(config, backbone, regions[0].shape[1], "", embeddings.width)
        dataset = MatcherExamples(self.split, embeddings, regions)
        return config, dataset, lambda: MatcherObjective(Matcher(spec))

    def build_mirror(self):
        config, embeddings = self.params.mirror, self.load_embeddings(True)
        teacher, matcher = self.build_teacher()[2]().model, self.build_matcher()[2]().model
        spec = MirrorSpec(config, "", embeddings.width, self.params.matcher.width, self.image_size)
        dataset = MirrorExamples(self.split, embeddings, teacher.spec)
        return config, dataset, lambda: MirrorObjective(MirrorGenerator(spec), teacher, matcher)

    def build_editor(self):
        config, embeddings = self.params.editor, self.load_embeddings(True)
        channels = tuple(backbone.channels) if (backbone := load_trunk(config)) else ()
        spec = EditorSpec(config, "", embeddings.width, self.image_size, channels)
        needs_masks = bool(config.cover_weight or config.repaint_weight)
        dataset = EditorExamples(self.split, embeddings, needs_masks)
        return config, dataset, lambda: EditorObjective(Editor(spec))

    def build_recipe_matcher(self):
        config, regions = self.params.recipe_matcher, self.load_regions("recipe_matcher")
        embeddings = RecipeVectors(self.directory / "recipes")
        spec = RecipeMatcherSpec(config, regions[0].shape[1], "", embeddings.width)
        dataset = DishExamples(self.split, embeddings, regions)
        return config, dataset, lambda: RecipeMatcherObjective(RecipeMatcher(spec))

    def build_cook(self):
        config, embeddings = self.params.cook, RecipeVectors(self.directory / "recipes")
        matcher = self.build_recipe_matcher()[2]().model
        spec = CookSpec(config, "", embeddings.width, matcher.spec.config.width, self.image_size)
        dataset = CookExamples(self.split, embeddings, self.split.photos)
        return config, dataset, lambda: CookObjective(CookGenerator(spec), matcher)


def build_step(config, build_module):
    torch.manual_seed(0)
    module = build_module().train()
    module.round_helpers()
    state = TrainingState(module, config)

    def run_step(batch):
        with autocast(torch.device("cpu")):
            loss = sum(module(batch).values())
        loss.backward()
        state.advance(config)

    return run_step


def main():
    torch.set_num_threads(1)
    dataset = run_step = None
    for request in map(json.loads, sys.stdin):
        if isinstance(request, list):
            response = measure_batch(dataset, np.array(request), run_step)
        else:
            cases = ReleasedCases(request["preset"], request["directory"], request["words"])
            config, dataset, build_module = getattr(cases, f"build_{request['name']}")()
            run_step = build_step(config, build_module) if request["is_training"] else None
            response = len(dataset)
        print(json.dumps(response), flush=True)


if __name__ == "__main__":
    main()
