"""Level variations as a set, so that none stands out in a round robin."""

from collections.abc import Sequence
from dataclasses import replace

from ..audio.clip import Clip
from ..settings import Delivery
from ..takes.ranking import Ranking
from ..takes.take import Scored
from .mastering import master, reachable
from .writer import delivery_for


def as_a_set(takes: Ranking, chosen: Sequence[Scored], delivery: Delivery) -> Delivery:
    """Held to the loudness that all of them can reach. Unasked, a user's audio keeps its own."""
    levels = []
    for take in chosen if len(chosen) > 1 else ():
        audio = takes.media.spliced(take, takes.matched)
        fitted = delivery_for(takes, audio.clip, delivery)
        if not fitted.has_target and (audio.clip.origin or not takes.matched):
            return delivery
        levels.append(reachable(audio, fitted))
        delivery = replace(fitted, encoding=delivery.encoding, sample_rate=delivery.sample_rate)
    return replace(delivery, set_level=round(min(levels), 2)) if levels else delivery


def levelled_clips(takes: Ranking, chosen: Sequence[Scored]) -> list[Clip]:
    """As a set at their own rate, or none if they are to stay as they are."""
    delivery = as_a_set(takes, chosen, Delivery(sample_rate=None))
    spliced = (takes.media.spliced(take, takes.matched) for take in chosen)
    return [master(each, delivery).audio.whole() for each in spliced] if delivery.has_target else []
