"""What a node needs to know of the graph around it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from comfy_execution.graph_utils import is_link

from ..score_audio.errors import ScoreError
from ..score_audio.runtime.keys import digest
from ..score_audio.takes.picks import Pick

Graph = Mapping[str, Any]
_MAKERS_OF_TAKES = ("SCORE_Sampler", "SCORE_RankAudio")
_UNSIGNED = {("SCORE_CompositeReward", "alpha"), ("SCORE_LoadEzAudio", "compile")}


def picks_after(graph: Graph, sampler: str) -> list[Pick]:
    """The picks of each Audition Takes that this sampler's takes reach, through any nodes."""
    picks = []
    for node_id, node in graph.items():
        saved = node["inputs"].get("pick") if node["class_type"] == "SCORE_AuditionTakes" else None
        if isinstance(saved, str) and sampler in _makers_before(graph, node_id):
            with suppress(ScoreError):  # that node says what is wrong
                picks.append(Pick.parse(saved))
    return list(filter(None, picks))


def _makers_before(graph: Graph, node_id: str) -> Iterator[str]:
    waiting, seen = [node_id], {node_id}
    while waiting:
        inputs = graph[waiting.pop()]["inputs"].values()
        for source in {value[0] for value in inputs if is_link(value) and value[0] in graph} - seen:
            seen.add(source)
            if graph[source]["class_type"] in _MAKERS_OF_TAKES:
                yield source
            else:
                waiting.append(source)


def upstream(graph: Any, node_id: str) -> tuple[str, set[str]]:
    """A digest of the nodes and widgets that lead to a node, and the text in those widgets."""
    known: dict[str, str] = {}
    texts: set[str] = set()

    def sign(node_id: str) -> str:
        if node_id not in known:
            node = graph.get_node(node_id)
            inputs = {
                name: [sign(value[0]), value[1]] if is_link(value) else value
                for name, value in node["inputs"].items()
                if (node["class_type"], name) not in _UNSIGNED
            }
            texts.update(value for value in inputs.values() if isinstance(value, str))
            known[node_id] = digest([node["class_type"], inputs])
        return known[node_id]

    return sign(node_id), texts
