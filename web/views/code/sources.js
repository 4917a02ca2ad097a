// Reads the editor's text from a link or a file, and encodes it for a link.

import { MAX_PLUGIN_BYTES } from "../../runtime/constants.js";
import { readFile } from "../../storage/files.js";
import { generateKey } from "../../storage/indexed-db-store.js";

/** Servers reject URLs that are much longer than this. */
const MAX_LINK_LENGTH = 7000;
const COMPRESSION_FORMAT = "deflate";

/**
 * Returns `text` compressed and encoded as base64url. Throws if it is too long for a URL.
 * @param {string} text
 */
export async function encodeLinkCode(text) {
  const stream = new Blob([text]).stream().pipeThrough(new CompressionStream(COMPRESSION_FORMAT));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  if (bytes.length > 0.75 * MAX_LINK_LENGTH) {
    throw new Error("This code is too long for a link. Download it, and share the file.");
  }
  return btoa(String.fromCharCode(...bytes))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
}

/** Reverses `encodeLinkCode`. Throws if `encodedCode` is invalid. @param {string} encodedCode */
export async function decodeLinkCode(encodedCode) {
  try {
    if (encodedCode.length > MAX_LINK_LENGTH) throw new RangeError();
    const binaryString = atob(encodedCode.replaceAll("-", "+").replaceAll("_", "/"));
    const bytes = Uint8Array.from(binaryString, (character) => character.charCodeAt(0));
    const stream = new Blob([bytes])
      .stream()
      .pipeThrough(new DecompressionStream(COMPRESSION_FORMAT));
    return await readCode(new File([await new Response(stream).blob()], "The link"));
  } catch {
    throw new Error("The code in this link is damaged or truncated. Ask for the link again.");
  }
}

/** Returns the text of `file`. Throws if it is too large or not UTF-8. @param {File} file */
export async function readCode(file) {
  const bytes = await readFile(file, MAX_PLUGIN_BYTES / 2 ** 20);
  try {
    if (bytes.includes(0)) throw new TypeError();
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${file.name} is neither a UTF-8 Python file nor a checkpoint.`);
  }
}

/** @type {Map<string, {checkpoint: Uint8Array, description: string}>} */
export const transferredCheckpoints = new Map();

/**
 * Stores a checkpoint that another view received, and returns the URL parameters that open it.
 * @param {Uint8Array} checkpoint @param {string} description
 */
export function transferCheckpoint(checkpoint, description) {
  const transferKey = generateKey();
  transferredCheckpoints.clear();
  transferredCheckpoints.set(transferKey, { checkpoint, description });
  return { file: transferKey };
}
