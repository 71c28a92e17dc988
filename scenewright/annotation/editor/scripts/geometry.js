"use strict";
// Box and mask operations, in the pixels of a task's canvas.
//
// A box is [left, top, width, height]. A mask is stored as COCO's uncompressed run-length counts,
// and edited as one byte per pixel. Both are column-major: pixel (x, y) has offset x * height + y.

const MIN_BOX_SIZE = 4;

function clamp(value, min, max) {
  return Math.min(Math.max(value, min), max);
}

function areBoxesEqual(a, b) {
  return a.every((value, index) => Math.abs(value - b[index]) < 1e-6);
}

function createBoxFromEdges(left, top, right, bottom) {
  return [left, top, right - left, bottom - top];
}

/** Translates a box by (`dx`, `dy`), clamped to the canvas. */
function moveBox([x, y, w, h], dx, dy, { width, height }) {
  // The range includes `start`, so that a box that exceeds the canvas does not snap into it.
  const shiftAxis = (start, size, delta, limit) =>
    clamp(start + delta, Math.min(start, 0), Math.max(start, limit - size));
  return [shiftAxis(x, w, dx, width), shiftAxis(y, h, dy, height), w, h];
}

/** Moves the `edges` of a box, any of "n", "e", "s" and "w", by (`dx`, `dy`). */
function resizeBox([x, y, w, h], edges, dx, dy, { width, height }) {
  const resizeAxis = (start, size, delta, limit, startEdge, endEdge) => {
    const minSize = Math.min(size, MIN_BOX_SIZE);
    if (delta && edges.includes(startEdge)) {
      const edge = clamp(start + delta, 0, start + size - minSize);
      return edge === start ? [start, size] : [edge, start + size - edge];
    }
    if (delta && edges.includes(endEdge)) return [start, clamp(size + delta, minSize, limit - start)];
    return [start, size];
  };
  const [left, boxWidth] = resizeAxis(x, w, dx, width, "w", "e");
  const [top, boxHeight] = resizeAxis(y, h, dy, height, "n", "s");
  return [left, top, boxWidth, boxHeight];
}

function createBoxFromCorners(a, b, { width, height }) {
  const toSortedRange = (coordinates, limit) =>
    coordinates.map((coordinate) => clamp(Math.round(coordinate), 0, limit)).sort((p, q) => p - q);
  const [left, right] = toSortedRange([a.x, b.x], width);
  const [top, bottom] = toSortedRange([a.y, b.y], height);
  return createBoxFromEdges(left, top, right, bottom);
}

/** Returns the smallest box that contains both arguments. */
function expandBox(box, [x, y, w, h]) {
  const [left, top, right, bottom] = [box[0], box[1], box[0] + box[2], box[1] + box[3]];
  if (x >= left && y >= top && x + w <= right && y + h <= bottom) return box;
  return createBoxFromEdges(
    Math.min(left, x),
    Math.min(top, y),
    Math.max(right, x + w),
    Math.max(bottom, y + h),
  );
}

function containsPoint([x, y, w, h], point) {
  return point.x >= x && point.x <= x + w && point.y >= y && point.y <= y + h;
}

/** Returns the smallest object that contains `point`, so that nested boxes stay selectable. */
function findObjectAt(objects, point) {
  const getArea = ({ bbox }) => bbox[2] * bbox[3];
  const candidates = objects.filter(({ bbox }) => containsPoint(bbox, point));
  return candidates.reverse().sort((a, b) => getArea(a) - getArea(b))[0];
}

/** Returns `object` without its mask. `lastMasked` holds its last version that had one. */
function dropMask(object) {
  return object.mask ? { ...object, mask: null, lastMasked: object } : object;
}

/** Returns `object` with a new `bbox`, which invalidates its mask. */
function replaceBox(object, bbox) {
  return areBoxesEqual(bbox, object.bbox) ? object : { ...dropMask(object), bbox };
}

function decodeMask(counts, { width, height }) {
  const pixels = new Uint8Array(width * height);
  let start = 0;
  (counts ?? []).forEach((length, run) => {
    if (run % 2) pixels.fill(1, start, start + length);
    start += length;
  });
  return pixels;
}

