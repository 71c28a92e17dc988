"""Suggest the param that a user meant by an unknown key."""

from collections.abc import Collection
from difflib import SequenceMatcher, get_close_matches

from scenewright.core.errors import InputError
from scenewright.core.migration import RENAMED_KEYS

MIN_SIMILARITY = 0.6
MAX_SUGGESTIONS = 3
# Other frameworks' names for our params and sections.
SYNONYMS = {
    "lr": ("learning_rate", "base_lr"),
    "steps": ("epochs", "num_epochs", "max_epochs", "iterations", "iters", "max_iter"),
    "batch_size": ("bs",),
    "weight_decay": ("wd",),
    "betas": ("beta1", "beta2", "momentum"),
    "size": ("resolution", "img_size", "imgsz"),
    "width": ("hidden_dim", "hidden_size", "dim", "channels", "d_model"),
    "widths": ("hidden_dim", "hidden_size", "dim", "channels"),
    "noise_dim": ("z_dim", "latent_dim", "nz"),
    "beams": ("beam_size", "beam_width"),
    "path": ("root", "dir", "directory"),
    "seed": ("random_state",),
    "layout": ("generator",),
}


def create_unknown_param_error(key: str, valid_keys: Collection[str]) -> InputError:
    """Return the error for `key`, with the closest `valid_keys`, or else those of its section."""
    section, _, name = key.rpartition(".")
    if section not in valid_keys:
        sections = {valid_key.rpartition(".")[0] for valid_key in valid_keys} - {""}
        section = next(iter(get_close_matches(section, sections, n=1)), "")
    local_keys = [valid_key for valid_key in valid_keys if valid_key.rpartition(".")[0] == section]
    similarities = {
        # At equal similarity, a key of the same section ranks first.
        valid_key: _compute_similarity(name, valid_key.rpartition(".")[2])
        + (0.2 if section and valid_key in local_keys else 0)
        for valid_key in valid_keys
    }
    best_similarity = max(similarities.values())
    matches = [match for match, value in similarities.items() if value == best_similarity]
    if _compute_similarity(name, matches[0].rpartition(".")[2]) >= MIN_SIMILARITY:
        quoted = " or ".join(f"'{match}'" for match in matches[:MAX_SUGGESTIONS])
        suffix = ", or the same key of another section" if len(matches) > MAX_SUGGESTIONS else ""
        return InputError(f"Unknown param '{key}'. Did you mean {quoted}{suffix}?")
    names = ", ".join(local_key.rpartition(".")[2] for local_key in local_keys)
    return InputError(f"Unknown param '{key}'. {section or 'params.yaml'} has: {names}.")


def _compute_similarity(name: str, valid_name: str) -> float:
    """From 0 to 1: by spelling, also of a synonym, or by one name's words being in the other."""
    name = name.lower().replace("-", "_")
    if RENAMED_KEYS.get(name) == valid_name:
        return 1
    spellings = (valid_name, *SYNONYMS.get(valid_name, ()))
    ratio = max(SequenceMatcher(None, name, spelling).ratio() for spelling in spellings)
    words, valid_words = set(name.split("_")), set(valid_name.split("_"))
    if words <= valid_words or valid_words <= words:
        return 0.8 + 0.2 * ratio
    return ratio if ratio >= 0.7 else 0
