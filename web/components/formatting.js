// Formats numbers, names and errors for display.

/** @param {Intl.NumberFormatOptions} options @returns {(value: number) => string} */
const createNumberFormatter = (options) => new Intl.NumberFormat("en", options).format;

export const formatInteger = createNumberFormatter({ maximumFractionDigits: 0 });
export const formatPercent = createNumberFormatter({ style: "percent" });
export const formatPrecisePercent = createNumberFormatter({
  style: "percent",
  maximumFractionDigits: 1,
});
export const formatCompact = createNumberFormatter({
  notation: "compact",
  maximumSignificantDigits: 3,
});

/**
 * Formats a measurement of any scale, such as a return, with at least three significant digits.
 * @param {number} value
 * @param {number[] | null} [range] values that must remain distinguishable despite an offset
 * @param {boolean} [isCompact] whether to abbreviate thousands, for an axis
 */
export function formatMeasurement(value, range, isCompact = false) {
  const magnitude = Math.abs(value);
  const rangeWidth = range ? Math.max(...range) - Math.min(...range) : 0;
  const getExponent = (/** @type {number} */ number) => Math.floor(Math.log10(number));
  const digitCount =
    rangeWidth && magnitude ? getExponent(magnitude) - getExponent(rangeWidth) + 2 : 0;
  const maximumSignificantDigits = Math.min(Math.max(digitCount || 0, 3), 15);
  if (magnitude && (magnitude < 1e-4 || magnitude >= 1e9)) {
    return createNumberFormatter({ notation: "scientific", maximumSignificantDigits })(value);
  }
  /** @type {Intl.NumberFormatOptions} */
  const options = isCompact
    ? { notation: "compact" }
    : { maximumFractionDigits: 2, roundingPriority: "morePrecision" };
  return createNumberFormatter({ ...options, maximumSignificantDigits })(value);
}

/**
 * Formats a duration in seconds, minutes or hours, depending on its length.
 * @param {number} seconds
 */
export function formatDuration(seconds) {
  if (seconds < 90) return `${Math.ceil(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/**
 * Converts a snake_case name to a sentence-case label.
 * @param {string} name such as learning_rate
 */
export const formatTitle = (name) =>
  name.replaceAll("_", " ").replace(/\b(gae|kl|td)\b|^./g, (letters) => letters.toUpperCase());

/** @param {unknown} error */
export const getErrorMessage = (error) => /** @type {Error} */ (error).message;

/**
 * Formats `count` followed by `noun`, which is pluralised unless `count` is 1.
 * @param {number} count
 * @param {string} noun
 */
export const formatCount = (count, noun) =>
  `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;
