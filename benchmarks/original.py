"""The authors' EzAudio modules from a checkout, in a plain loop: fp32, one take at a time."""

import shutil
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from diffusers import DDIMScheduler
from torch import Tensor

from score_audio.diffusion.guidance import guide
from score_audio.ezaudio.text import MAX_TOKENS
from score_audio.settings import Sampling


class Original:
    def __init__(self, checkout: Path, size: str, weights: Path, texts: list[Tensor]) -> None:
        """`texts` are T5's outputs, on the device to run on."""
        sys.path.insert(0, str(checkout))
        from src.models.conditioners import MaskDiT
        from src.modules.stable_vae import load_vae
        from src.utils import load_yaml_with_includes

        self.device = device = texts[0].device
        settings = load_yaml_with_includes(checkout / f"ckpts/ezaudio-{size}.yml")
        self.scheduler = DDIMScheduler(**settings["diff"])
        self.transformer = MaskDiT(**settings["model"]).eval().to(device)
        saved = torch.load(weights / f"ckpts/s3/ezaudio_s3_{size}.pt", weights_only=True, mmap=True)
        self.transformer.load_state_dict(saved["model"])
        shutil.copy(checkout / "ckpts/vae/config.json", weights / "ckpts/vae")
        self.vae = load_vae(str(weights / "ckpts/vae/1m.pt")).to(device)
        self.text = torch.cat([F.pad(t, (0, 0, 0, MAX_TOKENS - t.shape[1])) for t in texts])
        self.mask = self.text.any(-1)

    def sample(self, steps: int) -> Tensor:
        self.scheduler.set_timesteps(steps)
        x = torch.randn(1, 128, 500, device=self.device)
        for timestep in self.scheduler.timesteps:
            both, _ = self.transformer(
                x.repeat(2, 1, 1), timestep, self.text, context_mask=self.mask
            )
            velocity = guide(*both.chunk(2), Sampling.guidance, Sampling.rescale)
            x = self.scheduler.step(velocity, timestep, x, eta=Sampling.eta).prev_sample
        return x

    def decode(self, latent: Tensor) -> Tensor:
        return self.vae.decoder(latent.to(self.device)).cpu()
