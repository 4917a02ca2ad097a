// Downloads a model's replay as one HTML file that makes no request.
import { getAssetUrl } from "../runtime/assets.js";
import { downloadFile } from "./download.js";

const SECURITY_POLICY =
  "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

/** Resolves to a built script or style sheet, without its source map link. @param {string} name */
async function fetchSource(name) {
  const response = await fetch(getAssetUrl(name));
  if (!response.ok) throw new Error(`${name} could not be downloaded. Reload the page.`);
  return (await response.text()).replace(/^\/[/*]# sourceMappingURL=.*$/m, "");
}

/**
 * Downloads the embedded player with the verdict and the episodes of `report`.
 * @param {import("../app/types.js").RunWorkers} workers
 * @param {{name: string, bytes: Uint8Array}} model
 * @param {import("./report.js").LoadedReport} report a report on `model`
 */
export async function downloadReplayPage(workers, model, report) {
  const name = model.name.replace(/\.safetensors$/, "");
  const worker = await workers.getEvaluationWorker();
  const [replayBytes, script, styles] = await Promise.all([
    worker.call("replays.build_replay", model.bytes, name, report.json),
    fetchSource("embed.js"),
    fetchSource("embed.css"),
  ]);
  // All of the user's text is inside the base64 data, so none of it can become markup.
  const replayBase64 = btoa(Array.from(replayBytes, (byte) => String.fromCharCode(byte)).join(""));
  const pageHtml = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${SECURITY_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Skyline Lab</title>
<link rel="icon" href="data:,">
<style>${styles}</style>
<body data-replay="${replayBase64}">
<script type="module">${script}</script>`;
  downloadFile(`${name}.html`, pageHtml);
}
