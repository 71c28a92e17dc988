"use strict";
// Renders the current sample's image, masks and boxes, and converts pointer drags to edits.
//
// A drag renders a draft object, and commits it once, when the drag ends.

const CANVAS_MARGIN = 16;
const TAG_HEIGHT = 20;
const OUTLINE_WIDTH = 2;
/** In screen pixels. The handles of a smaller box move outward, so that it stays draggable. */
const SMALL_BOX_THRESHOLD = 40;
const EDGES = ["n", "e", "s", "w"];
const CORNERS = ["nw", "ne", "se", "sw"];

class CanvasView {
  element = getElement("board");
  /** Screen pixels per canvas pixel. */
  scale = 1;
  #editor;
  #renderedSample;
  #zoom = 1;

  constructor(editor) {
    this.#editor = editor;
    new ResizeObserver(() => this.render()).observe(getElement("viewport"), { box: "border-box" });
  }

  /** Converts the position of a pointer event to canvas pixels. */
  toCanvasPoint({ clientX, clientY }) {
    const { left, top } = this.element.getBoundingClientRect();
    return { x: (clientX - left) / this.scale, y: (clientY - top) / this.scale };
  }

  /** Highlights the drag target `key`, and moves the brush cursor to `point`. */
  updateHover(key, point) {
    for (const box of getElement("boxes").children) box.classList.toggle("hovered", box.dataset.key === key);
    if (!point) return;
    Object.assign(getElement("brush-cursor").style, {
      left: `${point.x * this.scale}px`,
      top: `${point.y * this.scale}px`,
    });
  }

  render() {
    const { sample, tool, isPainting, brushSize, draft } = this.#editor;
    if (sample !== this.#renderedSample) this.#loadSample(sample);
    this.#fitToViewport(sample.task);
    this.element.dataset.tool = tool;
    this.element.classList.toggle("painting", isPainting);
    getElement("brush-cursor").style.width = getElement("brush-cursor").style.height =
      `${brushSize * this.scale}px`;
    const objects = this.#editor.getObjectsWith(draft);
    this.#renderMasks(objects, sample.task);
    getElement("boxes").replaceChildren(
      ...objects.map((object) => this.#createBoxElement(object, sample.task)),
    );
  }

  #loadSample(sample) {
    const { imageUri, task } = sample;
    this.#renderedSample = sample;
    // Replace the element, or the previous image would stay visible until this one is decoded.
    const image = getElement("image").cloneNode();
    image.hidden = !imageUri;
    if (imageUri) image.src = imageUri;
    getElement("image").replaceWith(image);
    getElement("no-image").hidden = Boolean(imageUri);
    Object.assign(getElement("masks"), { width: task.width, height: task.height });
  }

  #fitToViewport({ width, height }) {
    const viewport = getElement("viewport");
    const { zoom, selectedObject } = this.#editor;
    const getAvailableSize = (viewportSize) => Math.max(viewportSize - 2 * CANVAS_MARGIN, 100);
    this.scale =
      zoom *
      Math.min(
        getAvailableSize(viewport.offsetWidth) / width,
        getAvailableSize(viewport.offsetHeight) / height,
      );
    this.element.style.width = `${width * this.scale}px`;
    this.element.style.height = `${height * this.scale}px`;
    viewport.style.overflow = zoom > 1 ? "auto" : "hidden";
    if (zoom === this.#zoom) return;
    this.#zoom = zoom;
    const [x, y, w, h] = selectedObject?.bbox ?? [0, 0, width, height];
    viewport.scrollTo(
      (x + w / 2) * this.scale - viewport.clientWidth / 2,
      (y + h / 2) * this.scale - viewport.clientHeight / 2,
    );
  }

  /** Over an image, masks are mostly outlines, because an opaque fill would hide object colors. */
  #renderMasks(objects, task) {
    const { showMasks, isPainting, previewsMasks, selectedKey, colorOrder } = this.#editor;
    const context = getElement("masks").getContext("2d");
    context.clearRect(0, 0, task.width, task.height);
    for (const object of objects) {
      const isSelected = object.key === selectedKey;
      const mask = previewsMasks || (isPainting && isSelected) ? getPaintableMask(object, task) : object.mask;
      if (!mask || !(showMasks || (isPainting && isSelected))) continue;
      const isFaded = isPainting && !isSelected;
      const isFilled = isPainting ? isSelected : getElement("image").hidden;
      context.fillStyle = getLabelColor(object.label, colorOrder);
      context.globalAlpha = isFilled ? 0.6 : 0.1;
      for (const [x, y, length] of iterateColumnSegments(mask, task)) context.fillRect(x, y, 1, length);
      context.globalAlpha = isFaded ? 0.35 : 1;
      for (const [x, y, length] of iterateOutlineSegments(mask, task, OUTLINE_WIDTH))
        context.fillRect(x, y, 1, length);
    }
  }

