"""Not that: whether CLAP hears an unwanted sound at any moment of a clip."""

import math
import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from ..directions import AVOID
from ..errors import ScoreError
from ..runtime.keys import digest
from ..settings import check_avoid
from . import clap_features
from .clap import Clap
from .judge import Brief, Judge
from .prompts import require_english

_TOGETHER = ("{0} and {1}", "{1} and {0}", "{0} with {1} in the background")
_PROMPT_TOKENS, _SOUND_TOKENS = 40, 28  # so that the two fit into what CLAP reads
_MOST_SOUNDS = 64


class Intrusion(Judge):
    """Minus the strongest trace of each sound in the text, so that cleaner is higher.

    A trace is how far a moment leans from "rain" towards "rain and a baby". Against "a baby"
    alone, one rain differs from another by more than a faint baby changes it.
    """

    title = "CLAP, for what to avoid"
    axes = (AVOID,)
    sample_rate, window_bytes = Clap.sample_rate, Clap.window_bytes
    spreads: Mapping[str, float] = {AVOID: 0.05}
    reads_prompts, finds_faults = False, True

    def __init__(self, clap: Clap, text: str = "") -> None:
        """With no text, it listens for what each sound was told to avoid."""
        self._clap, self._text = clap, check_avoid(text)
        require_english(self._text)
        _sounds_in(self._text)
        super().__init__(
            clap.checkpoint, digest([clap.fingerprint, AVOID, self._text]), clap.runtime
        )
        self.checksum = clap.checksum
        self._leanings: dict[tuple[str, str], Tensor] = {}

    @property
    def hearing(self) -> str:
        return f"{self._clap.fingerprint} moments"  # the same for every text

    def split(self, samples: Tensor) -> Sequence[Tensor]:
        """Evenly, since a scrap at the end would be repeated into a buzz."""
        return samples.tensor_split(math.ceil(len(samples) / clap_features.WINDOW))

    def score_windows(self, windows: Sequence[Tensor], prompts: Sequence[str]) -> Tensor:
        size, placed = clap_features.WINDOW, self._clap.network
        filled = torch.stack([w.repeat(math.ceil(size / len(w)))[:size] for w in windows])
        return placed.load(len(windows) * self.window_bytes).embed_moments(filled.to(placed.device))

    def impression(self, rows: Tensor, lengths: Sequence[int]) -> Tensor:
        return rows.flatten(0, 1).half()

    def interpret(self, impression: Tensor, brief: Brief) -> dict[str, float]:
        if not (sounds := _sounds_in(self._text or brief.avoid)):
            return {AVOID: 0.0}
        leanings = torch.stack([self._leaning(brief.prompt, sound) for sound in sounds], 1)
        return {AVOID: -float((impression.float() @ leanings).amax(0).sum())}

    def _leaning(self, prompt: str, sound: str) -> Tensor:
        if (prompt, sound) not in self._leanings:
            embed, cut = self._clap.embed_text, self._clap.shortened
            pair = cut(prompt.rstrip(".!"), _PROMPT_TOKENS), cut(sound, _SOUND_TOKENS)
            together = torch.stack([embed(form.format(*pair)) for form in _TOGETHER])
            self._leanings[prompt, sound] = together.mean(0) - embed(pair[0])
        return self._leanings[prompt, sound]


def _sounds_in(text: str) -> list[str]:
    sounds = list(dict.fromkeys(filter(None, (s.strip(" .") for s in re.split("[,;]", text)))))
    if len(sounds) > _MOST_SOUNDS:
        raise ScoreError(f"Name at most {_MOST_SOUNDS} sounds to avoid, not {len(sounds)}.")
    return sounds
