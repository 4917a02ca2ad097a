/**
 * Returns the bytes of `file`. A file above `maxMegabytes` is rejected before it is read.
 * @param {File} file
 * @param {number} maxMegabytes
 */
export async function readFile(file, maxMegabytes) {
  if (file.size > maxMegabytes * 2 ** 20) {
    throw new Error(`${file.name} is larger than the limit of ${maxMegabytes} MB.`);
  }
  const content = await file.arrayBuffer().catch(() => {
    throw new Error(`${file.name} cannot be read: it is a directory, or it has moved or changed.`);
  });
  return new Uint8Array(content);
}