  #createBoxElement({ key, label, bbox, mask }, { width }) {
    const { selectedKey, colorOrder } = this.#editor;
    const [left, top, boxWidth, boxHeight] = bbox.map((value) => value * this.scale);
    const box = createElement("div", "box", label ? createElement("span", "tag", label) : "");
    box.dataset.key = key;
    box.style.setProperty("--color", getLabelColor(label, colorOrder));
    Object.assign(box.style, {
      left: `${left}px`,
      top: `${top}px`,
      width: `${boxWidth}px`,
      height: `${boxHeight}px`,
    });
    box.classList.toggle("maskless", !mask);
    const isSmall = key === selectedKey && Math.min(boxWidth, boxHeight) < SMALL_BOX_THRESHOLD;
    box.classList.toggle("small", isSmall);
    box.classList.toggle("near-top", top < TAG_HEIGHT * (isSmall ? 2 : 1));
    box.classList.toggle("near-right", bbox[0] > 0.8 * width);
    if (key !== selectedKey) return box;
    box.classList.add("selected");
    const handles = Math.max(boxWidth, boxHeight) < SMALL_BOX_THRESHOLD ? CORNERS : [...EDGES, ...CORNERS];
    for (const edges of handles) box.appendChild(createElement("i", "handle")).dataset.edges = edges;
    return box;
  }
}

/** In screen pixels. Less movement counts as a click, so that jitter does not invalidate a mask. */
const DRAG_THRESHOLD = 4;

class DragController {
  #editor;
  #canvasView;
  #labelDialog;
  /** The active drag: { onMove(point), onEnd(draft) }, and optionally onClick() if it has no draft. */
  #drag = null;

  constructor(editor, canvasView, labelDialog) {
    this.#editor = editor;
    this.#canvasView = canvasView;
    this.#labelDialog = labelDialog;
    const addListener = (type, listener) => canvasView.element.addEventListener(type, listener);
    addListener("pointerdown", (event) => this.#handlePointerDown(event));
    addListener("pointermove", (event) => this.#handlePointerMove(event));
    addListener("pointerleave", () => canvasView.updateHover(null));
    for (const type of ["pointerup", "pointercancel", "lostpointercapture"]) {
      addListener(type, (event) => event.isPrimary && this.finishDrag());
    }
  }

  get isDragging() {
    return this.#drag !== null;
  }

  finishDrag() {
    const drag = this.#drag;
    this.#drag = null;
    if (this.#editor.draft) drag?.onEnd(this.#editor.draft);
    else drag?.onClick?.();
  }

  cancelDrag() {
    this.#drag = null;
    this.#editor.updateState({ draft: null });
  }

  #handlePointerDown(event) {
    if (event.button !== 0 || !event.isPrimary) return;
    const start = this.#canvasView.toCanvasPoint(event);
    const { tool, isPainting } = this.#editor;
    this.#canvasView.element.setPointerCapture(event.pointerId);
    if (isPainting) this.#drag = this.#startPaintDrag(event, start);
    else if (tool === "box") this.#drag = this.#startCreateDrag(start);
    else this.#drag = this.#startTransformDrag(event, start);
  }

  #handlePointerMove(event) {
    if (!event.isPrimary) return;
    const point = this.#canvasView.toCanvasPoint(event);
    this.#drag?.onMove(point);
    const isHovering = !this.#drag && this.#editor.tool === "select";
    this.#canvasView.updateHover(isHovering ? this.#getDragTarget(event, point)?.key : null, point);
  }

  /** Returns the object whose tag or handle is the event target, or else the object at `point`. */
  #getClickTarget(event, point) {
    const { objects } = this.#editor.sample;
    const ownerKey = event.target.closest(".box")?.dataset.key;
    return objects.find(({ key }) => key === ownerKey) ?? findObjectAt(objects, point);
  }

