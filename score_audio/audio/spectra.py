"""The mel bands and the resampler that the models were trained with.

They equal torchaudio's. That package cannot be asked for: installing it may replace torch.
"""

import math
import warnings

import numpy as np
import scipy.signal
import torch
from torch import Tensor

_ZERO_CROSSINGS, _ROLLOFF = 6, 0.99


def mel_filters(
    fft: int, rate: int, mels: int, band: tuple[float, float], slaney: bool = False
) -> Tensor:
    """(mels, bins), on the HTK scale or with Slaney's scale and equal areas."""
    from transformers.audio_utils import mel_filter_bank

    style = {"norm": "slaney", "mel_scale": "slaney"} if slaney else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about a band that falls between two bins
        filters = mel_filter_bank(fft // 2 + 1, mels, *band, rate, **style)
    return torch.from_numpy(filters.T).float().contiguous()


def power_spectrogram(samples: Tensor, fft: int, hop: int, pad_mode: str = "reflect") -> Tensor:
    window = torch.hann_window(fft, device=samples.device)
    spectrum = torch.stft(samples, fft, hop, window=window, pad_mode=pad_mode, return_complex=True)
    return spectrum.abs().square()


def short_sinc_resample(samples: Tensor, rate: int, new_rate: int) -> Tensor:
    """A Hann-windowed sinc, whose gentle slope those models can tell from a better filter's."""
    if rate == new_rate:
        return samples
    up, down = (each // math.gcd(rate, new_rate) for each in (new_rate, rate))
    cutoff = _ROLLOFF / max(up, down)
    reach = int(_ZERO_CROSSINGS / cutoff)
    crossings = cutoff * np.arange(-reach, reach + 1)
    taps = cutoff * np.sinc(crossings) * np.cos(np.pi / 2 * crossings / _ZERO_CROSSINGS) ** 2
    resampled = scipy.signal.resample_poly(samples.numpy(), up, down, -1, taps.astype(np.float32))
    return torch.from_numpy(resampled)
