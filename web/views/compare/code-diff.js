// Renders each run's custom code as a diff against the first run's code.
import { html, nothing } from "lit-html";
import { LINE_STYLES } from "./line-styles.js";

/** Renders one line of a unified diff. @param {string} line */
function renderDiffLine(line) {
  if (line.startsWith("+")) return html`<ins>${line}</ins>`;
  if (line.startsWith("-")) return html`<del>${line}</del>`;
  return html`<span>${line.startsWith("@") ? " ⋯" : line}</span>`;
}

/** @param {import("../../runtime/messages.js").RunComparison} comparison */
export function renderCodeDiff({ code: codeDiffs }) {
  const sections = codeDiffs.map(({ run: runIndex, lines: diffLines }) => {
    const title = runIndex
      ? `From ${LINE_STYLES[0].letter} to ${LINE_STYLES[runIndex].letter}`
      : "Its code";
    const diffListing = html`<div class="code-difference" tabindex="0" role="group" aria-label=${title}><pre>${diffLines.map(renderDiffLine)}</pre></div>`;
    return html`<h3 ?hidden=${!runIndex}>${title}</h3>
      ${diffLines.length ? diffListing : html`<p class="muted">The code is identical.</p>`}`;
  });
  return sections.length
    ? html`<section class="panel stack"><h2>Code</h2>${sections}</section>`
    : nothing;
}
