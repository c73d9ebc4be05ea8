"""Train mini-2: EzAudio's transformer at width 256, on a mel codec."""

import argparse
import random
import time
from pathlib import Path

import esc10
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from score_audio import mini
from score_audio.audio.clip import Clip
from score_audio.ezaudio import text
from score_audio.ezaudio.codecs import TexturedMelCodec
from score_audio.ezaudio.schedule import TRAINING_STEPS, training_signal
from score_audio.ezaudio.transformer import LATENT_CHANNELS, Known, Sizes, Transformer
from score_audio.ezaudio.vae import SAMPLE_RATE, SAMPLES_PER_FRAME
from score_audio.models import MODELS
from score_audio.rewards.clap import Clap
from score_audio.rewards.hearing import hear
from score_audio.runtime.devices import Runtime
from score_audio.runtime.weights import Weights, assign, under
from score_audio.settings import CLAP_MODELS

SIZES = Sizes(width=256, depth=2, heads=4, hidden=512, modulation_rank=3, text_width=512)
LENGTHS = (25, 50, 75, 100, 100, 100, 100, 150, 200, 250)  # frames
BATCH_FRAMES = 1600
STRETCH = 16  # frames over which a texture is measured
TEXTURE_RANGE = (0.08, 1.0)
# By block, the rotations that its attention starts on: near, wider, the whole clip, and near again.
ROTATIONS = (slice(12), slice(6, 18), slice(0), slice(12), slice(12))
WARM_UP = 40
CLEAREST, MOST_DISTINCT = 8, 4  # recordings of each sound
SECOND_RATE = 0.5  # of the first stage's


