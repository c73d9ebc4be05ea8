"""Choose good takes that differ from one another, as for a game's round robin."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..audio.clip import Clip
from ..audio.loudness import as_output
from ..audio.spectra import mel_filters, power_spectrogram
from ..errors import require_count
from ..settings import VARIATIONS
from .ranking import Ranking
from .take import Scored, TakeId


def variations(takes: Ranking, count: int, chosen: Scored) -> list[Scored]:
    """The chosen take, then from the better takes each time the one least like those before."""
    require_count("Variations", count, VARIATIONS)
    if count == 1:
        return [chosen]
    by_reward = sorted(takes.usable, key=lambda take: (take.weak_match, -(take.reward or 0)))
    better = by_reward[: max(2 * count, len(takes.usable) // 2)]
    # An evolution fills the top with one family, so the better families each add their best.
    leaders: dict[TakeId | str, Scored] = {}
    for take in takes.usable:
        leaders.setdefault(take.id.founder if isinstance(take.id, TakeId) else take.id, take)
    families = min(count, math.ceil(len(leaders) / 2))
    better += [take for take in list(leaders.values())[:families] if take not in better]
    candidates = [chosen, *(take for take in better if take != chosen)]
    sketches = torch.stack([sketch(takes.media.judged(take)) for take in candidates])
    order = [0]
    while len(order) < min(count, len(candidates)):
        nearest = torch.cdist(sketches, sketches[order]).amin(1)
        nearest[order] = -1
        order.append(int(nearest.argmax()))
    return [candidates[index] for index in order]


def sketch(clip: Clip) -> Tensor:
    """A coarse mel spectrogram at matched loudness: timbre and timing, but not level."""
    samples = as_output(clip.downmixed(), matched=True).resampled(24_000).samples
    mel = mel_filters(1024, 24_000, 32, (0, 12_000)) @ power_spectrogram(
        samples, 1024, 512, "constant"
    )
    return (F.adaptive_avg_pool1d(mel, 64) + 1e-2).log().flatten()
