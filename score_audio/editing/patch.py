"""Replace, extend and loop: takes that fill a hole in a recording and leave the rest alone."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..audio.clip import Clip, Spliced
from ..audio.fades import crossfade
from ..audio.loudness import ducked
from ..diffusion.source import Finish, Inpainter, Marks
from .blend import Spread, TopBand, levelled, spectrum, tapered, under_ceiling
from .regions import Region
from .target import Target

MODEL_PEAK = 0.9  # EzAudio was trained on peak-normalised audio
_FULL_SCALE = 0.99
_AUDIBLE_PEAK = 2**-8  # a fainter window is turned up for the judges, who reject near silence
_CREST = (3, 12)  # of the peak that the model is to aim for, over the level that is wanted
_SHORTEST_MEASURE = 0.1  # seconds; a shorter hole is measured with its crossfades


class Patch:
    """A take is the region's window, at the recording's rate and level, in the chosen channels."""

    def __init__(
        self, generator: Inpainter, model_rate: int, recording: Clip, region: Region, target: Target
    ) -> None:
        self.target = target
        self.sample_rate = rate = recording.sample_rate
        # An extension's window runs into its hole, where nothing is used.
        self.window = region.read(recording, region.window)
        # From here on, positions count from the start of the window.
        start, stop = (end - region.window.start for end in (region.hole.start, region.hole.stop))
        self.hole = slice(start, stop)
        self.changed = slice(
            max(0, start - region.fade), min(stop + region.fade, len(region.window))
        )
        is_short = stop - start < _SHORTEST_MEASURE * rate
        self.measured = self.changed if is_short or region.loops else self.hole
        self.ceiling = max(_FULL_SCALE, recording.peak)

        stretches = target.wanted.stretches
        self.spread = Spread(stretches, rate)
        reference = self.spread.narrowed(torch.cat([tapered(s, rate) for s in stretches], 1))
        self.top_band = TopBand(Clip(reference, rate), model_rate)
        crest = float(reference.abs().max() / (reference.square().mean().sqrt() + 1e-20))
        peak = float(target.wanted.ends.sum(0).max().sqrt()) * min(max(crest, _CREST[0]), _CREST[1])
        context = self.spread.narrowed(_mirrored_into(self.hole, self.window - target.offset))
        # A power of two, which can be undone exactly.
        self.boost = 2 ** max(
            0, math.ceil(math.log2(_AUDIBLE_PEAK / max(peak, Clip(context, rate).peak)))
        )
        # Ducked, so that a louder sound nearby is not taken for the rule.
        heard = Clip(MODEL_PEAK * ducked(context / peak, rate), rate)
        span = (end / rate for end in (self.changed.start, self.changed.stop))
        self.inner = generator.around(heard, *span)
        self.source = replace(self.inner, decode=self.decode, sample_rate=rate)
        self.finish = PatchFinish(recording, region, self.changed, self.boost)

    def decode(self, clean: Tensor) -> Tensor:
        rows = self.inner.decode(clean)
        takes = [self._blended(Clip(row, self.inner.sample_rate)) for row in rows]
        return torch.stack(takes).mul_(self.boost)

    def _blended(self, generated: Clip) -> Tensor:
        if not generated.samples.isfinite().all():
            return torch.full_like(self.window, math.nan)
        target, rate, changed = self.target, self.sample_rate, self.changed
        mono = self.top_band.added_to(generated.resampled(rate))
        colour = self.spread.shares
        if not target.stands_out:
            own = spectrum([mono.samples[:, self.measured]], rate)
            colour = self.spread.spectra / (own + 1e-7 * own.mean() + 1e-30)
            colour /= colour.amax(1, keepdim=True) + 1e-30
        new = self.spread.widened(mono, colour)[:, : self.window.shape[1]]
        for _ in range(3):  # what the ceiling takes is made up again
            new = levelled(new, self.hole, self.measured, target.wanted, rate)
            if not new[:, changed].abs().max() > self.ceiling:
                break
            new[:, changed] = under_ceiling(new[:, changed], self.ceiling, not target.stands_out)
        old = self.window - target.offset
        fades = slice(changed.start, self.hole.start), slice(self.hole.stop, changed.stop)
        for fade, ends in zip(fades, ((0, 1), (1, 0)), strict=True):
            share = torch.linspace(*ends, fade.stop - fade.start)
            new[:, fade] = crossfade(old[:, fade], new[:, fade], share)
        blended = self.window.clone()
        blended[:, changed] = (new[:, changed] + target.offset).clamp(-self.ceiling, self.ceiling)
        return blended


@dataclass(frozen=True)
class PatchFinish(Finish):
    """Puts a take's changed part into the whole recording."""

    recording: Clip
    region: Region
    changed: slice  # of the window
    boost: float

    def spliced(self, take: Clip, matched: bool) -> Spliced:
        patch = take.samples[:, self.changed].nan_to_num(0, 0, 0) / self.boost
        at = self.changed.start + self.region.window.start
        pieces = [(at, patch)]
        if at < 0:  # a loop's patch is split between the end and the start
            pieces = [(self.recording.samples.shape[1] + at, patch[:, :-at]), (0, patch[:, -at:])]
        origin = self.recording.origin and replace(self.recording.origin, checksum=None)
        kept = replace(self.recording, loops=self.region.loops, keeps_level=True, origin=origin)
        return Spliced(kept, self.region.rows, tuple(pieces))

    def deliver(self, take: Clip, matched: bool) -> Clip:
        return self.spliced(take, matched).whole()

    def preview(self, take: Clip) -> Clip:
        return self.deliver(take, matched=False) if self.region.loops else take

    def original(self) -> Clip:
        if self.region.loops:
            return replace(self.recording, loops=True)
        window = self.region.read(self.recording, self.region.window) * self.boost
        window[:, self.recording.samples.shape[1] - self.region.window.start :] = 0  # an extension
        return Clip(window, self.recording.sample_rate)

    @property
    def remark(self) -> str | None:
        first, stop = (
            self.region.window.start + at for at in (self.changed.start, self.changed.stop)
        )
        is_inside = first > 0 and stop < self.recording.samples.shape[1]
        if self.recording.repeats and not is_inside and not self.region.loops:
            return "This edit changes an end of a loop. To make it repeat again, loop the result."
        return None

    @property
    def marks(self) -> Marks:
        window, hole, rate = self.region.window, self.region.hole, self.recording.sample_rate
        start, end = ((at - window.start) / len(window) for at in (hole.start, hole.stop))
        if self.region.loops:
            return Marks(start, end, window.start / rate, rate, keeps_level=True)
        return Marks(start, end, keeps_level=True)


def _mirrored_into(hole: slice, samples: Tensor) -> Tensor:
    """The encoder hears into the hole. A flaw there would leak out, and silence read as a fade."""
    positions = torch.arange(samples.shape[-1])
    inside = positions[hole]
    from_before = (2 * inside < hole.start + hole.stop) | (hole.stop == len(positions))
    from_before &= hole.start > 0
    positions[hole] = 2 * torch.where(from_before, hole.start, hole.stop) - 1 - inside
    return samples[:, positions.clamp(0, len(positions) - 1)]
