"""EzAudio's noise schedule."""

from functools import cache

from diffusers.schedulers.scheduling_ddim import DDIMScheduler
from torch import Tensor

TRAINING_STEPS = 1000


@cache
def training_signal() -> Tensor:
    """The signal level at each training timestep; the last is pure noise."""
    scheduler = DDIMScheduler(
        num_train_timesteps=TRAINING_STEPS,
        beta_schedule="scaled_linear",
        beta_start=0.00085,
        beta_end=0.012,
        rescale_betas_zero_snr=True,
    )
    return scheduler.alphas_cumprod.sqrt()


def timesteps(steps: int) -> list[int]:
    """Trailing spacing. diffusers' own list is one too long for some step counts."""
    return [round(TRAINING_STEPS * left / steps) - 1 for left in range(steps, 0, -1)]


def signal_levels(steps: int) -> list[float]:
    """The signal level before each step, and 1 after the last."""
    return [*training_signal()[timesteps(steps)].tolist(), 1.0]
