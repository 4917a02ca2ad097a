/**
 * Each hue has one meaning: cyan is solid, amber a ledge, red a hazard, green progress, gold the
 * goal.
 */
export const PALETTE = {
  night: "#080a1f",
  indigo: "#1a1650",
  dusk: "#4d2579",
  horizon: "#96418f",
  ink: "#f2f5ff",
  muted: "#a3abd6",
  solid: "#3ee6ff",
  ledge: "#ffb547",
  danger: "#ff3d68",
  checkpoint: "#5dffb0",
  goal: "#ffe066",
  scarf: "#ff7a3d",
  ghost: "#b79cff",
};

export const FONT = "system-ui, sans-serif";
