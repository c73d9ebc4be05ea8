"""The energy ControlNet of EzAudio-L, with the released checkpoint's tensor names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..audio import contour
from ..audio.guide import REST, Guide
from .transformer import Known, Projection, Sizes, Text, Transformer, Trunk, convolve, rotation
from .vae import SAMPLE_RATE

_WINDOW, _HOP, _FLOOR_DB = 1920, 240, -60
_CHANNELS = 64, 128


def energy(samples: Tensor) -> Tensor:
    """Two values from 0 to 1 for each latent frame, of mono samples at 24 kHz."""
    reach = (_WINDOW - _HOP) // 2
    padded = F.pad(samples[None] / (samples.abs().max() + 1e-9), (reach, reach), "reflect")
    power = F.avg_pool1d(padded.square(), _WINDOW, _HOP)[0]
    over_floor = (10 * power.log10() - _FLOOR_DB).clamp(min=0)
    return over_floor / (over_floor.max() + 1e-8)


def energy_of(guide: Guide, length: int) -> Tensor:
    """Over that many samples. Hits stand in for a recording of sounds that die away."""
    if guide.recording:
        samples = guide.recording.downmixed().resampled(SAMPLE_RATE).samples[0, :length]
        return energy(F.pad(samples, (0, length - len(samples))))
    levels = ((guide.curve(length // contour.HOP) - REST) / (1 - REST)).clip(0)
    return energy(
        torch.from_numpy(np.repeat(levels ** (1 / contour.EXPONENT), contour.HOP)).float()
    )


class EnergyEmbedding(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        first, second = _CHANNELS
        self.conv_in = nn.Conv1d(1, first, 1)
        layers = {"0": nn.Conv1d(first + 1, first + 1, 3), "2": nn.Conv1d(first + 1, second, 3)}
        self.blocks: Any = nn.ModuleList([nn.ModuleDict(layers)])
        self.conv_out = nn.Conv1d(second, width, 1)

    def forward(self, values: Tensor) -> Tensor:
        """(2T,) to (1, T, D)."""
        h = F.pad(convolve(self.conv_in, values[None, :, None]), (0, 1))  # no frame is masked
        for layer in self.blocks[0].values():
            h = F.silu(convolve(layer, F.pad(h, (0, 0, 1, 1))))
        return convolve(self.conv_out, h[:, ::2])  # the second layer's stride


class ControlNet(Trunk):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.controlnet_pre = EnergyEmbedding(sizes.width)
        self.controlnet_zero_blocks = nn.ModuleList(
            Projection(sizes.width, sizes.width) for _ in range(sizes.depth)
        )

    def forward(
        self,
        inputs: Tensor,
        values: Tensor,
        modulation: Tensor,
        texts: Sequence[Text],
        dtype: torch.dtype,
    ) -> list[Tensor]:
        """What it adds to each of the transformer's long skips."""
        h = (self.embed(inputs) + self.controlnet_pre(values)).repeat(len(texts), 1, 1)
        rope = rotation(h.shape[1], self.sizes.width // self.sizes.heads, h.device)
        rows, additions = modulation.unbind(), []
        for index, block in enumerate(self.blocks):
            own_rows = rows[6 * index : 6 * index + 6]
            h = block(h, None, own_rows, [text[index] for text in texts], rope, dtype)
            additions.append(self.controlnet_zero_blocks[index](h.to(dtype)))
        return additions


class Controlled(nn.Module):
    """The two as one transformer, so that they come to the device together."""

    def __init__(self, transformer: Transformer, control: ControlNet) -> None:
        super().__init__()
        self.transformer, self.control = transformer, control
        self.sizes, self.dtype = transformer.sizes, transformer.dtype

    def read(self, encoded: Tensor) -> Text:
        return self.control.read(encoded) + self.transformer.read(encoded)

    def modulate(self, timesteps: Tensor) -> Tensor:
        return torch.cat([part.modulate(timesteps) for part in (self.control, self.transformer)], 1)

    def forward(
        self,
        x: Tensor,
        modulation: Tensor,
        texts: Sequence[Text],
        known: Known | None,
        dtype: torch.dtype,
        values: Tensor,
    ) -> Tensor:
        depth, inputs = self.sizes.depth, self.transformer.inputs(x, known)
        additions = self.control(inputs, values, modulation, texts, dtype)
        own_texts = [text[depth:] for text in texts]
        return self.transformer(x, modulation[6 * depth :], own_texts, known, dtype, additions)