  /** The selected box takes precedence, unless the drag starts on another object's tag. */
  #getDragTarget(event, point) {
    const { selectedObject } = this.#editor;
    const isOnSelected =
      selectedObject && !event.target.closest(".box") && containsPoint(selectedObject.bbox, point);
    return isOnSelected ? selectedObject : this.#getClickTarget(event, point);
  }

  #isDrag(start, point) {
    return Math.hypot(point.x - start.x, point.y - start.y) * this.#canvasView.scale >= DRAG_THRESHOLD;
  }

  #startTransformDrag(event, start) {
    const editor = this.#editor;
    const object = this.#getDragTarget(event, start);
    const clickedKey = this.#getClickTarget(event, start)?.key;
    const { edges } = event.target.dataset;
    editor.updateState({ selectedKey: object?.key ?? null });
    if (!object) return null;
    const onMove = (point) => {
      if (!editor.draft && !this.#isDrag(start, point)) return;
      const [dx, dy] = [Math.round(point.x - start.x), Math.round(point.y - start.y)];
      const { task } = editor.sample;
      const bbox = edges ? resizeBox(object.bbox, edges, dx, dy, task) : moveBox(object.bbox, dx, dy, task);
      editor.updateDraft(replaceBox(object, bbox));
    };
    return {
      onMove,
      onEnd: (draft) => editor.updateObject(draft),
      onClick: () => editor.updateState({ selectedKey: clickedKey }),
    };
  }

  #startCreateDrag(start) {
    const editor = this.#editor;
    const object = toKeyedObject({ id: null, label: "", bbox: null, mask: null });
    editor.updateState({ selectedKey: null });
    const onMove = (point) =>
      editor.updateDraft({ ...object, bbox: createBoxFromCorners(start, point, editor.sample.task) });
    const onEnd = (draft) => {
      if (Math.min(draft.bbox[2], draft.bbox[3]) < MIN_BOX_SIZE) return this.cancelDrag();
      const onSelect = (label) => {
        editor.tool = "select";
        editor.putObject({ ...draft, label });
      };
      return this.#labelDialog.chooseLabel(null, onSelect, () => this.cancelDrag());
    };
    return { onMove, onEnd };
  }

  #startPaintDrag(event, start) {
    const editor = this.#editor;
    const object = editor.selectedObject;
    if (!object) {
      editor.updateState({ selectedKey: this.#getClickTarget(event, start)?.key ?? null });
      return null;
    }
    const { task } = editor.sample;
    const initialMask = getPaintableMask(object, task);
    const pixels = decodeMask(initialMask, task);
    const value = editor.tool === "brush" ? 1 : 0;
    let previousPoint = start;
    const onMove = (point) => {
      // Without an initial mask, an accidental click would become the entire mask.
      if (!initialMask && !editor.draft && !this.#isDrag(start, point)) return;
      const hasChanged = paintStroke(pixels, task, previousPoint, point, editor.brushSize / 2, value);
      previousPoint = point;
      if (!hasChanged) return;
      const mask = encodeMask(pixels);
      const bbox = value ? expandBox(object.bbox, computeMaskBounds(mask, task)) : object.bbox;
      editor.updateDraft({ ...object, bbox, mask, lastMasked: null });
    };
    onMove(start);
    const onClick = () =>
      initialMask ||
      showToast("This object has no mask. Drag the brush to paint all of it, or leave it to be generated.");
    return { onMove, onClick, onEnd: (draft) => editor.putObject(draft) };
  }
}
