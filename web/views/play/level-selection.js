import { getGameParams } from "../../app/games.js";

/** @import {District, DistrictChoice, GeneratedChoice, TextChoice} from "../../runtime/messages.js" */
/**
 * An empty `district` selects the game's first district. `own` is a library level's id.
 * @typedef {DistrictChoice | GeneratedChoice | (TextChoice & {own?: string})} LevelSelection
 */

/** @type {GeneratedChoice} */
export const DEFAULT_GENERATED_LEVEL = { seed: 1, difficulty: 0.5, style: "rooftops" };

/**
 * Returns the level in `params`, if any. Python validates the values.
 * @param {URLSearchParams} params
 * @returns {LevelSelection | undefined}
 */
export function parseLevelParams(params) {
  const [district, gameParams] = [params.get("level"), getGameParams(params.get("game"))];
  if (district) {
    const [difficulty, style] = [params.get("difficulty"), params.get("style")];
    return { ...gameParams, district, ...(difficulty && { difficulty }), ...(style && { style }) };
  }
  if (!Object.keys(DEFAULT_GENERATED_LEVEL).some((name) => params.has(name))) {
    return params.has("game") ? { ...gameParams, district: "" } : undefined;
  }
  return {
    ...gameParams,
    seed: Number(params.get("seed") ?? DEFAULT_GENERATED_LEVEL.seed),
    difficulty: Number(params.get("difficulty") ?? DEFAULT_GENERATED_LEVEL.difficulty),
    style: params.get("style") ?? DEFAULT_GENERATED_LEVEL.style,
  };
}

/**
 * Returns the URL parameters that select `levelSelection`.
 * @param {LevelSelection} levelSelection
 * @returns {Record<string, string>}
 */
export function toLevelParams(levelSelection) {
  const gameParams = getGameParams(levelSelection.game);
  if ("district" in levelSelection) {
    const { district, game: _game, ...generatorParams } = levelSelection;
    return { ...gameParams, level: district, ...generatorParams };
  }
  if ("text" in levelSelection)
    return levelSelection.own
      ? { own: levelSelection.own }
      : { ...gameParams, file: levelSelection.name };
  const { seed, difficulty, style } = levelSelection;
  return { ...gameParams, seed: `${seed}`, difficulty: `${difficulty}`, style };
}

/**
 * Returns the next district, or a generated level after the last district.
 * @param {LevelSelection} levelSelection
 * @param {District[]} districts
 * @returns {LevelSelection}
 */
export function getNextLevel(levelSelection, districts) {
  if ("seed" in levelSelection) return { ...levelSelection, seed: levelSelection.seed + 1 };
  const currentDistrict = "district" in levelSelection ? levelSelection.district : "";
  const nextDistrict = districts[districts.findIndex(({ name }) => name === currentDistrict) + 1];
  return {
    ...getGameParams(levelSelection.game),
    ...(nextDistrict ? { district: nextDistrict.name } : DEFAULT_GENERATED_LEVEL),
  };
}
