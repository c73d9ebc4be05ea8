"""Where ranked takes get their audio: from the store, or from the user's own clips and files."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from ..audio.clip import Clip, Spliced
from ..audio.origin import Origin
from ..audio.reading import read_audio
from ..diffusion.source import Finish
from ..errors import ScoreError
from ..runtime.entries import AUDIO, LATENT, Key
from ..runtime.keys import dated, digest
from ..runtime.store import Store
from ..settings import Delivery
from .take import Scored, TakeId

NO_SOURCE = "The store does not have the audio that these takes came from. Run their search again."
_CONTAINERS = {".flac": "flac"} | dict.fromkeys((".aif", ".aiff", ".aifc"), "aiff")


def clip_as_bytes(clip: Clip) -> bytes:
    samples = clip.samples.clone(memory_format=torch.contiguous_format)
    return safetensors.torch.save({"samples": samples, "rate": torch.tensor([clip.sample_rate])})


def clip_of(content: bytes) -> Clip:
    tensors = safetensors.torch.load(content)
    return Clip(tensors["samples"], int(tensors["rate"]))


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

    def _read(self, take: TakeId | str, kind: str, checksum: int | None) -> bytes:
        kept = self.store.read(self.key(take, kind))
        if kept is None or checksum not in (None, kept.checksum):
            if kept is None:  # if it is damaged, so that its search is recalled without it
                self.store.remove(self.key(take, kind))
            self.store.note_loss()
            raise ScoreError(
                "A take has left the store, which was cleared, damaged or full. Run again to "
                "make it anew. If this recurs, raise SCORE_AUDIO_STORE_GB."
            )
        return kept.content

    def clip(self, take: TakeId | str, checksum: int) -> Clip:
        """As generated."""
        return clip_of(self._read(take, AUDIO, checksum))

    def judged(self, take: Scored) -> Clip:
        return self.finish.judged(self.clip(take.id, take.checksum))

    def latent(self, take: Scored) -> Tensor:
        return safetensors.torch.load(self._read(take.id, LATENT, None))["clean"]

    def audio(self, take: Scored, matched: bool) -> Clip:
        return self.finish.deliver(self.clip(take.id, take.checksum), matched)

    def spliced(self, take: Scored, matched: bool) -> Spliced:
        return self.finish.spliced(self.clip(take.id, take.checksum), matched)

    def preview(self, take: Scored) -> Clip:
        return self.finish.preview(self.clip(take.id, take.checksum))

    @property
    def _origin(self) -> Origin | None:
        source = getattr(self.finish, "recording", None)
        return source.origin if source else None

    def stem(self, take: Scored) -> str | None:
        """The name of the user's file, which an edit is exported under."""
        return self._origin.stem if self._origin else None

    def container(self, take: Scored) -> str:
        """That it is exported in, unless another is asked for."""
        loops = self.finish.marks and self.finish.marks.loop_rate
        return Delivery(self._origin.encoding).container if self._origin and not loops else "wav"

    def version(self, take: Scored) -> str:
        """Takes of one version sound the same."""
        return digest([self.shelf, str(take.id), take.checksum])


@dataclass(frozen=True)
class KeptClip:
    """A copy in the store of audio that came by wire, or that was edited."""

    store: Store
    key: Key
    origin: Origin | None
    loops: bool
    keeps_level: bool

    @property
    def is_there(self) -> bool:
        return self.store.has(self.key)

    def read(self) -> Clip:
        if (kept := self.store.read(self.key)) is None:
            raise ScoreError(NO_SOURCE)
        clip = clip_of(kept.content)
        return Clip(clip.samples, clip.sample_rate, self.loops, self.keeps_level, self.origin)


@dataclass(frozen=True)
class OwnFile:
    path: Path
    version: str  # when it was judged

    @property
    def is_there(self) -> bool:
        return dated(self.path) == self.version

    def read(self) -> Clip:
        if not self.is_there:
            raise ScoreError(f"{self.path} has changed or gone since it was ranked. Rank it again.")
        return read_audio(self.path)


@dataclass(frozen=True)
class OwnAudio:
    """Files are read when they are needed, so a library need not fit in memory."""

    clips: Mapping[str, Clip | OwnFile | KeptClip]
    names: Mapping[str, str]  # to show

    def has(self, take: Scored) -> bool:
        return isinstance(clip := self.clips[str(take.id)], Clip) or clip.is_there

    def judged(self, take: Scored) -> Clip:
        clip = self.clips[str(take.id)]
        return (clip if isinstance(clip, Clip) else clip.read()).as_own()

    def preview(self, take: Scored) -> Clip:
        return self.judged(take)

    def audio(self, take: Scored, matched: bool) -> Clip:
        return self.judged(take)

    def spliced(self, take: Scored, matched: bool) -> Spliced:
        return Spliced(self.judged(take))

    def container(self, take: Scored) -> str:
        """Of a file by its name alone, since a library is too large to open for this."""
        clip = self.clips[str(take.id)]
        if isinstance(clip, OwnFile):
            return _CONTAINERS.get(clip.path.suffix.lower(), "wav")
        return Delivery(clip.origin.encoding).container if clip.origin else "wav"

    def stem(self, take: Scored) -> str:
        return self.names[str(take.id)]

    def version(self, take: Scored) -> str:
        clip = self.clips[str(take.id)]
        return digest([take.id, clip.version if isinstance(clip, OwnFile) else None])
