"use strict";
// Entry point: the studio's own commands and controls, around the editor's views.

// The keys are the editor's statuses, whose icons and colors the list uses.
const STATUS_LABELS = { untouched: "Generated", corrected: "Unsaved edits", accepted: "Saved" };
const INSPECTOR_TEXTS = {
  selectHint: "Drag a box to move it, or a handle to resize it. The image follows.",
  getRowNote: ({ isPainted }) => (isPainted ? "painted" : ""),
  getMaskNote: ({ isPainted }) =>
    isPainted ? "· Its painted mask follows its box." : "· Resizing or relabeling it generates a new mask.",
};

/** By name, the accessors of the current scene's seeds, which are strings of digits. */
function createSeeds(editor) {
  return {
    layout: {
      getValue: () => editor.sample.pendingSeed ?? editor.sample.state.layoutSeed,
      setValue: (seed) =>
        editor.sample
          .sampleLayout(seed)
          .catch(showError)
          .then(() => editor.updateState()),
    },
    image: {
      getValue: () => editor.sample.state.imageSeed,
      setValue: (imageSeed) => editor.sample.pushState({ ...editor.sample.state, imageSeed }),
    },
  };
}

function createSeedCommands(editor, seeds) {
  const createStepCommand = (seed, title, key, step) => ({
    title,
    keys: [key],
    isEnabled: () => editor.sample.isLoaded && BigInt(seed.getValue()) + step >= 0n,
    run: () => seed.setValue(String(BigInt(seed.getValue()) + step)),
  });
  return {
    layoutSeedUp: createStepCommand(seeds.layout, "Next layout seed", "R", 1n),
    layoutSeedDown: createStepCommand(seeds.layout, "Previous layout seed", "Shift+R", -1n),
    imageSeedUp: createStepCommand(seeds.image, "Next image seed", "I", 1n),
    imageSeedDown: createStepCommand(seeds.image, "Previous image seed", "Shift+I", -1n),
  };
}

function createFileCommands(editor, frameView) {
  let isSaving = false;
  const saveCorrection = async (scene) => {
    isSaving = true;
    const onSaved = () => showToast("Saved. The next run regenerates this sample.");
    await scene.saveCorrection().then(onSaved, showError);
    isSaving = false;
    editor.updateState();
  };
  const downloadCoco = async ({ request, fileName }) => {
    const cocoDocument = await postRequest("coco", request);
    downloadJson(cocoDocument, fileName.replace(/\.png$/, ".json"));
  };
  const save = {
    title: "Save as a correction",
    keys: ["Ctrl+S"],
    allowsInputFocus: true,
    isEnabled: () => !isSaving && editor.sample.base && editor.sample.status !== "accepted",
    run: () => saveCorrection(editor.sample),
  };
  return {
    ...(editor.session.config.hasPrompts && { save }),
    downloadImage: {
      title: "Download the image",
      isEnabled: () => frameView.frame?.image,
      run: () => downloadUrl(frameView.frame.image, frameView.frame.fileName),
    },
    downloadCoco: {
      title: "Download the layout in COCO's format",
      isEnabled: () => frameView.frame,
      run: () => downloadCoco(frameView.frame).catch(showError),
    },
    focusPrompt: { title: "Type a sentence", keys: ["/"], run: () => getElement("prompt").select() },
    help: { title: "Help", keys: ["?"], run: () => getElement("help").showModal() },
  };
}

/** Returns a view of the sentence, seed and synthesizer controls, and adds their listeners. */
function createControlsView(editor, seeds) {
  const prompt = getElement("prompt");
  let renderedScene;
  let submissionCount = 0;
  // The dispatcher would take Enter as the end of the input, before the form is submitted.
  prompt.addEventListener("keydown", (event) => event.key === "Enter" && event.stopPropagation());
  prompt.form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const submission = ++submissionCount;
    const scene = await editor.session.findOrAddScene(prompt.value.trim()).catch(showError);
    if (!scene || submission !== submissionCount) return;
    prompt.blur();
    editor.showSample(scene);
  });
  for (const [name, seed] of Object.entries(seeds)) {
    getElement(`${name}-seed`).addEventListener("change", ({ target }) => {
      if (!/^\d+$/.test(target.value.trim())) showToast("A seed is a whole number, such as 7.");
      else if (editor.sample.isLoaded) seed.setValue(String(BigInt(target.value)));
      target.blur();
      editor.updateState();
    });
  }
  getElement("synthesizer").addEventListener("change", ({ target }) => {
    if (target.matches(":hover")) target.blur();
    editor.updateState({ synthesizer: target.value });
  });
  const render = () => {
    if (editor.sample !== renderedScene) prompt.value = editor.sample.caption;
    renderedScene = editor.sample;
    for (const [name, seed] of Object.entries(seeds)) {
      const input = getElement(`${name}-seed`);
      if (input !== document.activeElement) input.value = seed.getValue();
    }
  };
  return { render };
}

function startStudio() {
  const config = readEmbeddedJson("config");
  const session = new StudioSession(config);
  const editor = Object.assign(new StudioEditor(session), { synthesizer: config.synthesizers[0] ?? null });
  const canvasView = new CanvasView(editor);
  const frameView = new FrameView(editor);
  const sampleList = new SampleList(editor, STATUS_LABELS);
  const labelDialog = new LabelDialog(session.categories);
  const seeds = createSeeds(editor);
  const commands = new CommandDispatcher(editor, new DragController(editor, canvasView, labelDialog), {
    Scene: {
      ...createSeedCommands(editor, seeds),
      ...createNavigationCommands(editor, sampleList, "prompt"),
      ...createHistoryCommands(editor),
      ...createFileCommands(editor, frameView),
    },
    Objects: createObjectCommands(editor, labelDialog),
    Tools: createToolCommands(editor),
  });
  const panels = [createControlsView(editor, seeds), new Inspector(editor, INSPECTOR_TEXTS), sampleList];
  editor.draftViews = [frameView, canvasView];
  editor.views = [...editor.draftViews, ...panels, commands];
  session.onChange = () => editor.updateState();
  session.onLoadError = ({ message }) => frameView.showMessage(message);
  window.addEventListener("beforeunload", (event) => {
    if (session.samples.some(({ base, status }) => base && status === "corrected")) event.preventDefault();
  });
  addControlListeners();
  editor.showSample(session.samples[0]);
}

startStudio();
