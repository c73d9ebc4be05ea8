"""Audio in memory, and reading it from files."""

import hashlib
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import scipy.signal
import soundfile
import soxr
import torch
from torch import Tensor

from .errors import ScoreError
from .settings import MAX_SECONDS

_SUFFIX = re.compile(r"\.(wave?|bwf|aif[fc]?|flac|og[ga]|opus|mp3)", re.IGNORECASE)
MAX_SAMPLES = 2**28  # over all channels: 1 GiB
SAMPLE_RATES = (4000, 768_000)


@dataclass(frozen=True, eq=False)
class Clip:
    samples: Tensor  # (channels, frames), fp32, on the CPU
    sample_rate: int
    loops: bool = False  # its end runs on into its start
    keeps_level: bool = False  # it is mostly the user's own samples

    @property
    def seconds(self) -> float:
        return self.samples.shape[-1] / self.sample_rate

    @property
    def peak(self) -> float:
        return float(self.samples.abs().max()) if self.samples.numel() else 0.0

    def digest(self) -> str:
        digest = hashlib.sha256(f"{self.sample_rate} {len(self.samples)}".encode())
        digest.update(self.samples.contiguous().numpy().data)
        return digest.hexdigest()[:16]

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

    def resampled(self, rate: int) -> "Clip":
        """The same result as librosa's default, except that a loop stays seamless."""
        if rate == self.sample_rate:
            return self
        frames = math.ceil(self.samples.shape[-1] * rate / self.sample_rate)
        if self.loops:
            periodic = scipy.signal.resample(self.samples.numpy(), frames, axis=1)
            return Clip(torch.from_numpy(periodic), rate, loops=True)
        samples = torch.from_numpy(soxr.resample(self.samples.T.numpy(), self.sample_rate, rate)).T
        return Clip(torch.nn.functional.pad(samples, (0, frames - samples.shape[-1])), rate)


def check_size(name: object, channels: int, frames: int, sample_rate: int) -> None:
    low, high = SAMPLE_RATES
    if not low <= sample_rate <= high:
        raise ScoreError(f"{name} is at {sample_rate} Hz. Convert it to {low} to {high} Hz.")
    if frames > MAX_SECONDS * sample_rate or channels * frames > MAX_SAMPLES:
        raise ScoreError(
            f"{name} is too long: the limits are {MAX_SECONDS} s and {MAX_SAMPLES} samples over "
            "all channels. Cut it into shorter clips."
        )


@contextmanager
def open_audio(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        with path.open("rb") as raw, soundfile.SoundFile(raw.fileno(), closefd=False) as file:
            check_size(path, file.channels, file.frames, file.samplerate)
            yield file
    except soundfile.LibsndfileError as error:
        raise ScoreError(
            f"{path} cannot be read as audio ({error.error_string.rstrip('.')}). "
            "Use WAV, AIFF, FLAC, Ogg or MP3."
        ) from None
    except OSError as error:
        raise ScoreError(f"{path} cannot be read: {error.strerror}.") from None


def read_audio(path: Path) -> Clip:
    with open_audio(path) as file:
        samples = file.read(dtype="float32", always_2d=True)
        return Clip(torch.from_numpy(samples).T, file.samplerate)


def files_in(folder: Path) -> list[Path]:
    """Every file below `folder` in a fixed order, without hidden ones such as macOS's `._`."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(folder).parts)
    )


def is_audio(path: Path) -> bool:
    return bool(_SUFFIX.fullmatch(path.suffix))
