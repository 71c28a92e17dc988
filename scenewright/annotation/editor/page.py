"""Render the editor: one HTML file that opens from disk and never uses the network."""

import base64
from collections.abc import Sequence
from datetime import datetime
from hashlib import sha256
from pathlib import Path

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from msgspec import Struct, field

ASSETS_DIRECTORY = Path(__file__).parent
# The scripts that the studio shares. None of them has a side effect when it is loaded.
COMPONENT_SCRIPTS = ("geometry", "history", "editor", "widgets", "canvas", "panels", "commands")


class EditorObject(Struct):
    """`bbox` is (left, top, width, height) in pixels.

    `mask` is COCO's uncompressed counts over the task's canvas: column-major, background first.
    """

    id: str
    label: str
    bbox: Sequence[float]
    mask: list[int] | None = None


class EditorTask(Struct):
    """One layout to correct, with its objects from back to front.

    `image_uri` is a PNG data URI of any size, which is stretched over the canvas. `notes` are
    sentences for the annotator, such as the layout's unmet requests.
    """

    id: str
    caption: str
    width: int
    height: int
    image_uri: str | None = field(default=None, name="picture")
    objects: list[EditorObject] = []
    notes: list[str] = []


def render_editor(
    batch_id: str,
    categories: Sequence[str],
    tasks: Sequence[EditorTask],
    *,
    round_name: str,
    created: datetime,
    annotator: str = "",
) -> str:
    """Return the HTML page, to be written as UTF-8. Its download includes `batch_id`.

    The page shows `round_name` and `created`, and prefills the name with `annotator`.
    """
    index = [{"id": task.id, "caption": task.caption} for task in tasks]
    layouts = [msgspec.structs.replace(task, image_uri=None) for task in tasks]
    # In Chromium all local files share one storage, and two workspaces may reuse a batch id.
    identity = msgspec.json.encode([batch_id, list(categories), layouts])
    storage_key = sha256(identity).hexdigest()[:32]
    return render_page(
        ASSETS_DIRECTORY / "editor.html",
        [ASSETS_DIRECTORY / f"scripts/{name}.js" for name in ("store", "session", "main")],
        batch={
            "name": batch_id,
            "key": storage_key,
            "roundName": round_name,
            "created": created,
            "recipient": annotator,
            "categories": list(categories),
            "index": index,
        },
        tasks=zip(layouts, (task.image_uri for task in tasks), strict=True),
    )


def render_page(
    template: Path,
    scripts: Sequence[Path],
    styles: Sequence[Path] = (),
    connect_source: str = "'none'",
    **values: object,
) -> str:
    """Render `template` with the editor's components, then `scripts` and `styles`, all inline.

    The page's Content-Security-Policy allows no other code, and requests to `connect_source` only.
    """
    component_scripts = (ASSETS_DIRECTORY / f"scripts/{name}.js" for name in COMPONENT_SCRIPTS)
    sources = [path.read_text("utf-8") for path in (*component_scripts, *scripts)]
    style_paths = (ASSETS_DIRECTORY / "editor.css", *styles)
    style = "\n".join(path.read_text("utf-8") for path in style_paths)
    policy = (
        f"default-src 'none'; img-src data:; style-src {_compute_csp_hash(style)}; "
        f"script-src {' '.join(map(_compute_csp_hash, sources))}; connect-src {connect_source}; "
        "base-uri 'none'; form-action 'none'"
    )
    environment = Environment(
        loader=FileSystemLoader([template.parent, ASSETS_DIRECTORY]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["json"] = _encode_script_json
    return environment.get_template(template.name).render(
        policy=Markup(policy), style=Markup(style), scripts=map(Markup, sources), **values
    )


def _compute_csp_hash(source: str) -> str:
    """Return the Content-Security-Policy hash that allows the inline script or style `source`."""
    return f"'sha256-{base64.b64encode(sha256(source.encode()).digest()).decode()}'"


def _encode_script_json(value: object) -> Markup:
    """Encode `value` as JSON with `<` escaped, so it cannot close its script element."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))
