"use strict";
// An annotator's edits to a batch, and their serialization for `scenewright annotate import`.
//
// A record is { id, revision, time, status, objects }, and is immutable.

const STATUS_LABELS = {
  untouched: "To do",
  corrected: "Corrected",
  accepted: "Accepted",
  skipped: "Skipped",
};

class Sample extends EditHistory {
  record = null;
  #task;
  #store;

  constructor({ id, caption }, index, store) {
    super();
    Object.assign(this, { id, caption, index });
    this.#store = store;
  }

  get task() {
    if (!this.#task) {
      this.#task = readEmbeddedJson(`task-${this.index}`);
      this.#task.objects = this.#task.objects.map(toKeyedObject);
    }
    return this.#task;
  }

  get imageUri() {
    return readEmbeddedJson(`image-${this.index}`);
  }

  get status() {
    return this.record?.status ?? "untouched";
  }

  get objects() {
    return this.record?.objects ?? this.task.objects;
  }

  get state() {
    return { status: this.status, objects: this.objects };
  }

  /** Any difference from the exported objects overrides `status` with "corrected". */
  applyEdit(objects, status = "untouched", options = {}) {
    if (!areObjectsEqual(objects, this.task.objects)) status = "corrected";
    if (status === this.status && areEditStatesEqual(objects, this.objects)) return;
    this.pushState({ status, objects }, options);
  }

  /** Applies an external `record` as an undoable step if it is newer. Returns whether it was applied. */
  mergeRecord(record) {
    if (this.record?.revision >= record.revision) return false;
    if (this.record) this.undoStack.push(this.state);
    this.redoStack = [];
    this.record = record;
    return true;
  }

  restoreState({ status, objects }) {
    // The timestamp orders records across tabs. The increment keeps revisions monotonic.
    const revision = Math.max(Date.now(), (this.record?.revision ?? 0) + 1);
    // A reset also has a `time`, which distinguishes it from an unopened sample on import.
    const time = new Date(revision).toISOString();
    this.record = { id: this.id, revision, time, status, objects };
    this.#store.writeRecords([this.record]);
  }
}

class AnnotationSession {
  /** By sample id, the `time` that it has in the last download. */
  #downloadedTimes = {};

  constructor({ name, key, roundName, categories, index: entries }, annotator) {
    this.batchId = name;
    this.roundName = roundName;
    this.annotator = annotator;
    this.categories = categories;
    this.store = new RecordStore(`${key}:${JSON.stringify(normalizeName(annotator))}`);
    this.samples = entries.map((entry, index) => new Sample(entry, index, this.store));
    this.samplesById = new Map(this.samples.map((sample) => [sample.id, sample]));
  }

  /** Called when `sample` becomes the current one. */
  openSample(sample) {
    this.store.writeItem("sample", sample.id);
  }

  /** Applies and returns those `records` that are newer than this tab's. */
  mergeRecords(records) {
    return records.filter((record) => this.samplesById.get(record.id)?.mergeRecord(record));
  }

  /** Merges the stored records, and rewrites those that the store lacks. Returns the merged records. */
  async synchronizeStore() {
    const storedRecords = await this.store.readRecords();
    const mergedRecords = this.mergeRecords(storedRecords);
    const getVersionKey = ({ id, revision }) => `${revision} ${id}`;
    const storedVersions = new Set(storedRecords.map(getVersionKey));
    const records = this.samples.map(({ record }) => record);
    this.store.writeRecords(records.filter((record) => record && !storedVersions.has(getVersionKey(record))));
    return mergedRecords;
  }

