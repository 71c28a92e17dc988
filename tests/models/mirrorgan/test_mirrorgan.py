import pickle

import pytest
import torch
import torch.nn.functional as F
from toys import (
    TEXT_WIDTH,
    has_gradient,
    load_preset,
    make_pixels,
    make_text_features,
    overfit_batch,
    replace_fields,
)

from scenewright.models.mirrorgan.damsm import (
    Damsm,
    DamsmBatch,
    DamsmModelConfig,
    DamsmTrainingModule,
    compute_damsm_loss,
    compute_word_scores,
)
from scenewright.models.mirrorgan.model import MirrorGenerator, MirrorModelConfig
from scenewright.models.mirrorgan.train import MirrorBatch, MirrorTrainingModule
from scenewright.models.updown.model import Captioner, CaptionerModelConfig
from scenewright.models.updown.train import tokenize_captions
from scenewright.nn.text_encoder import TextEncoderOutput, load_text_encoder

PARAMS = load_preset("objects-demo")
BACKBONE = replace_fields(PARAMS.teacher.regions, size=32, stages=(2,))
CAPTIONER_CONFIG = CaptionerModelConfig(
    PARAMS.teacher.captioner, ("<end>", "<unknown>", "bird", "red"), BACKBONE, 16, 128, 32
)


def build_generator(**overrides):
    config = replace_fields(
        PARAMS.mirror, widths=(16, 8, 8, 8), discriminator_channels=4, **overrides
    )
    model_config = MirrorModelConfig(config, "unused", TEXT_WIDTH, PARAMS.matcher.width, 32)
    return MirrorGenerator(model_config)


def build_damsm():
    return Damsm(DamsmModelConfig(PARAMS.matcher, BACKBONE, 128, "unused", TEXT_WIDTH))


def build_training_module(**overrides):
    captioner = Captioner(CAPTIONER_CONFIG)
    return MirrorTrainingModule(build_generator(**overrides), captioner, build_damsm()).train()


def make_batch():
    token_ids = tokenize_captions(["red bird", "bird", "a bird"], CAPTIONER_CONFIG)
    text, flippable_mask = make_text_features([3, 7, 5]), torch.ones(3, dtype=torch.bool)
    return MirrorBatch(make_pixels(3, 32), text, token_ids, torch.arange(3), flippable_mask)


def test_image_is_invariant_to_caption_padding():
    model, captions = build_generator().eval(), make_text_features([3, 9, 6])
    for parameter in model.parameters():  # Zero-initialized modulation would ignore the sentence.
        parameter.data += 0.1 * torch.randn_like(parameter)
    noise = torch.randn(3, model.stack.noise_size)
    sentence, words, attention_mask = captions
    padded = model(captions, noise)
    unpadded = model(
        TextEncoderOutput(sentence[:1], words[:1, :3], attention_mask[:1, :3]), noise[:1]
    )
    torch.testing.assert_close(unpadded.images[-1], padded.images[-1][:1], atol=1e-4, rtol=0)
    for attention in padded.attention_maps:
        assert not attention[~attention_mask].any()
        torch.testing.assert_close(attention.sum(1), torch.ones_like(attention[:, 0]))


@pytest.mark.parametrize("word_attention", [True, False])
@pytest.mark.parametrize("sentence_attention", [True, False])
def test_attention_affects_the_image_only_if_enabled(word_attention, sentence_attention):
    model = build_generator(word_attention=word_attention, sentence_attention=sentence_attention)
    model(make_text_features([3, 4]), torch.randn(2, model.stack.noise_size)).images[
        -1
    ].std().backward()
    names_with_gradient = {
        name
        for name, parameter in model.stack.refiners.named_parameters()
        if parameter.grad is not None and parameter.grad.any()
    }
    for index in (0, 1):
        assert (f"{index}.word_projection.weight" in names_with_gradient) == word_attention
        assert (f"{index}.sentence_projection.weight" in names_with_gradient) == sentence_attention


@pytest.mark.parametrize("loss_name", ["redescription", "matching"])
def test_teacher_loss_updates_only_the_generator_and_is_omitted_at_zero_weight(loss_name):
    module = build_training_module(reconstruction_fraction=0.0)
    assert has_gradient(module, module(make_batch())[loss_name]) == {"model"}
    assert not any(teacher.training for teacher in module.teachers)
    assert loss_name not in build_training_module(**{f"{loss_name}_weight": 0.0})(make_batch())


def test_training_module_round_trips_through_pickle():
    module = build_training_module()
    restored = pickle.loads(pickle.dumps(module))
    torch.testing.assert_close(restored.state_dict(), module.state_dict())
    torch.testing.assert_close(
        restored.model.caption_encoder.state_dict(), module.teachers[1].caption_encoder.state_dict()
    )


def test_word_scores_match_the_paper_equations_and_ignore_padding():
    regions, (_, words, attention_mask) = torch.randn(2, 5, TEXT_WIDTH), make_text_features([3, 6])
    scores = compute_word_scores(regions, words, attention_mask)
    for image_index, image_regions in enumerate(regions):
        for caption_index in (0, 1):
            valid_words = words[caption_index, attention_mask[caption_index]]
            contexts = (4 * (valid_words @ image_regions.T).softmax(0)).softmax(1) @ image_regions
            expected = (5 * F.cosine_similarity(contexts, valid_words)).exp().sum().log()
            torch.testing.assert_close(scores[image_index, caption_index], expected)


def test_samples_of_the_same_class_are_not_negatives():
    damsm, regions = build_damsm(), torch.randn(3, 4, 128)
    losses = compute_damsm_loss(damsm, regions, make_text_features([3, 4, 5]), torch.zeros(3))
    assert losses == {"words": 0, "sentence": 0}


def test_damsm_overfits_one_batch():
    batch = DamsmBatch(
        torch.randn(6, 4, 128), make_text_features([3, 4, 5, 3, 4, 5]), torch.arange(6)
    )
    module = overfit_batch(DamsmTrainingModule(build_damsm()), batch, 40).train()
    assert sum(module(batch).values()) < 0.1


def test_word_span_covers_all_subword_tokens():
    encoder = load_text_encoder(PARAMS.text.model)
    spans = encoder.find_word_spans("Grey wingbars, red!")
    assert [word for word, _ in spans] == ["Grey", "wingbars", "red"]
    tokens = encoder.tokenizer("Grey wingbars, red!").tokens()
    assert tokens[spans[1][1]] == ["wing", "##bar", "##s"]
