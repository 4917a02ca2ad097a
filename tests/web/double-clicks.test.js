import assert from "node:assert/strict";
import { test } from "node:test";
import { ignoreRepeatedClick } from "../../web/app/double-clicks.js";

/** Returns a mock button whose one attribute can be changed. */
function createButton(attribute = "") {
  const button = {
    attribute,
    matches: (selector) => selector === "button, a" || selector === `[${button.attribute}]`,
    closest: (selector) => (button.matches(selector) ? button : null),
  };
  return button;
}

/** Returns whether the click reaches `target`. */
function sendClick(target, detail) {
  let isDelivered = true;
  const stopPropagation = () => {
    isDelivered = false;
  };
  ignoreRepeatedClick({ target, detail, preventDefault() {}, stopPropagation });
  return isDelivered;
}

test("Pause accepts a click directly after Resume", () => {
  const button = createButton();
  assert(sendClick(button, 1));
  button.attribute = "data-interrupts";
  assert(sendClick(button, 2));
});

test("double click on Pause does not resume", () => {
  const button = createButton("data-interrupts");
  assert(sendClick(button, 1));
  button.attribute = "";
  assert(!sendClick(button, 2));
});

test("double click on Train does not press the Pause button that replaces it", () => {
  assert(sendClick(createButton(), 1));
  assert(!sendClick(createButton("data-interrupts"), 2));
});