  /** Records that a download contains `entries`, given as { id, time }. */
  markDownloaded(entries) {
    this.#downloadedTimes = Object.fromEntries(entries.map(({ id, time }) => [id, time]));
    this.store.writeItem("downloaded", this.#downloadedTimes);
  }

  /** The number of samples that differ from the last download, which any tab may have made. */
  countUndownloaded() {
    const times = new Map(Object.entries(this.store.readItem("downloaded") ?? this.#downloadedTimes));
    const isUndownloaded = ({ id, status, record }) =>
      times.get(id) ? record?.time !== times.get(id) : status !== "untouched";
    return this.samples.filter(isUndownloaded).length;
  }
}

function findNextUnreviewed(samples, { index }) {
  const unreviewedSamples = samples.filter((sample) => sample.status === "untouched");
  return unreviewedSamples.find((sample) => sample.index > index) ?? unreviewedSamples[0];
}

const FORMAT_VERSION = 1;

function downloadCorrections(session) {
  const { batchId, roundName, annotator } = session;
  const samples = session.samples.map(({ task, status, record, objects }) => ({
    id: task.id,
    caption: task.caption,
    width: task.width,
    height: task.height,
    status,
    time: record?.time ?? null,
    objects: objects.map(toSerializableObject),
  }));
  const payload = { scenewright_editor: FORMAT_VERSION, batch: batchId, annotator, samples };
  const stem = `corrections-${roundName}-${batchId}-${annotator}`.replace(/[^\p{L}\p{N}]+/gu, "-");
  const fileName = `${stem.replace(/-$/, "")}.json`;
  downloadJson(payload, fileName);
  session.markDownloaded(samples);
  return fileName;
}

/** Merges the records in the JSON `text` that are newer than those of `session`, all or none. */
function loadCorrections(session, text) {
  const payload = callOrDefault(() => JSON.parse(text), null);
  if (payload?.scenewright_editor !== FORMAT_VERSION || !Array.isArray(payload.samples)) {
    throw new Error("it is not a complete download from this editor");
  }
  if (payload.batch !== session.batchId) throw new Error("it belongs to another batch");
  if (normalizeName(String(payload.annotator)) !== normalizeName(session.annotator)) {
    throw new Error(`it is the work of “${payload.annotator}”. Continue under that name to load it`);
  }
  const records = payload.samples
    .filter((entry) => entry?.status !== "untouched" || entry.time)
    .map((entry) => parseRecord(entry, findExportedTask(entry, session), session.categories));
  const outdatedRecords = records.filter(
    ({ id, revision }) => session.samplesById.get(id).record?.revision > revision,
  );
  const mergedRecords = session.mergeRecords(records);
  session.store.writeRecords(mergedRecords);
  if (mergedRecords.length) session.markDownloaded(records);
  return { loadedCount: mergedRecords.length, outdatedCount: outdatedRecords.length };
}

/** Returns the task that matches `entry`. An equal batch id does not guarantee that one exists. */
function findExportedTask(entry, session) {
  const task = session.samplesById.get(entry?.id)?.task;
  if (!task || ["caption", "width", "height"].some((field) => entry[field] !== task[field])) {
    throw new Error(`sample “${entry?.id}” belongs to another batch`);
  }
  return task;
}

function parseRecord({ id, status, time, objects }, { width, height, objects: exportedObjects }, categories) {
  const isBox = (bbox) => Array.isArray(bbox) && bbox.length === 4 && bbox.every(Number.isFinite);
  const isMask = (mask) =>
    Array.isArray(mask) &&
    mask.every((run) => Number.isInteger(run) && run >= 0) &&
    mask.reduce((sum, run) => sum + run, 0) === width * height;
  const isObject = (object) =>
    (categories.includes(object?.label) || exportedObjects.some(({ label }) => label === object?.label)) &&
    (object.id === null || exportedObjects.some((exportedObject) => exportedObject.id === object.id)) &&
    isBox(object.bbox) &&
    (object.mask === null || isMask(object.mask));
  const revision = Date.parse(time);
  if (
    !Object.hasOwn(STATUS_LABELS, status) ||
    !revision ||
    !Array.isArray(objects) ||
    !objects.every(isObject)
  ) {
    throw new Error(`sample “${id}” is invalid`);
  }
  if (status !== "corrected" && !areObjectsEqual(objects, exportedObjects)) {
    throw new Error(`sample “${id}” was reviewed with a different layout`);
  }
  return {
    id,
    revision,
    time,
    status,
    objects: objects.map((object) => restoreObject(object, exportedObjects)),
  };
}

/** A download omits `lastMasked`, so a moved or relabeled object gets it from `exportedObjects`. */
function restoreObject(downloadedObject, exportedObjects) {
  const object = toKeyedObject(downloadedObject);
  const exportedObject = exportedObjects.find(({ key }) => key === object.key);
  if (object.mask || !exportedObject?.mask) return object;
  const isErased = exportedObject.label === object.label && areBoxesEqual(exportedObject.bbox, object.bbox);
  return isErased ? object : { ...object, lastMasked: exportedObject };
}
