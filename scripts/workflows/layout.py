"""Nodes in groups in columns, and where that puts each on the canvas."""

from dataclasses import dataclass, field
from typing import Any

MUTED = 2
GAP, TITLE, MARGIN = 26, 30, 14


@dataclass(eq=False)
class Node:
    type: str
    height: int  # with room for its status line
    widgets: dict[str, Any] = field(default_factory=dict)
    wires: dict[str, tuple["Node", int]] = field(default_factory=dict)
    mode: int = 0
    title: str | None = None
    models: list[dict[str, str]] = field(default_factory=list)  # for the host's download dialog


@dataclass
class Group:
    title: str
    colour: str
    nodes: list[Node]
    narrower: int = 0  # than its column


@dataclass
class Workflow:
    name: str
    caption: str
    method: str
    columns: list[tuple[int, list[Group]]]  # width, groups from the top
    columns_before: int = 0  # that are out of view as it opens

    @property
    def view(self) -> tuple[int, int]:
        """The left edge and the width of what is in view as it opens."""
        widths = [width + 3 * MARGIN for width, _ in self.columns]
        return sum(widths[: self.columns_before]), sum(widths[self.columns_before :]) - MARGIN

    def layout(self) -> dict[str, Any]:
        order = [n for _, groups in self.columns for group in groups for n in group.nodes]
        nodes, groups, x = [], [], 0
        for width, column in self.columns:
            y = 0
            for group in column:
                top, y = y, y + 50
                inner = width - group.narrower
                for node in group.nodes:
                    wires = {
                        k: [order.index(source), slot] for k, (source, slot) in node.wires.items()
                    }
                    place = {"pos": [x + MARGIN, y + TITLE], "size": [inner, node.height]}
                    nodes.append(vars(node) | place | {"wires": wires})
                    y += TITLE + node.height + GAP
                box = [x, top, inner + 2 * MARGIN, y - top]
                groups.append({"title": group.title, "colour": group.colour, "box": box})
                y += MARGIN
            x += width + 3 * MARGIN
        return {"nodes": nodes, "groups": groups}
