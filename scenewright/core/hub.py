"""Load pretrained models, named by a Hugging Face hub id `owner/name@revision` or a directory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import EntryNotFoundError, HFValidationError

from scenewright.core.errors import InputError


@contextmanager
def translate_load_errors(model: str) -> Iterator[None]:
    """Convert a failed download or read into an InputError that names `model`."""
    try:
        yield
    except (OSError, HFValidationError) as error:
        cause = _summarize_error(error)
        raise InputError(
            f"Can't load the model '{model}' ({cause}). Check its name and the network."
        ) from error


def resolve_model_directory(model: str) -> Path:
    """Return the directory with the config.json of `model`: itself, or a commit's cached snapshot.

    A cached commit needs no request. A branch needs one, and offline resolves to its cached commit.
    """
    if Path(model).is_dir():
        return Path(model)
    with translate_load_errors(model):
        return _download_file(model, "config.json").parent


def download_repository(repository: str, required_file: str, patterns: Sequence[str]) -> Path:
    """Return a cached snapshot with `required_file` and the files that match `patterns`.

    `required_file` comes first, so a repository of another kind is refused after one request.
    """
    name = repository.partition("@")[0]
    try:
        directory = _download_file(repository, required_file).parent
        snapshot_download(name, revision=directory.name, allow_patterns=[required_file, *patterns])
    except (OSError, EntryNotFoundError, HFValidationError) as error:
        raise InputError(
            f"{repository} is neither a directory nor a Hugging Face repository with "
            f"{required_file} ({_summarize_error(error)}). Check its name and the network."
        ) from error
    return directory


def _download_file(repository: str, file_name: str) -> Path:
    name, _, revision = repository.partition("@")
    return Path(hf_hub_download(name, file_name, revision=revision or None))


def _summarize_error(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def load_pretrained(auto_class: Any, model: str, **options: Any) -> Any:
    """Load `model` with a transformers `auto_class`, without progress bars and warnings.

    The cached snapshot is tried first. Given a hub name, transformers requests optional files that
    the model lacks, and offline it retries each of them.
    """
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()
    options["trust_remote_code"] = False  # An export names `model`. The default would prompt.
    directory = resolve_model_directory(model)
    with translate_load_errors(model):
        if directory == Path(model):
            return _require_vocabulary(auto_class.from_pretrained(directory, **options))
        name, options["revision"] = model.partition("@")[0], directory.name
        with suppress(OSError, ValueError):  # The snapshot is incomplete.
            cached = auto_class.from_pretrained(name, local_files_only=True, **options)
            return _require_vocabulary(cached)
        return _require_vocabulary(auto_class.from_pretrained(name, **options))


def _require_vocabulary(component: Any) -> Any:
    """Without its vocabulary file, transformers builds a tokenizer of special tokens alone."""
    if hasattr(component, "all_special_ids") and len(component) <= len(component.all_special_ids):
        raise FileNotFoundError("its tokenizer has no vocabulary file")
    return component
