"""Make a model's mono, band-limited audio sit in a recording."""

import math

import torch
from torch import Tensor

from ..audio import Clip
from ..diffusion import keyed_noise

_SMEAR_SECONDS = 0.01
_FRAME_SECONDS = 0.01
_MOST_LEVELLING = 4  # more would mean that only one of the two holds a sound there
_TINY = 1e-20


class Image:
    """How a recording is spread over its channels: its position, polarity and width."""

    def __init__(self, recording: Clip) -> None:
        samples = recording.samples.double()
        powers, axes = torch.linalg.eigh(samples @ samples.T)
        powers, axes = powers.flip(0).clamp(min=0), axes.flip(1)
        axes = axes * torch.where(axes.sum(0) < 0, -1, 1)
        self.main_axis = axes[:, 0].float()
        self.mix = (axes * (powers / powers[0]).sqrt()).float()

    def narrowed(self, clip: Clip) -> Clip:
        return Clip((self.main_axis @ clip.samples)[None], clip.sample_rate)

    def widened(self, mono: Clip) -> Tensor:
        """The other axes get copies with scrambled phase, which are uncorrelated with the first."""
        frames, smear = mono.samples.shape[-1], round(_SMEAR_SECONDS * mono.sample_rate)
        if len(self.mix) == 1:
            return mono.samples
        size = 2 ** math.ceil(math.log2(frames + 8 * smear))
        bursts = keyed_noise((len(self.mix) - 1, smear), "width") * torch.linspace(1, 0, smear)
        spectra = torch.fft.rfft(mono.samples, size) * torch.fft.rfft(bursts, size).sgn()
        return self.mix @ torch.cat([mono.samples, torch.fft.irfft(spectra, size)[:, :frames]])


class Air:
    """What a mono recording holds above a model's highest frequency."""

    def __init__(self, recording: Clip, model_rate: int) -> None:
        self.size = 4 * round(_FRAME_SECONDS * recording.sample_rate / 4)
        edge = round(0.96 * self.size * model_rate / 2 / recording.sample_rate)  # the resampler's
        self.top_octave, self.above = slice(edge // 2, edge), slice(edge, None)
        self.is_missing = recording.sample_rate > model_rate
        power = self._stft(recording.samples[0]).abs().square()
        top = power[self.top_octave].sum(0)
        self.loudest = top.max()
        self.shape = power[self.above].mean(1, keepdim=True) / (top.mean() + _TINY)

    def _stft(self, samples: Tensor) -> Tensor:
        window = torch.hann_window(self.size)
        return torch.stft(
            samples, self.size, window=window, pad_mode="constant", return_complex=True
        )

    def added_to(self, mono: Clip) -> Clip:
        """Fill that band with noise of the recording's colour, which follows the octave below."""
        if not self.is_missing:
            return mono
        samples = mono.samples[0]
        top = self._stft(samples)[self.top_octave].abs().square().sum(0).clamp(max=self.loudest)
        noise = self._stft(keyed_noise(samples.shape, "air"))
        gains = torch.zeros(noise.shape)
        gains[self.above] = (self.shape * top / noise.abs().square().mean()).sqrt()
        window = torch.hann_window(self.size)
        air = torch.istft(noise * gains, self.size, window=window, length=len(samples))
        return Clip((samples + air)[None], mono.sample_rate)


def tapered(samples: Tensor, sample_rate: int) -> Tensor:
    """Faded at both ends, so that the cuts do not count as high frequencies."""
    rise = (torch.arange(samples.shape[-1]) / (_FRAME_SECONDS * sample_rate)).clamp(max=1)
    return samples * rise * rise.flip(0)


def levelling(old: Tensor, new: Tensor, first: slice, second: slice) -> Tensor:
    """Gains that make the new as loud as the old in two stretches, and glide between them."""
    ratios = (
        (old[:, part].norm() + _TINY) / (new[:, part].norm() + _TINY) for part in (first, second)
    )
    before, after = (ratio.clamp(1 / _MOST_LEVELLING, _MOST_LEVELLING) for ratio in ratios)
    share = (torch.arange(new.shape[-1]) - first.stop) / (second.start - first.stop)
    return before * (after / before) ** share.clamp(0, 1)


def crossfade(old: Tensor, new: Tensor, share: Tensor) -> Tensor:
    """`share` of the new at each sample. The power stays level however alike the two are."""
    likeness = torch.cosine_similarity(old.flatten(), new.flatten(), 0).clamp(min=0)
    old_gain, new_gain = (math.pi / 2 * share).cos(), (math.pi / 2 * share).sin()
    return (old_gain * old + new_gain * new) / (1 + 2 * likeness * old_gain * new_gain).sqrt()
