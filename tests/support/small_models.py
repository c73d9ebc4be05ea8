"""ComfyUI's own audio model and VAE classes, small and untrained. Needs the host on sys.path."""

from functools import partial
from typing import NamedTuple
from unittest.mock import patch

import comfy.ldm.ace.model
import comfy.ldm.ace.vae.music_dcae_pipeline as dcae
import comfy.sd
import torch
from comfy import model_base, supported_models
from comfy.ldm.audio import embedders, vae_sa3
from comfy.model_patcher import ModelPatcher


class Small(NamedTuple):
    model: ModelPatcher
    vae: comfy.sd.VAE
    conditioning: object  # of a text
    latent: dict  # empty, as the host's node for this model makes it


def _fill(module, gain=1.0):
    """comfy.ops leaves its parameters uninitialised."""
    generator = torch.Generator().manual_seed(0)
    for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
        if name.endswith("inv_freq"):
            tensor.data = 10000 ** -(torch.arange(len(tensor)) / len(tensor))
        elif isinstance(tensor, torch.nn.Parameter):
            draw = torch.randn(tensor.shape, generator=generator)
            if name.endswith(("original0", "weight_g")):
                tensor.data = gain + 0.02 * draw
            elif tensor.dim() > 1:
                tensor.data = gain * draw / max(tensor[0].numel(), 1) ** 0.5
            else:
                tensor.data = 0.02 * draw + name.endswith(("weight", "gamma", "alpha", "std"))


def _patcher(config_class, model_class, sizes, **arguments):
    config = config_class(config_class.unet_config | sizes)
    config.set_inference_dtype(torch.float32, None)
    model = model_class(config, **arguments)
    _fill(model)
    return ModelPatcher(model.eval(), torch.device("cpu"), torch.device("cpu"))


def _vae(kind, keys, gain, **small):
    """The host's loader tells a VAE by a few of its keys, and then builds it at full size."""
    build = kind.__init__
    with (
        patch.object(kind, "__init__", lambda self, **given: build(self, **given | small)),
        patch.object(torch.nn.Module, "load_state_dict", return_value=([], [])),
    ):
        vae = comfy.sd.VAE(keys, dtype=torch.float32)
    _fill(vae.first_stage_model, gain)
    return vae


def _oobleck(first_kernel):
    keys = {
        "decoder.layers.1.layers.0.beta": torch.zeros(1),
        "decoder.layers.2.layers.1.weight_v": torch.zeros(1, 1, first_kernel),
    }
    return _vae(comfy.sd.AudioOobleckVAE, keys, 0.8, channels=4)


def _conditioning(width, **extras):
    def of(text):
        generator = torch.Generator().manual_seed(sum(text.encode()))
        return [[torch.randn(1, 4, width, generator=generator), dict(extras)]]

    return of


def _seconds(features="learned"):
    return embedders.NumberConditioner(768, fourier_features_type=features).state_dict()


def _stable_latent(frames):
    return {"samples": torch.zeros(1, 64, frames), "downscale_ratio_temporal": 2048}


def stable_audio_open():
    sizes = {"embed_dim": 64, "depth": 1, "num_heads": 1, "project_cond_tokens": True}
    embedded = {f"seconds_{end}_embedder_weights": _seconds() for end in ("start", "total")}
    model = _patcher(supported_models.StableAudio, model_base.StableAudio1, sizes, **embedded)
    return Small(model, _oobleck(16), _conditioning(768), _stable_latent(12))


def stable_audio_3():
    sizes = {
        "embed_dim": 64,
        "depth": 1,
        "num_heads": 1,
        "io_channels": 256,
        "global_cond_dim": 768,
        "project_cond_tokens": True,
        "global_cond_type": "adaLN",
        "timestep_features_type": "expo",
        "local_add_cond_dim": 257,
    }
    embedded = {"seconds_total_embedder_weights": _seconds("expo")}
    model = _patcher(supported_models.StableAudio3, model_base.StableAudio3, sizes, **embedded)
    keys = {"decoder.layers.3.transformers.0.pre_norm.alpha": torch.zeros(1)}
    vae = _vae(vae_sa3.SA3AudioVAE, keys, 0.8, channels=32, transformer_depths=1)
    return Small(model, vae, _conditioning(768), _stable_latent(12))


def ace_step():
    sizes = {"num_layers": 1, "num_attention_heads": 2, "attention_head_dim": 16}
    sizes |= {"lyric_hidden_size": 32, "ssl_latent_dims": [8, 8], "max_position": 512}
    lyrics = partial(comfy.ldm.ace.model.LyricEncoder, output_size=32, linear_units=8, num_blocks=1)
    with patch.object(comfy.ldm.ace.model, "LyricEncoder", lyrics):
        model = _patcher(supported_models.ACEStep, model_base.ACEStep, sizes)
    halves = {"block_out_channels": (8, 16, 32, 32), "layers_per_block": (1, 1, 1, 1)}
    mel = {f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in halves.items()}
    vocoder = {"depths": [1] * 4, "dims": [16] * 4, "num_mels": 16, "upsample_initial_channel": 128}
    vocoder |= {"resblock_kernel_sizes": (3,), "resblock_dilation_sizes": ((1, 3, 5),)}
    keys = {"vocoder.backbone.channel_layers.0.0.bias": torch.zeros(1)}
    vae = _vae(dcae.MusicDCAE, keys, 1.0, dcae_config=mel, vocoder_config=vocoder)
    text = _conditioning(768, conditioning_lyrics=torch.ones(1, 3, dtype=torch.long))
    return Small(model, vae, text, {"samples": torch.zeros(1, 8, 16, 6)})


def ace_step_15():
    widths = ("hidden_size", "intermediate_size", "encoder_hidden_size", "text_hidden_dim")
    sizes = dict.fromkeys((*widths, "encoder_intermediate_size", "fsq_dim"), 32)
    sizes |= {f"num_{part}_layers": 1 for part in ("dit", "lyric", "timbre", "tokenizer")}
    sizes |= {"num_heads": 2, "encoder_num_heads": 2, "num_kv_heads": 1, "head_dim": 16}
    model = _patcher(supported_models.ACEStep15, model_base.ACEStep15, sizes)
    text = _conditioning(32, conditioning_lyrics=torch.ones(1, 3, 32))
    latent = {"samples": torch.zeros(1, 64, 15), "downscale_ratio_temporal": 1764}
    return Small(model, _oobleck(12), text, latent)


def image_model():
    sizes = {"image_model": "flux", "in_channels": 16, "out_channels": 16, "patch_size": 2}
    sizes |= {"vec_in_dim": 8, "context_in_dim": 8, "hidden_size": 16, "mlp_ratio": 1.0}
    sizes |= {"num_heads": 1, "depth": 0, "depth_single_blocks": 0, "axes_dim": [4, 6, 6]}
    sizes |= {"theta": 10_000, "qkv_bias": True, "txt_ids_dims": []}
    return _patcher(supported_models.Flux, model_base.Flux, sizes)


MODELS = {
    "Stable Audio Open": stable_audio_open,
    "Stable Audio 3": stable_audio_3,
    "ACE-Step": ace_step,
    "ACE-Step 1.5": ace_step_15,
}
