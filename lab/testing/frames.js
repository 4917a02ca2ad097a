// Defines `window.frameControl`. While it is paused, only `advance` runs animation frames, and it
// waits for the workers' responses after each. Timestamps stay monotonic across a pause.
(async () => {
  if (window.frameControl) return;
  const requestRealFrame = requestAnimationFrame.bind(window);
  const cancelRealFrame = cancelAnimationFrame.bind(window);
  const callbacks = new Map();
  // Negative ids cannot collide with those of frames that the page has already requested.
  let lastId = 0;
  let timestamp = 0;
  let pendingCallCount = 0;
  let onIdle = () => {};

  window.requestAnimationFrame = (callback) => {
    callbacks.set(--lastId, callback);
    return lastId;
  };
  window.cancelAnimationFrame = (id) => callbacks.delete(id) || cancelRealFrame(id);

  function runFrame(elapsedMs) {
    timestamp += elapsedMs;
    for (const [id, callback] of [...callbacks]) if (callbacks.delete(id)) callback(timestamp);
  }

  const { postMessage } = Worker.prototype;
  Worker.prototype.postMessage = function (message, ...args) {
    if (/^(play|takeovers)[.]|^training[.]advance_frame/.test(message.argumentList?.[0]?.value)) {
      pendingCallCount++;
      const handleResponse = ({ data }) => {
        if (data.id !== message.id) return;
        this.removeEventListener("message", handleResponse);
        if (--pendingCallCount === 0) setTimeout(onIdle);
      };
      this.addEventListener("message", handleResponse);
    }
    postMessage.call(this, message, ...args);
  };

  const waitUntilIdle = () =>
    pendingCallCount &&
    new Promise((resolve) => {
      onIdle = resolve;
    });

  window.frameControl = {
    isPaused: false,
    async advance(frameCount, elapsedMs) {
      await waitUntilIdle();
      for (let frame = 0; frame < frameCount; frame++) {
        runFrame(elapsedMs);
        await waitUntilIdle();
      }
    },
  };

  // After one real frame, every animation loop has requested its next frame from this script.
  let realTimestamp = await new Promise(requestRealFrame);
  timestamp = realTimestamp;
  requestRealFrame(function forwardFrame(nextTimestamp) {
    if (!frameControl.isPaused) runFrame(nextTimestamp - realTimestamp);
    realTimestamp = nextTimestamp;
    requestRealFrame(forwardFrame);
  });
})();
