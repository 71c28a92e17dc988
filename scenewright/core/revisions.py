"""The hub commits of the pretrained networks that the presets and `score` name."""

from collections.abc import Mapping
from typing import Any

DINOV2_MODEL = "timm/vit_small_patch14_dinov2.lvd142m"
REVISIONS = {
    DINOV2_MODEL: "4610ca143709d58a633b6397a74412c2c3842454",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "timm/efficientnet_lite0.ra_in1k": "29046ba6cc39eacfd5c7e6ffc1ae6188cfaa7609",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "timm/vit_small_patch16_224.dino": "10e440b8a34dfd657a90f2fcaa988c6b6a2f0da4",
}


def pin_revisions(value: Any) -> Any:
    """`value`, with `@revision` appended to each hub name in `REVISIONS`, at any depth."""
    if isinstance(value, Mapping):
        return {key: pin_revisions(item) for key, item in value.items()}
    is_listed = isinstance(value, str) and value in REVISIONS
    return f"{value}@{REVISIONS[value]}" if is_listed else value
