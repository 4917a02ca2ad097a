// The sandbox frame's script. It starts one worker and relays messages between it and the page.

// On a static host, only this check stops another site from framing the page without `sandbox`.
if (origin === "null") {
  addEventListener("message", function startWorker({ source, data, ports: [port] }) {
    if (source !== parent) return;
    removeEventListener("message", startWorker);
    const worker = new Worker(data, { type: "module" });
    worker.onmessage = (event) => port.postMessage({ payload: event.data });
    worker.onerror = (event) => port.postMessage({ crash: event.message ?? "it did not start" });
    port.onmessage = (event) => worker.postMessage(event.data);
  });
}
