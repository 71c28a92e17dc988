"use strict";
// The studio's state: the scenes, their requests to the server, and the editor that changes them.

/** Resolves to the server's response. The page's query string holds the token. */
async function postRequest(endpoint, message) {
  const options = { method: "POST", body: JSON.stringify(message) };
  const response = await fetch(`/api/${endpoint}${location.search}`, options).catch(() => null);
  // A restarted server refuses this page's token.
  const isConnected = response && response.status !== 403;
  getElement("connection-error").hidden = isConnected;
  if (!isConnected) throw new Error("The server doesn't answer.");
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw new Error(error);
}

function showError(error) {
  showToast(error.message);
}

/** A prompt and its edits. It has the members of the editor's `Sample` that the views read. */
class Scene extends EditHistory {
  /** `revision` is a symbol that changes with each edit, but not when a mask is generated. */
  state;
  /** The prompt's corrections that a save supersedes. Null unless it is a workspace's prompt. */
  base = null;
  isLoaded = false;
  /** The layout seed that is being sampled, or null. */
  pendingSeed = null;
  /** Every label that the scene has had, in the order of first appearance. */
  labels = new Set();
  #savedRevision;
  #canvasSize;

  constructor({ id, caption, isSaved }, index, { seed, canvasSize }) {
    super();
    Object.assign(this, { id, caption, isSaved, index });
    this.#canvasSize = canvasSize;
    this.state = { objects: [], notes: [], layoutSeed: seed, imageSeed: seed, revision: undefined };
  }

  get objects() {
    return this.state.objects;
  }

  get task() {
    return { width: this.#canvasSize, height: this.#canvasSize, notes: this.state.notes };
  }

  get status() {
    if (this.state.revision !== this.#savedRevision) return "corrected";
    return this.isSaved ? "accepted" : "untouched";
  }

  restoreState(state) {
    this.state = state;
    for (const { label } of state.objects) this.labels.add(label);
  }

  applyEdit(objects, _status, options) {
    if (this.isLoaded) this.pushState({ ...this.state, objects, revision: Symbol() }, options);
  }

  /** Takes the first layout, from a response of the endpoint "layout". */
  initializeLayout({ objects, unmet, base }) {
    if (this.isLoaded) return;
    this.state = { ...this.state, objects: objects.map(toKeyedObject), notes: unmet };
    Object.assign(this, { base, isLoaded: true, isSaved: Boolean(base?.effectiveId) });
  }

  /** Replaces the layout with that of `seed`, unless another seed is requested meanwhile. */
  async sampleLayout(seed) {
    this.pendingSeed = seed;
    try {
      const { objects, unmet } = await postRequest("layout", { id: this.id, caption: this.caption, seed });
      if (this.pendingSeed !== seed) return;
      const layout = { objects: objects.map(toKeyedObject), notes: unmet, layoutSeed: seed };
      this.pushState({ ...this.state, ...layout, revision: Symbol() });
    } finally {
      if (this.pendingSeed === seed) this.pendingSeed = null;
    }
  }

  async saveCorrection() {
    const { objects, revision } = this.state;
    const message = { id: this.id, base: this.base, objects: objects.map(toSerializableObject) };
    this.base = await postRequest("correction", message);
    this.#savedRevision = revision;
    this.isSaved = true;
  }
}

/** The scenes, with the members of the editor's `AnnotationSession` that the views read. */
class StudioSession {
  samples = [];
  samplesById = new Map();
  /** Called when a request has changed a scene. */
  onChange = () => {};
  /** Called with the error if the current scene can't be loaded. */
  onLoadError = () => {};
  #currentScene;
  #isLoading = false;

  constructor(config) {
    this.config = config;
    this.categories = config.categories;
    for (const prompt of config.prompts) this.#addScene(prompt);
  }

  openSample(scene) {
    this.#currentScene = scene;
    this.#loadCurrentScene();
  }

  /** Resolves to the scene of `caption`, which is added to the list if it is new. */
  async findOrAddScene(caption) {
    const listedScene = this.samples.find((scene) => scene.caption === caption);
    if (listedScene) return listedScene;
    const layout = await postRequest("layout", { caption });
    const scene = this.samplesById.get(layout.id) ?? this.#addScene(layout);
    scene.initializeLayout(layout);
    return scene;
  }

  #addScene(prompt) {
    const scene = new Scene(prompt, this.samples.length, this.config);
    this.samples.push(scene);
    this.samplesById.set(scene.id, scene);
    return scene;
  }

  /** One request is in flight at most, so the prompts that the user pages past are not sampled. */
  async #loadCurrentScene() {
    const scene = this.#currentScene;
    if (scene.isLoaded || this.#isLoading) return;
    this.#isLoading = true;
    try {
      scene.initializeLayout(await postRequest("layout", { id: scene.id, caption: scene.caption }));
      this.onChange();
    } catch (error) {
      if (scene === this.#currentScene) this.onLoadError(error);
    }
    this.#isLoading = false;
    if (scene !== this.#currentScene) this.#loadCurrentScene();
  }
}

/**
 * Returns `object` with its last mask, scaled to its box, if that was painted or has only moved.
 * Otherwise the object has no mask, and the next frame generates one for its new size or label.
 */
function restoreMask(object, canvas) {
  const { bbox, label, lastMasked, isPainted } = object;
  if (!lastMasked) return object;
  const isMoved = label === lastMasked.label && areBoxesEqual(bbox.slice(2), lastMasked.bbox.slice(2));
  if (!isMoved && !isPainted) return object;
  return { ...object, mask: getPaintableMask(object, canvas), lastMasked: null };
}

class StudioEditor extends Editor {
  previewsMasks = true;
  synthesizer = null;
  /** By object without a mask, the mask that a frame has generated for it. */
  generatedMasks = new WeakMap();

  /** Among many categories, two of one scene could get similar colors. */
  get colorOrder() {
    return [...this.sample.labels];
  }

  /** Objects take their generated masks outside the undo history. */
  updateState(changes = {}) {
    const scene = changes.sample ?? this.sample;
    const objects = scene.objects.map((object) => this.addGeneratedMask(object));
    scene.restoreState({ ...scene.state, objects });
    super.updateState(changes);
  }

  updateDraft(draft) {
    super.updateDraft(this.isPainting ? { ...draft, isPainted: true } : restoreMask(draft, this.sample.task));
  }

  updateObject(object, options) {
    this.putObject(restoreMask(object, this.sample.task), options);
  }

  addGeneratedMask(object) {
    const mask = this.generatedMasks.get(object);
    return mask ? { ...object, mask, lastMasked: null, isPainted: false } : object;
  }
}