/** Returns the run-length counts of `pixels`, or null if no pixel is set. */
function encodeMask(pixels) {
  const counts = [];
  let start = 0;
  while (start < pixels.length) {
    const transition = pixels.indexOf(1 - (counts.length % 2), start);
    const end = transition < 0 ? pixels.length : transition;
    counts.push(end - start);
    start = end;
  }
  return counts.length > 1 ? counts : null;
}

/** Yields the vertical foreground segments as [x, top, length]. A run may span several columns. */
function* iterateColumnSegments(counts, { height }) {
  let offset = 0;
  for (const [run, length] of counts.entries()) {
    const end = offset + length;
    while (run % 2 && offset < end) {
      const top = offset % height;
      const segmentLength = Math.min(end - offset, height - top);
      yield [Math.floor(offset / height), top, segmentLength];
      offset += segmentLength;
    }
    offset = end;
  }
}

/** Yields the segments within `thickness` pixels of the mask boundary, as [x, top, length]. */
function* iterateOutlineSegments(counts, canvas, thickness) {
  const { height } = canvas;
  const pixels = decodeMask(counts, canvas);
  const isInterior = (offset) => pixels[offset - thickness * height] && pixels[offset + thickness * height];
  for (const [x, top, length] of iterateColumnSegments(counts, canvas)) {
    let start = top;
    for (let y = top + thickness; y < top + length - thickness; y++) {
      if (!isInterior(x * height + y)) continue;
      if (y > start) yield [x, start, y - start];
      start = y + 1;
    }
    yield [x, start, top + length - start];
  }
}

function computeMaskBounds(counts, canvas) {
  let [left, top, right, bottom] = [Infinity, Infinity, 0, 0];
  for (const [x, y, length] of iterateColumnSegments(counts, canvas)) {
    left = Math.min(left, x);
    top = Math.min(top, y);
    right = x + 1;
    bottom = Math.max(bottom, y + length);
  }
  return [left, top, right - left, bottom - top];
}

/** Returns the mask that a stroke edits: `mask`, or that of `lastMasked` scaled to `bbox`, or null. */
function getPaintableMask({ bbox: [left, top, width, height], mask, lastMasked }, canvas) {
  if (!lastMasked) return mask;
  const [sourceLeft, sourceTop, sourceWidth, sourceHeight] = lastMasked.bbox;
  const sourcePixels = decodeMask(lastMasked.mask, canvas);
  const pixels = new Uint8Array(sourcePixels.length);
  for (let x = 0; x < canvas.width; x++) {
    const sourceX = Math.floor(sourceLeft + ((x + 0.5 - left) * sourceWidth) / width);
    if (sourceX < 0 || sourceX >= canvas.width) continue;
    for (let y = 0; y < canvas.height; y++) {
      const sourceY = Math.floor(sourceTop + ((y + 0.5 - top) * sourceHeight) / height);
      if (sourceY < 0 || sourceY >= canvas.height) continue;
      pixels[x * canvas.height + y] = sourcePixels[sourceX * canvas.height + sourceY];
    }
  }
  return encodeMask(pixels);
}

/** Sets `pixels` within `radius` of the segment `from`-`to` to `value`. Returns whether any changed. */
function paintStroke(pixels, { width, height }, from, to, radius, value) {
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  const left = Math.max(0, Math.floor(Math.min(from.x, to.x) - radius));
  const right = Math.min(width, Math.max(from.x, to.x) + radius);
  const top = Math.max(0, Math.floor(Math.min(from.y, to.y) - radius));
  const bottom = Math.min(height, Math.max(from.y, to.y) + radius);
  let hasChanged = false;
  for (let x = left; x < right; x++) {
    for (let y = top; y < bottom; y++) {
      const px = x + 0.5 - from.x;
      const py = y + 0.5 - from.y;
      const projection = clamp((px * dx + py * dy) / (dx * dx + dy * dy || 1), 0, 1);
      if ((px - projection * dx) ** 2 + (py - projection * dy) ** 2 > radius ** 2) continue;
      hasChanged ||= pixels[x * height + y] !== value;
      pixels[x * height + y] = value;
    }
  }
  return hasChanged;
}
