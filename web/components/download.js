/** The delay lets the browser start reading the file before its URL is revoked. */
const REVOKE_DELAY_MS = 60_000;

/**
 * Starts a browser download of `content` with the file name `fileName`.
 * @param {string} fileName
 * @param {Uint8Array | string} content
 */
export function downloadFile(fileName, content) {
  const link = document.createElement("a");
  const blobPart = /** @type {BlobPart} */ (content);
  link.href = URL.createObjectURL(new Blob([blobPart], { type: "application/octet-stream" }));
  link.download = fileName;
  link.click();
  setTimeout(URL.revokeObjectURL, REVOKE_DELAY_MS, link.href);
}
