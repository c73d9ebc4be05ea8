"""Audio in memory."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import scipy.signal
import soxr
import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import ScoreError
from ..settings import MAX_SECONDS
from .origin import Origin, speakers_of

MAX_SAMPLES = 2**28  # over all channels: 1 GiB
SAMPLE_RATES = (4000, 768_000)
_BLOCK_FRAMES = 2**18  # so that work on a long recording never copies all of it


@dataclass(frozen=True, eq=False)
class Clip:
    samples: Tensor  # (channels, frames), fp32, on the CPU
    sample_rate: int
    loops: bool = False  # its end runs on into its start
    keeps_level: bool = False  # it is mostly the user's own samples
    origin: Origin | None = None  # of the user's own audio, or of an edit of it
    is_cut_off: bool = False  # a one-shot that lacks its start or its end

    @property
    def seconds(self) -> float:
        return self.samples.shape[-1] / self.sample_rate

    @property
    def peak(self) -> float:
        if not self.samples.numel():
            return 0.0
        return float(torch.maximum(self.samples.amax(), -self.samples.amin()))

    @property
    def repeats(self) -> bool:
        """It loops, or its file's loop points say so."""
        spans = self.origin.loop_spans if self.origin else []
        return self.loops or (0, self.samples.shape[1] - 1) in spans

    @property
    def speakers(self) -> list[str]:
        return speakers_of(len(self.samples), self.origin)

    def waveform(self, points: int = 64) -> tuple[int, ...]:
        """Peaks from 0 to 99, to draw."""
        lowest, highest = self.samples.aminmax(dim=0)
        peaks = F.adaptive_max_pool1d(torch.maximum(highest, -lowest)[None], points)
        return tuple((99 * peaks[0] / peaks.max()).round().int().tolist())

    def digest(self) -> str:
        digest = hashlib.sha256(f"{self.sample_rate} {len(self.samples)}".encode())
        for channel in self.samples:
            for block in channel.split(_BLOCK_FRAMES):
                digest.update(block.contiguous().numpy().data)
        return digest.hexdigest()[:16]

    def identity(self) -> str:
        """The same for one recording on every machine."""
        return (self.origin and self.origin.checksum) or self.digest()

    def as_own(self) -> "Clip":
        """As the user's own audio. If its file is unknown, its depth is told from its samples."""

        def fits(bits: int) -> bool:
            scaled = (block * 2 ** (bits - 1) for block in self.samples.split(_BLOCK_FRAMES, 1))
            return self.peak <= 1 and all(block.equal(block.round()) for block in scaled)

        depths = (str(bits) for bits in (16, 24) if fits(bits))
        origin = self.origin or Origin("wav" + next(depths, "32f"), self.sample_rate)
        return replace(self, keeps_level=True, origin=origin)

    def mono(self) -> "Clip":
        return replace(self, samples=self.samples.mean(0, keepdim=True))

    def downmixed(self) -> "Clip":
        """In mono, with any channel that would cancel the strongest one inverted first."""
        if len(self.samples) == 1:
            return self
        strongest = int(self.samples.var(1, correction=0).argmax())
        agreement = self.samples @ (self.samples[strongest] - self.samples[strongest].mean())
        weights = torch.where(agreement < 0, -1.0, 1.0) / len(self.samples)
        return replace(self, samples=(weights @ self.samples)[None])

    def scaled(self, gain: float) -> "Clip":
        return self if gain == 1 else replace(self, samples=self.samples * gain)

    def resampled(self, rate: int, frames: int | None = None) -> "Clip":
        """The same result as librosa's default, except that a loop stays seamless."""
        own = self.samples.shape[-1]
        if rate == self.sample_rate and frames in (None, own):
            return self
        frames = frames or math.ceil(own * rate / self.sample_rate)
        if self.loops:
            samples = torch.from_numpy(scipy.signal.resample(self.samples.numpy(), frames, axis=1))
        else:
            interleaved = soxr.resample(self.samples.T.numpy(), self.sample_rate, rate)
            samples = F.pad(torch.from_numpy(interleaved).T, (0, frames - len(interleaved)))
        return Clip(samples, rate, self.loops, origin=self.origin)


@dataclass(frozen=True)
class Spliced:
    """A clip with new samples in some places, which can be written out without being copied."""

    clip: Clip
    rows: tuple[int, ...] = ()  # the channels that change
    pieces: tuple[tuple[int, Tensor], ...] = ()  # where each starts; it may run past the clip's end

    @property
    def frames(self) -> int:
        return max([self.clip.samples.shape[1], *(at + new.shape[1] for at, new in self.pieces)])

    @property
    def peak(self) -> float:
        return max(Clip(block, 1).peak for block in self.blocks())

    def blocks(self, size: int = _BLOCK_FRAMES) -> Iterator[Tensor]:
        frames = self.frames
        for start in range(0, frames, size):
            old = self.clip.samples[:, start : start + size]
            block = old.new_zeros(len(old), min(size, frames - start))
            block[:, : old.shape[1]] = old
            for at, new in self.pieces:
                part, first = new[:, max(0, start - at) : max(0, start + size - at)], at - start
                block[list(self.rows), max(0, first) : max(0, first) + part.shape[1]] = part
            yield block

    def whole(self) -> Clip:
        if not self.pieces:
            return self.clip
        return replace(self.clip, samples=next(self.blocks(self.frames)))


def check_size(name: object, channels: int, frames: int, sample_rate: int) -> None:
    low, high = SAMPLE_RATES
    if not low <= sample_rate <= high:
        raise ScoreError(f"{name} is at {sample_rate} Hz. Convert it to {low} to {high} Hz.")
    if frames > MAX_SECONDS * sample_rate or channels * frames > MAX_SAMPLES:
        raise ScoreError(
            f"{name} is too long: the limits are {MAX_SECONDS} s and {MAX_SAMPLES} samples over "
            "all channels. Cut it into shorter clips."
        )
