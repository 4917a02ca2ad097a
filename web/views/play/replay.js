import { html, render } from "lit-html";
import { GAMES } from "../../app/games.js";
import { ReplayPlayer } from "../../components/replay-player.js";
import { VirtualGamepad } from "../../input/virtual-gamepad.js";
import { getPoseAt } from "../../renderer/trajectory.js";
import { DEMO_SOURCE_LABELS } from "../../storage/descriptions.js";
import { formatTime } from "./best-times.js";
import { renderCounters } from "./screen.js";

/** @import {DemoPlayback} from "../../runtime/messages.js" */

/**
 * Mounts a demo player that shows the clock and the pressed buttons.
 * @param {HTMLElement} element
 */
export function mountReplay(element) {
  const [player, gamepad] = [new ReplayPlayer(), new VirtualGamepad()];
  /** @type {DemoPlayback} */
  let replay;

  player.addEventListener("frame", () => {
    render(renderCounters(replay.scene, getPoseAt(replay.trajectory, player.step)), player.hud);
    gamepad.highlightButtons(replay.inputs[player.step - 1] ?? 0);
  });

  return {
    /**
     * @param {DemoPlayback} playback
     * @param {string} name
     */
    showReplay(playback, name) {
      replay = playback;
      const { scene, trajectory, inputs, source } = replay;
      const detailLabels = [
        formatTime(inputs.length / scene.ticksPerSecond),
        DEMO_SOURCE_LABELS.get(source),
      ];
      const template = html`<div class="stack play-replay">
        <header class="play-heading">
          <div>
            <h2>Replay of <bdi>${name}</bdi></h2>
            <p class="muted">${detailLabels.filter(Boolean).join(" · ")}</p>
          </div>
          <a class="button" href="?view=play">Back to the game</a>
        </header>
        ${player.element} ${gamepad.element}
      </div>`;
      render(template, element);
      gamepad.setBindings(GAMES[scene.game].buttons);
      player.loadReplay({ scene, trajectory });
      player.startAnimation();
    },
    stopReplay: () => player.stopAnimation(),
  };
}
