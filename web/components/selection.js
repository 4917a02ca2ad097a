// Validates a selected model or level in Python before a view uses it.
import { loadLevel } from "../storage/levels.js";
import { getErrorMessage } from "./formatting.js";
import { promptForModel } from "./model-picker.js";

/** @import {AppContext} from "../app/types.js" */
/** @import {Item} from "../storage/types.js" */
/** @import {Model} from "../storage/models.js" */
/** @import {ChosenLevel} from "../runtime/messages.js" */
/** @typedef {ChosenLevel & {libraryLevels: Item[]}} LoadedLevel a level and the library's levels for the same game */

export const DEFAULT_LEVEL = "held-out-0";
const MAX_LISTED_LEVELS = 50;

/**
 * Resolves to the name of the game that `model` plays.
 * @param {AppContext} context
 * @param {Model} model
 * @param {string} [game] if set, models of other games are rejected
 */
export const getModelGame = async ({ workers }, { bytes, name }, game) =>
  (await workers.getEvaluationWorker()).call("choices.get_model_game", bytes, name, game);

/** Resolves to the game or Gymnasium task that `model` plays. @param {AppContext} context @param {Model} model @param {string} [game] */
export const getModelGameOrTask = async ({ workers }, { bytes, name }, game) =>
  (await workers.getEvaluationWorker()).call("choices.get_model_game", bytes, name, game, true);

/**
 * Opens the model picker, and validates the selected model with `getGame`.
 * @param {AppContext} context
 * @param {string} [game]
 * @param {string} [title]
 * @param {string[]} [kinds]
 */
export function chooseModel(context, game, title, kinds, getGame = getModelGame) {
  const validateModel = (/** @type {Model} */ model) => getGame(context, model, game);
  const capability = getGame === getModelGame ? "play" : "evaluate";
  return promptForModel(context.library, title, { game, kinds, capability, validateModel });
}

/** Returns the URL parameters that identify a level. @param {Record<string, string>} params */
export function getLevelParams({ level = DEFAULT_LEVEL, own, difficulty, style }) {
  return { level, ...(own && { own }), ...getGeneratorParams({ difficulty, style }) };
}

/**
 * Returns the `difficulty` and `style` URL parameters, omitting those that are empty.
 * @param {Record<string, string>} params
 */
export const getGeneratorParams = ({ difficulty, style }) => ({
  ...(difficulty && { difficulty }),
  ...(style && { style }),
});

/**
 * Loads the level that `params` identifies. If that fails, it notifies the user and returns the
 * default generated level with updated `params`.
 * @param {AppContext} context @param {string} game @param {Record<string, string>} params
 * @returns {Promise<{level: LoadedLevel, params: Record<string, string>}>}
 */
export async function openLevel({ workers, library, notify }, game, params) {
  const worker = await workers.getEvaluationWorker();
  // Ignore errors, so that a run in training can be inspected while the server is unreachable.
  const libraryLevels = await library.listItems("levels", { game, limit: MAX_LISTED_LEVELS }).then(
    ({ items }) => items,
    () => [],
  );
  const resolveLevel = async (/** @type {Record<string, string>} */ params) => {
    const { own, ...choice } = getLevelParams(params);
    const fileOption = own ? { file: await loadLevel(library, own) } : {};
    const level = await worker.call("choices.describe_level", game, { ...choice, ...fileOption });
    // Python moves a style or difficulty in the name into its own parameter.
    const { file: _file, ...resolvedChoice } = level.choice;
    const isRenamed = resolvedChoice.level !== choice.level;
    return {
      level: { ...level, libraryLevels },
      params: isRenamed ? { ...params, ...resolvedChoice } : params,
    };
  };
  try {
    return await resolveLevel(params);
  } catch (error) {
    const { own: _own, difficulty: _difficulty, style: _style, ...otherParams } = params;
    const fallbackResult = await resolveLevel({ ...otherParams, level: DEFAULT_LEVEL });
    notify(`${getErrorMessage(error)} A generated level is shown instead.`);
    return fallbackResult;
  }
}
