"use strict";
// The editor's state, which the views render, and the edit operations on the current sample.

class Editor {
  sample;
  tool = "select";
  brushSize = 24;
  zoom = 1;
  showMasks = true;
  selectedKey = null;
  /** The uncommitted object of the active drag, or null. */
  draft = null;
  /** Whether an object without a mask is rendered with its last one, scaled to its box. */
  previewsMasks = false;
  views = [];
  /** The views that also render each draft. */
  draftViews = [];

  constructor(session) {
    this.session = session;
  }

  get selectedObject() {
    return this.sample.objects.find((object) => object.key === this.selectedKey);
  }

  /** The labels, in the order in which they get their colors. */
  get colorOrder() {
    return this.session.categories;
  }

  get isPainting() {
    return this.tool === "brush" || this.tool === "eraser";
  }

  /** Returns the sample's objects, where `object` replaces the one with its key or is appended. */
  getObjectsWith(object) {
    const objects = this.sample.objects;
    if (!object) return objects;
    if (!objects.some(({ key }) => key === object.key)) return [...objects, object];
    return objects.map((other) => (other.key === object.key ? object : other));
  }

  updateState(changes = {}) {
    Object.assign(this, changes);
    for (const view of this.views) view.render();
  }

  updateDraft(draft) {
    this.draft = draft;
    for (const view of this.draftViews) view.render();
  }

  showSample(sample) {
    this.session.openSample(sample);
    this.updateState({ sample, selectedKey: null, draft: null, tool: "select", zoom: 1 });
  }

  /** Inserts or replaces `object`, and selects it. */
  putObject(object, options) {
    const objects = this.getObjectsWith(object);
    if (!areEditStatesEqual(objects, this.sample.objects))
      this.sample.applyEdit(objects, "untouched", options);
    this.updateState({ selectedKey: object.key, draft: null });
  }

  /** Commits a moved, resized or relabeled `object`. Reverting the change restores its mask. */
  updateObject(object, options) {
    const exportedObject = this.sample.task.objects.find(({ key }) => key === object.key);
    const previousObject = this.sample.objects.find(({ key }) => key === object.key);
    const wasPainted = previousObject?.mask && String(previousObject.mask) !== String(exportedObject?.mask);
    if (wasPainted && !object.mask)
      showToast("The mask that you painted is dropped. Undo or the brush brings it back.");
    const { lastMasked } = object;
    const isRestored = lastMasked?.label === object.label && areBoxesEqual(lastMasked.bbox, object.bbox);
    // A move and its inverse leave a rounding error, which must not count as a correction.
    const bbox =
      exportedObject && areBoxesEqual(exportedObject.bbox, object.bbox) ? exportedObject.bbox : object.bbox;
    this.putObject(isRestored ? lastMasked : { ...object, bbox }, options);
  }

  relabelObject(object, label) {
    if (label !== object.label) this.updateObject({ ...dropMask(object), label });
  }

  removeSelected() {
    this.sample.applyEdit(this.sample.objects.filter(({ key }) => key !== this.selectedKey));
    this.updateState({ selectedKey: null });
  }

  /** The index of the selected object in back-to-front order, or -1. */
  get selectedIndex() {
    return this.sample.objects.indexOf(this.selectedObject);
  }

  reorderSelected(step) {
    const objects = [...this.sample.objects];
    objects.splice(this.selectedIndex + step, 0, ...objects.splice(this.selectedIndex, 1));
    this.sample.applyEdit(objects);
  }

  /** Selects the next (`step` = 1) or previous (-1) object in front-to-back order, wrapping around. */
  cycleSelection(step) {
    const { objects } = this.sample;
    const startIndex = this.selectedObject ? this.selectedIndex : step > 0 ? 0 : -1;
    this.updateState({ selectedKey: objects.at((startIndex - step) % objects.length).key });
  }
}
