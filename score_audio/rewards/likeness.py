"""Like this: how near a clip is to reference recordings, by CLAP's audio embeddings."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..audio import contour
from ..audio.clip import Clip, check_size
from ..audio.loudness import from_decibels, rejection
from ..audio.reading import read_audio
from ..directions import LIKE, MAX_REFERENCES
from ..errors import ScoreError
from ..runtime.keys import digest, stamp
from ..runtime.store import Store
from .judge import Brief, Judge
from .jury import Jury, Subject

Reference = Clip | Path
_ROOM_DB, _KEPT_AROUND_SECONDS = -35, 0.3


def check_count(references: Sequence[Reference]) -> None:
    if not 0 < len(references) <= MAX_REFERENCES:
        raise ScoreError(f"Give from 1 to {MAX_REFERENCES} references, not {len(references)}.")


class Likeness(Judge):
    """The mean cosine to the references. It needs no pass beyond CLAP's own."""

    title = "the references"
    axes = (LIKE,)
    spreads: Mapping[str, float] = {LIKE: 0.08}

    def __init__(self, clap: Judge, references: Sequence[Reference], store: Store) -> None:
        check_count(references)
        names, subjects = zip(*map(_subject, references, range(len(references))), strict=True)
        store.begin()
        embeddings = []
        for name, verdict in zip(names, Jury([clap], True, store).judge(subjects), strict=True):
            assert verdict  # a reference is read, or raises
            if verdict.rejection:
                raise ScoreError(f"{name} is {verdict.rejection}. Give one with a sound in it.")
            embeddings.append(verdict.embeddings[clap.fingerprint])
        fingerprint = digest([clap.fingerprint, sorted(subject.shelf for subject in subjects)])
        super().__init__(clap.checkpoint, fingerprint, clap.runtime)
        self._clap, self.checksum = clap, clap.checksum
        self._target = torch.from_numpy(np.mean(embeddings, 0, np.float64)).float()

    @property
    def ears(self) -> Judge:
        return self._clap

    def score_windows(self, windows: Sequence[Tensor], prompts: Sequence[str]) -> Tensor:
        return self._clap.score_windows(windows, prompts)

    def interpret(self, impression: Tensor, brief: Brief) -> dict[str, float]:
        return {LIKE: float((impression * self._target).sum())}


def _subject(reference: Reference, index: int) -> tuple[str, Subject]:
    if isinstance(reference, Path):
        name, shelf = f"The reference {reference}", stamp(reference)
    else:
        stem = reference.origin and reference.origin.stem
        name = f"The reference {stem}" if stem else f"Reference {index + 1}"
        check_size(name, len(reference.samples), reference.samples.shape[1], reference.sample_rate)
        shelf = reference.digest()

    def read() -> Clip:
        return _without_room(read_audio(reference) if isinstance(reference, Path) else reference)

    return name, Subject(shelf, "reference", Brief(""), read)


def _without_room(clip: Clip) -> Clip:
    """An untrimmed recording is mostly room tone, which CLAP would take for rain."""
    if rejection(clip):
        return clip
    mono, frames = clip.downmixed(), clip.samples.shape[1]
    is_sounding = contour.contour_of(mono) > from_decibels(_ROOM_DB) ** contour.EXPONENT
    kept = ndimage.maximum_filter1d(is_sounding, 2 * contour.frames(_KEPT_AROUND_SECONDS) + 1)
    edges = (np.arange(len(kept) + 1) * frames) // len(kept)
    is_kept = torch.from_numpy(np.repeat(kept, np.diff(edges)))
    return Clip(mono.samples[:, is_kept], clip.sample_rate)
