import "./app/language.js"; // It must run before uPlot is imported.
import { ignoreRepeatedClick } from "./app/double-clicks.js";
import { createNotifier } from "./app/notifications.js";
import { Router } from "./app/router.js";
import { ROUTES } from "./app/routes.js";
import { createWorkers } from "./app/workers.js";
import { createBrowserBackend } from "./storage/browser-backend.js";
import { openLibrary } from "./storage/library.js";
import { promptForNickname } from "./views/library/nickname.js";

const getRequiredElement = (/** @type {string} */ id) =>
  /** @type {HTMLElement} */ (document.getElementById(id));

const workers = createWorkers(getRequiredElement("boot"));
// Only a static site embeds its model list. It has no server, so its library is in the browser.
const shippedModelsJson = document.getElementById("shipped")?.textContent;

const library = openLibrary(
  shippedModelsJson ? createBrowserBackend(workers, JSON.parse(shippedModelsJson)) : undefined,
);
if (!shippedModelsJson) promptForNickname(library, getRequiredElement("views"));

document.addEventListener("click", ignoreRepeatedClick, { capture: true });

const router = new Router(ROUTES, getRequiredElement("tabs"), getRequiredElement("views"));
router.start({
  workers,
  library,
  navigate: (view, params, options) => router.navigateTo(view, params, options),
  notify: createNotifier(getRequiredElement("notices")),
});
