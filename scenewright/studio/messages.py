"""The JSON requests of the studio's page. Boxes and masks are in pixels of the editor's canvas."""

from typing import Annotated

from msgspec import Meta, Struct

MAX_OBJECTS = 100

Seed = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Coordinate = Annotated[float, Meta(ge=-1e4, le=1e4)]
Length = Annotated[float, Meta(gt=0, le=1e4)]


class Message(Struct, frozen=True, rename="camel"):
    """Hashable, so that a request can be a cache key."""


class SceneObject(Message, frozen=True):
    """`mask` is COCO's uncompressed counts, or None to generate one."""

    label: str
    bbox: tuple[Coordinate, Coordinate, Length, Length]
    mask: tuple[int, ...] | None = None


SceneObjects = Annotated[tuple[SceneObject, ...], Meta(max_length=MAX_OBJECTS)]


class LayoutRequest(Message, frozen=True):
    """An empty `id` is derived from `caption`.

    Without `seed`, the layout is the prompt's correction, or else the one of the workspace's seed.
    """

    caption: str
    id: str = ""
    seed: Seed | None = None


class FrameRequest(Message, frozen=True):
    """A scene to render. `layout_seed` is the seed of its missing masks."""

    id: str
    caption: str
    objects: SceneObjects
    layout_seed: Seed
    image_seed: Seed
    synthesizer: str | None = None


class CorrectionBase(Message, frozen=True):
    """The ids of a prompt's corrections when the page opened it, and of the effective one."""

    correction_ids: tuple[str, ...] = ()
    effective_id: str | None = None


class CorrectionRequest(Message, frozen=True):
    id: str
    objects: SceneObjects
    base: CorrectionBase
