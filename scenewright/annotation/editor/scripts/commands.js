"use strict";
// The command table, which defines the buttons, the keyboard shortcuts and the help dialog.
//
// A command is { title, run(event) }, with these optional properties:
//   keys                its shortcuts; the first is displayed, unless `keyLabel` is set
//   isEnabled()         whether it can run
//   isPressed()         the state of its toggle button
//   allowsRepeat        whether it runs on key auto-repeat
//   allowsInputFocus    whether its shortcut also applies while an input has the focus
//   ignoresDoubleClick  whether to ignore a second click, which would apply to the next sample

const ARROW_OFFSETS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const MAX_ZOOM = 8;

function createNavigationCommands(editor, sampleList, noun) {
  const createNavigationCommand = (title, keys, step) => ({
    title,
    keys,
    allowsRepeat: true,
    isEnabled: () => sampleList.findAdjacentSample(step),
    run: () => editor.showSample(sampleList.findAdjacentSample(step)),
  });
  return {
    previous: createNavigationCommand(`Previous ${noun}`, ["A", "PageUp"], -1),
    next: createNavigationCommand(`Next ${noun}`, ["D", "PageDown"], 1),
  };
}

function createHistoryCommands(editor) {
  const createHistoryCommand = (title, keys, stackName, run) => ({
    title,
    keys,
    run,
    allowsRepeat: true,
    isEnabled: () => editor.sample[stackName].length,
  });
  return {
    undo: createHistoryCommand("Undo", ["Ctrl+Z"], "undoStack", () => editor.sample.undo()),
    redo: createHistoryCommand("Redo", ["Ctrl+Shift+Z", "Ctrl+Y"], "redoStack", () => editor.sample.redo()),
  };
}

function createObjectCommands(editor, labelDialog) {
  const hasSelection = () => editor.selectedObject;
  const createSelectionCommand = (title, key, step) => ({
    title,
    keys: [key],
    isEnabled: () => editor.sample.objects.length,
    run: () => editor.cycleSelection(step),
  });
  const createReorderCommand = (title, key, step) => ({
    title,
    keys: [key],
    isEnabled: () => hasSelection() && editor.sample.objects[editor.selectedIndex + step],
    run: () => editor.reorderSelected(step),
  });
  const createArrowCommand = (title, modifiers, transformBox) => ({
    title,
    isEnabled: hasSelection,
    allowsRepeat: true,
    keyLabel: `${modifiers}Arrows`,
    keys: Object.keys(ARROW_OFFSETS).map((key) => modifiers + key),
    run: ({ key, repeat }) => {
      const { selectedObject, sample } = editor;
      editor.updateObject(
        replaceBox(selectedObject, transformBox(selectedObject.bbox, ...ARROW_OFFSETS[key], sample.task)),
        { coalesce: repeat },
      );
    },
  });
  const promptForLabel = (object) =>
    labelDialog.chooseLabel(object.label, (label) => editor.relabelObject(object, label));
  return {
    nextObject: createSelectionCommand("Select the next", "O", 1),
    previousObject: createSelectionCommand("Select the previous", "Shift+O", -1),
    deselect: {
      title: "Deselect",
      keys: ["Escape"],
      run: () => editor.updateState({ selectedKey: null, tool: "select" }),
    },
    relabel: {
      title: "Change the label",
      keys: ["L"],
      isEnabled: hasSelection,
      run: () => promptForLabel(editor.selectedObject),
    },
    forward: createReorderCommand("Bring forward", "F", 1),
    backward: createReorderCommand("Send backward", "Shift+F", -1),
    move: createArrowCommand("Move by 1 px", "", moveBox),
    moveFast: createArrowCommand("Move by 10 px", "Shift+", (box, dx, dy, task) =>
      moveBox(box, 10 * dx, 10 * dy, task),
    ),
    resize: createArrowCommand("Resize by 1 px", "Ctrl+", (box, dx, dy, task) =>
      resizeBox(box, "se", dx, dy, task),
    ),
    remove: {
      title: "Delete",
      keys: ["Delete", "Backspace"],
      isEnabled: hasSelection,
      run: () => editor.removeSelected(),
    },
  };
}

function createToolCommands(editor) {
  const createToolCommand = (name, title, key) => ({
    title,
    keys: [key],
    isPressed: () => editor.tool === name,
    run: () => editor.updateState({ tool: name }),
  });
  const createBrushSizeCommand = (title, key, step) => ({
    title,
    keys: [key],
    allowsRepeat: true,
    run: () =>
      editor.updateState({
        brushSize: clamp(editor.brushSize + step, +getElement("size").min, +getElement("size").max),
      }),
  });
  const createZoomCommand = (title, keys, factor) => {
    const getNextZoom = () => clamp(editor.zoom * factor, 1, MAX_ZOOM);
    return {
      title,
      keys,
      isEnabled: () => getNextZoom() !== editor.zoom,
      run: () => editor.updateState({ zoom: getNextZoom() }),
    };
  };
  return {
    select: createToolCommand("select", "Move and resize", "V"),
    box: createToolCommand("box", "New box", "N"),
    brush: createToolCommand("brush", "Paint the mask", "B"),
    eraser: createToolCommand("eraser", "Erase the mask", "E"),
    decreaseBrushSize: createBrushSizeCommand("Smaller brush", "[", -4),
    increaseBrushSize: createBrushSizeCommand("Larger brush", "]", 4),
    masks: {
      title: "Hide or show masks",
      keys: ["M"],
      isPressed: () => !editor.showMasks,
      run: () => editor.updateState({ showMasks: !editor.showMasks }),
    },
    zoomIn: createZoomCommand("Zoom in", ["+", "="], 2),
    zoomOut: createZoomCommand("Zoom out", ["-"], 1 / 2),
  };
}

