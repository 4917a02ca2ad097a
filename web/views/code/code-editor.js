// CodeMirror and the exercises form a separate bundle that only the Code view fetches.
import { autocompletion } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { python, pythonLanguage } from "@codemirror/lang-python";
import {
  bracketMatching,
  HighlightStyle,
  indentOnInput,
  indentUnit,
  syntaxHighlighting,
} from "@codemirror/language";
import { EditorState, StateEffect, StateField } from "@codemirror/state";
import { Decoration, EditorView, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { PALETTE } from "../../renderer/palette.js";

export { EXERCISES, OPENING_TEXT } from "../../exercises/index.js";

/** @import {CompletionContext} from "@codemirror/autocomplete" */
/** @import {DecorationSet} from "@codemirror/view" */
/** @import {HookField} from "../../runtime/messages.js" */
/**
 * @typedef {object} EditorOptions
 * @property {(text: string) => void} onEdit
 * @property {() => void} onRun
 * @property {() => Promise<Record<string, HookField[]>>} getHookFields Keyed by the expression before the dot.
 */

const HIGHLIGHT_STYLE = HighlightStyle.define([
  { tag: tags.keyword, color: PALETTE.ghost },
  { tag: tags.string, color: PALETTE.checkpoint },
  { tag: [tags.number, tags.bool, tags.null], color: PALETTE.ledge },
  { tag: tags.comment, color: PALETTE.muted, fontStyle: "italic" },
  {
    tag: [tags.function(tags.definition(tags.variableName)), tags.className],
    color: PALETTE.solid,
  },
]);

const EDITOR_THEME = EditorView.theme(
  {
    "&": { height: "100%", fontSize: "13px", background: PALETTE.night },
    "&.cm-focused": { outline: "none" },
    ".cm-scroller": { fontFamily: "ui-monospace, Menlo, Consolas, monospace" },
    ".cm-gutters": { background: "var(--panel)", color: PALETTE.muted, border: "0" },
    ".cm-tooltip": { background: "var(--raised)", border: "1px solid var(--edge)" },
    ".failed": { background: `${PALETTE.danger}38` },
    ".failed::after": {
      display: "block",
      color: "var(--danger-text)",
      whiteSpace: "pre-wrap",
      content: "attr(data-error)",
    },
  },
  { dark: true },
);

/** @type {import("@codemirror/state").StateEffectType<DecorationSet>} */
const setErrorDecorations = StateEffect.define();
const errorLineField = StateField.define({
  create: () => Decoration.none,
  update: (decorations, { effects, docChanged }) =>
    effects.find((effect) => effect.is(setErrorDecorations))?.value ??
    (docChanged ? Decoration.none : decorations),
  provide: (field) => EditorView.decorations.from(field),
});

// Chromium's default handler copies the replaced text's colour into a style attribute, which the
// content security policy forbids.
const replaceSelectionHandler = EditorView.domEventHandlers({
  beforeinput({ inputType, data }, view) {
    if (inputType !== "insertText" || !data || view.state.selection.main.empty) return false;
    view.dispatch(view.state.replaceSelection(data), { userEvent: "input.type" });
    return true;
  },
});

/** A CodeMirror editor for Python, with completion of hook fields and error markers. */
export class CodeEditor {
  #view;
  #extensions;

  /** @param {HTMLElement} hostElement @param {EditorOptions} options */
  constructor(hostElement, { onEdit, onRun, getHookFields }) {
    /** @param {CompletionContext} context */
    async function completeField(context) {
      const match = context.matchBefore(/[\w.]+\.\w*/);
      if (!match) return null;
      const dotIndex = match.text.lastIndexOf(".");
      const fields =
        new Map(Object.entries(await getHookFields())).get(match.text.slice(0, dotIndex)) ?? [];
      const options = fields.map(({ name, help }) => ({ label: name, info: help || undefined }));
      return { from: match.from + dotIndex + 1, options, validFor: /^\w*$/ };
    }
    const handleRunKey = () => {
      onRun();
      return true;
    };
    this.#extensions = [
      keymap.of([
        { key: "Mod-Enter", run: handleRunKey },
        ...defaultKeymap,
        ...historyKeymap,
        indentWithTab,
      ]),
      [lineNumbers(), history(), indentOnInput(), bracketMatching(), indentUnit.of("    ")],
      [python(), pythonLanguage.data.of({ autocomplete: completeField })],
      [
        autocompletion({ icons: false }),
        syntaxHighlighting(HIGHLIGHT_STYLE),
        EDITOR_THEME,
        errorLineField,
      ],
      [EditorView.lineWrapping, replaceSelectionHandler],
      EditorView.contentAttributes.of({ "aria-label": "Your Python code", tabindex: "0" }),
      EditorView.updateListener.of(({ docChanged, state }) => {
        if (docChanged) onEdit(state.doc.toString());
      }),
    ];
    // In a shadow root, CodeMirror uses adopted style sheets. The content security policy forbids
    // the <style> element that it would otherwise create.
    const shadowRoot = hostElement.attachShadow({ mode: "open" });
    this.#view = new EditorView({ parent: shadowRoot, root: shadowRoot });
  }

  /** Opens `text` with an empty undo history. @param {string} text */
  openText(text) {
    this.#view.setState(EditorState.create({ doc: text, extensions: this.#extensions }));
  }

  /** Replaces the content with `text` as an edit that can be undone. @param {string} text */
  replaceText(text) {
    this.#view.dispatch({ changes: { from: 0, to: this.#view.state.doc.length, insert: text } });
  }

  /**
   * Shows `message` at the 1-based `lineNumber`. A value outside the document clears the marker.
   * @param {number} lineNumber @param {string} message
   */
  markFailure(lineNumber = 0, message = "") {
    const { doc } = this.#view.state;
    if (!(lineNumber >= 1 && lineNumber <= doc.lines)) {
      this.#view.dispatch({ effects: setErrorDecorations.of(Decoration.none) });
      return;
    }
    const { from: lineStart } = doc.line(lineNumber);
    const lineDecoration = Decoration.line({
      class: "failed",
      attributes: { "data-error": message },
    });
    this.#view.dispatch({
      effects: [
        setErrorDecorations.of(Decoration.set(lineDecoration.range(lineStart))),
        EditorView.scrollIntoView(lineStart, { yMargin: 40 }),
      ],
    });
  }
}
