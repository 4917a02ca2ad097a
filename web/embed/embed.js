// The entry point of embed.html, and of the self-contained file that Share downloads.
import { render } from "lit-html";
import { DEFAULT_GAME, GAMES } from "../app/games.js";
import { getErrorMessage } from "../components/formatting.js";
import { renderError } from "../components/forms.js";
import { EmbeddedPlayer } from "./player.js";
import { parseReplay } from "./replay-file.js";

const { modelDirectory, replay: replayBase64 } = document.body.dataset;
const params = new URLSearchParams(location.search);
const modelName = params.get("model") || GAMES[DEFAULT_GAME].champion;
const levelName = params.get("level") ?? "";

/** Downloads one of the model's files. @param {string} suffix */
async function fetchModelFile(suffix) {
  const response = await fetch(`${modelDirectory}/${encodeURIComponent(modelName)}${suffix}`);
  if (response.ok) return new Uint8Array(await response.arrayBuffer());
  const { detail } = await response.json().catch(() => ({})); // Only the lab's server sends JSON.
  throw new Error(detail ?? `This site has no model “${modelName}” (status ${response.status}).`);
}

async function startPlayer() {
  // The server records `level` on request. A static host ignores the query.
  const replayBytes = replayBase64
    ? Uint8Array.from(atob(replayBase64), (character) => character.charCodeAt(0))
    : await fetchModelFile(`.bin?${new URLSearchParams({ level: levelName })}`);
  const replay = await parseReplay(replayBytes);
  const fetchModel =
    modelDirectory && replay.runs_in_browser ? () => fetchModelFile(".safetensors") : undefined;
  document.title = `${replay.name}: ${replay.headline}`;
  render(new EmbeddedPlayer(replay, levelName, fetchModel).element, document.body);
}

render("Loading…", document.body);
startPlayer().catch((error) => render(renderError(getErrorMessage(error)), document.body));
