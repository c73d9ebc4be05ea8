"""Choosing among ranked takes: the listener's pick, and variations that differ."""

import hashlib
import json
import math
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .audio import Clip
from .errors import MALFORMED, ScoreError, require_count
from .loudness import as_output
from .settings import VARIATIONS, Plan
from .spectra import mel_filters, power_spectrogram
from .takes import Take, TakeId, Takes

VERSION = 1
TAKE_PREFIX = "take "  # of an edit's source that is no file


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def sound_key(prompt: str, recipe: dict[str, Any] | None, plan: Plan | None) -> str:
    """Changes with whatever would make a take's name stand for another sound."""
    # Precision is left out: it changes a take only by rounding, and "auto" varies by machine.
    recipe = {k: v for k, v in (recipe or {}).items() if k not in ("model", "precision")}
    numbers = {k: float(v) for k, v in recipe.items() if isinstance(v, int)}  # JSON drops ".0"
    return digest([prompt, recipe | numbers, plan and plan.seed])


def key_of(takes: Takes) -> str:
    return sound_key(takes.prompt, takes.recipe, takes.plan)


def source_name(takes: Takes, take: Take) -> str | None:
    """For an edit of a generated take, which is rebuilt only to within rounding."""
    identity = [key_of(takes), str(take.id), takes.matched]
    return TAKE_PREFIX + digest(identity) if takes.recipe else None


@dataclass(frozen=True)
class Pick:
    take: str
    sound: str
    search: str | None = None  # the settings that it was found under, apart from α

    @staticmethod
    def parse(text: str) -> "Pick | None":
        if not text.strip():
            return None
        try:
            saved = json.loads(text)
            if saved["version"] > VERSION:
                raise ScoreError("This pick was saved by a newer release of SCORE. Update it.")
            return Pick(str(saved["take"]), str(saved["sound"]), saved.get("search"))
        except MALFORMED:
            raise ScoreError("The saved pick is damaged. Clear it and pick again.") from None


def with_pick(takes: Takes, pick: Pick | None) -> Takes:
    """The takes with `picked` set, unless the pick belongs to another sound or cannot be used."""
    if pick is None or pick.sound != key_of(takes):
        return takes
    if takes.including and all(str(take.id) != pick.take for take in takes.ranked):
        takes = takes.including(TakeId.parse(pick.take))
    return replace(takes, picked=next((t for t in takes.usable if str(t.id) == pick.take), None))


def with_variations(takes: Takes, count: int) -> Takes:
    """The chosen take, then from the better takes each time the one least like those before."""
    require_count("Variations", count, VARIATIONS)
    if count == 1:
        return replace(takes, variations=(takes.chosen,))
    better = takes.usable[: max(2 * count, len(takes.usable) // 2)]
    # An evolution fills the top with one family, so the better families each add their best.
    leaders: dict[TakeId | str, Take] = {}
    for take in takes.usable:
        leaders.setdefault(take.id.founder if isinstance(take.id, TakeId) else take.id, take)
    families = min(count, math.ceil(len(leaders) / 2))
    better += [take for take in list(leaders.values())[:families] if take not in better]
    candidates = [takes.chosen, *(take for take in better if take != takes.chosen)]
    sketches = torch.stack([sketch(takes.preview(take)) for take in candidates])
    order = [0]
    while len(order) < min(count, len(candidates)):
        nearest = torch.cdist(sketches, sketches[order]).amin(1)
        nearest[order] = -1
        order.append(int(nearest.argmax()))
    return replace(takes, variations=tuple(candidates[index] for index in order))


def sketch(clip: Clip) -> Tensor:
    """A coarse mel spectrogram at matched loudness: timbre and timing, but not level."""
    samples = as_output(clip.downmixed(), matched=True).resampled(24_000).samples
    mel = mel_filters(1024, 24_000, 32, (0, 12_000)) @ power_spectrogram(
        samples, 1024, 512, "constant"
    )
    return (F.adaptive_avg_pool1d(mel, 64) + 1e-2).log().flatten()
