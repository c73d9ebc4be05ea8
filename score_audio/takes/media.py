"""Where ranked takes get their audio: from the store, or from the user's own clips and files."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from ..audio.clip import Clip, Spliced
from ..audio.reading import read_audio
from ..diffusion.source import Finish
from ..errors import ScoreError
from ..runtime.database import AUDIO, LATENT, Key
from ..runtime.keys import dated, digest
from ..runtime.store import Store
from .take import Scored, TakeId


def clip_as_bytes(clip: Clip) -> bytes:
    samples = clip.samples.clone(memory_format=torch.contiguous_format)
    return safetensors.torch.save({"samples": samples, "rate": torch.tensor([clip.sample_rate])})


@dataclass(frozen=True)
class StoredTakes:
    """It only reads, so what is exported is the very audio that was judged and heard."""

    store: Store
    shelf: str
    finish: Finish

    def key(self, take: TakeId | str, kind: str) -> Key:
        return Key(self.shelf, str(take), kind)

    def has(self, take: Scored) -> bool:
        audio, latent = (self.store.read(self.key(take.id, kind)) for kind in (AUDIO, LATENT))
        return bool(audio and latent and audio.checksum == take.checksum)

    def _tensors(self, take: TakeId | str, kind: str, checksum: int | None) -> dict[str, Tensor]:
        kept = self.store.read(self.key(take, kind))
        if kept is None or checksum not in (None, kept.checksum):
            self.store.note_loss()
            raise ScoreError(
                f"Take {take} has left the store, which was cleared, damaged or full. Run again to "
                "make it anew. If this recurs, raise SCORE_AUDIO_STORE_GB."
            )
        return safetensors.torch.load(kept.content)

    def clip(self, take: TakeId | str, checksum: int) -> Clip:
        """As generated."""
        tensors = self._tensors(take, AUDIO, checksum)
        return Clip(tensors["samples"], int(tensors["rate"]))

    def latent(self, take: Scored) -> Tensor:
        return self._tensors(take.id, LATENT, None)["clean"]

    def audio(self, take: Scored, matched: bool) -> Clip:
        return self.finish.deliver(self.clip(take.id, take.checksum), matched)

    def spliced(self, take: Scored, matched: bool) -> Spliced:
        return self.finish.spliced(self.clip(take.id, take.checksum), matched)

    def preview(self, take: Scored) -> Clip:
        return self.finish.preview(self.clip(take.id, take.checksum))

    def version(self, take: Scored) -> str:
        """Takes of one version sound the same."""
        return digest([self.shelf, str(take.id), take.checksum])


class OwnFile(NamedTuple):
    path: Path
    version: str  # when it was judged

    @staticmethod
    def of(path: Path) -> "OwnFile":
        return OwnFile(path.absolute(), dated(path))

    def read(self) -> Clip:
        if dated(self.path) != self.version:
            raise ScoreError(f"{self.path} has changed or gone since it was ranked. Rank it again.")
        return read_audio(self.path)


@dataclass(frozen=True)
class OwnAudio:
    """Files are read when they are needed, so a library need not fit in memory."""

    clips: Mapping[str, Clip | OwnFile]

    def name(self, take: Scored) -> str:
        clip = self.clips[str(take.id)]
        if isinstance(clip, OwnFile):
            return clip.path.stem
        return (clip.origin and clip.origin.stem) or ""

    def preview(self, take: Scored) -> Clip:
        clip = self.clips[str(take.id)]
        return (clip.read() if isinstance(clip, OwnFile) else clip).as_own()

    def audio(self, take: Scored, matched: bool) -> Clip:
        return self.preview(take)

    def spliced(self, take: Scored, matched: bool) -> Spliced:
        return Spliced(self.preview(take))

    def version(self, take: Scored) -> str:
        clip = self.clips[str(take.id)]
        return digest([str(clip.path), clip.version] if isinstance(clip, OwnFile) else take.id)
