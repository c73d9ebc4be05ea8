// Finding nodes and sliders by the ids that the server uses, such as "12:5" inside a subgraph.

/** @param {any} root @param {string} executionId */
function nodeAt(root, executionId) {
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

/**
 * The widget that decides a Composite Reward's α: its own, or that of a plain number wired to it.
 * Any other wire is known only to the server.
 * @param {any} root @param {string} slider @returns {{node: any, widget: any} | undefined}
 */
export function alphaControl(root, slider) {
  let node = nodeAt(root, slider);
  if (node.type !== "SCORE_CompositeReward") return undefined;
  let widget = widgetOf(node, "alpha");
  const slot = node.findInputSlot("alpha");
  if (slot >= 0 && node.inputs[slot].link != null) {
    node = node.getInputNode(slot);
    const plain = ["PrimitiveFloat", "PrimitiveNode"].includes(node?.type) && node.inputs?.[0]?.link == null;
    widget = plain ? node.widgets?.[0] : undefined;
  }
  return widget?.value >= 0 && widget.value <= 1 ? { node, widget } : undefined;
}
