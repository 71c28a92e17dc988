"""Small models and batches, built from the real presets."""

import msgspec
import torch
from ruamel.yaml import YAML
from workspaces import CHECKOUT

from scenewright.core.config import flatten_mapping
from scenewright.flows import params
from scenewright.flows.composition import read_preset
from scenewright.nn.text_encoder import TextEncoderOutput
from scenewright.structures.instances import Instances

CATEGORIES = ("cat", "dog", "kite")
TEXT_WIDTH = 12


def load_preset(name, **changes):
    overlay = flatten_mapping(read_preset(CHECKOUT / "flows" / "presets" / f"{name}.yaml"))
    return params.validate(
        YAML(typ="safe").load(params.render_changes(CHECKOUT / "params.yaml", overlay | changes))
    )


def replace_fields(config, **fields):
    return msgspec.structs.replace(config, **fields)


def make_instances(counts):
    """Random scenes with so many objects each."""
    shape = (len(counts), max(counts))
    present = torch.arange(shape[1]) < torch.tensor(counts)[:, None]
    xywh = torch.cat([torch.rand(*shape, 2) / 2, 0.25 + torch.rand(*shape, 2) / 4], -1)
    return Instances(torch.randint(len(CATEGORIES), shape), xywh, present)


def make_text_features(lengths):
    spoken = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    words = torch.randn(*spoken.shape, TEXT_WIDTH) * spoken[..., None]
    return TextEncoderOutput(torch.randn(len(lengths), TEXT_WIDTH), words, spoken)


def make_pixels(batch_size, image_size):
    return torch.randint(256, (batch_size, image_size, image_size, 3), dtype=torch.uint8)


def has_gradient(objective, term):
    """The parts of an objective to which one loss term sends a gradient."""
    objective.zero_grad()
    term.backward(retain_graph=True)
    return {
        name
        for name, part in objective.named_children()
        if any(weight.grad is not None and weight.grad.any() for weight in part.parameters())
    }


def overfit_batch(objective, batch, steps, lr=3e-3):
    optimizer = torch.optim.Adam([p for p in objective.parameters() if p.requires_grad], lr)
    for _ in range(steps):
        optimizer.zero_grad()
        sum(objective(batch).values()).backward()
        optimizer.step()
    return objective.eval()
