/** The target of the previous click. @type {Element | null} */
let previousControl = null;

/**
 * Cancels the second click of a double click, because the first may have removed its row or turned
 * Pause into Resume. Two kinds of control accept it: one inside `data-repeats`, such as Undo, and
 * one with `data-interrupts` that also received the previous click, such as Pause after Resume.
 * @param {MouseEvent} event
 */
export function ignoreRepeatedClick(event) {
  const control = /** @type {Element} */ (event.target).closest("button, a");
  const isInterrupt = control === previousControl && control?.matches("[data-interrupts]");
  previousControl = control;
  if (event.detail < 2 || !control || isInterrupt || control.closest("[data-repeats]")) return;
  event.preventDefault();
  event.stopPropagation();
}
