// Downloads the runtime's assets with byte-level progress. Workers share each download.

/** @typedef {{url: string, bytes: number, packed?: string}} Asset a static site has the gzipped file at `packed` */
/** @typedef {{name: string, bytes: Uint8Array<ArrayBuffer>}} FetchedAsset */
/** @typedef {{receivedBytes: number, bytes: Promise<Uint8Array<ArrayBuffer>>}} Download */

/** @type {Record<string, Asset>} */
const assets = JSON.parse(document.getElementById("assets")?.textContent ?? "{}");
/** @type {Map<string, Download>} */
const downloads = new Map();
/** @type {Set<() => void>} */
const progressListeners = new Set();

/** @param {string} name an asset's name in the build's manifest */
export const getAssetUrl = (name) =>
  new URL(assets[name].packed ?? assets[name].url, document.baseURI).href;

/**
 * Resolves to the assets by name, reusing any download that has already started.
 * @param {string[]} names
 * @param {(loadedBytes: number, totalBytes: number) => void} onProgress
 * @returns {Promise<Record<string, FetchedAsset>>}
 */
export async function downloadAssets(names, onProgress) {
  const requestedDownloads = names.map((name) => downloads.get(name) ?? startDownload(name));
  const totalBytes = names.reduce((sum, name) => sum + assets[name].bytes, 0);
  let reportedBytes = -1;
  const reportProgress = () => {
    const loadedBytes = requestedDownloads.reduce(
      (sum, { receivedBytes }) => sum + receivedBytes,
      0,
    );
    if (loadedBytes > reportedBytes) onProgress(loadedBytes, totalBytes);
    reportedBytes = loadedBytes;
  };
  progressListeners.add(reportProgress);
  reportProgress();
  try {
    const contents = await Promise.all(requestedDownloads.map(({ bytes }) => bytes));
    return Object.fromEntries(
      names.map((name, index) => [name, { name: getFileName(name), bytes: contents[index] }]),
    );
  } finally {
    progressListeners.delete(reportProgress);
  }
}

/** Refetches the assets after a failed boot, because the cached copies may be corrupt. */
export function refreshDownloads() {
  const refetchAsset = async (/** @type {string} */ name) =>
    (await fetch(getAssetUrl(name), { cache: "reload" })).blob();
  Promise.allSettled([...downloads.keys()].map(refetchAsset));
  downloads.clear();
}

/** @param {string} name */
const getFileName = (name) => assets[name].url.split("/").at(-1) ?? name;

/** @param {string} name */
function startDownload(name) {
  /** @type {Download} */
  const download = {
    receivedBytes: 0,
    bytes: fetchAsset(name, (byteCount) => {
      download.receivedBytes = byteCount;
      for (const listener of progressListeners) listener();
    }).catch((cause) => {
      throw new Error(`${getFileName(name)} could not be downloaded: ${cause.message}`, { cause });
    }),
  };
  downloads.set(name, download);
  return download;
}

/**
 * @param {string} name
 * @param {(byteCount: number) => void} onChunk
 */
async function fetchAsset(name, onChunk) {
  const response = await fetch(getAssetUrl(name));
  if (response.status === 404) throw new Error("the lab was updated after this page was opened");
  if (!response.ok || !response.body)
    throw new Error(`the server responded with status ${response.status}`);
  const body = assets[name].packed
    ? response.body.pipeThrough(new DecompressionStream("gzip"))
    : response.body;
  // Avoid a Blob, which would be copied to the browser process and back.
  const [reader, bytes] = [body.getReader(), new Uint8Array(assets[name].bytes)];
  let byteCount = 0;
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    bytes.set(chunk.value, byteCount);
    byteCount += chunk.value.length;
    onChunk(byteCount);
  }
  if (byteCount < bytes.length) throw new Error("its contents are corrupt");
  return bytes;
}
