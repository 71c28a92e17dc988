"""Compare an annotation result with the exported layout, to separate edits from rounding.

Objects are matched by geometry and label, because tools renumber ids and copy them with a shape.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scenewright.annotation.masks import compute_mask_bounds, resize_mask
from scenewright.annotation.results import Canvas, ShapeGroup, compute_enclosing_box, group_shapes
from scenewright.annotation.similarity import compute_pairwise_box_ious, match_greedily
from scenewright.core.errors import create_unknown_name_error
from scenewright.structures.boxes import compute_box_iou
from scenewright.structures.layout import Box, Layout, LayoutObject
from scenewright.structures.rle import compute_mask_iou, decode_mask
from scenewright.text.tokenization import normalize_text, tokenize

ROUNDING_TOLERANCE_PIXELS = 0.51


class ObjectComparison(NamedTuple):
    """An annotated object against an exported one. A better match compares greater."""

    same_shape_count: int
    is_same_label: bool
    box_iou: float
    is_same_box: bool
    is_same_mask: bool


class Revision:
    """`layout` is `exported` with the edits in `canvas`. Unedited values stay bit-identical."""

    def __init__(self, exported: Layout, canvas: Canvas, categories: Sequence[str]) -> None:
        self._exported, self._canvas, self._categories = exported, canvas, categories
        self._size = exported.width, exported.height
        self.notes: list[str] = []

        groups = group_shapes(canvas, is_revision=bool(exported.things))
        annotated = [(group, self._to_layout_object(group)) for group in groups]
        # Rows are annotated objects, and columns are exported objects.
        box_ious = compute_pairwise_box_ious(
            [instance for _, instance in annotated], exported.things
        )
        comparisons = [
            [
                self._compare_objects(group, instance, original, box_iou)
                for original, box_iou in zip(exported.things, row, strict=True)
            ]
            for (group, instance), row in zip(annotated, box_ious, strict=True)
        ]
        self._preserves_masks = canvas.preserves_masks or any(
            comparison.is_same_mask for row in comparisons for comparison in row
        )
        matches = match_greedily(
            (comparison, index, original_index)
            for index, (group, _) in enumerate(annotated)
            for original_index, comparison in enumerate(comparisons[index])
            if (comparison.same_shape_count or comparison.is_same_label)
            and not _is_orphaned_mask(group, comparisons[index])
        )
        keyed_instances = []
        for index, (group, instance) in enumerate(annotated):
            if _is_orphaned_mask(group, comparisons[index]):
                self.notes.append(f"removed the mask '{instance.label}', whose box was deleted")
                continue
            # At equal z-order, exported objects keep their order and new objects go in front.
            sort_key = group.attributes.z_order, matches.get(index, len(exported.things)), index
            revised = self._revise_object(group, instance, comparisons[index], matches.get(index))
            proxies = (o.proxy_categories for o in exported.things if o.label == revised.label)
            revised = replace(revised, proxy_categories=next(proxies, ()))
            keyed_instances.append((sort_key, self._assign_words(revised, group.words)))
        instances = tuple(instance for _, instance in sorted(keyed_instances))
        self.is_changed = instances != exported.things
        self.unchanged_shape_count = sum(
            comparisons[index][original_index].same_shape_count
            for index, original_index in matches.items()
        )
        self.layout = replace(exported, things=instances, unmet=()) if self.is_changed else exported

    def _revise_object(
        self,
        group: ShapeGroup,
        instance: LayoutObject,
        comparisons: list[ObjectComparison],
        original_index: int | None,
    ) -> LayoutObject:
        if original_index is not None:
            original, comparison = (
                self._exported.things[original_index],
                comparisons[original_index],
            )
            if comparison.is_same_label:  # The annotator may have relabeled only the mask.
                new_labels = self._resolve_mask_labels(group) - {instance.label}
                instance = replace(instance, label=min(new_labels, default=instance.label))
            if instance.label == original.label:
                instance = replace(instance, words=original.words)
            if comparison.is_same_box:
                instance = replace(instance, xywh=original.xywh)
                # A mask that the tool dropped was not erased by the annotator.
                is_dropped = not (instance.mask_rle or self._preserves_masks)
                if comparison.is_same_mask or (is_dropped and instance.label == original.label):
                    return replace(instance, mask_rle=original.mask_rle)
        if any(comparison.is_same_mask for comparison in comparisons):  # Only the box was moved.
            return replace(instance, mask_rle=None)
        if instance.mask_rle:
            mask_bounds = compute_mask_bounds(instance.mask_rle, *self._size)
            if not compute_box_iou(instance.xywh, mask_bounds):
                self.notes.append(f"the mask '{instance.label}' lies outside its box")
        return instance

    def _assign_words(self, instance: LayoutObject, words: str) -> LayoutObject:
        """Keep the `words` that the annotator typed, if they quote the prompt."""
        if not tokenize(words) or any(
            words == original.words for original in self._exported.things
        ):
            return instance
        if f" {' '.join(tokenize(words))} " in f" {' '.join(tokenize(self._exported.caption))} ":
            return replace(instance, words=words)
        if self._exported.caption:
            self.notes.append(f"ignored the text of '{instance.label}', which is not in the prompt")
        return instance

    def _to_layout_object(self, group: ShapeGroup) -> LayoutObject:
        instance = group.to_layout_object(*self._canvas.size)
        self._resolve_mask_labels(group)  # Raises for an unknown label.
        mask_rle = instance.mask_rle and resize_mask(
            instance.mask_rle, self._canvas.size, self._size
        )
        return replace(instance, label=self._resolve_label(instance.label), mask_rle=mask_rle)

    def _resolve_mask_labels(self, group: ShapeGroup) -> set[str]:
        return {self._resolve_label(part.attributes.label) for part in group.mask_parts}

    def _resolve_label(self, label: str) -> str:
        """Return the category that equals `label`, ignoring case and whitespace."""
        if label in self._categories:
            return label
        for category in self._categories:
            if normalize_text(category).casefold() == normalize_text(label).casefold():
                return category
        raise create_unknown_name_error("label", label, self._categories)

    def _compare_objects(
        self, group: ShapeGroup, instance: LayoutObject, original: LayoutObject, box_iou: float
    ) -> ObjectComparison:
        is_same_mask = self._is_same_mask(group, instance, original)
        is_same_box = self._is_same_box(instance.xywh, original.xywh)
        if is_same_mask and not is_same_box and original.mask_rle and self._canvas.may_derive_boxes:
            is_same_box = any(
                self._is_same_box(instance.xywh, derived_box)
                for derived_box in self._list_derived_boxes(original.xywh, original.mask_rle)
            )
        return ObjectComparison(
            same_shape_count=is_same_box + is_same_mask,
            is_same_label=instance.label == original.label,
            box_iou=box_iou,
            is_same_box=is_same_box,
            is_same_mask=is_same_mask,
        )

    def _list_derived_boxes(self, xywh: Box, mask_rle: str) -> list[Box]:
        """Return the boxes that a tool may compute: around the mask, or around mask and box."""
        x, y, w, h = edge_bounds = compute_mask_bounds(mask_rle, *self._size)
        pixel_center_bounds = x, y, w - 1 / self._size[0], h - 1 / self._size[1]
        mask_boxes = [edge_bounds, pixel_center_bounds]
        return mask_boxes + [compute_enclosing_box(mask_box, xywh) for mask_box in mask_boxes]

    def _is_same_box(self, first: Box, second: Box) -> bool:
        """Allow for tools that round either the four edges, or one corner and the size."""
        size = min(self._canvas.width, self._size[0]), min(self._canvas.height, self._size[1])
        dx, dy, dw, dh = (
            (a - b) * scale for a, b, scale in zip(first, second, size * 2, strict=True)
        )
        size_error, corner_error = max(abs(dw), abs(dh)), max(abs(dx + dw), abs(dy + dh))
        return max(abs(dx), abs(dy), min(size_error, corner_error)) <= ROUNDING_TOLERANCE_PIXELS

    def _is_same_mask(
        self, group: ShapeGroup, instance: LayoutObject, original: LayoutObject
    ) -> bool:
        if not (instance.mask_rle and original.mask_rle):
            return False
        if instance.mask_rle == original.mask_rle:
            return True
        is_resized = self._canvas.size != self._size
        if not (is_resized or any(part.is_polygon for part in group.mask_parts)):
            return False
        mask_rles = instance.mask_rle, original.mask_rle
        if compute_mask_iou(*mask_rles, *self._size[::-1]) < 0.5:
            return False
        # Polygon conversion or resizing moves an edge by at most 2 px, so no 3 x 3 block differs.
        differs = np.not_equal(
            *(decode_mask(mask_rle, *self._size[::-1]) for mask_rle in mask_rles)
        )
        differs = differs[:-2] & differs[1:-1] & differs[2:]
        return not (differs[:, :-2] & differs[:, 1:-1] & differs[:, 2:]).any()


def _is_orphaned_mask(group: ShapeGroup, comparisons: list[ObjectComparison]) -> bool:
    """Return whether `group` is the unedited mask of an object whose box was deleted."""
    return group.box is None and any(
        comparison.is_same_mask and comparison.is_same_label for comparison in comparisons
    )
