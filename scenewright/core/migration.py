"""Params and model configs of workspace formats 1 and 2, under today's keys."""

from collections.abc import Mapping
from typing import Any

RENAMED_KEYS = {
    "average": "ema_decay",
    "batch": "batch_size",
    "cooldown": "lr_decay_fraction",
    "muon": "muon_lr_scale",
    "noise": "noise_dim",
    "components": "mixture_components",
    "condition": "condition_dim",
    "critic_width": "discriminator_channels",
    "critic_widths": "discriminator_channels",
    "frozen_trunk": "pretrained_discriminator",
    "trunk": "backbone",
    "hinge": "gan_loss",
    "crowding_weight": "density_ratio_weight",
    "meaning_weight": "text_contrastive_weight",
    "rough_masks": "mean_mask_augmentation",
    "planned": "plan_conditioning_probability",
    "implied": "implied_object_threshold",
    "paired": "reconstruction_fraction",
    "arranged_by": "initial_features",
    "early_width": "low_resolution_discriminator_channels",
    "early_weight": "low_resolution_weight",
    "edited": "edit_fraction",
    "halve_at": "lr_halving_step",
    "reach": "mask_logit_bias",
    "forget_weight": "source_caption_weight",
    "cover_weight": "mask_coverage_weight",
    "hidden": "term_dropout",
    "variety": "temperature",
    "contrast": "contrastive_weight",
}
# The params that a released model may not state, with the values that it trained with.
FORMAT_1_VALUES = {
    "muon_lr_scale": 0,
    "density_ratio_weight": 0,
    "text_contrastive_weight": 0,
    "flip": False,
    "mean_mask_augmentation": False,
    "boxes": 0,
    "shape_mapping_dim": 0,
    "posterior_weight": 0,
    "second_backbone": None,
    "object_weight": 0,
    "segmentation_weight": 0,
}
PLUGIN_SECTIONS = ("synthesizers", "layout_generators")
# Users choose the keys of these sections.
FREE_SECTIONS = ("custom", "styles", "synonyms", *PLUGIN_SECTIONS)


def migrate_key(key: str) -> str:
    """Today's spelling of the dotted `key`, whose first part is a section of params.yaml."""
    section, *names = key.split(".")
    if section in FREE_SECTIONS:
        return key
    return ".".join([section, *(RENAMED_KEYS.get(name, name) for name in names)])


def migrate_value(key: str, value: Any) -> Any:
    """The `value` of the released param `key`, as the renamed param takes it."""
    if key != migrate_key(key) and key.endswith(".hinge"):
        return "hinge" if value else "logistic"
    return value


def migrate_params(params: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested `params` under today's keys. `prefix` is the dotted key of the enclosing section."""
    migrated = {}
    for name, value in params.items():
        key = f"{prefix}{name}"
        new_name = migrate_key(key).split(".", prefix.count("."))[-1]
        is_section = isinstance(value, Mapping) and key not in FREE_SECTIONS
        migrated[new_name] = (
            migrate_params(value, f"{key}.") if is_section else migrate_value(key, value)
        )
    return migrated
