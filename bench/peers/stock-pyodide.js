// A worker that boots Pyodide as it is published, and responds once numpy is imported.

/** @param {string} wheel */
async function bootPyodide(wheel) {
  const { loadPyodide } = await import("./pyodide.mjs");
  const pyodide = await loadPyodide();
  await pyodide.loadPackage(new URL(wheel, location.href).href);
  return pyodide.pyimport("numpy").__version__;
}

self.onmessage = ({ data }) => bootPyodide(data).then(postMessage, reportError);
