"""Train the mini CLAP on ESC-10 and report its accuracy on a fold kept out of training."""

import argparse
import copy
import json
import random
from pathlib import Path

import esc10
import torch
import torch.nn.functional as F
import torchaudio.functional as AF
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from torch import Tensor
from transformers import ClapConfig, ClapModel

from score_audio import mini
from score_audio.audio import Clip
from score_audio.ezaudio.codecs import SAMPLE_RATE, MelCodec
from score_audio.ezaudio.transformer import LATENT_CHANNELS
from score_audio.rewards import clap_features

SPECIAL = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
UNKNOWN = 3
RATE = clap_features.SAMPLE_RATE
LENGTHS = (50, 75, 100, 100, 150, 200, 250)  # fiftieths of a second
SHARPNESS = 10  # a soft contrast leaves the cosine graded, which a reward needs


def new_tokenizer() -> Tokenizer:
    tokenizer = Tokenizer(models.WordLevel(unk_token="<unk>"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    texts = [text for texts in esc10.captions() for text in texts]
    trainer = trainers.WordLevelTrainer(special_tokens=list(SPECIAL.values()))
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return tokenizer


def new_model(vocabulary: int) -> ClapModel:
    text = {
        "vocab_size": vocabulary,
        "hidden_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 4,
        "intermediate_size": 128,
        "max_position_embeddings": 80,
    }
    audio = {
        "patch_embeds_hidden_size": 32,
        "hidden_size": 256,
        "depths": [1, 1, 2, 1],
        "num_attention_heads": [2, 4, 8, 8],
        "drop_path_rate": 0.1,
    }
    return ClapModel(ClapConfig(text_config=text, audio_config=audio, projection_dim=64))


def embed_texts(model: ClapModel, tokenizer: Tokenizer, texts: list[str]) -> Tensor:
    rows = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
    if model.training:  # users type words that it has never seen
        for row in rows:
            for _ in range(random.choice((0, 0, 1, 2, 4, 8))):
                row.insert(random.randrange(1, len(row)), UNKNOWN)
    width = max(map(len, rows))
    ids = torch.tensor([row + [1] * (width - len(row)) for row in rows], device=model.device)
    return model.get_text_features(ids, ids != 1).pooler_output


def windows(audio: Tensor) -> Tensor:
    return torch.stack([clap_features.fill_window(clip) for clip in audio])


def with_codec_copies(recordings: esc10.Recordings) -> esc10.Recordings:
    """Each recording also as the mini generator's codec renders it."""
    codec = MelCodec(torch.zeros(LATENT_CHANNELS, 1), torch.eye(LATENT_CHANNELS))
    device = recordings.audio.device
    codec.to(device)
    copies = []
    for part in recordings.audio.split(16):  # as the channels of one clip
        narrow = Clip(part.cpu(), RATE).resampled(SAMPLE_RATE).samples.to(device)
        rendered = codec.decode(codec.encode(narrow[:, None]))[:, 0]
        copies.append(Clip(rendered.cpu(), SAMPLE_RATE).resampled(RATE).samples.to(device))
    audio = torch.cat([recordings.audio, *copies])
    return esc10.Recordings(audio, recordings.sounds.repeat(2), recordings.folds.repeat(2))


def random_crops(audio: Tensor) -> Tensor:
    """Crops at random levels, each with a faint trace of another recording behind it."""
    frames = audio.unflatten(1, (-1, RATE // 50))
    positions = esc10.loud_positions(frames.square().mean(2), random.choice(LENGTHS))
    crops = frames.take_along_dim(positions[:, :, None], 1).flatten(1)
    crops = crops / crops.abs().amax(1, keepdim=True).clamp(min=1e-4)
    level, trace = torch.rand(2, len(crops), 1, device=audio.device)
    return (crops + crops.roll(1, 0) * 10 ** (-1.2 - 3 * trace)) * 10 ** (-1.3 * level)


def recolour(features: Tensor) -> Tensor:
    """A random smooth equaliser, and a masked band and stretch."""
    curves = 5 * torch.randn(len(features), 1, 5, device=features.device)
    features = features + F.interpolate(curves, features.shape[-1], mode="linear")[:, None]
    middle = float(features.mean())
    features = AF.mask_along_axis_iid(features, 10, middle, 3)
    return AF.mask_along_axis_iid(features, 100, middle, 2)


def save(model: ClapModel, tokenizer: Tokenizer, folder: Path) -> None:
    copy.deepcopy(model).half().save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", **SPECIAL}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=2), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("esc10", type=Path)
    parser.add_argument("--out", type=Path, default=mini.CLAP)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--batch", type=int, default=64)
    args = parser.parse_args()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(0)
    random.seed(0)
    torch.set_float32_matmul_precision("high")

    recordings = esc10.read(args.esc10, RATE, device)
    held_out = recordings.where(recordings.folds == esc10.HELD_OUT_FOLD)
    training = recordings.where(recordings.folds != esc10.HELD_OUT_FOLD)
    training = with_codec_copies(training.at_every_speed())
    captions, tokenizer = esc10.captions(), new_tokenizer()
    model = new_model(tokenizer.get_vocab_size()).to(device)
    front_end = clap_features.ClapFeatures(fused=False).to(device)

    def similarity(features: Tensor, texts: list[str]) -> Tensor:
        heard = model.get_audio_features(features).pooler_output
        return heard @ embed_texts(model, tokenizer, texts).T

    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    rate = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 1e-3, args.steps, pct_start=0.1, cycle_momentum=False
    )
    for step in range(1, args.steps + 1):
        model.train()
        clips = torch.randint(len(training.audio), (args.batch,), device=device)
        features = recolour(front_end(windows(random_crops(training.audio[clips]))))
        logits = SHARPNESS * similarity(features, [random.choice(texts) for texts in captions])
        error = F.cross_entropy(logits, training.sounds[clips])
        optimizer.zero_grad()
        error.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        rate.step()
        if step % 500 == 0 or step == args.steps:
            model.eval()
            with torch.no_grad():
                guesses = similarity(front_end(windows(0.3 * held_out.audio)), list(mini.PROMPTS))
            accuracy = (guesses.argmax(1) == held_out.sounds).float().mean()
            print(f"step {step}: loss {error.item():.3f}, held out {accuracy:.1%}", flush=True)
            save(model, tokenizer, args.out)


if __name__ == "__main__":
    main()
