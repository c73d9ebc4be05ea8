"""Make a model's mono, band-limited audio sit in a recording."""

import math

import numpy as np
import scipy.signal
import torch
from scipy import ndimage
from torch import Tensor

from ..audio.clip import Clip
from ..diffusion.noise import keyed_noise
from .surroundings import FRAME_SECONDS, SILENCE, Surroundings, frame_powers

_SMEAR_SECONDS = 0.01
_BRIEF_SECONDS = 0.01
_SPECTRUM_SECONDS = 0.1
_BAND_RATIO = 2 ** (1 / 6)  # to each side, so a third of an octave
_IMAGE_HERTZ = 150  # a subwoofer's channel would outweigh the others below this
_MOST_TILT = 4  # more would mean that only one half of the patch holds a sound
_MOST_OVER_BED, _MOST_LIFT = 2, 30  # in power
_TINY = 1e-20


def spectrum(stretches: list[Tensor], sample_rate: int) -> Tensor:
    """Each channel's power by frequency, averaged over thirds of an octave."""
    size = round(_SPECTRUM_SECONDS * sample_rate)
    powers = [
        scipy.signal.welch(
            s.double().numpy(), nperseg=min(size, s.shape[1]), nfft=size, detrend=False
        )[1]
        for s in stretches
    ]
    power = np.average(powers, 0, [stretch.shape[1] for stretch in stretches])
    # Summed from the top, where a faint band would otherwise be lost to rounding.
    above, bins = np.pad(power[:, ::-1].cumsum(1)[:, ::-1], ((0, 0), (0, 1))), power.shape[1]
    low = np.ceil(np.arange(bins) / _BAND_RATIO).astype(int)
    high = np.minimum((np.arange(bins) * _BAND_RATIO).astype(int) + 1, bins)
    return torch.from_numpy((above[:, low] - above[:, high]) / (high - low)).clamp(min=0)


def equalized(samples: Tensor, powers: Tensor) -> Tensor:
    """Each channel's power multiplied by its row of `powers`, a spectrum, with no delay."""
    size = 2 ** math.ceil(math.log2(samples.shape[1] + 2 * powers.shape[1]))
    gains = torch.nn.functional.interpolate(
        powers.sqrt().float()[None], size // 2 + 1, mode="linear", align_corners=True
    )
    return torch.fft.irfft(torch.fft.rfft(samples, size) * gains[0], size)[:, : samples.shape[1]]


class Spread:
    """How a recording lies over its channels: its position, polarity, width and their bands."""

    def __init__(self, stretches: list[Tensor], sample_rate: int) -> None:
        high_pass = scipy.signal.butter(4, _IMAGE_HERTZ, "high", fs=sample_rate, output="sos")
        samples = torch.from_numpy(
            scipy.signal.sosfilt(high_pass, torch.cat(stretches, 1).double())
        )
        powers, axes = torch.linalg.eigh(samples @ samples.T)
        powers, axes = powers.flip(0).clamp(min=0), axes.flip(1)
        axes = axes * torch.where(axes.sum(0) < 0, -1, 1)
        self.main_axis = axes[:, 0].float()
        self.mix = torch.nn.functional.normalize(axes * powers.sqrt(), eps=_TINY).float()
        self.spectra = spectrum(stretches, sample_rate)

    @property
    def shares(self) -> Tensor:
        """Each channel's part of the power at each frequency."""
        floored = self.spectra + 1e-9 * self.spectra.mean(1, keepdim=True)
        return floored / (floored.sum(0) + _TINY**2)

    def narrowed(self, samples: Tensor) -> Tensor:
        return (self.main_axis @ samples)[None]

    def widened(self, mono: Clip, powers: Tensor) -> Tensor:
        """The other axes get copies with scrambled phase, which are uncorrelated with the first."""
        samples, smear = mono.samples, round(_SMEAR_SECONDS * mono.sample_rate)
        if len(self.mix) > 1:
            size = 2 ** math.ceil(math.log2(samples.shape[1] + 8 * smear))
            bursts = keyed_noise((len(self.mix) - 1, smear), "width") * torch.linspace(1, 0, smear)
            spectra = torch.fft.rfft(samples, size) * torch.fft.rfft(bursts, size).sgn()
            copies = torch.fft.irfft(spectra, size)[:, : samples.shape[1]]
            samples = self.mix @ torch.cat([samples, copies])
        return equalized(samples, powers)


