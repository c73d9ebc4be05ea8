// Finding nodes and sliders by the ids that the server uses, such as "12:5" inside a subgraph.

/** @param {any} root @param {string} executionId */
export function nodeAt(root, executionId) {
  let node;
  for (const id of executionId.split(":")) node = (node ? node.subgraph : root)?.getNodeById(id) ?? {};
  return node;
}

/** @param {any} graph @param {any} node @returns {string | undefined} */
export function executionIdOf(graph, node) {
  if (node.graph === graph) return String(node.id);
  for (const outer of graph.nodes) {
    const inner = outer.subgraph && executionIdOf(outer.subgraph, node);
    if (inner) return `${outer.id}:${inner}`;
  }
  return undefined;
}

/** @param {any} node @param {string} name */
export function widgetOf(node, name) {
  return node.widgets?.find((/** @type {any} */ widget) => widget.name === name);
}

/** @param {any} root @returns {any[]} */
function allGraphs(root) {
  return [root, ...root.subgraphs.values()];
}

/** With those inside subgraphs. @param {any} root @returns {any[]} */
export function allNodes(root) {
  return allGraphs(root).flatMap((graph) => graph.nodes);
}

/**
 * The widget that decides an input: the node's own, or that of a plain value wired to it.
 * Any other wire is known only to the server.
 * @param {any} node @param {string} name @returns {{node: any, widget: any} | undefined}
 */
export function controlOf(node, name) {
  const slot = node.findInputSlot(name);
  if (slot < 0 || !node.isInputConnected(slot)) return { node, widget: widgetOf(node, name) };
  const source = node.getInputNode(slot);
  const isPlain = source?.type?.startsWith("Primitive") && source.widgets?.length && !source.isInputConnected(0);
  return isPlain ? { node: source, widget: source.widgets[0] } : undefined;
}

/** The Export Takes that a panel feeds, even a muted one. A workflow's only panel takes any. @param {any} root @param {any} panel */
export function exportNodeOf(root, panel) {
  const exports = allNodes(root).filter((node) => node.type === "SCORE_ExportTakes");
  /** @param {any} node @param {number} depth @returns {boolean} */
  const isFed = (node, depth = 8) => {
    const slot = depth ? (node.inputs?.findIndex((/** @type {any} */ input) => ["SCORE_TAKES", "*"].includes(input.type)) ?? -1) : -1;
    const source = slot >= 0 && node.isInputConnected(slot) ? node.getInputNode(slot) : null;
    return source === panel || Boolean(source && isFed(source, depth - 1));
  };
  const isAlone = allNodes(root).filter((node) => node.type === panel.type).length === 1;
  return exports.find((node) => isFed(node)) ?? (isAlone ? exports[0] : undefined);
}

/** Text that changes with any widget, wire or mode, apart from α. It is cheap enough to poll. @param {any} root */
export function stateOf(root) {
  const nodes = allNodes(root).map((node) => {
    const widgets = (node.widgets ?? []).filter((/** @type {any} */ w) => w.serialize !== false && w.name !== "alpha");
    return [node.id, node.mode, widgets.map((/** @type {any} */ w) => (typeof w.value === "object" ? null : w.value))];
  });
  return JSON.stringify([nodes, allGraphs(root).map((graph) => [...graph.links.keys()])]);
}
