"""The take record: what a file says about its take, and enough to render it again."""

from dataclasses import asdict
from typing import Any

from .. import __version__
from ..rewards.composite import loudness_name
from ..takes.ranking import Ranking
from ..takes.take import Scored

FORMAT = "score-audio take"
VERSION = 3  # docs/formats.md says how the earlier ones differ


def describe_search(takes: Ranking) -> dict[str, Any]:
    """What all the takes of one run share. It names files, but never their folders."""
    recipe = search = None
    if takes.search:
        recipe, plan = takes.search.recipe.as_json(), takes.search.plan
        search = {"method": plan.method, "budget": plan.budget, "seed": plan.seed}
        search |= asdict(plan.evolution) if plan.method == "evosearch" else {}
    about = ("label", "checkpoint", "weight", "statistics")
    return {
        "prompt": takes.prompt,
        "recipe": recipe,
        "search": search,
        "loudness": loudness_name(takes.matched),
        "aggregation": "rank" if takes.mix.by_rank else "score",
        "rewards": [{name: getattr(c, name) for name in about} for c in takes.mix.columns],
    }


def take_record(takes: Ranking, take: Scored) -> dict[str, Any]:
    """The writer adds `delivery` and `reached`."""
    return {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"score-audio {__version__}",
        **describe_search(takes),
        "take": str(take.id) if takes.search else None,
        "number": take.number if takes.search else None,
        "faded": bool(takes.search and takes.matched),
        "scores": take.scores,
        "reward": take.reward,
    }
