"""Open a workspace's prompts, and save an edit as the editor's export and import would."""

from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from scenewright.annotation.conflict_resolution import (
    WorkspaceCorrections,
    resolve_corrections,
)
from scenewright.annotation.correction_log import CORRECTIONS_DIRECTORY, CorrectionLog
from scenewright.annotation.formats.editor import DOWNLOAD_VERSION
from scenewright.annotation.handoffs import (
    ExportedSample,
    Handoff,
    generate_batch_id,
    write_handoff,
)
from scenewright.annotation.importer import import_results
from scenewright.core.errors import InputError
from scenewright.structures.layout import Layout
from scenewright.studio.engine import StudioEngine
from scenewright.studio.messages import CorrectionBase, CorrectionRequest


class StudioCorrections:
    """The prompts are read once. The log is read for each request, since an import may extend it.

    An export has no prompts.
    """

    def __init__(self, engine: StudioEngine, annotator: str) -> None:
        self._engine, self._annotator, self._root = engine, annotator, engine.workspace.root
        is_workspace = engine.workspace.source.is_workspace
        has_prompts = is_workspace and (self._root / "data/prompts").exists()
        prompts = WorkspaceCorrections(self._root).prompts if has_prompts else []
        self.prompts = {prompt.id: prompt for prompt in prompts}

    def list_corrected_ids(self) -> set[str]:
        status = resolve_corrections(
            self._read_log(), self.prompts.values(), self._engine.categories
        )
        return {resolution.sample_id for resolution in status.resolutions}

    def open_prompt(self, prompt: Layout) -> tuple[Layout, CorrectionBase | None]:
        """The current layout of `prompt`, and its base if it is one of the workspace's."""
        if prompt.id not in self.prompts or self.prompts[prompt.id].caption != prompt.caption:
            return self._engine.sample_layout(prompt), None
        log = self._read_log()
        base = self._read_base(log, prompt)
        return self._get_base_layout(log, prompt, base), base

    def save_correction(self, request: CorrectionRequest) -> CorrectionBase:
        """Record a hand-off of the layout that the page opened, and import `request` for it.

        A correction imported since then is not in the hand-off, so it conflicts and is not lost.
        """
        if not (prompt := self.prompts.get(request.id)):
            raise InputError("Only a workspace's prompt can be corrected. Add it to data/prompts.")
        log, batch_id, now = self._read_log(), generate_batch_id(self._root), datetime.now(UTC)
        layout = self._get_base_layout(log, prompt, request.base)
        samples = [ExportedSample(layout, request.base.correction_ids)]
        sample = {
            "id": prompt.id,
            "caption": prompt.caption,
            "width": self._engine.canvas_size,
            "height": self._engine.canvas_size,
            "status": "corrected",
            "time": now,
            "objects": request.objects,
        }
        download = {"scenewright_editor": DOWNLOAD_VERSION, "batch": batch_id, "samples": [sample]}
        handoff = Handoff(batch_id, now, self._annotator, self._engine.categories, samples)
        handoff_path = write_handoff(self._root, handoff)
        earlier_ids = set(log.corrections_by_id)
        try:
            with TemporaryDirectory() as directory:
                (path := Path(directory, "studio.json")).write_bytes(msgspec.json.encode(download))
                import_results(self._root, log, [path])
        except BaseException:
            handoff_path.unlink()
            raise
        (saved_id,) = log.corrections_by_id.keys() - earlier_ids
        return CorrectionBase((*request.base.correction_ids, saved_id), saved_id)

    def _read_log(self) -> CorrectionLog:
        return CorrectionLog(self._root / CORRECTIONS_DIRECTORY)

    def _read_base(self, log: CorrectionLog, prompt: Layout) -> CorrectionBase:
        correction_ids = tuple(item.id for item in log.corrections_by_sample.get(prompt.id, ()))
        for resolution in resolve_corrections(log, [prompt], self._engine.categories).resolutions:
            return CorrectionBase(correction_ids, (resolution.acceptance or resolution.origin).id)
        return CorrectionBase(correction_ids)

    def _get_base_layout(self, log: CorrectionLog, prompt: Layout, base: CorrectionBase) -> Layout:
        correction = log.corrections_by_id.get(base.effective_id or "")
        return correction.layout if correction else self._engine.sample_layout(prompt)
