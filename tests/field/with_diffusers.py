"""Runs diffusers' DDIM with EzAudio's settings, on a denoiser that is a formula."""

import json
import sys
from pathlib import Path

import torch
from diffusers import DDIMScheduler

job, runs = json.loads(Path(sys.argv[1]).read_bytes()), []
noise = torch.tensor(job["noise"])
for steps, eta in job["settings"]:
    scheduler = DDIMScheduler(
        beta_schedule="scaled_linear",
        beta_start=0.00085,
        beta_end=0.012,
        rescale_betas_zero_snr=True,
        prediction_type="v_prediction",
        timestep_spacing="trailing",
        clip_sample=False,
    )
    scheduler.set_timesteps(steps)
    x = noise[0]
    for step, timestep in enumerate(scheduler.timesteps):
        velocity = torch.sin(x + timestep / 100)
        x = scheduler.step(velocity, timestep, x, eta, variance_noise=noise[step + 1]).prev_sample
    runs.append([scheduler.timesteps.tolist(), x.tolist()])
Path(sys.argv[1]).write_text(json.dumps(runs))
