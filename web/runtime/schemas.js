// Size-limited valibot schemas for untrusted data from the sandbox.
import * as v from "valibot";

/** @template T @typedef {v.GenericSchema<unknown, T>} Schema */

/** Throws unless `condition` holds. @param {unknown} condition @param {string} description the expected value */
export function assertValid(condition, description) {
  if (!condition) throw new Error(`The sandbox's response is invalid; expected ${description}.`);
}

/**
 * Returns `value` without its undeclared keys, or throws an error that names the first invalid field.
 * @template T @param {Schema<T>} schema @param {unknown} value @returns {T}
 */
export function parseUntrustedValue(schema, value) {
  const result = v.safeParse(schema, value, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  throw new Error(`${v.getDotPath(issue) ?? "value"}: ${issue.message}`);
}

/** Unlike `v.number()`, this accepts NaN, which a diverged run can report. */
export const numberSchema = v.union([v.number(), v.nan()]);

/** Returns a schema for an integer from 0 to `max`. */
export const createCountSchema = (max = Number.MAX_SAFE_INTEGER) =>
  v.pipe(v.number(), v.integer(), v.minValue(0), v.maxValue(max));

export const createStringSchema = (maxLength = 2000) => v.pipe(v.string(), v.maxLength(maxLength));

/**
 * Ignores the input, which may be missing, and outputs the result of `createValue`.
 * @template T @param {() => T} createValue @returns {Schema<T>}
 */
export const createConstantSchema = (createValue) =>
  v.pipe(v.optional(v.unknown(), null), v.transform(createValue));

/**
 * @template {{length: number}} T
 * @param {new (length: number) => T} arrayType @param {number} maxLength @returns {Schema<T>}
 */
export const createTypedArraySchema = (arrayType, maxLength) =>
  v.pipe(v.instance(arrayType), v.maxLength(maxLength));

/**
 * Checks the length before the items, so that a huge sparse array is never iterated.
 * @template T @param {Schema<T>} itemSchema @param {number} maxLength @returns {Schema<T[]>}
 */
export const createArraySchema = (itemSchema, maxLength) =>
  v.pipe(v.any(), v.check(Array.isArray), v.maxLength(maxLength), v.array(itemSchema));

/**
 * Validates every entry, whereas `v.record` skips keys such as "constructor".
 * @template T @param {Schema<T>} valueSchema @param {number} maxSize @returns {Schema<Record<string, T>>}
 */
export const createRecordSchema = (valueSchema, maxSize) =>
  v.pipe(
    v.nonNullish(v.any()),
    v.transform((record) => Object.entries(record)),
    v.maxLength(maxSize),
    v.array(v.tuple([createStringSchema(100), valueSchema])),
    v.transform((entries) => Object.fromEntries(entries)),
  );
