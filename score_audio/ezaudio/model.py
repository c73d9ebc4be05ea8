"""Load EzAudio from the authors' released files, or a mini model from its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import torch

from ..errors import ScoreError, first_line
from ..models import MODELS
from ..runtime import hub
from ..runtime.devices import Placed, Runtime
from ..runtime.weights import Weights, assign, checksum, fingerprint, read_weights, reading, under
from ..settings import INPAINTING, MINI_SAMPLING, PRECISIONS, Sampling
from .codecs import Codec, MelCodec, TexturedMelCodec
from .controlnet import Controlled, ControlNet
from .text import ENCODERS
from .transformer import Sizes, Transformer, Trunk
from .vae import Vae

REPO = "OpenSound/EzAudio"
RELEASED_VAE = "ckpts/vae/1m.pt"
RELEASED_CONTROLNET = "ckpts/controlnet/s3_l_energy.pt"
_SHARE_IN_FP16 = 0.6  # of a transformer file's size, with room to work
_DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}


class Control(NamedTuple):
    transformer: Placed[Controlled]
    fingerprint: str  # of the ControlNet alone
    checksum: str


@dataclass(frozen=True)
class EzAudio:
    name: str  # "l", "xl", "mini-2", "mini" or a file's name
    fingerprint: str
    checksum: str
    precision: str
    transformer: Placed[Transformer]
    codec: Placed[Codec]
    defaults: Sampling
    inpainting: Sampling  # its defaults for replace, extend and loop
    runtime: Runtime
    file: Path
    compiled: bool

    @cached_property
    def control(self) -> Control:
        """With the energy ControlNet, which is loaded when it is first asked for."""
        transformer = self.transformer.module
        path = _beside(self.file, RELEASED_CONTROLNET)
        is_large = (transformer.sizes.width, transformer.sizes.depth) == (1024, 12)
        misfit = ScoreError(f"The ControlNet is for EzAudio-L, not {self.name}. Use arrange.")
        if not (path or is_large):
            raise misfit
        path = path or hub.find_file(self.runtime, "ezaudio", REPO, RELEASED_CONTROLNET)
        with reading(path, f"the energy ControlNet of {self.name}"):
            unused = ("inv_freq", "mask_embed")  # the second only in training
            weights = {
                k: v for k, v in read_weights(path, "model").items() if not k.endswith(unused)
            }
            if len(weights["context_embed.0.weight"]) != transformer.sizes.width:
                raise misfit  # such as XL, in a folder that it shares with L
            with torch.device("meta"):
                network = ControlNet(transformer.sizes)
            assign(network, weights)
        identity = fingerprint(network), checksum(network.state_dict().values())
        network.set_precision(transformer.dtype)
        if self.compiled:
            _compile(network)
        return Control(self.runtime.place(Controlled(transformer, network)), *identity)


def load_ezaudio(
    model: str | Path, runtime: Runtime, precision: str = "auto", compiled: bool = False
) -> EzAudio:
    """`model` is "l", "xl", "mini-2", "mini" or the path of a transformer file."""
    precision = resolve_precision(precision, runtime)
    name, path = _locate(str(model), runtime)
    with reading(path, "an EzAudio transformer"):
        weights = read_weights(path, "model")
        transformer = _build_transformer(weights)
        mel = under("codec.", weights)
        mel_codec = TexturedMelCodec if "texture" in mel else MelCodec
        codec: Codec | None = mel_codec(**mel) if mel else None
    if codec is None:
        codec = _load_vae(
            _beside(path, RELEASED_VAE) or hub.find_file(runtime, "ezaudio", REPO, RELEASED_VAE)
        )
    whole = torch.nn.ModuleList([transformer, codec])
    identity = fingerprint(whole), checksum(whole.state_dict().values())
    transformer.set_precision(_DTYPES[precision])
    if compiled:
        _compile(transformer)
    placed = runtime.place(transformer), runtime.place(codec)
    defaults = (MINI_SAMPLING, MINI_SAMPLING) if mel else (Sampling(), INPAINTING)
    return EzAudio(name, *identity, precision, *placed, *defaults, runtime, path, compiled)


def resolve_precision(precision: str, runtime: Runtime) -> str:
    if precision not in PRECISIONS:
        raise ScoreError(f"Precision must be one of {', '.join(PRECISIONS)}, not {precision}.")
    if precision == "auto":
        return "fp16" if runtime.prefers_fp16() else "fp32"
    return precision


def _compile(transformer: Trunk) -> None:
    """Block by block: they share their code, so only the kinds with and without a skip compile."""
    from torch._dynamo.exc import TorchDynamoException

    def run(compiled: Callable[..., torch.Tensor], *arguments: object) -> torch.Tensor:
        try:
            return compiled(*arguments)
        except TorchDynamoException as error:
            reason = first_line(getattr(error, "inner_exception", error))
            raise ScoreError(
                f"torch.compile does not work here ({reason}). Turn compile off."
            ) from None

    for block in transformer.blocks:
        compiled = torch.compile(block.forward, dynamic=True)
        block.forward = partial(run, compiled)  # type: ignore[method-assign]


def _locate(model: str, runtime: Runtime) -> tuple[str, Path]:
    if named := MODELS.get(name := model.lower()):
        if isinstance(named.file, Path):
            return name, named.file
        return name, hub.find_file(runtime, "ezaudio", REPO, named.file, _SHARE_IN_FP16)
    places = [Path(model).expanduser(), *(f / model for f in runtime.model_folders("ezaudio"))]
    if path := next(filter(Path.is_file, places), None):
        return path.name, path
    raise ScoreError(
        f"There is no model file at {model}. Choose l, xl or mini-2, or give the path of a "
        f"transformer file such as {MODELS['l'].file}."
    )


def _beside(transformer: Path, released: str) -> Path | None:
    """Another file of the release: where that has it, or in the transformer's own folder."""
    folder, name = transformer.absolute().parent, Path(released).relative_to("ckpts")
    return next(
        filter(Path.is_file, [folder.parent / name, folder / name, folder / name.name]), None
    )


def _build_transformer(released: Weights) -> Transformer:
    weights = {
        name.removeprefix("model."): tensor
        for name, tensor in released.items()
        if not name.endswith("inv_freq") and not name.startswith("codec.")
    }
    width, text_width = weights["context_embed.0.weight"].shape
    if text_width not in ENCODERS:
        raise ValueError(f"no FLAN-T5 has width {text_width}")
    sizes = Sizes(
        width=width,
        depth=len({name.split(".")[0] for name in under("in_blocks.", weights)}),
        heads=width // len(weights["mid_block.attn.norm_q.weight"]),
        hidden=weights["mid_block.mlp.net.2.weight"].shape[1],
        modulation_rank=len(weights["mid_block.adaln.lora_a.weight"]) // 6,
        text_width=text_width,
    )
    with torch.device("meta"):
        transformer = Transformer(sizes)
    assign(transformer, weights)
    return transformer


def _load_vae(path: Path) -> Vae:
    with reading(path, "EzAudio's VAE"):
        weights = Vae.convert(under("autoencoder.", read_weights(path, "state_dict")))
        with torch.device("meta"):
            vae = Vae(channels=len(weights["encoder.0.bias"]))
        assign(vae, weights)
    return vae
