/**
 * Returns the named storage, or undefined if the browser blocks site data.
 * @param {"localStorage" | "sessionStorage"} name
 */
export function getWebStorage(name) {
  try {
    return globalThis[name];
  } catch {
    return undefined;
  }
}
