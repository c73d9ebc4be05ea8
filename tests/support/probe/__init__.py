"""A node pack for the test host only: it counts forward passes and reports what is loaded."""

import collections
import functools
import gc
import runpy
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import comfy.model_management
import torch
from aiohttp import web
from server import PromptServer

WATCHED = ("Transformer", "AudioboxNetwork", "ClapAudioModel", "T5EncoderModel")
rows = collections.Counter()


def count(module, inputs, output):
    name = type(module).__name__
    if name == "Transformer":
        rows[name] += output.shape[0] * output.shape[1]
    elif name in WATCHED:
        rows[name] += 1


torch.nn.modules.module.register_module_forward_hook(count)


@PromptServer.instance.routes.get("/score-probe")
async def report(request):
    loaded = comfy.model_management.loaded_models()
    alive = []
    if "alive" in request.query:
        gc.collect()
        alive = [name for thing in gc.get_objects() if (name := type(thing).__name__) in WATCHED]
    return web.json_response(
        {
            "denoiser": rows["Transformer"],
            "scoring": rows["AudioboxNetwork"] + rows["ClapAudioModel"],
            "loaded": sorted(
                type(p.model.inner).__name__ for p in loaded if p and hasattr(p.model, "inner")
            ),
            "alive": sorted(alive),
            "imported": [
                name for name in sys.modules if name.endswith(("modeling_clap", "modeling_wavlm"))
            ],
        }
    )


@PromptServer.instance.routes.get("/score-probe/pending")
async def pending(request):
    """The host's worker sleeps through a /free that arrives while it collects garbage."""
    queue = PromptServer.instance.prompt_queue
    with queue.not_empty:
        queue.not_empty.notify()
        return web.json_response(queue.get_flags(reset=False))


gate = threading.Semaphore()


@PromptServer.instance.routes.post("/score-probe/gate")
async def hold_arrivals(request):
    """A search waits after each arrival of takes: "close", let "one" more through, or "open"."""
    global gate
    (jobs,) = [module for name, module in sys.modules.items() if name.endswith(".nodes.jobs")]
    tell = getattr(jobs.tell, "__wrapped__", jobs.tell)

    @functools.wraps(tell)
    def tell_and_wait(event, **content):
        tell(event, **content)
        if content.get("result"):
            gate.acquire(timeout=120)

    if (order := await request.json()) == "close":
        gate, jobs.tell = threading.Semaphore(0), tell_and_wait
    else:
        jobs.tell = tell if order == "open" else jobs.tell
        gate.release()
    return web.json_response(None)


@PromptServer.instance.routes.post("/score-probe/cancel-at")
async def cancel_at(request):
    """Presses Cancel when the pack next reports this stage."""
    (host,) = [module for name, module in sys.modules.items() if name.endswith(".nodes.host")]
    runtime, wanted = host.runtime(), await request.json()

    def progress(stage, done, total):
        if stage == wanted:
            del runtime.progress
            comfy.model_management.interrupt_current_processing()
        host.HostRuntime.progress(runtime, stage, done, total)

    runtime.progress = progress
    return web.json_response(None)


class Capture:
    """Saves what a wire carries, exactly."""

    INPUT_TYPES = classmethod(lambda _: {"required": {"audio": ("AUDIO",), "path": ("STRING",)}})
    INPUT_IS_LIST = OUTPUT_NODE = True
    RETURN_TYPES = ()
    FUNCTION = "save"

    def save(self, audio, path):
        torch.save(audio, path[0])
        return ()


class Batch:
    """A batch of two: the audio forwards and backwards."""

    INPUT_TYPES = classmethod(lambda _: {"required": {"audio": ("AUDIO",)}})
    RETURN_TYPES = ("AUDIO",)
    FUNCTION = "stack"

    def stack(self, audio):
        return (audio | {"waveform": torch.cat([audio["waveform"], audio["waveform"].flip(-1)])},)


class Slowed(Batch):
    """The same tensor, at half its sample rate."""

    FUNCTION = "slow"

    def slow(self, audio):
        return (audio | {"sample_rate": audio["sample_rate"] // 2},)


@functools.cache
def small_stable_audio():
    return runpy.run_path(Path(__file__).resolve().parents[1] / "small_models.py")[
        "stable_audio_3"
    ]()


class StableAudio:
    """Stands in for the checkpoint loader."""

    INPUT_TYPES = classmethod(lambda _: {"required": {}})
    RETURN_TYPES = ("MODEL", "CLIP", "VAE")
    FUNCTION = "load"

    def load(self):
        return small_stable_audio().model, None, small_stable_audio().vae


class FromFile(StableAudio):
    """The same model, behind a file."""

    INPUT_TYPES = classmethod(lambda _: {"required": {"file": ("STRING",)}})

    def load(self, file):
        return super().load()


class Between:
    """Any node between a sampler and its panel."""

    INPUT_TYPES = classmethod(lambda _: {"required": {"takes": ("SCORE_TAKES",)}})
    RETURN_TYPES = ("SCORE_TAKES",)
    FUNCTION = "relay"

    def relay(self, takes):
        return (takes,)


class NoAudio(StableAudio):
    """What the host makes of a video without sound."""

    RETURN_TYPES = ("AUDIO",)

    def load(self):
        return (None,)


class TextEncoder(StableAudio):
    RETURN_TYPES = ("CLIP",)

    def load(self):
        encode = small_stable_audio().conditioning
        return (SimpleNamespace(tokenize=str, encode_from_tokens_scheduled=encode),)


NODE_CLASS_MAPPINGS = {
    f"Probe{node.__name__}": node
    for node in (Capture, Between, FromFile, Batch, Slowed, NoAudio, StableAudio, TextEncoder)
}
