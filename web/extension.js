// Puts a panel on each Audition Takes node, and buttons on Load Recordings. This is the only file here with side effects.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { html } from "./dom.js";
import { alphaControl, executionIdOf, widgetOf } from "./graph.js";
import { PICK_VERSION, Panel } from "./panel.js";
import { Player } from "./player.js";
import { addUploadButtons } from "./upload.js";

/** The latest result of each node, by workflow, so that it outlives a tab switch. @type {Map<string, import("./ranking.js").Result>} */
const results = new Map();
/** Results whose dropped or surviving pick has been written back to their node. */
const settled = new WeakSet();
const player = new Player((filename) => api.apiURL(`/view?${new URLSearchParams({ filename, subfolder: "score", type: "temp" })}`));

let arrivals = Promise.resolve();

/** A run may finish while another workflow is open, so ask whose it is. @param {CustomEvent} event */
function onExecuted({ detail }) {
  const result = detail.output?.score_takes?.[0];
  if (!result) return;
  arrivals = arrivals
    .then(async () => {
      const job = await (await api.fetchApi(`/jobs/${detail.prompt_id}`)).json();
      results.set(`${job.workflow_id}/${detail.display_node ?? detail.node}`, result);
    })
    .catch(console.error);
}

/** @param {any} node @param {any} widget @param {unknown} value */
function change(node, widget, value) {
  if (widget.value === value) return;
  widget.value = value;
  widget.callback?.(value, app.canvas, node);
  node.setDirtyCanvas(true, true);
}

/** @param {any} node @param {import("./panel.js").Pick | null} pick */
function savePick(node, pick) {
  change(node, widgetOf(node, "pick"), pick ? JSON.stringify(pick) : "");
  // The host looks for changes on mouse-up, which is too early for a click and misses keys.
  const tracker = app.extensionManager.workflow.activeWorkflow?.changeTracker;
  (tracker?.captureCanvasState ?? tracker?.checkState)?.call(tracker);
}

let storeRequests = Promise.resolve();

/** In order, so that a quick pick and unpick end as they should. @param {import("./panel.js").Pick | null} pick @param {boolean} picked */
function tellStore(pick, picked) {
  if (pick?.version !== PICK_VERSION || !pick.search) return;
  const body = JSON.stringify({ search: pick.search, take: pick.take, picked });
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body };
  storeRequests = storeRequests.then(() => api.fetchApi("/score/pick", request)).catch(console.error);
}

/** @param {any} node @returns {import("./panel.js").Surroundings} */
function surroundingsOf(node) {
  /** @type {import("./panel.js").Surroundings} */
  const surroundings = {
    result() {
      const result = results.get(`${app.rootGraph.id}/${executionIdOf(app.rootGraph, node)}`);
      if (result && !settled.has(result)) {
        settled.add(result);
        const pick = surroundings.pick();
        if (pick?.take === result.dropped) savePick(node, null); // the store still keeps its take
        else if (pick?.sound === result.sound && result.takes.some((take) => take.id === pick.take)) {
          savePick(node, { ...pick, version: PICK_VERSION, search: result.search, holds: true });
        }
      }
      return result;
    },
    slider: (slider) => alphaControl(app.rootGraph, slider)?.widget,
    setAlpha(slider, alpha) {
      const control = alphaControl(app.rootGraph, slider);
      if (control) change(control.node, control.widget, alpha);
    },
    pick() {
      const saved = widgetOf(node, "pick").value;
      try {
        return saved ? JSON.parse(saved) : null;
      } catch {
        return { version: 1, take: "", sound: "" }; // damaged, but it can be cleared
      }
    },
    setPick(pick) {
      const before = surroundings.pick();
      if (before?.take !== pick?.take || before?.search !== pick?.search) tellStore(before, false);
      tellStore(pick, true);
      savePick(node, pick);
    },
    run: () => app.queuePrompt(0, 1),
  };
  return surroundings;
}

/** @param {any} node */
function addPanel(node) {
  const pick = widgetOf(node, "pick");
  pick.hidden = pick.options.hidden = true;
  const panel = new Panel(surroundingsOf(node), player);
  const options = { serialize: false, hideOnZoom: false, getMinHeight: () => 260 };
  node.addDOMWidget("panel", "score_panel", panel.element, options).serialize = false;
  node.setSize([720, 460]);

  // α changes by mouse, keys, wires, undo and two renderers, so the panel looks on every frame.
  let frame = 0;
  const follow = () => {
    frame = requestAnimationFrame(follow);
    if (node.graph) panel.refresh();
  };
  const { onAdded, onRemoved } = node;
  node.onAdded = (/** @type {unknown[]} */ ...args) => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(follow);
    return onAdded?.apply(node, args);
  };
  node.onRemoved = (/** @type {unknown[]} */ ...args) => {
    cancelAnimationFrame(frame);
    player.stop(panel);
    return onRemoved?.apply(node, args);
  };
}

/** @param {any} node */
function addUploads(node) {
  addUploadButtons(node, {
    send: (form) => api.fetchApi("/upload/image", { method: "POST", body: form }),
    choose(name) {
      const path = widgetOf(node, "path");
      if (!path.options.values.includes(name)) path.options.values.push(name);
      change(node, path, name);
    },
    fail: (detail) => app.extensionManager.toast.add({ severity: "error", summary: "Upload failed", detail }),
  });
}

app.registerExtension({
  name: "SCORE.Audition",
  setup() {
    document.head.append(html("link", { rel: "stylesheet", href: new URL("panel.css", import.meta.url).href }));
    api.addEventListener("executed", onExecuted);
  },
  nodeCreated(/** @type {any} */ node) {
    if (node.comfyClass === "SCORE_AuditionTakes") addPanel(node);
    if (node.comfyClass === "SCORE_LoadRecordings") addUploads(node);
  },
});
