import { html } from "lit-html";

const ICON_PATHS = {
  demos: "M3 19h5v-5h4M16 19h5M10 10q4-8 8 5M18 15l2-3M18 15l-3-2",
  models: "M5 7l7-3 7 8-7 8-7-3 7-5zM5 7l7 13M5 17l7-13M12 12h7",
  runs: "M3 4v16h18M6 17c6 0 4-11 14-11",
  levels: "M3 20v-6h5v6M8 20v-9h5v9M17 20v-7h4v7M19 13V5l-4 2 4 2M2 20h20",
  bin: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13M10 11v5M14 11v5",
};

/** @param {import("../../storage/types.js").Collection} collection */
export const renderIcon = (collection) =>
  html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${ICON_PATHS[collection]} /></svg>`;
