"use strict";
// Entry point: restores the saved session, creates the views and adds the global event listeners.

/** A download must proceed even if the storage is unresponsive. */
const STORAGE_TIMEOUT_MS = 2000;
const INSPECTOR_TEXTS = {
  selectHint: "Drag a box to move it, or a handle to resize it. Dashed boxes get a generated mask.",
  getRowNote: ({ mask }) => (mask ? "" : "auto mask"),
  getMaskNote: ({ mask }) =>
    mask
      ? "Moving, resizing or relabeling it replaces its mask."
      : "A new mask will be generated, unless you paint one.",
};

function renderMergedRecords(editor, records) {
  if (!records.length) return;
  if (records.some(({ id }) => id === editor.sample.id)) showToast("This sample was changed in another tab.");
  editor.updateState();
}

async function synchronizeEditor(editor) {
  renderMergedRecords(editor, await editor.session.synchronizeStore());
}

async function downloadFile(editor) {
  await Promise.race([
    synchronizeEditor(editor),
    new Promise((resolve) => setTimeout(resolve, STORAGE_TIMEOUT_MS)),
  ]);
  showToast(`Send back ${downloadCorrections(editor.session)} from your downloads.`);
  editor.updateState();
}

async function loadFile(editor, file) {
  try {
    const { loadedCount, outdatedCount } = loadCorrections(editor.session, await file.text());
    const suffix = outdatedCount ? ` Kept your later work on ${formatCount(outdatedCount, "sample")}.` : "";
    showToast(`Loaded ${formatCount(loadedCount, "sample")}.${suffix}`);
    editor.updateState();
  } catch (error) {
    showToast(`Nothing was loaded from ${file.name}: ${error.message}.`);
  }
}

/** Returns a view that renders the current sample's prompt and status, and the batch's progress. */
function createReviewView(editor) {
  let renderedSample;
  const render = () => {
    const { sample, session } = editor;
    if (sample !== renderedSample)
      Object.assign(getElement("caption"), { textContent: sample.task.caption, scrollTop: 0 });
    renderedSample = sample;
    Object.assign(getElement("status"), {
      className: sample.status,
      textContent: STATUS_LABELS[sample.status],
    });
    getElement("accept").textContent = sample.status === "corrected" ? "Done" : "Accept";
    const counts = countStatuses(session.samples, STATUS_LABELS);
    const sampleCount = session.samples.length;
    getElement("progress").textContent = `${sampleCount - counts.untouched} of ${sampleCount} reviewed`;
    for (const segment of getElement("progress-bar").children)
      segment.style.width = `${(100 * counts[segment.className]) / sampleCount}%`;
  };
  return { render };
}

/** Returns a view that renders the save and download status of `session`. */
function createSaveStatusView(session) {
  const { store } = session;
  store.onStatusChange = () => {
    const undownloadedCount = session.countUndownloaded();
    const suffix = undownloadedCount ? `, ${undownloadedCount} not downloaded` : "";
    getElement("save-error").hidden = !store.hasFailed;
    getElement("read-error").hidden = !store.isUnreadable;
    getElement("saved").classList.toggle("failed", store.hasFailed);
    getElement("saved").textContent = store.hasFailed ? "Not saved" : `Saved in this browser${suffix}`;
  };
  return { render: store.onStatusChange };
}

function addWindowListeners(editor, dragController) {
  const { store } = editor.session;
  store.onRecords = (records) => renderMergedRecords(editor, editor.session.mergeRecords(records));
  store.onCleared = () => synchronizeEditor(editor);
  // A suspended tab may have missed broadcasts from other tabs.
  for (const type of ["focus", "pageshow"]) {
    window.addEventListener(type, () => synchronizeEditor(editor));
  }
  window.addEventListener("pagehide", () => dragController.finishDrag());
  window.addEventListener("beforeunload", (event) => {
    if (store.unsavedRecords.size || editor.session.countUndownloaded()) event.preventDefault();
  });
}

function addSessionListeners(editor) {
  getElement("file").addEventListener("change", async ({ target }) => {
    if (target.files.length) await loadFile(editor, target.files[0]);
    target.value = "";
  });
}

function createSampleCommands(editor, sampleList) {
  const { session } = editor;
  const reviewSample = (status) => {
    editor.sample.applyEdit(editor.sample.objects, status);
    const next =
      findNextUnreviewed(sampleList.filteredSamples, editor.sample) ??
      findNextUnreviewed(session.samples, editor.sample);
    if (next) editor.showSample(next);
    else showToast("Every sample is reviewed. Download your corrections and send them back.");
  };
  const skipSample = () => {
    // The importer ignores skipped samples, so skipping would discard the edits.
    if (editor.sample.status === "corrected")
      showToast("This sample has edits. Press Done to keep them, or Reset before you skip it.");
    else reviewSample("skipped");
  };
  return {
    accept: {
      title: "Accept and continue",
      keys: ["Enter"],
      ignoresDoubleClick: true,
      run: () => reviewSample("accepted"),
    },
    skip: { title: "Skip and continue", keys: ["S"], ignoresDoubleClick: true, run: skipSample },
    ...createNavigationCommands(editor, sampleList, "sample"),
    ...createHistoryCommands(editor),
    reset: {
      title: "Reset the sample to the exported layout",
      isEnabled: () => editor.sample.status !== "untouched",
      run: () => editor.sample.applyEdit(editor.sample.task.objects),
    },
    download: {
      title: "Download corrections",
      keys: ["Ctrl+S"],
      allowsInputFocus: true,
      run: () => downloadFile(editor),
    },
    load: { title: "Resume from a file that you downloaded", run: () => getElement("file").click() },
    switchAnnotator: { title: "Continue under another name", run: () => location.reload() },
    help: { title: "Help", keys: ["?"], run: () => getElement("help").showModal() },
  };
}

async function startEditor() {
  const batch = readEmbeddedJson("batch");
  const created = new Date(batch.created).toLocaleString("en-GB", {
    dateStyle: "medium",
    timeStyle: "short",
  });
  for (const time of document.querySelectorAll("time")) time.textContent = `Exported ${created}`;
  if (!batch.index.length) {
    getElement("saved").textContent = "This batch has no samples.";
    return;
  }
  const session = new AnnotationSession(batch, await promptForAnnotator(batch));
  getElement("annotator-name").textContent = session.annotator;
  session.store.onRecords = (records) => session.mergeRecords(records);
  session.mergeRecords(await session.store.readRecords());

  const editor = new Editor(session);
  const canvasView = new CanvasView(editor);
  const sampleList = new SampleList(editor, STATUS_LABELS);
  const labelDialog = new LabelDialog(session.categories);
  const dragController = new DragController(editor, canvasView, labelDialog);
  const commands = new CommandDispatcher(editor, dragController, {
    Samples: createSampleCommands(editor, sampleList),
    Objects: createObjectCommands(editor, labelDialog),
    Tools: createToolCommands(editor),
  });
  const panels = [createReviewView(editor), new Inspector(editor, INSPECTOR_TEXTS), sampleList];
  editor.views = [...panels, canvasView, commands, createSaveStatusView(session)];
  editor.draftViews = [canvasView];
  addWindowListeners(editor, dragController);
  addSessionListeners(editor);
  addControlListeners();
  editor.showSample(session.samplesById.get(session.store.readItem("sample")) ?? session.samples[0]);
  document.body.setAttribute("aria-busy", false);
  if (!session.samples.some(({ record }) => record))
    showToast("Make each layout match its prompt. Press ? for help.");
}

startEditor();
