"use strict";
// The panels around the canvas: the inspector of the current sample, and the sample list.
//
// The list is virtualized: only rows near the viewport exist in the DOM.

const HINTS = {
  box: "Drag to draw a box, then choose its label.",
  brush: "Paint the selected mask. Its box grows to fit.",
  eraser: "Erase from the selected mask.",
};

class Inspector {
  #editor;
  #texts;
  #renderedNotes;

  /** `texts` is { selectHint, getRowNote(object), getMaskNote(object) }. */
  constructor(editor, texts) {
    this.#editor = editor;
    this.#texts = texts;
    addChoiceListener(getElement("objects"), (selectedKey) => editor.updateState({ selectedKey }));
    getElement("size").addEventListener("input", ({ target }) =>
      editor.updateState({ brushSize: target.valueAsNumber }),
    );
  }

  render() {
    const { sample, selectedObject, tool, isPainting, brushSize } = this.#editor;
    if (sample.task.notes !== this.#renderedNotes) this.#renderNotes(sample.task.notes);
    const hint = HINTS[tool] ?? this.#texts.selectHint;
    getElement("hint").textContent =
      isPainting && !selectedObject ? "Click the object whose mask you want to edit." : hint;
    getElement("brush-size").hidden = !isPainting;
    getElement("size").value = brushSize;
    getElement("size").nextElementSibling.value = `${brushSize} px`;
    getElement("details").textContent = selectedObject
      ? this.#formatDetails(selectedObject)
      : "Select an object to relabel, reorder or delete it.";

    const rows = sample.objects.map((object) => this.#createObjectRow(object)).reverse();
    replaceListItems(
      getElement("objects"),
      rows.length ? rows : [createElement("p", "empty", "No objects. Press N to draw one.")],
    );
    getElement("objects").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  }

  #renderNotes(notes) {
    this.#renderedNotes = notes;
    getElement("notes-panel").hidden = !notes.length;
    getElement("notes").replaceChildren(...notes.map((note) => createElement("li", "", note)));
  }

  #createObjectRow(object) {
    const { key, label } = object;
    const { selectedKey, colorOrder } = this.#editor;
    const name = createElement("span", "name", label);
    name.title = label;
    const note = createElement("small", "", this.#texts.getRowNote(object));
    return createListButton(key, key === selectedKey, createSwatch(label, colorOrder), name, note);
  }

  #formatDetails(object) {
    const [x, y, w, h] = object.bbox.map(Math.round);
    return `${w} × ${h} px at ${x}, ${y}\n${this.#texts.getMaskNote(object)}`;
  }
}

const ROW_HEIGHT = 48;
const OVERSCAN_ROWS = 4;
const STATUS_ICONS = { untouched: "", corrected: "✎", accepted: "✓", skipped: "–" };

function countStatuses(samples, statusLabels) {
  const counts = Object.fromEntries(Object.keys(statusLabels).map((status) => [status, 0]));
  for (const sample of samples) counts[sample.status]++;
  return counts;
}

class SampleList {
  /** The samples that match the search query and the status filter. */
  filteredSamples = [];
  #editor;
  #statusLabels;
  #scrollContainer = getElement("samples");
  #renderedSample;

  constructor(editor, statusLabels) {
    this.#editor = editor;
    this.#statusLabels = statusLabels;
    const filter = getElement("filter");
    filter.append(...["", ...Object.keys(statusLabels)].map((status) => new Option("", status)));
    filter.addEventListener("change", () => filter.matches(":hover") && filter.blur());
    for (const id of ["search", "filter"])
      getElement(id).addEventListener("input", () => editor.updateState());
    this.#scrollContainer.addEventListener("scroll", () => this.#renderRows());
    new ResizeObserver(() => this.#renderRows()).observe(this.#scrollContainer);
    addChoiceListener(getElement("rows"), (id) => editor.showSample(editor.session.samplesById.get(id)));
  }

  /** Returns the filtered sample after (`step` = 1) or before (-1) the current one. */
  findAdjacentSample(step) {
    const { index } = this.#editor.sample;
    if (step > 0) return this.filteredSamples.find((sample) => sample.index > index);
    return this.filteredSamples.findLast((sample) => sample.index < index);
  }

  render() {
    const { session, sample } = this.#editor;
    const query = getElement("search").value.trim().toLowerCase();
    const statusFilter = getElement("filter").value;
    this.filteredSamples = session.samples.filter(
      ({ id, caption, status }) =>
        (!statusFilter || status === statusFilter) &&
        (!query || `${caption}\n${id}`.toLowerCase().includes(query)),
    );
    getElement("rows").style.height = `${this.filteredSamples.length * ROW_HEIGHT}px`;
    getElement("no-samples").hidden = this.filteredSamples.length > 0;
    if (sample !== this.#renderedSample) this.#scrollToSample(sample);
    this.#renderRows();
    this.#renderFilter(session.samples);
    getElement("position").textContent = `${sample.index + 1} / ${session.samples.length}`;
  }

  #scrollToSample(sample) {
    this.#renderedSample = sample;
    const top = this.filteredSamples.indexOf(sample) * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.#scrollContainer;
    if (top >= 0) this.#scrollContainer.scrollTop = clamp(scrollTop, top + ROW_HEIGHT - clientHeight, top);
  }

  #renderRows() {
    const { scrollTop, clientHeight } = this.#scrollContainer;
    const startIndex = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - OVERSCAN_ROWS);
    const endIndex = Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + OVERSCAN_ROWS;
    const rows = this.filteredSamples.slice(startIndex, endIndex).map((sample, offset) => {
      const statusIcon = createElement("span", `status-icon ${sample.status}`, STATUS_ICONS[sample.status]);
      statusIcon.title = this.#statusLabels[sample.status];
      const children = [
        createElement("small", "", sample.index + 1),
        createElement("span", "name", sample.caption),
        statusIcon,
      ];
      const row = createListButton(sample.id, sample === this.#renderedSample, ...children);
      Object.assign(row.style, { top: `${(startIndex + offset) * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` });
      return row;
    });
    replaceListItems(getElement("rows"), rows);
  }

  #renderFilter(samples) {
    const counts = countStatuses(samples, this.#statusLabels);
    for (const option of getElement("filter").options) {
      const label = this.#statusLabels[option.value] ?? "All samples";
      option.text = `${label} (${counts[option.value] ?? samples.length})`;
    }
  }
}
