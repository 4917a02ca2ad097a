// The Code view shows a plugin in an editor beside the results of running it.
import { html, nothing, render } from "lit-html";
import { live } from "lit-html/directives/live.js";
import { GAMES, getGameTitle } from "../../app/games.js";
import { createRenderScheduler } from "../../app/view-helpers.js";
import { ChartCache } from "../../components/chart.js";
import { downloadFile } from "../../components/download.js";
import { formatCompact } from "../../components/formatting.js";
import { renderFileButton } from "../../components/forms.js";
import { getAssetUrl } from "../../runtime/assets.js";
import { CodeDocument, CUSTOM_KEY } from "./document.js";
import { listDrafts } from "./drafts.js";
import { renderResults } from "./results.js";
import { encodeLinkCode } from "./sources.js";
import { CodeStore } from "./store.js";

/** @import {InputEvent} from "../../components/forms.js" */
/** @typedef {typeof import("./code-editor.js")} EditorBundle */

const CONFIRM_STOP_MESSAGE = "Your code is still running. End it, and open the other code?";

/** @type {import("../../app/types.js").Route["mount"]} */
export function mountCodeView(element, context) {
  const { workers, navigate, notify } = context;
  const requestRender = createRenderScheduler(element, renderView);
  const store = new CodeStore(context, requestRender);
  const charts = new ChartCache();
  const editorHost = Object.assign(document.createElement("div"), { className: "code-editor" });
  /** @type {EditorBundle | undefined} */
  let bundle;
  /** @type {InstanceType<EditorBundle["CodeEditor"]> | undefined} */
  let editor;
  /** @type {CodeStore["failure"]} */
  let markedFailure;
  let gameNames = Object.keys(GAMES);
  let latestRequestId = 0;
  /** The terminal command for the last download. @type {{inputs: object, text: string} | undefined} */
  let terminalCommand;
  let displayedError = "";

  const runCode = (shouldResume = false) => store.runAction(() => store.runCode({ shouldResume }));
  const syncUrl = () => navigate("code", store.document?.params, { replace: true });

  /** @param {Partial<import("./drafts.js").CodeInputs>} changes */
  function applyEdit(changes) {
    const previousParams = JSON.stringify(store.document?.params);
    if (store.document?.applyEdit(changes)) {
      notify("Another tab has changed this draft, so your edits go to a new draft.");
    }
    if (previousParams !== JSON.stringify(store.document?.params)) syncUrl();
    store.prewarmSandbox();
    requestRender(true);
  }

  async function getHookFields() {
    const game = store.document?.inputs.game || "skyline";
    return (await workers.getEvaluationWorker()).call("code_checks.list_hook_fields", game);
  }

  /**
   * Opens the document that `loadDocument` returns. Of concurrent calls, the last one wins.
   * @param {(bundle: EditorBundle) => Promise<CodeDocument>} loadDocument
   */
  async function openDocument(loadDocument) {
    const requestId = ++latestRequestId;
    /** @type {EditorBundle} */
    const editorBundle = await import(getAssetUrl("code-editor.js")).catch(() => {
      throw new Error("The editor could not be downloaded. Check the connection, then reload.");
    });
    bundle = editorBundle;
    editor ??= new editorBundle.CodeEditor(editorHost, {
      onEdit: (text) => applyEdit({ text }),
      onRun: runCode,
      getHookFields,
    });
    /** @type {unknown} */
    let loadError;
    const loadedDocument = await loadDocument(editorBundle).catch((error) => {
      loadError = error;
      return store.document ? undefined : createDocumentLoader(new URLSearchParams())(editorBundle);
    });
    if (requestId !== latestRequestId) return;
    const needsConfirmation = store.isBusy || store.isPaused;
    if (loadedDocument && (!needsConfirmation || confirm(CONFIRM_STOP_MESSAGE))) {
      editor.openText(loadedDocument.inputs.text);
      const displayPromise = store.showDocument(loadedDocument);
      requestRender();
      await displayPromise;
    }
    syncUrl();
    listGames();
    if (loadError) throw loadError;
  }

  /** @param {URLSearchParams} params */
  const createDocumentLoader = (params) => (/** @type {EditorBundle} */ editorBundle) =>
    CodeDocument.loadFromParams(
      params,
      editorBundle,
      async (id) => (await store.autosave.loadLatestCheckpoint(id)).checkpoint,
      workers,
    );

  /** @param {File[]} files */
  const openFile = ([file]) =>
    store.runAction(() => openDocument(() => CodeDocument.loadFromFile(file, workers)));

  function listGames() {
    const gamesPromise = workers
      .getEvaluationWorker()
      .then((worker) => worker.call("code_checks.list_games"));
    const setGames = (/** @type {string[]} */ names) => {
      gameNames = names;
      requestRender();
    };
    gamesPromise.then(setGames, () => {}); // The shell reports worker startup errors.
  }

  /** @param {CodeDocument} document */
  async function copyLink({ inputs: { text, ...otherInputs }, exercise }) {
    const params = { view: "code", ...(exercise && { exercise: exercise.id }), ...otherInputs };
    const query = new URLSearchParams({ ...params, code: await encodeLinkCode(text) });
    const linkUrl = new URL(`?${query}`, location.href).href;
    // The clipboard API is unavailable over plain HTTP.
    const copyPromise = navigator.clipboard?.writeText(linkUrl).then(
      () => true,
      () => false,
    );
    if (await copyPromise) notify("The link is copied. It opens this code without running it.");
    else prompt("Copy this link. It opens this code without running it.", linkUrl);
  }

  /** @param {CodeDocument} document */
  async function downloadPlugin({ inputs }) {
    const { name, text, settings } = inputs;
    downloadFile(name, text);
    const game = (!store.isStale && store.session?.plan.game) || inputs.game;
    const worker = await workers.getEvaluationWorker();
    const commandLine = await worker.call("code_checks.format_command", name, text, game, settings);
    terminalCommand = { inputs, text: commandLine };
  }

  /** @param {CodeDocument} document */
  function deleteDraft(document) {
    if (!confirm("Delete this draft from this browser?")) return;
    document.deleteDraft();
    const { exercise } = document;
    navigate("code", exercise ? { exercise: exercise.id } : { draft: CUSTOM_KEY });
  }

  /** @param {CodeDocument} document */
  function renderDocumentPicker(document) {
    const exerciseOptions = (bundle?.EXERCISES ?? []).map(({ id, title }, index) => ({
      key: id,
      title: `Exercise ${index + 1}: ${title}`,
    }));
    const builtInOptions = [{ key: CUSTOM_KEY, title: "Your own code" }, ...exerciseOptions];
    const draftOptions = listDrafts()
      .filter(({ key }) => !builtInOptions.some((option) => option.key === key))
      .map(({ key, name, label, created }) => ({
        key,
        title: created ? `${name}, ${label}, ${new Date(created).toLocaleString()}` : name,
      }));
    const listedOptions = [...builtInOptions, ...draftOptions];
    const isListed = listedOptions.some(({ key }) => key === document.key);
    const options = [
      ...listedOptions,
      ...(isListed ? [] : [{ key: document.key, title: "Opened code" }]),
    ].map(
      ({ key, title }) =>
        html`<option value=${key} .selected=${live(key === document.key)}>${title}</option>`,
    );
    const selectDocument = (/** @type {InputEvent} */ { target: { value } }) =>
      navigate(
        "code",
        exerciseOptions.some(({ key }) => key === value) ? { exercise: value } : { draft: value },
      );
    return html`<div class="row tools">
      <select aria-label="Code" @change=${selectDocument}>${options}</select>
      ${renderFileButton("Open…", openFile)}
      <button @click=${() => store.runAction(() => downloadPlugin(document))}>Download</button>
      <button @click=${() => store.runAction(() => copyLink(document))}>Copy link</button>
      <button ?hidden=${!document.isExtraDraft} @click=${() => deleteDraft(document)}>Delete draft</button>
    </div>
    ${terminalCommand?.inputs === document.inputs ? html`<p class="help command">In a terminal: <code>${terminalCommand.text}</code></p>` : nothing}`;
  }

  /** Shows another document of the same exercise, without ending the run. @param {CodeDocument} document */
  function switchDocument(document) {
    store.document = document;
    editor?.openText(document.inputs.text);
    requestRender();
  }

  /** @param {CodeDocument} document @param {import("../../exercises/index.js").Exercise} exercise */
  function restartExercise(document, { text, game, settings }) {
    const isSaved = document.inputs.text !== text && document.saveCopy("before Start again");
    editor?.replaceText(text);
    applyEdit({ game, settings });
    notify(isSaved ? "Your code is in the list of drafts." : "Ctrl+Z in the editor undoes this.");
  }

  /** @param {CodeDocument} document */
  function renderIntroduction(document) {
    const { exercise, origin, parent } = document;
    const originWarning = html`<p class="help origin">This code is from ${origin}. It runs only if you press
      Run, and then in a sandbox that cannot reach the library or the network.</p>`;
    if (!exercise) return origin ? originWarning : nothing;
    const toggleSolution = () => switchDocument(parent ?? document.openSolution(exercise));
    return html`${origin ? originWarning : nothing}
      <p class="question">${exercise.question} <strong>Goal: ${exercise.aim}</strong>
        <button class="small quiet" ?hidden=${!!parent} @click=${() => restartExercise(document, exercise)}>Start again</button>
        <button class="small quiet" @click=${toggleSolution}>${parent ? "Back to your code" : "Show a solution"}</button></p>`;
  }

  /** @param {CodeDocument} document */
  function renderRunControls({ inputs: { game, settings } }) {
    const { run, isBusy, isPaused, resumable } = store;
    const isTraining = run?.isBusy && !run.isTrained;
    const gameOptions = [...new Set(["", ...gameNames, game])].map(
      (name) => html`<option value=${name} .selected=${live(name === game)}>
        ${name ? getGameTitle(name) : "Auto game"}</option>`,
    );
    return html`<div class="row run">
      <button class="primary" title="Ctrl+Enter" @click=${() => runCode()}>Run</button>
      <button ?disabled=${!isBusy && !isPaused} @click=${() => store.runAction(() => store.stopRun())}>Stop</button>
      <button ?hidden=${!isTraining && !isPaused} ?data-interrupts=${!isPaused}
        @click=${() => (isPaused ? store.runAction(() => store.resumeRun()) : run?.pauseTraining())}>
        ${isPaused ? "Resume" : "Pause"}</button>
      <button ?hidden=${!resumable || isBusy || isPaused} title="Runs this code from the last checkpoint"
        @click=${() => runCode(true)}>Continue</button>
      <select aria-label="Game" @change=${(/** @type {InputEvent} */ { target }) => applyEdit({ game: target.value })}>${gameOptions}</select>
      <input aria-label="Settings" placeholder="Settings, such as seed=1" autocomplete="off" spellcheck="false"
        .value=${live(settings)} @input=${(/** @type {InputEvent} */ { target }) => applyEdit({ settings: target.value })}>
    </div>`;
  }

  /** @param {import("../train/autosave.js").LocalRun} localRun */
  const renderRecoverableRun = ({
    id,
    decisions,
    settings,
  }) => html`<div class="panel row action-banner">
    <span>Your run with custom code is at ${formatCompact(decisions)} of ${formatCompact(settings.decisions)} decisions.</span>
    <a class="button" href="?view=code&run=${id}" ?hidden=${id === store.resumable?.id}>Open</a>
  </div>`;

  /** @param {CodeDocument} document */
  function renderEditor(document) {
    const { output, failure } = store;
    const consoleText = output + (failure ? `${failure.frames}${failure.message}` : "");
    return html`${renderDocumentPicker(document)} ${renderIntroduction(document)} ${editorHost} ${renderRunControls(document)}
      <p class="error" ?hidden=${document.isStored}>This browser cannot store drafts. Download your code to keep it.</p>
      <div class="console" role="log" aria-live="off" aria-label="Console" tabindex="0"><pre>${consoleText}</pre></div>`;
  }

  function renderView() {
    const template = html`<div class="code-layout">
      <div class="editor-pane">${store.document ? renderEditor(store.document) : nothing}</div>
      <div class="stack">${store.recoverableRuns.map(renderRecoverableRun)} ${renderResults(store, charts)}</div>
    </div>`;
    render(template, element);
    const failure = store.isStale ? undefined : store.failure;
    if (failure !== markedFailure)
      editor?.markFailure(failure?.line, failure?.message.split("). ").at(-1));
    markedFailure = failure;
    // Scroll to the error, which may be far above the control that caused it. The editor displays
    // errors that have a line number.
    if (store.error && store.error !== displayedError && !failure?.line) {
      element.querySelector(".controls [role=alert]")?.scrollIntoView({ block: "center" });
    }
    displayedError = store.error;
  }

  return {
    dropTarget: { hint: "Drop a plugin or a checkpoint to see its code", handlers: openFile },
    onShow(params) {
      const currentQuery = store.document && String(new URLSearchParams(store.document.params));
      if (currentQuery !== undefined && ["", currentQuery].includes(String(params))) syncUrl();
      else store.runAction(() => openDocument(createDocumentLoader(params)));
      requestRender();
    },
  };
}
