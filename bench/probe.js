// Runs before the page's own scripts, and records events without changing them. Times are in ms.
(() => {
  const probe = { decisions: 0, frames: [], workers: [], validations: [] };
  window.probe = probe;

  addEventListener("click", (event) => (probe.started ??= event.timeStamp), true);

  window.Worker = class extends Worker {
    constructor(...args) {
      super(...args);
      probe.workers.push(this);
      this.addEventListener("message", ({ data }) => {
        const update = data.result ?? data.value?.update ?? data.value;
        if (!update?.stage) return;
        probe.decisions = update.decisions;
        for (const row of update.rows.split("\n")) {
          if (row.includes('"validation"'))
            probe.validations.push([performance.now(), JSON.parse(row).validation]);
        }
        if (update.stage === "finished") probe.ended ??= performance.now();
      });
    }
  };

  requestAnimationFrame(function recordFrame(timestamp) {
    requestAnimationFrame(recordFrame);
    if (!probe.started || probe.verdict) return;
    probe.frames.push(timestamp);
    if (probe.ended && document.querySelector(".verdict")) probe.verdict = performance.now();
  });

  const { fillText } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.fillText = function (text, ...args) {
    if (text === "LEVEL CLEAR" && this.canvas.parentElement?.textContent.includes("First clear")) {
      probe.firstClear ??= performance.now();
    }
    fillText.call(this, text, ...args);
  };

  /** Each worker's wasm memory in bytes, requested through Comlink's protocol. */
  probe.memory = () =>
    Promise.all(
      probe.workers.map((worker) => {
        const id = crypto.randomUUID();
        worker.postMessage({ id, type: "APPLY", path: ["getMemoryBytes"], argumentList: [] });
        return new Promise((resolve) => {
          worker.addEventListener("message", function handleResponse({ data }) {
            if (data.id !== id) return;
            worker.removeEventListener("message", handleResponse);
            resolve(data.value);
          });
        });
      }),
    );
})();
