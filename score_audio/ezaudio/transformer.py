"""EzAudio's diffusion transformer, with the released checkpoints' tensor names.

Work is split by what it depends on: `read` runs once per prompt, `modulate` once per
schedule, and only `forward` once per step. Its large matrix products run in the dtype that
it is given; the residual stream, norms and rotations stay in fp32.

Shapes: B takes, T frames, L tokens, D width, H heads.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LATENT_CHANNELS = 128
TIME_CHANNELS = 256
_PREFERS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and hasattr(torch.cpu, "get_capabilities")  # only recent versions can tell
    and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
)


@dataclass(frozen=True)
class Sizes:
    width: int
    depth: int  # blocks on each side of the middle one
    heads: int
    hidden: int  # of the feed-forward layers
    modulation_rank: int
    text_width: int


class Tokens(NamedTuple):
    """A prompt as one block's cross-attention needs it."""

    keys: Tensor  # (1 or B, H, D/H, L)
    outputs: Tensor  # (1 or B, H * L, D): values already projected, as tokens are fewer than frames
    mask: Tensor | None  # only training batches have padding


# Attention to a single token ignores its query, so such a prompt is one vector per block.
BlockText = Tokens | Tensor
Text = list[BlockText]


class Known(NamedTuple):
    """Frames to keep while the rest is generated."""

    latent: Tensor  # (B, C, T)
    regenerate: Tensor  # (B, 1, T), true where the latent is not known


