// A line of text on each of our nodes: what it is doing, what it found, or why it failed.

import { html, setText } from "./dom.js";
import { allNodes, executionIdOf, widgetOf } from "./graph.js";

const NAME = "score_status";
const LINE_HEIGHT = 14; // as in panel.css
const LETTER_WIDTH = 6;
const MARGINS = 24;

/** How far an upload is, by its node. @type {WeakMap<object, import("./runs.js").Status | undefined>} */
const uploads = new WeakMap();

/** In place of the node's status, until the text is taken back. @param {object} node @param {string | undefined} text */
export function showUpload(node, text) {
  uploads.set(node, text ? { text } : undefined);
}

/** @param {any} node @param {import("./runs.js").Status | undefined} status */
function show(node, status) {
  let widget = widgetOf(node, NAME);
  if (!status?.text) {
    if (widget) node.removeWidget(widget);
    return;
  }
  if (!widget) {
    const element = html("div", { class: "score-status", role: "status" });
    const height = () => MARGINS + LINE_HEIGHT * Math.ceil((LETTER_WIDTH * (element.textContent ?? "").length) / (node.size[0] - MARGINS));
    widget = node.addDOMWidget(NAME, NAME, element, { serialize: false, getMinHeight: height, getMaxHeight: height });
    widget.serialize = false;
  }
  if (widget.element.textContent === status.text) return;
  setText(widget.element, status.text);
  widget.element.classList.toggle("score-failed", Boolean(status.failed));
  node.expandToFitContent();
  node.setDirtyCanvas(true, true);
}

/** What our own check said when the host refused to queue a node. @param {any} nodeErrors */
function refusal(nodeErrors) {
  const details = nodeErrors?.errors?.find((/** @type {any} */ error) => error.type === "custom_validation_failed")?.details;
  return details && { text: details.replace(/^\S+ - /, ""), failed: true };
}

/** @param {any} app @param {import("./runs.js").Runs} runs */
export function showStatuses(app, runs) {
  const root = app.rootGraph;
  const { statuses } = runs.of(root.id);
  for (const node of allNodes(root).filter((each) => each.comfyClass?.startsWith("SCORE_"))) {
    const id = executionIdOf(root, node) ?? "";
    show(node, uploads.get(node) || refusal(app.lastNodeErrors?.[id]) || statuses.get(id));
  }
}
