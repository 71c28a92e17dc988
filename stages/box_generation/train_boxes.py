"""Train the box generator, learn its lexicon, and collect true pairs of boxes."""

from functools import partial

import numpy as np

from scenewright.core.config import TextConfig
from scenewright.core.context import StageContext
from scenewright.data.holdout import partition_captions
from scenewright.data.split import Split
from scenewright.data.summary import read_summary
from scenewright.data.synonyms import resolve_synonyms
from scenewright.models.box_generator.box_pairs import collect_box_pairs
from scenewright.models.box_generator.config import BoxConfig
from scenewright.models.box_generator.dataset import BoxDataset, ConcatBoxDataset
from scenewright.models.box_generator.model import BoxGenerator, BoxModelConfig
from scenewright.models.box_generator.parser.corrected_terms import add_corrected_terms
from scenewright.models.box_generator.parser.lexicon import LEXICON_FILE_NAME
from scenewright.models.box_generator.parser.lexicon_learning import learn_lexicon
from scenewright.models.box_generator.parser.synonyms import add_synonyms
from scenewright.models.box_generator.train import BoxTrainingModule, compute_validation_loss
from scenewright.nn.text_encoder import CaptionEmbeddings, encode_captions
from scenewright.storage.records import write_json

from ..corrections import prepare_corrections
from ..training import train_model


def run(context: StageContext) -> None:
    config = context.get_param("boxes", BoxConfig)
    text_model = context.get_param("text.model", str)
    dataset_directory, text_directory, extra_directory = map(
        context.get_input_path, ("dataset", "text", "extra_layouts")
    )
    split = Split(dataset_directory, "train")
    synonyms = resolve_synonyms(split.summary.categories, context.get_param("synonyms", dict))
    embeddings = CaptionEmbeddings(text_directory / "train")
    main_dataset, held_out_dataset = (
        BoxDataset(split, embeddings, config.max_objects, caption_indices)
        for caption_indices in partition_captions(split)
    )
    splits = [split]
    datasets = [main_dataset]
    if read_summary(extra_directory).counts:
        splits.append(Split(extra_directory, "train"))
        datasets.append(
            BoxDataset(splits[-1], CaptionEmbeddings(extra_directory / "text"), config.max_objects)
        )
    if corrections := prepare_corrections(context):
        directory, captions = context.scratch / "text", corrections.split.captions
        encode_captions(directory, captions, TextConfig(model=text_model, keep_words=False))
        indices = corrections.repeat_indices(np.arange(len(captions)))
        datasets.append(
            BoxDataset(corrections.split, CaptionEmbeddings(directory), config.max_objects, indices)
        )

    model_config = BoxModelConfig(
        config,
        split.summary.categories,
        text_model,
        embeddings.embedding_dim,
        split.summary.image_size,
    )
    validate = (
        partial(compute_validation_loss, batch=held_out_dataset.get_validation_batch())
        if len(held_out_dataset)
        else None
    )
    train_dataset = ConcatBoxDataset(datasets)
    train_model(
        context,
        "boxes",
        lambda: BoxTrainingModule(BoxGenerator(model_config)),
        model_config,
        config,
        train_dataset,
        validate,
    )
    lexicon = learn_lexicon(splits, text_model)
    if corrections:
        lexicon = add_corrected_terms(lexicon, corrections.corrections, split.summary.categories)
    lexicon = add_synonyms(lexicon, synonyms)
    model_directory = context.get_output_path("models/boxes")
    write_json(model_directory / LEXICON_FILE_NAME, lexicon)
    collect_box_pairs(splits, lexicon).save(model_directory)