class TopBand:
    """What a mono recording holds above a model's highest frequency."""

    def __init__(self, recording: Clip, model_rate: int) -> None:
        self.size = 4 * round(_BRIEF_SECONDS * recording.sample_rate / 4)
        edge = round(0.96 * self.size * model_rate / 2 / recording.sample_rate)  # the resampler's
        self.top_octave, self.above = slice(edge // 2, edge), slice(edge, None)
        self.is_missing = recording.sample_rate > model_rate
        power = self._stft(recording.samples[0]).abs().square()
        top = power[self.top_octave].sum(0)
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
        top = self._stft(samples)[self.top_octave].abs().square().sum(0)
        noise = self._stft(keyed_noise(samples.shape, "air"))
        gains = torch.zeros(noise.shape)
        gains[self.above] = (self.shape.clamp(max=4 / len(self.shape)) * top).sqrt()
        gains /= noise.abs().square().mean().sqrt()
        window = torch.hann_window(self.size)
        added = torch.istft(noise * gains, self.size, window=window, length=len(samples))
        return Clip((samples + added)[None], mono.sample_rate)


def tapered(samples: Tensor, sample_rate: int) -> Tensor:
    """Faded at both ends, so that the cuts do not count as high frequencies."""
    rise = ((1 + torch.arange(samples.shape[-1])) / (_BRIEF_SECONDS * sample_rate)).clamp(max=1)
    return samples * rise * rise.flip(0)


def levelled(
    new: Tensor, hole: slice, measured: slice, wanted: Surroundings, sample_rate: int
) -> Tensor:
    """Each channel at the wanted power where it is measured, which glides across the hole."""

    def glide(first: Tensor, last: Tensor, start: float, stop: float) -> Tensor:
        share = ((torch.arange(new.shape[1]) - start) / max(stop - start, 1)).clamp(0, 1)
        return torch.lerp((first + _TINY).log(), (last + _TINY).log(), share.double()).exp()

    def shortfall(samples: Tensor, part: slice) -> Tensor:
        own = samples[:, part].double().square().mean(1, keepdim=True)
        return target[:, part].mean(1, keepdim=True) / (own + _TINY)

    target = glide(wanted.ends[:, :1], wanted.ends[:, 1:], hole.start, hole.stop)
    if len(wanted.stretches) > 1:
        middle = (measured.start + measured.stop) // 2
        first, last = slice(measured.start, middle), slice(middle, measured.stop)
        tilt = (shortfall(new, last) / shortfall(new, first)).log().mean(0, keepdim=True).exp()
        tilt = tilt.clamp(1 / _MOST_TILT, _MOST_TILT)
        centres = (first.start + middle) / 2, (middle + last.stop) / 2
        new = new * glide(torch.ones_like(tilt), tilt, *centres).sqrt().float()
    if wanted.swing:  # beside a steady sound, a patch must be as steady
        width = round(FRAME_SECONDS * sample_rate)
        shares = ((shortfall(new, measured) * new.square()).sum(0) / target.sum(0)).numpy()
        shares = ndimage.uniform_filter1d(shares, width).clip(_TINY)
        evening = np.log(shares.clip(*wanted.swing) / shares).clip(max=math.log(_MOST_LIFT))
        new = new * torch.from_numpy(np.exp(ndimage.uniform_filter1d(evening, width) / 2)).float()
    power = shortfall(new, measured)
    if wanted.bed is not None and wanted.bed.sum() >= SILENCE:
        # Beside ticks or barks, an even patch of their power would stand far over the gaps.
        bed = (power * frame_powers(new[:, measured], sample_rate)).quantile(0.5, 1)
        power *= (_MOST_OVER_BED * wanted.bed.sum() / (bed.sum() + _TINY)).clamp(max=1)
    return new * power.sqrt().float()


def under_ceiling(new: Tensor, ceiling: float, rounded: bool) -> Tensor:
    """Turned down to fit or, in a loud recording, with up to 6 dB of its peaks `rounded` off."""
    peak, knee = float(new.abs().max()), 0.7 * ceiling
    if peak <= ceiling:
        return new
    new = new * min(1, (2 if rounded else 1) * ceiling / peak)
    if not rounded:
        return new
    over = (new.abs() - knee).clamp(min=0) / (ceiling - knee)
    return new.clamp(-knee, knee) + new.sign() * (ceiling - knee) * over.tanh()
