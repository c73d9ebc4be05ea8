"""Write workflows/ by building each graph in the real frontend, which then saves it."""

import json
import sys
import tempfile
from pathlib import Path

from graphs import workflows
from thumbnails import draw_thumbnail

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))
from support.browser import WORKFLOWS, Frontend, start_browser
from support.comfy import start_comfy

VIEW_CORNER, VIEW_WIDTH = (66, 100), 1204  # the free canvas of a 1280×800 window

BUILD = """async ({nodes, groups}) => {
  // A new workflow, since a cleared graph hands its old widget values to nodes of the same id.
  await app.extensionManager.command.execute("Comfy.NewBlankWorkflow");
  const graph = app.rootGraph;
  const made = nodes.map(({type}) => graph.add(LiteGraph.createNode(type)));
  for (const [index, {widgets, wires, pos, size, mode, title, models}] of nodes.entries()) {
    const node = made[index];
    for (const [name, value] of Object.entries(widgets))
      node.widgets.find((widget) => widget.name === name).value = value;
    for (const [name, [source, slot]] of Object.entries(wires)) {
      if (!made[source].connect(slot, node, node.findInputSlot(name))) throw new Error(name);
      await new Promise(requestAnimationFrame);
    }
    Object.assign(node, {pos, mode}, title && {title});
    if (models.length) node.properties.models = models;
    node.setSize(size);
  }
  for (const {title, colour, box} of groups) {
    const group = new LiteGraph.LGraphGroup(title);
    Object.assign(group, {color: colour, pos: box.slice(0, 2), size: box.slice(2)});
    graph.add(group);
  }
  return JSON.stringify(graph.serialize());
}"""


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as base,
        start_comfy(Path(base)) as comfy,
        start_browser() as browser,
    ):
        page = Frontend(browser, comfy).page
        for workflow in workflows():
            saved = json.loads(page.evaluate(BUILD, workflow.layout()))
            del saved["id"]  # so that each copy that a user opens gets its own
            left, width = workflow.view
            scale = round(min(1, VIEW_WIDTH / width), 2)
            offset = [round(VIEW_CORNER[0] / scale) - left, round(VIEW_CORNER[1] / scale)]
            saved["extra"]["ds"] = {"scale": scale, "offset": offset}
            text = json.dumps(saved, indent=1, ensure_ascii=False) + "\n"
            (WORKFLOWS / f"{workflow.name}.json").write_text(text, encoding="utf-8")
            draw_thumbnail(workflow.caption, workflow.method, WORKFLOWS / f"{workflow.name}.jpg")


if __name__ == "__main__":
    main()
