"""What a node needs to know of the graph around it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from comfy_execution.graph_utils import is_link

from ..score_audio.errors import ScoreError
from ..score_audio.runtime.keys import dated, digest
from ..score_audio.search.driver import More
from ..score_audio.takes.feedback import parse_feedback
from ..score_audio.takes.picks import Pick
from .behind import files_named
from .load import files_chosen

Graph = Mapping[str, Any]
Parsed = TypeVar("Parsed")
_MAKERS_OF_TAKES = ("SCORE_Sampler", "SCORE_RankAudio", "SCORE_CueSheet")
_UNSIGNED = {("SCORE_CompositeReward", "alpha"), ("SCORE_LoadEzAudio", "compile")}


def panels_after(graph: Graph, maker: str) -> list[str]:
    """Each Audition Takes that this node's takes reach, through any nodes."""
    panels = (name for name, node in graph.items() if node["class_type"] == "SCORE_AuditionTakes")
    return [panel for panel in panels if maker in makers_before(graph, panel)]


def _saved_after(
    graph: Graph, sampler: str, widget: str, parse: Callable[[str], Parsed]
) -> Iterator[Parsed]:
    """What each of a sampler's panels holds in a widget."""
    for panel in panels_after(graph, sampler):
        if isinstance(saved := graph[panel]["inputs"].get(widget), str):
            with suppress(ScoreError):  # that node says what is wrong
                yield parse(saved)


def picks_after(graph: Graph, sampler: str) -> list[Pick]:
    return list(filter(None, _saved_after(graph, sampler, "pick", Pick.parse)))


def more_after(graph: Graph, sampler: str) -> dict[str, More]:
    """What the sampler's panels ask more of, by sound."""
    found: dict[str, More] = {}
    for by_sound in _saved_after(graph, sampler, "ear", parse_feedback):
        for sound, said in by_sound.items():
            if said.more_like:
                like, holds = found.get(sound, More())
                held = filter(None, [said.holds])
                found[sound] = More((*like, *said.more_like), (*holds, *held))
    return found


def makers_before(graph: Graph, node_id: str) -> Iterator[str]:
    waiting, seen = [node_id], {node_id}
    while waiting:
        inputs = graph[waiting.pop()]["inputs"].values()
        for source in {value[0] for value in inputs if is_link(value) and value[0] in graph} - seen:
            seen.add(source)
            if graph[source]["class_type"] in _MAKERS_OF_TAKES:
                yield source
            else:
                waiting.append(source)


def upstream(node_at: Callable[[str], Any], node_id: str) -> tuple[str, set[str]]:
    """A digest of the nodes and widgets that lead to a node, and the text in those widgets."""
    known: dict[str, str] = {}
    texts: set[str] = set()

    def sign(node_id: str) -> str:
        if node_id not in known:
            node = node_at(node_id)
            inputs = {
                name: [sign(value[0]), value[1]] if is_link(value) else value
                for name, value in node["inputs"].items()
                if (node["class_type"], name) not in _UNSIGNED
            }
            texts.update(value for value in inputs.values() if isinstance(value, str))
            known[node_id] = digest([node["class_type"], inputs])
        return known[node_id]

    return sign(node_id), texts


def signature(graph: Graph, maker: str) -> str:
    """Changes with all that decides a maker's takes. Its own α only ranks or steers them.

    It is the same for the canvas's graph as for the queued one, whose numbers the host converts.
    """
    visited: list[dict[str, Any]] = []

    def plain(node_id: str) -> dict[str, Any]:
        kind, given = graph[node_id]["class_type"], graph[node_id]["inputs"]
        inputs: dict[str, Any] = {
            name: int(value) if isinstance(value, float) and value.is_integer() else value
            for name, value in given.items()
            if not (is_link(value) and value[0] not in graph)
            and (kind, name) != ("SCORE_Sampler", "batch_size")
        }
        if kind == "SCORE_AuditionTakes" and isinstance(text := inputs["pick"], str):
            inputs["pick"] = (pick := Pick.parse(text)) and [pick.sound, pick.take]
            if pick or not inputs.get("ear"):  # or thumbs may choose the take
                inputs.pop("ear", None)
        visited.append({"class_type": kind, "inputs": inputs})
        return visited[-1]

    nodes, texts = upstream(plain, maker)
    files = [path for text in texts for path in files_named(text)]
    for node in visited:
        if node["class_type"] == "SCORE_LoadRecordings":
            files += files_chosen(node["inputs"]["path"])
    # Where a take of an earlier search is the source, α chooses it unless it is picked.
    makers = sum(node["class_type"] in _MAKERS_OF_TAKES for node in visited)
    is_chosen_by_alpha = makers > 1 + sum(bool(node["inputs"].get("pick")) for node in visited)
    alphas = [node["inputs"].get("alpha") for node in visited] if is_chosen_by_alpha else []
    return digest([nodes, sorted(map(dated, files)), sorted(map(str, alphas))])


def file_before(graph: Graph, node_id: str, socket: str) -> str | None:
    """The file that the host's Load Audio sends into an input."""
    wire = graph.get(node_id, {}).get("inputs", {}).get(socket)
    source = graph[wire[0]] if is_link(wire) else {}
    name = source["inputs"].get("audio") if source.get("class_type") == "LoadAudio" else None
    return name if isinstance(name, str) else None
