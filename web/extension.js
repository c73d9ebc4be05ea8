// Puts a panel on each Audition Takes node, upload buttons on the nodes that read files, and a status line on all our nodes.
// This is the only file here with side effects.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { Desk } from "./desk.js";
import { html } from "./dom.js";
import { widgetOf } from "./graph.js";
import { Panel } from "./panel.js";
import { Player } from "./player.js";
import { Runs } from "./runs.js";
import { Server } from "./server.js";
import { showStatuses } from "./status.js";
import { addUploadButtons } from "./upload.js";

const STATUS_MS = 200;

const player = new Player();
const runs = new Runs();
const server = new Server(api);

/** After an undo, the Vue renderer of frontend 1.47 keeps the old node's panel on screen. @param {any} node @param {HTMLElement} element */
function replaceLeftOver(node, element) {
  if (node.graph !== app.canvas.graph) return;
  document.querySelector(`[data-node-id="${CSS.escape(String(node.id))}"] .score-left-over`)?.replaceWith(element);
}

/** @param {any} node */
function addPanel(node) {
  for (const widget of [widgetOf(node, "pick"), widgetOf(node, "ear")]) widget.hidden = widget.options.hidden = true;
  const panel = new Panel(new Desk(node, app, server, runs), player);
  const options = { serialize: false, hideOnZoom: false, getMinHeight: () => 260 };
  node.addDOMWidget("panel", "score_panel", panel.element, options).serialize = false;
  node.setSize([720, 520]);

  // α changes by mouse, keys, wires, undo and two renderers, so the panel looks on every frame.
  let frame = 0;
  const follow = () => {
    frame = requestAnimationFrame(follow);
    if (!node.graph || app.configuringGraph) return;
    if (!panel.element.isConnected) replaceLeftOver(node, panel.element);
    panel.refresh();
  };
  const { onAdded, onRemoved } = node;
  node.onAdded = (/** @type {unknown[]} */ ...args) => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(follow);
    panel.element.classList.remove("score-left-over");
    return onAdded?.apply(node, args);
  };
  node.onRemoved = (/** @type {unknown[]} */ ...args) => {
    cancelAnimationFrame(frame);
    player.stop(panel);
    panel.element.classList.add("score-left-over");
    return onRemoved?.apply(node, args);
  };
}

/** @param {any} node @param {string} input @param {Record<string, boolean>} buttons */
function addUploads(node, input, buttons) {
  addUploadButtons(node, buttons, {
    api,
    choose(name) {
      const path = widgetOf(node, input);
      if (!path.options.values.includes(name)) path.options.values.push(name);
      path.value = name;
      path.callback?.(name, app.canvas, node);
      node.setDirtyCanvas(true, true);
    },
    fail: (detail) => app.extensionManager.toast.add({ severity: "error", summary: "Upload failed", detail }),
  });
}

/** A new node makes quick takes. One that was saved before there was a choice keeps its full ones. @param {any} node */
function startQuick(node) {
  const { onConfigure } = node;
  const schedule = widgetOf(node, "schedule");
  schedule.value = "quick";
  node.onConfigure = (/** @type {any} */ saved) => {
    if (saved.widgets_values?.length <= node.widgets.indexOf(schedule)) schedule.value = "full";
    return onConfigure?.call(node, saved);
  };
}

app.registerExtension({
  name: "SCORE.Audition",
  setup() {
    document.head.append(html("link", { rel: "stylesheet", href: new URL("panel.css", import.meta.url).href }));
    runs.listen(api);
    setInterval(() => showStatuses(app, runs), STATUS_MS);
  },
  /** The host expects its player on any node that lists audio files. @param {any} _ @param {any} definition */
  beforeRegisterNodeDef(_, definition) {
    if (definition.name === "SCORE_ExportTakes") definition.input.required.audioUI = ["AUDIO_UI", {}];
  },
  nodeCreated(/** @type {any} */ node) {
    if (node.comfyClass === "SCORE_AuditionTakes") addPanel(node);
    if (node.comfyClass === "SCORE_DescribeSound") startQuick(node);
    if (node.comfyClass === "SCORE_LoadRecordings") addUploads(node, "path", { "upload a file": false, "upload a folder": true });
    if (node.comfyClass === "SCORE_CueSheet") addUploads(node, "sheet", { "upload a sheet": false });
  },
});
