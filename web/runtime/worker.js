// A worker's entry point. It exposes Python and a run loop that is independent of the page.
import { expose } from "comlink";
import * as python from "./interpreter.js";

/** @type {number | null} */
let activeLoopId = null;

// Unlike timers and animation frames, messages are not throttled in a hidden tab. Unlike
// scheduler.yield(), they queue behind the page's calls.
const yieldChannel = new MessageChannel();
yieldChannel.port1.start();
const yieldToEventLoop = () =>
  new Promise((resolve) => {
    yieldChannel.port1.addEventListener("message", resolve, { once: true });
    yieldChannel.port2.postMessage(null);
  });

const api = {
  ...python,

  /**
   * @param {number} loopId
   * @param {string} name
   * @param {unknown[]} args
   */
  async runLoop(loopId, name, args) {
    activeLoopId = loopId;
    while (activeLoopId === loopId) {
      const result = python.callPython(name, args);
      // Results use the same port as call responses, so the page receives both in order.
      postMessage({ loopId, result });
      if (result.done) return;
      await yieldToEventLoop();
    }
  },

  stopLoop() {
    activeLoopId = null;
  },
};

/** @typedef {typeof api} WorkerApi */

expose(api);