/** Returns the name of a key event in the format of `keys`. The macOS Command key maps to Ctrl. */
function getShortcutName(event) {
  // Non-Latin keyboard layouts fall back to the physical key, `event.code`.
  const isNonLatin = /^(?!\p{Script=Latin})\p{L}$/u.test(event.key) && /^Key[A-Z]$/.test(event.code);
  const key = isNonLatin ? event.code.at(-1) : event.key;
  const isLetter = /^[a-z]$/i.test(key);
  // Ignore Shift and AltGr for symbols, because they depend on the keyboard layout.
  if (key.length === 1 && !isLetter && (event.altKey || !(event.ctrlKey || event.metaKey))) return key;
  const modifiers = [
    ["Ctrl+", event.ctrlKey || event.metaKey],
    ["Alt+", event.altKey],
    ["Shift+", event.shiftKey],
  ];
  return (
    modifiers.map(([name, isHeld]) => (isHeld ? name : "")).join("") + (isLetter ? key.toUpperCase() : key)
  );
}

function addControlListeners() {
  for (const button of document.querySelectorAll("[data-close]")) {
    button.addEventListener("click", () => button.closest("dialog").close());
  }
  // The toast overlaps the canvas, so any input dismisses it.
  const hideToast = ({ repeat }) => repeat || (getElement("toast").hidden = true);
  for (const type of ["pointerdown", "keydown"])
    document.addEventListener(type, hideToast, { capture: true });
  // A control that kept the focus after a click would intercept shortcuts such as Enter.
  document.addEventListener("mousedown", (event) => {
    if (!event.target.closest("button, #board")) return;
    event.preventDefault();
    if (!event.target.closest("dialog")) document.activeElement.blur();
  });
  getElement("size").addEventListener("pointerup", ({ target }) => target.blur());
}

class CommandDispatcher {
  #editor;
  #dragController;
  #commands;
  #buttons = document.querySelectorAll("[data-command]");

  constructor(editor, dragController, groups) {
    this.#editor = editor;
    this.#dragController = dragController;
    this.#commands = Object.assign({}, ...Object.values(groups));
    for (const button of this.#buttons) {
      const command = this.#commands[button.dataset.command];
      button.title = command.keys ? `${command.title} (${command.keys[0]})` : command.title;
      if (!button.textContent) button.setAttribute("aria-label", command.title);
      button.addEventListener("click", (event) => {
        if (!command.ignoresDoubleClick || event.detail < 2) this.#runCommand(command, event);
      });
    }
    document.addEventListener("keydown", (event) => this.#handleKeyDown(event));
    getElement("shortcuts").append(
      ...Object.entries(groups).map(([name, group]) => this.#createHelpSection(name, group)),
    );
  }

  render() {
    for (const button of this.#buttons) {
      const { isEnabled, isPressed } = this.#commands[button.dataset.command];
      button.disabled = Boolean(isEnabled) && !isEnabled();
      if (isPressed) button.setAttribute("aria-pressed", isPressed());
    }
  }

  #runCommand(command, event) {
    this.#dragController.finishDrag();
    if (document.querySelector("dialog[open]") || (command.isEnabled && !command.isEnabled())) return;
    command.run(event);
    this.#editor.updateState();
  }

  #handleKeyDown(event) {
    if (event.defaultPrevented || event.isComposing || event.target.closest("dialog[open]")) return;
    const name = getShortcutName(event);
    const command = Object.values(this.#commands).find(({ keys }) => keys?.includes(name));
    // An input keeps the focus briefly after its dialog has closed.
    const field = !event.target.closest("dialog") && event.target.closest("input, select");
    if (field && !command?.allowsInputFocus) {
      if (name === "Escape" || name === "Enter") field.blur();
      return;
    }
    if (!command || (name === "Enter" && event.target.matches("button:not(dialog *)"))) return;
    event.preventDefault();
    if (name === "Escape" && this.#dragController.isDragging) this.#dragController.cancelDrag();
    else if (command.allowsRepeat || !event.repeat) this.#runCommand(command, event);
  }

  #createHelpSection(name, group) {
    const rows = Object.values(group)
      .filter(({ keys }) => keys)
      .map(({ title, keys, keyLabel }) =>
        createElement("p", "", title, createElement("kbd", "", keyLabel ?? keys[0])),
      );
    return createElement("section", "", createElement("h3", "", name), ...rows);
  }
}
