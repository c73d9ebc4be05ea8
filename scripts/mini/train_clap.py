"""Train the mini CLAP on ESC-10 and report its accuracy on a fold kept out of training."""

import argparse
import copy
import json
import random
from pathlib import Path

import esc10
import torch
import torch.nn.functional as F
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from torch import Tensor
from transformers import ClapConfig, ClapModel

from score_audio import mini
from score_audio.audio.clip import Clip
from score_audio.ezaudio.codecs import SAMPLE_RATE, MelCodec
from score_audio.ezaudio.transformer import LATENT_CHANNELS
from score_audio.rewards import clap_features

SPECIAL = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
UNKNOWN = 3
EMBEDDING = 64
RATE = clap_features.SAMPLE_RATE
LENGTHS = (100, 150, 200, 200, 300, 400, 500)  # frames of 10 ms
WINDOW_FRAMES = 1001
SILENCE_DB = -100.0
SHARPNESS = 6  # a soft contrast leaves the cosine graded, which a reward needs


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
    # Patches of twice the usual size: one attention window then spans all the mel bands.
    audio = {
        "patch_size": 8,
        "patch_stride": [8, 8],
        "patch_embeds_hidden_size": 48,
        "hidden_size": 192,
        "depths": [1, 1, 1],
        "num_attention_heads": [2, 4, 8],
        "mlp_ratio": 2.0,
        "hidden_dropout_prob": 0.0,
    }
    model = ClapModel(ClapConfig(text_config=text, audio_config=audio, projection_dim=EMBEDDING))
    for layer in model.modules():
        if isinstance(layer, (torch.nn.Linear, torch.nn.Conv2d)):
            layer.reset_parameters()  # transformers' own scales are meant for the full-size model
    return model


def embed_texts(model: ClapModel, tokenizer: Tokenizer, texts: list[str]) -> Tensor:
    rows = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
    if model.training:  # users type words that it has never seen
        for row in rows:
            for _ in range(random.choice((0, 0, 1, 2, 4, 8))):
                row.insert(random.randrange(1, len(row)), UNKNOWN)
    width = max(map(len, rows))
    ids = torch.tensor([row + [1] * (width - len(row)) for row in rows], device=model.device)
    return model.get_text_features(ids, ids != 1).pooler_output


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


def random_windows(mels: Tensor) -> Tensor:
    """Augment (B, frames, bands) decibels, and fill CLAP's window as its front end does."""
    length = random.choice(LENGTHS)
    positions = esc10.loud_positions((10 ** (mels / 10)).mean(2), length)
    crops = mels.take_along_dim(positions[:, :, None], 1)
    level = -26 * torch.rand(len(crops), 1, 1, device=mels.device)
    curves = 4 * torch.randn(len(crops), 1, 5, device=mels.device)
    crops = crops + level + F.interpolate(curves, crops.shape[2], mode="linear")
    repeated = crops.clamp(min=SILENCE_DB).repeat(1, WINDOW_FRAMES // length, 1)
    return F.pad(repeated, (0, 0, 0, WINDOW_FRAMES - repeated.shape[1]), value=SILENCE_DB)[:, None]


def save(model: ClapModel, tokenizer: Tokenizer, folder: Path) -> None:
    copy.deepcopy(model).half().save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", **SPECIAL}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=2), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("esc10", type=Path)
    parser.add_argument("--out", type=Path, default=mini.CLAP)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--batch", type=int, default=16)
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

    mels = torch.cat([front_end(part)[:, 0] for part in training.audio.split(16)])
    unheard = front_end(torch.stack([clap_features.fill_window(0.3 * a) for a in held_out.audio]))
    # Both towers learn one fixed direction per sound, so neither waits for the other.
    directions = torch.nn.init.orthogonal_(torch.empty(len(captions), EMBEDDING)).to(device)

    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    rate = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 1e-3, args.steps, pct_start=0.1, cycle_momentum=False
    )
    for step in range(1, args.steps + 1):
        model.train()
        clips = torch.randint(len(training.audio), (args.batch,), device=device)
        heard = model.get_audio_features(random_windows(mels[clips])).pooler_output
        read = embed_texts(model, tokenizer, [random.choice(texts) for texts in captions])
        error = F.cross_entropy(SHARPNESS * heard @ directions.T, training.sounds[clips])
        error += 1 - F.cosine_similarity(read, directions).mean()
        optimizer.zero_grad()
        error.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        rate.step()
        if step % 200 == 0 or step == args.steps:
            model.eval()
            with torch.no_grad():
                prompts = embed_texts(model, tokenizer, list(mini.PROMPTS))
                guesses = model.get_audio_features(unheard).pooler_output @ prompts.T
            accuracy = (guesses.argmax(1) == held_out.sounds).float().mean()
            print(f"step {step}: loss {error.item():.3f}, held out {accuracy:.1%}", flush=True)
            save(model, tokenizer, args.out)


if __name__ == "__main__":
    main()
