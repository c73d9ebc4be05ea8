"""Choose good takes that differ from one another, as for a game's round robin."""

import math
from statistics import fmean

import torch
import torch.nn.functional as F
from torch import Tensor

from ..audio.clip import Clip
from ..audio.loudness import as_output
from ..audio.spectra import mel_filters, power_spectrogram
from ..errors import require_count
from ..rewards.matching import LEAST_MATCH
from ..settings import VARIATIONS
from .ranking import Ranking
from .take import Scored, TakeId

_LEAST_OF_BEST = 0.5  # of the prompt's match, for a take to be of the same sound


def best_by_founder(takes: Ranking) -> list[Scored]:
    leaders: dict[TakeId | str, Scored] = {}
    for take in takes.usable:
        leaders.setdefault(take.founder, take)
    return list(leaders.values())


def variations(takes: Ranking, count: int, chosen: Scored) -> list[Scored]:
    """The chosen take, then of the better founders each time the one least like those before.

    There may be fewer than `count`.
    """
    require_count("Variations", count, VARIATIONS)
    if count == 1:
        return [chosen]
    others = [take for take in best_by_founder(takes) if take.founder != chosen.founder]
    good = [take for take in others if _is_good(take, takes)]
    candidates = [chosen, *good][: math.ceil(1.5 * count)]
    sketches = torch.stack([sketch(takes.media.judged(take)) for take in candidates])
    order = [0]
    while len(order) < min(count, len(candidates)):
        nearest = torch.cdist(sketches, sketches[order]).amin(1)
        nearest[order] = -1
        order.append(int(nearest.argmax()))
    return [candidates[index] for index in order]


def _is_good(take: Scored, takes: Ranking) -> bool:
    if take.weak_match or take.is_cut_off > takes.best.is_cut_off:
        return False
    if not (labels := [takes.mix.labels[index] for index in takes.mix.matchers]):
        return True
    own, best = (fmean(t.scores[label] for label in labels) for t in (take, takes.best))
    return best < LEAST_MATCH or own >= _LEAST_OF_BEST * best


def shortage(takes: Ranking, found: int, count: int) -> str | None:
    """What to say if fewer variations were found than asked for."""
    if found >= count:
        return None
    unrelated = len(best_by_founder(takes))
    why = f"of {unrelated} unrelated takes, the others are cut off or miss the prompt"
    why = why if unrelated > found else "there are no more unrelated takes"
    return f"Only {found} of {count} variations: {why}.{' Raise the takes.' * bool(takes.search)}"


def sketch(clip: Clip) -> Tensor:
    """A coarse mel spectrogram at matched loudness: timbre and timing, but not level."""
    samples = as_output(clip.downmixed(), matched=True).resampled(24_000).samples
    mel = mel_filters(1024, 24_000, 32, (0, 12_000)) @ power_spectrogram(
        samples, 1024, 512, "constant"
    )
    return (F.adaptive_avg_pool1d(mel, 64) + 1e-2).log().flatten()
