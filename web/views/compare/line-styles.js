import { PALETTE } from "../../renderer/palette.js";

/** One style per run. The letter and dash pattern identify a run without relying on colour. */
export const LINE_STYLES = [
  { letter: "A", colour: PALETTE.solid, dash: [] },
  { letter: "B", colour: PALETTE.ledge, dash: [7, 4] },
  { letter: "C", colour: PALETTE.ghost, dash: [2, 3] },
  { letter: "D", colour: PALETTE.checkpoint, dash: [10, 3, 2, 3] },
  { letter: "E", colour: "#ff93ab", dash: [14, 5] },
  { letter: "F", colour: PALETTE.ink, dash: [4, 7] },
  { letter: "G", colour: PALETTE.scarf, dash: [2, 2, 2, 8] },
  { letter: "H", colour: PALETTE.goal, dash: [8, 2, 2, 2, 2, 2] },
];
