"""Replace, extend and loop: takes that fill a hole in a recording and leave the rest alone."""

from collections.abc import Callable
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ..audio import Clip
from ..diffusion import Inpainter, Source, State, StepNoise
from ..loudness import rejection
from .blend import Air, Image, crossfade, levelling, tapered
from .regions import Region

MODEL_PEAK = 0.9  # EzAudio was trained on peak-normalised audio
LONGEST_LOOPED_PREVIEW = 30  # seconds
_FULL_SCALE = 0.99


class Patched(Source):
    """A take is the region's window, at the recording's rate, level and channels."""

    def __init__(self, source: Inpainter, recording: Clip, region: Region) -> None:
        self.recording, self.region, self.sample_rate = recording, region, recording.sample_rate
        self.window = Clip(recording.samples[:, self._source_positions()], self.sample_rate)
        # From here on, positions count from the start of the window.
        start, stop = (end - region.window.start for end in (region.hole.start, region.hole.stop))
        self.hole = slice(start, stop)
        self.changed = slice(
            max(0, start - region.fade), min(stop + region.fade, len(region.window))
        )
        surroundings = self._surroundings(self.window)
        self.has_surroundings = not rejection(surroundings)
        typical = surroundings if self.has_surroundings else _loudest_second(recording)
        self.image = Image(typical)
        typical = self.image.narrowed(typical)
        self.air, self.gain = Air(typical, source.sample_rate), MODEL_PEAK / typical.peak
        self.ceiling = max(_FULL_SCALE, recording.peak)

        heard = self.image.narrowed(self.window).scaled(self.gain).resampled(source.sample_rate)
        self.heard_level = self._level(self._fitted(heard))
        heard = replace(heard, samples=heard.samples.clamp(-1, 1))  # a bang in the hole may be over
        span = (end / self.sample_rate for end in (self.changed.start, self.changed.stop))
        self.inner = inner = source.around(heard, *span)
        self.prompt, self.shape, self.signal = inner.prompt, inner.shape, inner.signal
        self.calls_per_step = inner.calls_per_step
        self.advance_bytes, self.decode_bytes = inner.advance_bytes, inner.decode_bytes

    def _source_positions(self) -> Tensor:
        """Past its end the recording is mirrored, since silence there would read as a fade-out."""
        length = self.recording.samples.shape[-1]
        positions = torch.arange(self.region.window.start, self.region.window.stop)
        if self.region.loops:
            return positions % length
        return torch.minimum(positions, 2 * length - 1 - positions).clamp(min=0)

    def _surroundings(self, window: Clip) -> Clip:
        parts = window.samples[:, : self.changed.start], window.samples[:, self.changed.stop :]
        return Clip(
            torch.cat([tapered(part, self.sample_rate) for part in parts], 1), self.sample_rate
        )

    def _fitted(self, generated: Clip) -> Clip:
        samples = generated.resampled(self.sample_rate).samples
        return Clip(samples[:, : len(self.region.window)], self.sample_rate)

    def _level(self, mono: Clip) -> Tensor:
        return self._surroundings(mono).samples.norm()

    def advance(
        self, x: Tensor, steps: range, noise: StepNoise, after_step: Callable[[], None]
    ) -> State:
        return self.inner.advance(x, steps, noise, after_step)

    def decode(self, clean: Tensor) -> Tensor:
        rows = self.inner.decode(clean)
        return torch.stack([self._blended(Clip(row, self.inner.sample_rate)) for row in rows])

    def _blended(self, generated: Clip) -> Tensor:
        generated = self._fitted(generated)
        gain = 1 / self.gain
        if self.has_surroundings:  # what the codec did to their level, it did to the patch's
            gain *= float((self.heard_level / self._level(generated)).clamp(0.5, 2))
        new = self.image.widened(self.air.added_to(generated.scaled(gain)))
        old, blended = self.window.samples, self.window.samples.clone()
        fade_in = slice(self.changed.start, self.hole.start)
        fade_out = slice(self.hole.stop, self.changed.stop)
        if self.region.loops:
            new *= levelling(old, new, fade_in, fade_out)
        new *= (self.ceiling / new[:, self.changed].abs().max()).clamp(max=1)
        blended[:, self.hole] = new[:, self.hole]
        for fade, ends in ((fade_in, (0, 1)), (fade_out, (1, 0))):
            share = torch.linspace(*ends, fade.stop - fade.start)
            mixed = crossfade(old[:, fade], new[:, fade], share)
            blended[:, fade] = mixed.clamp(-self.ceiling, self.ceiling)
        return blended

    def deliver(self, take: Clip, matched: bool) -> Clip:
        region, samples = self.region, self.recording.samples
        whole = F.pad(samples, (0, region.length - samples.shape[-1]))
        positions = torch.arange(self.changed.start, self.changed.stop) + region.window.start
        whole[:, positions] = take.samples[:, self.changed].nan_to_num(0, 0, 0)
        return Clip(whole, self.sample_rate, loops=region.loops, keeps_level=True)

    def preview(self, take: Clip) -> Clip:
        looped = self.region.loops and self.recording.seconds <= LONGEST_LOOPED_PREVIEW
        return self.deliver(take, matched=False) if looped else take


def _loudest_second(recording: Clip) -> Clip:
    peak, half = int(recording.mono().samples.abs().argmax()), recording.sample_rate // 2
    return replace(recording, samples=recording.samples[:, max(0, peak - half) : peak + half])
