import { FLAPPY_BUTTONS, SKYLINE_BUTTONS } from "../input/bindings.js";

/**
 * The presentation settings of each game.
 * @type {Record<string, {title: string, buttons: import("../input/bindings.js").Binding[],
 *   startVerb: string, champion: string}>} `startVerb` labels the start input; `champion` is a shipped model
 */
export const GAMES = {
  skyline: {
    title: "Skyline Run",
    buttons: SKYLINE_BUTTONS,
    startVerb: "Move",
    champion: "champion",
  },
  flappy: { title: "Flappy", buttons: FLAPPY_BUTTONS, startVerb: "Flap", champion: "flappy" },
};

/** Returns a game's display title, such as "CartPole" for gym:CartPole-v1. @param {string} game */
export const getGameTitle = (game) =>
  Object.hasOwn(GAMES, game) ? GAMES[game].title : game.replace(/^gym:|-v\d+$/g, "");

export const DEFAULT_GAME = "skyline";

/**
 * Returns the URL parameters for `game`. They are empty for the default game.
 * @param {string | null} [game]
 * @returns {Record<string, string>}
 */
export const getGameParams = (game) => (game && game !== DEFAULT_GAME ? { game } : {});
