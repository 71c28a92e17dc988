"use strict";
// DOM builders, downloads, the toast, and the annotator and label dialogs.
//
// Text is always inserted as text nodes, never parsed as HTML.

const TOAST_DURATION_MS = 6000;
const GOLDEN_ANGLE = 137.508;

function getElement(id) {
  return document.getElementById(id);
}

function readEmbeddedJson(id) {
  return JSON.parse(getElement(id).textContent);
}

function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/** Creates a list item. `key` identifies it to the list's listener and across renders. */
function createListButton(key, isCurrent, ...children) {
  const button = createElement("button", "", ...children);
  button.dataset.key = key;
  button.setAttribute("aria-current", isCurrent);
  return button;
}

function addChoiceListener(list, listener) {
  list.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (button) listener(button.dataset.key, event);
  });
}

/** Replaces the children of `list`, preserving the keyboard focus by key. */
function replaceListItems(list, items) {
  const focusedKey = list.contains(document.activeElement) && document.activeElement.dataset.key;
  list.replaceChildren(...items);
  items.find((item) => item.dataset.key === focusedKey)?.focus({ preventScroll: true });
}

/** Adjacent `categories` get distant hues, all dark enough for white text. */
function getLabelColor(label, categories) {
  const hue = (220 + categories.indexOf(label) * GOLDEN_ANGLE) % 360;
  return `hsl(${hue} 70% ${hue > 35 && hue < 195 ? 32 : 48}%)`;
}

function createSwatch(label, categories) {
  const element = createElement("i", "swatch");
  element.style.setProperty("--color", getLabelColor(label, categories));
  return element;
}

function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function downloadUrl(url, fileName) {
  Object.assign(document.createElement("a"), { href: url, download: fileName }).click();
}

function downloadJson(value, fileName) {
  const url = URL.createObjectURL(new Blob([JSON.stringify(value)], { type: "application/json" }));
  downloadUrl(url, fileName);
  // The browser reads the blob after the click, perhaps behind a "save as" dialog.
  setTimeout(() => URL.revokeObjectURL(url), 10 * 60 * 1000);
}

let toastTimer;

function showToast(message) {
  Object.assign(getElement("toast"), { textContent: message, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (getElement("toast").hidden = true), TOAST_DURATION_MS);
}

/** Names that differ only in case, spacing or Unicode form belong to one annotator. */
function normalizeName(name) {
  return name.normalize("NFKC").trim().replace(/\s+/g, " ").toLowerCase();
}

/** Resolves to the annotator's name. Always prompts, because a browser profile may be shared. */
async function promptForAnnotator({ key, recipient }) {
  const storageKey = `scenewright:${key}:annotators`;
  const readNames = () => callOrDefault(() => JSON.parse(localStorage.getItem(storageKey))) ?? [];
  const dialog = getElement("annotators");
  const input = getElement("annotator");
  input.value = recipient;
  const buttons = readNames().map((name) =>
    createListButton(name, false, createElement("span", "name", `Continue as ${name}`)),
  );
  getElement("known-annotators").append(...buttons);
  // Browsers close a dialog on a second Escape even if "cancel" is prevented.
  dialog.onclose = () => dialog.showModal();
  dialog.showModal();
  const enteredName = await new Promise((resolve) => {
    addChoiceListener(getElement("known-annotators"), resolve);
    input.form.addEventListener("submit", (event) => {
      event.preventDefault();
      resolve(input.value.trim());
    });
  });
  dialog.onclose = null;
  dialog.close();
  const names = readNames();
  const existingName = names.find((name) => normalizeName(name) === normalizeName(enteredName));
  if (!existingName)
    callOrDefault(() => localStorage.setItem(storageKey, JSON.stringify([...names, enteredName])));
  return existingName ?? enteredName;
}

class LabelDialog {
  #dialog = getElement("labels");
  #searchInput = getElement("label-search");
  #categories;
  #matches = [];
  #highlightedIndex = 0;
  #callbacks = null;

  constructor(categories) {
    this.#categories = categories;
    this.#searchInput.addEventListener("input", () => this.#filterLabels());
    this.#searchInput.addEventListener("keydown", (event) => this.#handleKeyDown(event));
    addChoiceListener(getElement("choices"), (label) => this.#closeDialog(label));
    this.#dialog.addEventListener("cancel", () => this.#closeDialog());
    // "close" fires asynchronously, when the dialog may already be open for another object.
    this.#dialog.addEventListener("close", () => this.#dialog.open || this.#closeDialog());
  }

  chooseLabel(currentLabel, onSelect, onCancel = () => {}) {
    this.#callbacks = { onSelect, onCancel };
    this.#searchInput.value = "";
    this.#dialog.showModal();
    this.#filterLabels(currentLabel);
  }

  #closeDialog(label) {
    const callbacks = this.#callbacks;
    this.#callbacks = null;
    this.#dialog.close();
    if (label === undefined) callbacks?.onCancel();
    else callbacks?.onSelect(label);
  }

  #filterLabels(currentLabel) {
    const query = this.#searchInput.value.trim().toLowerCase();
    // Prefix matches rank first: the query "bear" lists "bear" before "teddy bear".
    const getRank = (label) => (label.toLowerCase().startsWith(query) ? 0 : 1);
    this.#matches = this.#categories
      .filter((label) => label.toLowerCase().includes(query))
      .sort((a, b) => getRank(a) - getRank(b) || a.localeCompare(b));
    this.#highlightMatch(this.#matches.indexOf(currentLabel));
  }

  #handleKeyDown(event) {
    // The input keeps the focus briefly after the dialog has closed.
    if (event.isComposing || !this.#dialog.open) return;
    const columnCount = getComputedStyle(getElement("choices")).gridTemplateColumns.split(" ").length;
    const verticalStep = this.#matches.length > columnCount ? columnCount : 1;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -verticalStep, ArrowDown: verticalStep }[event.key];
    if (step) this.#highlightMatch(this.#highlightedIndex + step);
    else if (event.key === "Enter" && this.#matches.length)
      this.#closeDialog(this.#matches[this.#highlightedIndex]);
    else return;
    event.preventDefault();
  }

  #highlightMatch(index) {
    this.#highlightedIndex = clamp(index, 0, this.#matches.length - 1);
    const buttons = this.#matches.map((label, matchIndex) =>
      createListButton(
        label,
        matchIndex === this.#highlightedIndex,
        createSwatch(label, this.#categories),
        createElement("span", "name", label),
      ),
    );
    replaceListItems(
      getElement("choices"),
      buttons.length ? buttons : [createElement("p", "empty", "No label matches.")],
    );
    buttons[this.#highlightedIndex]?.scrollIntoView({ block: "nearest" });
  }
}
