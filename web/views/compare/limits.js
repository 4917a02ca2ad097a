/** This allows eight variants of five seeds. Only the first runs have their own line style. */
export const MAX_SELECTED_RUNS = 40;
