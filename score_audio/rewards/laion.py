"""Read LAION's own CLAP checkpoints into transformers' ClapModel."""

import re

from transformers import ClapConfig

from ..runtime.weights import Weights, under

TOKENIZER = "FacebookAI/roberta-base"

_UNUSED = re.compile(
    r"spectrogram_extractor|logmel_extractor|tscam_conv|audio_branch\.head|_transform\.|attn_mask"
)
_RENAMES = (
    (r"^text_branch\.", "text_model."),
    (r"^audio_branch\.", "audio_model.audio_encoder."),
    (r"_projection\.0\.", "_projection.linear1."),
    (r"_projection\.2\.", "_projection.linear2."),
    (r"\.bn0\.", ".batch_norm."),
    (r"\.norm1\.", ".layernorm_before."),
    (r"\.norm2\.", ".layernorm_after."),
    (r"\.mlp\.fc1\.", ".intermediate.dense."),
    (r"\.mlp\.fc2\.", ".output.dense."),
    (r"\.attn\.proj\.", ".attention.output.dense."),
    (r"\.attn\.", ".attention.self."),
)


def convert(saved: Weights) -> tuple[ClapConfig, Weights]:
    original = under("module.", saved) or saved  # saved from DistributedDataParallel, or not
    weights = {}
    for name, tensor in original.items():
        if _UNUSED.search(name):
            continue
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        if ".qkv." in name:
            for role, part in zip(("query", "key", "value"), tensor.chunk(3), strict=True):
                weights[name.replace("qkv", role)] = part
        else:
            weights[name] = tensor
    return _config(original), weights


def _config(original: Weights) -> ClapConfig:
    width = len(original["audio_branch.patch_embed.proj.bias"])
    stages = [under(f"audio_branch.layers.{stage}.blocks.", original) for stage in range(4)]
    fused = "audio_branch.patch_embed.mel_conv2d.weight" in original
    audio = {
        "patch_embeds_hidden_size": width,
        "hidden_size": 8 * width,
        "depths": [len({name.split(".")[0] for name in stage}) for stage in stages],
        "enable_fusion": fused,
        "fusion_type": "aff_2d" if fused else None,
    }
    # LAION's text tower is roberta-base, whose epsilon is not ClapTextConfig's default.
    return ClapConfig(text_config={"layer_norm_eps": 1e-5}, audio_config=audio)
