"""EzAudio, the text-to-audio diffusion model that makes the takes."""
