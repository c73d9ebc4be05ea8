"""A faster way through the weights of the VAE's decoder.

Activations are (B, C, 1, T) with the channels adjacent in memory, the layout that convolution
libraries work in, and each stage runs on chunks of time that are small enough to stay in cache.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_CPU_CHUNK_VALUES = 2**20
_GPU_CHUNK_VALUES = 2**24  # larger, since there each kernel launch costs more than a cache miss


def decode(decoder: Any, latent: Tensor) -> Tensor:
    """(B, C, frames) to (B, 1, samples)."""
    first, *blocks, last_snake, last = decoder
    x = _convolve(first, _channels_last(latent))
    for block in blocks:
        _, longer, *units = block
        (stride,) = longer.stride
        reach = 1 + math.ceil(sum(unit[1].padding[0] for unit in units) / stride)
        stage = partial(_upsample, block, _channels_last(longer.weight))
        x = _in_chunks(stage, x, reach, stride, longer.out_channels)

    def finish(chunk: Tensor) -> Tensor:
        return _convolve(last, last_snake(chunk))

    return _in_chunks(finish, x, last.padding[0], 1, x.shape[1])[:, :, 0]


def _in_chunks(
    stage: Callable[[Tensor], Tensor], x: Tensor, reach: int, stride: int, width: int
) -> Tensor:
    """Equal to `stage(x)`, where an output depends on `reach` inputs to each side."""
    values = _CPU_CHUNK_VALUES if x.is_cpu else _GPU_CHUNK_VALUES
    length, size = x.shape[-1], max(values // (len(x) * width * stride), 16 * reach)
    whole = x
    for start in range(0, length, size):
        first, stop = max(0, start - reach), min(length, start + size)
        chunk = stage(x[..., first : stop + reach])
        if start == 0:
            whole = x.new_empty(len(x), 1, length * stride, chunk.shape[1]).permute(0, 3, 1, 2)
        inner = chunk[..., (start - first) * stride : (stop - first) * stride]
        whole[..., start * stride : stop * stride] = inner
    return whole


def _upsample(block: Any, weight: Tensor, x: Tensor) -> Tensor:
    snake, layer, *units = block
    x = F.conv_transpose2d(snake(x), weight, layer.bias, (1, *layer.stride), (0, *layer.padding))
    for first_snake, wide, second_snake, narrow in units:
        x += _convolve(narrow, second_snake(_convolve(wide, first_snake(x))))
    return x


def _channels_last(x: Tensor) -> Tensor:
    return x[:, :, None].contiguous(memory_format=torch.channels_last)


def _convolve(layer: Any, x: Tensor) -> Tensor:
    weight = _channels_last(layer.weight)
    return F.conv2d(x, weight, layer.bias, 1, (0, *layer.padding), (1, *layer.dilation))
