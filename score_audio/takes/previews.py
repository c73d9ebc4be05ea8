"""Takes as small files to listen to, all at one loudness, in a folder of bounded size."""

import io
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import soundfile
import torch.nn.functional as F

from ..audio.clip import Clip
from ..audio.loudness import matching_gain
from ..runtime.files import write_new
from .ranking import Ranking
from .take import Scored

MAX_BYTES = 256 * 2**20  # beyond the takes on show
WAVEFORM_POINTS = 64
_HIGHEST_RATE = 48_000


@dataclass(frozen=True)
class Preview:
    path: Path
    size: int
    seconds: float
    waveform: list[int]  # peaks from 0 to 99
    loop_rate: int | None  # a loop's sample rate, which a player needs to repeat it exactly


class Previews:
    def __init__(self, folder: Path, max_bytes: int = MAX_BYTES) -> None:
        self.folder, self.max_bytes = folder, max_bytes
        self._made: OrderedDict[str, Preview] = OrderedDict()  # least recently shown first

    def of(self, takes: Ranking) -> Iterator[tuple[Scored, Preview]]:
        for take in takes.usable:
            name = takes.media.version(take) + ".flac"
            if name not in self._made or not self._made[name].path.exists():
                self._made[name] = self._write(name, takes.media.preview(take))
            self._made.move_to_end(name)
            yield take, self._made[name]
        older = list(self._made)[: -len(takes.usable)]
        excess = sum(self._made[name].size for name in older) - self.max_bytes
        for name in older:
            if excess <= 0:
                break
            preview = self._made.pop(name)
            with suppress(OSError):  # gone, or being played on Windows
                preview.path.unlink()
            excess -= preview.size

    def _write(self, name: str, clip: Clip) -> Preview:
        (self.folder / name).unlink(missing_ok=True)
        path = write_new(self.folder, [name], preview_flac(clip))
        peaks = F.adaptive_max_pool1d(clip.samples.abs().amax(0, keepdim=True), WAVEFORM_POINTS)[0]
        waveform = (99 * peaks / peaks.max()).round().int().tolist()
        loop_rate = min(clip.sample_rate, _HIGHEST_RATE) if clip.loops else None
        return Preview(path, path.stat().st_size, clip.seconds, waveform, loop_rate)


def preview_flac(clip: Clip) -> bytes:
    mono = clip.downmixed()
    heard = mono if len(clip.samples) > 2 else clip
    heard = heard.scaled(matching_gain(heard, mono))
    heard = heard.resampled(min(clip.sample_rate, _HIGHEST_RATE))
    buffer = io.BytesIO()
    soundfile.write(buffer, heard.samples.T.numpy(), heard.sample_rate, "PCM_16", format="FLAC")
    return buffer.getvalue()
