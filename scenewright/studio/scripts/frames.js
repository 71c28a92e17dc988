"use strict";
// Renders the image of the current scene, during a drag too, and then its description.
//
// One request is in flight at most. When it completes, the next one carries the latest state, so
// the states in between are never sent.

/** The captioner runs once the image has been unchanged for this long. */
const DESCRIPTION_DELAY_MS = 250;

class FrameView {
  /** The displayed frame, as { request, image, fileName }, or null. */
  frame = null;
  #editor;
  #renderedJson = null;
  #isPending = false;
  #descriptionTimer;

  constructor(editor) {
    this.#editor = editor;
  }

  async render() {
    const { sample, draft } = this.#editor;
    if (this.#isPending) return;
    if (!sample.isLoaded) return getElement("frame").setAttribute("aria-busy", true);
    // A box that is being drawn has no label yet.
    const objects = this.#editor.getObjectsWith(draft).filter(({ label }) => label);
    const request = this.#createRequest(objects);
    const isStale = JSON.stringify(request) !== this.#renderedJson;
    getElement("frame").setAttribute("aria-busy", isStale);
    if (!isStale) return;
    this.#isPending = true;
    clearTimeout(this.#descriptionTimer);
    getElement("description").setAttribute("aria-busy", true);
    try {
      const frame = await postRequest("frame", request);
      for (const [index, object] of objects.entries())
        if (!object.mask) this.#editor.generatedMasks.set(object, frame.masks[index]);
      request.objects = this.#serializeObjects(objects);
      this.#showFrame({ ...frame, request });
    } catch (error) {
      this.showMessage(error.message);
    }
    this.#renderedJson = JSON.stringify(request);
    this.#isPending = false;
    if (this.#editor.draft) this.render();
    else this.#editor.updateState();
  }

  /** Replaces the image and its description with `message`. */
  showMessage(message) {
    this.frame = this.#renderedJson = null;
    getElement("result").hidden = true;
    getElement("frame").setAttribute("aria-busy", false);
    Object.assign(getElement("frame-message"), { textContent: message, hidden: false });
    this.#showDescription("");
  }

  #serializeObjects(objects) {
    return objects.map((object) => toSerializableObject(this.#editor.addGeneratedMask(object)));
  }

  #createRequest(objects) {
    const { sample, synthesizer } = this.#editor;
    const { id, caption, state } = sample;
    const { layoutSeed, imageSeed } = state;
    return { id, caption, layoutSeed, imageSeed, synthesizer, objects: this.#serializeObjects(objects) };
  }

  #showFrame(frame) {
    if (frame.image) {
      Object.assign(getElement("result"), { src: frame.image, hidden: false });
      getElement("frame-message").hidden = true;
      this.#descriptionTimer = setTimeout(() => this.#describeFrame(frame), DESCRIPTION_DELAY_MS);
    } else this.showMessage("These models include no image generator.");
    this.frame = frame;
  }

  async #describeFrame(frame) {
    if (!this.#editor.session.config.hasCaptioner)
      return this.#showDescription("These models include no captioner.");
    const [text, isCaption] = await postRequest("description", frame.request).then(
      (caption) => [`“${caption}”`, true],
      ({ message }) => [message, false],
    );
    if (frame === this.frame && !this.#isPending) this.#showDescription(text, isCaption);
  }

  #showDescription(text, isCaption = false) {
    Object.assign(getElement("description"), { textContent: text, className: isCaption ? "" : "empty" });
    getElement("description").setAttribute("aria-busy", false);
  }
}
