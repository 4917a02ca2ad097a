import { mountArenaView } from "../views/arena/view.js";
import { mountCodeView } from "../views/code/view.js";
import { mountCompareView } from "../views/compare/view.js";
import { mountEditorView } from "../views/editor/view.js";
import { mountEvaluateView } from "../views/evaluate/view.js";
import { mountInspectView } from "../views/inspect/view.js";
import { mountLibraryView } from "../views/library/view.js";
import { mountPlayView } from "../views/play/view.js";
import { mountTeachView } from "../views/teach/view.js";
import { mountTrainView } from "../views/train/view.js";

/**
 * The routes in tab order.
 * @type {Record<string, import("./types.js").Route>}
 */
export const ROUTES = {
  play: { title: "Play", mount: mountPlayView, isPrimary: true },
  teach: { title: "Teach", mount: mountTeachView, isPrimary: true },
  train: { title: "Train", mount: mountTrainView, isPrimary: true },
  evaluate: { title: "Evaluate", mount: mountEvaluateView, isPrimary: true },
  inspect: { title: "Inspect", mount: mountInspectView },
  arena: { title: "Arena", mount: mountArenaView },
  editor: { title: "Editor", mount: mountEditorView },
  code: { title: "Code", mount: mountCodeView },
  compare: { title: "Compare", mount: mountCompareView },
  library: { title: "Library", mount: mountLibraryView },
};
