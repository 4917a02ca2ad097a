// Renders the game, the person's progress and the verdict of a teaching session.
import { html, nothing } from "lit-html";
import { keyed } from "lit-html/directives/keyed.js";
import { GAMES } from "../../app/games.js";
import { formatInteger } from "../../components/formatting.js";
import { TEACHING_COMMANDS } from "../../input/bindings.js";

/** @import {TeachingSession} from "./session.js" */
/** @import {TakeoverPlayer} from "./takeover-player.js" */

/** Returns the heading and the instruction for the current stage. */
function describeStage(
  /** @type {TakeoverPlayer} */ player,
  /** @type {TeachingSession} */ session,
) {
  const { stage, failure } = player;
  if (stage === "waiting" && session.status?.has_no_failures)
    return [
      "Nothing left to correct",
      "The agent no longer fails. Finish, to test it on unseen levels.",
    ];
  if (stage === "waiting")
    return ["The agent is practising", "It plays training levels until it fails."];
  if (!failure?.actions.length)
    return ["Show the agent a whole level", "Reach the goal. The agent learns to imitate you."];
  const heading = failure.is_stall ? "The agent is stuck" : "The agent failed";
  return {
    replay: [heading, "Watch what it does."],
    rewind: [heading, "Get ready to take over."],
    countdown: ["Your turn", "Play past the marked spot. You can hold a button already."],
    playing: ["Your turn", "Play past the marked spot."],
    passed: ["Well done", "The agent learns from that."],
    failed: ["Not this time", "A failed attempt is never used. Try again, or skip it."],
  }[stage];
}

/** Returns the text that overlays the game. @param {TakeoverPlayer} player @param {string} game */
function getPromptText({ stage, isPaused, isReady, failure }, game) {
  const { startVerb } = GAMES[game];
  if (isPaused) return `Paused. ${startVerb} to continue`;
  if (isReady) return `${startVerb} to start`;
  return {
    waiting: "",
    replay: "The agent is playing",
    rewind: "Rewinding",
    countdown: "Get ready",
    playing: failure?.actions.length ? "Go!" : "",
    passed: "Saved",
    failed: "Missed",
  }[stage];
}

/** @param {TakeoverPlayer} player @param {TeachingSession} session */
export function renderGame(player, session) {
  const [heading, instruction] = describeStage(player, session);
  const { slowMotion, pause } = TEACHING_COMMANDS;
  const endOpening = () => {
    session.endOpening();
    player.runCommand(TEACHING_COMMANDS.skip);
  };
  /** Refocuses the game after a click, so that Space jumps instead of repeating the click. */
  const restoreFocus = (/** @type {MouseEvent} */ { detail: clickCount }) =>
    clickCount && player.screen.element.focus({ preventScroll: true });
  const renderCommandButton = (/** @type {import("../../input/bindings.js").Binding} */ command) =>
    html`<button aria-keyshortcuts=${command.keyLabel} @click=${() => player.runCommand(command)}
      aria-pressed=${command === slowMotion ? player.isSlowMotionOn : nothing}
    >${command === pause && player.isPaused ? "Resume" : command.name} <kbd aria-hidden="true">${command.keyLabel}</kbd></button>`;
  return html`<div class="stack teach-game" data-stage=${player.stage} @click=${restoreFocus}>
    <header class="play-heading">
      <div><h2>${heading}</h2><p class="muted">${instruction}</p></div>
      <button ?hidden=${!session.canEndOpening || player.stage !== "playing"} @click=${endOpening}>Start correcting</button>
    </header>
    <div class="screen">
      ${player.screen.element}
      ${player.stage === "countdown" && !player.isPaused ? keyed(player.countdown, html`<b class="teach-countdown">${player.countdown}</b>`) : nothing}
      <p class="play-prompt" aria-live="polite">${getPromptText(player, session.record.game)}</p>
    </div>
    <div class="play-controls" data-repeats>
      ${player.gamepad.element}
      <div class="row">${Object.values(TEACHING_COMMANDS).map(renderCommandButton)}</div>
    </div>
  </div>`;
}

/** Renders the counts of demos and corrections, and the time of play. */
export function renderTotals(
  /** @type {TeachingSession} */ { status },
  /** @type {number} */ unsavedSeconds,
) {
  const seconds = Math.round((status?.teacher_seconds ?? 0) + unsavedSeconds);
  const totals = {
    Corrections: formatInteger(status?.correction_count ?? 0),
    Demos: formatInteger(status?.demo_count ?? 0),
    Played: `${Math.floor(seconds / 60)}:${`${seconds % 60}`.padStart(2, "0")}`,
  };
  return html`<dl class="teach-totals">
    ${Object.entries(totals).map(
      ([label, value]) =>
        html`<div><dt>${label}</dt><dd data-counter=${label.toLowerCase()}>${value}</dd></div>`,
    )}
  </dl>`;
}
