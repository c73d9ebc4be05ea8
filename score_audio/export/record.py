"""The take record: what a file says about its take, and enough to render it again."""

from dataclasses import asdict
from typing import Any

from .. import __version__
from ..composite import Statistics, Term, loudness_name
from ..takes import Take, Takes

FORMAT = "score-audio take"
VERSION = 3  # docs/formats.md says how the earlier ones differ


def describe_search(takes: Takes) -> dict[str, Any]:
    """What all the takes of one run share. It names files, but never their folders."""
    plan, search = takes.plan, None
    if plan is not None:
        search = {"method": plan.method, "budget": plan.budget, "seed": plan.seed}
        search |= asdict(plan.evolution) if plan.method == "evosearch" else {}
    labelled = zip(takes.reward.labels, takes.reward.terms, strict=True)
    return {
        "prompt": takes.prompt,
        "recipe": takes.recipe,
        "search": search,
        "loudness": loudness_name(takes.matched),
        "aggregation": "rank" if takes.reward.by_rank else "score",
        "rewards": [{"label": label, **_describe_term(term)} for label, term in labelled],
    }


def _describe_term(term: Term) -> dict[str, Any]:
    given = term.statistics
    statistics = {"mean": given.mean, "std": given.std} if isinstance(given, Statistics) else given
    return {"checkpoint": term.judge.checkpoint, "weight": term.weight, "statistics": statistics}


def take_record(takes: Takes, take: Take) -> dict[str, Any]:
    """The writer adds `delivery`."""
    return {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"score-audio {__version__}",
        **describe_search(takes),
        "take": str(take.id) if takes.recipe else None,
        "scores": take.scores,
        "reward": take.reward if takes.whole else None,  # it is relative to the other takes
    }