def encoded_captions(device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """T5's padded output, its mask and the sound of each caption. Row 0 is the empty prompt."""
    by_sound = esc10.captions()
    texts = ["", *(caption for captions in by_sound for caption in captions)]
    sounds = [-1, *(sound for sound, captions in enumerate(by_sound) for _ in captions)]
    rows = [row[0] for row in text.encode(texts, SIZES.text_width, Runtime("cpu"))]
    padded = nn.utils.rnn.pad_sequence(rows, batch_first=True).to(device)
    return padded, padded.any(-1), torch.tensor(sounds, device=device)


def fit_codec(audio: Tensor) -> TexturedMelCodec:
    """Whiten by PCA, but leave the strong components louder so that they are denoised first."""
    audio, flat = audio[:, None].cpu(), torch.ones(LATENT_CHANNELS, 2)
    plain = TexturedMelCodec(torch.zeros(LATENT_CHANNELS, 1), torch.eye(LATENT_CHANNELS), flat)
    frames = plain.encode(audio).transpose(0, 1).flatten(1)
    variances, components = torch.linalg.eigh(frames.cov())
    spread = variances.sqrt()
    wanted = (spread / spread.median()).sqrt().clamp(min=1)
    mean, whiten = frames.mean(1, keepdim=True), (components * wanted / spread).T.contiguous()

    window = torch.hann_window(STRETCH)
    stretches = TexturedMelCodec(mean, whiten, flat).encode(audio).unfold(2, STRETCH, STRETCH // 2)
    power = torch.fft.rfft(stretches * window / window.norm()).abs().square().mean(2)
    return TexturedMelCodec(mean, whiten, power.median(0).values.sqrt().clamp(*TEXTURE_RANGE))


def clearest(latents: Tensor, sounds: Tensor, codec: nn.Module, distinct: bool) -> Tensor:
    """True for the recordings of each sound that CLAP knows best once the codec has had them.

    If `distinct`, best means by the widest margin over the other sounds' prompts.
    """
    clips = [hear(Clip(codec.decode(z[None])[0].cpu(), SAMPLE_RATE), True).clip for z in latents]
    clap = Clap(CLAP_MODELS[0], Runtime(latents.device))
    heard = torch.stack(list(clap.listen(clips, [""] * len(clips))))
    words = torch.stack([clap.embed_text(prompt) for prompt in mini.PROMPTS])
    matches = (heard @ words.T).to(latents.device)
    scores = matches.take_along_dim(sounds[:, None], 1)[:, 0]
    if distinct:
        scores = scores - matches.scatter(1, sounds[:, None], -1).amax(1)
    kept = MOST_DISTINCT if distinct else CLEAREST
    return ((sounds[:, None] == sounds) & (scores[:, None] < scores)).sum(1) < kept


def centred_positions(power: Tensor, length: int) -> Tensor:
    """For each row of `power`, a crop drawn by the level of its middle, so few cut off a sound."""
    taper = torch.hann_window(length, device=power.device)[None, None]
    level = F.conv1d(power[:, None], taper)[:, 0].clamp(min=0).sqrt()
    return torch.multinomial(level + 1e-8, 1) + torch.arange(length, device=power.device)


@torch.no_grad()
def new_model() -> Transformer:
    model = Transformer(SIZES)
    quiet_at_first = ("attn.proj", "mlp.net.2", "lora_b", "time_ada", "final_block.linear")
    for name, parameter in model.named_parameters():
        if any(part in name for part in quiet_at_first):
            parameter.zero_()
    nn.init.dirac_(model.final_block.final_layer.weight)
    # A bias shared by queries and keys on fast rotations makes heads start out local.
    for block, pairs in zip(model.blocks, ROTATIONS, strict=True):
        for norm in (block.attn.norm_q, block.attn.norm_k):
            norm.weight.fill_(0.5)
            norm.bias.view(2, -1)[:, pairs] = 1.5
    return model


def new_optimizers(model: Transformer) -> list[torch.optim.Optimizer]:
    matrices, others = [], []
    for name, parameter in model.named_parameters():
        per_frame = any(part in name for part in (".attn.", ".mlp.net.", "skip_linear"))
        (matrices if per_frame and parameter.dim() == 2 else others).append(parameter)
    return [
        torch.optim.Muon(matrices, lr=0.012, momentum=0.9, weight_decay=0.03),
        torch.optim.AdamW(others, lr=2e-3, weight_decay=0.02, fused=True),
    ]


def inpainting_task(clean: Tensor, inpaints: Tensor) -> Known:
    """Those examples keep the frames outside one span, which may touch either end."""
    batch, frames, device = len(clean), clean.shape[-1], clean.device
    centre, share = torch.rand(2, batch, 1, 1, device=device)
    distance = (torch.arange(frames, device=device) / frames - centre).abs()
    return Known(clean, (distance < 0.08 + 0.4 * share) | ~inpaints[:, None, None])


def loss(model: Transformer, known: Known, words: Tensor, mask: Tensor) -> Tensor:
    clean = known.latent
    timesteps = torch.randint(TRAINING_STEPS, (len(clean),))
    signal = training_signal()[timesteps][:, None, None].to(clean.device)
    noise, noise_level = torch.randn_like(clean), (1 - signal**2).sqrt()
    modulation = model.modulate(timesteps.to(clean.device)).transpose(0, 1)[:, :, None]
    noisy = signal * clean + noise_level * noise
    with sdpa_kernel(SDPBackend.MATH):  # the fused kernel's bf16 gradients are slow on a CPU
        predicted = model(noisy, modulation, [model.read(words, mask)], known, torch.bfloat16)[0]
    errors = F.mse_loss(predicted, signal * noise - noise_level * clean, reduction="none")
    return (errors * known.regenerate).mean() + 0.1 * (errors * ~known.regenerate).mean()


def save(model: nn.Module, codec: nn.Module, path: Path, earlier: Weights | None) -> None:
    """With `earlier` weights, their mean: each stage alone confuses other sounds."""
    weights = {f"model.{name}": tensor.half().cpu() for name, tensor in model.state_dict().items()}
    if earlier:
        weights = {n: ((t.float() + earlier[n].float()) / 2).half() for n, t in weights.items()}
    weights |= {f"codec.{name}": tensor for name, tensor in codec.state_dict().items()}
    save_file({name: t.contiguous() for name, t in weights.items()}, path, {"version": "1"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("esc10", type=Path)
    parser.add_argument("--out", type=Path, default=MODELS["mini-2"].file)
    parser.add_argument("--steps", type=int, default=9000)
    parser.add_argument("--start-from", type=Path, help="go on, with the most distinct recordings")
    args = parser.parse_args()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(0)
    random.seed(0)

    words, masks, sounds = encoded_captions(device)
    recordings = esc10.read(args.esc10, SAMPLE_RATE, device)
    model, earlier = new_model(), load_file(args.start_from) if args.start_from else None
    if earlier:
        assign(model, under("model.", earlier))
        codec = TexturedMelCodec(**under("codec.", earlier))
    else:
        codec = fit_codec(recordings.audio)
    model, codec = model.to(device), codec.to(device)
    latents = torch.cat([codec.encode(part[:, None]) for part in recordings.audio.split(32)])
    clear = clearest(latents, recordings.sounds, codec, bool(args.start_from)).float()
    power = recordings.audio.unflatten(1, (-1, SAMPLES_PER_FRAME)).square().mean(2)
    describes = (recordings.sounds[:, None] == sounds).float()

    def share_of_rate(step: int) -> float:
        most = SECOND_RATE if args.start_from else 1
        return most * min((step + 1) / WARM_UP, 1, 2 * (1 - step / args.steps))

    average = AveragedModel(
        model, multi_avg_fn=get_ema_multi_avg_fn(0.99 if args.start_from else 0.997)
    )
    optimizers = new_optimizers(model)
    rates = [torch.optim.lr_scheduler.LambdaLR(each, share_of_rate) for each in optimizers]
    shares = torch.tensor([[0.25], [0.1]], device=device)
    errors, start = [], time.monotonic()
    for step in range(1, args.steps + 1):
        length = random.choice(LENGTHS)
        inpaints, unprompted = torch.rand(2, BATCH_FRAMES // length, device=device) < shares
        # A prompt alone learns from clear examples. Inpainting has to fit into any recording.
        clips = torch.multinomial(clear + 0.3 * (inpaints | unprompted)[:, None], 1)[:, 0]
        frames = centred_positions(power[clips], length)
        clean = latents[clips].take_along_dim(frames[:, None], 2)
        caption = torch.multinomial(describes[clips], 1)[:, 0] * ~unprompted
        error = loss(model, inpainting_task(clean, inpaints), words[caption], masks[caption])
        model.zero_grad()
        error.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for optimizer, rate in zip(optimizers, rates, strict=True):
            optimizer.step()
            rate.step()
        average.update_parameters(model)
        errors.append(error.item())
        if step % 100 == 0 or step == args.steps:
            mean, seconds = sum(errors[-100:]) / len(errors[-100:]), time.monotonic() - start
            print(f"step {step}: loss {mean:.4f}, {seconds:.0f} s", flush=True)
            save(average.module, codec, args.out, earlier)


if __name__ == "__main__":
    main()
