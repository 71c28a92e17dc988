"""A model directory's model.json. It is read without torch, in any released format."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from scenewright.core.errors import InputError
from scenewright.core.migration import FORMAT_1_VALUES, migrate_params
from scenewright.storage.records import write_json

MODEL_FORMAT = 2
WEIGHTS_FILE = "weights.safetensors"
AUXILIARY_WEIGHTS_FILE = "auxiliary.safetensors"  # Networks that only training uses.
ModelConfig = TypeVar("ModelConfig", bound=msgspec.Struct)


def write_model_config(directory: Path, model_config: msgspec.Struct) -> None:
    write_json(
        directory / "model.json", {"format": MODEL_FORMAT, **msgspec.to_builtins(model_config)}
    )


def read_model_document(directory: Path) -> dict[str, Any]:
    """Return model.json untyped, with today's keys in its `config`."""
    path = directory / "model.json"
    with _translate_decode_errors(path):
        document = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
    if (version := document.get("format")) not in (1, MODEL_FORMAT):
        raise InputError(
            f"{path} has format {version}, and this release reads {MODEL_FORMAT}. "
            "Upgrade Scenewright."
        )
    if version == 1 and "config" in document:
        document["config"] = migrate_params(document["config"], "model.")
    return document


def read_model_config(directory: Path, config_type: type[ModelConfig]) -> ModelConfig:
    """`config_type` may declare only some of the stored fields."""
    document = read_model_document(directory)
    fields = {field.encode_name: field.type for field in msgspec.structs.fields(config_type)}
    if document.pop("format") == 1 and "config" in fields and "config" in document:
        names = fields["config"].__struct_fields__
        missing = {name: value for name, value in FORMAT_1_VALUES.items() if name in names}
        document["config"] = missing | document["config"]
    with _translate_decode_errors(directory / "model.json"):
        return msgspec.convert(document, config_type)


@contextmanager
def _translate_decode_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged ({error}). `scenewright run` restores it.") from error
