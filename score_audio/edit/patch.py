"""Replace, extend and loop: takes that fill a hole in a recording and leave the rest alone."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ..audio import Clip
from ..diffusion import Inpainter, Source, State, StepNoise
from ..loudness import SILENCE_DBFS, from_decibels, rejection
from .blend import Air, Image, crossfade, levelling, tapered
from .regions import Region

MODEL_PEAK = 0.9  # EzAudio was trained on peak-normalised audio
LONGEST_LOOPED_PREVIEW = 30  # seconds
_FULL_SCALE = 0.99
_CLICK_SECONDS, _CLICK_RATIO = 0.002, 10
_ROOM_TONE = 0.01  # of the peak of a sound that stands alone in it


class Patched(Source):
    """A take is the region's window, at the recording's rate, level and channels."""

    def __init__(self, source: Inpainter, recording: Clip, region: Region) -> None:
        self.recording, self.region, self.sample_rate = recording, region, recording.sample_rate
        # A loop's window wraps around. An extension's runs into its hole, where nothing is used.
        positions = torch.arange(region.window.start, region.window.stop)
        self.window = recording.samples[:, positions % recording.samples.shape[-1]]
        # From here on, positions count from the start of the window.
        start, stop = (end - region.window.start for end in (region.hole.start, region.hole.stop))
        self.hole = slice(start, stop)
        self.changed = slice(max(0, start - region.fade), min(stop + region.fade, len(positions)))
        self.offset = recording.samples.mean(1, keepdim=True)  # DC is no part of the sound
        self.ceiling = max(_FULL_SCALE, recording.peak)

        reference = self._reference()
        peak = _peak_without_clicks(reference)
        self.gain = MODEL_PEAK / peak
        reference = Clip(reference.samples.clamp(-peak, peak), self.sample_rate)
        self.image = Image(reference)
        self.air = Air(self.image.narrowed(reference), source.sample_rate)
        context = _mirrored_into(self.hole, self.window - self.offset).clamp(-peak, peak)
        heard = Clip(context, self.sample_rate)
        span = (end / self.sample_rate for end in (self.changed.start, self.changed.stop))
        self.inner = inner = source.around(self.image.narrowed(heard).scaled(self.gain), *span)
        self.prompt, self.shape, self.signal = inner.prompt, inner.shape, inner.signal
        self.recipe, self.calls_per_step = source.recipe, inner.calls_per_step
        self.advance_bytes, self.decode_bytes = inner.advance_bytes, inner.decode_bytes

    def _reference(self) -> Clip:
        """The audio whose level, image and colour the patch takes on: as a rule, its neighbours."""

        def joined(*parts: slice) -> Clip:
            pieces = [tapered(self.window[:, p] - self.offset, self.sample_rate) for p in parts]
            return Clip(torch.cat(pieces, 1), self.sample_rate)

        around = joined(slice(self.changed.start), slice(self.changed.stop, None))
        whole = joined(slice(self.recording.samples.shape[-1] - self.region.window.start))
        alone = _peak_without_clicks(around) < _ROOM_TONE * _peak_without_clicks(whole)
        candidates = [whole] if alone or self.region.old_level else [around, whole]
        audible = (clip for clip in candidates if not rejection(clip))
        return next(audible, None) or _loudest_second(self.recording, self.offset)

    def advance(
        self, x: Tensor, steps: range, noise: StepNoise, after_step: Callable[[], None]
    ) -> State:
        return self.inner.advance(x, steps, noise, after_step)

    def decode(self, clean: Tensor) -> Tensor:
        rows = self.inner.decode(clean)
        return torch.stack([self._blended(Clip(row, self.inner.sample_rate)) for row in rows])

    def _blended(self, generated: Clip) -> Tensor:
        generated = generated.resampled(self.sample_rate).scaled(1 / self.gain)
        old = self.window - self.offset
        new = self.image.widened(self.air.added_to(generated))[:, : old.shape[-1]]
        fade_in = slice(self.changed.start, self.hole.start)
        fade_out = slice(self.hole.stop, self.changed.stop)
        if self.region.loops:
            new *= levelling(old, new, fade_in, fade_out)
        new *= (self.ceiling / new[:, self.changed].abs().max()).clamp(max=1)
        for fade, ends in ((fade_in, (0, 1)), (fade_out, (1, 0))):
            share = torch.linspace(*ends, fade.stop - fade.start)
            new[:, fade] = crossfade(old[:, fade], new[:, fade], share)
        blended = self.window.clone()
        patch = new[:, self.changed] + self.offset
        blended[:, self.changed] = patch.clamp(-self.ceiling, self.ceiling)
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


def _peak_without_clicks(clip: Clip) -> float:
    sizes = clip.samples.norm(dim=0)
    if not len(sizes):
        return 0.0
    loudest = sizes.topk(min(len(sizes), round(_CLICK_SECONDS * clip.sample_rate))).values
    peak, lasting = float(loudest[0]), float(loudest[-1])
    is_click = peak > _CLICK_RATIO * lasting and lasting > from_decibels(SILENCE_DBFS)
    return lasting if is_click else peak


def _loudest_second(recording: Clip, offset: Tensor) -> Clip:
    centred = recording.samples - offset
    peak, half = int(centred.abs_().amax(0).argmax()), recording.sample_rate // 2
    around = recording.samples[:, max(0, peak - half) : peak + half]
    return Clip(around - offset, recording.sample_rate)


def _mirrored_into(hole: slice, samples: Tensor) -> Tensor:
    """The encoder hears into the hole. A flaw there would leak out, and silence read as a fade."""
    positions = torch.arange(samples.shape[-1])
    inside = positions[hole]
    from_before = (2 * inside < hole.start + hole.stop) | (hole.stop == len(positions))
    positions[hole] = 2 * torch.where(from_before, hole.start, hole.stop) - 1 - inside
    return samples[:, positions.clamp(0, len(positions) - 1)]
