"""Train the mini generator: EzAudio's transformer at width 256, on a mel codec."""

import argparse
import random
from pathlib import Path

import esc10
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from score_audio import mini
from score_audio.ezaudio.codecs import SAMPLE_RATE, SAMPLES_PER_FRAME, MelCodec
from score_audio.ezaudio.model import load_ezaudio
from score_audio.ezaudio.schedule import TRAINING_STEPS, training_signal
from score_audio.ezaudio.transformer import LATENT_CHANNELS, Known, Sizes, Transformer
from score_audio.runtime import Runtime

SIZES = Sizes(width=256, depth=2, heads=4, hidden=512, modulation_rank=4, text_width=512)
LENGTHS = (25, 50, 75, 100, 100, 100, 150, 200, 250)  # frames


def encoded_captions(cache: Path) -> dict[str, Tensor]:
    """T5's output for the empty prompt and every caption, saved so that training needs no hub."""
    if not cache.exists():
        from transformers import AutoTokenizer, T5EncoderModel

        by_sound = esc10.captions()
        texts = ["", *(text for texts in by_sound for text in texts)]
        sounds = [-1, *(sound for sound, texts in enumerate(by_sound) for _ in texts)]
        name = "google/flan-t5-small"
        tokens = AutoTokenizer.from_pretrained(name)(texts, padding=True, return_tensors="pt")
        with torch.no_grad():
            text = T5EncoderModel.from_pretrained(name)(**tokens).last_hidden_state
        mask = tokens["attention_mask"].bool()
        cache.parent.mkdir(parents=True, exist_ok=True)
        save_file({"text": text.half(), "mask": mask, "sounds": torch.tensor(sounds)}, cache)
    return load_file(cache)


def fit_codec(audio: Tensor) -> MelCodec:
    """Whiten by PCA, but leave the strong components louder so that they are denoised first."""
    plain = MelCodec(torch.zeros(LATENT_CHANNELS, 1), torch.eye(LATENT_CHANNELS))
    frames = plain.encode(audio[:, None].cpu()).transpose(0, 1).flatten(1)
    variances, components = torch.linalg.eigh(frames.cov())
    spread = variances.sqrt()
    wanted = (spread / spread.median()).sqrt().clamp(min=1)
    return MelCodec(frames.mean(1, keepdim=True), (components * wanted / spread).T.contiguous())


def new_model() -> Transformer:
    model = Transformer(SIZES)
    quiet_at_first = ("attn.proj", "mlp.net.2", "lora_b", "time_ada", "final_block.linear")
    for name, parameter in model.named_parameters():
        if any(part in name for part in quiet_at_first):
            nn.init.zeros_(parameter)
    return model


def inpainting_task(clean: Tensor) -> Known:
    """A quarter of the examples keep the frames outside one span, which may touch either end."""
    batch, frames, device = len(clean), clean.shape[-1], clean.device
    centre, share, draw = torch.rand(3, batch, 1, 1, device=device)
    distance = (torch.arange(frames, device=device) / frames - centre).abs()
    return Known(clean, (distance < 0.08 + 0.4 * share) | (draw > 0.25))


def loss(model: Transformer, clean: Tensor, text: Tensor, mask: Tensor, levels: Tensor) -> Tensor:
    timesteps = torch.randint(TRAINING_STEPS, (len(clean),), device=clean.device)
    signal = levels[timesteps][:, None, None]
    noise, noise_level = torch.randn_like(clean), (1 - signal**2).sqrt()
    modulation = model.modulate(timesteps).transpose(0, 1)[:, :, None]
    noisy = signal * clean + noise_level * noise
    predicted = model(noisy, modulation, [model.read(text, mask)], inpainting_task(clean))[0]
    return F.mse_loss(predicted, signal * noise - noise_level * clean)


def save(model: nn.Module, codec: MelCodec, path: Path) -> None:
    weights = {f"model.{name}": tensor.half() for name, tensor in model.state_dict().items()}
    weights |= {f"codec.{name}": tensor for name, tensor in codec.state_dict().items()}
    save_file(weights, path, metadata={"version": "1"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("esc10", type=Path)
    parser.add_argument("--out", type=Path, default=mini.GENERATOR)
    parser.add_argument("--text-cache", type=Path, default=Path(".cache/mini-text.safetensors"))
    parser.add_argument("--steps", type=int, default=3500)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--rate", type=float, default=1.5e-3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--start-from", type=Path, help="weights to train further")
    args = parser.parse_args()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(args.seed)
    random.seed(args.seed)
    torch.set_float32_matmul_precision("high")

    captions = {name: t.to(device) for name, t in encoded_captions(args.text_cache).items()}
    recordings = esc10.read(args.esc10, SAMPLE_RATE, device)
    model, codec = new_model(), fit_codec(recordings.audio)
    if args.start_from:
        earlier = load_ezaudio(args.start_from, Runtime("cpu"))
        model.load_state_dict(earlier.transformer.module.state_dict())
        codec = earlier.codec.module
    model, codec = model.to(device), codec.to(device)
    recordings = recordings.at_every_speed()
    latents = codec.encode(recordings.audio[:, None])
    power = recordings.audio.unflatten(1, (-1, SAMPLES_PER_FRAME)).square().mean(2)
    describes = (recordings.sounds[:, None] == captions["sounds"]).float()
    levels = training_signal().to(device)

    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.998))
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    rate = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, args.rate, args.steps, pct_start=0.05, cycle_momentum=False
    )
    for step in range(1, args.steps + 1):
        clips = torch.randint(len(latents), (args.batch,), device=device)
        frames = esc10.loud_positions(power[clips], random.choice(LENGTHS))
        clean = latents[clips].take_along_dim(frames[:, None], 2)
        caption = torch.multinomial(describes[clips], 1)[:, 0]
        caption *= torch.rand(args.batch, device=device) > 0.1  # row 0 is the empty prompt
        error = loss(
            model, clean, captions["text"][caption].float(), captions["mask"][caption], levels
        )
        optimizer.zero_grad()
        error.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        rate.step()
        average.update_parameters(model)
        if step % 500 == 0 or step == args.steps:
            print(f"step {step}: loss {error.item():.4f}", flush=True)
            save(average.module, codec, args.out)


if __name__ == "__main__":
    main()
