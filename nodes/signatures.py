"""Names for what a part of the running graph computes."""

from typing import Any

from comfy_execution.graph_utils import is_link

from ..score_audio.picks import digest

_UNSIGNED = {
    ("SCORE_CompositeReward", "alpha"),
    ("SCORE_LoadEzAudio", "compile"),
    ("SCORE_Sampler", "held"),
}


def signature(graph: Any, node_id: str) -> str:
    """Changes with anything upstream of a node, except α and what changes no take."""
    known: dict[str, str] = {}

    def sign(node_id: str) -> str:
        if node_id not in known:
            node = graph.get_node(node_id)
            inputs = {
                name: [sign(value[0]), value[1]] if is_link(value) else value
                for name, value in node["inputs"].items()
                if (node["class_type"], name) not in _UNSIGNED
            }
            known[node_id] = digest([node["class_type"], inputs])
        return known[node_id]

    return sign(node_id)