def rotation(frames: int, head_width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """RoPE's cosines and signed sines, each (T, 1, D/H)."""
    speeds = 10000 ** -(torch.arange(0, head_width, 2, device=device) / head_width)
    angles = torch.arange(frames, device=device)[:, None, None] * speeds
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return (x * cos).addcmul_(x.roll(x.shape[-1] // 2, -1), sin)


def fold(norm: nn.LayerNorm, shift: Tensor, scale: Tensor) -> list[Tensor]:
    """The gain and bias that do a norm's own affine map and its modulation in one."""
    return [norm.weight * (1 + scale), norm.bias * (1 + scale) + shift]


def modulated_norm(h: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    if gain.dim() == 1:
        return F.layer_norm(h, gain.shape, gain, bias)
    return F.layer_norm(h, h.shape[-1:]) * gain + bias  # training: a timestep per example


def convolve(layer: nn.Conv1d, x: Tensor) -> Tensor:
    """Along (B, T, C), unpadded, as a matrix product: cuDNN would round fp32 inputs to TF32."""
    return F.linear(
        x.unfold(1, layer.kernel_size[0], 1).flatten(2), layer.weight.flatten(1), layer.bias
    )


def multiply(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """F.linear of (B, T, C). MKL leaves AMD's AVX-512 unused, and oneDNN does not."""
    suits_onednn = _PREFERS_ONEDNN and x.is_cpu and x.dtype == torch.float32
    if not suits_onednn or torch.compiler.is_compiling():
        return F.linear(x, weight, bias)
    image, kernel = x[None].permute(0, 3, 1, 2), weight[:, :, None, None]
    product = torch.mkldnn_convolution(image, kernel, bias, (0, 0), (1, 1), (1, 1), 1)
    return product.permute(0, 2, 3, 1)[0]


class Projection(nn.Linear):
    """Computes in its input's dtype, so that weights held in fp16 can serve an fp32 pass too."""

    def forward(self, x: Tensor, outputs: slice = slice(None)) -> Tensor:
        bias = None if self.bias is None else self.bias[outputs].to(x.dtype)
        return multiply(x, self.weight[outputs].to(x.dtype), bias)


class GatedMlp(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.hidden = sizes.hidden
        up = nn.ModuleDict({"proj": Projection(sizes.width, 2 * sizes.hidden)})
        self.net: Any = nn.ModuleDict({"0": up, "2": Projection(sizes.hidden, sizes.width)})

    def forward(self, x: Tensor) -> Tensor:
        # In halves: the whole product is the model's largest tensor, and slow to allocate.
        up, down = self.net["0"]["proj"], self.net["2"]
        gate = F.gelu(up(x, slice(self.hidden, None)))
        return down(gate.mul_(up(x, slice(self.hidden))))


class Attention(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.heads = sizes.heads
        self.to_q = Projection(sizes.width, sizes.width, bias=False)
        self.to_k = Projection(sizes.width, sizes.width, bias=False)
        self.to_v = Projection(sizes.width, sizes.width, bias=False)
        self.norm_q = nn.LayerNorm(sizes.width // sizes.heads)
        self.norm_k = nn.LayerNorm(sizes.width // sizes.heads)
        self.proj = Projection(sizes.width, sizes.width)

    def _split(self, x: Tensor) -> Tensor:
        """(B, T, D) to (B, T, H, D/H)."""
        return x.unflatten(-1, (self.heads, -1))

    def _queries(self, x: Tensor) -> Tensor:
        return self.norm_q(self._split(self.to_q(x)).float())

    def _keys(self, x: Tensor) -> Tensor:
        return self.norm_k(self._split(self.to_k(x)).float())


class SelfAttention(Attention):
    def forward(self, x: Tensor, rope: tuple[Tensor, Tensor]) -> Tensor:
        queries, keys = rotate(self._queries(x), *rope), rotate(self._keys(x), *rope)
        q, k, v = (_by_head(part, x.dtype) for part in (queries, keys, self._split(self.to_v(x))))
        return self.proj(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


class CrossAttention(Attention):
    def read(self, text: Tensor, mask: Tensor | None) -> BlockText:
        if text.shape[1] == 1:
            return self.proj(self.to_v(text))
        keys, values = self._keys(text), self._split(self.to_v(text))
        outputs = torch.einsum("blhc,dhc->bhld", values, self._split(self.proj.weight.float()))
        # Each head's weights sum to 1, so the heads can share the projection's bias.
        outputs = outputs.flatten(1, 2) + self.proj.bias.float() / self.heads
        return Tokens(keys.permute(0, 2, 3, 1) / keys.shape[-1] ** 0.5, outputs, mask)

    def forward(self, x: Tensor, text: Tokens) -> Tensor:
        scores = _by_head(self._queries(x), x.dtype) @ text.keys.to(x.dtype)
        if text.mask is not None:
            scores = scores.masked_fill(~text.mask, -torch.inf)
        return scores.softmax(-1).transpose(1, 2).flatten(2) @ text.outputs.to(x.dtype)


def _by_head(x: Tensor, dtype: torch.dtype) -> Tensor:
    """(B, H, T, D/H), in one copy. The CPU's attention is faster on contiguous heads."""
    return x.transpose(1, 2).to(dtype, copy=x.is_cpu, memory_format=torch.contiguous_format)


class BlockModulation(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.scale_shift_table = nn.Parameter(torch.zeros(6, sizes.width))
        self.lora_a = nn.Linear(sizes.width, 6 * sizes.modulation_rank, bias=False)
        self.lora_b = nn.Linear(6 * sizes.modulation_rank, 6 * sizes.width, bias=False)

    def forward(self, time: Tensor, shared: Tensor) -> Tensor:
        rows = (shared + self.lora_b(self.lora_a(time))).unflatten(-1, (6, -1))
        return rows + self.scale_shift_table


class Block(nn.Module):
    def __init__(self, sizes: Sizes, has_skip: bool = False) -> None:
        super().__init__()
        self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(sizes.width) for _ in range(3))
        self.norm_context = nn.LayerNorm(sizes.width)
        self.attn = SelfAttention(sizes)
        self.cross_attn = CrossAttention(sizes)
        self.mlp = GatedMlp(sizes)
        self.adaln = BlockModulation(sizes)
        if has_skip:
            self.skip_norm = nn.LayerNorm(2 * sizes.width)
            self.skip_linear = Projection(2 * sizes.width, sizes.width)

    def modulate(self, time: Tensor, shared: Tensor) -> list[Tensor]:
        shift1, scale1, gate1, shift2, scale2, gate2 = self.adaln(time, shared).unbind(-2)
        first, second = fold(self.norm1, shift1, scale1), fold(self.norm3, shift2, scale2)
        return [*first, 1 - gate1, *second, 1 - gate2]

    def read(self, text: Tensor, mask: Tensor | None) -> BlockText:
        return self.cross_attn.read(self.norm_context(text), mask)

    def _listen(self, h: Tensor, text: BlockText, dtype: torch.dtype) -> Tensor:
        if isinstance(text, Tensor):
            return h + text
        return h + self.cross_attn(self.norm2(h).to(dtype), text)

    def forward(
        self,
        h: Tensor,
        skip: Tensor | None,
        modulation: Sequence[Tensor],
        texts: Sequence[BlockText],
        rope: tuple[Tensor, Tensor],
        dtype: torch.dtype,
    ) -> Tensor:
        gain1, bias1, gate1, gain2, bias2, gate2 = modulation
        if skip is not None:
            h = self.skip_linear(self.skip_norm(torch.cat([h, skip], -1)).to(dtype)).float()
        attended = self.attn(modulated_norm(h, gain1, bias1).to(dtype), rope)
        h = torch.addcmul(h, gate1, attended)
        parts = zip(h.chunk(len(texts)), texts, strict=True)
        h = torch.cat([self._listen(part, text, dtype) for part, text in parts])
        return torch.addcmul(h, gate2, self.mlp(modulated_norm(h, gain2, bias2).to(dtype)))


class FinalBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.linear = nn.Linear(width, LATENT_CHANNELS)
        self.final_layer = nn.Conv1d(LATENT_CHANNELS, LATENT_CHANNELS, 3)

    def forward(self, h: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        frames = F.pad(self.linear(modulated_norm(h, gain, bias)), (0, 0, 1, 1))
        return convolve(self.final_layer, frames).transpose(1, 2)


def _mlp(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width))


class Trunk(nn.Module):
    """The way in, which the transformer and its ControlNet both have."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes, self.dtype = sizes, torch.float32
        width = sizes.width
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv1d(2 * LATENT_CHANNELS + 1, width, 1)})
        self.time_embed = nn.ModuleDict({"mlp": _mlp(TIME_CHANNELS, width)})
        self.time_ada = nn.Linear(width, 6 * width)
        self.context_embed = _mlp(sizes.text_width, width)
        self.blocks = [Block(sizes) for _ in range(sizes.depth)]
        self.in_blocks = nn.ModuleList(self.blocks)

    def set_precision(self, dtype: torch.dtype) -> None:
        """Hold the weights of the blocks' large matrix products in `dtype`."""
        self.dtype = dtype
        for module in self.modules():
            if isinstance(module, Projection):
                module.to(dtype)

    def read(self, encoded: Tensor, mask: Tensor | None = None) -> Text:
        """Prepare T5's output (1 or B, L, text width), with its (B, L) padding mask if any."""
        text = self.context_embed(encoded)
        mask = None if mask is None else mask[:, None, None, :]
        return [block.read(text, mask) for block in self.blocks]

    def modulate(self, timesteps: Tensor) -> Tensor:
        """Every gain, bias and gate at each timestep: (timesteps, rows, D), with 6 to a block."""
        pairs = torch.arange(0, TIME_CHANNELS, 2, device=timesteps.device)
        angles = timesteps[:, None] * (-math.log(10_000) * pairs / TIME_CHANNELS).exp()
        sinusoids = torch.cat([angles.cos(), angles.sin()], -1)
        return torch.stack(self._rows(F.silu(self.time_embed["mlp"](sinusoids))), 1)

    def _rows(self, time: Tensor) -> list[Tensor]:
        shared = self.time_ada(time)
        return [row for block in self.blocks for row in block.modulate(time, shared)]

    def embed(self, inputs: Tensor) -> Tensor:
        return convolve(cast(nn.Conv1d, self.patch_embed["proj"]), inputs)


class Transformer(Trunk):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.mask_embed = nn.Parameter(torch.zeros(LATENT_CHANNELS))
        self.time_ada_final = nn.Linear(sizes.width, 2 * sizes.width)
        self.mid_block = Block(sizes)
        self.out_blocks = nn.ModuleList(Block(sizes, has_skip=True) for _ in range(sizes.depth))
        self.final_block = FinalBlock(sizes.width)
        self.blocks = [module for module in self.modules() if isinstance(module, Block)]

    def _rows(self, time: Tensor) -> list[Tensor]:
        last = fold(self.final_block.norm, *self.time_ada_final(time).chunk(2, -1))
        return super()._rows(time) + last

    def inputs(self, x: Tensor, known: Known | None) -> Tensor:
        """(B, T, 2C + 1)."""
        given, flag = self.mask_embed[:, None].expand_as(x), torch.ones_like(x[:, :1])
        if known is not None:
            given = torch.where(known.regenerate, given, known.latent)
            flag = flag * known.regenerate
        return torch.cat([x, given, flag], 1).transpose(1, 2)

    def forward(
        self,
        x: Tensor,
        modulation: Tensor,
        texts: Sequence[Text],
        known: Known | None = None,
        dtype: torch.dtype | None = None,
        additions: Sequence[Tensor] = (),
    ) -> Tensor:
        """The velocity of x (B, C, T) under each text: (texts, B, C, T).

        `modulation` is one row of `modulate`, or (rows, B, 1, D) for a timestep per example.
        `dtype` is the weights' own by default. A ControlNet's `additions` go to the long skips.
        """
        h = self.embed(self.inputs(x, known)).repeat(len(texts), 1, 1)
        rope = rotation(x.shape[-1], self.sizes.width // self.sizes.heads, x.device)
        rows = modulation.unbind()
        skips: list[Tensor] = []
        for index, block in enumerate(self.blocks):
            skip = skips.pop() if index > self.sizes.depth else None
            block_texts = [text[index] for text in texts]
            own_rows = rows[6 * index : 6 * index + 6]
            h = block(h, skip, own_rows, block_texts, rope, dtype or self.dtype)
            if index < self.sizes.depth:
                skips.append(h + additions[index] if additions else h)
        return self.final_block(h, *rows[-2:]).unflatten(0, (len(texts), -1))
