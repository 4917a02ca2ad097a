import { downloadFile } from "./download.js";

const FRAMES_PER_SECOND = 60;
const BITS_PER_SECOND = 6_000_000;

/** A button that records a canvas as video. Call `stopRecording` when the episode ends. */
export class VideoButton {
  element = document.createElement("button");
  /** @type {MediaRecorder | undefined} */
  #recorder;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {() => string | undefined} restartEpisode restarts the episode and returns its name
   */
  constructor(canvas, restartEpisode) {
    this.element.className = "small video";
    this.element.onclick = () =>
      this.#recorder ? this.stopRecording() : this.#startRecording(canvas, restartEpisode());
    this.#updateLabel();
  }

  get isRecording() {
    return Boolean(this.#recorder);
  }

  /** Stops any recording and downloads the video. */
  stopRecording() {
    this.#recorder?.stop();
    this.#recorder = undefined;
    this.#updateLabel();
  }

  /** @param {HTMLCanvasElement} canvas */
  #startRecording(canvas, name = "episode") {
    const stream = canvas.captureStream(FRAMES_PER_SECOND);
    this.#recorder = new MediaRecorder(stream, { videoBitsPerSecond: BITS_PER_SECOND });
    this.#recorder.ondataavailable = async ({ data }) => {
      for (const track of stream.getTracks()) track.stop();
      const extension = data.type.includes("mp4") ? "mp4" : "webm";
      if (data.size) downloadFile(`${name}.${extension}`, new Uint8Array(await data.arrayBuffer()));
    };
    this.#recorder.start();
    this.#updateLabel();
  }

  #updateLabel() {
    this.element.textContent = this.#recorder ? "● Recording: stop and save" : "Save as video";
  }
}
